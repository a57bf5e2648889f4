"""Hypervolume and inverted generational distance (IGD) of Pareto fronts of (share of features, error)."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from math import nan

import numpy as np

from fsopt.experiment.record import Record
from fsopt.report.statistics import round_scores
from fsopt.scoring.pareto import first_front, hypervolume

FRONT_MEASURES = ("hypervolume", "training_hypervolume", "igd", "training_igd")


class Fronts:
    """The Pareto fronts of all searches that optimise one metric on one data set, under one protocol."""

    def __init__(self, n_features: int) -> None:
        self.records, self._n_features = list[Record](), n_features

    def measure(self, record: Record, name: str) -> float:
        """One of FRONT_MEASURES; NaN for a record without a front."""
        training = name.startswith("training")
        if not len(points := self.points([record], training=training)):
            return nan
        if name.endswith("hypervolume"):
            return hypervolume(1 - points[:, 1], points[:, 0])
        best = self._reference_fronts[record.repeat, record.fold, training]
        return float(np.linalg.norm(best[:, None] - points, axis=2).min(axis=1).mean())

    def points(self, records: Sequence[Record], *, training: bool) -> np.ndarray:
        """The (share, error) of the records' non-dominated subsets, the smallest subset first."""
        pairs = [(p.size, p.search_score if training else p.score) for r in records for p in r.front]
        sizes, scores = np.reshape([pair for pair in pairs if pair[1] is not None], (-1, 2)).T
        first = first_front(round_scores(scores), sizes)
        return np.c_[sizes[first] / self._n_features, 1 - scores[first]]

    @cached_property
    def _reference_fronts(self) -> dict[tuple[int, int, bool], np.ndarray]:
        """IGD's reference front per split. The true front is unknown, so all searches' fronts are merged."""
        by_split = defaultdict(list)
        for record in self.records:
            by_split[record.repeat, record.fold].append(record)
        return {
            (*split, training): self.points(records, training=training)
            for split, records in by_split.items()
            for training in (False, True)
        }
