"""What an estimator itself says that each feature is worth."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from fsopt.data.dataset import Dataset
from fsopt.learners.own.boosters import booster_library, gains
from fsopt.learners.recipe import Recipe

_WRAPPED = ("best_estimator_", "regressor_", "estimator_")  # where wrappers keep their one fitted model


def importances(recipe: Recipe, data: Dataset) -> np.ndarray | None:
    """A number of 0 or more for each feature, from one fit to `data`. None if the estimator has none.

    These are a booster's gains, `feature_importances_`, or the size of `coef_` times the column's spread.
    """
    rows = np.arange(data.n_rows)
    X, _, owners = recipe.prepare(data, rows, rows[:1])
    model = recipe.learner(data, {})
    recipe.fit(model, X, data)
    if (found := _by_column(model, X)) is None or len(found) != len(owners):
        return None
    return np.bincount(owners, np.nan_to_num(found), data.n_features)


def _by_column(model: BaseEstimator, X: Any) -> np.ndarray | None:
    """The importance of each column of `X`."""
    if isinstance(model, Pipeline):
        return _through(model, X)
    if booster_library(model):
        return gains(model)
    if hasattr(model, "feature_importances_"):
        return np.asarray(model.feature_importances_)
    if hasattr(model, "coef_"):
        coefficients = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
        return np.asarray(np.linalg.norm(np.atleast_2d(coefficients), axis=0) * _spread(X))
    wrapped = next((getattr(model, name) for name in _WRAPPED if hasattr(model, name)), None)
    return None if wrapped is None or hasattr(model, "estimators_") else _by_column(wrapped, X)


def _through(pipeline: Pipeline, X: Any) -> np.ndarray | None:
    """The last step's importances, each credited to the column that its input is named after."""
    front, last = pipeline[:-1], pipeline[-1]
    if all(step in (None, "passthrough") or hasattr(step, "fit_resample") for _, step in front.steps):
        return _by_column(last, X)
    names = [str(name) for name in getattr(X, "columns", (f"x{j}" for j in range(X.shape[1])))]
    try:
        made, found = front.get_feature_names_out(), _by_column(last, front.transform(X))
    except (AttributeError, ValueError):  # a step that does not name its outputs
        return None
    position = {name: j for j, name in enumerate(names)}
    sources = [_source(str(name), position) for name in made]
    if found is None or len(found) != len(sources) or None in sources:
        return None
    return np.bincount(np.array(sources), found, len(names))


def _source(name: str, position: dict[str, int]) -> int | None:
    """The column behind a name such as `town`, `town_Oslo` or `encoder__town_Oslo`."""
    for rest in (name, name.partition("__")[2]):
        while rest and rest not in position:
            rest = rest.rpartition("_")[0]
        if rest:
            return position[rest]
    return None


def _spread(X: Any) -> np.ndarray:
    if hasattr(X, "multiply"):  # sparse, or a frame
        X = X.astype(float)
        return np.sqrt((np.ravel(X.multiply(X).mean(axis=0)) - np.ravel(X.mean(axis=0)) ** 2).clip(0))
    return np.asarray(np.std(X.astype(float), axis=0))
