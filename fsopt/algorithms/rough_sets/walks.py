"""Walks from feature to feature, greedy or an ant's, and the pheromone that ants leave on them."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from fsopt.algorithms.rough_sets.bits import unpack
from fsopt.algorithms.rough_sets.neighbourhoods import Neighbourhoods, Survey
from fsopt.scoring.constraints import Constraints

_MEMO_BYTES = 2**26
_NEXT_TO_NOTHING = 1e-9  # of the highest price: what a free feature counts as, to divide by


class Walk(NamedTuple):
    left: int  # confused rows; 0 for a reduct
    cost: float  # with the kept features
    size: int  # likewise
    path: tuple[int, ...]  # the features added to those, in order; each brings its bundle


class _Stop(NamedTuple):
    """A subset on the way."""

    survey: Survey
    worth: np.ndarray  # (features,): the gains, over the price of the feature's bundle
    closed: np.ndarray  # the mask of the features that it holds, or has no room or money for
    last: bool  # whether it is a reduct, or nothing more fits
    cost: float
    size: int


class Walker:
    """Grows subsets from the kept features, and remembers the surveys of recent ones."""

    def __init__(self, table: Neighbourhoods, constraints: Constraints) -> None:
        self.table, self.constraints = table, constraints
        prices = constraints.bundle_prices
        self._cheapest, self._prices = prices.min(), (prices / (prices.max() or 1)).clip(_NEXT_TO_NOTHING)
        self._memo: dict[frozenset[int], _Stop] = {}
        self._capacity = _MEMO_BYTES // (table.n_rows + 13 * table.n_features + 2000)
        self._origin = self._stop((), None)
        self.start = Walk(self._origin.survey.left, self._origin.cost, self._origin.size, ())

    def walk(
        self,
        choose: Callable[[list[int], np.ndarray, np.ndarray], int],
        steps: float = inf,
        below: float = inf,
    ) -> Walk:
        """Add `choose(path, closed, worth)` until the subset is a reduct or cannot stay `below` a cost."""
        path: list[int] = []
        stop = self._origin
        while not stop.last and len(path) < steps and stop.cost + self._cheapest < below:
            path.append(choose(path, stop.closed, stop.worth))
            if (key := frozenset(path)) not in self._memo:
                if len(self._memo) > self._capacity:
                    self._memo.clear()
                self._memo[key] = self._stop(path, stop.survey.confused)
            stop = self._memo[key]
        return Walk(stop.survey.left, stop.cost, stop.size, tuple(path))

    def mask(self, path: Sequence[int] | np.ndarray) -> np.ndarray:
        mask = self.constraints.keep.copy()
        mask[list(path)] = True
        return self.constraints.whole(mask)

    def _stop(self, path: Sequence[int], confused: np.ndarray | None) -> _Stop:
        mask = self.mask(path)
        survey, fitting = self.table.survey(mask, confused), self.constraints.additions(mask)
        if survey.left and not survey.gains[fitting].any():
            # A plateau: no one feature makes a row positive. Favour those that split the closest pairs.
            survey.gains[:] = unpack(self.table.unmet(mask), len(mask)).sum(axis=0)
        last, cost = not (survey.left and fitting.any()), self.constraints.cost(mask[None])[0].item()
        return _Stop(survey, survey.gains / self._prices, ~fitting, last, cost, int(np.count_nonzero(mask)))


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
