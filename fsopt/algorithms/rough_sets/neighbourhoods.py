"""Neighbourhood rough sets: how many rows a subset of features tells from every row of another class.

Two rows are neighbours under a subset when none of its features differs by more than that feature's radius.
A row's *foes* are the rows of other classes. A row with no foe among its neighbours is *positive*, and the
dependency is the share of positive rows. A reduct makes as many rows positive as all features do.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from fsopt.algorithms.rough_sets.bits import discern, hardest_pairs, n_words, pack, tally_gains
from fsopt.data.dataset import Dataset

_CACHE_WORDS = 2**24  # 128 MB; pairs beyond these are compared again each time
_BLOCK_WORDS = 2**19  # the work of one kernel call


def cached_rows(n_features: int) -> int:
    """The most rows whose pairs are sure to fit in the cache."""
    return isqrt(_CACHE_WORDS // n_words(n_features))


def radii_by_deviation(data: Dataset, n: float) -> np.ndarray:
    """Each feature's sample standard deviation over `n`; 0 for a categorical one."""
    deviations = np.ma.masked_invalid(data.X).std(axis=0, ddof=1).filled(0)
    return np.where(data.categorical, 0, deviations / n)


def radii_by_range(data: Dataset, share: float) -> np.ndarray:
    """A share of each feature's range, which is one radius on [0, 1]-scaled data; 0 for a categorical one."""
    ranges = np.nan_to_num(np.fmax.reduce(data.X) - np.fmin.reduce(data.X))
    return np.where(data.categorical, 0, share * ranges)


class Survey(NamedTuple):
    """What a subset leaves undone."""

    confused: np.ndarray  # (rows,) bool: not positive, though positive under all features
    left: int  # how many rows are confused; 0 for a reduct
    gains: np.ndarray  # (features,): how many of them each further feature would make positive


class _Block(NamedTuple):
    """Rows of one class."""

    rows: slice
    label: int
    pairs: np.ndarray | None  # (rows, words, foes), if cached


class Neighbourhoods:
    """For each row and foe, the set of features that tell the two apart. Memory is linear in rows.

    A missing value is a value of its own: the neighbour of another missing one, and of no number.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, radii: np.ndarray) -> None:
        self.n_rows, self.n_features = X.shape
        order = np.argsort(y, kind="stable")
        # inf - inf is NaN, which exceeds no radius.
        self._X, self._y = np.ascontiguousarray(np.where(np.isnan(X), np.inf, X)[order]), y[order]
        self.varying = (self._X[1:] != self._X[0]).any(axis=0)  # the mask of features that are not constant
        self._radii = radii * (1 + 1e-9)  # so that rounding never decides a difference of just the radius
        self._words = n_words(self.n_features)
        self._told = np.empty(self.n_rows, np.uint64)
        self._blocks = list(self._cut())
        everything = np.ones(self.n_features, dtype=bool)
        self._consistent = ~self.survey(everything, np.ones(self.n_rows, dtype=bool)).confused
        self.full_dependency = float(self._consistent.mean())

    def dependency(self, mask: np.ndarray) -> float:
        return (int(self._consistent.sum()) - self.survey(mask).left) / self.n_rows

    def survey(self, mask: np.ndarray, confused: np.ndarray | None = None) -> Survey:
        """Survey a subset. The `confused` rows of any smaller subset of it save work."""
        confused = (self._consistent if confused is None else confused).copy()
        subset, gains = pack(mask), np.zeros(self.n_features, np.int32)
        for rows, pairs in self._pairs():
            tally_gains(pairs, subset, confused[rows], gains, self._told[: pairs.shape[2]])
        return Survey(confused, int(np.count_nonzero(confused)), gains)

    def unmet(self, mask: np.ndarray) -> np.ndarray:
        """Sets of features, (sets, words), that every reduct meets and `mask` misses; one per row left."""
        subset, sets = pack(mask), np.zeros((self.n_rows, self._words), np.uint64)
        for rows, pairs in self._pairs():
            hardest_pairs(pairs, subset, self._consistent[rows], sets[rows], self._told[: pairs.shape[2]])
        return sets[sets.any(axis=1)]

    def _cut(self) -> Iterator[_Block]:
        room = _CACHE_WORDS
        labels, firsts, sizes = np.unique(self._y, return_index=True, return_counts=True)
        for label, first, size in zip(labels, firsts, sizes, strict=True):
            row_words = max(1, self._words * (self.n_rows - size))
            step, foes = max(1, _BLOCK_WORDS // row_words), self._foes(label)
            for start in range(first, first + size, step):
                rows = slice(start, min(start + step, first + size))
                room -= (rows.stop - start) * row_words
                yield _Block(rows, label, self._discern(rows, foes) if room >= 0 else None)

    def _pairs(self) -> Iterator[tuple[slice, np.ndarray]]:
        foes_of = None
        for rows, label, pairs in self._blocks:
            if pairs is None and label != foes_of:
                foes_of, foes = label, self._foes(label)
            yield rows, self._discern(rows, foes) if pairs is None else pairs

    def _foes(self, label: int) -> np.ndarray:
        return np.ascontiguousarray(self._X[self._y != label].T)

    def _discern(self, rows: slice, foes: np.ndarray) -> np.ndarray:
        pairs = np.zeros((rows.stop - rows.start, self._words, foes.shape[1]), np.uint64)
        discern(self._X[rows], foes, self._radii, pairs)
        return pairs
