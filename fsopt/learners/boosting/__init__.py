"""A compiled stand-in for scikit-learn's histogram gradient boosting, which grows the same trees."""

from collections import deque
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fsopt.learners.boosting.booster import PER_FIT, Boosted, Booster, most_leaves, stops_early
from fsopt.learners.fold import Fold, Predictor, Response

__all__ = ["Boosted", "Booster", "predictor"]

_MOST_LEAVES = 1024  # each has a histogram, and each split looks through them all
_REMEMBERED = 4  # fits; a backward search needs only the one that it steps from


def predictor(
    estimator: BaseEstimator, fold: Fold, response: Response, tuned: Collection[str]
) -> Predictor | None:
    if not (PER_FIT.issuperset(tuned) and _is_compiled(estimator, fold)):
        return None
    try:
        booster = Booster(estimator, fold)
    except ValueError:  # class weights or a validation share that scikit-learn refuses too, in its own words
        return None
    return _Predictor(booster, response)


def _is_compiled(estimator: BaseEstimator, fold: Fold) -> bool:
    params = estimator.get_params()
    try:
        estimator._validate_params()
    except ValueError:
        return False
    named = params["categorical_features"]
    categorical = np.zeros(fold.X_train.shape[1], bool) if fold.categorical is None else fold.categorical
    marked = np.zeros_like(categorical) if named is None or isinstance(named, str) else np.asarray(named)
    levels = (np.unique(column[~np.isnan(column)]) for column in fold.X_train.T[categorical])
    return (
        params["loss"] in ("log_loss", "squared_error")
        and params["monotonic_cst"] is None
        and params["interaction_cst"] is None
        and (params["scoring"] == "loss" or not stops_early(params, len(fold.y_train)))
        and most_leaves(params, len(fold.y_train)) <= _MOST_LEAVES
        and marked.dtype == bool
        and np.array_equal(marked, categorical)
        and all(len(known) <= params["max_bins"] for known in levels)
    )


class _Fit(NamedTuple):
    mask: np.ndarray
    used: np.ndarray  # the columns of `mask` that some split is on
    changes: dict[str, Any]
    outputs: np.ndarray

    def answers(self, mask: np.ndarray, changes: dict[str, Any]) -> bool:
        """Whether a candidate only lacks columns that no split used, and so has the same trees."""
        return changes == self.changes and bool((self.used <= mask).all() and (mask <= self.mask).all())


class _Predictor:
    def __init__(self, booster: Booster, response: Response) -> None:
        self._booster, self._response = booster, response
        self._recent: deque[_Fit] = deque(maxlen=_REMEMBERED)

    def __call__(self, masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        changes = ({name: row[i].item() for name, row in params.items()} for i in range(len(masks)))
        return np.stack([self._outputs(*candidate) for candidate in zip(masks, changes, strict=True)])

    def _outputs(self, mask: np.ndarray, changes: dict[str, Any]) -> np.ndarray:
        for k, known in enumerate(self._recent):
            if known.answers(mask, changes):
                del self._recent[k]
                self._recent.append(known)
                return known.outputs
        boosted = self._booster.fit(mask, **changes)
        outputs = boosted.outputs(self._response)
        if (self._booster.params | changes)["max_features"] == 1:  # else every column sways the draws
            self._recent.append(_Fit(mask.copy(), boosted.importances > 0, changes, outputs))
        return outputs
