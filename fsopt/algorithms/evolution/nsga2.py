"""NSGA-II: Deb, Pratap, Agarwal and Meyarivan, IEEE Transactions on Evolutionary Computation 6(2), 2002."""

from typing import Any

import numpy as np
from pydantic import Field

from fsopt.algorithms.evolution.operators import Survivors, bred
from fsopt.algorithms.population import PopulationSettings, chance
from fsopt.algorithms.start import Start
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Share

_MAX_NAMES = 50_000  # in a saved front


class Nsga2Settings(PopulationSettings):
    first_population: Start = "spread"
    crossover_rate: Share = 0.9
    """The chance that a pair of parents is crossed."""
    mutation_flips: float = Field(1, gt=0)
    """Bits that a mutation flips, on average."""


def nsga2(problem: Problem, settings: Nsga2Settings, rng: np.random.Generator) -> Selection:
    """Evolves the Pareto front of score against size (Deb et al. 2002); the objective picks one point."""
    encoding, x, schedule = settings.begin(problem, rng)
    size = len(x)
    survivors, mutation = Survivors(encoding, size), settings.mutation_flips / encoding.length
    survivors.admit(x)
    for _ in schedule:
        parents, swap = survivors.parents(rng), chance(0.5, (size // 2, encoding.length), rng)
        survivors.admit(bred(encoding, parents, swap, settings.crossover_rate, mutation, rng))
    return problem.best(front=_described(problem))


def _described(problem: Problem) -> list[dict[str, Any]]:
    """The front as plain values, the cheapest subset first; thinned if it would take too many names."""
    front = problem.front.candidates
    return [
        {
            "size": int(mask.sum()),
            "score": score,
            "features": [problem.data.names[j] for j in mask.nonzero()[0]],
            "params": problem.params(Selection(mask, genes)),
        }
        for mask, genes, score, _ in front[:: 1 + sum(point.mask.sum() for point in front) // _MAX_NAMES]
    ]
