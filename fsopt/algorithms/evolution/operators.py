"""Genetic operators: crossover, bit-flip mutation, binary tournament and rank-and-crowding survival."""

from math import inf

import numpy as np

from fsopt.algorithms.population import BinaryEncoding, bernoulli
from fsopt.scoring.pareto import pareto_fronts


def crossover(parents: np.ndarray, mask: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Mate the first half of `parents` with the second.

    With probability `rate`, a pair exchanges the bits set in its row of `mask`, which thus decides the kind
    of crossover (uniform, two-point).
    """
    offspring, n_pairs = parents.copy(), len(mask)
    first, second = offspring[:n_pairs], offspring[n_pairs : 2 * n_pairs]
    change = (first ^ second) & mask & bernoulli(rate, (n_pairs, 1), rng)
    first ^= change
    second ^= change
    return offspring


def mutate(encoding: BinaryEncoding, x: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Flip each bit with probability `rate`, and repair the result."""
    mutants = x ^ bernoulli(rate, x.shape, rng)
    encoding.repair(mutants, x, rng)
    return mutants


class ParetoPopulation:
    """The `size` best candidates so far, sorted by non-dominated rank and then by crowding distance."""

    def __init__(self, encoding: BinaryEncoding, size: int, *, distinct: bool = False) -> None:
        """With `distinct`, only the oldest of the candidates with equal score and cost can survive."""
        self.encoding, self.size, self.distinct = encoding, size, distinct
        self.x, self.scores = np.empty((0, encoding.length), bool), np.empty(0)

    def add_offspring(self, offspring: np.ndarray) -> None:
        """Evaluate the offspring, merge them into the population, and keep the best `size`."""
        new_scores = self.encoding.problem.assess(*self.encoding.decode(offspring)).score
        x, scores = np.vstack([self.x, offspring]), np.concatenate([self.scores, new_scores])
        costs = self.encoding.problem.constraints.cost(x[:, self.encoding.mask_start :])
        if self.distinct:
            oldest = np.unique(np.column_stack([scores, costs]), axis=0, return_index=True)[1]
            x, scores, costs = x[oldest], scores[oldest], costs[oldest]
        else:  # a child displaces its equal, so that the search can cross a plateau
            x, scores, costs = (np.roll(part, len(offspring), axis=0) for part in (x, scores, costs))
        fronts = pareto_fronts(scores, costs)
        order = np.lexsort((-crowding_distance(scores, costs, fronts), fronts))[: self.size]
        self.x, self.scores = x[order], scores[order]

    def binary_tournament(self, rng: np.random.Generator) -> np.ndarray:
        """Select `size` parents by binary tournament. The population is sorted, so the lower index wins."""
        return self.x[rng.integers(len(self.x), size=(2, self.size)).min(axis=0)]


def crowding_distance(scores: np.ndarray, costs: np.ndarray, fronts: np.ndarray) -> np.ndarray:
    """NSGA-II's crowding distance: between a candidate's two neighbours on its front; inf at the ends."""
    order = np.lexsort((costs, fronts))
    points = np.stack([costs, np.where(scores > -inf, scores, 0)], axis=1)[order]
    front = fronts[order]
    spans = points[front.searchsorted(front, "right") - 1] - points[front.searchsorted(front)]
    inner = (front[2:] == front[:-2]).nonzero()[0] + 1
    distances = np.full(len(scores), inf)
    distances[order[inner]] = ((points[inner + 1] - points[inner - 1]) / spans[inner]).sum(axis=1)
    return distances
