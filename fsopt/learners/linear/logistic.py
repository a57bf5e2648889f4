"""Logistic regression for a population of masks: scikit-learn's `LogisticRegression`, compiled.

Candidates fit the training rows alike, so each starts from the quadratic model of the loss around an earlier
one's margins, the anchor. A predictor keeps its anchor, so one thread at a time may call it.
"""

from collections.abc import Collection, Mapping
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.lanes import WIDTH, aligned_zeros
from fsopt.learners.linear.algebra import PANEL, allocating_kernel, blank, combine, factorise, mix, padded
from fsopt.learners.linear.design import (
    centred_columns,
    indicators,
    is_valid,
    responder,
    revise_row_products,
    row_products,
)
from fsopt.learners.linear.newton import (
    MOST_FACTORISED,
    blank_squares,
    minimise,
    part_of_model,
    quadratic_model,
)
from fsopt.learners.masks import Reference, new_reference, selected

# liblinear penalises the intercept, and the stochastic solvers seldom reach the optimum.
_SOLVERS = ("auto", "lbfgs", "newton-cg", "newton-cholesky")
_LOOSEST_TOLERANCE, _TIGHTEST_TOLERANCE = 1e-4, 1e-6  # scikit-learn's default; what single precision allows
_LEAST_ITERATIONS = 100  # scikit-learn's default. Fewer are meant to stop early
_LARGEST_SCALE = 100  # on columns of larger values, scikit-learn's solver stops far from the optimum
_MOST_STORED = 2**20  # numbers in the quadratic model of all columns
_ANCHOR_LIFE = 2  # steps times features, per squared column: renewing then takes about a tenth of the time


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """Stand in for L2-penalised logistic regression with an intercept, with `C` or `alpha` tunable."""
    if fold.classes is None or not _is_supported(estimator, tuned):
        return None
    present, members = indicators(fold)
    if len(present) < 2 or (response == "rank" and len(present) > 2):
        return None
    weights = _row_weights(estimator.class_weight, fold, present)
    if weights is None or np.square(fold.X_train).mean(axis=0).max() > _LARGEST_SCALE**2:
        return None

    (n_rows, n_columns), total = fold.X_train.shape, weights.sum()
    columns = centred_columns(fold, weights)
    rows = padded(np.vstack([columns, np.ones(columns.shape[1])]), np.float32)
    shares, targets = (
        padded(weights[None] / total, np.float32)[0],
        padded(members * weights / total, np.float32),
    )
    anchor = aligned_zeros(targets.shape, np.float32)
    stored = len(rows) if len(targets) * len(rows) ** 2 <= _MOST_STORED and n_columns <= 2 * n_rows else 0
    squares, sides = (
        np.zeros((len(targets), stored, stored), np.float32),
        np.zeros((len(targets), stored), np.float32),
    )
    is_wide = n_rows < min(n_columns, MOST_FACTORISED)
    precise = padded(columns[: n_columns if is_wide else 0], np.float64)
    kept = aligned_zeros((n_rows + -n_rows % PANEL if is_wide else 0, rows.shape[1]))
    reference, tolerance = new_reference(np.abs(columns).max(axis=1)), min(estimator.tol, _LOOSEST_TOLERANCE)
    table, wide, start = (rows, n_rows, shares, targets), (precise, reference, kept), (anchor, squares, sides)
    decide = partial(_decide, *table, *wide, *start, np.full(1, np.inf), float(tolerance))
    return responder(decide, lambda params: _alpha(estimator, params) / total, fold, present, response)


def _alpha(estimator: Any, params: Mapping[str, np.ndarray]) -> Any:
    """The penalty's strength. Up to 1.9 scikit-learn knows only its inverse, `C`."""
    if "alpha" in params:
        return params["alpha"]
    inverse = params.get("C", getattr(estimator, "C", "deprecated"))
    return estimator.alpha if isinstance(inverse, str) else 1 / inverse


def _is_supported(estimator: Any, tuned: Collection[str]) -> bool:
    return (
        type(estimator) is LogisticRegression
        and is_valid(estimator)
        and set(tuned) in (set(), {"C"}, {"alpha"})
        and estimator.solver in _SOLVERS
        and getattr(estimator, "penalty", "l2") in ("l2", "deprecated")
        and getattr(estimator, "multi_class", "auto") in ("auto", "deprecated")
        and getattr(estimator, "dual", False) in (False, "deprecated")
        and not estimator.l1_ratio
        and estimator.fit_intercept
        and estimator.max_iter >= _LEAST_ITERATIONS
        and estimator.tol >= _TIGHTEST_TOLERANCE
        and _alpha(estimator, {}) > 0  # with none, separable classes have no optimum
    )


def _row_weights(class_weight: Any, fold: Fold, present: np.ndarray) -> np.ndarray | None:
    """Each row's weight times its class's. None if scikit-learn refuses them, or a class has none."""
    assert fold.classes is not None
    weights = np.ones(len(fold.y_train)) if fold.weights is None else fold.weights
    # From 1.7 on, "balanced" evens out the classes' weights and not their numbers of rows.
    weighted = (
        {"sample_weight": weights} if "sample_weight" in signature(compute_class_weight).parameters else {}
    )
    positions = np.searchsorted(present, fold.y_train)
    if weights.min() < 0 or not np.bincount(positions, weights).all():
        return None
    if class_weight is None:
        return weights
    try:
        labels = fold.classes[fold.y_train]
        by_class = compute_class_weight(class_weight, classes=fold.classes[present], y=labels, **weighted)
    except ValueError:
        return None
    return weights * by_class[positions] if by_class.min() > 0 else None


@kernel
def _decide(
    rows: np.ndarray,
    n_rows: int,
    weights: np.ndarray,
    targets: np.ndarray,
    precise: np.ndarray,
    reference: Reference,
    kept: np.ndarray,
    anchor: np.ndarray,
    squares: np.ndarray,
    sides: np.ndarray,
    age: np.ndarray,
    tolerance: float,
    masks: np.ndarray,
    penalties: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """Fill `decisions`. `rows` holds the table's columns and then ones; `precise` a wide table's in float64.

    `squares` and `sides`, if they have room, are the anchor's quadratic model, and `age` the work done since.
    """
    room, start, revised = np.empty(len(rows), np.uint32), n_rows - n_rows % WIDTH, False
    margins, found = blank(len(targets), n_rows, rows), blank(len(targets), rows.shape[1] - start, rows)
    for i in range(len(masks)):
        size = len(selected(masks[i], room))
        room[size] = len(rows) - 1
        features, chosen, rotated = rows, room[: size + 1], len(kept) > 0 and size > n_rows
        if rotated:
            if not revised:
                revise_row_products(reference, kept, precise, masks)
                revised = True
            features = _rotated(row_products(reference, kept, precise, masks[i]), n_rows, rows)
            chosen = np.arange(len(features)).astype(np.uint32)
        if len(chosen) > MOST_FACTORISED:
            model = blank_squares(np.int64(0), size, rows), blank(len(targets), len(chosen), rows)
        elif sides.size and age[0] < np.inf and not rotated:
            model = part_of_model(squares, sides, chosen)
        else:
            model = quadratic_model(features, chosen, weights, targets, anchor)
        hessians, coefficients = model
        # One element of the table's own gradient could gather all of a rotated one's.
        within = tolerance / np.sqrt(n_rows) if rotated else tolerance
        steps = minimise(
            features, chosen, weights, targets, penalties[i], within, hessians, coefficients, margins
        )
        combine(coefficients, features, chosen, start, found)
        for k in range(len(found)):
            source, target = found[k, n_rows - start :], decisions[i, k]
            for row in range(len(target)):
                target[row] = source[row]
        age[0] += (steps + 1) * len(chosen)
        anchor[:] = 0
        mix(anchor, anchor, 1.0, margins)
        if sides.size and age[0] >= _ANCHOR_LIFE * len(rows) ** 2:
            _store_model(rows, weights, targets, anchor, squares, sides)
            age[0] = 0


@allocating_kernel
def _rotated(products: np.ndarray, n_rows: int, like: np.ndarray) -> np.ndarray:
    """A feature per training row, and ones. The rows keep their products, and so the model stays the same."""
    factorise(products, n_rows)
    features = blank(n_rows + 1, products.shape[1], like)
    for i in range(n_rows):
        for j in range(products.shape[1]):
            features[i, j] = products[i, j]
    features[n_rows] = 1
    return features


@allocating_kernel
def _store_model(
    rows: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    anchor: np.ndarray,
    squares: np.ndarray,
    sides: np.ndarray,
) -> None:
    everything = np.arange(len(rows)).astype(np.uint32)
    new_squares, new_sides = quadratic_model(rows, everything, weights, targets, anchor)
    for k in range(len(sides)):
        for i in range(len(rows)):
            sides[k, i] = new_sides[k, i]
            for j in range(i, len(rows)):
                squares[k, i, j] = new_squares[k, i, j]
