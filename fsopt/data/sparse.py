"""A sparse matrix that is too large to make dense is cut to its most promising columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fsopt.data.limits import MAX_CELLS

_DENSE_CELLS = 16_000_000  # 128 MB, of which a search holds about ten copies
_FEWEST_COLUMNS = 500  # a long table keeps this many, within a quarter of the limit on cells


def room_for(n_rows: int) -> int:
    """How many columns of a sparse matrix are made dense."""
    return max(_DENSE_CELLS // n_rows, min(_FEWEST_COLUMNS, MAX_CELLS // 4 // n_rows), 1)


def shortlist(
    X: Any, y: np.ndarray, weights: np.ndarray | None, *, classes: bool, size: int, first: Sequence[int]
) -> np.ndarray:
    """The positions, in order, of those of `first` and of the `size` columns that go most with `y`.

    A column counts by the share of its variance that `y` explains: the order of the F test.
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
        explained = ((shares * (y - shares @ y)) @ X) ** 2
    strength = explained / np.where(variances > 1e-12 * means**2, variances, np.inf)
    return np.union1d(np.argsort(-strength, kind="stable")[:size], first).astype(np.intp)
