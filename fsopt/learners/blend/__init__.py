"""The learner `blend`, and its compiled stand-in.

The stand-in differs from the model by chance alone: it draws other columns for the trees' splits, and uses
the exact kernel on a sample of the rows where the model has random features on all.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fsopt.learners.blend import rules
from fsopt.learners.blend.members import Kernel, Linear, Members, linked
from fsopt.learners.fold import Fold, Predictor, Response


def predictor(estimator: BaseEstimator, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    members, given = Members(fold, estimator.random_state), estimator.get_params()
    thresholds = members.prior if given["class_weight"] == "balanced" else None

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        changes = ({name: row[i].item() for name, row in params.items()} for i in range(len(masks)))
        blended = (_blended(members, mask, given | own) for mask, own in zip(masks, changes, strict=True))
        return np.stack([as_response(predictions, response, thresholds) for predictions in blended])

    return predict


def as_response(predictions: np.ndarray, response: Response, thresholds: np.ndarray | None) -> np.ndarray:
    """(rows, targets) predictions as a response. A row's class is the one furthest above its threshold."""
    if predictions.shape[1] == 1:
        return predictions[:, 0]
    if response == "prediction":
        scale = 1 if thresholds is None else np.where(thresholds > 0, thresholds, np.inf)
        return np.asarray((predictions / scale).argmax(axis=1))
    return predictions[:, 1] if response == "rank" and predictions.shape[1] == 2 else predictions


def _blended(members: Members, mask: np.ndarray, given: dict[str, Any]) -> np.ndarray:
    params = rules.settled(given, members.n_rows, int(mask.sum()))
    total = np.zeros((len(members.fold.X_test), len(members.prior)))
    if params["linear"]:
        total += params["linear"] * Linear(members, mask).predict(params["linear_penalty"])
    if params["boosted"]:
        total += params["boosted"] * members.boosted(mask, params["trees"], params["leaves"]).stages[-1]
    if params["kernel"]:
        fit = Kernel(members, mask).predict(params["kernel_penalty"], params["kernel_gamma"])
        if members.classifies:
            fit = linked(fit, members.prior, params["kernel_slope"], params["kernel_shift"])
        total += params["kernel"] * fit
    return total
