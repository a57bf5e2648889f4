"""The competitive swarm optimiser (Cheng and Jin 2015), for feature selection (Gu, Cheng and Jin 2018)."""

from math import inf
from typing import ClassVar

import numpy as np

from fsopt.algorithms.continuous import ContinuousEncoding, ContinuousSettings
from fsopt.algorithms.population import Iterations
from fsopt.algorithms.swarm.pso import Factor
from fsopt.scoring.problem import Problem, Selection


class CsoSettings(ContinuousSettings):
    sizes: ClassVar[dict[float, int]] = {inf: 100}

    iterations: Iterations = 200
    phi: Factor = 0.1
    """The social factor: how strongly a loser is attracted to the swarm's mean position."""


def cso(problem: Problem, settings: CsoSettings, rng: np.random.Generator) -> Selection:
    """Competitive swarm: in each pair of particles, the loser follows the winner (Cheng and Jin 2015)."""
    size, encoding = settings.size(problem), ContinuousEncoding(problem, settings, rng)
    x, n_pairs = encoding.sample(size), size // 2
    schedule = settings.schedule(problem, n_pairs)
    v, fitness = np.zeros_like(x), problem.evaluate(*encoding.decode(x, np.arange(size)))
    for _ in schedule:
        a, b = rng.permutation(size)[: 2 * n_pairs].reshape(2, n_pairs)
        winners, losers = np.where(fitness[a] >= fitness[b], (a, b), (b, a))
        r1, r2, r3 = rng.random((3, n_pairs, encoding.length))
        to_winner, to_mean = x[winners] - x[losers], x.mean(axis=0) - x[losers]
        v[losers] = r1 * v[losers] + r2 * to_winner + settings.phi * r3 * to_mean  # equation 6
        x[losers] = (x[losers] + v[losers]).clip(0, 1)  # equation 7
        fitness[losers] = problem.evaluate(*encoding.decode(x[losers], losers))
    return problem.best()
