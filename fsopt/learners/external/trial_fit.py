"""Choose an external estimator's input format, by trial fits on a few rows if its tags do not settle it."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.errors import InputError
from fsopt.hashing import seeded_rng
from fsopt.learners.external.boosters import limit_threads_and_output
from fsopt.learners.external.column_remapping import freeze_column_selectors
from fsopt.learners.external.input_formats import InputFormat, candidate_formats, has_encoder, input_tags
from fsopt.learners.introspection import library_of, safe_clone, sub_estimators
from fsopt.learners.recipe import Scale, make_recipe
from fsopt.learners.spec import Learner

_TRIAL_ROWS = 200  # enough for most estimators' internal cross-validation or number of neighbours


def with_input_format(
    learner: Learner, data: Dataset, scale: Scale | None, columns: Sequence[str]
) -> Learner:
    """Return the learner with the first input format that it accepts, which is then used for all subsets.

    If it accepts none, it gets the least converted one, so that the search reports the estimator's error.
    """
    if learner.input_format is not None or not learner.is_external:
        return learner
    estimator = learner.estimator(data.task)
    _check_takes_features(estimator, learner.label)
    formats = candidate_formats(estimator, data, columns)
    if len(formats) > 1:
        sample = _trial_sample(data)
        results = (_try_format(learner, fmt, sample, scale) for fmt in formats)
        formats[0] = next(filter(None, results), formats[0])
    return learner.model_copy(update={"input_format": formats[0]})


def _check_takes_features(estimator: BaseEstimator, label: str) -> None:
    """Reject survival models and estimators that take a precomputed distance or kernel matrix."""
    if input_tags(estimator).pairwise and not sub_estimators(estimator):
        raise InputError(
            f"learner {label} takes precomputed distances or a precomputed kernel, which have no features "
            "to select. Give the table that they were computed from, and name the metric or the kernel."
        )
    params = estimator.get_params(deep=False)
    objective = f"{params.get('objective')} {params.get('loss_function')}".lower()
    if library_of(estimator) == "sksurv" or "survival" in objective or "cox" in objective.split():
        raise InputError(f"learner {label} is a survival model, and fsopt has no score for censored times.")
    steps = sub_estimators(estimator, downstream=False)
    for part in steps:
        _check_takes_features(part, label)
        if isinstance(estimator, Pipeline) and not isinstance(part, OneToOneFeatureMixin):
            break  # this step may compute the distances that a later step takes


def _trial_sample(data: Dataset) -> Dataset:
    """A small sample with rows of every class and, up to a limit, a missing value of each column with any."""
    missing = np.isnan(data.X)
    incomplete_rows = np.unique(missing.argmax(axis=0)[missing.any(axis=0)])[:_TRIAL_ROWS]
    return data.rows(np.union1d(sample_rows(data, _TRIAL_ROWS, seeded_rng(0, "trial")), incomplete_rows))


def _try_format(learner: Learner, fmt: InputFormat, data: Dataset, scale: Scale | None) -> InputFormat | None:
    """Return the input format if the estimator can be fitted with it, else None."""
    if not has_encoder(fmt.estimator):  # add a prefix, or categories like "007" would parse as numbers
        features = (replace(f, categories=tuple(f"is {c}" for c in f.categories)) for f in data.features)
        data = replace(data, features=tuple(features))
    recipe = make_recipe(learner.model_copy(update={"input_format": fmt}), data, scale, balanced=False)
    # Use one thread, because a process that has started OpenMP threads cannot safely fork workers.
    with (
        suppress(Exception),
        threadpool_limits(1, "openmp"),
        warnings.catch_warnings(action="ignore"),
    ):
        limit_threads_and_output(recipe.estimator, one_thread=True)
        model = recipe.fitted(data, {})
        estimator = safe_clone(fmt.estimator)
        if fmt.encoding == "native":
            freeze_column_selectors(estimator, model[-1], set(data.names))
        return replace(fmt, estimator=estimator)
    return None
