"""Sticky binary PSO: Nguyen, Xue, Andreae and Zhang, IEEE Transactions on Cybernetics 51, 2021."""

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import chance
from fsopt.algorithms.swarm.flight import Move, Swarm, SwarmSettings, fly
from fsopt.algorithms.swarm.pso import Factor
from fsopt.scoring.problem import Problem, Selection


class StickySettings(SwarmSettings):
    flips: float = Field(4, gt=0)
    """The weight of stickiness is this over the number of bits, and at most a half."""
    pbest_ratio: Factor = 2
    """The weight of a particle's own best over that of the swarm's."""
    life: float = Field(0.08, gt=0, le=1)
    """The share of the iterations that a flipped bit takes to lose its stickiness."""


def sticky_pso(problem: Problem, settings: StickySettings, rng: np.random.Generator) -> Selection:
    """A swarm whose bits flip, and then stick for a while (Nguyen et al. 2021)."""

    def rule(swarm: Swarm) -> Move:
        i_s = min(settings.flips / swarm.x.shape[1], 0.5)
        i_g = (1 - i_s) / (1 + settings.pbest_ratio)
        i_p, decay = 1 - i_s - i_g, 1 / (settings.life * swarm.iterations)
        stickiness, last = np.ones(swarm.x.shape, np.float32), swarm.x.copy()

        def move(rows: slice, progress: float) -> np.ndarray:
            x = swarm.x[rows]
            np.maximum(stickiness[rows] - decay, x != last[rows], out=stickiness[rows])
            last[rows] = x
            probability = i_s * (1 - stickiness[rows])
            probability += np.float32(i_p) * (swarm.pbest[rows] ^ x)
            probability += np.float32(i_g) * (swarm.gbest ^ x)
            return x ^ chance(probability, x.shape, rng)

        return move

    return fly(problem, settings, rng, rule)
