"""k nearest neighbours for a population of masks: scikit-learn's classifier and regressor, compiled.

Three searches find the neighbours: `integers` the plain case on large tables, `ties` where ties are so
common that they pick the neighbours, and `floats` all else. Outside `ties`, the earlier of equally near rows
is taken. A predictor keeps distances between calls, so one thread at a time may call it.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fsopt.learners.fold import Fold, LeftOut, Predictor, Response, in_batches
from fsopt.learners.knn.floats import float_search
from fsopt.learners.knn.integers import integer_search
from fsopt.learners.knn.ties import new_ties, predict_tied
from fsopt.learners.knn.vote import new_ballot

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
_MOST_ROWS = 200_000  # beyond this, comparing all pairs loses to scikit-learn's trees on small subsets
_BATCH = 128  # masks in one call of a kernel, which does not see Ctrl-C


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """Stand in for Euclidean or Manhattan k-NN, uniform or distance-weighted, with `n_neighbors` tunable."""
    return left_out_predictor(estimator, fold, None, response, tuned)


def left_out_predictor(
    estimator: Any, fold: Fold, left_out: LeftOut | None, response: Response, tuned: Collection[str]
) -> Predictor | None:
    """The same, and with `left_out` for all the splits of leave-one-out."""
    groups, stretch = (np.arange(0), None) if left_out is None else (left_out.groups, left_out.stretch)
    spare = int(np.bincount(groups).max(initial=0))
    most_k = len(fold.X_train) - spare
    if not _is_supported(estimator, fold, tuned, most_k):
        return None
    squared, weighted = _power(estimator) == 2, estimator.weights == "distance"
    # Ranking by the share of votes for class 1 is regression on the class codes.
    n_classes = 0 if fold.classes is None or response == "rank" else len(fold.classes)
    ranks = (most_k if tuned else int(estimator.n_neighbors)) + spare
    rules = {"n_classes": n_classes, "weighted": weighted, "squared": squared, "spare": spare}
    ballot = new_ballot(fold.y_train, groups, ranks, **rules)
    ties = new_ties(fold.X_train, {"auto": most_k // 2, "kd_tree": most_k + 1}.get(estimator.algorithm, 0))
    by_integers = integer_search(fold, ballot, ties, ranks) if squared and not (weighted or spare) else None
    floats = cache(lambda: float_search(fold, stretch, ballot, ties, ranks))  # many searches never need it
    own_ks = np.full(_BATCH, min(estimator.n_neighbors, most_k), np.int64)
    n_test, width = len(fold.X_test), n_classes if response == "probability" else 1

    def by_floats(masks: np.ndarray, ks: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        for i in floats()(masks, ks, outputs):
            predict_tied(fold.X_train, fold.X_test, estimator.leaf_size, ballot, masks[i], ks[i], outputs[i])
        return outputs

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        if len(masks) > _BATCH:
            return in_batches(predict, masks, params, _BATCH)
        ks = params["n_neighbors"].clip(1, most_k).astype(np.int64) if params else own_ks
        outputs = np.empty((len(masks), n_test, width))
        if by_integers is None or len(left := by_integers(masks, ks, outputs)) == len(masks):
            by_floats(masks, ks, outputs)
        elif left:
            outputs[left] = by_floats(masks[left], ks[left], outputs[left])
        return outputs if response == "probability" else outputs[..., 0]

    return predict


def _power(estimator: Any) -> Any:
    return estimator.p if estimator.metric == "minkowski" else _POWERS.get(estimator.metric)


def _is_supported(estimator: Any, fold: Fold, tuned: Collection[str], most_k: int) -> bool:
    return bool(
        type(estimator) is (KNeighborsRegressor if fold.classes is None else KNeighborsClassifier)
        and _power(estimator) in (1, 2)
        and not estimator.metric_params
        and estimator.weights in ("uniform", "distance", None)
        and set(tuned) <= {"n_neighbors"}
        and isinstance(estimator.n_neighbors, int | np.integer)
        and 1 <= estimator.n_neighbors <= (np.inf if tuned else most_k)
        and isinstance(estimator.leaf_size, int | np.integer)
        and estimator.leaf_size >= 1
        and most_k <= _MOST_ROWS
        and fold.weights is None
    )
