"""Columns as bytes: each value replaced by the number of its bin, by scikit-learn's rule for the edges."""

from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from fsopt.learners.structs import Bytes, Doubles, Struct, entry_kernel, inner_kernel

GAP = 0  # the bin of a missing value or an unknown category; values take the bins from 1 on
MOST_BINS = 256
_SAMPLE = 200_000  # scikit-learn draws this many rows of a longer table to place the edges
_VALUES_AT_ONCE = 1_000_000  # bounds the copies that sorting makes
_SPARSE_SHARE = 0.25  # of rows outside the commonest bin; below it, listing them beats reading them all
_EPSILON = float(np.finfo(np.float64).eps)


class Bins:
    """A binned table. `codes` is (columns, rows) uint8, with the `n_train` training rows first."""

    def __init__(self, codes: np.ndarray, n_train: int, categorical: np.ndarray) -> None:
        self.codes, self.n_train, self.categorical = codes, n_train, categorical
        self.heights = codes.max(axis=1).astype(np.int64) + 1  # bins per column, the gap's among them
        counts = (np.bincount(column, minlength=1) for column in codes[:, :n_train])
        summaries = [(count[GAP], count.argmax(), n_train - count.max()) for count in counts]
        self.gaps, self.commonest, self.uncommon = np.array(summaries, np.int64).T
        self.sparse = (self.uncommon <= _SPARSE_SHARE * n_train) & (self.commonest != GAP)

    @cached_property
    def entries(self) -> csc_array:
        """The training rows' bins in the sparse columns, where not the commonest: (rows, columns)."""
        train = self.codes[:, : self.n_train]
        listed = (train != self.commonest.astype(np.uint8)[:, None]) & self.sparse[:, None]
        columns, rows = np.divmod(np.flatnonzero(listed), self.n_train)
        starts = np.concatenate([[0], np.cumsum(self.uncommon * self.sparse)])
        return csc_array((train[columns, rows], rows, starts), shape=train.T.shape)


def bin_numbers(
    X: np.ndarray, n_train: int, weights: np.ndarray | None, max_bins: int, seed: int
) -> np.ndarray:
    """The (columns, rows) codes of `X`, in bins that share its first `n_train` rows' weight evenly."""
    sample: slice | np.ndarray = slice(n_train)
    if n_train > _SAMPLE:
        chances = None if weights is None else weights / weights.sum()
        sample, weights = np.sort(np.random.RandomState(seed).choice(n_train, _SAMPLE, p=chances)), None
    elif weights is not None:
        sample = weights.nonzero()[0]
        weights = weights[sample]
    codes = np.empty(X.T.shape, np.uint8)
    shares = np.linspace(0, 100, max_bins + 1)[1:-1] / 100
    step = max(1, _VALUES_AT_ONCE // len(X))
    for start in range(0, len(codes), step):
        values = np.ascontiguousarray(X[:, start : start + step].T, np.float64)
        if weights is None:
            ordered = np.sort(values[:, sample])
            reached = np.broadcast_to(np.arange(1.0, ordered.shape[1] + 1), ordered.shape)
        else:
            order = np.argsort(values[:, sample])
            ordered, reached = np.take_along_axis(values[:, sample], order, 1), weights[order].cumsum(axis=1)
        columns = _Columns(
            values=values,
            codes=codes[start : start + step],
            n_columns=len(values),
            n_rows=len(X),
            ordered=ordered,
            reached=reached,
            n_sampled=ordered.shape[1],
            shares=shares,
            n_shares=len(shares),
            edges=np.empty(MOST_BINS),
        )
        _bin(columns)
    return codes


def bin_categories(column: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The codes of one column, given its sorted categories."""
    return np.where(np.isin(column, known), np.searchsorted(known, column) + 1, GAP)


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


@entry_kernel
def _bin(columns: _Columns) -> None:
    values, codes, edges = columns.values, columns.codes, columns.edges
    for column in range(columns.n_columns):
        count = _place_edges(columns, column * columns.n_sampled)
        reach = 1
        while reach <= count:
            reach *= 2
        for k in range(count, reach):
            edges[k] = np.inf
        for at in range(column * columns.n_rows, (column + 1) * columns.n_rows):
            value, below, step = values[at], 0, reach // 2
            while step:  # a binary search, with no branch to guess
                below += step * (edges[below + step - 1] < value)
                step >>= 1
            codes[at] = GAP if np.isnan(value) else below + 1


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
