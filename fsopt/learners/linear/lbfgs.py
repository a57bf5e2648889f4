"""The solver for logistic regression: L-BFGS, preconditioned by a Hessian that is refreshed occasionally.

It minimises Σ weight · log loss + penalty / 2 · |coef|², for sample weights that sum to 1. The features are
the `active` rows of `Xt`, and the last of them is the unpenalised intercept. There is one output per class,
or a single one if binary. The Hessian is block-diagonal by output, and L-BFGS makes up for the rest.
"""

from typing import Any

import numpy as np

from fsopt.learners.linear.algebra import (
    PANEL,
    add_scaled,
    allocating_kernel,
    cho_solve,
    cholesky,
    combine_rows,
    dot,
    row_dots,
    take_submatrix,
    weighted_gram,
    zero_matrix,
)
from fsopt.learners.simd import (
    WIDTH,
    absolute,
    bitcast,
    broadcast,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    store,
)
from fsopt.learners.structs import inline_kernel, inner_kernel

MAX_HESSIAN_SIZE = 256  # features. A larger Hessian costs more than the iterations that it saves
_HISTORY = 10  # correction pairs that L-BFGS stores, as in SciPy
_MAX_ITER = 1000
_RELATIVE_TOL = 0.02  # a gradient this small next to the residuals puts the model within a few percent
_ROUNDING = 2e-7  # the rounding error of a gradient in float32
_MAX_TRIALS = 30  # step lengths tried in one line search
# Wolfe curvature condition: after a step, the slope is between 0.4 and -0.2 times the initial slope.
_WOLFE_FALLING, _WOLFE_RISING = 0.4, 0.2
_MAX_GROWTH = 8  # the largest factor by which the step length grows between trials
_MIN_SHRINK = 0.1  # the smallest fraction of the bracketing interval that a trial must rule out
_DAMPING = 1e-5  # relative increase of the diagonal, so that rounding cannot make a Hessian indefinite
_MAX_LOGIT = 30  # beyond this, a probability is 0 or 1 to 13 digits
_MIN_REFRESH = 4  # the minimum number of iterations before the Hessian is recomputed
_FEATURES_PER_ITER = 6  # a Hessian costs about one iteration per this many features
_PATIENCE = 3  # multiclass refreshes are this much rarer, as L-BFGS must then relearn how outputs interact
_MIN_CURVATURE = 1e-6  # keeps the intercept's Hessian entry positive when all probabilities are 0 or 1
_ROUNDER = 1.5 * 2**23 + 127  # in float32, adding this rounds to an integer and adds the exponent bias


@allocating_kernel
def quadratic_model(
    Xt: np.ndarray, active: np.ndarray, weights: np.ndarray, targets: np.ndarray, logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The quadratic approximation of the loss at `logits`, as in IRLS: XᵀHX and Xᵀ(H logits - residuals).

    `targets` has shape (outputs, rows), and holds the sample weight where the row is of that class, else 0.
    """
    n_outputs, n_rows = targets.shape
    residuals, curvatures = zero_matrix(n_outputs, n_rows, Xt), zero_matrix(n_outputs, n_rows, Xt)
    hessians, rhs = zero_hessians(n_outputs, len(active), Xt), zero_matrix(n_outputs, len(active), Xt)
    _residuals(logits, weights, targets, residuals)
    # A block-diagonal Hessian makes steps too long, by this factor if the classes are equally probable.
    inflation = n_outputs / max(n_outputs - 1, 1)
    for k in range(n_outputs):
        for j in range(0, n_rows, WIDTH):
            at, weight = k * n_rows + j, load(weights, j)
            error = load(residuals, at)
            proba = (error + load(targets, at)) / maximum(weight, 1e-30)
            curvature = weight * maximum(inflation * proba * (1 - proba), _MIN_CURVATURE)
            store(curvatures, at, curvature)
            store(residuals, at, curvature * load(logits, at) - error)
        weighted_gram(Xt, active, curvatures[k], hessians[k])
    row_dots(residuals, Xt, active, rhs, np.int64(0))
    return hessians, rhs


@allocating_kernel
def quadratic_submodel(
    hessians: np.ndarray, rhs: np.ndarray, active: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Extract the quadratic approximation for the active features from the one for all features."""
    sub_hessians = zero_hessians(len(rhs), len(active), rhs)
    sub_rhs = zero_matrix(len(rhs), len(active), rhs)
    for k in range(len(rhs)):
        take_submatrix(hessians[k], active, sub_hessians[k])
        for i in range(len(active)):
            sub_rhs[k, i] = rhs[k, active[i]]
    return sub_hessians, sub_rhs


@allocating_kernel
def zero_hessians(count: int, size: int, like: np.ndarray) -> np.ndarray:
    return _zero_stack(count, size + -size % PANEL, size, like)


@allocating_kernel
def _zero_stack(count: int, height: int, width: int, like: np.ndarray) -> np.ndarray:
    stacked = zero_matrix(count * height, width, like)
    return stacked.reshape(count, height, stacked.shape[1])


@allocating_kernel
def minimise(
    Xt: np.ndarray,
    active: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    tolerance: float,
    hessians: np.ndarray,
    coef: np.ndarray,
    logits: np.ndarray,
) -> int:
    """Write the solution to `coef` and the training rows' `logits`, and return the number of iterations.

    It starts from the solution of `hessians · x = coef`, or from 0 if `hessians` is empty.
    """
    size, (n_outputs, n_rows), zero = len(active), targets.shape, np.int64(0)
    by_row = _zero_stack(np.int64(3), n_outputs, n_rows, Xt)
    by_feature = _zero_stack(np.int64(3 + 2 * _HISTORY), n_outputs, size, Xt)
    residuals, change, trial = by_row[0], by_row[1], by_row[2]
    penalties, gradient, direction = by_feature[0], by_feature[1], by_feature[2]
    s_history, y_history = by_feature[3 : 3 + _HISTORY], by_feature[3 + _HISTORY :]
    rho, n_pairs = np.empty(_HISTORY), zero
    penalties[:, : size - 1] = penalty
    refresh_after = (_MIN_REFRESH + size // _FEATURES_PER_ITER) * (1 if n_outputs == 1 else _PATIENCE)
    _factorise_hessians(hessians, size, penalty)
    _precondition(hessians, size, coef)
    combine_rows(coef, Xt, active, zero, logits)
    _residuals(logits, weights, targets, residuals)
    _gradient(Xt, active, residuals, penalties, coef, gradient)
    for n_iter in range(_MAX_ITER):
        if _has_converged(gradient, residuals, tolerance):
            return n_iter
        if len(hessians) and n_pairs >= refresh_after:
            hessians, n_pairs = quadratic_model(Xt, active, weights, targets, logits)[0], zero
            _factorise_hessians(hessians, size, penalty)
        _lbfgs_direction(gradient, hessians, size, s_history, y_history, rho, n_pairs, direction)
        slope = dot(gradient, direction)
        if not slope < 0:  # not a descent direction: rounding errors dominate
            return n_iter
        combine_rows(direction, Xt, active, zero, change)
        s, y = s_history[n_pairs % _HISTORY], y_history[n_pairs % _HISTORY]
        _multiply(s, penalties, direction)
        l2_slope, l2_curv = dot(s, coef), dot(s, direction)
        length = _line_search(logits, change, weights, targets, slope, l2_slope, l2_curv, trial, residuals)
        add_scaled(logits, logits, length, change)
        add_scaled(coef, coef, length, direction)
        _scale(s, length, direction)
        _scale(y, -1.0, gradient)
        _gradient(Xt, active, residuals, penalties, coef, gradient)
        add_scaled(y, y, 1.0, gradient)
        curvature = dot(s, y)
        if not curvature > 0:
            return n_iter
        rho[n_pairs % _HISTORY], n_pairs = 1 / curvature, n_pairs + 1
    return _MAX_ITER


@allocating_kernel
def _lbfgs_direction(
    gradient: np.ndarray,
    factors: np.ndarray,
    size: int,
    s_history: np.ndarray,
    y_history: np.ndarray,
    rho: np.ndarray,
    n_pairs: int,
    direction: np.ndarray,
) -> None:
    """The two-loop recursion (Nocedal and Wright, algorithm 7.4). s is a step, y its change of gradient."""
    alpha, oldest = np.empty(_HISTORY), max(0, n_pairs - _HISTORY)
    _scale(direction, -1.0, gradient)
    for k in range(n_pairs - 1, oldest - 1, -1):
        i = k % _HISTORY
        alpha[i] = rho[i] * dot(s_history[i], direction)
        add_scaled(direction, direction, -alpha[i], y_history[i])
    _precondition(factors, size, direction)
    if n_pairs and not len(factors):
        last = (n_pairs - 1) % _HISTORY
        _scale(direction, 1 / (rho[last] * dot(y_history[last], y_history[last])), direction)
    for k in range(oldest, n_pairs):
        i = k % _HISTORY
        add_scaled(direction, direction, alpha[i] - rho[i] * dot(y_history[i], direction), s_history[i])


@inner_kernel
def _line_search(
    logits: np.ndarray,
    change: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    slope: float,
    l2_slope: float,
    l2_curv: float,
    trial: np.ndarray,
    residuals: np.ndarray,
) -> float:
    """Find a step length that meets the Wolfe curvature condition, and write the `residuals` there.

    The penalty's slope is `l2_slope + length * l2_curv`. Only slopes are compared because, unlike
    losses, they stay accurate near the optimum.
    """
    low, low_slope, high, high_slope, length = 0.0, slope, np.inf, 0.0, 1.0
    for attempt in range(_MAX_TRIALS):
        add_scaled(trial, logits, length, change)
        _residuals(trial, weights, targets, residuals)
        new_slope = dot(residuals, change) + l2_slope + length * l2_curv
        if _WOLFE_FALLING * slope <= new_slope <= -_WOLFE_RISING * slope or attempt == _MAX_TRIALS - 1:
            break
        if new_slope < 0:
            low, low_slope = length, new_slope
        else:
            high, high_slope = length, new_slope
        if high == np.inf:  # not yet bracketed: extrapolate the slope linearly to 0
            length *= slope / min(slope - new_slope, slope / _MAX_GROWTH)
        else:
            fraction = low_slope / (low_slope - high_slope)
            length = low + (high - low) * min(max(fraction, _MIN_SHRINK), 1 - _MIN_SHRINK)
    return length


@inner_kernel
def _residuals(logits: np.ndarray, weights: np.ndarray, targets: np.ndarray, residuals: np.ndarray) -> None:
    """Write the derivatives of the loss with respect to the logits: weight * probability - target."""
    n_rows = len(weights)
    if len(logits) == 1:
        for j in range(0, n_rows, WIDTH):
            store(residuals, j, load(weights, j) / (1 + _exp(0 - load(logits, j))) - load(targets, j))
        return
    for j in range(0, n_rows, WIDTH):
        max_logit, sums = load(logits, j), broadcast(0, logits)
        for at in range(j, logits.size, n_rows):
            max_logit = maximum(max_logit, load(logits, at))
        for at in range(j, logits.size, n_rows):
            exp_logit = _exp(load(logits, at) - max_logit)
            store(residuals, at, exp_logit)
            sums += exp_logit
        scale = load(weights, j) / sums
        for at in range(j, logits.size, n_rows):
            store(residuals, at, load(residuals, at) * scale - load(targets, at))


@inner_kernel
def _gradient(
    Xt: np.ndarray,
    active: np.ndarray,
    residuals: np.ndarray,
    penalties: np.ndarray,
    coef: np.ndarray,
    gradient: np.ndarray,
) -> None:
    row_dots(residuals, Xt, active, gradient, np.int64(0))
    for j in range(0, gradient.size, WIDTH):
        store(gradient, j, load(gradient, j) + load(penalties, j) * load(coef, j))


@inner_kernel
def _has_converged(gradient: np.ndarray, residuals: np.ndarray, tolerance: float) -> bool:
    """Whether the gradient is within `tolerance`, as scikit-learn tests, and small next to the residuals.

    The second test is for separable classes, where very different models all have a tiny gradient.
    """
    max_gradient = sums = broadcast(0, residuals)
    for j in range(0, gradient.size, WIDTH):
        max_gradient = maximum(max_gradient, absolute(load(gradient, j)))
    if reduce_max(max_gradient) > tolerance:
        return False
    for j in range(0, residuals.size, WIDTH):
        sums += absolute(load(residuals, j))
    return np.sqrt(dot(gradient, gradient) / len(gradient)) <= max(
        _RELATIVE_TOL * reduce_sum(sums), _ROUNDING
    )


@allocating_kernel
def _factorise_hessians(hessians: np.ndarray, size: int, penalty: float) -> None:
    for k in range(len(hessians)):
        hessian = hessians[k]
        for i in range(size):
            hessian[i, i] = hessian[i, i] * (1 + _DAMPING) + penalty * (i < size - 1)
        cholesky(hessian, size)


@inner_kernel
def _precondition(factors: np.ndarray, size: int, vectors: np.ndarray) -> None:
    """Multiply each output's vector by its inverse Hessian, if there is one."""
    if len(factors):
        cho_solve(factors, size, vectors)
    if len(factors) > 1:  # centre over outputs: softmax ignores a common shift, and the optimum sums to 0
        width = vectors.shape[1]
        for j in range(0, width, WIDTH):
            sums = broadcast(0, vectors)
            for at in range(j, vectors.size, width):
                sums += load(vectors, at)
            for at in range(j, vectors.size, width):
                store(vectors, at, load(vectors, at) - sums * (1 / len(factors)))


@inner_kernel
def _scale(out: np.ndarray, factor: float, matrix: np.ndarray) -> None:
    for j in range(0, out.size, WIDTH):
        store(out, j, factor * load(matrix, j))


@inner_kernel
def _multiply(out: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for j in range(0, out.size, WIDTH):
        store(out, j, load(first, j) * load(second, j))


@inline_kernel
def _exp(x: Any) -> Any:
    """exp(x) in float32, as an integer power of 2 times a Taylor series. Clipping avoids subnormals."""
    x = minimum(maximum(x, -_MAX_LOGIT), _MAX_LOGIT)
    rounded = x * (1 / np.log(2)) + _ROUNDER
    r = x - (rounded - _ROUNDER) * np.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return bitcast(bitcast(rounded) << 23) * series
