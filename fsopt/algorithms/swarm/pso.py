"""The velocity update of binary PSO, and three variants that differ only in their default settings."""

from math import inf
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import Iterations, Size, bernoulli
from fsopt.algorithms.ren2007 import RenSettings
from fsopt.algorithms.swarm.loop import Swarm, SwarmSettings, run_swarm
from fsopt.algorithms.transfer import TRANSFERS, Transfer
from fsopt.learners.spec import Learner
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Objective, OneOrMany, Share

Factor = Annotated[float, Field(ge=0, le=100)]
Speed = Annotated[float, Field(ge=0, le=80)]  # exp(80) still fits a float32
Inertia = Annotated[tuple[Factor, ...], OneOrMany, Field(min_length=1, max_length=2)]


class VelocitySettings(SwarmSettings):
    inertia: Inertia = (1,)
    """The inertia weight: a number, or [first, last] to change it linearly over the iterations."""
    c1: Factor = 2
    """The cognitive coefficient: the attraction to a particle's personal best."""
    c2: Factor = 2
    """The social coefficient: the attraction to the global best."""
    max_velocity: Speed = 4
    """Velocities are clipped to plus or minus this."""
    initial_velocity: Speed | None = None
    """Initial velocities are uniform between plus and minus this. Unset: max_velocity."""
    heating: Factor = 0
    """At iteration t of T, velocities are divided by 1 + heating * t / T before the transfer function."""
    transfer: Transfer = "s2"
    """Maps a velocity to the probability that a bit is 1 (s1 to s4; s2 is sigmoid) or flips (v1 to v4)."""


class VelocityUpdate:
    """The position update of Kennedy and Eberhart (1997): a bit's velocity is its log odds of being 1."""

    def __init__(self, swarm: Swarm, settings: VelocitySettings, rng: np.random.Generator) -> None:
        self.swarm, self.settings, self.rng = swarm, settings, rng
        limit = settings.max_velocity if settings.initial_velocity is None else settings.initial_velocity
        self.v = (2 * rng.random(swarm.x.shape, dtype=np.float32) - 1) * limit
        self._personal_term, self._r2, self._probability = np.empty((3, *self.v.shape), np.float32)
        self._last_gbest = swarm.gbest

    def __call__(self, rows: slice, progress: float) -> np.ndarray:
        probability = self.update_velocities(rows, progress)
        return bernoulli(probability, probability.shape, self.rng)

    def update_velocities(self, rows: slice, progress: float) -> np.ndarray:
        """Update the velocities, and return each bit's probability of being 1.

        Batches must come in order. All particles yet to move are computed at once, and again if gbest
        changes.
        """
        settings, swarm = self.settings, self.swarm
        if not rows.start:
            self.v *= settings.inertia[0] + (settings.inertia[-1] - settings.inertia[0]) * progress
            self.rng.random(dtype=np.float32, out=self._personal_term)
            self.rng.random(dtype=np.float32, out=self._r2)
            self._personal_term *= swarm.pbest.view(np.int8) - swarm.x.view(np.int8)
            self._personal_term *= settings.c1
            self._personal_term += self.v
        if not rows.start or self._last_gbest is not swarm.gbest:
            rest, self._last_gbest = slice(rows.start, None), swarm.gbest
            v, probability = self.v[rest], self._probability[rest]
            np.multiply(self._r2[rest], swarm.gbest.view(np.int8) - swarm.x[rest].view(np.int8), out=v)
            v *= settings.c2
            v += self._personal_term[rest]
            v.clip(-settings.max_velocity, settings.max_velocity, out=v)
            probability[:] = TRANSFERS[settings.transfer](v * (1 / (1 + settings.heating * progress)))
            if settings.transfer.startswith("v"):  # that was the probability of a flip
                np.subtract(1, probability, out=probability, where=swarm.x[rest])
        return self._probability[rows]


class BpsoSettings(VelocitySettings):
    learner: Learner = Learner(name="knn")
    objective: Objective = "score"


def bpso(problem: Problem, settings: BpsoSettings, rng: np.random.Generator) -> Selection:
    """Standard binary particle swarm optimisation (Kennedy and Eberhart 1997)."""
    return run_swarm(problem, settings, rng, lambda swarm: VelocityUpdate(swarm, settings, rng))


class PsoSvmSettings(RenSettings, VelocitySettings):
    # These population sizes match the paper's Table 2.
    sizes: ClassVar[dict[float, int]] = {5: 50, 15: 100, 25: 150, 45: 200, inf: 300}

    iterations: Iterations = 300
    max_velocity: Speed = 5
    mutation: Share = 0.1


def pso_svm(problem: Problem, settings: PsoSvmSettings, rng: np.random.Generator) -> Selection:
    """Binary PSO that selects features and tunes an SVM's C and gamma together (Ren et al. 2007)."""
    settings.note_ranges(problem)
    return run_swarm(problem, settings, rng, lambda swarm: VelocityUpdate(swarm, settings, rng))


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
    """Binary PSO with falling inertia, rising temperature and a size penalty that grows with the subset."""
    return run_swarm(problem, settings, rng, lambda swarm: VelocityUpdate(swarm, settings, rng))
