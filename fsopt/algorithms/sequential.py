"""Forward selection and backward elimination, plain or floating (Pudil, Novovičová and Kittler 1994)."""

from math import ceil, inf

import numpy as np

from fsopt.algorithms.population import BATCH_CELLS, Patience
from fsopt.algorithms.scan import Scan, tuned_best
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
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
    constraints = problem.constraints
    keep, smallest, largest = constraints.keep, constraints.smallest, constraints.largest
    everything = np.ones(problem.n_features, dtype=bool)
    # The way to an allowed size leads through others.
    scan = Scan(problem.narrow(everything, sizes=(1, largest) if adding else (smallest, len(keep)))[0])
    mask, last_size = (keep.copy(), largest) if adding else (everything.copy(), smallest)
    patience, stalled, tuned_at = settings.patience or inf, 0, mask.sum()
    best_at = np.full(problem.n_features + 1, -inf)  # by size
    if mask.any():
        scan.retune(mask)
        best_at[mask.sum()] = scan.evaluate(mask[None])[0]
    while mask.sum() != last_size and stalled < patience and scan.remaining > 0:
        before, options = problem.best_fitness, ((mask != adding) & ~keep).nonzero()[0]
        gap = int(smallest - mask.sum() if adding else mask.sum() - largest)
        stride = _stride(gap, len(options), scan.remaining)
        fitness = _flip_each(scan, mask, options, rng)
        moved = options[np.argsort(-fitness, kind="stable")[:stride]]
        mask[moved] = adding
        size = int(mask.sum())
        best_at[size] = max(best_at[size], fitness.max() if stride == 1 else scan.evaluate(mask[None])[0])
        while settings.floating and stride == 1:
            options = np.setdiff1d(((mask == adding) & ~keep).nonzero()[0], moved)
            fitness, back = _flip_each(scan, mask, options, rng), mask.sum() + (-1 if adding else 1)
            if not len(options) or fitness.max() <= best_at[back]:
                break
            mask[options[fitness.argmax()]], best_at[back] = not adding, fitness.max()
        if not tuned_at / 2 < size < tuned_at * 2:
            scan.retune(mask)
            tuned_at = size
        stalled = 0 if problem.best_fitness > before or gap > 0 else stalled + 1
    if mask.sum() != last_size and scan.remaining <= 0:
        problem.notes.append(f"max_evaluations ended the {'forward' if adding else 'backward'} search early.")
    if problem.best_fitness == -inf:
        return Selection(problem.repair(mask[None], rng)[0])
    return tuned_best(problem)


def _stride(gap: int, options: int, budget: float) -> int:
    """Features to move at once: one, unless the budget would end `gap` steps short of an allowed size."""
    cost = gap * (options - (gap - 1) / 2)
    return 1 if gap < 2 or cost <= budget else min(gap, ceil(2 * cost / budget))


def _flip_each(scan: Scan, mask: np.ndarray, options: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The fitness of `mask` with each of `options` flipped; with a random few if the budget is short."""
    fitness, tried = np.full(len(options), -inf), np.arange(len(options))
    if len(options) > scan.remaining:
        tried = rng.choice(tried, int(max(scan.remaining, 0)), replace=False)
    batch = max(1, BATCH_CELLS // len(mask))
    for start in range(0, len(tried), batch):
        part = tried[start : start + batch]
        masks = np.tile(mask, (len(part), 1))
        masks[np.arange(len(part)), options[part]] ^= True
        fitness[part] = scan.evaluate(masks)
    return fitness
