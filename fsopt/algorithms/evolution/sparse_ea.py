"""SparseEA: Tian, Zhang, Wang and Jin, IEEE Transactions on Evolutionary Computation 24(2), 2020."""

import numpy as np

from fsopt.algorithms.evolution.operators import Survivors
from fsopt.algorithms.population import Encoding, PopulationSettings, chance
from fsopt.algorithms.start import FirstPopulation, Start
from fsopt.scoring.constraints import sizes_of
from fsopt.scoring.problem import Problem, Selection


class SparseEaSettings(PopulationSettings):
    first_population: Start = "ranked"


def sparse_ea(problem: Problem, settings: SparseEaSettings, rng: np.random.Generator) -> Selection:
    """Evolves the front of score against size, steered by each feature's score alone (Tian et al. 2020)."""
    size, encoding = settings.size(problem), Encoding(problem, settings.gene_bits)
    first, start = FirstPopulation(problem, settings.first_population, rng), encoding.start
    alone, survivors = first.alone, Survivors(encoding, size, distinct=True)
    schedule = settings.schedule(problem, size)
    survivors.admit(encoding.sample(size, first))
    if settings.first_population == "ranked":  # in the paper the single features compete as well
        best = np.argsort(-alone, kind="stable")[:size]
        singles = problem.constraints.whole(best[:, None] == np.arange(problem.n_features))
        survivors.admit(np.hstack([chance(0.5, (len(best), start), rng), problem.repair(singles, rng)]))
    free = problem.constraints.leads & ~problem.constraints.keep
    for _ in schedule:
        mothers, fathers = survivors.parents(rng), survivors.parents(rng)
        children = mothers.copy()
        masks = children[:, start:]
        _flip_one(masks, (masks ^ fathers[:, start:]) & free, alone, rng)  # crossover
        _flip_one(masks, free, alone, rng)  # mutation
        if start:  # the paper's real variables: here the learner's parameters
            np.copyto(children[:, :start], fathers[:, :start], where=chance(0.5, (size, start), rng))
            children[:, :start] ^= chance(1 / start, (size, start), rng)
        encoding.repair(children, mothers, rng)
        survivors.admit(children)
    return problem.best()


def _flip_one(masks: np.ndarray, options: np.ndarray, alone: np.ndarray, rng: np.random.Generator) -> None:
    """In each mask, at even odds, switch on the better of two random options, or switch off the worse."""
    adding = chance(0.5, (len(masks),), rng)
    options = options & (masks != adding[:, None])
    counts, cells = sizes_of(options), np.flatnonzero(options)
    rows = counts.nonzero()[0]
    starts = (counts.cumsum() - counts)[rows]
    a, b = cells[starts + rng.integers(counts[rows], size=(2, len(rows)))] % masks.shape[1]
    masks[rows, np.where((alone[a] > alone[b]) == adding[rows], a, b)] = adding[rows]
