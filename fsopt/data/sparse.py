"""A sparse matrix that is too large to make dense is cut to its most promising columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri

from fsopt.data.limits import MAX_CELLS

_DENSE_CELLS = 10_000_000  # 80 MB, of which a search may hold fifteen copies
_FEWEST_COLUMNS = 500  # a long table keeps this many, within a quarter of the limit on cells
_CHANCE = 0.05  # that any column of noise passes for significant
_FEWEST_VALUES = 10  # below this, the test flatters a column


def room_for(n_rows: int) -> int:
    """How many columns of a sparse matrix are made dense."""
    return max(_DENSE_CELLS // n_rows, min(_FEWEST_COLUMNS, MAX_CELLS // 4 // n_rows), 1)


def shortlist(
    X: Any, y: np.ndarray, weights: np.ndarray | None, *, classes: bool, size: int, first: Sequence[int]
) -> np.ndarray:
    """The positions, in order, of `size` columns and of those of `first`.

    Columns that surely go with `y` lead, and the fullest of the rest follow. To take the rest by `y` too
    would pick the noise that fits these rows, which no fold of a search could then see through.
    """
    X = csr_array(X, dtype=float, copy=True)
    X.data[~np.isfinite(X.data)] = 0
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    means = shares @ X
    variances = shares @ X.multiply(X) - means**2
    if classes:
        members = csr_array((shares, (y, np.arange(len(y)))))
        sums, sizes = members @ X, np.bincount(y, shares)
        explained = (1 / np.where(sizes > 0, sizes, np.inf)) @ sums.multiply(sums) - means**2
    else:
        deviations = y - shares @ y
        explained = ((shares * deviations) @ X) ** 2 / (shares @ deviations**2)
    # The share of its variance that `y` explains, times the rows, is about chi-squared for noise.
    strength = explained / np.where(variances > 1e-12 * means**2, variances, np.inf) / (shares @ shares)
    filled = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    freedom = len(np.unique(y)) - 1 if classes else 1
    sure = (strength > chdtri(freedom, _CHANCE / X.shape[1])) & (filled >= _FEWEST_VALUES)
    return np.union1d(np.lexsort((-filled, -strength * sure))[:size], first).astype(np.intp)
