"""Sequential forward and backward selection, plain or floating (Pudil, Novovičová and Kittler 1994)."""

from dataclasses import replace
from math import ceil, inf

import numpy as np

from fsopt.algorithms.fixed_params import FixedParamsScorer, tune_best
from fsopt.algorithms.population import Patience
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings

MAX_BACKWARD = 1000  # features, which take half a million evaluations


class SequentialSettings(Settings):
    floating: bool = False
    """Floating search (SFFS, SBFS): undo earlier steps whenever that gives the best subset of its size."""
    patience: Patience = None
    """Stop after this many steps without improvement. With max_evaluations, it applies only if set."""


class ForwardSettings(SequentialSettings):
    patience: Patience = 10


class BackwardSettings(SequentialSettings):
    def check(self, data: Dataset) -> None:
        super().check(data)
        if (available := self.constraints(data)[0].sum()) > MAX_BACKWARD:
            raise InputError(
                f"backward takes at most {MAX_BACKWARD:,} features, as its work grows with their square; "
                f"{data.name} has {available:,}. Put a filter before it with `chain`, or use `forward`."
            )


def forward(problem: Problem, settings: ForwardSettings, rng: np.random.Generator) -> Selection:
    """Sequential forward selection: adds the best feature at each step, and keeps the best subset seen."""
    return _sequential_search(problem, settings, rng, adding=True)


def backward(problem: Problem, settings: BackwardSettings, rng: np.random.Generator) -> Selection:
    """Backward elimination: removes the least useful feature at each step, and keeps the best subset seen."""
    return _sequential_search(problem, settings, rng, adding=False)


def _sequential_search(
    problem: Problem, settings: SequentialSettings, rng: np.random.Generator, adding: bool
) -> Selection:
    constraints, keep = problem.constraints, problem.constraints.keep
    # Intermediate subsets may be too small (forward), or too large or costly (backward).
    uncapped = replace(constraints, largest=problem.n_features, max_cost=inf)
    relaxed = replace(constraints, smallest=1) if adding else uncapped
    scorer = FixedParamsScorer(problem.subproblem(np.ones_like(keep), relaxed)[0])
    mask = keep.copy() if adding else keep | constraints.additions(keep)
    patience, stalled, tuned_size = settings.patience or inf, 0, mask.sum()
    best_at_size = np.full(problem.n_features + 1, -inf)
    if mask.any():
        scorer.retune(mask)
        best_at_size[mask.sum()] = scorer.evaluate(mask[None])[0]
    while len(options := _moves(constraints, mask, adding)) and stalled < patience and scorer.remaining > 0:
        before, distance = problem.best_fitness, _distance_to_feasible(constraints, mask, adding)
        step = _step_size(distance, len(options), scorer.remaining)
        if adding:
            fitness = scorer.add_each(mask, options, constraints.smallest, rng)
        else:
            fitness = scorer.flip_each(mask, options, rng)
        moved = options[np.argsort(-fitness, kind="stable")[:step]]
        mask[moved] = adding
        mask = constraints.follow_heads(mask)
        size = int(mask.sum())
        reached = fitness.max() if step == 1 else scorer.evaluate(mask[None])[0]
        best_at_size[size] = max(best_at_size[size], reached)
        while settings.floating and step == 1:
            options = np.setdiff1d(((mask == adding) & ~keep & constraints.is_head).nonzero()[0], moved)
            fitness = scorer.flip_each(mask, options, rng)
            sizes = mask.sum() + (-1 if adding else 1) * constraints.bundle_sizes[options]
            if not (improves := fitness > best_at_size[sizes]).any():
                break
            undone = np.where(improves, fitness, -inf).argmax()
            mask[options[undone]], best_at_size[sizes[undone]] = not adding, fitness[undone]
            mask = constraints.follow_heads(mask)
        if not tuned_size / 2 < size < tuned_size * 2:
            scorer.retune(mask)
            tuned_size = size
        stalled = 0 if problem.best_fitness > before or distance > 0 else stalled + 1
    if len(options) and scorer.remaining <= 0:
        problem.notes.append(f"max_evaluations ended the {'forward' if adding else 'backward'} search early.")
    if problem.best_fitness == -inf:
        return Selection(problem.repair(mask[None], rng)[0])
    return tune_best(problem)


def _moves(constraints: Constraints, mask: np.ndarray, adding: bool) -> np.ndarray:
    """The features that can be added or removed next. A bundle is represented by its first feature."""
    removable = mask & ~constraints.keep & (mask.sum() - constraints.bundle_sizes >= constraints.smallest)
    return ((constraints.additions(mask) if adding else removable) & constraints.is_head).nonzero()[0]


def _distance_to_feasible(constraints: Constraints, mask: np.ndarray, adding: bool) -> int:
    """About how many more features must be added or removed before the subset meets the constraints."""
    size, cost = int(mask.sum()), constraints.cost(mask[None])[0]
    if adding:
        return constraints.smallest - size
    affordable = int(size * constraints.max_cost / cost) if cost > constraints.cost_limit else size
    return size - min(constraints.largest, affordable)


def _step_size(distance: int, n_options: int, budget: float) -> int:
    """How many features to move in one step: 1, unless the budget would end before an allowed size."""
    evaluations = distance * (n_options - (distance - 1) / 2)
    return 1 if distance < 2 or evaluations <= budget else min(distance, ceil(2 * evaluations / budget))
