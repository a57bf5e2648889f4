"""The learner's parameters as genes: numbers in [0, 1] that a search carries along with the mask."""

import inspect
from collections.abc import Mapping
from itertools import product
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
    integer: bool = False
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
    stated = "integer" in span.model_fields_set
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


def within_rows(ranges: Mapping[str, Range], rows: int) -> dict[str, Range]:
    """The ranges, with no more neighbours than there are rows to learn from."""
    return {
        name: span.model_copy(update={"high": float(rows)})
        if name.endswith("n_neighbors") and span.low <= rows < span.high
        else span
        for name, span in ranges.items()
    }


def decode(ranges: Mapping[str, Range], genes: np.ndarray | None, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Each parameter's value per candidate. `genes` is (candidates, parameters); None leaves all untuned."""
    if genes is None:
        return {}
    return {name: span.decode(genes[:, i], sizes) for i, (name, span) in enumerate(ranges.items())}


def grid(n_genes: int) -> np.ndarray:
    """Evenly spread genes, from the centre outwards, so that ties and short budgets favour mild values."""
    levels = np.linspace(0, 1, {1: 9, 2: 7, 3: 4}.get(n_genes, 3))
    if n_genes > 4:  # too many for a full grid: vary one at a time
        return 0.5 + np.vstack([np.zeros(n_genes), np.eye(n_genes) / 3, -np.eye(n_genes) / 3])
    points = np.array(list(product(levels, repeat=n_genes)))
    return points[np.argsort(((points - 0.5) ** 2).sum(axis=1).round(9), kind="stable")]


_GAMMA = Range(low=2**-6, high=2**3, log=True, per_feature=True)
_LEAF = {"min_samples_leaf": Range(low=1, high=32, log=True, integer=True)}
_NEIGHBORS = {"n_neighbors": Range(low=1, high=25, log=True, integer=True)}
_ALPHA = {"alpha": Range(low=1e-3, high=1e3, log=True)}

# What `tune: true` searches, by estimator class.
DEFAULT_RANGES = {
    "SVC": {"C": Range(low=2**-2, high=2**7, log=True), "gamma": _GAMMA},
    "SVR": {"C": Range(low=2**-2, high=2**5, log=True), "gamma": _GAMMA},
    "KNeighborsClassifier": _NEIGHBORS,
    "KNeighborsRegressor": _NEIGHBORS,
    "GaussianNB": {"var_smoothing": Range(low=1e-9, high=1, log=True)},
    "C45Classifier": _LEAF,
    "DecisionTreeClassifier": _LEAF,
    "DecisionTreeRegressor": _LEAF,
    "RandomForestClassifier": _LEAF,
    "RandomForestRegressor": _LEAF,
    "LogisticRegression": {"C": Range(low=1e-3, high=1e3, log=True)},
    "Ridge": _ALPHA,
    "RidgeClassifier": _ALPHA,
}
