from math import inf

import numpy as np
import pytest

from fsopt.algorithms.registry import find_algorithm
from fsopt.algorithms.resolve import within_budget
from fsopt.data.dataset import Dataset, Feature
from fsopt.scoring.problem import Problem


class Planted:
    """Runs an algorithm on a score that needs no learner, and keeps what it proposed."""

    def __init__(self, n_features, good=(), score=None):
        self.good = list(good)
        self.score = score or (lambda masks, params: 0.5 + 0.5 * masks[:, self.good].mean(axis=1))
        X, features = np.random.default_rng(0).random((20, n_features)), map("x{}".format, range(n_features))
        self.data = Dataset(
            "planted", X, np.arange(20) % 2, tuple(map(Feature, features)), classes=np.arange(2)
        )

    def run(self, name, seed=0, ranges=None, **given):
        """The chosen features' numbers."""
        settings = find_algorithm(name).settings(**{"objective": "weighted", "wa": 0.99, "wf": 0.01} | given)
        settings = within_budget(settings, settings.max_evaluations or inf)
        settings.check(self.data)
        self.batches = []
        constraints = settings.constraints(self.data)[1]
        objective = settings.fitness(constraints)
        self.problem = Problem(
            self.data, constraints, self._validate, objective, ranges, settings.max_evaluations or inf
        )
        self.selection = find_algorithm(name).run(self.problem, settings, np.random.default_rng(seed))
        return self.selection.mask.nonzero()[0].tolist()

    def _validate(self, masks, params):
        self.batches.append(masks.copy())
        return self.score(masks, params)[:, None].astype(float)


@pytest.fixture
def planted():
    return Planted
