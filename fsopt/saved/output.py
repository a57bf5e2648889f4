"""The tables that `fsopt apply` writes."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fsopt.data.dataset import Dataset
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError
from fsopt.report.tables.formats import csv_text
from fsopt.saved.folder import SavedSelection


def reduced_table(saved: SavedSelection, cells: RawTable, also: Sequence[str]) -> pd.DataFrame:
    """The columns `also`, the kept ones, and the target if present, with their cells unchanged."""
    target = [saved.record.target] if saved.record.target in cells else []
    positions = [*sorted(cells.positions(also, "--with")), *map(cells.position, [*saved.features, *target])]
    return cells.raw_frame([cells.names[i] for i in dict.fromkeys(positions)])


def predictions(
    saved: SavedSelection, cells: RawTable, rows: Dataset, also: Sequence[str], threshold: float | None
) -> pd.DataFrame:
    """Each row's number in the file, its columns `also`, its prediction, and probabilities or a score."""
    record, classes = saved.record, saved.record.classes or []
    parts = [pd.Series(cells.row_numbers, name="row")]
    if also:
        parts.append(cells.raw_frame([cells.names[i] for i in sorted(cells.positions(also, "--with"))]))
    parts.append(pd.Series(saved.predictions(rows, threshold), name="prediction"))
    if len(classes) == 2 and hasattr(saved.model, "predict_proba"):
        parts.append(pd.Series(saved.outputs(rows, "predict_proba")[:, record.positive], name="probability"))
    elif len(classes) == 2 and hasattr(saved.model, "decision_function"):
        scores = saved.outputs(rows, "decision_function").ravel()
        parts.append(pd.Series(scores if record.positive else -scores, name="score"))
    elif classes and hasattr(saved.model, "predict_proba") and record.model.calibrated is not None:
        names = [f"probability_{label}" for label in classes]
        parts.append(pd.DataFrame(saved.outputs(rows, "predict_proba"), columns=names))
    return pd.concat(parts, axis=1)


def check_destination(path: Path, inputs: Sequence[str], folder: Path, *, force: bool) -> None:
    """Refuse an output path that has the wrong suffix, or would overwrite something."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet"):
        raise InputError(f"--out {path}: name a .csv, .tsv or .parquet file.")
    if not path.exists():
        return
    if any(Path(name).expanduser().exists() and path.samefile(Path(name).expanduser()) for name in inputs):
        raise InputError(f"--out {path} is the input itself. Name another file.")
    if folder.resolve() in path.resolve().parents:
        raise InputError(f"--out {path} is part of the saved selection. Name another file.")
    if not force:
        raise InputError(f"--out {path} exists. Name another file, or add --force to replace it.")


def content(frame: pd.DataFrame, cells: RawTable, path: Path | None) -> str | bytes:
    """The frame in the format that `path` names; CSV for standard output."""
    suffix = path.suffix.lower() if path else ""
    if suffix == ".parquet":  # columns keep their type in the input, which for a text file is text
        if twice := format_list(map(repr, frame.columns[frame.columns.duplicated()])):
            problem = f"Parquet takes each name once, but {twice} would be written twice"
            raise InputError(f"{problem}. Name a .csv file.")
        return bytes(frame.to_parquet(index=False))
    # With the input's separator and decimal mark, the same spreadsheet opens it.
    decimal = "," if cells.separator and cells.decimal == "," else "."
    separator = "\t" if suffix == ".tsv" else ";" if cells.separator == ";" else ","
    return csv_text(frame, separator, decimal, for_excel=path is not None)
