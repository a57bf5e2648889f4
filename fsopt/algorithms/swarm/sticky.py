"""Sticky binary PSO: Nguyen, Xue, Andreae and Zhang, IEEE Transactions on Cybernetics 51, 2021."""

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import bernoulli
from fsopt.algorithms.swarm.loop import Move, Swarm, SwarmSettings, run_swarm
from fsopt.algorithms.swarm.pso import Factor
from fsopt.scoring.problem import Problem, Selection


class StickySettings(SwarmSettings):
    flips: float = Field(4, gt=0)
    """Sets the weight of stickiness, which is this divided by the number of bits, and at most 0.5."""
    pbest_ratio: Factor = 2
    """The weight of a particle's personal best, relative to that of the global best."""
    life: float = Field(0.08, gt=0, le=1)
    """The share of the iterations over which the stickiness of a flipped bit decays to 0."""


def sticky_pso(problem: Problem, settings: StickySettings, rng: np.random.Generator) -> Selection:
    """Sticky binary PSO: a bit that has just flipped is less likely to flip again (Nguyen et al. 2021)."""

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
            return x ^ bernoulli(probability, x.shape, rng)

        return move

    return run_swarm(problem, settings, rng, rule)
