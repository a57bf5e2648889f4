"""Baselines to compare a search with: all features, random search and exhaustive search."""

from collections.abc import Iterator
from itertools import combinations, islice
from math import comb

import numpy as np

from fsopt.algorithms.fixed_params import BATCH_CELLS
from fsopt.algorithms.population import PopulationSettings
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings

MAX_SUBSETS = 2**20
MAX_TUNED_SUBSETS = 2**15


class AllFeaturesSettings(Settings):
    def check(self, data: Dataset) -> None:
        super().check(data)
        available, constraints = self.constraints(data)
        if constraints.exceeds_limits(np.ones((1, available.sum()), dtype=bool))[0]:
            limit = "max_features" if constraints.largest < available.sum() else "max_cost"
            raise InputError(
                f"all_features keeps all {available.sum()} features of {data.name}, but {limit} is "
                f"{getattr(self, limit):g}. Set {limit} in the other algorithms' entries only."
            )


def all_features(problem: Problem, settings: AllFeaturesSettings, rng: np.random.Generator) -> Selection:
    """Keeps all features. With `tune`, the learner is still tuned on the inner folds."""
    mask = np.ones(problem.n_features, dtype=bool)
    tunes_itself = problem.validation is not None and problem.validation.tunes_itself
    if not (problem.n_genes or tunes_itself):  # otherwise the driver scores it when it tunes the learner
        problem.evaluate(mask[None])
    return Selection(mask)


def random(problem: Problem, settings: PopulationSettings, rng: np.random.Generator) -> Selection:
    """Random search: the best of as many random subsets as a swarm would evaluate."""
    encoding, x, schedule = settings.initialise(problem, rng)
    encoding.evaluate(x)
    for _ in schedule:
        encoding.evaluate(encoding.sample(len(x), rng))
    return problem.best()


class ExhaustiveSettings(Settings):
    def check(self, data: Dataset) -> None:
        super().check(data)
        _count_subsets(self.constraints(data)[1], bool(self.ranges(data, self.recipe(data))), data.name)


def exhaustive(problem: Problem, settings: ExhaustiveSettings, rng: np.random.Generator) -> Selection:
    """Scores every allowed subset, smallest first. With `tune`, it runs a grid search for each."""
    total, tried = _count_subsets(problem.constraints, problem.n_genes > 0, problem.data.name), 0
    batch = 1 if problem.n_genes else max(1, min(1024, BATCH_CELLS // problem.n_features))
    if not problem.constraints.by_size_alone:
        total = sum(map(len, _allowed_masks(problem.constraints, max(1, BATCH_CELLS // problem.n_features))))
    for masks in _allowed_masks(problem.constraints, batch):
        tried += int(min(len(masks), problem.remaining))
        if problem.n_genes:
            problem.tune(masks[0])
        else:
            problem.evaluate(masks)
        if problem.exhausted:
            break
    if tried < total:
        problem.notes.append(
            f"The exhaustive search reached max_evaluations after {tried:,} of {total:,} subsets."
        )
    return problem.best(subsets=total, complete=tried == total)


def _count_subsets(constraints: Constraints, tuned: bool, name: str) -> int:
    """The number of subsets to enumerate, including any above `max_cost`. Raises InputError if too many."""
    total, limit = 0, MAX_TUNED_SUBSETS if tuned else MAX_SUBSETS
    for options, count in _bundle_choices(constraints):
        total += comb(len(options), count)
        if total > limit:
            raise InputError(
                f"exhaustive tries at most {limit:,} subsets{' with `tune`' if tuned else ''}, and the "
                f"{len(constraints.keep):,} features of {name} have more. Lower max_features, put a filter "
                "before it with `chain`, or use `forward`."
            )
    return total


def _bundle_choices(constraints: Constraints) -> Iterator[tuple[np.ndarray, int]]:
    """For each feasible number of bundles to add to `keep`, yield the bundles to choose from and that number.

    A bundle is represented by its first feature.
    """
    keep = constraints.keep
    leaders = (constraints.additions(keep) & constraints.is_head).nonzero()[0]
    sizes, costs = np.sort(constraints.bundle_sizes[leaders]), constraints.bundle_costs[leaders]
    fewest, most, cheapest = (np.append(0, part.cumsum()) for part in (sizes, sizes[::-1], np.sort(costs)))
    cost_left = constraints.cost_limit - constraints.cost(keep[None])[0]
    size_fits = (keep.sum() + most >= constraints.smallest) & (keep.sum() + fewest <= constraints.largest)
    for count in (size_fits & (cheapest <= max(cost_left, 0))).nonzero()[0].tolist():
        yield leaders[costs + cheapest[max(count - 1, 0)] <= cost_left], count


def _allowed_masks(constraints: Constraints, batch: int) -> Iterator[np.ndarray]:
    """Yield every allowed mask, in batches of at most `batch`."""
    for options, count in _bundle_choices(constraints):
        added = combinations(options.tolist(), count)
        while columns := list(islice(added, batch)):
            masks = np.tile(constraints.keep, (len(columns), 1))
            np.put_along_axis(masks, np.array(columns, dtype=np.intp), True, axis=1)
            masks = constraints.follow_heads(masks)
            if (allowed := constraints.allows(masks)).any():
                yield masks[allowed]
