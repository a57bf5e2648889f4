"""k-NN on subsets with so few distinct rows that ties pick the neighbours.

There the model is whatever scikit-learn's k-d tree makes of the ties, and only that tree can tell.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.neighbors import KDTree

from fsopt.jit import kernel
from fsopt.learners.fold import Fold

_TREE_COLUMNS = 15  # above this, scikit-learn compares all pairs, and like fsopt favours the earlier rows


def tie_breaker(
    estimator: Any, fold: Fold, power: int, n_classes: int, least_k: int
) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None] | None:
    """A function of (masks, ks, outputs) that overwrites the outputs of tied masks; None if none can be.

    A mask is tied if a row can expect k others to equal it, were the columns independent.
    """
    n_train, repeats = len(fold.X_train), _repeat_chances(fold.X_train)
    if estimator.algorithm not in ("auto", "kd_tree") or n_train * repeats.max() < least_k:
        return None
    metric = "euclidean" if power == 2 else "manhattan"

    def break_ties(masks: np.ndarray, ks: np.ndarray, outputs: np.ndarray) -> None:
        for i in _tied(masks, ks, repeats, n_train):
            if estimator.algorithm == "kd_tree" or ks[i] < n_train // 2:  # else scikit-learn builds no tree
                tree = KDTree(fold.X_train[:, masks[i]], estimator.leaf_size, metric)
                distances, rows = tree.query(fold.X_test[:, masks[i]], ks[i])
                outputs[i] = _vote(fold.y_train[rows], distances, estimator.weights, n_classes)

    return break_ties


@kernel
def _tied(masks: np.ndarray, ks: np.ndarray, repeats: np.ndarray, n_train: int) -> list[int]:
    """The positions of the tied masks, among those narrow enough for a tree."""
    found = []
    for i in range(len(masks)):
        size, equals = 0, float(n_train)
        for column in range(masks.shape[1]):
            if masks[i, column]:
                size, equals = size + 1, equals * repeats[column]
                if size > _TREE_COLUMNS or equals < ks[i]:
                    break
        else:
            found.append(i)
    return found


def _repeat_chances(X: np.ndarray) -> np.ndarray:
    """For each column, the chance that two different rows have the same value."""
    ordered, position = np.sort(X, axis=0), np.arange(len(X), dtype=np.int32)[:, None]
    first_equal = np.maximum.accumulate(np.where(ordered != np.roll(ordered, 1, axis=0), position, 0))
    return (position - first_equal).sum(axis=0) / max(1, len(X) * (len(X) - 1) // 2)


def _vote(targets: np.ndarray, distances: np.ndarray, weighting: str | None, n_classes: int) -> np.ndarray:
    """Each row's vote among its neighbours or, if `n_classes` is 0, their mean."""
    weights = np.ones_like(distances)
    if weighting == "distance":  # rows that equal the query alone count
        weights = np.where(distances[:, :1] == 0, distances == 0, 1 / distances.clip(1e-300))
    if not n_classes:
        return (weights * targets).sum(axis=1) / weights.sum(axis=1)
    cells = targets + n_classes * np.arange(len(targets))[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), n_classes * len(targets))
    return votes.reshape(-1, n_classes).argmax(axis=1)
