"""For optimisers of real numbers: a candidate as a point of the unit cube."""

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import PopulationSettings, chance
from fsopt.algorithms.start import FirstPopulation
from fsopt.algorithms.transfer import TRANSFERS, Transfer
from fsopt.scoring.problem import Problem

_REACH = 6  # a transfer function sees [0, 1] as plus or minus this, the limit in Mirjalili and Lewis
_LEVELS = np.linspace(0, 1, 2**16 + 1)  # what a first position is drawn from


class PositionSettings(PopulationSettings):
    threshold: float = Field(0.5, gt=0, lt=1)
    """A feature is selected where its position, from 0 to 1, is above this."""
    transfer: Transfer | None = None
    """s1 to s4 or v1 to v4: replaces the threshold by a probability of being selected."""


class Positions:
    """A candidate as numbers in [0, 1]: one for each tuned parameter, then one for each feature."""

    def __init__(self, problem: Problem, settings: PositionSettings, rng: np.random.Generator) -> None:
        self.problem, self.settings, self.rng = problem, settings, rng
        self.length = problem.n_genes + problem.n_features
        self._first = FirstPopulation(problem, settings.first_population, rng)
        self._undecoded = 0  # of the positions last sampled; they stand for the masks that were drawn

    def sample(self, count: int) -> np.ndarray:
        """A first population, uniform on either side of the line between selected and not."""
        masks, selecting = self._first.draw(count), self._probability(_LEVELS) > 0.5
        inside, outside = (self.rng.choice(_LEVELS[side], masks.shape) for side in (selecting, ~selecting))
        self._undecoded = count
        return np.hstack([self.rng.random((count, self.problem.n_genes)), np.where(masks, inside, outside)])

    def decode(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Allowed masks, and genes. Where the constraints bind, the features furthest in stay."""
        x = np.fmin(np.fmax(x, 0), 1)  # some optimisers stray, or yield NaN
        genes, x = x[:, : self.problem.n_genes], x[:, self.problem.n_genes :]
        probability = self._probability(x)
        by_chance = self.settings.transfer and self._undecoded <= 0
        masks = chance(probability, x.shape, self.rng) if by_chance else probability > 0.5
        self._undecoded -= len(x)
        return self.problem.repair(masks, self.rng, probability if self.settings.transfer else x), genes

    def _probability(self, x: np.ndarray) -> np.ndarray:
        if self.settings.transfer is None:
            return x > self.settings.threshold
        return TRANSFERS[self.settings.transfer](_REACH * (2 * x - 1))
