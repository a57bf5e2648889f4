"""Where tags do not tell what an estimator takes, a fit to a few rows does. The fit is thrown away."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.errors import InputError
from fsopt.hashing import seeded
from fsopt.learners.own.boosters import rein_in
from fsopt.learners.own.forms import Form, encodes, input_tags, possible_forms
from fsopt.learners.own.narrowing import pin_choices
from fsopt.learners.parts import fresh, inner, library_of
from fsopt.learners.recipe import Scale, make_recipe
from fsopt.learners.spec import Learner

_ROWS = 200  # enough for the folds and the neighbours of most estimators


def with_form(learner: Learner, data: Dataset, scale: Scale | None, columns: Sequence[str]) -> Learner:
    """The learner with the first form of the table that it takes, which then holds for every subset.

    If it takes none, it gets the table as it came, so that the search reports its own complaint.
    """
    if learner.form is not None or not learner.is_own:
        return learner
    estimator = learner.estimator(data.task)
    _check_takes_features(estimator, learner.label)
    forms = possible_forms(estimator, data, columns)
    if len(forms) > 1:
        sample = _sample(data)
        tried = (_tried(learner, form, sample, scale) for form in forms)
        forms[0] = next(filter(None, tried), forms[0])
    return learner.model_copy(update={"form": forms[0]})


def _check_takes_features(estimator: BaseEstimator, label: str) -> None:
    """Refuse an estimator of distances, or of survival, before any fit."""
    if input_tags(estimator).pairwise and not inner(estimator):
        raise InputError(
            f"learner {label} takes precomputed distances or a precomputed kernel, whose columns are rows, "
            "not features. Give the table that they were computed from, and name the metric or the kernel."
        )
    params = estimator.get_params(deep=False)
    goal = f"{params.get('objective')} {params.get('loss_function')}".lower()
    if library_of(estimator) == "sksurv" or "survival" in goal or "cox" in goal.split():
        raise InputError(f"learner {label} is a survival model, and fsopt has no score for censored times.")
    steps = inner(estimator, downstream=False)
    for part in steps:
        _check_takes_features(part, label)
        if isinstance(estimator, Pipeline) and not isinstance(part, OneToOneFeatureMixin):
            break  # it may compute the distances that a later step takes


def _sample(data: Dataset) -> Dataset:
    """A few rows, with some of every class and, as far as a few allow, a gap of every column."""
    gaps = np.isnan(data.X)
    with_gaps = np.unique(gaps.argmax(axis=0)[gaps.any(axis=0)])[:_ROWS]
    return data.rows(np.union1d(sample_rows(data, _ROWS, seeded(0, "trial")), with_gaps))


def _tried(learner: Learner, form: Form, data: Dataset, scale: Scale | None) -> Form | None:
    """The form, if the estimator can be fitted in it."""
    if not encodes(form.estimator):  # or codes such as 007 would pass for numbers
        worded = (replace(f, categories=tuple(f"is {c}" for c in f.categories)) for f in data.features)
        data = replace(data, features=tuple(worded))
    recipe = make_recipe(learner.model_copy(update={"form": form}), data, scale, balanced=False)
    # One thread: a process that has started OpenMP's threads cannot safely fork its workers.
    with (
        suppress(Exception),
        threadpool_limits(1, "openmp"),
        warnings.catch_warnings(action="ignore"),
        config_context(enable_metadata_routing=False),
    ):
        model = recipe.pipeline(data, {})
        rein_in(model, one_thread=True)
        recipe.fit(model, recipe.inputs(data), data)
        estimator = fresh(form.estimator)
        if form.encoding == "own":
            pin_choices(estimator, model[-1], set(data.names))
        return replace(form, estimator=estimator)
    return None
