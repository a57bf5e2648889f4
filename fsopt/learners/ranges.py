"""Search ranges for hyperparameter tuning."""

import inspect
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator
from sklearn.base import BaseEstimator, clone

from fsopt.errors import InputError
from fsopt.learners.introspection import param_error


class Range(BaseModel):
    """The search range of one hyperparameter, given as `[low, high]` or as a mapping of these fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    low: float
    high: float
    log: bool = False
    integer: bool | None = None  # None: decided by whether the parameter requires integers
    per_feature: bool = False  # divide the value by the subset size, as suits the gamma of an RBF kernel

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) == 2:
            return {"low": value[0], "high": value[1]}
        return value

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise InputError(f"a range needs low <= high, and low > 0 if log; got {self.low} to {self.high}.")
        return self

    def decode(self, genes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Map genes in [0, 1] to parameter values. `sizes` holds each candidate's number of features."""
        if self.log:
            values = self.low * (self.high / self.low) ** genes
        else:
            values = self.low + (self.high - self.low) * genes
        values = values.clip(self.low, self.high)  # rounding can overshoot
        if self.per_feature:
            values = values / sizes
        return np.rint(values).astype(np.int64) if self.integer else values


def validate_range(bounds: Range, estimator: BaseEstimator, name: str) -> Range:
    """Check a range against the estimator's parameter, and make it integer if the parameter requires it."""
    path, _, parameter = name.rpartition("__")
    owner = clone(estimator.get_params()[path] if path else estimator)
    explicit = bounds.integer is not None
    integers = bounds.model_copy(update={"integer": True})
    looks_integer = bounds.low.is_integer() and bounds.high.is_integer() and not bounds.per_feature
    if parameter not in getattr(owner, "_parameter_constraints", ()):  # no constraints are declared
        declared = inspect.signature(type(owner)).parameters.get(parameter)
        is_float = declared is not None and isinstance(declared.default, float)
        return integers if looks_integer and bounds.low >= 1 and not (explicit or is_float) else bounds
    if (error := _validation_error(bounds, owner, parameter)) is None:
        return bounds
    if not explicit and bounds.high > 1 and _validation_error(integers, owner, parameter) is None:
        return integers
    if not explicit and looks_integer and "int" in error:
        error = _validation_error(integers, owner, parameter)
    raise InputError(f"tune: {name} cannot range from {bounds.low:g} to {bounds.high:g}. {error}")


def _validation_error(bounds: Range, estimator: BaseEstimator, parameter: str) -> str | None:
    """The estimator's error message if either end of the range is invalid. Modifies the estimator."""
    low, high = bounds.decode(np.array([0.0, 1.0]), np.ones(2)).tolist()
    errors = (param_error(estimator.set_params(**{parameter: value})) for value in (low, high))
    return next(filter(None, errors), None)
