"""SFE: Ahadzadeh et al., IEEE Transactions on Evolutionary Computation 27(6), 2023."""

from math import ceil

import numpy as np

from fsopt.algorithms.initialisation import InitialSampler
from fsopt.algorithms.population import Iterations, IterativeSettings
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Share

_TUNE_EVERY = 5  # iterations between steps that change the hyperparameters, which the paper does not tune
_GENE_STEP = 0.15  # as a share of the range: about one step of the tuning grid


class SfeSettings(IterativeSettings):
    iterations: Iterations = 6000
    first_rate: Share = 0.3
    """The share of all features that a step tries to deselect at the start (UR in the paper)."""
    last_rate: Share = 0.001
    """That share at the last iteration. It changes linearly in between."""


def sfe(problem: Problem, settings: SfeSettings, rng: np.random.Generator) -> Selection:
    """A local search that drops many features at a time, for very wide tables (Ahadzadeh et al. 2023)."""
    (mask,) = InitialSampler(problem, settings.first_population).draw(1, rng)
    schedule, genes = settings.schedule(problem, 1), np.full(problem.n_genes, 0.5)
    fitness = problem.evaluate(mask[None], genes[None])[0]
    for t in schedule:
        if problem.n_genes and t % _TUNE_EVERY == 0:
            new_mask, new_genes = mask, (genes + rng.normal(0, _GENE_STEP, len(genes))).clip(0, 1)
        else:
            rate = settings.first_rate + (settings.last_rate - settings.first_rate) * t / schedule.total
            new_mask, new_genes = _mutate(mask, ceil(rate * len(mask)), problem.constraints, rng), genes
        if (new_fitness := problem.evaluate(new_mask[None], new_genes[None])[0]) >= fitness:
            mask, genes, fitness = new_mask, new_genes, new_fitness
    return problem.best()


def _mutate(mask: np.ndarray, n_draws: int, constraints: Constraints, rng: np.random.Generator) -> np.ndarray:
    """Deselect features drawn with replacement. If too few would be left, select one more instead."""
    free = constraints.is_head & ~constraints.keep  # a bundle follows its first feature
    changed, removable = mask.copy(), (mask & free).nonzero()[0]
    if len(removable):
        changed[removable[rng.integers(len(removable), size=n_draws)]] = False
        size = np.count_nonzero(changed := constraints.follow_heads(changed))
        if size >= constraints.smallest and size > np.count_nonzero(constraints.keep):
            return changed
    changed, absent = mask.copy(), (~mask & free).nonzero()[0]
    full = np.count_nonzero(mask) == constraints.largest
    if len(absent) and (len(removable) or not full):
        changed[absent[rng.integers(len(absent))]] = True
        if full:
            changed[removable[rng.integers(len(removable))]] = False
    return changed if constraints.by_size_alone else constraints.repair(changed[None], rng, ~mask)[0]
