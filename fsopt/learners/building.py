"""An estimator from an import path and plain parameters, and the way back."""

import inspect
import json
import pkgutil
import sys
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fsopt.errors import InputError, suggestion
from fsopt.learners.parts import is_estimator

_METHODS = ("fit", "get_params", "__sklearn_tags__")  # CatBoost has these, but not scikit-learn's base class
_PAIRS = "pairs"  # stands for a dict whose keys are not text, which JSON cannot hold


def construct(path: str, params: dict[str, Any]) -> BaseEstimator:
    """The estimator at an import path. Nothing is called until it is known to be an estimator class."""
    try:
        kind = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import class {path!r}: {error}") from error
    if not (inspect.isclass(kind) and all(hasattr(kind, name) for name in _METHODS)):
        raise InputError(
            f"class {path!r} is not a scikit-learn estimator. Name one, such as sklearn.svm.SVC."
        )
    accepted, values = inspect.signature(kind).parameters, {}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    for key, value in params.items():
        if key not in accepted and not takes_any:
            raise InputError(f"{kind.__name__} has no parameter {key!r}. {suggestion(str(key), accepted)}")
        wants_tuple = key in accepted and isinstance(accepted[key].default, tuple)
        values[key] = tuple(value) if wants_tuple and isinstance(value, list) else _built(value)
    try:
        estimator: BaseEstimator = kind(**values)
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except TypeError as error:
        raise InputError(str(error)) from error
    return estimator


def describe(estimator: BaseEstimator) -> dict[str, Any] | None:
    """`{class, params}` in JSON's values, from which `construct` makes its like; None if there are none."""
    try:
        found: dict[str, Any] = json.loads(json.dumps(as_plain(estimator), allow_nan=False))
        return found if as_plain(_built(found)) == found else None
    except (TypeError, ValueError):
        return None


def as_plain(value: Any) -> Any:
    """A parameter's value as `construct` takes it."""
    if is_estimator(value):
        if hasattr(value, "_sklearn_output_config"):
            raise TypeError("set_output is no parameter")
        params = {key: as_plain(item) for key, item in changed_params(value).items()}
        return {"class": _import_path(type(value)), "params": params}
    if isinstance(value, np.ndarray | np.generic):
        return as_plain(value.tolist())
    if isinstance(value, dict):
        pairs = [[as_plain(key), as_plain(item)] for key, item in value.items()]
        return dict(pairs) if all(isinstance(key, str) for key in value) else {_PAIRS: pairs}
    return [as_plain(item) for item in value] if isinstance(value, list | tuple | set) else value


def changed_params(estimator: BaseEstimator) -> dict[str, Any]:
    """The parameters that differ from their defaults, which a base class may be the one to declare."""
    defaults: dict[str, Any] = {}
    for kind in reversed(type(estimator).__mro__):
        declared = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
        defaults |= {key: parameter.default for key, parameter in declared.items()}
    params = estimator.get_params(deep=False)
    return {key: value for key, value in params.items() if repr(value) != repr(defaults.get(key))}


def _import_path(kind: type) -> str:
    """The shortest, and so the public one."""
    for module in accumulate(kind.__module__.split("."), "{}.{}".format):
        if module != "__main__" and getattr(sys.modules.get(module), kind.__name__, None) is kind:
            return f"{module}.{kind.__name__}"
    raise TypeError(f"{kind.__name__} cannot be imported")


def _built(value: Any) -> Any:
    """A parameter's value with each `{class: ...}` in it built, as a pipeline's steps need."""
    if isinstance(value, dict) and "class" in value:
        return construct(str(value["class"]), value.get("params", {}))
    if isinstance(value, dict) and value.keys() == {_PAIRS} and isinstance(value[_PAIRS], list):
        return dict(value[_PAIRS])
    if isinstance(value, list):
        items = [_built(item) for item in value]
        return tuple(items) if any(map(is_estimator, items)) else items
    return value
