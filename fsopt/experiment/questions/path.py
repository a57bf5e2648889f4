"""Subsets from the fewest columns to all: a search's front, with the sizes that it never met filled in."""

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
from fsopt.experiment.questions.gains import gains
from fsopt.experiment.questions.record import Step
from fsopt.scoring.constraints import Ladder
from fsopt.scoring.pareto import first_front
from fsopt.scoring.problem import widen
from fsopt.scoring.settings import Settings

_FIRST_RUNGS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30, 50)  # then 100, 200, 500, 1000 and so on
_FOLDS = 3  # on which a point of the front meets its rival
_PRICE_SPREAD = 10_000  # a column cheaper than this part of the total gets no rung of its own
_ORDER_ROWS, _ORDER_CELLS = (300, 3000), 2_000_000


class Path:
    """The subsets of one search, the cheapest first. `data` holds only rows that the search saw.

    They heed `keep`, `drop` and `bundles`, but no limit on size or cost, so that they show what it forgoes.
    """

    def __init__(self, settings: Settings, data: Dataset, outcome: Outcome, rng: np.random.Generator) -> None:
        self._settings, self._data, self._outcome, self._rng = settings, data, outcome, rng
        self._available, limits = settings.constraints(data)
        smallest = max(1, int(limits.keep.sum()))
        self._limits = replace(limits, smallest=smallest, largest=len(limits.keep), max_cost=inf)
        self._ladders: dict[bytes, Ladder] = {}
        ranges = settings.ranges(data, settings.recipe(data))
        self._per_feature = {name for name, span in ranges.items() if span.per_feature}

        self._chosen = Point(outcome.mask, outcome.params, outcome.score, None)
        front = outcome.front
        if limits.prices is not None:  # a search that goes by size also meets dear subsets that do worse
            scores, prices = np.transpose([(point.score, self._price(point)) for point in front])
            front = [front[i] for i in first_front(scores, prices)]
        met = [self._resized(self._chosen, point.mask, point.params) for point in front]
        known = {self._price(point): point for point in [*self._sound(met), self._chosen]}
        everything = self._resized(known[max(known)], self._available)
        self._rungs = _rungs(self._price(everything), self._limits.prices)
        fillers = {self._price(point): point for point in self._fillers(known)}
        self.points = [point for _, point in sorted((fillers | known).items())]
        if self.points[-1].mask.sum() < everything.mask.sum():
            self.points.append(everything)

    def order(self) -> np.ndarray:
        """The chosen features, by how early they join. Those of `keep` are first."""
        joins = np.array([point.mask for point in self.points]).argmax(axis=0)
        order = np.lexsort((joins, ~widen(self._limits.keep, self._available)))
        return order[self._outcome.mask[order]]

    def named(self) -> list[Step]:
        """The chosen subset and the dearest at each rung, with their columns."""
        by_rung = {int(self._rungs.searchsorted(self._price(point))): point for point in self.points}
        shown, names = [self.points[0], self._chosen, *by_rung.values()], np.array(self._data.names, object)
        return [
            self._step(point, features=names[point.mask].tolist())
            for point in self.points
            if any(point is other for other in shown)
        ]

    def scored(self, table: Dataset, split: Split, front: list[float], chosen: float) -> list[Step]:
        """Each subset's score on the test rows, given the front's and that of the chosen subset's own model.

        A compiled learner scores them, on a sample of a long table. What the chosen subset's own model gains
        over that is credited to the larger subsets in full, and to the smaller ones by their size.
        """
        outcome, points = self._outcome, [p for p in self.points[:-1] if p is not self._chosen]
        points.append(self._chosen)
        scores = {
            _key(point._replace(params=outcome.params | point.params)): score
            for point, score in zip(outcome.front, front, strict=True)
        }
        if new := [point for point in points if _key(point) not in scores]:
            found = driver.front_scores(self._settings, table, split, replace(outcome, front=new))
            scores |= zip(map(_key, new), found, strict=True)
        gain = np.nan_to_num(chosen - scores[_key(self._chosen)], posinf=0)
        steps = []
        for point in self.points:
            score = scores.get(_key(point), nan) + gain * min(1, point.mask.sum() / outcome.mask.sum())
            steps.append(self._step(point, score=score if np.isfinite(score) else None))
        return steps

    def _sound(self, met: list[Point]) -> list[Point]:
        """The front, without the points that the chosen subset beats when it is pruned to their price.

        A swarm meets small subsets only in passing. A search that builds on each size in turn is trusted.
        """
        cheaper = [point for point in met if self._price(point) < self._price(self._chosen)]
        is_chain = all((a.mask <= b.mask).all() for a, b in pairwise([*cheaper, self._chosen]))
        if not cheaper or (is_chain and cheaper[0].mask.sum() == self._limits.smallest):
            return met
        pairs = [(p, rival) for p in cheaper if (rival := self._nested(self._chosen, self._price(p)))]
        both = replace(self._outcome, front=[point for pair in pairs for point in pair])
        leads = np.zeros(len(pairs))
        for split in cross_validation(self._data, _FOLDS, int(self._rng.integers(2**32))) if pairs else ():
            with suppress(InputError):  # its training rows have one class
                scores = np.array(driver.front_scores(self._settings, self._data, split, both))
                leads += np.nan_to_num(scores[::2] - scores[1::2], posinf=1, neginf=-1)
        beaten = [point for (point, _), lead in zip(pairs, leads, strict=True) if lead < 0]
        return [point for point in met if not any(point is other for other in beaten)]

    def _fillers(self, known: dict[float, Point]) -> Iterator[Point]:
        """A subset for each rung that has none: the next dearer one pruned, or the dearest added to."""
        prices = np.array(sorted(known))
        for low, high in pairwise([-1, *self._rungs[:-1]]):
            if not ((low < prices) & (prices <= high)).any():
                base = known[prices[min(prices.searchsorted(high), len(prices) - 1)]]
                if (point := self._nested(base, high)) and self._price(point) > low:
                    yield point

    def _nested(self, base: Point, most: float) -> Point | None:
        """The dearest subset within a price that the base gives, pruned or added to in the order of merit."""
        limits, inside = self._limits, base.mask[self._available]
        grows = most > self._price(base)
        if (key := inside.tobytes() + bytes(grows)) not in self._ladders:
            merits = self._merits(inside, grows=grows)
            self._ladders[key] = limits.along(np.lexsort((-merits, ~inside)))
        order, sizes = ladder = self._ladders[key]
        prices = sizes if limits.prices is None else limits.prices[order].cumsum()[sizes - 1].round(9)
        if not len(fitting := sizes[prices <= most]):
            return None
        return self._resized(base, widen(ladder.masks(fitting[-1:], len(inside))[0], self._available))

    def _merits(self, base: np.ndarray, *, grows: bool) -> np.ndarray:
        """For their prices: what the base's features are worth or, if it `grows`, what the others add."""
        merits, judged = np.zeros(len(base)), base | grows
        if judged.sum() > 1:
            size = int(np.clip(_ORDER_CELLS // judged.sum(), *_ORDER_ROWS))
            data = self._data.rows(sample_rows(self._data, size, self._rng))
            merits[judged] = gains(data.columns(widen(judged, self._available)), base if grows else None)
        if (prices := self._limits.prices) is None:
            return merits
        # Squared, or what chance gives to cheap columns would outrank a dear one's real gain.
        return np.asarray(merits**2 / prices.clip(prices.sum() / _PRICE_SPREAD or 1))

    def _resized(self, point: Point, mask: np.ndarray, own: dict[str, Any] | None = None) -> Point:
        """Another subset, with this one's parameters where it has none of its own."""
        scale = float(point.mask.sum() / mask.sum())
        params = {name: v * scale if name in self._per_feature else v for name, v in point.params.items()}
        return Point(mask, params | (own or {}), nan, None)

    def _price(self, point: Point) -> float:
        return float(self._limits.cost(point.mask[None, self._available])[0])

    def _step(self, point: Point, **fields: object) -> Step:
        cost = None if self._limits.prices is None else self._price(point)
        return Step.model_validate({"size": int(point.mask.sum()), "cost": cost, **fields})


def _key(point: Point) -> tuple[bytes, str]:
    return point.mask.tobytes(), repr(sorted(point.params.items()))


def _rungs(total: float, prices: np.ndarray | None) -> np.ndarray:
    """Round sizes, or as many times the lowest price, and last the total."""
    unit = 1 if prices is None else max(prices[prices > 0].min(initial=1e300), total / _PRICE_SPREAD)
    later = (first * 10**power for power in count(2) for first in (1, 2, 5))
    multiples = [*_FIRST_RUNGS, *takewhile(lambda rung: rung * unit < total, later)]
    return np.array([*(round(rung * unit, 9) for rung in multiples if rung * unit < total), total])
