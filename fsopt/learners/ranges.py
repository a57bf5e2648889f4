"""The values that a learner's parameter is tuned over."""

import inspect
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator
from sklearn.base import BaseEstimator, clone

from fsopt.errors import InputError


class Range(BaseModel):
    """The values of one parameter: `[low, high]`, or a mapping of these fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    low: float
    high: float
    log: bool = False
    integer: bool | None = None  # unset: if the parameter needs whole numbers
    per_feature: bool = False  # divide by the size of the subset, as an RBF kernel's gamma should be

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
        if self.log:
            values = self.low * (self.high / self.low) ** genes
        else:
            values = self.low + (self.high - self.low) * genes
        values = values.clip(self.low, self.high)  # rounding can overshoot
        if self.per_feature:
            values = values / sizes
        return np.rint(values).astype(np.int64) if self.integer else values


def suited(span: Range, estimator: BaseEstimator, name: str) -> Range:
    """The range in whole numbers, if the estimator's parameter needs them. Refuses invalid values."""
    path, _, parameter = name.rpartition("__")
    owner = clone(estimator.get_params()[path] if path else estimator)
    stated = span.integer is not None
    whole = span.model_copy(update={"integer": True})
    looks_whole = span.low.is_integer() and span.high.is_integer() and not span.per_feature
    if parameter not in getattr(owner, "_parameter_constraints", ()):  # it does not say what it takes
        declared = inspect.signature(type(owner)).parameters.get(parameter)
        real = declared is not None and isinstance(declared.default, float)
        return whole if looks_whole and span.low >= 1 and not (stated or real) else span
    if (refusal := _refusal(span, owner, parameter)) is None:
        return span
    if not stated and span.high > 1 and _refusal(whole, owner, parameter) is None:
        return whole
    if not stated and looks_whole and "int" in refusal:
        refusal = _refusal(whole, owner, parameter)
    raise InputError(f"tune: {name} cannot range from {span.low:g} to {span.high:g}. {refusal}")


def _refusal(span: Range, estimator: BaseEstimator, parameter: str) -> str | None:
    """What the estimator says against either end of the range. Sets the parameter."""
    try:
        for value in span.decode(np.array([0.0, 1.0]), np.ones(2)).tolist():
            estimator.set_params(**{parameter: value})._validate_params()
    except ValueError as error:
        return str(error)
    return None
