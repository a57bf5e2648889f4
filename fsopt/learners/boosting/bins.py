"""Feature binning: each value is replaced by a one-byte bin index, using scikit-learn's bin edges."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from fsopt.jit import kernel
from fsopt.learners.fold import Fold
from fsopt.learners.simd import broadcast, load, reduce_sum, where
from fsopt.learners.structs import Bytes, Doubles, Struct, entry_kernel, inline_kernel, inner_kernel

MISSING_BIN = 0  # the bin for missing values and unseen categories. Other values use bins 1 and up
MAX_BINS = 256
SUBSAMPLE = 200_000  # as in scikit-learn, the edges of a larger table come from this many sampled rows
_CHUNK_VALUES = 1_000_000  # values that are binned at once, which limits the memory for sorting
_MIN_CHUNK_COLUMNS = 8  # so that a chunk reads a whole cache line of each row
_RUN = 16  # the edges form 16 runs of 16, so that two SIMD comparisons find a value's bin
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
    step = max(_MIN_CHUNK_COLUMNS, _CHUNK_VALUES // codes.shape[1])
    for chunk in (slice(start, start + step) for start in range(0, len(codes), step)):
        values = np.empty(codes[chunk].shape)
        np.concatenate([fold.X_train[:, chunk].T, fold.X_test[:, chunk].T], axis=1, out=values)
        _bin_numeric(values, values.take(train, axis=1), weights, max_bins, codes[chunk])
    for column in () if fold.categorical is None else fold.categorical.nonzero()[0]:
        values = np.concatenate([fold.X_train[:, column], fold.X_test[:, column]])
        categories = np.unique(fold.X_train[:, column])
        codes[column] = np.where(
            np.isin(values, categories), np.searchsorted(categories, values) + 1, MISSING_BIN
        )
    return codes


def _bin_numeric(
    values: np.ndarray, sample: np.ndarray, weights: np.ndarray | None, max_bins: int, codes: np.ndarray
) -> None:
    """Write the bins of (columns, rows) `values` to `codes`. Edges are weighted quantiles of `sample`."""
    if weights is None:
        sorted_values = np.sort(sample)
        cum_weights = np.tile(np.arange(1.0, sample.shape[1] + 1), len(sample))
    else:
        order = np.argsort(sample)
        sorted_values, cum_weights = np.take_along_axis(sample, order, axis=1), weights[order].cumsum(axis=1)
    columns = _Columns(
        values=values,
        codes=codes,
        n_columns=len(values),
        n_rows=values.shape[1],
        sorted_values=sorted_values,
        cum_weights=cum_weights,
        n_sampled=sample.shape[1],
        quantiles=np.linspace(0, 100, max_bins + 1)[1:-1] / 100,  # rounds like scikit-learn's percentiles
        n_quantiles=max_bins - 1,
        edges=np.empty(MAX_BINS),
        run_ends=np.empty(_RUN),
    )
    _bin(columns)


class _Columns(Struct):
    values: Doubles  # (columns, rows)
    codes: Bytes  # (columns, rows), the output
    n_columns: int
    n_rows: int
    sorted_values: Doubles  # (columns, sampled rows), ascending with NaN last
    cum_weights: Doubles  # the cumulative sample weight along `sorted_values`
    n_sampled: int
    quantiles: Doubles  # the quantile level of each edge
    n_quantiles: int
    edges: Doubles  # of the current column, ascending and padded with infinity
    run_ends: Doubles  # the last edge of each run


@entry_kernel
def _bin(columns: _Columns) -> None:
    values, codes, edges = columns.values, columns.codes, columns.edges
    for column in range(columns.n_columns):
        count = _find_edges(columns, column * columns.n_sampled)
        for k in range(count, MAX_BINS):
            edges[k] = np.inf
        for run in range(_RUN):
            columns.run_ends[run] = edges[(run + 1) * _RUN - 1]
        run_ends = load(columns.run_ends, 0, _RUN)
        for at in range(column * columns.n_rows, (column + 1) * columns.n_rows):
            first = _RUN * _count_below(run_ends, values[at])
            below = first + _count_below(load(edges, first, _RUN), values[at])
            codes[at] = MISSING_BIN if np.isnan(values[at]) else below + 1


@inline_kernel
def _count_below(edges: Any, value: float) -> int:
    return int(reduce_sum(where(edges < value, broadcast(1, edges), 0)))


@inner_kernel
def _find_edges(columns: _Columns, first: int) -> int:
    """Write the bin edges of the column whose sorted values start at `first`, and return their number."""
    sorted_values, cum_weights, edges = columns.sorted_values, columns.cum_weights, columns.edges
    last = first + columns.n_sampled - 1
    while last > first and np.isnan(sorted_values[last]):
        last -= 1
    count, at = 0, first
    while at < last and count <= columns.n_quantiles:  # with few distinct values, each gets a bin
        if sorted_values[at] < sorted_values[at + 1]:
            edges[count] = (sorted_values[at] + sorted_values[at + 1]) / 2
            count += 1
        at += 1
    if count <= columns.n_quantiles:
        return count
    count, at = 0, first
    for k in range(columns.n_quantiles):
        target = columns.quantiles[k] * cum_weights[last]
        while cum_weights[at] < target:
            at += 1
        between = cum_weights[at] - target <= _EPSILON and at < last
        edge = (sorted_values[at] + sorted_values[at + 1]) / 2 if between else sorted_values[at]
        if count == 0 or edge > edges[count - 1]:
            edges[count] = edge
            count += 1
    return count
