"""`fsopt run`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    pass


@click.command()
@click.argument("config")
@click.option("--out", type=Path, metavar="DIR", help="The results folder.  [default: results/NAME]")
@click.option(
    "--jobs", "-j", type=click.IntRange(1), metavar="N", help="Worker processes.  [default: all cores]"
)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key of the config.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option("--dry-run", is_flag=True, help="List the jobs and estimate their time; save nothing.")
def run(
    config: str,
    out: Path | None,
    jobs: int | None,
    overrides: tuple[str, ...],
    scheduler: str | None,
    dry_run: bool,
) -> None:
    """Run or resume an experiment, and print its tables.

    CONFIG is a YAML file, or the name of a shipped one such as pso_svm.
    """
    from fsopt.experiment.document import read_config

    document = read_config(config, overrides)

    from fsopt.cli.progress import Progress
    from fsopt.experiment import runner, store
    from fsopt.experiment.plan import make_plan
    from fsopt.report.outputs import TABLES, write_outputs
    from fsopt.report.published import SOURCES

    plan = make_plan(document, tables=TABLES, published=SOURCES)
    folder = out or Path("results") / _folder_name(plan.manifest.name)
    with store.claim(folder), Progress() as progress:
        results, _ = runner.execute(plan, folder, progress, jobs, scheduler)
        click.echo(write_outputs(results, folder))
    if results.manifest.failures:
        raise SystemExit(1)


def _folder_name(name: str) -> str:
    """The run's name as one plain part of a path."""
    return re.sub(r"[^\w .+=-]", "_", name).strip(" .")[:80] or "run"
