"""`fsopt report` and `fsopt check`."""

from pathlib import Path

import click

from fsopt.errors import InputError

_folders = click.argument("folders", nargs=-1, required=True, metavar="DIR...", type=Path)


@click.command()
@_folders
@click.option("--out", type=Path, metavar="DIR", help="Where to write; needed to join folders.")
def report(folders: tuple[Path, ...], out: Path | None) -> None:
    """Rebuild tables, figures and the HTML report from saved results.

    Works while a run is going on. Several folders are joined into one report if their data and folds agree.
    """
    from fsopt.experiment import store
    from fsopt.report.join import join
    from fsopt.report.notices import failures
    from fsopt.report.outputs import check_target, write_outputs
    from fsopt.report.study import Study
    from fsopt.report.tables.formats import wrap

    distinct = {folder.resolve(): folder for folder in folders}
    short = len({path.name for path in distinct}) == len(distinct)
    parts = {path.name if short else str(folder): store.load(folder) for path, folder in distinct.items()}
    results = join(parts)
    if out is None and len(parts) > 1:
        raise InputError("a joined report needs a folder of its own. Add --out DIR.")
    out = out or folders[0]
    if [out.resolve()] != list(distinct):
        check_target(out)
    click.echo(write_outputs(results, out, parts=[part.manifest for part in parts.values()]), nl=False)
    for cause in failures(Study(results))[:10]:
        click.echo("\n".join(wrap(cause)), err=True)
    click.echo(f"\nReport: {out / 'report.html'}", err=True)


@click.command()
@_folders
def check(folders: tuple[Path, ...]) -> None:
    """Compare saved results with the published numbers.

    Exits 1 if a cell does not reproduce and is not a known miss, a mean fitness is under its floor, or jobs
    are missing.
    """
    from fsopt.experiment import store
    from fsopt.report.check import check as check_study
    from fsopt.report.published import SOURCES, paper_of
    from fsopt.report.study import Study
    from fsopt.report.tables.formats import as_terminal, wrap

    checks = []
    for folder in folders:
        study = Study(store.load(folder))
        if not study.manifest.published:
            raise InputError(
                f"{folder}: nothing to check. Set `published` in its config to a file of your own numbers, "
                f"or to one of: {', '.join(SOURCES)}."
            )
        checks.append(result := check_study(study))
        if not result.findings:
            protocol = paper_of(study).protocol
            under = f" under `protocol: {protocol}`" if protocol else ""
            raise InputError(
                f"{folder}: nothing to check. No entry ran{under} with the algorithm and "
                f"data set labels of {study.manifest.published}."
            )
    for result in checks:
        outcome = ["FAILED.", *result.problems] if result.problems else ["Passed."]
        click.echo(as_terminal(result.table))
        click.echo("\n".join([*wrap(result.summary), *wrap(" ".join(outcome)), ""]))
    raise SystemExit(1 if any(result.problems for result in checks) else 0)
