"""Code shared by the linear models: centring, the dual Gram matrix, and predictions from decision values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response, in_batches
from fsopt.learners.linear.algebra import (
    add_outer_products,
    add_scaled,
    allocating_kernel,
    update_outer_products,
    zero_matrix,
)
from fsopt.learners.masks import Reference, buffer_length, column_changes, reference_columns, update_reference
from fsopt.learners.support import by_class

_WORK_PER_CALL = 10**8  # cells of X times outputs. About a second, as Ctrl-C cannot interrupt Numba code
_DECISIONS_PER_CALL = 10**6
_MAX_GRAMS = 5  # dual Gram matrices computed together. With more, too few columns share a pattern of bits

# (masks, penalties, decisions): writes the decision values, of shape (candidates, outputs, test rows).
DecisionFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


def centred_columns(fold: Fold, weights: np.ndarray) -> np.ndarray:
    """Xᵀ, training rows then test rows, minus the weighted training mean. Only the intercept changes."""
    Xt = np.vstack([fold.X_train, fold.X_test])
    Xt -= np.einsum("i,ij", weights, fold.X_train) / weights.sum()
    return Xt.T


def class_indicators(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """The training classes, and their one-hot indicators as (outputs, rows). Binary has only one output."""
    present = np.unique(fold.y_train)
    return present, fold.y_train == (present[1:] if len(present) == 2 else present)[:, None]


def make_predictor(
    decision_function: DecisionFunction,
    penalties: Callable[[Mapping[str, np.ndarray]], Any],
    fold: Fold,
    present: np.ndarray | None,
    response: Response,
) -> Predictor:
    """Build a predictor. `present` lists the training classes, and `penalties` maps parameters to alpha."""
    n_test, n_outputs = len(fold.X_test), 1 if present is None or len(present) == 2 else len(present)
    work = (fold.X_train.size + fold.X_test.size) * n_outputs
    batch = max(1, min(_WORK_PER_CALL // work, _DECISIONS_PER_CALL // (n_outputs * n_test)))
    n_classes = 0 if fold.classes is None else len(fold.classes)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        if len(masks) > batch:
            return in_batches(predict, masks, params, batch)
        alphas, decisions = np.empty(len(masks)), np.empty((len(masks), n_outputs, n_test))
        alphas[:] = penalties(params)
        decision_function(masks, alphas, decisions)
        if present is None:
            return decisions[:, 0]
        if response == "rank":
            return by_class(decisions, present, n_classes)
        if response == "prediction":
            return _predict_labels(decisions, present)
        proba = expit(decisions * [[-1], [1]]) if len(present) == 2 else softmax(decisions, axis=1)
        return by_class(proba, present, n_classes)

    return predict


@allocating_kernel
def dual_grams(
    reference: Reference, dual_cache: np.ndarray, Xt: np.ndarray, masks: np.ndarray, first: int
) -> np.ndarray:
    """The upper triangle of the dual Gram matrix X_train Xᵀ for a few masks from `first` on. X has all rows.

    With more columns than rows, this is all that an L2-penalised linear model needs. `dual_cache` is
    the matrix of the reference mask, and both are updated once per batch.
    """
    height, width = dual_cache.shape
    count = min(len(masks) - first, _MAX_GRAMS, max(1, len(Xt) // height))  # together no larger than X
    grams = zero_matrix(count * height, width, Xt).reshape(count, height, width)
    buffer = np.empty(buffer_length(reference), np.uint32)
    if first == 0 and update_reference(reference, masks, True):
        dual_cache[:] = 0
        add_outer_products(dual_cache, Xt, reference_columns(reference, buffer), 1.0)
    added_to, removed_from = np.zeros(len(Xt), np.uint8), np.zeros(len(Xt), np.uint8)
    for i in range(count):
        from_cache, added, removed = column_changes(reference, masks[first + i], True, buffer)
        if from_cache:
            add_scaled(grams[i], grams[i], 1.0, dual_cache)
        for column in added:
            added_to[column] |= 1 << i
        for column in removed:
            removed_from[column] |= 1 << i
    update_outer_products(grams, Xt, added_to, removed_from)
    return grams


@kernel
def _predict_labels(decisions: np.ndarray, present: np.ndarray) -> np.ndarray:
    n_candidates, n_outputs, n_rows = decisions.shape
    labels, best = np.empty((n_candidates, n_rows), np.int64), np.empty(n_rows)
    skipped = len(present) - n_outputs  # if binary, the first class has an implicit decision value of 0
    for i in range(n_candidates):
        winners = labels[i]
        for row in range(n_rows):
            winners[row], best[row] = present[0], 0.0 if skipped else -np.inf
        for k in range(n_outputs):
            values, label = decisions[i, k], present[k + skipped]
            for row in range(n_rows):
                winners[row] = label if values[row] > best[row] else winners[row]
                best[row] = max(best[row], values[row])
    return labels
