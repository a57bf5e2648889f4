"""Fast leave-one-out: preprocess the table once, and correct the scaling for each held-out row."""

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from fsopt.data.splits import Split
from fsopt.learners.fold import LeftOut
from fsopt.learners.recipe import Recipe
from fsopt.learners.support import Unsupported

_LARGEST_GROUP = 100  # duplicate rows are held out together, and each enlarges the neighbour search by one
_CONSTANT = 1e-10  # a column left with less than this fraction of its variance or range counts as constant


def left_out_groups(splits: list[Split], n_rows: int) -> np.ndarray | None:
    """Each row's group if `splits` are leave-one-out, possibly with a few small groups. Otherwise None."""
    groups, sizes = np.arange(n_rows), [len(test) for _, test in splits]
    if sum(sizes) >= 2 * len(splits) or max(sizes) > _LARGEST_GROUP:
        return None
    for _, test in splits:
        groups[test] = test[0]
    if all(np.array_equal(train, np.flatnonzero(groups != groups[test[0]])) for train, test in splits):
        return np.unique(groups, return_inverse=True)[1]
    return None


def left_out_scaling(recipe: Recipe, X: np.ndarray, numeric: np.ndarray, groups: np.ndarray) -> LeftOut:
    """How holding out each group would rescale the preprocessed `X`.

    Missing values keep the imputation that was fitted on all rows.
    """
    scale_factors = np.ones_like(X)
    scalers = [step for step in recipe.numeric_steps if not isinstance(step, SimpleImputer)]
    if scalers:
        last = scalers[-1]  # the last scaler overrides the earlier ones
        if type(last) is StandardScaler and last.with_std:
            ratio = _variance_ratio(X[:, numeric], groups)
            scale_factors[:, numeric] = 1 / np.sqrt(np.where(ratio > _CONSTANT, ratio, 1))
        elif type(last) is MinMaxScaler and not last.clip:
            ratio = _range_ratio(X[:, numeric], groups)
            scale_factors[:, numeric] = 1 / np.where(ratio > _CONSTANT, ratio, 1)
        else:
            raise Unsupported("leave-one-out with this scaler")
    return LeftOut(groups, scale_factors)


def _variance_ratio(X: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the variance without its group, as a fraction of the variance of all rows."""
    variances, counts = X.var(axis=0), np.bincount(groups)[:, None]
    standard = (X - X.mean(axis=0)) / np.sqrt(np.where(variances > 0, variances, 1))
    sums, squares = np.zeros((2, len(counts), X.shape[1]))
    np.add.at(sums, groups, standard)
    np.add.at(squares, groups, standard**2)
    n_others = len(X) - counts
    return ((len(X) - squares) / n_others - (sums / n_others) ** 2)[groups]


def _range_ratio(X: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the range without its group, as a fraction of the range of all rows."""
    ranges = np.ptp(X, axis=0)
    return (_max_without_group(X, groups) + _max_without_group(-X, groups)) / np.where(ranges > 0, ranges, 1)


def _max_without_group(X: np.ndarray, groups: np.ndarray) -> np.ndarray:
    holds_max = groups[:, None] == groups[X.argmax(axis=0)]
    return np.where(holds_max, np.where(holds_max, -np.inf, X).max(axis=0), X.max(axis=0))
