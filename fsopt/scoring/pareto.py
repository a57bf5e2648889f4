"""Pareto fronts for two objectives, a high score and a small subset: non-dominated sorting, hypervolume."""

from bisect import bisect_right
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np


def pareto_fronts(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each candidate's front index, from 0. Duplicates go to the next front, so clones cannot take over."""
    fronts, order = np.empty(len(scores), np.intp), np.lexsort((-scores, sizes, scores == -np.inf))
    lowest_losses: list[float] = []  # the lowest loss in each front so far, in increasing order
    for i, loss in zip(order.tolist(), (-scores[order]).tolist(), strict=True):
        fronts[i] = front = bisect_right(lowest_losses, loss)
        lowest_losses[front : front + 1] = [loss]
    return fronts


def first_front(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The indices of the non-dominated candidates, in order of increasing size."""
    first = ((pareto_fronts(scores, sizes) == 0) & (scores > -np.inf)).nonzero()[0]
    return first[sizes[first].argsort()]


def hypervolume(scores: np.ndarray, shares: np.ndarray) -> float:
    """The area dominated by the points (fraction of features, 1 - score), with reference point (1, 1)."""
    first = first_front(scores, shares)
    return float(np.diff(shares[first], append=1) @ scores[first].clip(0))


class Candidate(NamedTuple):
    """A subset that has been scored."""

    mask: np.ndarray
    genes: np.ndarray | None
    score: float
    params: Mapping[str, Any] = MappingProxyType({})  # learner parameters that the genes do not encode


class ParetoFront:
    """The non-dominated candidates seen so far, in order of increasing size."""

    def __init__(self) -> None:
        self.candidates: list[Candidate] = []
        self._sizes = np.empty(0)
        self._to_beat = np.array([-np.inf])  # the score to beat: below the smallest size, then at each

    def update(
        self, masks: np.ndarray, genes: np.ndarray | None, sizes: np.ndarray, scores: np.ndarray
    ) -> None:
        """Add the non-dominated candidates and drop the dominated ones. Of equal ones, the earlier stays."""
        new = (scores > self._to_beat[self._sizes.searchsorted(sizes, "right")]).nonzero()[0]
        if not len(new):
            return
        merged = self.candidates + [
            Candidate(masks[i].copy(), None if genes is None else genes[i].copy(), float(scores[i]))
            for i in new
        ]
        sizes = np.concatenate([self._sizes, sizes[new]])
        scores = np.concatenate([self._to_beat[1:], scores[new]])
        first = first_front(scores, sizes)
        self.candidates = [merged[i] for i in first]
        self._sizes, self._to_beat = sizes[first], np.concatenate([[-np.inf], scores[first]])
