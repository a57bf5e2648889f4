"""The size curve's subsets: nested ones, from the fewest columns through the chosen subset to all."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count, takewhile
from math import inf
from typing import Any

import numpy as np

from fsopt.algorithms.driver import Outcome, Point
from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.experiment.inspection.record import CurvePoint
from fsopt.experiment.inspection.tally import FoldScore
from fsopt.scoring.settings import Settings

_FIRST_SIZES = (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 50)  # then 100, 200, 500, 1000 and so on
_COST_RANGE = 10_000  # the grid of costs starts no lower than the total cost divided by this
_ORDER_ROWS, _ORDER_CELLS = (300, 3000), 2_000_000


class SubsetPath:
    """A search's subset at each point of one grid of costs, which are sizes unless `costs` is set.

    They obey `keep`, `drop` and `bundles` but no limit on size or cost, so that the curve shows what such a
    limit gives up. `data` holds only rows that the search saw.
    """

    def __init__(self, settings: Settings, data: Dataset, outcome: Outcome, rng: np.random.Generator) -> None:
        self._names, self._outcome = np.array(data.names, object), outcome
        self._available, limits = settings.constraints(data)
        smallest = max(1, int(limits.keep.sum()))
        self._limits = limits = replace(limits, smallest=smallest, largest=len(limits.keep), max_cost=inf)
        ranges = settings.ranges(data, settings.recipe(data))
        self._per_feature = {name for name, span in ranges.items() if span.per_feature}

        nested = limits.nested_subsets(self._ranking(data, rng))
        self.order = self._available.nonzero()[0][nested.order]  # the features, as they join the subsets
        unit_costs = np.ones(len(nested.order)) if limits.costs is None else limits.costs[nested.order]
        costs = unit_costs.cumsum()[nested.sizes - 1].round(9)
        self._masks: dict[Any, np.ndarray] = {  # by `CurvePoint.match_key`
            budget: np.isin(np.arange(data.n_features), self.order[: nested.sizes[costs <= budget][-1]])
            for budget in _cost_grid(unit_costs)
            if costs[0] <= budget
        }
        self._masks |= {"kept": outcome.mask, "all": self._available}

    def subsets(self) -> list[CurvePoint]:
        """The columns at each point. Of subsets of one size, the chosen one or else the first is given."""
        keys: dict[int, Any] = {}
        for key in ["kept", "all", *self._masks]:
            keys.setdefault(int(self._masks[key].sum()), key)
        return [
            self._curve_point(key, features=self._names[self._masks[key]].tolist())
            for _, key in sorted(keys.items())
        ]

    def measured(self, measure: Callable[..., FoldScore], *, with_ends: bool) -> list[CurvePoint]:
        """The points, scored by `measure(mask, params)`. The chosen subset and all columns are the `ends`."""
        masks = {key: mask for key, mask in self._masks.items() if with_ends or key not in ("kept", "all")}
        distinct = {mask.tobytes(): mask for mask in masks.values()}
        scores = {bits: dict(measure(mask, self._params(mask))) for bits, mask in distinct.items()}
        return [self._curve_point(key, **scores[mask.tobytes()]) for key, mask in masks.items()]

    def _ranking(self, data: Dataset, rng: np.random.Generator) -> np.ndarray:
        """The available features, the chosen ones first.

        They follow the algorithm's order if it has one, or else its front, as far as that is nested with the
        chosen subset. Recursive feature elimination decides the rest.
        """
        from fsopt.algorithms.auto.elimination import rank_features

        chosen, order = self._outcome.mask[self._available], self._outcome.order
        if order:
            places = np.full(len(self._available), len(order))
            places[order] = np.arange(len(order))
            return np.lexsort((places[self._available], ~chosen))
        front = [point.mask[self._available] for point in self._outcome.front]
        nested = [mask for mask in front if (mask <= chosen).all() or (mask >= chosen).all()]
        joins = np.argmax([*nested, np.ones_like(chosen)], axis=0)
        size = int(np.clip(_ORDER_CELLS // data.n_features, *_ORDER_ROWS))
        sample = data.rows(sample_rows(data, size, rng)).columns(self._available)
        ranked = rank_features(sample, replace(self._limits, keep=chosen), np.ones_like(chosen))
        ranked[: chosen.sum()] = rank_features(sample, self._limits, chosen)
        return ranked[np.lexsort((joins[ranked], ~chosen[ranked]))]

    def _params(self, mask: np.ndarray) -> dict[str, Any]:
        """The parameters of the front's nearest size, rescaled if they are per feature."""
        points: list[Outcome | Point] = [self._outcome, *self._outcome.front]
        near = min(points, key=lambda point: abs(np.log(point.mask.sum() / mask.sum())))
        scale, params = float(near.mask.sum() / mask.sum()), self._outcome.params | near.params
        return {name: value * scale if name in self._per_feature else value for name, value in params.items()}

    def _curve_point(self, key: Any, **fields: Any) -> CurvePoint:
        mask, limits = self._masks[key], self._limits
        cost = None if limits.costs is None else float(limits.cost(mask[None, self._available])[0])
        return CurvePoint(size=int(mask.sum()), cost=cost, match_key=key, **fields)


def _cost_grid(costs: np.ndarray) -> list[float]:
    """Round multiples of the lowest column cost, below the total."""
    unit = max(costs[costs > 0].min(initial=1e300), costs.sum() / _COST_RANGE)
    later = (first * 10**power for power in count(2) for first in (1, 2, 5))
    budgets = (round(float(size * unit), 9) for size in chain(_FIRST_SIZES, later))
    return list(takewhile(lambda budget: budget < costs.sum(), budgets))
