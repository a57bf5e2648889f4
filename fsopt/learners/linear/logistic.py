"""A compiled version of scikit-learn's `LogisticRegression` that fits many masks per call.

Candidates give similar training logits, so each fit is warm-started from a quadratic approximation of the
loss around an earlier candidate's logits. A predictor stores those, so it is not thread-safe.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.linear.algebra import (
    PANEL,
    add_scaled,
    allocating_kernel,
    cholesky,
    combine_rows,
    pad_rows,
    zero_matrix,
)
from fsopt.learners.linear.base import centred_columns, class_indicators, dual_grams, make_predictor
from fsopt.learners.linear.lbfgs import (
    MAX_HESSIAN_SIZE,
    minimise,
    quadratic_model,
    quadratic_submodel,
    zero_hessians,
)
from fsopt.learners.masks import Reference, new_reference, selected_columns
from fsopt.learners.simd import WIDTH, aligned_zeros
from fsopt.learners.support import Unsupported, check_support

# liblinear penalises the intercept, and the stochastic solvers seldom reach the optimum.
_SOLVERS = ("auto", "lbfgs", "newton-cg", "newton-cholesky")
_MAX_TOL, _MIN_TOL = 1e-4, 1e-6  # scikit-learn's default, and the tightest that float32 allows
_SOLVER_TOL = 2e-5  # tight enough to find a signal in the difference of two collinear columns
_MIN_MAX_ITER = 100  # scikit-learn's default. A lower `max_iter` is meant to stop before convergence
_MAX_SCALE = 100  # on columns with larger values, scikit-learn's solver stops far from the optimum
_MAX_STORED = 2**20  # the maximum number of entries in the stored Hessians of all columns
_REFRESH_AFTER = 2  # iterations times features, per entry of the Hessian. Refreshing takes 10% of the time


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor:
    """Compiled logistic regression. It needs an L2 penalty and an intercept, and can tune `C` or `alpha`."""
    check_support(
        tuned,
        ["alpha" if "alpha" in tuned else "C"],
        solver=estimator.solver in _SOLVERS,
        penalty=getattr(estimator, "penalty", "l2") in ("l2", "deprecated"),
        multi_class=getattr(estimator, "multi_class", "auto") in ("auto", "deprecated"),
        dual=getattr(estimator, "dual", False) in (False, "deprecated"),
        l1_ratio=not estimator.l1_ratio,
        fit_intercept=estimator.fit_intercept,
        max_iter=estimator.max_iter >= _MIN_MAX_ITER,
        tol=estimator.tol >= _MIN_TOL,
        C=_alpha(estimator, {}) > 0,  # without a penalty, separable classes have no optimum
    )
    present, is_class = class_indicators(fold)
    weights = _row_weights(estimator.class_weight, fold, present)
    if np.square(fold.X_train).mean(axis=0).max() > _MAX_SCALE**2:
        raise Unsupported(f"unscaled columns with values above {_MAX_SCALE}")

    (n_rows, n_columns), total = fold.X_train.shape, weights.sum()
    columns = centred_columns(fold, weights)
    Xt = pad_rows(np.vstack([columns, np.ones(columns.shape[1])]), np.float32)
    norm_weights = pad_rows(weights[None] / total, np.float32)[0]
    targets = pad_rows(is_class * weights / total, np.float32)
    last_logits = aligned_zeros(targets.shape, np.float32)
    model_size = len(Xt) if len(targets) * len(Xt) ** 2 <= _MAX_STORED and n_columns <= 2 * n_rows else 0
    full_hessians = np.zeros((len(targets), model_size, model_size), np.float32)
    full_rhs = np.zeros((len(targets), model_size), np.float32)
    is_wide = n_rows < min(n_columns, MAX_HESSIAN_SIZE)
    Xt64 = pad_rows(columns[: n_columns if is_wide else 0], np.float64)
    dual_cache = aligned_zeros((n_rows + -n_rows % PANEL if is_wide else 0, Xt.shape[1]))
    reference, tolerance = new_reference(np.abs(columns).max(axis=1)), min(estimator.tol, _MAX_TOL)
    data, dual = (Xt, n_rows, norm_weights, targets), (Xt64, reference, dual_cache)
    warm_start = (last_logits, full_hessians, full_rhs, np.full(1, np.inf))
    decide = partial(_decision_function, *data, *dual, *warm_start, float(tolerance))
    return make_predictor(decide, lambda params: _alpha(estimator, params) / total, fold, present, response)


def primal_solver(
    X: np.ndarray, y: np.ndarray, n_classes: int, weights: np.ndarray
) -> Callable[[float], tuple[np.ndarray, np.ndarray]]:
    """A function from the penalty, 1 / C, to the (columns, classes) coefficients and the classes' intercepts.

    Each fit starts from the one before. A class without rows gets the intercept -inf.
    """
    present, is_class = class_indicators(Fold(X, y, X[:0], None))
    shares = weights / weights.sum()
    means = shares @ X
    Xt = pad_rows(np.vstack([(X - means).T, np.ones(len(X))]), np.float32)
    norm_weights, targets = pad_rows(shares[None], np.float32)[0], pad_rows(is_class * shares, np.float32)
    logits = aligned_zeros(targets.shape, np.float32)

    def solve(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        coef = np.zeros((len(Xt), n_classes))
        if len(present) > 1:
            fitted = _fit(Xt, norm_weights, targets, penalty / weights.sum(), _SOLVER_TOL, logits)
            coef[:, present[-len(targets) :]] = fitted[:, : len(Xt)].T
        return coef[:-1], np.where(np.isin(range(n_classes), present), coef[-1] - means @ coef[:-1], -np.inf)

    return solve


def _alpha(estimator: Any, params: Mapping[str, np.ndarray]) -> Any:
    """The regularisation strength. Up to version 1.9, scikit-learn has only its inverse, `C`."""
    if "alpha" in params:
        return params["alpha"]
    inverse = params.get("C", getattr(estimator, "C", "deprecated"))
    return estimator.alpha if isinstance(inverse, str) else 1 / inverse


def _row_weights(class_weight: Any, fold: Fold, present: np.ndarray) -> np.ndarray:
    """Sample weights times class weights."""
    assert fold.classes is not None
    weights = np.ones(len(fold.y_train)) if fold.weights is None else fold.weights
    # From scikit-learn 1.7 on, "balanced" equalises the classes' total weights, not their row counts.
    weighted = (
        {"sample_weight": weights} if "sample_weight" in signature(compute_class_weight).parameters else {}
    )
    positions = np.searchsorted(present, fold.y_train)
    if not np.bincount(positions, weights).all():
        raise Unsupported("a class whose rows all have weight 0")
    labels = fold.classes[fold.y_train]
    by_class = compute_class_weight(class_weight, classes=fold.classes[present], y=labels, **weighted)
    if by_class.min() <= 0:
        raise Unsupported("a class weight of 0")
    return np.asarray(weights * by_class[positions])


@kernel
def _decision_function(
    Xt: np.ndarray,
    n_rows: int,
    weights: np.ndarray,
    targets: np.ndarray,
    Xt64: np.ndarray,
    reference: Reference,
    dual_cache: np.ndarray,
    last_logits: np.ndarray,
    full_hessians: np.ndarray,
    full_rhs: np.ndarray,
    age: np.ndarray,
    tolerance: float,
    masks: np.ndarray,
    penalties: np.ndarray,
    decisions: np.ndarray,
) -> None:
    """Fit each mask and fill `decisions`. `Xt` is Xᵀ plus a row of ones; `Xt64` is for the dual form.

    `full_hessians` and `full_rhs`, unless empty, hold the quadratic approximation for all columns. `age[0]`
    is the work done since it was computed.
    """
    buffer, start = np.empty(len(Xt), np.uint32), n_rows - n_rows % WIDTH
    grams = np.empty((0, 0, 0))  # the dual Gram matrices of this mask and the next few
    logits, scores = zero_matrix(len(targets), n_rows, Xt), zero_matrix(len(targets), Xt.shape[1] - start, Xt)
    for i in range(len(masks)):
        size, grams = len(selected_columns(masks[i], buffer)), grams[1:]
        buffer[size] = len(Xt) - 1
        features, active, use_dual = Xt, buffer[: size + 1], len(dual_cache) > 0 and size > n_rows
        if use_dual:
            grams = grams if len(grams) else dual_grams(reference, dual_cache, Xt64, masks, i)
            features = _dual_features(grams[0], n_rows, Xt)
            active = np.arange(len(features)).astype(np.uint32)
        if full_rhs.size and age[0] < np.inf and not use_dual and len(active) <= MAX_HESSIAN_SIZE:
            hessians, coefficients = quadratic_submodel(full_hessians, full_rhs, active)
        else:
            hessians, coefficients = _starting_model(features, active, weights, targets, last_logits)
        # The dual features are a rotation, so one original gradient entry could be as large as their norm.
        gradient_tol = tolerance / np.sqrt(n_rows) if use_dual else tolerance
        n_iter = minimise(
            features, active, weights, targets, penalties[i], gradient_tol, hessians, coefficients, logits
        )
        combine_rows(coefficients, features, active, start, scores)
        for k in range(len(scores)):
            source, target = scores[k, n_rows - start :], decisions[i, k]
            for row in range(len(target)):
                target[row] = source[row]
        age[0] += (n_iter + 1) * len(active)
        last_logits[:] = 0
        add_scaled(last_logits, last_logits, 1.0, logits)
        if full_rhs.size and age[0] >= _REFRESH_AFTER * len(Xt) ** 2:
            _store_quadratic_model(Xt, weights, targets, last_logits, full_hessians, full_rhs)
            age[0] = 0


@kernel
def _fit(
    Xt: np.ndarray, weights: np.ndarray, targets: np.ndarray, penalty: float, tol: float, logits: np.ndarray
) -> np.ndarray:
    """The coefficients for all rows of `Xt`. The search starts from `logits`, and overwrites them."""
    active = np.arange(len(Xt)).astype(np.uint32)
    hessians, coefficients = _starting_model(Xt, active, weights, targets, logits)
    minimise(Xt, active, weights, targets, penalty, tol, hessians, coefficients, logits)
    return coefficients


@allocating_kernel
def _starting_model(
    Xt: np.ndarray, active: np.ndarray, weights: np.ndarray, targets: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The quadratic approximation at `logits`, or an empty one if it would be too large."""
    if len(active) > MAX_HESSIAN_SIZE:
        return zero_hessians(np.int64(0), len(active), Xt), zero_matrix(len(targets), len(active), Xt)
    return quadratic_model(Xt, active, weights, targets, logits)


@allocating_kernel
def _dual_features(gram: np.ndarray, n_rows: int, like: np.ndarray) -> np.ndarray:
    """One feature per training row, plus ones. They have the same Gram matrix, and so give the same model."""
    cholesky(gram, n_rows)
    features = zero_matrix(n_rows + 1, gram.shape[1], like)
    for i in range(n_rows):
        for j in range(gram.shape[1]):
            features[i, j] = gram[i, j]
    features[n_rows] = 1
    return features


@allocating_kernel
def _store_quadratic_model(
    Xt: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    last_logits: np.ndarray,
    full_hessians: np.ndarray,
    full_rhs: np.ndarray,
) -> None:
    all_columns = np.arange(len(Xt)).astype(np.uint32)
    hessians, rhs = quadratic_model(Xt, all_columns, weights, targets, last_logits)
    for k in range(len(full_rhs)):
        for i in range(len(Xt)):
            full_rhs[k, i] = rhs[k, i]
            for j in range(i, len(Xt)):
                full_hessians[k, i, j] = hessians[k, i, j]
