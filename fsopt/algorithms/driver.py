"""Runs one algorithm on the rows that it may see. The CLI and the estimator both come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from fsopt.algorithms.registry import Algorithm
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split, sample_rows
from fsopt.errors import InputError
from fsopt.jit import cpu_seconds
from fsopt.learners.spec import Learner
from fsopt.scoring.archive import Archive
from fsopt.scoring.history import History
from fsopt.scoring.problem import NoCandidate, Problem, assessment, widen
from fsopt.scoring.settings import Settings
from fsopt.scoring.space import within_rows
from fsopt.scoring.validation import Validation

_NOTABLE_GAP = 0.05  # between a compiled learner's score and scikit-learn's, in the metric's unit


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finished search."""

    mask: np.ndarray  # over all of the table's features
    params: dict[str, Any]  # the tuned parameters
    fitness: float
    score: float  # on the search's own splits, and so optimistic
    evaluations: int
    distinct_evaluations: int
    failed_evaluations: int
    seconds: float  # CPU time of the search, compiling apart
    history: History
    details: Mapping[str, Any]
    notes: tuple[str, ...]


def search(
    algorithm: Algorithm,
    settings: Settings,
    data: Dataset,
    splits: list[Split],
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Outcome:
    """Select features of `data`, scoring candidates on `splits` of its rows."""
    settings.check(data)
    run, notes = algorithm.run, []
    with cpu_seconds() as seconds:
        recipe = settings.recipe(data)
        if data.n_rows > (limit := settings.search_rows(data, recipe)):
            notes.append(f"The search used a sample of about {limit:,} rows; `max_rows` sets how many.")
            data, splits = sampled(data, splits, limit, rng)
        available, constraints = settings.constraints(data)
        data = data.columns(available)
        ranges, metric = settings.ranges(data, recipe), settings.find_metric(data)
        objective = settings.fitness(data.n_features, metric.unit(data))
        validation = Validation(data, splits, recipe, metric, ranges, n_jobs)
        ranges = within_rows(ranges, min(len(train) for train, _ in validation.splits))
        archive = Archive(validation)
        problem = Problem(data, constraints, archive, objective, ranges, settings.max_evaluations or inf)
        try:
            selection = run(problem, settings, rng)
        except NoCandidate as error:
            raise _no_score(validation, str(error)) from error
        mask = np.asarray(selection.mask, dtype=bool)
        sizes = mask.sum(keepdims=True)
        if mask.shape != (data.n_features,) or not constraints.allow(mask[None], sizes)[0]:
            raise InputError(
                f"{algorithm.title} chose a subset that breaks the constraints; use problem.repair."
            )
        genes = problem.tune(mask) if selection.genes is None else selection.genes
    params = problem.params(replace(selection, mask=mask, genes=genes))
    # Compiled learners only steer: the reported score is scikit-learn's.
    values = {name: np.array([value]) for name, value in params.items()}
    check = Validation(data.columns(mask), splits, recipe, metric)
    final = assessment(check.by_estimator(mask[None, mask], values), sizes, objective)
    if final.score[0] == -inf:
        raise _no_score(check, "the chosen subset has no score")
    if archive.distinct and validation.compiled:
        steered = assessment(validation.by_kernel(mask[None], values), sizes, objective)
        if abs(steered.score[0] - final.score[0]) > _NOTABLE_GAP * metric.unit(data):
            notes.append(
                "The compiled learner that steered the search scores the chosen subset unlike scikit-learn, "
                "whose scores are reported. That happens where many rows are equal, or where an SVM's C is "
                "too large to converge; another learner may choose better."
            )
    if archive.failed:
        notes.append(
            f"Some candidates could not be fitted and got the worst score ({validation.first_error})."
        )
    return Outcome(
        mask=widen(mask, available),
        params=params,
        fitness=float(final.fitness[0]),
        score=float(final.score[0]),
        evaluations=problem.evaluations,
        distinct_evaluations=archive.distinct,
        failed_evaluations=archive.failed,
        seconds=seconds[0],
        history=problem.recorder.history(data.names, mask),
        details=selection.details,
        notes=(*notes, *problem.notes),
    )


def refit(
    settings: Settings,
    data: Dataset,
    mask: np.ndarray,
    params: Mapping[str, Any],
    rng: np.random.Generator,
    learner: Learner | None = None,
    *,
    named: bool = False,
) -> tuple[Pipeline, int]:
    """A scikit-learn pipeline fitted to the features of `mask`, and the number of rows that it learnt from.

    `params` apply to the search's own learner only. The pipeline takes `recipe.inputs(...)` of the selected
    features or, if `named`, their `frame()`.
    """
    recipe = settings.recipe(data, learner)
    chosen = data.columns(mask)
    chosen = chosen.rows(sample_rows(chosen, settings.refit_rows(recipe), rng))
    pipeline = recipe.pipeline(chosen, params if learner in (None, settings.learner) else {})
    recipe.fit(pipeline, chosen.frame() if named else recipe.inputs(chosen), chosen)
    return pipeline, chosen.n_rows


def sampled(
    data: Dataset, splits: list[Split], size: int, rng: np.random.Generator
) -> tuple[Dataset, list[Split]]:
    """A sample of the rows, and the splits with the sampled rows only."""
    rows = sample_rows(data, size, rng)
    position = np.full(data.n_rows, -1)
    position[rows] = np.arange(len(rows))
    moved = ((position[train], position[test]) for train, test in splits)
    return data.rows(rows), [(train[train >= 0], test[test >= 0]) for train, test in moved]


def _no_score(validation: Validation, problem: str) -> InputError:
    if validation.first_error:
        return InputError(f"The learner could not be fitted: {validation.first_error}")
    return InputError(
        f"{validation.data.name}: {problem}. Check that {validation.metric.name} is defined on "
        "folds this small, and that the algorithm proposes allowed subsets."
    )
