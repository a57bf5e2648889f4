"""Genetic algorithms: GA-SVM, and NSGA-II for the trade-off between score and size."""

from math import ceil, inf
from typing import Any

import numpy as np
from pydantic import Field

from fsopt.algorithms.population import Encoding, Iterations, PopulationSettings, Size, chance
from fsopt.algorithms.ren2007 import RenSettings
from fsopt.scoring.pareto import pareto_fronts
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Share

_MAX_NAMES = 50_000  # in a saved front


class GaSvmSettings(RenSettings):
    swarm_size: Size = 500
    iterations: Iterations = 600
    crossover_rate: Share = 0.7
    """The chance that a pair of parents is crossed."""
    mutation_rate: Share = 0.02
    """The chance that a child's bit flips."""
    elitism: Share = 0.1
    """The share of each generation, the best ones, that replace the worst children."""


def ga_svm(problem: Problem, settings: GaSvmSettings, rng: np.random.Generator) -> Selection:
    """A genetic algorithm that picks the features and an SVM's C and gamma together (Huang and Wang 2006)."""
    settings.note_ranges(problem)
    size, encoding = settings.size(problem), Encoding(problem, settings.gene_bits)
    schedule, x = settings.schedule(problem, size), encoding.sample(size, rng)
    merit, n_elite = encoding.merit(x), ceil(settings.elitism * size)
    for _ in schedule:
        parents = x[_roulette(merit.real, rng)]
        cuts = rng.integers(encoding.length + 1, size=(2, size // 2, 1), dtype=np.int32)
        positions = np.arange(encoding.length, dtype=np.int32)
        children = _crossed(
            parents, (positions < cuts[0]) ^ (positions < cuts[1]), settings.crossover_rate, rng
        )
        mutants = children ^ chance(settings.mutation_rate, x.shape, rng)
        encoding.repair(mutants, children, rng)
        scored = encoding.merit(mutants)
        elite, worst = merit.argsort(kind="stable")[::-1][:n_elite], scored.argsort(kind="stable")[:n_elite]
        mutants[worst], scored[worst] = x[elite], merit[elite]
        x, merit = mutants, scored
    return problem.best()


def _roulette(fitness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws in proportion to fitness, counted from the lowest if any is negative."""
    scored = fitness > -inf
    weights = np.where(scored, fitness - fitness.min(initial=0, where=scored), 0)
    return rng.choice(len(fitness), len(fitness), p=weights / weights.sum() if weights.any() else None)


def _crossed(parents: np.ndarray, swap: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """The children of the first half of the parents with the second. `swap` is (pairs, bits)."""
    children, pairs = parents.copy(), len(swap)
    first, second = children[:pairs], children[pairs : 2 * pairs]
    change = (first ^ second) & swap & chance(rate, (pairs, 1), rng)
    first ^= change
    second ^= change
    return children


class Nsga2Settings(PopulationSettings):
    crossover_rate: Share = 0.9
    """The chance that a pair of parents is crossed."""
    mutation_flips: float = Field(1, gt=0)
    """Bits that a mutation flips, on average."""


def nsga2(problem: Problem, settings: Nsga2Settings, rng: np.random.Generator) -> Selection:
    """Evolves the Pareto front of score against size (Deb et al. 2002); the objective picks one point."""
    size, encoding = settings.size(problem), Encoding(problem, settings.gene_bits)
    schedule, x = settings.schedule(problem, size), encoding.sample(size, rng)
    shares = rng.random((size, 1)) * problem.constraints.largest / problem.n_features  # all along the front
    x[:, encoding.start :] = problem.repair(chance(shares, (size, problem.n_features), rng), rng)

    def survivors(x: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The candidates that go on, the best first, with their scores and fronts."""
        sizes = x[:, encoding.start :].sum(axis=1)
        fronts = pareto_fronts(scores, sizes)
        order = np.lexsort((-crowding(scores, sizes, fronts), fronts))[:size]
        return x[order], scores[order], fronts[order]

    x, scores, fronts = survivors(x, problem.assess(*encoding.decode(x)).score)
    for _ in schedule:
        parents = x[rng.integers(size, size=(2, size)).min(axis=0)]  # tournaments of two
        children = _crossed(
            parents, chance(0.5, (size // 2, encoding.length), rng), settings.crossover_rate, rng
        )
        mutants = children ^ chance(settings.mutation_flips / encoding.length, x.shape, rng)
        encoding.repair(mutants, children, rng)
        scored = problem.assess(*encoding.decode(mutants)).score
        x, scores, fronts = survivors(np.vstack([mutants, x]), np.concatenate([scored, scores]))
    first = (fronts == 0) & (scores > -inf)
    return problem.best(front=_described(problem, *encoding.decode(x[first]), scores[first]))


def crowding(scores: np.ndarray, sizes: np.ndarray, fronts: np.ndarray) -> np.ndarray:
    """The distance between each candidate's two neighbours on its front; infinite at the ends."""
    order = np.lexsort((sizes, fronts))
    points = np.stack([sizes, np.where(scores > -inf, scores, 0)], axis=1)[order]
    front = fronts[order]
    spans = points[front.searchsorted(front, "right") - 1] - points[front.searchsorted(front)]
    inner = (front[2:] == front[:-2]).nonzero()[0] + 1
    distances = np.full(len(scores), inf)
    distances[order[inner]] = ((points[inner + 1] - points[inner - 1]) / spans[inner]).sum(axis=1)
    return distances


def _described(
    problem: Problem, masks: np.ndarray, genes: np.ndarray | None, scores: np.ndarray
) -> list[dict[str, Any]]:
    """The front as plain values, the smallest subset first; thinned if it would take too many names."""
    sizes = masks.sum(axis=1)
    return [
        {
            "size": int(sizes[i]),
            "score": float(scores[i]),
            "features": [problem.data.names[j] for j in masks[i].nonzero()[0]],
            "params": problem.params(Selection(masks[i], None if genes is None else genes[i])),
        }
        for i in sizes.argsort()[:: 1 + sizes.sum() // _MAX_NAMES]
    ]
