"""Builds reducts one feature at a time, greedily or as an ant does, and keeps the ant colony's pheromone."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from fsopt.algorithms.rough_sets.bitsets import unpack
from fsopt.algorithms.rough_sets.neighbourhoods import BoundaryRegion, Neighbourhoods
from fsopt.scoring.constraints import Constraints

_MIN_COST = 1e-9  # the cost of a free feature relative to the highest, to avoid dividing by 0


class Solution(NamedTuple):
    n_boundary: int  # rows in the boundary region; 0 for a reduct
    cost: float  # including the features of `keep`
    size: int  # likewise
    path: tuple[int, ...]  # the features added to `keep`, in order; each brings its bundle


class _State(NamedTuple):
    """What is known of a partial solution."""

    region: BoundaryRegion
    heuristic: np.ndarray  # (features,): the gain in dependency per unit cost of the feature's bundle
    tabu: np.ndarray  # the features that are already selected, or would exceed the size or cost limit
    is_final: bool  # whether it is a reduct, or no more features can be added
    cost: float
    size: int


class SolutionBuilder:
    """Grows subsets from the features of `keep`."""

    def __init__(self, table: Neighbourhoods, constraints: Constraints) -> None:
        self.table, self.constraints = table, constraints
        costs = constraints.bundle_costs
        self._cheapest, self._costs = costs.min(), (costs / (costs.max() or 1)).clip(_MIN_COST)
        self._origin = self._state((), None)
        self.start = Solution(self._origin.region.n_boundary, self._origin.cost, self._origin.size, ())

    def build(
        self,
        choose: Callable[[list[int], np.ndarray, np.ndarray], int],
        steps: float = inf,
        below: float = inf,
    ) -> Solution:
        """Add `choose(path, tabu, heuristic)` until there is a reduct or the cost would reach `below`."""
        path: list[int] = []
        state = self._origin
        while not state.is_final and len(path) < steps and state.cost + self._cheapest < below:
            path.append(choose(path, state.tabu, state.heuristic))
            state = self._state(path, state.region.in_boundary)
        return Solution(state.region.n_boundary, state.cost, state.size, tuple(path))

    def mask(self, path: Sequence[int] | np.ndarray) -> np.ndarray:
        mask = self.constraints.keep.copy()
        mask[list(path)] = True
        return self.constraints.complete_bundles(mask)

    def _state(self, path: Sequence[int], in_boundary: np.ndarray | None) -> _State:
        mask = self.mask(path)
        region, addable = self.table.boundary_region(mask, in_boundary), self.constraints.additions(mask)
        if region.n_boundary and not region.gains[addable].any():
            # A plateau: no feature enlarges the positive region. Favour those that discern the closest pairs.
            region.gains[:] = unpack(self.table.missed_sets(mask), len(mask)).sum(axis=0)
        is_final = not (region.n_boundary and addable.any())
        cost, size = self.constraints.cost(mask[None])[0].item(), int(np.count_nonzero(mask))
        return _State(region, region.gains / self._costs, ~addable, is_final, cost, size)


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
