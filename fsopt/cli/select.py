"""`fsopt select`, `fsopt apply` and `fsopt diff`."""

from pathlib import Path

import click

from fsopt.cli import shell_quote, with_target
from fsopt.errors import InputError


@click.command()
@click.argument("file")
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="COL",
    help="The column to predict.  [default: detected, if unambiguous]",
)
@click.option("--out", type=Path, metavar="DIR", help="A new folder.  [default: selections/NAME]")
@click.option("--algorithm", metavar="NAME", help="One that `fsopt algorithms` lists.  [default: auto]")
@click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A key as in a config: max_features=5."
)
@click.option(
    "--jobs", "-j", type=click.IntRange(1), metavar="N", help="Worker processes.  [default: all cores]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
def select(
    file: str,
    targets: tuple[str, ...],
    out: Path | None,
    algorithm: str | None,
    overrides: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Find the columns of your table that matter.

    Prints the columns to keep and their score on unseen rows, and saves them with a model and a report.
    """
    from fsopt import api
    from fsopt.config.document import parse_overrides
    from fsopt.saved.folder import names_a_class
    from fsopt.saved.make import free_folder

    keys = with_target(parse_overrides(overrides), targets)
    keys["algorithm"] = algorithm or keys.get("algorithm") or "auto"
    if options := keys.keys() & {"table", "out", "jobs", "scheduler", "progress"}:
        raise InputError(f"--set: {options.pop()!r} is not a config key. See `fsopt select --help`.")
    folder = out or free_folder(file)
    selection = api.select(file, out=folder, jobs=jobs, scheduler=scheduler, progress=True, **keys)
    _notices("")
    click.echo(repr(selection))
    click.echo(f"Saved in {folder}; open its report.html for more. To use it:")
    command = ["fsopt", "apply", shell_quote(str(folder)), "NEW_FILE", "--predict"]
    if selection.record.model.sha256 is None:
        command += [
            "--refit",
            shell_quote(file),
            *["--trust"] * names_a_class(selection.record.model.settings),
        ]
    click.echo(f"  {' '.join(command)}")


@click.command()
@click.argument("folder", metavar="DIR")
@click.argument("file")
@click.option("--predict", is_flag=True, help="Write predictions instead of the kept columns.")
@click.option(
    "--threshold", type=float, metavar="P", help="Predict the positive class above this probability."
)
@click.option("--with", "also", multiple=True, metavar="COL", help="Also write this column, such as an id.")
@click.option(
    "--out", type=Path, metavar="FILE", help="A .csv, .tsv or .parquet file.  [default: standard output]"
)
@click.option("--force", is_flag=True, help="Replace the --out file if it exists.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="How to read FILE: sheet=May.")
@click.option("--refit", metavar="TABLE", help="Refit the model on this training table first.")
@click.option("--trust", is_flag=True, help="Let --refit import a learner class that the selection names.")
def apply(
    folder: str,
    file: str,
    predict: bool,
    threshold: float | None,
    also: tuple[str, ...],
    out: Path | None,
    force: bool,
    overrides: tuple[str, ...],
    refit: str | None,
    trust: bool,
) -> None:
    """Reduce a table to a saved selection's columns, or predict its rows.

    If FILE has labels, the model is scored on them. Exits 1 if a kept column looks broken, or if the score
    has clearly dropped.
    """
    from fsopt.config.document import parse_overrides
    from fsopt.experiment import store
    from fsopt.saved import output, text
    from fsopt.saved.folder import ModelUnavailableError, open_selection
    from fsopt.saved.validation import validate

    saved = open_selection(folder)
    if out is not None:
        output.check_destination(
            out := out.expanduser(), [file, refit or file], Path(folder).expanduser(), force=force
        )
    reading = parse_overrides(overrides)
    threshold = reading.pop("threshold", threshold)
    cells = saved.read(file, reading)
    if refit is not None:
        saved.refit(refit, trust=trust)
    rows, notes = saved.rows(cells)
    _notices(*cells.notes, *notes)
    frame = (
        output.predictions(saved, cells, rows, also, threshold)
        if predict
        else output.reduced_table(saved, cells, also)
    )
    if out is None:
        click.echo(output.as_text(frame, cells, out), nl=False)
    else:
        is_parquet = out.suffix.lower() == ".parquet"
        store.write(
            out.resolve(), output.as_parquet(frame) if is_parquet else output.as_text(frame, cells, out)
        )
        _notices(f"Wrote {len(frame):,} rows to {out}.")
    if predict:
        _notices(*text.threshold(saved.record, threshold or saved.threshold))
    drifts = saved.drift(rows, of_predictions=predict)
    _notices(*text.drift_report(drifts))
    failed = any(drift.broken for drift in drifts)

    labelled, notes = saved.labelled(cells, rows) if saved.record.target in cells else (None, [])
    _notices(*notes)
    if labelled is not None and labelled.n_rows:
        try:
            check = validate(saved, labelled, threshold)
        except ModelUnavailableError as error:  # exits 2, so that a scheduled job does not take it for a pass
            raise InputError(f"The table is written, but its score was not checked. {error}") from error
        click.echo(text.validation_report(check), err=out is None, nl=False)
        if saved.was_fitted_on(labelled):
            _notices("The model was trained on these same rows, so this score flatters it.")
        failed |= check.failed
    if failed:
        raise SystemExit(1)


@click.command()
@click.argument("first", metavar="DIR")
@click.argument("second", metavar="DIR")
def diff(first: str, second: str) -> None:
    """Compare two saved selections."""
    from fsopt.saved.record import read_record
    from fsopt.saved.text import difference

    click.echo(difference(read_record(Path(first)), read_record(Path(second)), (first, second)), nl=False)


def _notices(*lines: str) -> None:
    from fsopt.report.tables.formats import plain

    for line in lines:
        click.echo(plain(line), err=True)
