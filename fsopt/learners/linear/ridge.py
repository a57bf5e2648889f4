"""Ridge regression for a population of masks: scikit-learn's `Ridge` and `RidgeClassifier`, compiled.

A mask's equations are a part of those of all columns, which are set up once. A mask with more columns than
there are rows is solved in the dual form, with an unknown per row.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.utils.class_weight import compute_sample_weight

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.lanes import WIDTH, aligned_zeros
from fsopt.learners.linear.algebra import (
    PANEL,
    allocating_kernel,
    blank,
    blank_square,
    combine,
    dots,
    factorise,
    inner_products,
    mix,
    padded,
    solve,
    solve_transposed,
    take_square,
)
from fsopt.learners.linear.design import (
    centred_columns,
    indicators,
    is_valid,
    responder,
    revise_row_products,
    row_products,
)
from fsopt.learners.masks import Reference, new_reference, selected

_EXACT_SOLVERS = ("auto", "cholesky", "svd")
_ALWAYS_STORED = 512  # so few columns' products take 2 MB. More are stored if the table itself is larger


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """Stand in for ridge regression with an intercept and an exact solver, with `alpha` tunable."""
    if not _is_supported(estimator, fold, tuned) or response == "probability":
        return None
    n_rows, n_columns = fold.X_train.shape
    weights = np.ones(n_rows) if fold.weights is None else fold.weights.astype(np.float64)
    present, targets = None, fold.y_train[None]
    if fold.classes is not None:
        present, members = indicators(fold)
        if len(present) < 2 or (response == "rank" and len(present) > 2):
            return None
        targets = 2.0 * members - 1
        try:
            weights *= compute_sample_weight(estimator.class_weight or None, fold.classes[fold.y_train])
        except ValueError:  # scikit-learn's own fit will say what is wrong
            return None
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        return None

    # Rows that are scaled by the roots of their weights need no weights.
    means = np.average(targets, axis=1, weights=weights)
    targets = padded((targets - means[:, None]) * np.sqrt(weights), np.float64)
    columns = padded(centred_columns(fold, weights), np.float64)
    columns[:, :n_rows] *= np.sqrt(weights)
    training = padded(np.ones((1, n_rows)), np.float64)[0]
    stored = n_columns if n_columns <= max(n_rows, _ALWAYS_STORED) else 0
    products, sides = np.zeros((stored, stored)), np.zeros((len(targets), n_columns))
    _set_up(columns, training, targets, products, sides)
    kept = aligned_zeros((n_rows + -n_rows % PANEL if n_columns > n_rows else 0, columns.shape[1]))
    reference = new_reference(np.abs(columns).max(axis=1))
    decide = partial(_decide, columns, n_rows, training, targets, means, products, sides, reference, kept)
    return responder(decide, lambda params: params.get("alpha", estimator.alpha), fold, present, response)


def _is_supported(estimator: Any, fold: Fold, tuned: Collection[str]) -> bool:
    return (
        type(estimator) is (Ridge if fold.classes is None else RidgeClassifier)
        and is_valid(estimator)
        and set(tuned) <= {"alpha"}
        and estimator.solver in _EXACT_SOLVERS
        and estimator.fit_intercept
        and not estimator.positive
        and np.ndim(estimator.alpha) == 0
        and estimator.alpha > 0  # with none, collinear columns leave the model to rounding errors
    )


@kernel
def _set_up(
    columns: np.ndarray, training: np.ndarray, targets: np.ndarray, products: np.ndarray, sides: np.ndarray
) -> None:
    """Fill `products` with XᵀX, if it has room, and `sides` with Xᵀy."""
    everything = np.arange(len(columns)).astype(np.uint32)
    inner_products(columns, everything[: len(products)], training, products)
    dots(targets, columns, everything, sides, np.int64(0))


@kernel
def _decide(
    columns: np.ndarray,
    n_rows: int,
    training: np.ndarray,
    targets: np.ndarray,
    means: np.ndarray,
    products: np.ndarray,
    sides: np.ndarray,
    reference: Reference,
    kept: np.ndarray,
    masks: np.ndarray,
    alphas: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """Fill `decisions`. `training` is 1 for the first `n_rows` rows, and 0 up to a whole vector."""
    room, start, revised = np.empty(len(columns), np.uint32), n_rows - n_rows % WIDTH, False
    found = blank(len(targets), columns.shape[1] - start, columns)
    for i in range(len(masks)):
        chosen = selected(masks[i], room)
        if len(chosen) <= n_rows:
            coefficients = _primal(columns, chosen, training, products, sides, alphas[i])
            combine(coefficients, columns, chosen, start, found)
        else:
            if not revised:
                revise_row_products(reference, kept, columns, masks)
                revised = True
            _dual(row_products(reference, kept, columns, masks[i]), n_rows, targets, alphas[i], start, found)
        for k in range(len(found)):
            source, target = found[k, n_rows - start :], decisions[i, k]
            for row in range(len(target)):
                target[row] = source[row] + means[k]


@allocating_kernel
def _primal(
    columns: np.ndarray,
    chosen: np.ndarray,
    training: np.ndarray,
    products: np.ndarray,
    sides: np.ndarray,
    alpha: float,
) -> np.ndarray:
    """The coefficients (XᵀX + alpha I)⁻¹ Xᵀy."""
    size = len(chosen)
    square, coefficients = blank_square(size, size, columns), blank(len(sides), size, columns)
    if len(products):
        take_square(products, chosen, square)
    else:
        inner_products(columns, chosen, training, square)
    for i in range(size):
        square[i, i] += alpha
        for k in range(len(sides)):
            coefficients[k, i] = sides[k, chosen[i]]
    factorise(square, size)
    solve(square, size, coefficients)
    return coefficients


@allocating_kernel
def _dual(
    square: np.ndarray, n_rows: int, targets: np.ndarray, alpha: float, start: int, found: np.ndarray
) -> None:
    """Fill `found` with X_test Xᵀ (XXᵀ + alpha I)⁻¹ y, for the rows from `start` on. Overwrites `square`."""
    for i in range(n_rows):
        square[i, i] += alpha
    factorise(square, n_rows)
    solved = blank(len(targets), n_rows, targets)
    mix(solved, solved, 1.0, targets)
    solve_transposed(square, n_rows, solved)
    combine(solved, square, np.arange(n_rows).astype(np.uint32), start, found)
