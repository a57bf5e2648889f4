"""The convergence history of a search, thinned as it grows so that its memory is bounded."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

_MAX_STEPS = 400
_MAX_PERIODS = 48
_MAX_FEATURES = 60


class Step(NamedTuple):
    """An improvement of the best candidate."""

    evaluations: int  # candidates proposed up to and including it
    fitness: float
    score: float
    size: int


class History(BaseModel):
    """The saved history. The sequence of candidates is divided into periods of about equal length."""

    steps: list[Step] = []
    periods: list[int] = []  # candidates proposed by the end of each period
    mean_sizes: list[float] = []  # mean subset size in each period
    shares: dict[str, list[float]] = {}  # selection frequency per period, for the top features
    front: list[tuple[int, float]] = []  # the Pareto front, as (size, score) pairs


class Recorder:
    """Builds a History incrementally. When the periods run out, neighbouring ones are merged in pairs."""

    def __init__(self, n_features: int) -> None:
        self._steps: list[Step] = []
        self._counts = np.zeros((_MAX_PERIODS, n_features), np.int64)
        self._lengths = np.zeros(_MAX_PERIODS, np.int64)
        self._period, self._period_length = 0, 1

    def add_candidates(self, masks: np.ndarray) -> None:
        if self._lengths[self._period] >= self._period_length:
            self._period += 1
        if self._period == _MAX_PERIODS:
            self._period //= 2
            for table in (self._counts, self._lengths):
                table[: self._period], table[self._period :] = table[::2] + table[1::2], 0
            self._period_length = int(self._lengths[: self._period].mean())
        self._lengths[self._period] += len(masks)
        self._counts[self._period] += masks[0] if len(masks) == 1 else masks.sum(axis=0)

    def add_step(self, step: Step) -> None:
        if len(self._steps) == _MAX_STEPS:
            del self._steps[1::2]
        self._steps.append(step)

    def history(self, names: list[str], chosen: np.ndarray, front: list[tuple[int, float]]) -> History:
        """Build the History. Its top features are the `chosen` ones, then those proposed most often."""
        used = self._lengths > 0
        shares = self._counts[used] / self._lengths[used, None]
        top = np.sort(np.lexsort((-shares.sum(axis=0), ~chosen))[:_MAX_FEATURES])
        return History(
            steps=self._steps,
            periods=self._lengths[used].cumsum().tolist(),
            mean_sizes=shares.sum(axis=1).round(2).tolist(),
            shares={names[i]: shares[:, i].round(2).tolist() for i in top if used.any()},
            front=front,
        )
