"""Builds reducts one feature at a time, greedily or as an ant does, and keeps the ant colony's pheromone."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from fsopt.algorithms.rough_sets.bitsets import unpack
from fsopt.algorithms.rough_sets.neighbourhoods import Neighbourhoods
from fsopt.scoring.constraints import Constraints

_MIN_COST = 1e-9  # the cost of a free feature relative to the highest, to avoid dividing by 0

# Picks the next feature, from the path so far, the mask of those that cannot join, and the gains per cost.
Choose = Callable[[list[int], np.ndarray, np.ndarray], int]


class Solution(NamedTuple):
    n_boundary: int  # rows in the boundary region; 0 for a reduct
    cost: float  # including the features of `keep`
    size: int  # likewise
    path: tuple[int, ...]  # the features added to `keep`, in order; each brings its bundle


def _greedy(path: list[int], tabu: np.ndarray, gains: np.ndarray) -> int:
    return int(np.where(tabu, -1, gains).argmax())


class SolutionBuilder:
    """Grows subsets from the features of `keep`."""

    def __init__(self, table: Neighbourhoods, constraints: Constraints) -> None:
        self.table, self.constraints = table, constraints
        costs = constraints.bundle_costs
        self._cheapest, self._costs = costs.min(), (costs / (costs.max() or 1)).clip(_MIN_COST)
        self.start = self.build(steps=0)

    def build(
        self, choose: Choose = _greedy, first: Sequence[int] = (), steps: float = inf, below: float = inf
    ) -> Solution:
        """Add `first`, then what `choose` picks, until there is a reduct or the cost would reach `below`."""
        path, in_boundary = list(first), None
        while True:
            mask = self.mask(path)
            in_boundary, n_boundary, gains = self.table.boundary_region(mask, in_boundary)
            addable, cost = self.constraints.additions(mask), self.constraints.cost(mask[None])[0].item()
            if not (n_boundary and addable.any() and len(path) < steps and cost + self._cheapest < below):
                return Solution(n_boundary, cost, int(mask.sum()), tuple(path))
            if not gains[addable].any():  # a plateau: favour the features that discern the closest pairs
                gains = unpack(self.table.missed_sets(mask), len(mask)).sum(axis=0)
            path.append(choose(path, ~addable, gains / self._costs))

    def mask(self, path: Sequence[int] | np.ndarray) -> np.ndarray:
        mask = self.constraints.keep.copy()
        mask[list(path)] = True
        return self.constraints.complete_bundles(mask)


class Pheromone:
    """The pheromone on each edge between features. Edges that were never reinforced share one level."""

    def __init__(self, n_features: int, level: float) -> None:
        self._base_levels = np.full(n_features, np.log(level))
        self._reinforced: dict[int, np.ndarray] = {}
        self._evaporated = 0.0  # subtracted from the stored log levels, so that none underflows

    def log_levels(self, feature: int) -> np.ndarray:
        """The log pheromone levels on a feature's edges, up to a constant."""
        return self._reinforced.get(feature, self._base_levels)

    def evaporate(self, rho: float) -> None:
        self._evaporated += np.log1p(-rho)

    def reinforce(self, path: tuple[int, ...], amount: float) -> None:
        for a, b in zip(path[:-1] + path[1:], path[1:] + path[:-1], strict=True):
            levels = self._reinforced.setdefault(a, self._base_levels.copy())
            levels[b] = np.logaddexp(levels[b], np.log(amount) - self._evaporated)
