"""The estimators inside an estimator: pipelines' steps, and what wrappers and ensembles hold."""

import inspect
from collections.abc import Iterator
from copy import deepcopy
from numbers import Real
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

# Parameters whose estimator sees other estimators' outputs, or the target, and never the table's columns.
_DOWNSTREAM = ("final_estimator", "transformer")


def is_estimator(value: Any) -> bool:
    """By its methods, as CatBoost's estimators have no base class of scikit-learn's."""
    return hasattr(value, "fit") and hasattr(value, "get_params") and not inspect.isclass(value)


def library_of(estimator: BaseEstimator) -> str:
    return type(estimator).__module__.partition(".")[0]


def fresh(estimator: BaseEstimator) -> BaseEstimator:
    """An unfitted copy."""
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost copies the lists among its parameters, which `clone` takes for a fault
        return deepcopy(estimator) if inner(estimator) else type(estimator)(**estimator.get_params())


def inner(estimator: BaseEstimator, *, downstream: bool = True) -> list[BaseEstimator]:
    """The estimators one level down, alone or in a list of named ones."""
    found = []
    for key, value in estimator.get_params(deep=False).items():
        named = isinstance(value, list | tuple) and all(isinstance(item, list | tuple) for item in value)
        if downstream or key not in _DOWNSTREAM:
            found += [item[1] for item in value if len(item) > 1] if named else [value]
    return list(filter(is_estimator, found))


def parts(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    """The estimator and every estimator inside it."""
    yield estimator
    for part in inner(estimator):
        yield from parts(part)


def last_step(model: BaseEstimator) -> BaseEstimator:
    """The estimator at the end of any pipelines."""
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def weights_key(model: BaseEstimator) -> str | None:
    """The argument of `fit` that takes the rows' weights, if there is one."""
    if isinstance(model, Pipeline):
        name, step = model.steps[-1]
        return (key := weights_key(step)) and f"{name}__{key}"
    accepted = inspect.signature(model.fit).parameters
    if "sample_weight" in accepted:
        return "sample_weight"
    passes_on = any(argument.kind is argument.VAR_KEYWORD for argument in accepted.values())
    keys = {weights_key(part) for part in inner(model, downstream=False)} if passes_on else set()
    return keys.pop() if len(keys) == 1 else None


def c_as_alpha(estimator: BaseEstimator) -> None:
    """From 1.10 on, scikit-learn warns of logistic regression's `C`, and wants `alpha`, its inverse."""
    for part in parts(estimator):
        if hasattr(part, "alpha") and isinstance(getattr(part, "C", None), Real) and part.C > 0:
            declared = inspect.signature(type(part)).parameters.get("C")
            if declared is not None and declared.default == "deprecated":
                part.set_params(alpha=1 / part.C, C="deprecated")
