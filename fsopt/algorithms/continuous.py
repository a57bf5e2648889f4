"""The continuous encoding, for real-valued optimisers: a candidate is a point in the unit hypercube."""

import numpy as np
from pydantic import Field

from fsopt.algorithms.initialisation import InitialSampler
from fsopt.algorithms.population import PopulationSettings, bernoulli
from fsopt.algorithms.transfer import TRANSFERS, Transfer
from fsopt.scoring.problem import Problem

_TRANSFER_LIMIT = 6  # [0, 1] is mapped to [-6, 6] for an S-shaped function, as in Mirjalili and Lewis


class ContinuousSettings(PopulationSettings):
    threshold: float = Field(0.5, gt=0, lt=1)
    """A feature is selected if its position, a number from 0 to 1, is above this threshold."""
    transfer: Transfer | None = None
    """Replaces threshold by the probability that a feature is selected (s1 to s4) or flips (v1 to v4)."""


class ContinuousEncoding:
    """A candidate as numbers in [0, 1]: one for each tuned parameter, then one for each feature."""

    def __init__(self, problem: Problem, settings: ContinuousSettings, rng: np.random.Generator) -> None:
        self.problem, self.settings, self.rng = problem, settings, rng
        self.length = problem.n_genes + problem.n_features
        self._sampler = InitialSampler(problem, settings.first_population)
        self._threshold = 0.5 if settings.transfer else settings.threshold
        self._n_initial = 0  # initial positions still to decode; they must give the masks that were drawn

    def sample(self, count: int) -> np.ndarray:
        """Initial positions: uniform among the values that select a feature, or among those that do not."""
        self._masks, self._n_initial = self._sampler.draw(count, self.rng), count
        draws, cut = self.rng.random(self._masks.shape), self._threshold
        x = np.where(self._masks, 1 - draws * (1 - cut), draws * cut)
        return np.hstack([self.rng.random((count, self.problem.n_genes)), x])

    def decode(self, x: np.ndarray, particles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The repaired masks, and the genes, of these particles. Repair prefers high positions."""
        x = np.fmin(np.fmax(x, 0), 1)  # some optimisers leave the bounds, or return NaN
        genes, x = x[:, : self.problem.n_genes], x[:, self.problem.n_genes :]
        transfer, bits = self.settings.transfer, self._masks[particles]
        if transfer is None or self._n_initial > 0:
            masks = x > self._threshold
        elif transfer.startswith("s"):
            masks = bernoulli(TRANSFERS[transfer](_TRANSFER_LIMIT * (2 * x - 1)), x.shape, self.rng)
        else:  # equation 10, where the velocity is the step from the particle's bit to its new position
            masks = bits ^ bernoulli(TRANSFERS[transfer](x - bits), x.shape, self.rng)
        self._n_initial -= len(x)
        self._masks[particles] = masks = self.problem.repair(masks, self.rng, x)
        return masks, genes
