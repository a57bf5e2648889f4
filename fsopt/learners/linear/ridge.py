"""A compiled version of scikit-learn's `Ridge` and `RidgeClassifier` that fits many masks per call.

The Gram matrix XᵀX and Xᵀy are computed once for all columns, and each mask's normal equations are taken from
them. A mask with more columns than rows is solved in the dual form, which has one unknown per row.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.linear.algebra import (
    PANEL,
    add_scaled,
    allocating_kernel,
    cho_solve,
    cholesky,
    combine_rows,
    forward_substitute,
    pad_rows,
    row_dots,
    take_submatrix,
    weighted_gram,
    zero_matrix,
    zero_triangle,
)
from fsopt.learners.linear.base import centred_columns, class_indicators, dual_grams, make_predictor
from fsopt.learners.masks import Reference, new_reference, selected_columns
from fsopt.learners.simd import WIDTH, aligned_zeros
from fsopt.learners.support import Unsupported, check_support

_SMALL_GRAM = 512  # columns (2 MB). A larger Gram matrix is precomputed only if X is larger still


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    """Compiled ridge regression. It needs an intercept and an exact solver, and can tune only `alpha`."""
    check_support(
        tuned,
        ["alpha"],
        solver=estimator.solver in ("auto", "cholesky", "svd"),
        fit_intercept=estimator.fit_intercept,
        positive=not estimator.positive,
        alpha=np.ndim(estimator.alpha) == 0 and estimator.alpha > 0,  # at 0, collinear columns are unstable
    )
    n_rows, n_columns = fold.X_train.shape
    weights = np.ones(n_rows) if fold.weights is None else fold.weights.astype(np.float64)
    present, targets = None, fold.y_train[None]
    if fold.classes is not None:
        present, is_class = class_indicators(fold)
        targets = 2.0 * is_class - 1
        weights *= compute_sample_weight(estimator.class_weight or None, fold.classes[fold.y_train])
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise Unsupported("these class weights")

    # Scaling each row by the square root of its weight turns weighted least squares into the ordinary kind.
    means = np.average(targets, axis=1, weights=weights)
    targets = pad_rows((targets - means[:, None]) * np.sqrt(weights), np.float64)
    Xt = pad_rows(centred_columns(fold, weights), np.float64)
    Xt[:, :n_rows] *= np.sqrt(weights)
    is_train = pad_rows(np.ones((1, n_rows)), np.float64)[0]
    gram_size = n_columns if n_columns <= max(n_rows, _SMALL_GRAM) else 0
    gram, Xty = np.zeros((gram_size, gram_size)), np.zeros((len(targets), n_columns))
    _precompute(Xt, is_train, targets, gram, Xty)
    dual_cache = aligned_zeros((n_rows + -n_rows % PANEL if n_columns > n_rows else 0, Xt.shape[1]))
    reference = new_reference(np.abs(Xt).max(axis=1))
    decide = partial(
        _decision_function, Xt, n_rows, is_train, targets, means, gram, Xty, reference, dual_cache
    )
    return make_predictor(
        decide, lambda params: params.get("alpha", estimator.alpha), fold, present, response
    )


@kernel
def _precompute(
    Xt: np.ndarray, is_train: np.ndarray, targets: np.ndarray, gram: np.ndarray, Xty: np.ndarray
) -> None:
    """Write XᵀX to `gram`, unless that is empty, and Xᵀy to `Xty`."""
    all_columns = np.arange(len(Xt)).astype(np.uint32)
    weighted_gram(Xt, all_columns[: len(gram)], is_train, gram)
    row_dots(targets, Xt, all_columns, Xty, np.int64(0))


@kernel
def _decision_function(
    Xt: np.ndarray,
    n_rows: int,
    is_train: np.ndarray,
    targets: np.ndarray,
    means: np.ndarray,
    gram: np.ndarray,
    Xty: np.ndarray,
    reference: Reference,
    dual_cache: np.ndarray,
    masks: np.ndarray,
    alphas: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """Fit each mask and fill `decisions`. `is_train` is 1 for the `n_rows` training rows, then padding."""
    buffer, start = np.empty(len(Xt), np.uint32), n_rows - n_rows % WIDTH
    grams = np.empty((0, 0, 0))  # the dual Gram matrices of this mask and the next few
    scores = zero_matrix(len(targets), Xt.shape[1] - start, Xt)
    for i in range(len(masks)):
        active, grams = selected_columns(masks[i], buffer), grams[1:]
        if len(active) <= n_rows:
            coef = _solve_primal(Xt, active, is_train, gram, Xty, alphas[i])
            combine_rows(coef, Xt, active, start, scores)
        else:
            grams = grams if len(grams) else dual_grams(reference, dual_cache, Xt, masks, i)
            _solve_dual(grams[0], n_rows, targets, alphas[i], start, scores)
        for k in range(len(scores)):
            source, target = scores[k, n_rows - start :], decisions[i, k]
            for row in range(len(target)):
                target[row] = source[row] + means[k]


@allocating_kernel
def _solve_primal(
    Xt: np.ndarray,
    active: np.ndarray,
    is_train: np.ndarray,
    gram: np.ndarray,
    Xty: np.ndarray,
    alpha: float,
) -> np.ndarray:
    """The coefficients (XᵀX + alpha I)⁻¹ Xᵀy."""
    size = len(active)
    system, coef = zero_triangle(size, size, Xt), zero_matrix(len(Xty), size, Xt)
    if len(gram):
        take_submatrix(gram, active, system)
    else:
        weighted_gram(Xt, active, is_train, system)
    for i in range(size):
        system[i, i] += alpha
        for k in range(len(Xty)):
            coef[k, i] = Xty[k, active[i]]
    cholesky(system, size)
    cho_solve(system, size, coef)
    return coef


@allocating_kernel
def _solve_dual(
    system: np.ndarray, n_rows: int, targets: np.ndarray, alpha: float, start: int, scores: np.ndarray
) -> None:
    """Write X_test Xᵀ (XXᵀ + alpha I)⁻¹ y to `scores`, for the rows from `start` on. Overwrites `system`."""
    for i in range(n_rows):
        system[i, i] += alpha
    cholesky(system, n_rows)
    solved = zero_matrix(len(targets), n_rows, targets)
    add_scaled(solved, solved, 1.0, targets)
    forward_substitute(system, n_rows, solved)
    combine_rows(solved, system, np.arange(n_rows).astype(np.uint32), start, scores)
