"""Helpers that inspect an estimator and those nested in it, as in pipelines, wrappers and ensembles."""

import inspect
from collections.abc import Iterator
from copy import deepcopy
from numbers import Real
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

# Parameters whose estimator is fitted on other estimators' outputs or on the target, not on the features.
_DOWNSTREAM = ("final_estimator", "transformer")


def is_estimator(value: Any) -> bool:
    """Check by duck typing, because CatBoost's estimators do not inherit from `BaseEstimator`."""
    return hasattr(value, "fit") and hasattr(value, "get_params") and not inspect.isclass(value)


def param_error(estimator: BaseEstimator) -> str | None:
    """What scikit-learn's `fit` would say is wrong with the parameters. No public function checks them."""
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except ValueError as error:
        return str(error)
    return None


def library_of(estimator: BaseEstimator) -> str:
    return type(estimator).__module__.partition(".")[0]


def safe_clone(estimator: BaseEstimator) -> BaseEstimator:
    """Like `sklearn.clone`, but it also works for CatBoost."""
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost copies its list parameters, which fails the identity check of `clone`
        return deepcopy(estimator) if sub_estimators(estimator) else type(estimator)(**estimator.get_params())


def sub_estimators(estimator: BaseEstimator, *, downstream: bool = True) -> list[BaseEstimator]:
    """The estimators nested one level down: parameter values, or items of a list of (name, estimator)."""
    children = []
    for key, value in estimator.get_params(deep=False).items():
        named = isinstance(value, list | tuple) and all(isinstance(item, list | tuple) for item in value)
        if downstream or key not in _DOWNSTREAM:
            children += [item[1] for item in value if len(item) > 1] if named else [value]
    return list(filter(is_estimator, children))


def walk_estimators(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield the estimator and, recursively, every estimator nested in it."""
    yield estimator
    for part in sub_estimators(estimator):
        yield from walk_estimators(part)


def last_step(model: BaseEstimator) -> BaseEstimator:
    """The final estimator of a pipeline, which may be nested. Any other model is returned as it is."""
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def sample_weight_key(model: BaseEstimator) -> str | None:
    """The keyword under which `fit` accepts sample weights, or None if it does not."""
    if isinstance(model, Pipeline):
        name, step = model.steps[-1]
        return (key := sample_weight_key(step)) and f"{name}__{key}"
    accepted = inspect.signature(model.fit).parameters
    if "sample_weight" in accepted:
        return "sample_weight"
    takes_kwargs = any(argument.kind is argument.VAR_KEYWORD for argument in accepted.values())
    keys = (
        {sample_weight_key(part) for part in sub_estimators(model, downstream=False)}
        if takes_kwargs
        else set()
    )
    return keys.pop() if len(keys) == 1 else None


def use_ovr_decisions(estimator: BaseEstimator) -> None:
    """Make an SVM's `decision_function` give a column per class, not per pair. Its labels do not change."""
    if hasattr(estimator, "decision_function_shape"):
        estimator.set_params(decision_function_shape="ovr")
    if not hasattr(estimator, "final_estimator"):  # in stacking, the columns are the next model's features
        for part in sub_estimators(estimator):
            use_ovr_decisions(part)


def convert_c_to_alpha(estimator: BaseEstimator) -> None:
    """Replace logistic regression's `C` by `alpha = 1 / C` in place, as scikit-learn 1.10 deprecates `C`."""
    for part in walk_estimators(estimator):
        if hasattr(part, "alpha") and isinstance(getattr(part, "C", None), Real) and part.C > 0:
            declared = inspect.signature(type(part)).parameters.get("C")
            if declared is not None and declared.default == "deprecated":
                part.set_params(alpha=1 / part.C, C="deprecated")
