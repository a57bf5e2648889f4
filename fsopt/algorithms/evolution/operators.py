"""What the evolutionary searches share: breeding, and survival by Pareto rank."""

from math import inf

import numpy as np

from fsopt.algorithms.population import Encoding, chance
from fsopt.scoring.pareto import pareto_fronts


def bred(
    encoding: Encoding, parents: np.ndarray, swap: np.ndarray, pc: float, pm: float, rng: np.random.Generator
) -> np.ndarray:
    """Allowed children of the first half of the parents with the second.

    With probability `pc` a pair trades the bits of its row of `swap`. Each bit then flips with `pm`.
    """
    children, pairs = parents.copy(), len(swap)
    first, second = children[:pairs], children[pairs : 2 * pairs]
    change = (first ^ second) & swap & chance(pc, (pairs, 1), rng)
    first ^= change
    second ^= change
    mutants = children ^ chance(pm, children.shape, rng)
    encoding.repair(mutants, children, rng)
    return mutants


class Survivors:
    """The `size` best candidates so far, by Pareto front and then crowding distance; the best first."""

    def __init__(self, encoding: Encoding, size: int, *, distinct: bool = False) -> None:
        """With `distinct`, only the newest of the candidates with one score and cost can survive."""
        self.encoding, self.size, self.distinct = encoding, size, distinct
        self.x, self.scores = np.empty((0, encoding.length), bool), np.empty(0)

    def admit(self, children: np.ndarray) -> None:
        """Score the children, and let them compete with the others."""
        scored = self.encoding.problem.assess(*self.encoding.decode(children)).score
        x, scores = np.vstack([children, self.x]), np.concatenate([scored, self.scores])
        costs = self.encoding.problem.constraints.cost(x[:, self.encoding.start :])
        if self.distinct:
            newest = np.unique(np.column_stack([scores, costs]), axis=0, return_index=True)[1]
            x, scores, costs = x[newest], scores[newest], costs[newest]
        fronts = pareto_fronts(scores, costs)
        order = np.lexsort((-crowding(scores, costs, fronts), fronts))[: self.size]
        self.x, self.scores = x[order], scores[order]

    def parents(self, rng: np.random.Generator) -> np.ndarray:
        """The winners of `size` tournaments of two."""
        return self.x[rng.integers(len(self.x), size=(2, self.size)).min(axis=0)]


def crowding(scores: np.ndarray, costs: np.ndarray, fronts: np.ndarray) -> np.ndarray:
    """The distance between each candidate's two neighbours on its front; infinite at the ends."""
    order = np.lexsort((costs, fronts))
    points = np.stack([costs, np.where(scores > -inf, scores, 0)], axis=1)[order]
    front = fronts[order]
    spans = points[front.searchsorted(front, "right") - 1] - points[front.searchsorted(front)]
    inner = (front[2:] == front[:-2]).nonzero()[0] + 1
    distances = np.full(len(scores), inf)
    distances[order[inner]] = ((points[inner + 1] - points[inner - 1]) / spans[inner]).sum(axis=1)
    return distances
