"""The SVM's dual quadratic programme, to which both classification and regression reduce.

    maximise  p·beta - beta·K·beta / 2   subject to   sum(beta) = 0,  lower <= beta <= upper

beta is LIBSVM's y·alpha, K is the Gram matrix, and the gradient is p - K·beta. The KKT conditions hold when
there is a bias such that gradient <= bias wherever beta < upper, and gradient >= bias wherever beta > lower.
"""

import numpy as np

from fsopt.learners.simd import aligned_zeros, load, maximum, reduce_max, reduce_sum, where, zeros
from fsopt.learners.structs import Doubles, Ints, Struct, inline_kernel, inner_kernel
from fsopt.learners.svm.rbf import Kernel, compute_rows, request_row, subtract_rows, up_to_four

ROUNDING = 1e-12  # relative to a variable's magnitude; see `set_variable`


class Dual(Struct):
    """Arrays have `kernel.width` elements. Those past `size` are padding, which their bounds fix at 0."""

    kernel: Kernel
    size: int
    tolerance: float
    beta: Doubles
    lower: Doubles
    upper: Doubles
    gradient: Doubles
    applied: Doubles  # the beta for which `gradient` was computed
    moved: Ints  # scratch

    # Set by `update_kkt`.
    gap: float  # LIBSVM's stopping criterion: the KKT violation of the maximal violating pair
    bias: float
    n_free: int  # the number of free variables, which lie strictly between their bounds


def new_dual(kernel: Kernel, width: int) -> Dual:
    arrays = {name: aligned_zeros(width) for name in ("beta", "lower", "upper", "gradient", "applied")}
    return Dual(kernel=kernel, moved=np.zeros(width + 1, np.int64), **arrays)


@inner_kernel
def _update_gradient(dual: Dual) -> None:
    kernel, beta, applied, moved = dual.kernel, dual.beta, dual.applied, dual.moved
    count = 0
    for i in range(dual.size):
        moved[count] = i
        count += beta[i] != applied[i]
    for start in range(0, count, 4):
        a, b, c, d = up_to_four(moved, start, count)
        rows = request_row(kernel, a), request_row(kernel, b), request_row(kernel, c), request_row(kernel, d)
        compute_rows(kernel)
        changes = _take_change(dual, a), _take_change(dual, b), _take_change(dual, c), _take_change(dual, d)
        subtract_rows(dual.gradient, kernel.width, changes, rows)


@inline_kernel
def _take_change(dual: Dual, i: int) -> float:
    change = dual.beta[i] - dual.applied[i]
    dual.applied[i] = dual.beta[i]
    return change


@inner_kernel
def update_kkt(dual: Dual) -> None:
    """Update `gradient` for the current `beta`, then `gap`, `n_free` and, by LIBSVM's rule, `bias`."""
    _update_gradient(dual)
    n_free = free_sum = zeros(np.float64, 8)
    max_up = max_down = n_free - np.inf
    for k in range(0, dual.kernel.width, 8):
        beta, gradient = load(dual.beta, k, 8), load(dual.gradient, k, 8)
        can_rise, can_fall = beta < load(dual.upper, k, 8), beta > load(dual.lower, k, 8)
        max_up = where(can_rise, maximum(max_up, gradient), max_up)
        max_down = where(can_fall, maximum(max_down, 0 - gradient), max_down)
        n_free = where(can_rise & can_fall, n_free + 1, n_free)
        free_sum = where(can_rise & can_fall, free_sum + gradient, free_sum)
    top, bottom = reduce_max(max_up), -reduce_max(max_down)
    dual.gap = top - bottom
    dual.n_free = int(reduce_sum(n_free))
    dual.bias = reduce_sum(free_sum) / dual.n_free if dual.n_free else (top + bottom) / 2


@inline_kernel
def set_variable(dual: Dual, i: int, value: float) -> None:
    """Set a variable, snapping it to a bound within rounding error. Left free, it would decide the bias."""
    margin = ROUNDING * max(abs(value), abs(dual.beta[i]))
    if value >= dual.upper[i] - margin:
        value = dual.upper[i]
    elif value <= dual.lower[i] + margin:
        value = dual.lower[i]
    dual.beta[i] = value
