"""A compiled version of scikit-learn's HistGradientBoosting estimators that grows the same trees."""

import re
from collections import deque
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import sklearn

from fsopt.learners.boosting.bins import SUBSAMPLE
from fsopt.learners.boosting.booster import PER_FIT_PARAMS, Booster, max_leaf_count, uses_early_stopping
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.support import Unsupported, check_support

__all__ = ["Booster", "predictor"]

_SKLEARN = tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2]))
_MAX_LEAVES = 1024  # each leaf stores a histogram, and choosing the next split scans all leaves
_CACHE_SIZE = 4  # recent fits. A backward search needs only the one for its current subset


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    params, (n_rows, n_columns) = estimator.get_params(), fold.X_train.shape
    declared = params["categorical_features"]
    categorical = np.zeros(n_columns, bool) if fold.categorical is None else fold.categorical
    flags = np.asarray([False] * n_columns if declared is None or isinstance(declared, str) else declared)
    check_support(
        tuned,
        PER_FIT_PARAMS,
        loss=params["loss"] in ("log_loss", "squared_error"),
        monotonic_cst=params["monotonic_cst"] is None,
        interaction_cst=params["interaction_cst"] is None,
        scoring=params["scoring"] == "loss" or not uses_early_stopping(params, n_rows),
        max_leaf_nodes=max_leaf_count(params, n_rows) <= _MAX_LEAVES,
        categorical_features=flags.dtype == bool and np.array_equal(flags, categorical),
        max_bins=_bins_each_value(fold.X_train[:, categorical], params["max_bins"]),
    )
    booster = Booster(estimator, fold, lowest_threshold=_SKLEARN >= (1, 10))
    if _SKLEARN < (1, 9) and not (
        n_rows <= SUBSAMPLE and booster.weights.all() and _bins_each_value(fold.X_train, params["max_bins"])
    ):
        raise Unsupported("the bins that scikit-learn before 1.9 gives this table")
    return _Predictor(booster, response)


def _bins_each_value(X: np.ndarray, max_bins: int) -> bool:
    return all(len(np.unique(column[~np.isnan(column)])) <= max_bins for column in X.T)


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
