"""The outer folds: drawn from the seed, or read from a `splits.csv`."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from fsopt.config.interpret import MAX_JOBS, Folds
from fsopt.data import splits
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError, suggestion

MAX_TEST_ROWS = 100_000_000  # rows times repeats
_COLUMNS = ["dataset", "repeat", "fold", "row"]

OuterFolds = dict[tuple[int, int], np.ndarray]  # the test rows, by repeat and fold


def outer_folds(label: str, data: Dataset, wanted: Folds, seed: int) -> OuterFolds:
    if wanted.splits is not None:
        return _from_file(wanted.splits, label, data)
    if min(wanted.folds, data.n_rows) * wanted.repeats > MAX_JOBS:
        raise InputError(f"{label}: `folds` times `repeats` is past the limit of {MAX_JOBS:,} jobs.")
    if data.n_rows * wanted.repeats > MAX_TEST_ROWS:
        raise InputError(f"{label}: rows times `repeats` is past the limit of {MAX_TEST_ROWS:,}.")
    repeats = splits.held_out_rows(data, wanted.folds, wanted.repeats, seed)
    return {(repeat, fold): test for repeat, tests in enumerate(repeats) for fold, test in enumerate(tests)}


def as_csv(folds: Mapping[str, OuterFolds]) -> Iterator[str]:
    """The text of `splits.csv`, a fold at a time."""
    yield ",".join(_COLUMNS) + "\n"
    for label, tests in folds.items():
        cell = io.StringIO()
        csv.writer(cell).writerow([_as_cell(label)])
        name = cell.getvalue().removesuffix("\r\n")
        for (repeat, fold), test in tests.items():
            yield "".join([f"{name},{repeat},{fold},{row}\n" for row in test.tolist()])


def _as_cell(label: str) -> str:
    """A label that a spreadsheet will not run as a formula."""
    return "'" + label if label.startswith(("=", "+", "-", "@", "\t", "\r")) else label


def _from_file(path: Path, label: str, data: Dataset) -> OuterFolds:
    try:
        table = pd.read_csv(path, dtype={"dataset": str}, keep_default_na=False, skipinitialspace=True)
    except ValueError as error:
        raise InputError(f"splits: cannot read {path} as UTF-8 CSV: {error}") from error
    table = table.rename(columns=lambda name: name.strip().lower())
    if not set(_COLUMNS) <= set(table.columns):
        raise InputError(f"splits: {path} needs the comma-separated columns {', '.join(_COLUMNS)}.")
    names = table["dataset"].astype(str)
    listed = [name for name in names.unique() if name]
    if not listed:
        raise InputError(f"splits: {path} lists no test rows. Each needs its dataset, repeat, fold and row.")
    if _as_cell(label) not in listed and len(listed) != 1:  # the folds of a single table fit any name
        raise InputError(f"splits: {path} has no dataset {label!r}. {suggestion(label, listed)}")
    table = table.loc[names == (listed[0] if len(listed) == 1 else _as_cell(label)), _COLUMNS[1:]]
    numbers = table.apply(pd.to_numeric, errors="coerce")
    wrong = ~((numbers >= 0) & (numbers % 1 == 0)).all(axis=1) | (numbers["row"] >= data.n_rows)
    if wrong.any():
        raise InputError(
            f"splits: {path}, line {wrong.idxmax() + 2}: expected whole numbers from 0, and a row below "
            f"{data.n_rows}, as {label} has that many; got {', '.join(map(str, table.loc[wrong.idxmax()]))}."
        )
    if (twice := numbers.duplicated(["repeat", "row"])).any():
        raise InputError(
            f"splits: {path}, line {twice.idxmax() + 2}: this row is tested twice in one repeat."
        )
    grouped = numbers.astype(np.int64).groupby(["repeat", "fold"])["row"]
    folds = {(int(repeat), int(fold)): np.sort(rows.to_numpy()) for (repeat, fold), rows in grouped}
    for (repeat, fold), test in folds.items():
        if not len(splits.training_rows(data, test)):
            raise InputError(f"splits: {path}: fold {fold} of repeat {repeat} leaves no rows to learn from.")
    return folds
