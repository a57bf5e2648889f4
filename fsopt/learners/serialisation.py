"""Build an estimator from an import path and JSON parameters, and convert an estimator back to those."""

import inspect
import json
import pkgutil
import sys
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fsopt.errors import InputError, suggestion
from fsopt.learners.introspection import is_estimator, param_error

_REQUIRED_METHODS = ("fit", "get_params", "__sklearn_tags__")  # CatBoost has these, but no BaseEstimator
_PAIRS = "pairs"  # JSON keys must be strings, so any other dict is stored as {"pairs": [[key, value]]}


def build_estimator(path: str, params: dict[str, Any]) -> BaseEstimator:
    """Instantiate the class at an import path, after checking that it is an estimator class."""
    try:
        cls = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import class {path!r}: {error}") from error
    if not (inspect.isclass(cls) and all(hasattr(cls, name) for name in _REQUIRED_METHODS)):
        raise InputError(
            f"class {path!r} is not a scikit-learn estimator. Name one, such as sklearn.svm.SVC."
        )
    accepted, values = inspect.signature(cls).parameters, {}
    takes_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    for key, value in params.items():
        if key not in accepted and not takes_kwargs:
            raise InputError(f"{cls.__name__} has no parameter {key!r}. {suggestion(str(key), accepted)}")
        wants_tuple = key in accepted and isinstance(accepted[key].default, tuple)
        values[key] = tuple(value) if wants_tuple and isinstance(value, list) else _build_value(value)
    try:
        estimator: BaseEstimator = cls(**values)
        if hasattr(estimator, "check_params"):
            estimator.check_params()
    except TypeError as error:
        raise InputError(str(error)) from error
    if message := param_error(estimator):
        raise InputError(message)
    return estimator


def describe_estimator(estimator: BaseEstimator) -> dict[str, Any] | None:
    """The JSON `{class, params}` from which `build_estimator` rebuilds the estimator, or None if it can't."""
    try:
        description: dict[str, Any] = json.loads(json.dumps(to_plain_value(estimator), allow_nan=False))
        return description if to_plain_value(_build_value(description)) == description else None
    except (TypeError, ValueError):
        return None


def to_plain_value(value: Any) -> Any:
    """Convert a parameter value to the plain lists and dicts that `build_estimator` accepts."""
    if is_estimator(value):
        if hasattr(value, "_sklearn_output_config"):
            raise TypeError("the effect of set_output cannot be stored as a parameter")
        params = {key: to_plain_value(item) for key, item in changed_params(value).items()}
        return {"class": _import_path(type(value)), "params": params}
    if isinstance(value, np.ndarray | np.generic):
        return to_plain_value(value.tolist())
    if isinstance(value, dict):
        pairs = [[to_plain_value(key), to_plain_value(item)] for key, item in value.items()]
        return dict(pairs) if all(isinstance(key, str) for key in value) else {_PAIRS: pairs}
    return [to_plain_value(item) for item in value] if isinstance(value, list | tuple | set) else value


def changed_params(estimator: BaseEstimator) -> dict[str, Any]:
    """The parameters that differ from their defaults, including those that a base class declares."""
    defaults: dict[str, Any] = {}
    for cls in reversed(type(estimator).__mro__):
        declared = inspect.signature(cls.__init__).parameters  # type: ignore[misc]
        defaults |= {key: parameter.default for key, parameter in declared.items()}
    params = estimator.get_params(deep=False)
    return {key: value for key, value in params.items() if repr(value) != repr(defaults.get(key))}


def _import_path(cls: type) -> str:
    """The shortest import path of a class, which is taken to be its public one."""
    for module in accumulate(cls.__module__.split("."), "{}.{}".format):
        if module != "__main__" and getattr(sys.modules.get(module), cls.__name__, None) is cls:
            return f"{module}.{cls.__name__}"
    raise TypeError(f"{cls.__name__} cannot be imported")


def _build_value(value: Any) -> Any:
    """Replace each `{class: ...}` in a parameter value, such as a pipeline's steps, by an estimator."""
    if isinstance(value, dict) and "class" in value:
        return build_estimator(str(value["class"]), value.get("params", {}))
    if isinstance(value, dict) and value.keys() == {_PAIRS} and isinstance(value[_PAIRS], list):
        return dict(value[_PAIRS])
    if isinstance(value, list):
        items = [_build_value(item) for item in value]
        return tuple(items) if any(map(is_estimator, items)) else items
    return value
