"""Binary PSO with feature confidences, reconstructed from the text of Wang and Chen's patent."""

from collections import deque
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fsopt.algorithms.filters.relieff import relieff
from fsopt.algorithms.population import bernoulli
from fsopt.algorithms.swarm.loop import Move, Swarm, run_swarm
from fsopt.algorithms.swarm.pso import BpsoSettings, VelocityUpdate
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import AnyCase, Share


class ConfidenceSettings(BpsoSettings):
    alpha: Share = 0.5
    """The weight of ReliefF in a feature's confidence. The rest is its frequency in recent global bests."""
    memory: int = Field(10, ge=1, le=1000)
    """The number of recent global bests that count towards the confidence."""
    neighbors: int = Field(10, ge=1, le=1000)
    """The number of nearest hits and nearest misses in ReliefF."""
    samples: int | None = Field(None, ge=1)
    """The number of rows that ReliefF samples. Unset: all."""
    rule: Annotated[Literal["shift", "product"], AnyCase] = "shift"
    """A bit is 1 with probability sigmoid(v) + confidence - 0.5 (shift), or sigmoid(v) * confidence."""


def confidence_pso(problem: Problem, settings: ConfidenceSettings, rng: np.random.Generator) -> Selection:
    """Binary PSO biased to features with high ReliefF weights or in recent global bests (Wang and Chen)."""
    neighbors, samples = settings.neighbors, settings.samples
    weights = relieff(problem.data, rng, neighbors=neighbors, samples=samples, distance="euclidean")
    weights = (weights - weights.min()) / np.ptp(weights) if np.ptp(weights) else np.ones_like(weights)

    def rule(swarm: Swarm) -> Move:
        velocities, start = VelocityUpdate(swarm, settings, rng), swarm.x.shape[1] - problem.n_features
        recent: deque[np.ndarray] = deque(maxlen=settings.memory)
        confidence = np.empty(problem.n_features, np.float32)

        def move(rows: slice, progress: float) -> np.ndarray:
            if not recent or recent[-1] is not swarm.gbest:
                recent.append(swarm.gbest)
                frequencies = np.mean(recent, axis=0)[start:]
                confidence[:] = settings.alpha * weights + (1 - settings.alpha) * frequencies
            probability = velocities.update_velocities(rows, progress)
            if settings.rule == "product":
                probability[:, start:] *= confidence
            else:
                probability[:, start:] += confidence - 0.5
            return bernoulli(probability, probability.shape, rng)

        return move

    return run_swarm(problem, settings, rng, rule)
