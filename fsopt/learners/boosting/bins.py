"""Feature binning: each value is replaced by a one-byte bin index, using scikit-learn's bin edges."""

from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from fsopt.jit import kernel
from fsopt.learners.fold import Fold
from fsopt.learners.simd import item
from fsopt.learners.structs import entry_kernel, inner_kernel

MISSING_BIN = 0  # the bin for missing values and unseen categories. Other values use bins 1 and up
MAX_BINS = 256
SUBSAMPLE = 200_000  # as in scikit-learn, the edges of a larger table come from this many sampled rows
_CHUNK_VALUES = 1_000_000  # values that are binned at once, which limits the memory for sorting
_MIN_CHUNK_COLUMNS = 8  # so that a chunk reads a whole cache line of each row
_SPARSE_SHARE = 0.25  # a column is stored as sparse if at most this share is outside its most frequent bin
_EPSILON = float(np.finfo(np.float64).eps)


class Bins:
    """A binned table. `codes` is (columns, rows) uint8, with the `n_train` training rows first.

    `counts` is (columns, bins): the number of training rows per bin. It is computed if not given.
    """

    def __init__(
        self, codes: np.ndarray, n_train: int, categorical: np.ndarray, counts: np.ndarray | None = None
    ) -> None:
        self.codes, self.n_train, self.categorical = codes, n_train, categorical
        self.n_bins = codes.max(axis=1).astype(np.int64) + 1  # per column, including the missing-value bin
        if counts is None:
            counts = np.zeros((len(codes), self.n_bins.max()), np.int32)
            _count_bins(codes, n_train, counts)
        self.counts = counts
        self.n_missing = counts[:, MISSING_BIN].astype(np.int64)
        self.most_freq_bin = counts.argmax(axis=1)
        self.n_other_rows = n_train - counts.max(axis=1)  # training rows outside the most frequent bin
        self.sparse = (self.n_other_rows <= _SPARSE_SHARE * n_train) & (self.most_freq_bin != MISSING_BIN)

    @cached_property
    def sparse_entries(self) -> csc_array:
        """The sparse columns' training bins as (rows, columns), without each column's most frequent bin."""
        train = self.codes[:, : self.n_train]
        is_stored = (train != self.most_freq_bin.astype(np.uint8)[:, None]) & self.sparse[:, None]
        columns, rows = np.divmod(np.flatnonzero(is_stored), self.n_train)
        starts = np.concatenate([[0], np.cumsum(self.n_other_rows * self.sparse)])
        return csc_array((train[columns, rows], rows, starts), shape=train.T.shape)


@kernel
def _count_bins(codes: np.ndarray, n_train: int, counts: np.ndarray) -> None:
    for column in range(len(codes)):
        for row in range(n_train):
            counts[column, codes[column, row]] += 1


def bin_fold(
    fold: Fold, train: np.ndarray, weights: np.ndarray | None, max_bins: int, seed: int
) -> np.ndarray:
    """Bin a fold. Returns (columns, rows) bin indices, for its training rows and then its test rows.

    The bin edges of a numeric column are weighted quantiles of the rows `train`.
    """
    if len(train) > SUBSAMPLE:
        p = None if weights is None else weights / weights.sum()
        train, weights = np.sort(np.random.RandomState(seed).choice(train, SUBSAMPLE, p=p)), None
    elif weights is not None:
        train, weights = train[weights > 0], weights[weights > 0]
    codes = np.empty((fold.X_train.shape[1], len(fold.X_train) + len(fold.X_test)), np.uint8)
    quantiles = np.linspace(0, 100, max_bins + 1)[1:-1] / 100  # rounds like scikit-learn's percentiles
    step = max(_MIN_CHUNK_COLUMNS, _CHUNK_VALUES // codes.shape[1])
    for chunk in (slice(start, start + step) for start in range(0, len(codes), step)):
        values = np.empty(codes[chunk].shape)
        np.concatenate([fold.X_train[:, chunk].T, fold.X_test[:, chunk].T], axis=1, out=values)
        sorted_values, cum_weights = _sort(values.take(train, axis=1), weights)
        _bin_numeric(values, sorted_values, cum_weights, quantiles, np.empty(MAX_BINS), codes[chunk])
    for column in () if fold.categorical is None else fold.categorical.nonzero()[0]:
        values = np.concatenate([fold.X_train[:, column], fold.X_test[:, column]])
        categories = np.unique(fold.X_train[:, column])
        codes[column] = np.where(
            np.isin(values, categories), np.searchsorted(categories, values) + 1, MISSING_BIN
        )
    return codes


def _sort(sample: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Sort the (columns, rows) values with NaN last. Also return the cumulative weights along each column."""
    if weights is None:
        return np.sort(sample), np.tile(np.arange(1.0, sample.shape[1] + 1), (len(sample), 1))
    order = np.argsort(sample)
    return np.take_along_axis(sample, order, axis=1), weights[order].cumsum(axis=1, dtype=np.float64)


@entry_kernel
def _bin_numeric(
    values: np.ndarray,
    sorted_values: np.ndarray,
    cum_weights: np.ndarray,
    quantiles: np.ndarray,
    edges: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Write the bins of (columns, rows) `values` to `codes`. `edges` is scratch."""
    for column in range(len(values)):
        count = _find_edges(sorted_values[column], cum_weights[column], quantiles, edges)
        edges[count:] = np.inf
        for row in range(values.shape[1]):
            value, below = values[column, row], 0
            for step in (128, 64, 32, 16, 8, 4, 2, 1):  # a binary search without branches
                below += step * (item(edges, below + step - 1) < value)
            codes[column, row] = MISSING_BIN if np.isnan(value) else below + 1


@inner_kernel
def _find_edges(values: np.ndarray, cum_weights: np.ndarray, quantiles: np.ndarray, edges: np.ndarray) -> int:
    """Write the bin edges for one column's sorted values, and return their number."""
    last = len(values) - 1
    while last > 0 and np.isnan(values[last]):
        last -= 1
    count = at = 0
    while at < last and count <= len(quantiles):  # with few distinct values, each gets a bin
        if values[at] < values[at + 1]:
            edges[count] = (values[at] + values[at + 1]) / 2
            count += 1
        at += 1
    if count <= len(quantiles):
        return count
    count = at = 0
    for quantile in quantiles:
        target = quantile * cum_weights[last]
        while cum_weights[at] < target:
            at += 1
        between = cum_weights[at] - target <= _EPSILON and at < last
        edge = (values[at] + values[at + 1]) / 2 if between else values[at]
        if count == 0 or edge > edges[count - 1]:
            edges[count] = edge
            count += 1
    return count
