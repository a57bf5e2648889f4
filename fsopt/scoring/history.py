"""How a search went, in a bounded space."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

_MAX_STEPS = 400
_MAX_PERIODS = 48
_MAX_FEATURES = 60
_MAX_FRONT = 100


class Step(NamedTuple):
    """A new best candidate."""

    evaluations: int  # candidates proposed up to and including it
    fitness: float
    score: float
    size: int


class History(BaseModel):
    """What is kept of a search. Its candidates are cut into periods of about equal length."""

    steps: list[Step] = []
    periods: list[int] = []  # candidates proposed by the end of each period
    mean_sizes: list[float] = []  # of each period's candidates
    shares: dict[str, list[float]] = {}  # for the leading features, the share of each period that held them
    front: list[tuple[int, float]] = []  # (size, score) of the candidates that no smaller one matched


class Recorder:
    """Builds a History as candidates come."""

    def __init__(self, n_features: int) -> None:
        self._steps: list[Step] = []
        self._counts = np.zeros((_MAX_PERIODS, n_features), np.int64)
        self._lengths = np.zeros(_MAX_PERIODS, np.int64)
        self._period, self._period_length = 0, 1
        self._best_by_size = np.full(n_features + 1, -np.inf)

    def proposed(self, masks: np.ndarray, sizes: np.ndarray, scores: np.ndarray) -> None:
        if self._lengths[self._period] >= self._period_length:
            self._period += 1
        if self._period == _MAX_PERIODS:
            self._period //= 2
            for table in (self._counts, self._lengths):
                table[: self._period], table[self._period :] = table[::2] + table[1::2], 0
            self._period_length = int(self._lengths[: self._period].mean())
        self._lengths[self._period] += len(masks)
        counts = self._counts[self._period]
        if len(masks) == 1:  # the same, in a third of the time
            counts += masks[0]
            self._best_by_size[sizes[0]] = max(self._best_by_size[sizes[0]], scores[0])
        else:
            counts += masks.sum(axis=0)
            np.maximum.at(self._best_by_size, sizes, scores)

    def improved(self, step: Step) -> None:
        if len(self._steps) == _MAX_STEPS:
            del self._steps[1::2]
        self._steps.append(step)

    def history(self, names: list[str], chosen: np.ndarray) -> History:
        """The leading features are the `chosen` ones, then the most often proposed."""
        used = self._lengths > 0
        shares = self._counts[used] / self._lengths[used, None]
        leading = np.sort(np.lexsort((-shares.sum(axis=0), ~chosen))[:_MAX_FEATURES])
        best = self._best_by_size
        front = (best[1:] > np.maximum.accumulate(best)[:-1]).nonzero()[0] + 1
        if len(front) > _MAX_FRONT:
            front = front[np.linspace(0, len(front) - 1, _MAX_FRONT).astype(int)]
        return History(
            steps=self._steps,
            periods=self._lengths[used].cumsum().tolist(),
            mean_sizes=shares.sum(axis=1).round(2).tolist(),
            shares={names[i]: shares[:, i].round(2).tolist() for i in leading if used.any()},
            front=[(size, best[size]) for size in front.tolist()],
        )
