"""A compiled version of scikit-learn's HistGradientBoosting estimators that grows the same trees."""

from collections import deque
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fsopt.learners.boosting.booster import PER_FIT_PARAMS, Booster, max_leaf_count, uses_early_stopping
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.introspection import has_valid_params

__all__ = ["Booster", "predictor"]

_MAX_LEAVES = 1024  # each leaf stores a histogram, and choosing the next split scans all leaves
_CACHE_SIZE = 4  # recent fits. A backward search needs only the one for its current subset


def predictor(
    estimator: BaseEstimator, fold: Fold, response: Response, tuned: Collection[str]
) -> Predictor | None:
    if not (PER_FIT_PARAMS.issuperset(tuned) and _is_supported(estimator, fold)):
        return None
    try:
        booster = Booster(estimator, fold)
    except ValueError:  # invalid class weights or `validation_fraction`, which scikit-learn will report
        return None
    return _Predictor(booster, response)


def _is_supported(estimator: BaseEstimator, fold: Fold) -> bool:
    if not has_valid_params(estimator):
        return False
    params = estimator.get_params()
    declared = params["categorical_features"]
    categorical = np.zeros(fold.X_train.shape[1], bool) if fold.categorical is None else fold.categorical
    flags = (
        np.zeros_like(categorical) if declared is None or isinstance(declared, str) else np.asarray(declared)
    )
    levels = (np.unique(column[~np.isnan(column)]) for column in fold.X_train.T[categorical])
    return (
        params["loss"] in ("log_loss", "squared_error")
        and params["monotonic_cst"] is None
        and params["interaction_cst"] is None
        and (params["scoring"] == "loss" or not uses_early_stopping(params, len(fold.y_train)))
        and max_leaf_count(params, len(fold.y_train)) <= _MAX_LEAVES
        and flags.dtype == bool
        and np.array_equal(flags, categorical)
        and all(len(categories) <= params["max_bins"] for categories in levels)
    )


class _CachedFit(NamedTuple):
    mask: np.ndarray
    used: np.ndarray  # the columns of `mask` that at least one split uses
    overrides: dict[str, Any]
    outputs: np.ndarray

    def matches(self, mask: np.ndarray, overrides: dict[str, Any]) -> bool:
        """Whether a candidate only drops columns that no split used, and so would get the same trees."""
        return overrides == self.overrides and bool((self.used <= mask).all() and (mask <= self.mask).all())


class _Predictor:
    def __init__(self, booster: Booster, response: Response) -> None:
        self._booster, self._response = booster, response
        self._cache: deque[_CachedFit] = deque(maxlen=_CACHE_SIZE)

    def __call__(self, masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        overrides = ({name: row[i].item() for name, row in params.items()} for i in range(len(masks)))
        return np.stack([self._outputs(*candidate) for candidate in zip(masks, overrides, strict=True)])

    def _outputs(self, mask: np.ndarray, overrides: dict[str, Any]) -> np.ndarray:
        for k, cached in enumerate(self._cache):
            if cached.matches(mask, overrides):
                del self._cache[k]
                self._cache.append(cached)
                return cached.outputs
        result = self._booster.fit(mask, **overrides)
        outputs = result.outputs(self._response)
        if (self._booster.params | overrides)["max_features"] == 1:  # else unused columns affect sampling
            self._cache.append(_CachedFit(mask.copy(), result.importances > 0, overrides, outputs))
        return outputs
