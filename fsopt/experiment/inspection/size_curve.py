"""The size curve's subsets, from the fewest columns to all: a search's front, with other sizes filled in."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count, pairwise, takewhile
from math import inf, nan
from typing import Any

import numpy as np

from fsopt.algorithms import driver
from fsopt.algorithms.driver import Outcome, Point
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, cross_validation, sample_rows
from fsopt.errors import InputError
from fsopt.experiment.inspection.gain_importance import gain_importances
from fsopt.experiment.inspection.record import CurvePoint
from fsopt.scoring.constraints import NestedSubsets
from fsopt.scoring.pareto import first_front
from fsopt.scoring.problem import widen
from fsopt.scoring.settings import Settings

_FIRST_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 50)  # then 100, 200, 500, 1000 and so on
_FOLDS = 3  # cross-validation folds that compare a point of the front with the pruned chosen subset
_COST_RANGE = 10_000  # the grid of costs starts no lower than the total cost divided by this
_ORDER_ROWS, _ORDER_CELLS = (300, 3000), 2_000_000


class SubsetPath:
    """The subsets of one search in order of cost, which is their size unless `costs` is set.

    They obey `keep`, `drop` and `bundles` but no limit on size or cost, so that the curve shows what such a
    limit gives up. `data` holds only rows that the search saw.
    """

    def __init__(self, settings: Settings, data: Dataset, outcome: Outcome, rng: np.random.Generator) -> None:
        self._settings, self._data, self._outcome, self._rng = settings, data, outcome, rng
        self._available, limits = settings.constraints(data)
        smallest = max(1, int(limits.keep.sum()))
        self._limits = replace(limits, smallest=smallest, largest=len(limits.keep), max_cost=inf)
        self._ladders: dict[bytes, NestedSubsets] = {}
        ranges = settings.ranges(data, settings.recipe(data))
        self._per_feature = {name for name, span in ranges.items() if span.per_feature}

        self._chosen = Point(outcome.mask, outcome.params, outcome.score, None)
        front = outcome.front
        if limits.costs is not None:  # a front by size may hold subsets that cost more and score worse
            scores, costs = np.transpose([(point.score, self._cost(point)) for point in front])
            front = [front[i] for i in first_front(scores, costs)]
        visited = [self._with_mask(self._chosen, point.mask, point.params) for point in front]
        known = {self._cost(point): point for point in [*self._without_beaten(visited), self._chosen]}
        everything = self._with_mask(known[max(known)], self._available)
        self._grid = _cost_grid(self._cost(everything), self._limits.costs)
        fillers = {self._cost(point): point for point in self._fill_grid(known)}
        self.points = [point for _, point in sorted((fillers | known).items())]
        if self.points[-1].mask.sum() < everything.mask.sum():
            self.points.append(everything)

    def order(self) -> np.ndarray:
        """The chosen features in the order in which they enter the path, starting with those of `keep`."""
        entry_points = np.array([point.mask for point in self.points]).argmax(axis=0)
        order = np.lexsort((entry_points, ~widen(self._limits.keep, self._available)))
        return order[self._outcome.mask[order]]

    def subsets(self) -> list[CurvePoint]:
        """The columns of the first subset, the chosen one, and the costliest in each grid interval."""
        by_interval = {int(self._grid.searchsorted(self._cost(point))): point for point in self.points}
        shown = [self.points[0], self._chosen, *by_interval.values()]
        names = np.array(self._data.names, object)
        return [
            self._curve_point(point, features=names[point.mask].tolist())
            for point in self.points
            if any(point is other for other in shown)
        ]

    def test_scores(
        self, table: Dataset, split: Split, front: list[float], chosen_score: float
    ) -> list[CurvePoint]:
        """Each subset's test score, given those of the front and of the chosen subset's refitted model.

        A compiled learner scores the subsets, on a sample if the table is long. The refitted model's lead
        over that learner is added in full to larger subsets, and in proportion to their size to smaller ones.
        """
        outcome, points = self._outcome, [p for p in self.points[:-1] if p is not self._chosen]
        points.append(self._chosen)
        scores = {
            _key(point._replace(params=outcome.params | point.params)): score
            for point, score in zip(outcome.front, front, strict=True)
        }
        if new := [point for point in points if _key(point) not in scores]:
            new_scores = driver.front_scores(self._settings, table, split, replace(outcome, front=new))
            scores |= zip(map(_key, new), new_scores, strict=True)
        offset = np.nan_to_num(chosen_score - scores[_key(self._chosen)], posinf=0)
        curve = []
        for point in self.points:
            score = scores.get(_key(point), nan) + offset * min(1, point.mask.sum() / outcome.mask.sum())
            curve.append(self._curve_point(point, score=score if np.isfinite(score) else None))
        return curve

    def _without_beaten(self, visited: list[Point]) -> list[Point]:
        """Drop the points of the front that score below the chosen subset pruned to the same cost.

        A swarm visits small subsets only in passing, so they may be poor. A front of nested subsets, as from
        forward selection, is kept whole.
        """
        cheaper = [point for point in visited if self._cost(point) < self._cost(self._chosen)]
        is_chain = all((a.mask <= b.mask).all() for a, b in pairwise([*cheaper, self._chosen]))
        if not cheaper or (is_chain and cheaper[0].mask.sum() == self._limits.smallest):
            return visited
        pairs = [(p, rival) for p in cheaper if (rival := self._nested_subset(self._chosen, self._cost(p)))]
        both = replace(self._outcome, front=[point for pair in pairs for point in pair])
        margins = np.zeros(len(pairs))
        for split in cross_validation(self._data, _FOLDS, int(self._rng.integers(2**32))) if pairs else ():
            with suppress(InputError):  # its training rows have one class
                scores = np.array(driver.front_scores(self._settings, self._data, split, both))
                margins += np.nan_to_num(scores[::2] - scores[1::2], posinf=1, neginf=-1)
        beaten = [point for (point, _), margin in zip(pairs, margins, strict=True) if margin < 0]
        return [point for point in visited if not any(point is other for other in beaten)]

    def _fill_grid(self, known: dict[float, Point]) -> Iterator[Point]:
        """A subset for each empty grid interval: the next costlier one pruned, or the costliest extended."""
        costs = np.array(sorted(known))
        for low, high in pairwise([-1, *self._grid[:-1]]):
            if not ((low < costs) & (costs <= high)).any():
                base = known[costs[min(costs.searchsorted(high), len(costs) - 1)]]
                if (point := self._nested_subset(base, high)) and self._cost(point) > low:
                    yield point

    def _nested_subset(self, base: Point, max_cost: float) -> Point | None:
        """The costliest subset within `max_cost` that pruning or extending `base` by importance gives."""
        limits, inside = self._limits, base.mask[self._available]
        grows = max_cost > self._cost(base)
        if (key := inside.tobytes() + bytes(grows)) not in self._ladders:
            importances = self._importances(inside, grows=grows)
            self._ladders[key] = limits.nested_subsets(np.lexsort((-importances, ~inside)))
        order, sizes = ladder = self._ladders[key]
        costs = sizes if limits.costs is None else limits.costs[order].cumsum()[sizes - 1].round(9)
        if not len(affordable := sizes[costs <= max_cost]):
            return None
        return self._with_mask(base, widen(ladder.masks(affordable[-1:], len(inside))[0], self._available))

    def _importances(self, base: np.ndarray, *, grows: bool) -> np.ndarray:
        """Importance per unit of cost: of the features in `base` or, if it `grows`, of adding the others."""
        importances, measured = np.zeros(len(base)), base | grows
        if measured.sum() > 1:
            size = int(np.clip(_ORDER_CELLS // measured.sum(), *_ORDER_ROWS))
            data = self._data.rows(sample_rows(self._data, size, self._rng))
            data = data.columns(widen(measured, self._available))
            importances[measured] = gain_importances(data, base if grows else None)
        if (costs := self._limits.costs) is None:
            return importances
        # Without squaring, the chance gains of cheap columns would outrank the real gain of a costly one.
        return np.asarray(importances**2 / costs.clip(costs.sum() / _COST_RANGE or 1))

    def _with_mask(self, point: Point, mask: np.ndarray, overrides: dict[str, Any] | None = None) -> Point:
        """A point for another subset, with this point's parameters except for `overrides`."""
        scale = float(point.mask.sum() / mask.sum())
        params = {name: v * scale if name in self._per_feature else v for name, v in point.params.items()}
        return Point(mask, params | (overrides or {}), nan, None)

    def _cost(self, point: Point) -> float:
        return float(self._limits.cost(point.mask[None, self._available])[0])

    def _curve_point(self, point: Point, **fields: object) -> CurvePoint:
        cost = None if self._limits.costs is None else self._cost(point)
        return CurvePoint.model_validate({"size": int(point.mask.sum()), "cost": cost, **fields})


def _key(point: Point) -> tuple[bytes, str]:
    return point.mask.tobytes(), repr(sorted(point.params.items()))


def _cost_grid(total: float, costs: np.ndarray | None) -> np.ndarray:
    """Round sizes, times the lowest column cost if there are costs, and finally the total."""
    unit = 1 if costs is None else max(costs[costs > 0].min(initial=1e300), total / _COST_RANGE)
    later = (first * 10**power for power in count(2) for first in (1, 2, 5))
    multiples = [*_FIRST_SIZES, *takewhile(lambda size: size * unit < total, later)]
    return np.array([*(round(size * unit, 9) for size in multiples if size * unit < total), total])
