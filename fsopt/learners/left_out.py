"""Leave-one-out on a table that is prepared once: what each row's absence would do to the scaling."""

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from fsopt.data.splits import Split
from fsopt.learners.fold import LeftOut
from fsopt.learners.recipe import Recipe

_LARGEST_GROUP = 100  # copies of a row are left out together, and each takes a place among the neighbours
_CONSTANT = 1e-10  # a column that keeps less of its variance or range than this has only rounding errors left


def left_out_groups(splits: list[Split], n_rows: int) -> np.ndarray | None:
    """Each row's group, if the splits leave out one row each or, here and there, a few. Otherwise None."""
    groups, sizes = np.arange(n_rows), [len(test) for _, test in splits]
    if sum(sizes) >= 2 * len(splits) or max(sizes) > _LARGEST_GROUP:
        return None
    for _, test in splits:
        groups[test] = test[0]
    if all(np.array_equal(train, np.flatnonzero(groups != groups[test[0]])) for train, test in splits):
        return np.unique(groups, return_inverse=True)[1]
    return None


def leave_out(recipe: Recipe, X: np.ndarray, numeric: np.ndarray, groups: np.ndarray) -> LeftOut | None:
    """What it does to the prepared table `X` to leave each group out; None if its scaler has no formula.

    Gaps stay filled as they are from all rows.
    """
    stretch = np.ones_like(X)
    scalers = [step for step in recipe.numeric_steps if not isinstance(step, SimpleImputer)]
    if scalers:
        last = scalers[-1]  # it undoes whatever the others did
        if type(last) is StandardScaler and last.with_std:
            left = _variance_left(X[:, numeric], groups)
            stretch[:, numeric] = 1 / np.sqrt(np.where(left > _CONSTANT, left, 1))
        elif type(last) is MinMaxScaler and not last.clip:
            left = _range_left(X[:, numeric], groups)
            stretch[:, numeric] = 1 / np.where(left > _CONSTANT, left, 1)
        else:
            return None
    return LeftOut(groups, stretch)


def _variance_left(X: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the variance of the other groups' rows, as a share of that of all."""
    variances, counts = X.var(axis=0), np.bincount(groups)[:, None]
    standard = (X - X.mean(axis=0)) / np.sqrt(np.where(variances > 0, variances, 1))
    sums, squares = np.zeros((2, len(counts), X.shape[1]))
    np.add.at(sums, groups, standard)
    np.add.at(squares, groups, standard**2)
    others = len(X) - counts
    return ((len(X) - squares) / others - (sums / others) ** 2)[groups]


def _range_left(X: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the range of the other groups' rows, as a share of that of all."""
    ranges = np.ptp(X, axis=0)
    return (_highest_left(X, groups) + _highest_left(-X, groups)) / np.where(ranges > 0, ranges, 1)


def _highest_left(X: np.ndarray, groups: np.ndarray) -> np.ndarray:
    with_highest = groups[:, None] == groups[X.argmax(axis=0)]
    return np.where(with_highest, np.where(with_highest, -np.inf, X).max(axis=0), X.max(axis=0))
