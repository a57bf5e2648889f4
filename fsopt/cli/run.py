"""The options of `fsopt run`. Its implementation is in `running`, which is slow to import."""

from pathlib import Path

import click

from fsopt.cli import cluster_option, jobs_option


@click.command()
@click.argument("config")
@click.option("--out", type=Path, metavar="DIR", help="The results folder.  [default: results/NAME]")
@jobs_option
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key of the config.")
@cluster_option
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
    from fsopt.config.document import read_config

    document = read_config(config, overrides)

    from fsopt.cli import running

    raise SystemExit(running.run(document, out, jobs, scheduler, dry_run))
