"""Model-based feature importances: split gains, `feature_importances_` or scaled coefficients."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fsopt.data.dataset import Dataset
from fsopt.learners.external.boosters import booster_library, gain_importances
from fsopt.learners.recipe import Recipe

_WRAPPER_ATTRIBUTES = ("best_estimator_", "regressor_", "estimator_")  # hold a wrapper's fitted model


def importances(recipe: Recipe, data: Dataset) -> np.ndarray | None:
    """One non-negative importance per feature, from one fit to `data`. None if the estimator has none.

    It is a booster's total gain, `feature_importances_`, or `|coef_|` times the column's standard deviation.
    A pipeline has none, unless it only imputes and scales.
    """
    rows = np.arange(data.n_rows)
    X, _, feature_of = recipe.prepare(data, rows, rows[:1])
    model = recipe.learner(data, {})
    recipe.fit(model, X, data)
    if (values := _column_importances(model, X)) is None or len(values) != len(feature_of):
        return None
    return np.bincount(feature_of, np.nan_to_num(values), data.n_features)


def _column_importances(model: BaseEstimator, X: Any) -> np.ndarray | None:
    """The importance of each column of `X`."""
    if booster_library(model):
        return gain_importances(model)
    if hasattr(model, "feature_importances_"):
        return np.asarray(model.feature_importances_)
    if hasattr(model, "coef_"):
        coefficients = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
        return np.asarray(np.linalg.norm(np.atleast_2d(coefficients), axis=0) * _column_std(X))
    wrapped = next((getattr(model, name) for name in _WRAPPER_ATTRIBUTES if hasattr(model, name)), None)
    return None if wrapped is None or hasattr(model, "estimators_") else _column_importances(wrapped, X)


def _column_std(X: Any) -> np.ndarray:
    if hasattr(X, "multiply"):  # a sparse matrix or a DataFrame
        X = X.astype(float)
        return np.sqrt((np.ravel(X.multiply(X).mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2).clip(0))
    return np.asarray(np.std(X.astype(float), axis=0))
