"""The swarm of Wang and Chen's patent, reconstructed from its prose."""

from collections import deque
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fsopt.algorithms.filters.relieff import relieff
from fsopt.algorithms.population import chance
from fsopt.algorithms.swarm.flight import Move, Swarm, fly
from fsopt.algorithms.swarm.pso import BpsoSettings, Velocities
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import AnyCase, Share


class ConfidenceSettings(BpsoSettings):
    alpha: Share = 0.5
    """The weight of ReliefF in a feature's confidence; the rest comes from the swarm's recent bests."""
    memory: int = Field(10, ge=1, le=1000)
    """How many of those bests count."""
    neighbors: int = Field(10, ge=1, le=1000)
    """ReliefF's nearest hits and misses."""
    samples: int | None = Field(None, ge=1)
    """Rows that ReliefF samples. Unset: all."""
    rule: Annotated[Literal["shift", "product"], AnyCase] = "shift"
    """A bit is 1 with probability sigmoid(v) + confidence - 0.5 (shift), or sigmoid(v) * confidence."""


def confidence_pso(problem: Problem, settings: ConfidenceSettings, rng: np.random.Generator) -> Selection:
    """A swarm steered towards features that ReliefF and its own recent bests trust (Wang and Chen)."""
    weights = relieff(
        problem.data, rng, neighbors=settings.neighbors, samples=settings.samples, distance="euclidean"
    )
    weights = (weights - weights.min()) / np.ptp(weights) if np.ptp(weights) else np.ones_like(weights)

    def rule(swarm: Swarm) -> Move:
        velocities, start = Velocities(swarm, settings, rng), swarm.x.shape[1] - problem.n_features
        recent: deque[np.ndarray] = deque(maxlen=settings.memory)
        confidence = np.empty(problem.n_features, np.float32)

        def move(rows: slice, progress: float) -> np.ndarray:
            if not recent or recent[-1] is not swarm.gbest:
                recent.append(swarm.gbest)
                shares = np.mean(recent, axis=0)[start:]
                confidence[:] = settings.alpha * weights + (1 - settings.alpha) * shares
            probability = velocities.accelerate(rows, progress)
            if settings.rule == "product":
                probability[:, start:] *= confidence
            else:
                probability[:, start:] += confidence - 0.5
            return chance(probability, probability.shape, rng)

        return move

    return fly(problem, settings, rng, rule)
