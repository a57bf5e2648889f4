"""Model-based feature importances: split gains, `feature_importances_` or scaled coefficients."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from fsopt.data.dataset import Dataset
from fsopt.learners.external.boosters import booster_library, gain_importances
from fsopt.learners.fold import Fold
from fsopt.learners.introspection import param_error
from fsopt.learners.recipe import Recipe
from fsopt.learners.registry import kind_of

_WRAPPER_ATTRIBUTES = ("best_estimator_", "regressor_", "estimator_")  # hold a wrapper's fitted model


def importances(recipe: Recipe, data: Dataset) -> np.ndarray | None:
    """One non-negative importance per feature, from one fit to `data`. None if the estimator has none.

    It is a booster's total gain, `feature_importances_`, or `|coef_|` times the column's standard deviation.
    """
    rows = np.arange(data.n_rows)
    X, _, feature_of = recipe.prepare(data, rows, rows[:1])
    model = recipe.learner(data, {})
    if (values := _compiled_importances(recipe, model, X, data)) is None:
        recipe.fit(model, X, data)
        values = _column_importances(model, X)
    if values is None or len(values) != len(feature_of):
        return None
    return np.bincount(feature_of, np.nan_to_num(values), data.n_features)


def _compiled_importances(recipe: Recipe, model: BaseEstimator, X: Any, data: Dataset) -> np.ndarray | None:
    compute = getattr(kind_of(model).module, "importances", None)
    if compute and recipe.encoding != "native" and not param_error(model):
        with suppress(ValueError):  # the estimator's own fit then succeeds, or says what is wrong
            return compute(model, Fold(X, data.y, X[:0], data.classes, data.weights))
    return None


def _column_importances(model: BaseEstimator, X: Any) -> np.ndarray | None:
    """The importance of each column of `X`."""
    if isinstance(model, Pipeline):
        return _pipeline_importances(model, X)
    if booster_library(model):
        return gain_importances(model)
    if hasattr(model, "feature_importances_"):
        return np.asarray(model.feature_importances_)
    if hasattr(model, "coef_"):
        coefficients = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
        return np.asarray(np.linalg.norm(np.atleast_2d(coefficients), axis=0) * _column_std(X))
    wrapped = next((getattr(model, name) for name in _WRAPPER_ATTRIBUTES if hasattr(model, name)), None)
    return None if wrapped is None or hasattr(model, "estimators_") else _column_importances(wrapped, X)


def _pipeline_importances(pipeline: Pipeline, X: Any) -> np.ndarray | None:
    """The last step's importances, summed by the input column that each of its features is named after."""
    transformers, last = pipeline[:-1], pipeline[-1]
    if all(step in (None, "passthrough") or hasattr(step, "fit_resample") for _, step in transformers.steps):
        return _column_importances(last, X)
    names = [str(name) for name in getattr(X, "columns", (f"x{j}" for j in range(X.shape[1])))]
    try:
        output_names = transformers.get_feature_names_out()
        values = _column_importances(last, transformers.transform(X))
    except (AttributeError, ValueError):  # a step has no `get_feature_names_out`
        return None
    position = {name: j for j, name in enumerate(names)}
    sources = [_source_column(str(name), position) for name in output_names]
    if values is None or len(values) != len(sources) or None in sources:
        return None
    return np.bincount(np.array(sources), values, len(names))


def _source_column(name: str, position: dict[str, int]) -> int | None:
    """The index of the input column for a feature name like `town`, `town_Oslo` or `encoder__town_Oslo`."""
    for rest in (name, name.partition("__")[2]):
        while rest and rest not in position:
            rest = rest.rpartition("_")[0]
        if rest:
            return position[rest]
    return None


def _column_std(X: Any) -> np.ndarray:
    if hasattr(X, "multiply"):  # a sparse matrix or a DataFrame
        X = X.astype(float)
        return np.sqrt((np.ravel(X.multiply(X).mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2).clip(0))
    return np.asarray(np.std(X.astype(float), axis=0))
