"""The learner's parameters as genes: numbers in [0, 1] that a search carries along with the mask."""

from collections.abc import Mapping
from itertools import product
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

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
        if self.per_feature:
            values = values / sizes
        return np.rint(values).astype(np.int64) if self.integer else values


def decode(ranges: Mapping[str, Range], genes: np.ndarray | None, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Each parameter's value per candidate. `genes` is (candidates, parameters); None leaves all untuned."""
    if genes is None:
        return {}
    return {name: span.decode(genes[:, i], sizes) for i, (name, span) in enumerate(ranges.items())}


def grid(n_genes: int) -> np.ndarray:
    """Evenly spread genes, from the centre outwards, so that ties and short budgets favour moderate values."""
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
