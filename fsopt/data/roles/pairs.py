"""The samples and statistics that the searches for copies, subjects and drift share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fsopt.data.correlation import percentile_ranks
from fsopt.data.dataset import Dataset

SAMPLE = 2000  # rows or pairs, which measure a share to within about 0.02
CLEAR = 3.5  # standard errors, which one test in 4,000 passes by chance: a table has many columns to test
_COLUMNS = 100  # that are compared


def spread_rows(n_rows: int, size: int) -> np.ndarray:
    """At most `size` rows in table order, the same on every call. Every k-th row could follow a pattern."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def other_columns(data: Dataset, j: int) -> np.ndarray:
    """The positions of some columns besides `j`, from all over the table."""
    others = np.delete(np.arange(data.n_features), j)
    return others[spread_rows(len(others), _COLUMNS)]


def by_target(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, another of them, drawn from its own class if there are classes."""
    order = np.random.default_rng(0).permutation(len(rows))
    if data.n_classes:
        order = order[np.argsort(data.y[rows[order]], kind="stable")]
    strangers = np.empty_like(rows)
    strangers[order] = rows[np.roll(order, 1)]
    return strangers


@dataclass(frozen=True)
class Kinship:
    """How often the targets of paired rows differ, beside how often they would by chance."""

    differ: int
    by_chance: float

    @property
    def shared(self) -> bool:
        """The pairs mostly have the same target."""
        return self.differ < self.by_chance / 2

    @property
    def fixed(self) -> bool:
        """The pairs have the same target, but for one slip in ten, and that is no luck."""
        return self.differ <= self.by_chance / 10 and self.by_chance >= 10


def target_kinship(data: Dataset, first: np.ndarray, second: np.ndarray) -> Kinship:
    """Compare the targets of the rows `first` with those of their partners `second`."""
    codes = pd.factorize(data.y)[0]
    unlike = 1 - np.bincount(codes)[codes[first]] / data.n_rows
    return Kinship(int((data.y[first] != data.y[second]).sum()), float(unlike.sum()))


def follows_size(data: Dataset, values: np.ndarray) -> bool:
    """Whether the target clearly rises, falls or bends with the size of `values`, as it does with a quantity.

    Rows that share a value count as one.
    """
    known = ~np.isnan(values)
    levels, level = np.unique(values[known], return_inverse=True)
    if len(levels) < 10:
        return False
    means = pd.DataFrame(target_columns(data)[known]).groupby(level).mean().to_numpy()
    curve = trend(means, degree=2)
    explained, left = ((curve - means.mean(axis=0)) ** 2).sum(), ((means - curve) ** 2).sum()
    return bool(explained * (len(levels) - 3) > CLEAR**2 * left)


def target_columns(data: Dataset) -> np.ndarray:
    """The target as numbers: a quantity's ranks, or a column of 0 and 1 for each of up to ten classes."""
    if not data.n_classes:
        return percentile_ranks(data.y)[:, None]
    largest = np.argsort(-np.bincount(data.y), kind="stable")[: min(10, data.n_classes - 1)]
    return (data.y[:, None] == largest).astype(float)


def trend(series: np.ndarray, degree: int) -> np.ndarray:
    """The polynomial that best fits each column of `series`, whose rows are in order."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(series)), degree)
    return basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ series, rcond=None)[0]


def is_sorted(values: np.ndarray) -> np.ndarray:
    """For each column, whether it never falls or never rises from row to row."""
    steps = np.diff(values, axis=0)
    return np.asarray(~(steps < 0).any(axis=0) | ~(steps > 0).any(axis=0))


def sorts_target(data: Dataset, order: np.ndarray) -> bool:
    """Whether the rows, in this order, are sorted by the target: each class in one piece, or many in two."""
    y = data.y[order]
    pieces = np.count_nonzero(np.diff(y)) + 1
    return bool(pieces <= 2 * data.n_classes - 2 if data.n_classes else is_sorted(y))
