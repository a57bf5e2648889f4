"""The competitive swarm of Cheng and Jin (2015), as Gu, Cheng and Jin (2018) use it to select features."""

from math import inf
from typing import ClassVar

import numpy as np

from fsopt.algorithms.population import Iterations
from fsopt.algorithms.positions import Positions, PositionSettings
from fsopt.algorithms.swarm.pso import Factor
from fsopt.scoring.problem import Problem, Selection


class CsoSettings(PositionSettings):
    sizes: ClassVar[dict[float, int]] = {inf: 100}

    iterations: Iterations = 200
    phi: Factor = 0.1
    """The pull of the swarm's mean position."""


def cso(problem: Problem, settings: CsoSettings, rng: np.random.Generator) -> Selection:
    """A swarm whose particles meet in pairs, and the loser learns from the winner (Cheng and Jin 2015)."""
    size, positions = settings.size(problem), Positions(problem, settings, rng)
    x, pairs = positions.sample(size), size // 2
    schedule = settings.schedule(problem, pairs)
    v, fitness = np.zeros_like(x), problem.evaluate(*positions.decode(x))
    for _ in schedule:
        a, b = rng.permutation(size)[: 2 * pairs].reshape(2, pairs)
        winners, losers = np.where(fitness[a] >= fitness[b], (a, b), (b, a))
        r1, r2, r3 = rng.random((3, pairs, positions.length))
        to_winner, to_mean = x[winners] - x[losers], x.mean(axis=0) - x[losers]
        v[losers] = r1 * v[losers] + r2 * to_winner + settings.phi * r3 * to_mean  # equation 6
        x[losers] = (x[losers] + v[losers]).clip(0, 1)  # equation 7
        fitness[losers] = problem.evaluate(*positions.decode(x[losers]))
    return problem.best()
