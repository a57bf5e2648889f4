"""A compiled version of scikit-learn's HistGradientBoosting estimators that grows the same trees."""

from collections import deque
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fsopt.learners.boosting.bins import SUBSAMPLE
from fsopt.learners.boosting.booster import PER_FIT_PARAMS, Booster, max_leaf_count, uses_early_stopping
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.support import SKLEARN_VERSION, Unsupported, check_support

__all__ = ["Booster", "predictor"]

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
    booster = Booster(estimator, fold, lowest_threshold=SKLEARN_VERSION >= (1, 10))
    if SKLEARN_VERSION < (1, 9) and not (
        n_rows <= SUBSAMPLE and booster.weights.all() and _bins_each_value(fold.X_train, params["max_bins"])
    ):
        raise Unsupported("the bins that scikit-learn before 1.9 gives this table")
    return _cached_predictor(booster, response)


def _bins_each_value(X: np.ndarray, max_bins: int) -> bool:
    return all(len(np.unique(column[~np.isnan(column)])) <= max_bins for column in X.T)


def _cached_predictor(booster: Booster, response: Response) -> Predictor:
    """A candidate that only drops columns which a recent fit never split on would get the same trees."""
    recent: deque[tuple[np.ndarray, np.ndarray, dict[str, Any], np.ndarray]] = deque(maxlen=_CACHE_SIZE)

    def outputs_of(mask: np.ndarray, overrides: dict[str, Any]) -> np.ndarray:
        for k, (offered, used, values, outputs) in enumerate(recent):
            if values == overrides and (used <= mask).all() and (mask <= offered).all():
                del recent[k]
                recent.append((offered, used, values, outputs))
                return outputs
        result = booster.fit(mask, **overrides)
        outputs = result.outputs(response)
        if (booster.params | overrides)["max_features"] == 1:  # else unused columns affect sampling
            recent.append((mask.copy(), result.importances > 0, overrides, outputs))
        return outputs

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        overrides = ({name: row[i].item() for name, row in params.items()} for i in range(len(masks)))
        return np.stack(list(map(outputs_of, masks, overrides)))

    return predict
