"""The outer splits: drawn from the seed, read from a `splits.csv`, or given as a file of test rows."""

import csv
import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from fsopt.data import splits
from fsopt.data.dataset import Dataset, Feature
from fsopt.data.match import to_matrix, to_target
from fsopt.data.source import Source, read_table
from fsopt.errors import InputError, suggestion
from fsopt.experiment.definition import MAX_JOBS, DatasetEntry, Design
from fsopt.scoring.formulas import Truth
from fsopt.scoring.metrics import Metric

MAX_TEST_ROWS = 100_000_000  # rows times repeats
_COLUMNS = ["dataset", "repeat", "fold", "row"]
_ENOUGH_FOLDS = 100  # to tell the level of guessing

Tests = dict[tuple[int, int], np.ndarray]  # the test rows, by repeat and fold


@dataclass(frozen=True, eq=False)
class OuterFolds:
    data: Dataset
    tests: Tests
    as_given: bool = False  # whether a fold trains on all other rows, whatever their groups and times
    notes: tuple[str, ...] = ()

    def training_rows(self, test: np.ndarray) -> np.ndarray:
        return splits.training_rows(self.data, test, all_others=self.as_given)

    def guessing(self, metric: Metric) -> float:
        """The mean score of always answering the commonest class, or the training rows' mean."""
        scores, everything = [], Truth.of(self.data)
        for test in islice(self.tests.values(), _ENOUGH_FOLDS):
            known = everything if self.data.n_classes else Truth.of(self.data, self.training_rows(test))
            scores.append(metric.guessing(known, Truth.of(self.data, test)))
        return float(np.nanmean(scores)) if np.isfinite(scores).any() else np.nan


def outer_folds(data: Dataset, entry: DatasetEntry, seed: int, others: Collection[str] = ()) -> OuterFolds:
    """The splits that the entry asks for. `others` are the labels of the experiment's datasets."""
    design, label = entry.design, entry.source.title
    if design.test is not None:
        whole = _with_test_rows(data, entry.source, design.test)
        return OuterFolds(whole, {(0, 0): np.arange(data.n_rows, whole.n_rows)}, as_given=True)
    if design.splits is not None:
        outer = _given(data, entry.source, _from_file(design.splits, label, data, others))
    else:
        outer = _drawn(data, design, label, seed)
        if design.test_size is None:  # a fold that cannot run fails alone
            return outer
    for (repeat, fold), test in outer.tests.items():
        if not (len(test) and len(outer.training_rows(test))):
            key = f"splits: {design.splits}" if design.splits else f"test_size: {label}"
            raise InputError(
                f"{key}: fold {fold} of repeat {repeat} leaves no rows to learn from, or to test."
            )
    return outer


def _drawn(data: Dataset, design: Design, label: str, seed: int) -> OuterFolds:
    repeats, notes = design.repeats, []
    if data.times is not None and repeats > 1:  # a test would take copies of one split for new evidence
        repeats = 1
        notes.append("Time is cut in one way only, so `repeats` is 1. `runs` repeats the searches.")
    if min(design.folds, data.n_rows) * repeats > MAX_JOBS:
        raise InputError(f"{label}: `folds` times `repeats` is past the limit of {MAX_JOBS:,} jobs.")
    if data.n_rows * repeats > MAX_TEST_ROWS:
        raise InputError(f"{label}: rows times `repeats` is past the limit of {MAX_TEST_ROWS:,}.")
    if design.test_size is None:
        tests = splits.held_out_rows(data, design.folds, repeats, seed)
    else:
        tests = splits.held_out_share(data, design.test_size, repeats, seed)
    return OuterFolds(data, _numbered(tests), notes=tuple(notes))


def _numbered(repeats: list[list[np.ndarray]]) -> Tests:
    return {(repeat, fold): test for repeat, tests in enumerate(repeats) for fold, test in enumerate(tests)}


def _given(data: Dataset, source: Source, tests: Tests) -> OuterFolds:
    """A file's folds. Only a `group` or a `time` that the user has set takes training rows away."""
    as_given = source.group is None and (source.time is None or data.times is None)
    if all(len(splits.training_rows(data, test)) + len(test) == data.n_rows for test in tests.values()):
        return OuterFolds(data, tests)
    note = (
        "The `splits` file is used as given, though its folds learn from rows that are related to their test "
        "rows, or later. Its scores may run high; `group` or `time` keeps such rows out."
        if as_given
        else "Some training rows of the `splits` file are left out, as `group` or `time` rules them out."
    )
    return OuterFolds(data, tests, as_given, (note,))


def _with_test_rows(data: Dataset, source: Source, path: Path) -> Dataset:
    """The table, followed by the labelled rows of another file with its columns."""
    other = source.model_copy(update={"name": None, "path": path, "skip_rows": ()})
    cells = read_table(other, [*data.names, data.target])
    X, notes = to_matrix(cells, data.features)
    y, _ = to_target(cells, data.target, data.classes, data.target_notation)
    if data.n_classes and (new := y == data.n_classes).any():
        place = cells.at(int(new.argmax()), cells.position(data.target))
        raise InputError(
            f"test: {place} holds a label that {data.name} lacks. Spell it alike, or remove the row."
        )
    if not (rows := ~np.isnan(y)).any():
        raise InputError(f"test: {cells.place} has no row with a label.")

    def joined(own: np.ndarray | None, added: np.ndarray) -> np.ndarray | None:
        return None if own is None else np.concatenate([own, added[rows]])

    def continued(own: np.ndarray | None) -> np.ndarray | None:
        """Each test row is a group of its own, and later than all training rows."""
        return None if own is None else joined(own, own.max() + 1 + np.arange(len(y)))

    weight = source.weight
    weights = to_matrix(cells, [Feature(weight)])[0][:, 0] if weight else np.ones(len(y))
    if not (weights[rows] >= 0).all():
        raise InputError(f"test: {cells.place} needs a `weight` of 0 or more in every row.")
    return replace(
        data,
        X=np.concatenate([data.X, X[rows]]),
        y=np.concatenate([data.y, y[rows].astype(data.y.dtype)]),
        groups=continued(data.groups),
        times=continued(data.times),
        weights=joined(data.weights, weights),
        notes=(*data.notes, *notes),
    )


def as_csv(folds: Mapping[str, OuterFolds]) -> Iterator[str]:
    """The text of `splits.csv`, a fold at a time."""
    yield ",".join(_COLUMNS) + "\n"
    for label, outer in folds.items():
        cell = io.StringIO()
        csv.writer(cell).writerow([_as_cell(label)])
        name = cell.getvalue().removesuffix("\r\n")
        for (repeat, fold), test in outer.tests.items():
            yield "".join([f"{name},{repeat},{fold},{row}\n" for row in test.tolist()])


def _as_cell(label: str) -> str:
    """A label that a spreadsheet will not run as a formula."""
    return "'" + label if label.startswith(("=", "+", "-", "@", "\t", "\r")) else label


def _from_file(path: Path, label: str, data: Dataset, others: Collection[str]) -> Tests:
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
    renamed = len(listed) == 1 and listed[0] not in map(
        _as_cell, others
    )  # a single table's folds fit any name
    if _as_cell(label) not in listed and not renamed:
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
    tested = numbers["row"].nunique()
    if renamed and len(folds) > 1 and tested == numbers["row"].max() + 1 < data.n_rows:
        raise InputError(
            f"splits: {path} holds the folds of {listed[0]!r}, a table of {tested:,} rows; {label} has "
            f"{data.n_rows:,}. If they are meant for it, write {label!r} in the file's first column."
        )
    return folds
