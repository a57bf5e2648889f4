"""NSGA-II: Deb, Pratap, Agarwal and Meyarivan, IEEE Transactions on Evolutionary Computation 6(2), 2002."""

from typing import Any

import numpy as np
from pydantic import Field

from fsopt.algorithms.evolution.operators import ParetoPopulation, crossover, mutate
from fsopt.algorithms.initialisation import InitialRule
from fsopt.algorithms.population import PopulationSettings, bernoulli
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Share

_MAX_NAMES = 50_000  # feature names in a saved front


class Nsga2Settings(PopulationSettings):
    first_population: InitialRule = "spread"
    crossover_rate: Share = 0.9
    """The probability of uniform crossover for each pair of parents."""
    mutation_flips: float = Field(1, gt=0)
    """The mean number of bits that a mutation flips."""


def nsga2(problem: Problem, settings: Nsga2Settings, rng: np.random.Generator) -> Selection:
    """NSGA-II: evolves the Pareto front of score against size (Deb et al. 2002); `objective` picks one."""
    encoding, x, schedule = settings.initialise(problem, rng)
    size = len(x)
    population, mutation_rate = ParetoPopulation(encoding, size), settings.mutation_flips / encoding.length
    population.add_offspring(x)
    for _ in schedule:
        parents = population.binary_tournament(rng)
        crossover_mask = bernoulli(0.5, (size // 2, encoding.length), rng)
        offspring = crossover(parents, crossover_mask, settings.crossover_rate, rng)
        population.add_offspring(mutate(encoding, offspring, mutation_rate, rng))
    return problem.best(front=_front_as_json(problem))


def _front_as_json(problem: Problem) -> list[dict[str, Any]]:
    """The Pareto front as JSON values, cheapest subset first, thinned to about `_MAX_NAMES` names."""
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
