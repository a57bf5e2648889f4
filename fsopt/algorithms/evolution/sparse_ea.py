"""SparseEA: Tian, Zhang, Wang and Jin, IEEE Transactions on Evolutionary Computation 24(2), 2020."""

import numpy as np

from fsopt.algorithms.evolution.operators import ParetoPopulation
from fsopt.algorithms.initialisation import InitialRule
from fsopt.algorithms.population import BinaryEncoding, PopulationSettings, bernoulli
from fsopt.scoring.constraints import subset_sizes
from fsopt.scoring.problem import Problem, Selection


class SparseEaSettings(PopulationSettings):
    first_population: InitialRule = "ranked"


def sparse_ea(problem: Problem, settings: SparseEaSettings, rng: np.random.Generator) -> Selection:
    """Evolves the Pareto front of score against size, guided by single-feature scores (Tian et al. 2020)."""
    encoding = BinaryEncoding(problem, settings.gene_bits, settings.first_population)
    size, start = settings.size(problem), encoding.mask_start
    single_fitness = encoding.sampler.single_fitness(rng)
    schedule, population = settings.schedule(problem, size), ParetoPopulation(encoding, size, distinct=True)
    population.add_offspring(encoding.sample(size, rng))
    if settings.first_population == "ranked":  # in the paper, single features join the population
        best = np.argsort(-single_fitness, kind="stable")[:size]
        singles = problem.constraints.complete_bundles(best[:, None] == np.arange(problem.n_features))
        genes = bernoulli(0.5, (len(best), start), rng)
        population.add_offspring(np.hstack([genes, problem.repair(singles, rng)]))
    free = problem.constraints.is_head & ~problem.constraints.keep
    for _ in schedule:
        mothers, fathers = population.binary_tournament(rng), population.binary_tournament(rng)
        offspring = mothers.copy()
        masks = offspring[:, start:]
        _flip_one(masks, (masks ^ fathers[:, start:]) & free, single_fitness, rng)  # crossover
        _flip_one(masks, free, single_fitness, rng)  # mutation
        if start:  # the paper's real variables, which here are the learner's hyperparameters
            np.copyto(offspring[:, :start], fathers[:, :start], where=bernoulli(0.5, (size, start), rng))
            offspring[:, :start] ^= bernoulli(1 / start, (size, start), rng)
        encoding.repair(offspring, mothers, rng)
        population.add_offspring(offspring)
    return problem.best()


def _flip_one(masks: np.ndarray, options: np.ndarray, fitness: np.ndarray, rng: np.random.Generator) -> None:
    """Flip one bit of each mask in place, chosen from `options` by binary tournament on `fitness`.

    With equal probability, the better of two unselected features is added or the worse of two is removed.
    """
    adding = bernoulli(0.5, (len(masks),), rng)
    options = options & (masks != adding[:, None])
    counts, cells = subset_sizes(options), np.flatnonzero(options)
    rows = counts.nonzero()[0]
    starts = (counts.cumsum() - counts)[rows]
    a, b = cells[starts + rng.integers(counts[rows], size=(2, len(rows)))] % masks.shape[1]
    masks[rows, np.where((fitness[a] > fitness[b]) == adding[rows], a, b)] = adding[rows]
