"""Find the columns that say whose row it is: a patient's, a customer's, a machine's.

Rows that share a subject share their target and resemble each other, so a model can recognise the subject
and learn nothing. Rows that share a shop or a postcode are unlike in most else. Rows that share a dose or
a year resemble those of the next dose or year as well.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fsopt.data.correlation import percentile_ranks
from fsopt.data.dataset import Dataset
from fsopt.data.roles.names import names_identifier, names_subject
from fsopt.data.roles.pairs import (
    CLEAR,
    by_target,
    follows_size,
    is_sorted,
    other_columns,
    spread_rows,
    target_kinship,
)

LARGEST_GROUP = 0.2  # of the rows: with more, five folds can no longer be of one size
_FEW_SUBJECTS = 10  # fewer values are categories; under twice as many, the target must be fixed for each
_LEAST_PAIRS = 10
_PAIRS = 500  # that are compared; they measure a correlation to within about 0.05
_MOST_DISTINCT = 0.9  # of the rows; with more values, too few rows share one to matter
_ALIKE = 0.5  # of the squared distance between strangers: an intraclass correlation of 0.5
_COORDINATES = 2  # columns in which the rows of a place are alike without being one subject
_SHORTLIST = 30  # columns that get the full test
_CHUNK = 500_000  # cells that are sorted at once


@dataclass(frozen=True)
class Subject:
    """A column whose equal values may belong together."""

    column: int
    shown: bool  # by what its rows hold
    named: bool  # like an identifier


def find_subjects(data: Dataset, features: np.ndarray) -> list[Subject]:
    """Those of the masked features that look like identifiers that repeat, the surest first."""
    rows = _sample(data)
    shown = {j for j in _shortlist(data, rows) if features[j] and _holds_subjects(data, j, rows)}
    named = {j for j in range(data.n_features) if features[j] and _is_named(data, j)}
    shown |= {j for j in named if _fixes_target(data, j)}

    def doubt(j: int) -> tuple[object, ...]:
        # Patients come before their hospitals, and a patient's number before their income.
        return j not in shown, j not in named, _repeats(data.X[:, j]), not _is_code(data, j), data.names[j]

    return [Subject(j, j in shown, j in named) for j in sorted(shown | named, key=doubt)]


def adds_to(data: Dataset, j: int, groups: np.ndarray) -> bool:
    """Whether rows of different groups that share a value of column `j` still look like one subject's."""
    rows = _sample(data)
    pairs = pd.DataFrame({"value": data.X[rows, j], "group": groups[rows]})
    return _holds_subjects(data, j, rows[~pairs.duplicated().to_numpy()])


def is_label(data: Dataset, j: int) -> bool:
    """Whether a subject's column only names it. One that measures it, as an income does, stays a feature."""
    values = data.X[:, j]
    if data.categorical[j] or (values % 1 > 0).any():
        return bool(data.categorical[j])
    if not follows_size(data, values):
        return True
    return (_is_code(data, j) or bool(is_sorted(values))) and _fixes_target(data, j)


def _fixes_target(data: Dataset, j: int) -> bool:
    """Whether each value has one target. Numbers given out class by class do; ages that matter do not."""
    return target_kinship(data, *_twins(data.X[:, j], _sample(data))).fixed


def _is_code(data: Dataset, j: int) -> bool:
    """Whether the column holds text, is named like an identifier, or counts its subjects one by one."""
    if data.categorical[j] or names_identifier(data.names[j]):
        return True
    levels = _levels(data.X[:, j])
    return not (levels % 1).any() and np.median(np.diff(levels)) == 1


def _is_named(data: Dataset, j: int) -> bool:
    """Whether a column with many repeated whole values is named like an identifier, and is no quantity."""
    name, values = data.names[j], data.X[:, j]
    if not names_identifier(name) or data.features[j].kind == "date" or (values % 1 > 0).any():
        return False
    if _fixes_target(data, j):
        least = round(1 / LARGEST_GROUP)
    else:
        least = _FEW_SUBJECTS if names_subject(name) else 2 * _FEW_SUBJECTS + 1
    if not least <= len(_levels(values)) < _MOST_DISTINCT * (~np.isnan(values)).sum():
        return False
    if names_subject(name) or data.categorical[j]:
        return True
    return _fixes_target(data, j) or not follows_size(data, values)


def _levels(values: np.ndarray) -> np.ndarray:
    return np.unique(values[~np.isnan(values)])


def _repeats(values: np.ndarray) -> int:
    """The number of rows that repeat a value."""
    return int((~np.isnan(values)).sum()) - len(_levels(values))


def _sample(data: Dataset) -> np.ndarray:
    """Rows in random order, enough to hold ample pairs even if each subject has only two rows."""
    rows = spread_rows(data.n_rows, int((4 * _PAIRS * data.n_rows) ** 0.5))
    return np.random.default_rng(0).permutation(rows)


def _shortlist(data: Dataset, rows: np.ndarray) -> list[int]:
    """The columns with many repeated values, in which equal values have clearly the most alike targets."""
    y = data.y[rows] if data.n_classes else percentile_ranks(data.y[rows])
    nominal = np.array(bool(data.n_classes))
    by_chance = _unlike(y, np.roll(y, 1), nominal)
    if not by_chance.any():
        return []
    ratios, step = np.full(data.n_features, np.inf), _CHUNK // len(rows) + 1
    for start in range(0, data.n_features, step):
        block = np.ascontiguousarray(data.X[rows, start : start + step].T)
        order = np.argsort(block, axis=1)
        steps, targets = np.diff(np.take_along_axis(block, order, axis=1)), y[order]
        pairs = (steps == 0).sum(axis=1)
        within = (_unlike(targets[:, 1:], targets[:, :-1], nominal) * (steps == 0)).sum(axis=1)
        clear = pairs * by_chance.mean() - within > CLEAR * by_chance.std() * np.sqrt(pairs)
        usable = clear & (pairs >= _LEAST_PAIRS) & ((steps > 0).sum(axis=1) + 1 >= _FEW_SUBJECTS)
        ratios[start : start + step][usable] = within[usable] / pairs[usable]
    best = np.argsort(ratios, kind="stable")[:_SHORTLIST]
    return [int(j) for j in best if np.isfinite(ratios[j]) and data.features[j].kind != "date"]


def _unlike(first: np.ndarray, second: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """Squared distances between ranks. Unequal categories get 1/6, the mean of two random ranks."""
    return np.where(nominal, (first != second) / 6, (first - second) ** 2)


def _twins(values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of `rows` that share a value."""
    rows = rows[np.argsort(values[rows], kind="stable")]
    pairs = np.flatnonzero(np.diff(values[rows]) == 0)
    pairs = pairs[spread_rows(len(pairs), _PAIRS)]
    return rows[pairs], rows[pairs + 1]


def _neighbours(values: np.ndarray, rows: np.ndarray, of: np.ndarray) -> np.ndarray:
    """For each row in `of`, one of `rows` that has the next larger value, or the last smaller one."""
    levels, first = np.unique(values[rows], return_index=True)
    following = np.searchsorted(levels, values[of]) + 1
    return rows[first[np.where(following < (~np.isnan(levels)).sum(), following, following - 2)]]


def _holds_subjects(data: Dataset, j: int, rows: np.ndarray) -> bool:
    """Whether those of `rows` that share a value of column `j` look like one subject's."""
    values, others = data.X[:, j], other_columns(data, j)
    first, second = _twins(values, rows)
    sizes = pd.Series(values[rows]).value_counts().to_numpy()
    fixed = target_kinship(data, first, second).fixed
    if len(first) < _LEAST_PAIRS or len(sizes) < _FEW_SUBJECTS * (1 if fixed else 2) or not len(others):
        return False
    if sizes.max() > LARGEST_GROUP * sizes.sum():  # as with a count that is often 0
        return False
    partners = np.stack([first, second, _neighbours(values, rows, first), by_target(data, second)])
    cells = percentile_ranks(data.X[np.ix_(partners.ravel(), others)]).reshape(4, len(first), len(others))
    twins, neighbours, strangers = (_unlike(cells[0], other, data.categorical[others]) for other in cells[1:])
    near, beside, far = (distances.sum(axis=0) for distances in (twins, neighbours, strangers))
    unordered = beside > _ALIKE * far
    alike = unordered & (near < _ALIKE * np.minimum(beside, far)) & _clearly_less(twins, strangers)

    if fixed:
        overall = [distances[:, unordered].sum(axis=1) for distances in (twins, neighbours, strangers)]
        found = alike.any() or all(_clearly_less(overall[0], other) for other in overall[1:])
    else:
        # What never varies within a value describes a shop as well as a patient. What is measured anew tells.
        measured = near > 0
        enough = min(measured.sum(), max(measured.sum() / 2, _COORDINATES + 1))
        found = (alike & measured).sum() >= max(enough, 1)
    return bool(found and len(_levels(values)) < _MOST_DISTINCT * (~np.isnan(values)).sum())


def _clearly_less(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, whether the paired distances in `first` are less than those in `second`."""
    gain = second - first
    return gain.mean(axis=0) * np.sqrt(len(gain)) > CLEAR * gain.std(axis=0)
