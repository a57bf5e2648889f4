"""k nearest neighbours for a population of masks: scikit-learn's classifier and regressor, compiled.

There are three neighbour searches: `integers` for unweighted Euclidean k-NN on large tables, `kd_tree` where
tied distances decide the neighbours, and `floats` otherwise. Except in `kd_tree`, a tie goes to the earlier
row. A predictor caches distances between calls, so it is not thread-safe.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

import numpy as np

from fsopt.learners.fold import Fold, LeftOut, Predictor, Response, in_batches
from fsopt.learners.knn.floats import float_search
from fsopt.learners.knn.integers import integer_search
from fsopt.learners.knn.kd_tree import new_tie_stats, predict_kd_tree
from fsopt.learners.knn.vote import new_votes
from fsopt.learners.support import Unsupported, check_support

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
_MAX_ROWS = 200_000  # with more, brute force is slower than scikit-learn's trees on small subsets
_BATCH = 128  # masks per call of a Numba kernel, which Ctrl-C cannot interrupt


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    """The compiled learner for Euclidean or Manhattan k-NN, with uniform or distance weights."""
    return left_out_predictor(estimator, fold, None, response, tuned)


def left_out_predictor(
    estimator: Any, fold: Fold, left_out: LeftOut | None, response: Response, tuned: Collection[str]
) -> Predictor:
    """As `predictor`; given `left_out`, it predicts all the splits of leave-one-out at once."""
    groups, scale_factors = (left_out.groups, left_out.scale_factors) if left_out else (np.arange(0), None)
    n_extra = int(np.bincount(groups).max(initial=0))
    max_k = len(fold.X_train) - n_extra
    power = estimator.p if estimator.metric == "minkowski" else _POWERS.get(estimator.metric)
    check_support(
        tuned,
        ["n_neighbors"],
        p=power in (1, 2) or estimator.metric != "minkowski",
        metric=power is not None,
        metric_params=not estimator.metric_params,
        weights=not callable(estimator.weights),
        n_neighbors=estimator.n_neighbors and (tuned or estimator.n_neighbors <= max_k),
    )
    if max_k > _MAX_ROWS:
        raise Unsupported(f"more than {_MAX_ROWS:,} training rows")
    squared, weighted = power == 2, estimator.weights == "distance"
    # The ranking score, the fraction of votes for class 1, equals regression on the class codes.
    n_classes = 0 if fold.classes is None or response == "rank" else len(fold.classes)
    ranks = (max_k if tuned else int(estimator.n_neighbors)) + n_extra
    options = {"n_classes": n_classes, "weighted": weighted, "squared": squared, "n_extra": n_extra}
    votes = new_votes(fold.y_train, groups, ranks, **options)
    ties = new_tie_stats(fold.X_train, {"auto": max_k // 2, "kd_tree": max_k + 1}.get(estimator.algorithm, 0))
    by_integers = integer_search(fold, votes, ties, ranks) if squared and not (weighted or n_extra) else None
    floats = cache(lambda: float_search(fold, scale_factors, votes, ties, ranks))  # built only when needed
    default_ks = np.full(_BATCH, min(estimator.n_neighbors, max_k), np.int64)
    n_test, width = len(fold.X_test), n_classes if response == "probability" else 1

    def by_floats(masks: np.ndarray, ks: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        for i in floats()(masks, ks, outputs):
            train, test = fold.X_train.compress(masks[i], axis=1), fold.X_test.compress(masks[i], axis=1)
            predict_kd_tree(train, test, estimator.leaf_size, votes, ks[i], outputs[i])
        return outputs

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        if len(masks) > _BATCH:
            return in_batches(predict, masks, params, _BATCH)
        ks = params["n_neighbors"].clip(1, max_k).astype(np.int64) if params else default_ks
        outputs = np.empty((len(masks), n_test, width))
        if by_integers is None or len(skipped := by_integers(masks, ks, outputs)) == len(masks):
            by_floats(masks, ks, outputs)
        elif skipped:
            outputs[skipped] = by_floats(masks[skipped], ks[skipped], outputs[skipped])
        return outputs if response == "probability" else outputs[..., 0]

    return predict
