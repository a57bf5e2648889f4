"""Runs one algorithm on the training rows: sets up the problem, searches, and rescores the chosen subset."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fsopt.algorithms import plugin
from fsopt.algorithms.registry import Algorithm
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, sample_rows
from fsopt.errors import InputError
from fsopt.hashing import array_digest, seeded_rng
from fsopt.jit import cpu_seconds
from fsopt.scoring.cache import ScoreCache
from fsopt.scoring.history import History
from fsopt.scoring.pareto import Candidate, first_front
from fsopt.scoring.problem import Assessment, NoCandidate, Problem, Selection, as_masks, assess_scores, widen
from fsopt.scoring.search_space import cap_neighbors
from fsopt.scoring.settings import Settings
from fsopt.scoring.validation import Validation

_SCORE_TOLERANCE = 0.05  # a compiled learner may differ from scikit-learn by this, in the metric's unit
_MAX_FRONT = 100  # points


class Point(NamedTuple):
    """A subset on the Pareto front of score against cost."""

    mask: np.ndarray  # over all of the table's features
    params: dict[str, Any]
    score: float
    cost: float | None  # None without `costs`


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of a search."""

    mask: np.ndarray  # over all of the table's features
    params: dict[str, Any]  # the tuned parameters
    fitness: float
    score: float  # on the splits that guided the search, so it is optimistic
    front: list[Point]  # the Pareto front of score against cost
    evaluations: int
    distinct_evaluations: int
    failed_evaluations: int
    seconds: float  # CPU time of the search, without compilation
    history: History
    details: Mapping[str, Any]
    notes: tuple[str, ...]
    ranking: np.ndarray | None = None  # 1 for the chosen features, then 2, 3 and so on, as in `RFE`
    order: Sequence[int] = ()  # the features from best to worst, if the algorithm ranks them


class ProblemSetup:
    """Builds the `Problem` for a table and its splits, and holds the validation and the cache behind it."""

    def __init__(
        self, settings: Settings, data: Dataset, splits: list[Split], n_jobs: int | None = None
    ) -> None:
        recipe, rows = settings.recipe(data), data.n_rows
        data, splits = subsample(data, splits, limit := settings.search_rows(data, recipe))
        self.available, constraints = settings.constraints(data)
        data = data.columns(self.available)
        ranges, metric = settings.ranges(data, recipe), settings.find_metric(data)
        self.objective = settings.fitness(constraints, metric.unit(data))
        self.validation = Validation(data, splits, recipe, metric, ranges, n_jobs)
        ranges = cap_neighbors(ranges, min(len(train) for train, _ in self.validation.splits))
        self.cache = ScoreCache(self.validation)
        budget = settings.max_evaluations or inf
        self.problem = Problem(data, constraints, self.cache, self.objective, ranges, budget, self.validation)
        plugin.prepare(self.problem, settings)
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
    run, unused_rng = algorithm.run, deepcopy(rng)
    with cpu_seconds() as seconds:
        setup = ProblemSetup(settings, data, splits, n_jobs)
        problem, cache = setup.problem, setup.cache
        try:
            selection = run(problem, settings, rng)
        except NoCandidate as error:
            raise _no_score_error(setup.validation, str(error)) from error
        if iterations := plugin.iterations_for_budget(problem, settings):
            settings = settings.model_copy(update={"iterations": iterations})
            return search(algorithm, settings, data, splits, unused_rng, n_jobs)
        mask = as_masks(selection.mask)
        if mask.shape != (problem.n_features,) or not problem.constraints.allows(mask[None])[0]:
            raise InputError(
                f"{algorithm.title} chose a subset that breaks the constraints; use problem.repair."
            )
        genes = problem.tune(mask) if selection.genes is None else selection.genes
        selection = replace(selection, mask=mask, genes=genes)
        validation, scores = setup.validation.columns(mask), None
        if not selection.params and validation.tuner is not None:
            everything = np.ones((len(validation.splits), validation.data.n_features), bool)
            tuned, outputs = validation.tuner(everything, thorough=True)
            selection = replace(selection, params=tuned)
            if not (validation.tuned or validation.metric.scorer):  # a refit would give these outputs again
                scores = validation.score_probabilities(outputs)
    params = problem.params(selection)
    setup.validation.check_failure_rate()
    final = _rescore(setup, validation, selection, scores)
    if problem.evaluations > 1 and setup.validation.fallback_note:
        problem.notes.append(setup.validation.fallback_note)
    if failed := cache.n_failed + problem.recorded_scores.count(-inf):
        problem.notes.append(
            f"Some candidates could not be fitted and got the worst score ({setup.validation.first_error})."
        )
    front = _front_points(setup, selection, float(final.score[0]))
    return Outcome(
        mask=widen(mask, setup.available),
        params=params,
        ranking=_ranking(setup, selection),
        order=setup.available.nonzero()[0][list(selection.order)].tolist(),
        fitness=float(final.fitness[0]),
        score=float(final.score[0]),
        front=front,
        evaluations=problem.evaluations,
        distinct_evaluations=cache.n_distinct + len(problem.recorded_scores),
        failed_evaluations=failed,
        seconds=seconds[0],
        history=problem.recorder.history(problem.data.names, mask, _front_by_size(front)),
        details=selection.details,
        notes=tuple(dict.fromkeys(problem.notes)),
    )


def front_scores(settings: Settings, data: Dataset, split: Split, outcome: Outcome) -> list[float]:
    """The test score on `split` of each subset on the Pareto front, with the learner of the search."""
    masks = np.array([point.mask for point in outcome.front])
    used, recipe = np.logical_or.reduce(masks), settings.recipe(data)
    data, splits = subsample(data.columns(used), [split], 2 * settings.search_rows(data, recipe))
    params = {
        name: np.array([point.params.get(name, value) for point in outcome.front])
        for name, value in outcome.params.items()
    }
    validation = Validation(data, splits, recipe, settings.find_metric(data), params)
    return validation(np.ascontiguousarray(masks[:, used]), params)[:, 0].tolist()


def subsample(data: Dataset, splits: list[Split], size: int) -> tuple[Dataset, list[Split]]:
    """A sample of about `size` rows, and the splits restricted to it. Equal splits give an equal sample."""
    if data.n_rows <= size:
        return data, splits
    rows = sample_rows(data, size, seeded_rng(size, array_digest(splits[0][1])))
    position = np.full(data.n_rows, -1)
    position[rows] = np.arange(len(rows))
    reindexed = ((position[train], position[test]) for train, test in splits)
    return data.rows(rows), [(train[train >= 0], test[test >= 0]) for train, test in reindexed]


def _rescore(
    setup: ProblemSetup, check: Validation, chosen: Selection, scores: np.ndarray | None
) -> Assessment:
    """Score the chosen subset with the real estimator, because compiled learners only guide the search."""
    inner, mask = setup.validation, chosen.mask
    values = {name: np.array([value]) for name, value in setup.problem.params(chosen).items()}
    if scores is None:
        scores = check.score_with_estimator(mask[None, mask], values)
    final = assess_scores(scores, mask[None], setup.objective)
    if final.score[0] == -inf:
        raise _no_score_error(check, "the chosen subset has no score")
    if setup.cache.n_distinct and not inner.tunes_itself and inner.compiled:
        compiled = assess_scores(inner.score_compiled(mask[None], values), mask[None], setup.objective)
        if abs(compiled.score[0] - final.score[0]) > _SCORE_TOLERANCE * inner.metric.unit(inner.data):
            setup.problem.notes.append(
                "The compiled learner that guided the search and scikit-learn disagree on the score of the "
                "chosen subset; scikit-learn's is reported. This happens with duplicate rows, a tree's "
                "tied splits, or an SVM's C that is too large to converge. Another learner may choose better."
            )
    return final


def _front_points(setup: ProblemSetup, chosen: Selection, score: float) -> list[Point]:
    """At most `_MAX_FRONT` points of the Pareto front; only the chosen subset if the search scored none."""
    problem = setup.problem
    candidates = chosen.front or problem.front.candidates or [Candidate(chosen.mask, chosen.genes, score)]
    indices = np.linspace(0, len(candidates) - 1, min(len(candidates), _MAX_FRONT)).astype(int)
    has_costs = problem.constraints.costs is not None
    return [
        Point(
            widen(mask, setup.available),
            problem.params(Selection(mask, genes, params=params)),
            score,
            float(problem.constraints.cost(mask[None])[0]) if has_costs else None,
        )
        for mask, genes, score, params in (candidates[i] for i in indices)
    ]


def _ranking(setup: ProblemSetup, chosen: Selection) -> np.ndarray:
    """Ranks by the algorithm's order, or else by the cheapest subset on the front that has each feature."""
    front = [candidate.mask for candidate in chosen.front or setup.problem.front.candidates]
    places = np.array([*front, np.ones_like(chosen.mask)]).argmax(axis=0) + len(chosen.order)
    places[list(chosen.order)] = np.arange(len(chosen.order))
    everywhere = np.full(len(setup.available), np.inf)  # a feature under `drop` comes last
    everywhere[setup.available] = np.where(chosen.mask, -1, places)
    return np.asarray(np.unique(everywhere, return_inverse=True)[1] + 1)


def _front_by_size(front: list[Point]) -> list[tuple[int, float]]:
    """The (size, score) pairs of the Pareto front of score against size."""
    sizes = np.array([point.mask.sum() for point in front])
    scores = np.array([point.score for point in front])
    return [(int(sizes[i]), float(scores[i])) for i in first_front(scores, sizes)]


def _no_score_error(validation: Validation, reason: str) -> InputError:
    if validation.first_error:
        return InputError(f"The learner could not be fitted: {validation.first_error}")
    weights = validation.data.weights
    return InputError(
        f"{validation.data.name}: {reason}. Check that {validation.metric.name} is defined on "
        "folds this small, and that the algorithm proposes allowed subsets."
        + ("" if weights is None or weights.all() else " Rows of weight 0 do not count.")
    )
