"""Univariate screening of a sparse matrix that is too large to convert to a dense one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri

from fsopt.data.limits import MAX_CELLS

_DENSE_CELLS = 10_000_000  # 80 MB, of which a search may hold fifteen copies
_MIN_COLUMNS = 500  # even a long table keeps this many, unless they exceed a quarter of MAX_CELLS
_ALPHA = 0.05  # the family-wise error rate of the Bonferroni-corrected test
_MIN_NONZERO = 10  # with fewer non-zero values, the chi-squared approximation is too optimistic


def max_dense_columns(n_rows: int) -> int:
    """How many columns of a sparse matrix are made dense."""
    return max(_DENSE_CELLS // n_rows, min(_MIN_COLUMNS, MAX_CELLS // 4 // n_rows), 1)


def screen_columns(
    X: Any, y: np.ndarray, weights: np.ndarray | None, classification: bool, size: int, include: Sequence[int]
) -> np.ndarray:
    """The sorted positions of the `size` best columns, and of those in `include`.

    Columns significantly associated with `y` come first, then those with the most non-zero values. Ranking
    those by `y` too would select noise that fits these rows, a bias that later cross-validation cannot see.
    """
    X = csr_array(X, dtype=float, copy=True)
    X.data[~np.isfinite(X.data)] = 0
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    means = shares @ X
    variances = shares @ X.multiply(X) - means**2
    if classification:
        members = csr_array((shares, (y, np.arange(len(y)))))
        sums, sizes = members @ X, np.bincount(y, shares)
        explained = (1 / np.where(sizes > 0, sizes, np.inf)) @ sums.multiply(sums) - means**2
    else:
        deviations = y - shares @ y
        explained = ((shares * deviations) @ X) ** 2 / (shares @ deviations**2)
    # For a noise column, R² with `y` times the effective number of rows is roughly chi-squared distributed.
    statistic = explained / np.where(variances > 1e-12 * means**2, variances, np.inf) / (shares @ shares)
    n_nonzero = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    dof = len(np.unique(y)) - 1 if classification else 1
    significant = (statistic > chdtri(dof, _ALPHA / X.shape[1])) & (n_nonzero >= _MIN_NONZERO)
    return np.union1d(np.lexsort((-n_nonzero, -statistic * significant))[:size], include).astype(np.intp)
