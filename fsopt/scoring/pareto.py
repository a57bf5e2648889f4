"""The trade-off between a subset's score, which should be high, and its size, which should be low."""

from bisect import bisect_right
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np


def pareto_fronts(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The front of each candidate, from 0. A repeated point goes one front back, or clones take over."""
    fronts, order = np.empty(len(scores), np.intp), np.lexsort((-scores, sizes, scores == -np.inf))
    lowest_losses: list[float] = []  # of each front so far; they rise from front to front
    for i, loss in zip(order.tolist(), (-scores[order]).tolist(), strict=True):
        fronts[i] = front = bisect_right(lowest_losses, loss)
        lowest_losses[front : front + 1] = [loss]
    return fronts


def first_front(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The positions of the candidates that no other matches when smaller or beats, the smallest first."""
    first = ((pareto_fronts(scores, sizes) == 0) & (scores > -np.inf)).nonzero()[0]
    return first[sizes[first].argsort()]


def hypervolume(scores: np.ndarray, shares: np.ndarray) -> float:
    """The area that the points (share of the features, 1 - score) dominate, up to (1, 1)."""
    first = first_front(scores, shares)
    return float(np.diff(shares[first], append=1) @ scores[first].clip(0))


class Candidate(NamedTuple):
    """A subset that has been scored."""

    mask: np.ndarray
    genes: np.ndarray | None
    score: float
    params: Mapping[str, Any] = MappingProxyType({})  # the learner's, besides those of the genes


class Front:
    """The first front of all candidates so far, the smallest first."""

    def __init__(self) -> None:
        self.candidates: list[Candidate] = []
        self._sizes = np.empty(0)
        self._bars = np.array([-np.inf])  # the score to beat with fewer features than any, then at each size

    def offer(
        self, masks: np.ndarray, genes: np.ndarray | None, sizes: np.ndarray, scores: np.ndarray
    ) -> None:
        """Take in those of the candidates that belong. Of equal ones, the earlier stays."""
        new = (scores > self._bars[self._sizes.searchsorted(sizes, "right")]).nonzero()[0]
        if not len(new):
            return
        both = self.candidates + [
            Candidate(masks[i].copy(), None if genes is None else genes[i].copy(), float(scores[i]))
            for i in new
        ]
        sizes = np.concatenate([self._sizes, sizes[new]])
        scores = np.concatenate([self._bars[1:], scores[new]])
        first = first_front(scores, sizes)
        self.candidates = [both[i] for i in first]
        self._sizes, self._bars = sizes[first], np.concatenate([[-np.inf], scores[first]])
