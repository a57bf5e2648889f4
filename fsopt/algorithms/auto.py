"""fsopt's own method: the evidence orders the features, and the learner picks how many."""

from itertools import product
from math import ceil

import numpy as np
from pydantic import Field

from fsopt.algorithms.rankings import variance
from fsopt.data.dataset import Dataset
from fsopt.learners.recipe import Recipe
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.evidence import order_by_evidence
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings, Tuning

_ROWS = 3000
_LEVELS = 5  # of each tuned parameter
_HOPELESS = 6  # standard errors below the best size, past which no smaller one is tried


class AutoSettings(Settings):
    tune: Tuning = True
    """true, or ranges for the learner's parameters."""
    parsimony: float = Field(2.5, ge=0)
    """Standard errors of the score that going from all features to none is worth. 0 favours the score."""

    def search_rows(self, data: Dataset, recipe: Recipe) -> int:
        return self.max_rows or _ROWS


def auto(problem: Problem, settings: AutoSettings, rng: np.random.Generator) -> Selection:
    """Backward elimination by a kernel model's evidence, stopped where the learner's score starts to fall."""
    constraints = problem.constraints
    useful = constraints.keep | (variance(problem.data, rng) > 0)
    useful = problem.repair(useful[None], rng)[0] if useful.sum() < constraints.smallest else useful
    order = order_by_evidence(problem.data.columns(useful), constraints.keep[useful], rng)
    rank = np.full(problem.n_features, problem.n_features)
    rank[useful.nonzero()[0][order]] = np.arange(len(order))

    sizes = _sizes(len(order), constraints, problem.remaining)
    grid = _grid(problem.n_genes, problem.remaining / len(sizes))
    fitness, error = _descend(problem, [rank < size for size in sizes], grid)
    if np.isnan(fitness).all():
        return problem.best()
    # The luckiest of many noisy scores flatters. Each is averaged with those of similar parameters and,
    # when the parameters are chosen, with those of similar sizes too.
    price = settings.parsimony * error * sizes / problem.n_features
    step = int(np.argmax(_smoothed(fitness, grid).max(axis=1) - price))
    genes = grid[_best_point(fitness, grid, step)]
    return Selection(rank < sizes[step], genes if problem.n_genes else None, {"standard_error": error})


def _sizes(available: int, constraints: Constraints, budget: float) -> np.ndarray:
    """The sizes to try, largest first: every small one, and ever fewer of the large."""
    sizes = [min(available, constraints.largest)]
    while (size := sizes[-1]) > constraints.smallest:
        sizes.append(max(constraints.smallest, min(size - 1, ceil(size * (0.85 if size <= 64 else 0.6)))))
    return np.array(sizes)[np.linspace(0, len(sizes) - 1, int(min(len(sizes), budget))).astype(int)]


def _grid(n_genes: int, budget: float) -> np.ndarray:
    """Evenly spread genes, from the centre outwards; no more than the budget, or than 50."""
    points = np.array(list(product((np.arange(_LEVELS) + 0.5) / _LEVELS, repeat=min(n_genes, 6))))
    points = np.pad(points, ((0, 0), (0, n_genes - points.shape[1])), constant_values=0.5)
    return points[np.argsort(((points - 0.5) ** 2).sum(axis=1).round(9), kind="stable")][
        : int(min(50, budget))
    ]


def _descend(problem: Problem, masks: list[np.ndarray], grid: np.ndarray) -> tuple[np.ndarray, float]:
    """The (masks, grid) fitness, NaN where untried, and the standard error of the best mask's score.

    The first mask tries the whole grid, and each later one the neighbours of the best point so far.
    """
    fitness, near = np.full((len(masks), len(grid)), np.nan), np.arange(len(grid))
    best, error = -np.inf, 0.0
    for step, mask in enumerate(masks):
        result = problem.assess(np.tile(mask, (len(near), 1)), grid[near])
        scored = result.fitness > -np.inf
        if not scored.any():
            continue
        fitness[step, near[scored]] = result.fitness[scored]
        if (top := result.fitness.max()) >= best:
            splits = result.split_scores[scored]
            splits = splits[:, ~np.isnan(splits).any(axis=0)]
            count = splits.shape[1]
            best, error = top, float(np.sqrt(splits.var(axis=1).mean() / (count - 1))) if count > 1 else 0.0
        elif error and top < best - _HOPELESS * error:
            break
        distance = np.abs(grid - grid[_best_point(fitness, grid, step)]).max(axis=1, initial=0)
        near = (distance < 1.5 / _LEVELS).nonzero()[0]
    return fitness, error


def _smoothed(fitness: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Each tried point's fitness, averaged with that of its neighbours on the grid; -inf if untried."""
    closeness = np.exp(-(((grid[:, None] - grid) * _LEVELS) ** 2).sum(axis=2))
    tried = ~np.isnan(fitness)
    return np.where(tried, np.nan_to_num(fitness) @ closeness / (tried @ closeness).clip(1e-300), -np.inf)


def _best_point(fitness: np.ndarray, grid: np.ndarray, step: int) -> int:
    """Of the points tried at `step`, the one that falls least short of the best there and at nearby steps."""
    smoothed = _smoothed(fitness, grid)
    tried = smoothed > -np.inf
    shortfall = np.where(tried, smoothed.max(axis=1, keepdims=True), 0) - np.where(tried, smoothed, 0)
    closeness = np.exp(-((np.arange(len(fitness)) - step) ** 2) / 4.5)
    mean = closeness @ shortfall / (closeness @ tried).clip(1e-300)
    return int(np.where(tried[step], mean.round(12), np.inf).argmin())
