"""The continuous encoding, for real-valued optimisers: a candidate is a point in the unit hypercube."""

import numpy as np
from pydantic import Field

from fsopt.algorithms.initialisation import InitialSampler
from fsopt.algorithms.population import PopulationSettings, bernoulli
from fsopt.algorithms.transfer import TRANSFERS, Transfer
from fsopt.scoring.problem import Problem

_TRANSFER_LIMIT = 6  # [0, 1] is mapped to [-6, 6] for a transfer function, as in Mirjalili and Lewis
_GRID = np.linspace(0, 1, 2**16 + 1)  # the values that initial positions are drawn from


class ContinuousSettings(PopulationSettings):
    threshold: float = Field(0.5, gt=0, lt=1)
    """A feature is selected if its position, a number from 0 to 1, is above this threshold."""
    transfer: Transfer | None = None
    """A transfer function (s1 to s4, v1 to v4) from position to selection probability; replaces threshold."""


class ContinuousEncoding:
    """A candidate as numbers in [0, 1]: one for each tuned parameter, then one for each feature."""

    def __init__(self, problem: Problem, settings: ContinuousSettings, rng: np.random.Generator) -> None:
        self.problem, self.settings, self.rng = problem, settings, rng
        self.length = problem.n_genes + problem.n_features
        self._sampler = InitialSampler(problem, settings.first_population)
        self._n_initial = 0  # initial positions still to decode; they must give the masks that were drawn

    def sample(self, count: int) -> np.ndarray:
        """Initial positions: uniform among the values that select a feature, or among those that do not."""
        masks, selecting = self._sampler.draw(count, self.rng), self._probability(_GRID) > 0.5
        inside, outside = (self.rng.choice(_GRID[side], masks.shape) for side in (selecting, ~selecting))
        self._n_initial = count
        return np.hstack([self.rng.random((count, self.problem.n_genes)), np.where(masks, inside, outside)])

    def decode(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The repaired masks, and the genes. Repair prefers the features that are most strongly selected."""
        x = np.fmin(np.fmax(x, 0), 1)  # some optimisers leave the bounds, or return NaN
        genes, x = x[:, : self.problem.n_genes], x[:, self.problem.n_genes :]
        probability = self._probability(x)
        stochastic = self.settings.transfer and self._n_initial <= 0
        masks = bernoulli(probability, x.shape, self.rng) if stochastic else probability > 0.5
        self._n_initial -= len(x)
        return self.problem.repair(masks, self.rng, probability if self.settings.transfer else x), genes

    def _probability(self, x: np.ndarray) -> np.ndarray:
        if self.settings.transfer is None:
            return x > self.settings.threshold
        return TRANSFERS[self.settings.transfer](_TRANSFER_LIMIT * (2 * x - 1))
