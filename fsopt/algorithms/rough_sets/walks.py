"""Walks from feature to feature, greedy or an ant's, and the pheromone that ants leave on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fsopt.algorithms.rough_sets.bits import unpack
from fsopt.algorithms.rough_sets.neighbourhoods import Neighbourhoods, Survey

_MEMO_BYTES = 2**26


class Walk(NamedTuple):
    left: int  # confused rows; 0 for a reduct
    size: int  # with the kept features
    path: tuple[int, ...]  # the features added to those, in order


class Walker:
    """Grows subsets from the kept features, and remembers the surveys of recent ones."""

    def __init__(self, table: Neighbourhoods, keep: np.ndarray) -> None:
        self.table, self.keep = table, keep
        self._memo: dict[frozenset[int], Survey] = {}
        self._capacity = _MEMO_BYTES // (table.n_rows + 4 * table.n_features + 2000)
        self._origin = self._survey(keep, None)
        self.start = Walk(self._origin.left, int(keep.sum()), ())

    def walk(self, choose: Callable[[list[int], np.ndarray, np.ndarray], int], largest: float) -> Walk:
        """Add `choose(path, mask, gains)` until the subset is a reduct or has `largest` features."""
        path: list[int] = []
        mask, survey = self.keep.copy(), self._origin
        while survey.left and self.start.size + len(path) < largest:
            path.append(choose(path, mask, survey.gains))
            mask[path[-1]] = True
            if (key := frozenset(path)) not in self._memo:
                if len(self._memo) > self._capacity:
                    self._memo.clear()
                self._memo[key] = self._survey(mask, survey.confused)
            survey = self._memo[key]
        return Walk(survey.left, self.start.size + len(path), tuple(path))

    def mask(self, walk: Walk) -> np.ndarray:
        mask = self.keep.copy()
        mask[list(walk.path)] = True
        return mask

    def _survey(self, mask: np.ndarray, confused: np.ndarray | None) -> Survey:
        survey = self.table.survey(mask, confused)
        if survey.left and not survey.gains.any():
            # A plateau: no one feature makes a row positive. Favour those that split the closest pairs.
            survey.gains[:] = unpack(self.table.unmet(mask), len(mask)).sum(axis=0)
        return survey


class Pheromone:
    """The pheromone on each edge between features. Edges that were never reinforced share one level."""

    def __init__(self, n_features: int, level: float) -> None:
        self._plain = np.full(n_features, np.log(level))
        self._reinforced: dict[int, np.ndarray] = {}
        self._evaporated = 0.0  # levels are kept as logarithms, less this, so that none underflows

    def log_levels(self, feature: int) -> np.ndarray:
        """The logarithms of the levels on a feature's edges, up to a constant."""
        return self._reinforced.get(feature, self._plain)

    def evaporate(self, rho: float) -> None:
        self._evaporated += np.log1p(-rho)

    def reinforce(self, path: tuple[int, ...], amount: float) -> None:
        for a, b in zip(path[:-1] + path[1:], path[1:] + path[:-1], strict=True):
            levels = self._reinforced.setdefault(a, self._plain.copy())
            levels[b] = np.logaddexp(levels[b], np.log(amount) - self._evaporated)
