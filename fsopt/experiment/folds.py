"""The outer splits: drawn from the seed, read from a `splits.csv`, or given as a file of test rows."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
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
from fsopt.experiment.inspection.guessing import best_guess
from fsopt.hashing import array_digest
from fsopt.scoring.metrics import Metric

MAX_TEST_ROWS = 100_000_000  # rows times repeats
_COLUMNS = ["dataset", "repeat", "fold", "row"]
_CHANCE_LEVEL_FOLDS = 100  # this many folds are enough to estimate the chance level

Tests = dict[tuple[int, int], np.ndarray]  # the test rows, by repeat and fold


@dataclass(frozen=True, eq=False)
class OuterFolds:
    data: Dataset
    tests: Tests
    as_given: bool = False  # whether a fold trains on all other rows, whatever their groups and times
    notes: tuple[str, ...] = ()

    @cached_property
    def test_hashes(self) -> dict[tuple[int, int], str]:
        return {where: array_digest(test) for where, test in self.tests.items()}

    def training_rows(self, test: np.ndarray) -> np.ndarray:
        return splits.training_rows(self.data, test, all_others=self.as_given)

    def chance_level(self, metric: Metric) -> float:
        """The mean of the folds' scores for the best constant prediction."""
        tests = islice(self.tests.values(), _CHANCE_LEVEL_FOLDS)
        guesses = best_guess(metric, self.data, [(self.training_rows(t), t) for t in tests], pool=False)
        scores = [fold.score for fold in guesses if fold.score is not None]
        return float(np.mean(scores)) if scores else np.nan


Folds = dict[str, OuterFolds]  # by the dataset's label


def outer_folds(data: Dataset, entry: DatasetEntry, seed: int, others: Collection[str] = ()) -> OuterFolds:
    """The splits that the entry asks for. `others` are the labels of all of the experiment's datasets."""
    design, label = entry.design, entry.source.title
    if design.test is not None:
        whole = _with_test_rows(data, entry.source, design.test)
        return OuterFolds(whole, {(0, 0): np.arange(data.n_rows, whole.n_rows)}, as_given=True)
    if design.splits is not None:
        outer = _adopt_folds(data, entry.source, _read_splits(design.splits, label, data, others))
    else:
        outer = _draw_folds(data, design, label, seed)
        if design.test_size is None:  # an unusable fold then fails only its jobs
            return outer
    for (repeat, fold), test in outer.tests.items():
        if not (len(test) and len(outer.training_rows(test))):
            key = f"splits: {design.splits}" if design.splits else f"test_size: {label}"
            place = f"{key}: fold {fold} of repeat {repeat}"
            raise InputError(f"{place} leaves no rows to train on, or none to test.")
    return outer


def _draw_folds(data: Dataset, design: Design, label: str, seed: int) -> OuterFolds:
    # Identical splits would count as independent evidence.
    repeats = 1 if data.split in ("time", "blocks") else design.repeats
    if min(design.folds, data.n_rows) * repeats > MAX_JOBS:
        raise InputError(f"{label}: `folds` times `repeats` is past the limit of {MAX_JOBS:,} jobs.")
    if data.n_rows * repeats > MAX_TEST_ROWS:
        raise InputError(f"{label}: rows times `repeats` is past the limit of {MAX_TEST_ROWS:,}.")
    if design.test_size is None:
        drawn = splits.kfold_test_rows(data, design.folds, repeats, seed)
    else:
        drawn = splits.holdout_test_rows(data, design.test_size, repeats, seed)
    tests = {(repeat, fold): test for repeat, folds in enumerate(drawn) for fold, test in enumerate(folds)}
    note = "Splits by time or by blocks never vary, so `repeats` is 1. `runs` repeats the searches."
    return OuterFolds(data, tests, notes=(note,) if repeats < design.repeats else ())


def _adopt_folds(data: Dataset, source: Source, tests: Tests) -> OuterFolds:
    """Use the folds of a file. Training rows are removed only if the user has set `group` or `time`."""
    as_given = source.group is None and (source.time is None or data.times is None)
    if all(len(splits.training_rows(data, test)) + len(test) == data.n_rows for test in tests.values()):
        return OuterFolds(data, tests)
    note = (
        "The `splits` file is used as given, though some training rows are related to their fold's test "
        "rows, or later in time. Scores may be optimistic; set `group` or `time` to leave such rows out."
        if as_given
        else "Some training rows of the `splits` file are left out, as `group` or `time` rules them out."
    )
    return OuterFolds(data, tests, as_given, (note,))


def _with_test_rows(data: Dataset, source: Source, path: Path) -> Dataset:
    """The table, followed by the labelled rows of a test file that has the same columns."""
    other = source.model_copy(update={"name": None, "path": path, "skip_rows": ()})
    cells = read_table(other, [*data.names, data.target])
    X, notes = to_matrix(cells, data.features)
    y, _ = to_target(cells, data.target, data.classes, data.target_notation)
    if data.n_classes and (unknown := y == data.n_classes).any():
        place = cells.cell_place(int(unknown.argmax()), cells.position(data.target))
        fix = "Correct its spelling, or remove the row."
        raise InputError(f"test: {place} holds a label that {data.name} lacks. {fix}")
    if not (rows := ~np.isnan(y)).any():
        raise InputError(f"test: {cells.place} has no row with a label.")

    def append(values: np.ndarray | None, added: np.ndarray) -> np.ndarray | None:
        return None if values is None else np.concatenate([values, added[rows]])

    def append_new_ids(values: np.ndarray | None) -> np.ndarray | None:
        """Give each test row a new group, or a time after all training rows."""
        return None if values is None else append(values, values.max() + 1 + np.arange(len(y)))

    weight = source.weight
    weights = to_matrix(cells, [Feature(weight)])[0][:, 0] if weight else np.ones(len(y))
    if not (weights[rows] >= 0).all():
        raise InputError(f"test: {cells.place} needs a `weight` of 0 or more in every row.")
    return replace(
        data,
        X=np.concatenate([data.X, X[rows]]),
        y=np.concatenate([data.y, y[rows].astype(data.y.dtype)]),
        groups=append_new_ids(data.groups),
        times=append_new_ids(data.times),
        weights=append(data.weights, weights / (weights[rows].mean() or 1)),
        notes=(*data.notes, *notes),
    )


def as_csv(folds: Folds) -> Iterator[str]:
    """The text of `splits.csv`, a fold at a time."""
    yield ",".join(_COLUMNS) + "\n"
    for label, outer in folds.items():
        cell = io.StringIO()
        csv.writer(cell).writerow([_escape_formula(label)])
        name = cell.getvalue().removesuffix("\r\n")
        for (repeat, fold), test in outer.tests.items():
            yield "".join([f"{name},{repeat},{fold},{row}\n" for row in test.tolist()])


def _escape_formula(label: str) -> str:
    """Escape a label so that a spreadsheet does not run it as a formula."""
    return "'" + label if label.startswith(("=", "+", "-", "@", "\t", "\r")) else label


def _read_splits(path: Path, label: str, data: Dataset, others: Collection[str]) -> Tests:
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
    # A file that lists a single dataset may be used under any name.
    renamed = len(listed) == 1 and listed[0] not in map(_escape_formula, others)
    if _escape_formula(label) not in listed and not renamed:
        raise InputError(f"splits: {path} has no dataset {label!r}. {suggestion(label, listed)}")
    table = table.loc[names == (listed[0] if len(listed) == 1 else _escape_formula(label)), _COLUMNS[1:]]
    numbers = table.apply(pd.to_numeric, errors="coerce")
    wrong = ~((numbers >= 0) & (numbers % 1 == 0)).all(axis=1) | (numbers["row"] >= data.n_rows)
    if wrong.any():
        raise InputError(
            f"splits: {path}, line {wrong.idxmax() + 2}: expected whole numbers from 0, and a row below "
            f"{data.n_rows}, as {label} has that many; got {', '.join(map(str, table.loc[wrong.idxmax()]))}."
        )
    if (repeated := numbers.duplicated(["repeat", "row"])).any():
        line = repeated.idxmax() + 2
        raise InputError(f"splits: {path}, line {line}: this row is tested twice in one repeat.")
    grouped = numbers.astype(np.int64).groupby(["repeat", "fold"])["row"]
    folds = {(int(repeat), int(fold)): np.sort(rows.to_numpy()) for (repeat, fold), rows in grouped}
    tested = numbers["row"].nunique()
    if renamed and len(folds) > 1 and tested == numbers["row"].max() + 1 < data.n_rows:
        raise InputError(
            f"splits: {path} holds the folds of {listed[0]!r}, a table of {tested:,} rows; {label} has "
            f"{data.n_rows:,}. If they are meant for it, write {label!r} in the file's first column."
        )
    return folds
