"""Forward selection and backward elimination, plain or floating (Pudil, Novovičová and Kittler 1994)."""

from dataclasses import replace
from math import ceil, inf

import numpy as np

from fsopt.algorithms.population import Patience
from fsopt.algorithms.scan import Scan, tuned_best
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings

MAX_BACKWARD = 1000  # features; half a million candidates


class SequentialSettings(Settings):
    floating: bool = False
    """After each step, undo earlier ones while that gives the best subset yet of its size."""
    patience: Patience = None
    """Stop after this many steps without gain. With max_evaluations, only if you set it."""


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
    """Adds the feature that helps most, again and again, and keeps the best subset on the way."""
    return _walk(problem, settings, rng, adding=True)


def backward(problem: Problem, settings: BackwardSettings, rng: np.random.Generator) -> Selection:
    """Removes the feature that is missed least, again and again, and keeps the best subset on the way."""
    return _walk(problem, settings, rng, adding=False)


def _walk(
    problem: Problem, settings: SequentialSettings, rng: np.random.Generator, adding: bool
) -> Selection:
    constraints, keep = problem.constraints, problem.constraints.keep
    # The way to an allowed subset leads through others.
    on_the_way = (
        replace(constraints, smallest=1)
        if adding
        else replace(constraints, largest=problem.n_features, max_cost=inf)
    )
    scan = Scan(problem.narrow(np.ones_like(keep), on_the_way)[0])
    mask = keep.copy() if adding else keep | constraints.additions(keep)
    patience, stalled, tuned_at = settings.patience or inf, 0, mask.sum()
    best_at = np.full(problem.n_features + 1, -inf)  # by size
    if mask.any():
        scan.retune(mask)
        best_at[mask.sum()] = scan.evaluate(mask[None])[0]
    while len(options := _steps(constraints, mask, adding)) and stalled < patience and scan.remaining > 0:
        before, gap = problem.best_fitness, _gap(constraints, mask, adding)
        stride = _stride(gap, len(options), scan.remaining)
        fitness = scan.flip_each(mask, options, rng)
        moved = options[np.argsort(-fitness, kind="stable")[:stride]]
        mask[moved] = adding
        mask = constraints.led(mask)
        size = int(mask.sum())
        best_at[size] = max(best_at[size], fitness.max() if stride == 1 else scan.evaluate(mask[None])[0])
        while settings.floating and stride == 1:
            options = np.setdiff1d(((mask == adding) & ~keep & constraints.leads).nonzero()[0], moved)
            fitness = scan.flip_each(mask, options, rng)
            sizes = mask.sum() + (-1 if adding else 1) * constraints.bundle_sizes[options]
            if not (records := fitness > best_at[sizes]).any():
                break
            undone = np.where(records, fitness, -inf).argmax()
            mask[options[undone]], best_at[sizes[undone]] = not adding, fitness[undone]
            mask = constraints.led(mask)
        if not tuned_at / 2 < size < tuned_at * 2:
            scan.retune(mask)
            tuned_at = size
        stalled = 0 if problem.best_fitness > before or gap > 0 else stalled + 1
    if len(options) and scan.remaining <= 0:
        problem.notes.append(f"max_evaluations ended the {'forward' if adding else 'backward'} search early.")
    if problem.best_fitness == -inf:
        return Selection(problem.repair(mask[None], rng)[0])
    return tuned_best(problem)


def _steps(constraints: Constraints, mask: np.ndarray, adding: bool) -> np.ndarray:
    """The features that the walk can move next. The first feature of a bundle stands for it."""
    spare = mask & ~constraints.keep & (mask.sum() - constraints.bundle_sizes >= constraints.smallest)
    return ((constraints.additions(mask) if adding else spare) & constraints.leads).nonzero()[0]


def _gap(constraints: Constraints, mask: np.ndarray, adding: bool) -> int:
    """About how many features the walk must still move to reach an allowed subset."""
    size, cost = int(mask.sum()), constraints.cost(mask[None])[0]
    if adding:
        return constraints.smallest - size
    affordable = int(size * constraints.max_cost / cost) if cost > constraints.purse else size
    return size - min(constraints.largest, affordable)


def _stride(gap: int, options: int, budget: float) -> int:
    """Features to move at once: one, unless the budget would end `gap` steps short of an allowed size."""
    cost = gap * (options - (gap - 1) / 2)
    return 1 if gap < 2 or cost <= budget else min(gap, ceil(2 * cost / budget))
