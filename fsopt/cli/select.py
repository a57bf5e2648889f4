"""`fsopt select`, `fsopt apply` and `fsopt diff`."""

from pathlib import Path
from typing import Any

import click

from fsopt.cli import cluster_option, jobs_option, shell_quote, with_target
from fsopt.errors import InputError


@click.command()
@click.argument("file")
@click.option("--target", multiple=True, metavar="COL", help="The column to predict.  [default: detected]")
@click.option("--out", type=Path, metavar="DIR", help="A new folder.  [default: selections/NAME]")
@click.option("--algorithm", metavar="NAME", help="One that `fsopt algorithms` lists.  [default: auto]")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A config key: max_features=5.")
@jobs_option
@cluster_option
def select(
    file: str, target: tuple, out: Path | None, algorithm: str | None, overrides: tuple, **workers: Any
) -> None:
    """Find the columns of your table that matter.

    Prints the columns to keep and their score on unseen rows, and saves them with a model and a report.
    """
    from fsopt import api
    from fsopt.config.document import parse_overrides
    from fsopt.saved.make import free_folder
    from fsopt.saved.training import names_a_class

    keys = with_target(parse_overrides(overrides), target)
    keys["algorithm"] = algorithm or keys.get("algorithm") or "auto"
    if options := keys.keys() & {"table", "out", "progress", *workers}:
        raise InputError(f"--set: {options.pop()!r} is not a config key. See `fsopt select --help`.")
    folder = out or free_folder(file)
    selection = api.select(file, out=folder, progress=True, **workers, **keys)
    _notices("")
    click.echo(repr(selection))
    click.echo(f"Saved in {folder}; open its report.html for more. To use it:")
    command, model = f"  fsopt apply {shell_quote(str(folder))} NEW_FILE --predict", selection.record.model
    if model.sha256 is None:
        command += f" --refit {shell_quote(file)}" + " --trust" * names_a_class(model.settings)
    click.echo(command)


@click.command()
@click.argument("folder", metavar="DIR")
@click.argument("file")
@click.option("--predict", is_flag=True, help="Write predictions instead of the kept columns.")
@click.option("--threshold", type=float, metavar="P", help="Predict positive above this probability.")
@click.option("--with", "also", multiple=True, metavar="COL", help="Also write this column, such as an id.")
@click.option("--out", type=Path, metavar="FILE", help="Write this .csv, .tsv or .parquet file; else print.")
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
        out = out.expanduser()
        output.check_destination(out, [file, refit or file], Path(folder).expanduser(), force=force)
    reading = parse_overrides(overrides)
    threshold = reading.pop("threshold", threshold)
    cells = saved.read(file, reading)
    if refit is not None:
        saved.refit(refit, trust=trust)
    rows, notes = saved.rows(cells)
    _notices(*cells.notes, *notes)
    if predict:
        frame = output.predictions(saved, cells, rows, also, threshold)
    else:
        frame = output.reduced_table(saved, cells, also)
    if out is None:
        click.echo(output.content(frame, cells, out), nl=False)
    else:
        store.write(out.resolve(), output.content(frame, cells, out))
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
        click.echo(check.report(), err=out is None, nl=False)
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
