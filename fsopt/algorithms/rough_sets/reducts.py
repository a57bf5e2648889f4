"""Reducts of neighbourhood rough sets, after Zhang, Wang and Qiu (2011). They need no learner to search."""

import time
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from fsopt.algorithms.rough_sets.bits import pack, unpack
from fsopt.algorithms.rough_sets.exact import HittingSets
from fsopt.algorithms.rough_sets.neighbourhoods import (
    Neighbourhoods,
    cached_rows,
    radii_by_deviation,
    radii_by_range,
)
from fsopt.algorithms.rough_sets.walks import Pheromone, Walk, Walker
from fsopt.algorithms.scan import tuning_budget
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.learners.recipe import Recipe
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import QuickSettings

MAX_ANTS = 100
GAIN_FLOOR = 0.01  # in rows: lets pheromone draw an ant to a feature that gains nothing yet
_FIRST_PHEROMONE = 0.5  # on every edge, as in the paper
_SAVING = 1e-9  # the least that counts as cheaper, beyond any rounding
_SETS_PER_FIND = 32  # of the sets that a find misses, the smallest few prune as well as all


class ReductSettings(QuickSettings):
    def check(self, data: Dataset) -> None:
        if data.task == "regression":
            raise InputError(
                f"rough sets need classes, but the target of {data.name} is a number to predict. "
                "Choose another algorithm, or set `task: classification`."
            )
        super().check(data)

    def search_rows(self, data: Dataset, recipe: Recipe) -> int:
        return self.max_rows or cached_rows(data.n_features)


class GreedySettings(ReductSettings):
    radius: float = Field(0.125, ge=0, le=1)
    """Neighbours differ by at most this share of each feature's range."""

    def radii(self, data: Dataset) -> np.ndarray:
        return radii_by_range(data, self.radius)


class DeviationSettings(ReductSettings):
    n: float = Field(2.0, gt=0)
    """Neighbours differ by at most each feature's standard deviation over n."""
    radius: float | None = Field(None, ge=0, le=1)
    """If set, replaces n: neighbours differ by at most this share of each feature's range."""

    def radii(self, data: Dataset) -> np.ndarray:
        return radii_by_deviation(data, self.n) if self.radius is None else radii_by_range(data, self.radius)


class AntSettings(DeviationSettings):
    swarm_size: PositiveInt | None = None
    """Ants. Unset: one per feature, up to 100."""
    iterations: PositiveInt = 50
    """Times that every ant walks."""
    alpha: float = Field(1.0, ge=0)
    """The exponent of the pheromone."""
    beta: float = Field(0.1, ge=0)
    """The exponent of the gain in dependency."""
    rho: float = Field(0.2, ge=0, lt=1)
    """The share of pheromone that evaporates in an iteration."""
    q: float = Field(1.0, gt=0)
    """A new best reduct adds q over its size to each of its edges."""
    choice: Literal["best", "roulette"] = "best"
    """An ant takes the most attractive feature (best), or draws one by attraction (roulette)."""


class ExactSettings(DeviationSettings):
    time_limit: float = Field(10.0, gt=0)
    """CPU seconds for the proof. When they run out, the best reduct so far is returned as unproven."""


def nrs_greedy(problem: Problem, settings: GreedySettings, rng: np.random.Generator) -> Selection:
    """Forward selection by gain in rough-set dependency, with a fixed radius (FSNMA)."""
    walker = _walker(problem, settings)
    walk = _greedy(problem, walker, tuning_budget(problem))
    return _selection(problem, walker.table, walker.mask(walk.path), rng)


def nrs_aco(problem: Problem, settings: AntSettings, rng: np.random.Generator) -> Selection:
    """An ant colony that looks for a small neighbourhood rough-set reduct."""
    walker, reserved = _walker(problem, settings), tuning_budget(problem)
    best, constraints = walker.start, problem.constraints
    starts = (walker.table.varying & constraints.additions(constraints.keep)).nonzero()[0]
    pheromone = Pheromone(problem.n_features, _FIRST_PHEROMONE)
    colony = settings.swarm_size or min(problem.n_features, MAX_ANTS)
    walked: set[int] = set()

    def choose(start: int, path: list[int], closed: np.ndarray, gains: np.ndarray) -> int:
        if not path:
            return start
        # The logarithm of tau^alpha * SIG^beta. With Gumbel noise, its argmax is a roulette draw.
        attraction = settings.alpha * pheromone.log_levels(path[-1])
        attraction += settings.beta * np.log(np.maximum(gains, GAIN_FLOOR))
        if settings.choice == "roulette":
            attraction += rng.gumbel(size=len(gains))
        attraction[closed] = -np.inf
        return int(attraction.argmax())

    for _ in range(settings.iterations if best.left and len(starts) else 0):
        ants = int(min(colony, problem.remaining - reserved))
        problem.spend(ants)
        before = best
        for start in starts[rng.integers(len(starts), size=ants)].tolist():
            # Evaporation changes no ranking, so until new pheromone is laid a start leads the same way.
            if settings.choice == "roulette" or start not in walked:
                walked.add(start)
                walk = walker.walk(partial(choose, start), below=np.inf if best.left else best.cost)
                best = walk if (walk.left, walk.cost) < (best.left, best.cost) else best
        pheromone.evaporate(settings.rho)
        if best is not before:
            pheromone.reinforce(best.path, settings.q / best.size)
            walked.clear()
        if problem.remaining <= reserved:
            break
    return _selection(problem, walker.table, walker.mask(best.path), rng)


def nrs_exact(problem: Problem, settings: ExactSettings, rng: np.random.Generator) -> Selection:
    """A provably smallest neighbourhood rough-set reduct, by branch and bound under a time limit."""
    walker, reserved = _walker(problem, settings), tuning_budget(problem)
    table, constraints, keep = walker.table, problem.constraints, problem.constraints.keep
    greedy = _greedy(problem, walker, reserved)
    best = walker.mask(greedy.path)
    if not walker.start.left:
        return _selection(problem, table, best, rng, proven=True)

    def money_to_beat(reduct: np.ndarray) -> float:
        """The most that a better reduct may spend besides the kept features."""
        if constraints.prices is None and reduct.sum() <= constraints.smallest:
            return 0
        return constraints.cost(reduct[None])[0] * (1 - _SAVING) - _SAVING - walker.start.cost

    def unmet_by(mask: np.ndarray) -> np.ndarray:
        """The sets that a mask misses, with the first feature of a bundle standing for it."""
        sets = table.unmet(mask)
        if constraints.leaders is None:
            return sets
        return pack(constraints.whole(unpack(sets, len(mask))) & constraints.leads)

    # A reduct meets, for each row and foe, the set of features that tell them apart. Those sets are too many
    # to hold, so the search learns them as it goes: each find is checked against the whole table.
    search = HittingSets(
        unmet_by(keep),
        constraints.additions(keep),
        constraints.largest - walker.start.size,
        constraints.bundle_sizes,
        constraints.bundle_prices,
    )
    search.spend_at_most(constraints.purse - walker.start.cost if greedy.left else money_to_beat(best))
    search.advance(0)  # compiles, off the clock
    deadline = time.thread_time() + settings.time_limit
    while not search.finished and problem.remaining > reserved and time.thread_time() < deadline:
        before = search.nodes
        found = search.advance(problem.remaining - reserved)
        problem.spend(search.nodes - before)
        if found is None:
            continue
        if len(unmet := unmet_by(mask := walker.mask(found))):
            search.add(unmet[np.bitwise_count(unmet).sum(axis=1).argsort(kind="stable")[:_SETS_PER_FIND]])
        else:
            best = mask
            search.spend_at_most(money_to_beat(mask))
    if not search.finished:
        limit = "max_evaluations" if problem.remaining <= reserved else "time_limit"
        problem.notes.append(f"The proof did not finish within `{limit}`: a smaller reduct may exist.")
    proven = search.finished and not table.survey(best).left
    return _selection(problem, table, best, rng, proven=proven)


def _walker(problem: Problem, settings: GreedySettings | DeviationSettings) -> Walker:
    data = problem.data
    return Walker(Neighbourhoods(data.X, data.y, settings.radii(data)), problem.constraints)


def _greedy(problem: Problem, walker: Walker, reserved: int) -> Walk:
    steps = problem.remaining - reserved
    walk = walker.walk(lambda path, closed, gains: int(np.where(closed, -1, gains).argmax()), steps)
    problem.spend(len(walk.path))
    return walk


def _selection(
    problem: Problem, table: Neighbourhoods, mask: np.ndarray, rng: np.random.Generator, **details: Any
) -> Selection:
    """The subset, filled up to `min_features` with the features that do most alone."""
    mask = problem.repair(mask[None], rng, table.survey(np.zeros_like(mask)).gains + table.varying)[0]
    dependency, full = table.dependency(mask), table.full_dependency
    if dependency < full:
        problem.notes.append(
            "The subset is no reduct: within `max_features`, `max_cost` and `max_evaluations`, none was "
            "found with the dependency of all features."
        )
    if full < 0.5:
        problem.notes.append(
            "Most rows have a neighbour of another class even under all features, so a reduct says little. "
            "Narrow the neighbourhoods with a larger `n` or a smaller `radius`."
        )
    return Selection(mask, details={"dependency": dependency, "full_dependency": full, **details})
