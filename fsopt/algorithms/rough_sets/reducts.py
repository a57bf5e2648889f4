"""Rough-set reducts by greedy search, ant colony optimisation (Zhang, Wang and Qiu 2011) or exact search."""

import time
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from fsopt.algorithms.fixed_params import tuning_budget
from fsopt.algorithms.rough_sets.bitsets import pack, unpack
from fsopt.algorithms.rough_sets.construction import Pheromone, Solution, SolutionBuilder
from fsopt.algorithms.rough_sets.hitting_set import HittingSetSearch
from fsopt.algorithms.rough_sets.neighbourhoods import (
    Neighbourhoods,
    cached_rows,
    radii_by_deviation,
    radii_by_range,
)
from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.learners.recipe import Recipe
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings

MAX_ANTS = 100
GAIN_FLOOR = 0.01  # in rows; lets pheromone attract an ant to a feature whose gain is still 0
_INITIAL_PHEROMONE = 0.5  # on every edge, as in the paper
_MIN_SAVING = 1e-9  # a solution must be cheaper by this much, which exceeds any rounding error
_SETS_PER_SOLUTION = 32  # of the sets that a solution misses, the smallest few prune as well as all


class ReductSettings(Settings):
    def check(self, data: Dataset) -> None:
        if data.task == "regression":
            raise InputError(
                f"rough sets need classes, but {data.name} has a regression target. "
                "Choose another algorithm, or set `task: classification`."
            )
        super().check(data)

    def search_rows(self, data: Dataset, recipe: Recipe) -> int:
        return self.max_rows or cached_rows(data.n_features)


class GreedySettings(ReductSettings):
    radius: float = Field(0.125, ge=0, le=1)
    """The neighbourhood radius, as a share of each feature's range."""

    def radii(self, data: Dataset) -> np.ndarray:
        return radii_by_range(data, self.radius)


class DeviationSettings(ReductSettings):
    n: float = Field(2.0, gt=0)
    """The neighbourhood radius is each feature's standard deviation divided by n."""
    radius: float | None = Field(None, ge=0, le=1)
    """The neighbourhood radius, as a share of each feature's range. If set, it replaces n."""

    def radii(self, data: Dataset) -> np.ndarray:
        return radii_by_deviation(data, self.n) if self.radius is None else radii_by_range(data, self.radius)


class AntSettings(DeviationSettings):
    swarm_size: PositiveInt | None = None
    """The number of ants. Unset: one per feature, up to 100."""
    iterations: PositiveInt = 50
    """The number of iterations. In each, every ant builds one subset."""
    alpha: float = Field(1.0, ge=0)
    """The exponent of the pheromone in an ant's transition rule."""
    beta: float = Field(0.1, ge=0)
    """The exponent of the heuristic, the gain in dependency, in an ant's transition rule."""
    rho: float = Field(0.2, ge=0, lt=1)
    """The share of pheromone that evaporates in an iteration."""
    q: float = Field(1.0, gt=0)
    """A new best reduct deposits q divided by its size as pheromone on each of its edges."""
    choice: Literal["best", "roulette"] = "best"
    """An ant takes the most attractive feature (best), or samples in proportion to attraction (roulette)."""


class ExactSettings(DeviationSettings):
    time_limit: float = Field(10.0, gt=0)
    """CPU seconds for the search. After that, the best reduct so far is returned, not proven minimal."""


def nrs_greedy(problem: Problem, settings: GreedySettings, rng: np.random.Generator) -> Selection:
    """Forward selection by gain in rough-set dependency, with a fixed radius (FSNMA)."""
    builder = _make_builder(problem, settings)
    solution = _greedy_solution(problem, builder, tuning_budget(problem))
    return _make_selection(problem, builder.table, builder.mask(solution.path), rng)


def nrs_aco(problem: Problem, settings: AntSettings, rng: np.random.Generator) -> Selection:
    """Ant colony optimisation that searches for a small neighbourhood rough-set reduct."""
    builder, reserved = _make_builder(problem, settings), tuning_budget(problem)
    best, constraints = builder.start, problem.constraints
    starts = (builder.table.varying & constraints.additions(constraints.keep)).nonzero()[0]
    pheromone = Pheromone(problem.n_features, _INITIAL_PHEROMONE)
    colony_size = settings.swarm_size or min(problem.n_features, MAX_ANTS)
    tried_starts: set[int] = set()

    def choose(path: list[int], tabu: np.ndarray, gains: np.ndarray) -> int:
        # The log of tau^alpha * SIG^beta. Adding Gumbel noise makes its argmax a roulette-wheel draw.
        attraction = settings.alpha * pheromone.log_levels(path[-1])
        attraction += settings.beta * np.log(np.maximum(gains, GAIN_FLOOR))
        if settings.choice == "roulette":
            attraction += rng.gumbel(size=len(gains))
        attraction[tabu] = -np.inf
        return int(attraction.argmax())

    for _ in range(settings.iterations if best.n_boundary and len(starts) else 0):
        n_ants = int(min(colony_size, problem.remaining - reserved))
        problem.spend(n_ants)
        before = best
        for start in starts[rng.integers(len(starts), size=n_ants)].tolist():
            # Evaporation keeps the order of the edges, so a start gives the same path until the next deposit.
            if settings.choice == "roulette" or start not in tried_starts:
                tried_starts.add(start)
                bound = np.inf if best.n_boundary else best.cost
                solution = builder.build(choose, [start], below=bound)
                if (solution.n_boundary, solution.cost) < (best.n_boundary, best.cost):
                    best = solution
        pheromone.evaporate(settings.rho)
        if best is not before:
            pheromone.reinforce(best.path, settings.q / best.size)
            tried_starts.clear()
        if problem.remaining <= reserved:
            break
    return _make_selection(problem, builder.table, builder.mask(best.path), rng)


def nrs_exact(problem: Problem, settings: ExactSettings, rng: np.random.Generator) -> Selection:
    """A provably smallest neighbourhood rough-set reduct, by branch and bound under a time limit."""
    builder, reserved = _make_builder(problem, settings), tuning_budget(problem)
    table, constraints, keep = builder.table, problem.constraints, problem.constraints.keep
    greedy = _greedy_solution(problem, builder, reserved)
    best = builder.mask(greedy.path)
    if not builder.start.n_boundary:
        return _make_selection(problem, table, best, rng, proven=True)

    def cost_to_beat(reduct: np.ndarray) -> float:
        """The most that a better reduct may cost, apart from the features of `keep`."""
        if constraints.costs is None and reduct.sum() <= constraints.smallest:
            return 0
        return constraints.cost(reduct[None])[0] * (1 - _MIN_SAVING) - _MIN_SAVING - builder.start.cost

    def missed_by(mask: np.ndarray) -> np.ndarray:
        """The discernibility sets that `mask` misses, with each bundle represented by its first feature."""
        sets = table.missed_sets(mask)
        if constraints.heads is None:
            return sets
        return pack(constraints.complete_bundles(unpack(sets, len(mask))) & constraints.is_head)

    # A reduct is a hitting set of the discernibility sets. There are too many of those to hold, so they are
    # added lazily: each solution is checked against the whole table, and the sets that it misses are added.
    search = HittingSetSearch(
        missed_by(keep),
        constraints.additions(keep),
        constraints.largest - builder.start.size,
        constraints.bundle_sizes,
        constraints.bundle_costs,
    )
    search.limit_cost(
        constraints.cost_limit - builder.start.cost if greedy.n_boundary else cost_to_beat(best)
    )
    search.advance(0)  # compiles the kernels before the clock starts
    deadline = time.thread_time() + settings.time_limit
    while not search.finished and problem.remaining > reserved and time.thread_time() < deadline:
        before = search.nodes
        features = search.advance(problem.remaining - reserved)
        problem.spend(search.nodes - before)
        if features is None:
            continue
        if len(missed := missed_by(mask := builder.mask(features))):
            by_size = np.bitwise_count(missed).sum(axis=1).argsort(kind="stable")
            search.add(missed[by_size[:_SETS_PER_SOLUTION]])
        else:
            best = mask
            search.limit_cost(cost_to_beat(mask))
    if not search.finished:
        limit = "max_evaluations" if problem.remaining <= reserved else "time_limit"
        problem.notes.append(f"The proof did not finish within `{limit}`: a smaller reduct may exist.")
    proven = search.finished and not table.boundary_region(best).n_boundary
    return _make_selection(problem, table, best, rng, proven=proven)


def _make_builder(problem: Problem, settings: GreedySettings | DeviationSettings) -> SolutionBuilder:
    data = problem.data
    return SolutionBuilder(Neighbourhoods(data.X, data.y, settings.radii(data)), problem.constraints)


def _greedy_solution(problem: Problem, builder: SolutionBuilder, reserved: int) -> Solution:
    solution = builder.build(steps=problem.remaining - reserved)
    problem.spend(len(solution.path))
    return solution


def _make_selection(
    problem: Problem, table: Neighbourhoods, mask: np.ndarray, rng: np.random.Generator, **details: Any
) -> Selection:
    """The result, filled up to `min_features` with the features of highest individual dependency."""
    priority = table.boundary_region(np.zeros_like(mask)).gains + table.varying
    mask = problem.repair(mask[None], rng, priority)[0]
    dependency, full = table.dependency(mask), table.full_dependency
    if dependency < full:
        problem.notes.append(
            "The subset is not a reduct: none with the dependency of all features was found within "
            "`max_features`, `max_cost` and `max_evaluations`."
        )
    if full < 0.5:
        problem.notes.append(
            "Most rows have a neighbour of another class even under all features, so a reduct says little. "
            "Narrow the neighbourhoods with a larger `n` or a smaller `radius`."
        )
    return Selection(mask, details={"dependency": dependency, "full_dependency": full, **details})
