"""Neighbourhood rough sets: the positive region and the dependency degree of a subset of features.

Two rows are neighbours under a subset if none of its features differs by more than that feature's radius. The
positive region holds the rows with no neighbour of another class; the dependency is its share of all rows. A
reduct is a subset with the same positive region as all features.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from fsopt.algorithms.rough_sets.bitsets import count_gains, fill_discernibility, find_missed, n_words, pack
from fsopt.data.dataset import Dataset

_CACHE_WORDS = 2**24  # 128 MB; if the pairs of rows need more, they are compared again on every pass
_BLOCK_WORDS = 2**19  # the work of one kernel call


def cached_rows(n_features: int) -> int:
    """The largest number of rows whose discernibility matrix is sure to fit in the cache."""
    return isqrt(_CACHE_WORDS // n_words(n_features))


def radii_by_deviation(data: Dataset, n: float) -> np.ndarray:
    """Each feature's sample standard deviation divided by `n`; 0 for a categorical feature."""
    deviations = np.ma.masked_invalid(data.X).std(axis=0, ddof=1).filled(0)
    return np.where(data.categorical, 0, deviations / n)


def radii_by_range(data: Dataset, share: float) -> np.ndarray:
    """A share of each feature's range, as if all were scaled to [0, 1]; 0 for a categorical feature."""
    ranges = np.nan_to_num(np.fmax.reduce(data.X) - np.fmin.reduce(data.X))
    return np.where(data.categorical, 0, share * ranges)


class BoundaryRegion(NamedTuple):
    """The rows that are in the positive region of all features, but not in that of a subset."""

    in_boundary: np.ndarray  # (rows,) bool
    n_boundary: int  # 0 for a reduct
    gains: np.ndarray  # (features,): how many of them each added feature would move to the positive region


class Neighbourhoods:
    """The discernibility matrix: the features that discern each pair of rows from different classes.

    Memory is linear in the rows. A missing value is the neighbour of another missing value, and of no number.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, radii: np.ndarray) -> None:
        self.n_rows, self.n_features = X.shape
        order = np.argsort(y, kind="stable")
        # inf - inf is NaN, which exceeds no radius.
        self._X, self._y = np.ascontiguousarray(np.where(np.isnan(X), np.inf, X)[order]), y[order]
        self.varying = (self._X[1:] != self._X[0]).any(axis=0)  # the features that are not constant
        self._radii = radii * (1 + 1e-9)  # so that a difference equal to the radius is within it
        self._words = n_words(self.n_features)
        self._scratch = np.empty(self.n_rows, np.uint64)
        n_pairs = self.n_rows**2 - np.square(np.bincount(y)).sum()
        self._cached = list(self._blocks()) if n_pairs * self._words <= _CACHE_WORDS else []
        everything = np.ones(self.n_features, dtype=bool)
        self._consistent = ~self.boundary_region(everything, np.ones(self.n_rows, dtype=bool)).in_boundary
        self.full_dependency = float(self._consistent.mean())

    def dependency(self, mask: np.ndarray) -> float:
        return (int(self._consistent.sum()) - self.boundary_region(mask).n_boundary) / self.n_rows

    def boundary_region(self, mask: np.ndarray, in_boundary: np.ndarray | None = None) -> BoundaryRegion:
        """The boundary region of `mask`. Passing `in_boundary` of any subset of `mask` saves work."""
        in_boundary = (self._consistent if in_boundary is None else in_boundary).copy()
        subset, gains = pack(mask), np.zeros(self.n_features, np.int32)
        for rows, pairs in self._cached or self._blocks():
            count_gains(pairs, subset, in_boundary[rows], gains, self._scratch[: pairs.shape[2]])
        return BoundaryRegion(in_boundary, int(np.count_nonzero(in_boundary)), gains)

    def missed_sets(self, mask: np.ndarray) -> np.ndarray:
        """For each boundary row, a discernibility set that `mask` misses and every reduct must hit."""
        subset, sets = pack(mask), np.zeros((self.n_rows, self._words), np.uint64)
        for rows, pairs in self._cached or self._blocks():
            find_missed(pairs, subset, self._consistent[rows], sets[rows], self._scratch[: pairs.shape[2]])
        return sets[sets.any(axis=1)]

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Consecutive rows of one class, with their part of the discernibility matrix."""
        labels, firsts, sizes = np.unique(self._y, return_index=True, return_counts=True)
        for label, first, size in zip(labels, firsts, sizes, strict=True):
            others = np.ascontiguousarray(self._X[self._y != label].T)
            step = max(1, _BLOCK_WORDS // max(1, self._words * others.shape[1]))
            for start in range(first, first + size, step):
                rows = slice(start, min(start + step, first + size))
                pairs = np.zeros((rows.stop - start, self._words, others.shape[1]), np.uint64)
                fill_discernibility(self._X[rows], others, self._radii, pairs)
                yield rows, pairs
