"""Columns as bytes: each value replaced by the number of its bin, by scikit-learn's rule for the edges."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from fsopt.learners.fold import Fold
from fsopt.learners.lanes import load, spread, total, where
from fsopt.learners.structs import Bytes, Doubles, Struct, entry_kernel, inline_kernel, inner_kernel

GAP = 0  # the bin of a missing value or an unknown category; values take the bins from 1 on
MOST_BINS = 256
_SAMPLE = 200_000  # scikit-learn draws this many rows of a longer table to place the edges
_VALUES_AT_ONCE = 1_000_000  # bounds the copies that sorting makes
_FEWEST_AT_ONCE = 8  # columns: a cache line of each row
_RUN = 16  # the edges are this many runs of this many, so two vector comparisons find a value's bin
_SPARSE_SHARE = 0.25  # of rows outside the commonest bin; below it, listing them beats reading them all
_EPSILON = float(np.finfo(np.float64).eps)


class Bins:
    """A binned table. `codes` is (columns, rows) uint8, with the `n_train` training rows first.

    `counts` is (columns, bins): the training rows in each, where they are known already.
    """

    def __init__(
        self, codes: np.ndarray, n_train: int, categorical: np.ndarray, counts: np.ndarray | None = None
    ) -> None:
        self.codes, self.n_train, self.categorical = codes, n_train, categorical
        self.heights = codes.max(axis=1).astype(np.int64) + 1  # bins per column, the gap's among them
        if counts is None:
            counts = np.empty((len(codes), self.heights.max()), np.int32)
            for count, column in zip(counts, codes[:, :n_train], strict=True):
                count[:] = np.bincount(column, minlength=len(count))
        self.counts, self.gaps, self.commonest = (
            counts,
            counts[:, GAP].astype(np.int64),
            counts.argmax(axis=1),
        )
        self.uncommon = n_train - counts.max(axis=1)  # training rows outside the commonest bin
        self.sparse = (self.uncommon <= _SPARSE_SHARE * n_train) & (self.commonest != GAP)

    @cached_property
    def entries(self) -> csc_array:
        """The training rows' bins in the sparse columns, where not the commonest: (rows, columns)."""
        train = self.codes[:, : self.n_train]
        listed = (train != self.commonest.astype(np.uint8)[:, None]) & self.sparse[:, None]
        columns, rows = np.divmod(np.flatnonzero(listed), self.n_train)
        starts = np.concatenate([[0], np.cumsum(self.uncommon * self.sparse)])
        return csc_array((train[columns, rows], rows, starts), shape=train.T.shape)


def bin_fold(
    fold: Fold, train: np.ndarray, weights: np.ndarray | None, max_bins: int, seed: int
) -> np.ndarray:
    """The (columns, rows) codes of a fold's training rows and then its test rows.

    A column of numbers gets bins that share the `weights` of the rows `train` evenly.
    """
    if len(train) > _SAMPLE:
        chances = None if weights is None else weights / weights.sum()
        train, weights = np.sort(np.random.RandomState(seed).choice(train, _SAMPLE, p=chances)), None
    elif weights is not None:
        train, weights = train[weights > 0], weights[weights > 0]
    codes = np.empty((fold.X_train.shape[1], len(fold.X_train) + len(fold.X_test)), np.uint8)
    step = max(_FEWEST_AT_ONCE, _VALUES_AT_ONCE // codes.shape[1])
    for part in (slice(start, start + step) for start in range(0, len(codes), step)):
        values = np.empty(codes[part].shape)
        np.concatenate([fold.X_train[:, part].T, fold.X_test[:, part].T], axis=1, out=values)
        _bin_numbers(values, values.take(train, axis=1), weights, max_bins, codes[part])
    for column in () if fold.categorical is None else fold.categorical.nonzero()[0]:
        values = np.concatenate([fold.X_train[:, column], fold.X_test[:, column]])
        known = np.unique(fold.X_train[:, column])
        codes[column] = np.where(np.isin(values, known), np.searchsorted(known, values) + 1, GAP)
    return codes


def _bin_numbers(
    values: np.ndarray, sample: np.ndarray, weights: np.ndarray | None, max_bins: int, codes: np.ndarray
) -> None:
    """Write the `codes` of (columns, rows) `values`, with edges placed by a weighted sample of the rows."""
    if weights is None:
        ordered, reached = np.sort(sample), np.tile(np.arange(1.0, sample.shape[1] + 1), len(sample))
    else:
        order = np.argsort(sample)
        ordered, reached = np.take_along_axis(sample, order, axis=1), weights[order].cumsum(axis=1)
    columns = _Columns(
        values=values,
        codes=codes,
        n_columns=len(values),
        n_rows=values.shape[1],
        ordered=ordered,
        reached=reached,
        n_sampled=sample.shape[1],
        shares=np.linspace(0, 100, max_bins + 1)[1:-1] / 100,  # rounded as scikit-learn's percentiles are
        n_shares=max_bins - 1,
        edges=np.empty(MOST_BINS),
        run_ends=np.empty(_RUN),
    )
    _bin(columns)


class _Columns(Struct):
    values: Doubles  # (columns, rows)
    codes: Bytes  # (columns, rows), to be written
    n_columns: int
    n_rows: int
    ordered: Doubles  # (columns, sampled rows), ascending with NaN last
    reached: Doubles  # the weight up to and including each of those
    n_sampled: int
    shares: Doubles  # of the weight, below each edge
    n_shares: int
    edges: Doubles  # of the column in hand, ascending, and infinite after the last
    run_ends: Doubles  # the last edge of each run


@entry_kernel
def _bin(columns: _Columns) -> None:
    values, codes, edges = columns.values, columns.codes, columns.edges
    for column in range(columns.n_columns):
        count = _place_edges(columns, column * columns.n_sampled)
        for k in range(count, MOST_BINS):
            edges[k] = np.inf
        for run in range(_RUN):
            columns.run_ends[run] = edges[(run + 1) * _RUN - 1]
        run_ends = load(columns.run_ends, 0, _RUN)
        for at in range(column * columns.n_rows, (column + 1) * columns.n_rows):
            first = _RUN * _count_below(run_ends, values[at])
            below = first + _count_below(load(edges, first, _RUN), values[at])
            codes[at] = GAP if np.isnan(values[at]) else below + 1


@inline_kernel
def _count_below(edges: Any, value: float) -> int:
    return int(total(where(edges < value, spread(1, edges), 0)))


@inner_kernel
def _place_edges(columns: _Columns, first: int) -> int:
    """Write the edges of the column whose sorted values start at `first`, and count them."""
    ordered, reached, edges = columns.ordered, columns.reached, columns.edges
    last = first + columns.n_sampled - 1
    while last > first and np.isnan(ordered[last]):
        last -= 1
    count, at = 0, first
    while at < last and count <= columns.n_shares:  # few values get a bin each
        if ordered[at] < ordered[at + 1]:
            edges[count] = (ordered[at] + ordered[at + 1]) / 2
            count += 1
        at += 1
    if count <= columns.n_shares:
        return count
    count, at = 0, first
    for k in range(columns.n_shares):
        wanted = columns.shares[k] * reached[last]
        while reached[at] < wanted:
            at += 1
        between = reached[at] - wanted <= _EPSILON and at < last
        edge = (ordered[at] + ordered[at + 1]) / 2 if between else ordered[at]
        if count == 0 or edge > edges[count - 1]:
            edges[count] = edge
            count += 1
    return count
