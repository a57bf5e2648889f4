"""The samples and statistics that the searches for identifiers, groups and time order share."""

import numpy as np
import pandas as pd

from fsopt.data.correlation import percentile_ranks
from fsopt.data.dataset import Dataset

Z_CRITICAL = 3.5  # one test in 4,000 passes by chance; a table has many columns to test
MAX_GROUP_SHARE = 0.2  # of the rows; with a larger group, five folds cannot be of one size


def subsample(n: int, size: int) -> np.ndarray:
    """At most `size` of the positions below `n`, sorted, and the same on every call."""
    return np.sort(np.random.default_rng(0).choice(n, min(n, size), replace=False))


def sample_columns(data: Dataset, mask: np.ndarray, size: int) -> np.ndarray:
    """At most `size` of the masked columns, the same whatever their order in the table."""
    columns = np.array(sorted(np.flatnonzero(mask), key=data.names.__getitem__), dtype=np.intp)
    return columns[subsample(len(columns), size)]


def target_matrix(data: Dataset) -> np.ndarray:
    """The target as columns: its ranks for regression, or an indicator for each of the 12 largest classes."""
    if not data.n_classes:
        return percentile_ranks(data.y)[:, None]
    return (data.y[:, None] == np.argsort(-np.bincount(data.y), kind="stable")[:12]).astype(float)


def demean(matrix: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each column minus its mean among the rows of the same key."""
    return matrix - pd.DataFrame(matrix).groupby(keys, dropna=False).transform("mean").to_numpy()


def pair_correlation(matrix: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, the intraclass correlation of the paired rows; 0 where it is not significant."""
    centred = np.round(matrix - matrix.mean(axis=0), 12)  # a constant leaves rounding errors
    a, b = centred[first], centred[second]
    correlation = 2 * (a * b).sum(axis=0) / (a**2 + b**2).sum(axis=0).clip(1e-300)
    return np.where(correlation * np.sqrt(len(first)) > Z_CRITICAL, correlation, 0)


def detrend(matrix: np.ndarray, values: np.ndarray, degree: int) -> np.ndarray:
    """The residuals of each column from a polynomial in the ranks of `values`."""
    basis = np.polynomial.legendre.legvander(2 * percentile_ranks(values) - 1, degree)
    return matrix - basis @ np.linalg.lstsq(basis, matrix, rcond=None)[0]


def has_trend(target: np.ndarray, values: np.ndarray) -> bool:
    """Whether the target's mean for each value rises, falls or bends with the value, by an F-test."""
    means = pd.DataFrame(target).groupby(values).mean().to_numpy()
    residual = np.square(detrend(means, np.arange(len(means)), degree=2)).sum()
    explained = means.var(axis=0).sum() * len(means) - residual
    return bool(explained * (len(means) - 3) > Z_CRITICAL**2 * residual)


def is_sorted(values: np.ndarray) -> bool:
    """Whether the values that are present never fall, or never rise."""
    steps = np.diff(values[~np.isnan(values)])
    return not ((steps < 0).any() and (steps > 0).any())
