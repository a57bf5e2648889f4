"""What the blend's scikit-learn model and its compiled stand-in must agree on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

MEMBERS = {"linear": "a linear model", "boosted": "boosted trees", "kernel": "a kernel model"}
# What a parameter is if it is neither given nor chosen on folds. Each member's name stands for its weight.
DEFAULTS: dict[str, Any] = {
    "linear": 1.0,
    "boosted": 1.0,
    "kernel": 1.0,
    "linear_penalty": 1.0,
    "trees": 100,
    "leaves": 12,
    "kernel_penalty": 0.316,
    "kernel_gamma": 0.5,
    "kernel_slope": 3.0,
    "kernel_shift": 1.0,
}
# The stand-in's kernel model learns from this many rows: a solution then takes a few milliseconds. On more
# rows the penalty grows in step with them, so that predictions are shrunk as much, and stay calibrated.
KERNEL_ROWS = 800
MOST_BINS = 255  # scikit-learn's limit
_FEW_BINS, _MANY_ROWS = 63, 5_000  # a shorter table loses nothing by fewer bins, and is fitted twice as fast
_LEAF_ROWS = (5, 20)  # the fewest rows in a leaf: a thirtieth of the table, within these limits
_SPLIT_SHARE = 0.5  # of the columns, tried at each split, so that correlated ones all get a turn
_KERNEL_FEATURES = 200  # among more, all rows are about equally far apart, and the kernel is nearly linear
_FEATURES_PER_ROW = 50  # among more, chance splits match the real ones, and scikit-learn takes minutes


def suited(n_rows: int, n_features: int) -> list[str]:
    """The members that have something to add on a table of this shape."""
    suits = {"boosted": n_features <= _FEATURES_PER_ROW * n_rows, "kernel": n_features <= _KERNEL_FEATURES}
    return [member for member in MEMBERS if suits.get(member, True)]


def settled(given: Mapping[str, Any], n_rows: int, n_features: int) -> dict[str, Any]:
    """A value for each parameter, with weights that sum to 1."""
    params = DEFAULTS | {member: float(member in suited(n_rows, n_features)) for member in MEMBERS}
    params |= {name: given[name] for name in DEFAULTS if given.get(name) is not None}
    total = sum(params[member] for member in MEMBERS)
    return params | {member: params[member] / total for member in MEMBERS}


def describe(params: Mapping[str, Any]) -> str:
    """A sentence on the members and their weights."""
    used = sorted(
        ((params[member], title) for member, title in MEMBERS.items() if params[member]), reverse=True
    )
    if len(used) == 1:
        return f"The blend uses {used[0][1]} alone."
    *first, last = (f"{title} ({weight:.0%})" for weight, title in used)
    return f"The blend uses {', '.join(first)} and {last}."


def boosting(X: np.ndarray, categorical: np.ndarray, classifies: bool, seed: Any) -> BaseEstimator:
    """The unfitted boosted member for these training rows, but for its numbers of trees and leaves."""
    levels = int(np.nanmax(X[:, categorical], initial=0)) + 1
    return (HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor)(
        max_bins=max(levels, MOST_BINS if len(X) > _MANY_ROWS else _FEW_BINS),
        min_samples_leaf=int(np.clip(len(X) // 30, *_LEAF_ROWS)),
        l2_regularization=1.0,
        max_features=_SPLIT_SHARE,
        categorical_features=categorical.tolist() if categorical.any() else None,
        early_stopping=False,
        random_state=seed,
    )
