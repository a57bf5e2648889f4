"""The problem that classification and regression both reduce to.

    maximise  p·beta - beta·K·beta / 2   subject to   sum(beta) = 0,  low <= beta <= high

Its gradient is p - K·beta. At the optimum there is a bias that no variable able to rise has a gradient
above, and no variable able to fall has a gradient below.
"""

import numpy as np

from fsopt.learners.lanes import aligned_zeros, largest, load, maximum, total, where, zeros
from fsopt.learners.structs import Doubles, Ints, Struct, inline_kernel, inner_kernel
from fsopt.learners.svm.rbf import Kernel, deliver, request, subtract_rows, up_to_four

ROUNDING = 1e-12  # of a variable's magnitude; see `place`


class Dual(Struct):
    """Arrays have `kernel.width` entries. Those past `size` are held at 0 by their bounds."""

    kernel: Kernel
    size: int
    tolerance: float
    beta: Doubles
    low: Doubles
    high: Doubles
    gradient: Doubles
    applied: Doubles  # the beta at which `gradient` holds
    moved: Ints  # scratch

    # Set by `assess`.
    gap: float  # LIBSVM's stopping measure: the largest violation by a pair of variables
    bias: float
    free: int  # variables strictly between their bounds


def new_dual(kernel: Kernel, width: int) -> Dual:
    arrays = {name: aligned_zeros(width) for name in ("beta", "low", "high", "gradient", "applied")}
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
        rows = request(kernel, a), request(kernel, b), request(kernel, c), request(kernel, d)
        deliver(kernel)
        changes = _take_change(dual, a), _take_change(dual, b), _take_change(dual, c), _take_change(dual, d)
        subtract_rows(dual.gradient, kernel.width, changes, rows)


@inline_kernel
def _take_change(dual: Dual, i: int) -> float:
    change = dual.beta[i] - dual.applied[i]
    dual.applied[i] = dual.beta[i]
    return change


@inner_kernel
def assess(dual: Dual) -> None:
    """Bring `gradient` up to date with `beta`, and set `gap`, `free` and, by LIBSVM's rule, `bias`."""
    _update_gradient(dual)
    free = free_sum = zeros(np.float64, 8)
    rising = falling = free - np.inf
    for k in range(0, dual.kernel.width, 8):
        beta, gradient = load(dual.beta, k, 8), load(dual.gradient, k, 8)
        can_rise, can_fall = beta < load(dual.high, k, 8), beta > load(dual.low, k, 8)
        rising = where(can_rise, maximum(rising, gradient), rising)
        falling = where(can_fall, maximum(falling, 0 - gradient), falling)
        free = where(can_rise & can_fall, free + 1, free)
        free_sum = where(can_rise & can_fall, free_sum + gradient, free_sum)
    top, bottom = largest(rising), -largest(falling)
    dual.gap = top - bottom
    dual.free = int(total(free))
    dual.bias = total(free_sum) / dual.free if dual.free else (top + bottom) / 2


@inline_kernel
def place(dual: Dual, i: int, value: float) -> None:
    """Set a variable. One that only rounding keeps off a bound goes onto it, or it would decide the bias."""
    margin = ROUNDING * max(abs(value), abs(dual.beta[i]))
    if value >= dual.high[i] - margin:
        value = dual.high[i]
    elif value <= dual.low[i] + margin:
        value = dual.low[i]
    dual.beta[i] = value
