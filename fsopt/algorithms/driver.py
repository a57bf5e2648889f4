"""Runs one algorithm on the rows that it may see."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fsopt.algorithms.registry import Algorithm
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, sample_rows
from fsopt.errors import InputError
from fsopt.hashing import array_digest, seeded
from fsopt.jit import cpu_seconds
from fsopt.scoring.archive import Archive
from fsopt.scoring.blending import Blending
from fsopt.scoring.history import History
from fsopt.scoring.pareto import Candidate, first_front
from fsopt.scoring.problem import Assessment, NoCandidate, Problem, Selection, as_masks, assessment, widen
from fsopt.scoring.settings import Settings
from fsopt.scoring.space import within_rows
from fsopt.scoring.validation import Validation

_NOTABLE_GAP = 0.05  # between a compiled learner's score and scikit-learn's, in the metric's unit
_MAX_FRONT = 100  # points


class Point(NamedTuple):
    """A subset on a search's front."""

    mask: np.ndarray  # over all of the table's features
    params: dict[str, Any]
    score: float
    cost: float | None  # None without `costs`


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished search."""

    mask: np.ndarray  # over all of the table's features
    params: dict[str, Any]  # the tuned parameters
    fitness: float
    score: float  # on the search's own splits, and so optimistic
    front: list[Point]  # the best subset at each cost, where no cheaper one is as good
    evaluations: int
    distinct_evaluations: int
    failed_evaluations: int
    seconds: float  # CPU time of the search, compiling apart
    history: History
    details: Mapping[str, Any]
    notes: tuple[str, ...]


class Posed:
    """The Problem of a table's rows and splits, with what lies behind it."""

    def __init__(
        self, settings: Settings, data: Dataset, splits: list[Split], n_jobs: int | None = None
    ) -> None:
        recipe, rows = settings.recipe(data), data.n_rows
        data, splits = sampled(data, splits, limit := settings.search_rows(data, recipe))
        self.available, constraints = settings.constraints(data)
        data = data.columns(self.available)
        ranges, metric = settings.ranges(data, recipe), settings.find_metric(data)
        self.objective = settings.fitness(constraints, metric.unit(data))
        self.validation = Validation(data, splits, recipe, metric, ranges, n_jobs)
        ranges = within_rows(ranges, min(len(train) for train, _ in self.validation.splits))
        self.archive = Archive(self.validation)
        budget = settings.max_evaluations or inf
        self.problem = Problem(
            data, constraints, self.archive, self.objective, ranges, budget, self.validation
        )
        if rows > limit:
            self.problem.notes.append(
                f"The search used a sample of about {limit:,} rows; `max_rows` sets how many."
            )


def search(
    algorithm: Algorithm,
    settings: Settings,
    data: Dataset,
    splits: list[Split],
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Outcome:
    """Select features of `data`, scoring candidates on `splits` of its rows."""
    run = algorithm.run
    with cpu_seconds() as seconds:
        posed = Posed(settings, data, splits, n_jobs)
        problem, archive = posed.problem, posed.archive
        try:
            selection = run(problem, settings, rng)
        except NoCandidate as error:
            raise _no_score(posed.validation, str(error)) from error
        mask = as_masks(selection.mask)
        if mask.shape != (problem.n_features,) or not problem.constraints.allow(mask[None])[0]:
            raise InputError(
                f"{algorithm.title} chose a subset that breaks the constraints; use problem.repair."
            )
        genes = problem.tune(mask) if selection.genes is None else selection.genes
        selection = replace(selection, mask=mask, genes=genes)
        if posed.validation.recipe.kind.blends and not selection.params:
            selection = replace(selection, params=_blended(posed, selection, tune=settings.tune is True))
    params = problem.params(selection)
    posed.validation.check_most_fit()
    final = _confirmed(posed, mask, params)
    if failed := archive.failed + problem.self_scored.count(-inf):
        problem.notes.append(
            f"Some candidates could not be fitted and got the worst score ({posed.validation.first_error})."
        )
    front = _front(posed, selection, float(final.score[0]))
    return Outcome(
        mask=widen(mask, posed.available),
        params=params,
        fitness=float(final.fitness[0]),
        score=float(final.score[0]),
        front=front,
        evaluations=problem.evaluations,
        distinct_evaluations=archive.distinct + len(problem.self_scored),
        failed_evaluations=failed,
        seconds=seconds[0],
        history=problem.recorder.history(problem.data.names, mask, _by_size(front)),
        details=selection.details,
        notes=tuple(dict.fromkeys(problem.notes)),
    )


def front_scores(settings: Settings, data: Dataset, split: Split, outcome: Outcome) -> list[float]:
    """The score of each point of a search's front on the test side of a split, by its own learner."""
    masks = np.array([point.mask for point in outcome.front])
    used, recipe = np.logical_or.reduce(masks), settings.recipe(data)
    data, splits = sampled(data.columns(used), [split], 2 * settings.search_rows(data, recipe))
    params = {
        name: np.array([point.params.get(name, value) for point in outcome.front])
        for name, value in outcome.params.items()
    }
    validation = Validation(data, splits, recipe, settings.find_metric(data), params)
    return validation(np.ascontiguousarray(masks[:, used]), params)[:, 0].tolist()


def sampled(data: Dataset, splits: list[Split], size: int) -> tuple[Dataset, list[Split]]:
    """About `size` of the rows, and the splits with those only. The same splits give the same sample."""
    if data.n_rows <= size:
        return data, splits
    rows = sample_rows(data, size, seeded(size, array_digest(splits[0][1])))
    position = np.full(data.n_rows, -1)
    position[rows] = np.arange(len(rows))
    moved = ((position[train], position[test]) for train, test in splits)
    return data.rows(rows), [(train[train >= 0], test[test >= 0]) for train, test in moved]


def _blended(posed: Posed, selection: Selection, *, tune: bool) -> dict[str, Any]:
    """The blend's parameters for a subset that was chosen without them."""
    validation = posed.validation.columns(selection.mask)
    blending = Blending(validation, posed.problem.params(selection), tune=tune)
    everything = np.ones((len(validation.splits), validation.data.n_features), bool)
    return blending.fit(everything, thorough=True).params


def _confirmed(posed: Posed, mask: np.ndarray, params: dict[str, Any]) -> Assessment:
    """The chosen subset as scikit-learn scores it: compiled learners only steer.

    The blend keeps its stand-in's score, as fitting it on every split would take longer than the search.
    """
    steering = posed.validation
    values = {name: np.array([value]) for name, value in params.items()}
    check = Validation(steering.data.columns(mask), steering.splits, steering.recipe, steering.metric)
    is_blend = steering.recipe.kind.blends
    score = check if is_blend else check.by_estimator
    final = assessment(score(mask[None, mask], values), mask[None], posed.objective)
    if final.score[0] == -inf:
        raise _no_score(check, "the chosen subset has no score")
    has_scored = posed.archive.distinct or posed.problem.self_scored
    if has_scored and not is_blend and steering.compiled:
        steered = assessment(steering.by_kernel(mask[None], values), mask[None], posed.objective)
        if abs(steered.score[0] - final.score[0]) > _NOTABLE_GAP * steering.metric.unit(steering.data):
            posed.problem.notes.append(
                "The compiled learner that steered the search scores the chosen subset unlike scikit-learn, "
                "whose scores are reported. That happens where many rows are equal, or where an SVM's C is "
                "too large to converge; another learner may choose better."
            )
    return final


def _front(posed: Posed, chosen: Selection, score: float) -> list[Point]:
    """The search's front, thinned if it is long; or the chosen subset, if the search scored none."""
    problem = posed.problem
    found = chosen.front or problem.front.candidates or [Candidate(chosen.mask, chosen.genes, score)]
    spread = np.linspace(0, len(found) - 1, min(len(found), _MAX_FRONT)).astype(int)
    priced = problem.constraints.prices is not None
    return [
        Point(
            widen(mask, posed.available),
            problem.params(Selection(mask, genes, params=params)),
            score,
            float(problem.constraints.cost(mask[None])[0]) if priced else None,
        )
        for mask, genes, score, params in (found[i] for i in spread)
    ]


def _by_size(front: list[Point]) -> list[tuple[int, float]]:
    """The sizes and scores of the points that no smaller one matches."""
    sizes = np.array([point.mask.sum() for point in front])
    scores = np.array([point.score for point in front])
    return [(int(sizes[i]), float(scores[i])) for i in first_front(scores, sizes)]


def _no_score(validation: Validation, problem: str) -> InputError:
    if validation.first_error:
        return InputError(f"The learner could not be fitted: {validation.first_error}")
    return InputError(
        f"{validation.data.name}: {problem}. Check that {validation.metric.name} is defined on "
        "folds this small, and that the algorithm proposes allowed subsets."
    )
