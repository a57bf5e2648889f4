"""GA-SVM: Huang and Wang, Expert Systems with Applications 31(2), 2006."""

from math import ceil, inf

import numpy as np

from fsopt.algorithms.evolution.operators import crossover, mutate
from fsopt.algorithms.population import Iterations, Size, argsort_worst_first
from fsopt.algorithms.ren2007 import RenSettings
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Share


class GaSvmSettings(RenSettings):
    swarm_size: Size = 500
    iterations: Iterations = 600
    crossover_rate: Share = 0.7
    """The probability of two-point crossover for each pair of parents."""
    mutation_rate: Share = 0.02
    """The probability that mutation flips each bit of a child."""
    elitism: Share = 0.1
    """The share of each generation, its fittest members, that replaces the worst offspring."""


def ga_svm(problem: Problem, settings: GaSvmSettings, rng: np.random.Generator) -> Selection:
    """A genetic algorithm that selects features and tunes an SVM's C and gamma (Huang and Wang 2006)."""
    settings.note_ranges(problem)
    encoding, x, schedule = settings.initialise(problem, rng)
    size = len(x)
    fitness, costs = encoding.evaluate(x)
    positions, n_elite = np.arange(encoding.length, dtype=np.int32), ceil(settings.elitism * size)
    for _ in schedule:
        elite = argsort_worst_first(fitness, costs)[::-1][:n_elite]
        saved_elite, parents = (x[elite], fitness[elite], costs[elite]), x[_roulette_selection(fitness, rng)]
        cuts = rng.integers(encoding.length + 1, size=(2, size // 2, 1), dtype=np.int32)
        between_cuts = (positions < cuts[0]) ^ (positions < cuts[1])
        offspring = crossover(parents, between_cuts, settings.crossover_rate, rng)
        x = mutate(encoding, offspring, settings.mutation_rate, rng)
        fitness, costs = encoding.evaluate(x)
        worst = argsort_worst_first(fitness, costs)[:n_elite]
        x[worst], fitness[worst], costs[worst] = saved_elite
    return problem.best()


def _roulette_selection(fitness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Roulette-wheel (fitness-proportionate) selection. Fitness is shifted up if any is negative."""
    scored = fitness > -inf
    weights = np.where(scored, fitness - fitness.min(initial=0, where=scored), 0)
    return rng.choice(len(fitness), len(fitness), p=weights / weights.sum() if weights.any() else None)
