"""The velocity rule, and the three swarms that differ only in their sources' defaults for it."""

from math import inf
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import Iterations, Size, chance
from fsopt.algorithms.ren2007 import RenSettings
from fsopt.algorithms.swarm.flight import Swarm, SwarmSettings, fly
from fsopt.algorithms.transfer import TRANSFERS, Transfer
from fsopt.learners.spec import Learner
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Objective, OneOrMany, Share

Factor = Annotated[float, Field(ge=0, le=100)]
Speed = Annotated[float, Field(ge=0, le=80)]  # exp(80) still fits a float32
Inertia = Annotated[tuple[Factor, ...], OneOrMany, Field(min_length=1, max_length=2)]


class VelocitySettings(SwarmSettings):
    inertia: Inertia = (1,)
    """The share of its velocity that a particle keeps: a number, or [first, last] to change linearly."""
    c1: Factor = 2
    """The pull of a particle's own best."""
    c2: Factor = 2
    """The pull of the swarm's best."""
    max_velocity: Speed = 4
    """Velocities are clipped to plus or minus this."""
    initial_velocity: Speed | None = None
    """Velocities start uniform within plus or minus this. Unset: max_velocity."""
    heating: Factor = 0
    """Velocities are divided by 1 + heating * t / T before the transfer function."""
    transfer: Transfer = "s2"
    """From a velocity to the chance that the bit is 1 (s1 to s4; s2 is the sigmoid) or flips (v1 to v4)."""


class Velocities:
    """The rule of Kennedy and Eberhart (1997): a bit's velocity is its log odds of being 1."""

    def __init__(self, swarm: Swarm, settings: VelocitySettings, rng: np.random.Generator) -> None:
        self.swarm, self.settings, self.rng = swarm, settings, rng
        limit = settings.max_velocity if settings.initial_velocity is None else settings.initial_velocity
        self.v = (2 * rng.random(swarm.x.shape, dtype=np.float32) - 1) * limit
        self._own, self._draws, self._probability = np.empty((3, *self.v.shape), np.float32)
        self._followed = swarm.gbest

    def __call__(self, rows: slice, progress: float) -> np.ndarray:
        probability = self.accelerate(rows, progress)
        return chance(probability, probability.shape, self.rng)

    def accelerate(self, rows: slice, progress: float) -> np.ndarray:
        """Update the velocities, and return each bit's probability of being 1.

        Batches come in order. All that are still to move are worked out at once, and again if gbest changes.
        """
        settings, swarm = self.settings, self.swarm
        if not rows.start:
            self.v *= settings.inertia[0] + (settings.inertia[-1] - settings.inertia[0]) * progress
            self.rng.random(dtype=np.float32, out=self._own)
            self.rng.random(dtype=np.float32, out=self._draws)
            self._own *= swarm.pbest.view(np.int8) - swarm.x.view(np.int8)
            self._own *= settings.c1
            self._own += self.v
        if not rows.start or self._followed is not swarm.gbest:
            rest, self._followed = slice(rows.start, None), swarm.gbest
            v, probability = self.v[rest], self._probability[rest]
            np.multiply(self._draws[rest], swarm.gbest.view(np.int8) - swarm.x[rest].view(np.int8), out=v)
            v *= settings.c2
            v += self._own[rest]
            v.clip(-settings.max_velocity, settings.max_velocity, out=v)
            probability[:] = TRANSFERS[settings.transfer](v * (1 / (1 + settings.heating * progress)))
            if settings.transfer.startswith("v"):  # that was the probability of a flip
                np.subtract(1, probability, out=probability, where=swarm.x[rest])
        return self._probability[rows]


class BpsoSettings(VelocitySettings):
    learner: Learner = Learner(name="knn")
    objective: Objective = "score"


def bpso(problem: Problem, settings: BpsoSettings, rng: np.random.Generator) -> Selection:
    """The standard binary particle swarm (Kennedy and Eberhart 1997)."""
    return fly(problem, settings, rng, lambda swarm: Velocities(swarm, settings, rng))


class PsoSvmSettings(RenSettings, VelocitySettings):
    # These fit the paper's Table 2.
    sizes: ClassVar[dict[float, int]] = {5: 50, 15: 100, 25: 150, 45: 200, inf: 300}

    iterations: Iterations = 300
    max_velocity: Speed = 5
    mutation: Share = 0.1


def pso_svm(problem: Problem, settings: PsoSvmSettings, rng: np.random.Generator) -> Selection:
    """A swarm that picks the features and an SVM's C and gamma together (Ren et al. 2007)."""
    settings.note_ranges(problem)
    return fly(problem, settings, rng, lambda swarm: Velocities(swarm, settings, rng))


class AdaptiveSettings(VelocitySettings):
    objective: Objective = "adaptive"
    swarm_size: Size = 30
    iterations: Iterations = 50
    batch_size: int | None = Field(1, ge=1)
    inertia: Inertia = (0.6, 0)
    c1: Factor = 1.2
    c2: Factor = 1.5
    initial_velocity: Speed | None = 0.5
    heating: Factor = 3


def adaptive_pso(problem: Problem, settings: AdaptiveSettings, rng: np.random.Generator) -> Selection:
    """A swarm with falling inertia, rising temperature and a size penalty that grows with the subset."""
    return fly(problem, settings, rng, lambda swarm: Velocities(swarm, settings, rng))
