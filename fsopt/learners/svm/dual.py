"""The problem that classification and regression both reduce to.

    maximise  p·beta - beta·K·beta / 2   subject to   sum(beta) = 0,  low <= beta <= high

Its gradient is p - K·beta. At the optimum there is a bias that no variable able to rise has a gradient
above, and no variable able to fall has a gradient below.
"""

import numpy as np

from fsopt.learners.svm.lanes import convert, largest, load, store, total, where, zeros
from fsopt.learners.svm.rbf import Kernel, kernel_row
from fsopt.learners.svm.structs import Doubles, Ints, Struct, aligned_zeros, inner_kernel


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
    return Dual(kernel=kernel, moved=np.zeros(width + 4, np.int64), **arrays)


@inner_kernel
def update_gradient(dual: Dual) -> None:
    """Bring `gradient` up to date with `beta`, in float64 and four kernel rows at a time."""
    beta, applied, gradient, moved = dual.beta, dual.applied, dual.gradient, dual.moved
    count = 0
    for i in range(dual.size):
        moved[count] = i
        count += beta[i] != applied[i]
    for a in range(0, count, 4):
        # A variable that is taken again, to fill the last four, has no change left.
        change0, row0 = _take_change(dual, moved[a])
        change1, row1 = _take_change(dual, moved[min(a + 1, count - 1)])
        change2, row2 = _take_change(dual, moved[min(a + 2, count - 1)])
        change3, row3 = _take_change(dual, moved[min(a + 3, count - 1)])
        for k in range(0, dual.kernel.width, 16):
            value = load(gradient, k, 16)
            value -= change0 * convert(load(row0, k, 16), np.float64)
            value -= change1 * convert(load(row1, k, 16), np.float64)
            value -= change2 * convert(load(row2, k, 16), np.float64)
            value -= change3 * convert(load(row3, k, 16), np.float64)
            store(gradient, k, value)


@inner_kernel
def _take_change(dual: Dual, i: int) -> tuple:
    change = dual.beta[i] - dual.applied[i]
    dual.applied[i] = dual.beta[i]
    return change, kernel_row(dual.kernel, i)


@inner_kernel
def assess(dual: Dual) -> None:
    """Set `gap`, `free` and, by LIBSVM's rule, `bias`."""
    free = free_sum = zeros(np.float64, 8)
    rising = falling = free - np.inf
    for k in range(0, dual.kernel.width, 8):
        beta, gradient = load(dual.beta, k, 8), load(dual.gradient, k, 8)
        can_rise, can_fall = beta < load(dual.high, k, 8), beta > load(dual.low, k, 8)
        rising = where(can_rise, max(rising, gradient), rising)
        falling = where(can_fall, max(falling, 0 - gradient), falling)
        free = where(can_rise & can_fall, free + 1, free)
        free_sum = where(can_rise & can_fall, free_sum + gradient, free_sum)
    top, bottom = largest(rising), -largest(falling)
    dual.gap = top - bottom
    dual.free = int(total(free))
    dual.bias = total(free_sum) / dual.free if dual.free else (top + bottom) / 2


@inner_kernel
def place(dual: Dual, i: int, value: float) -> None:
    """Set a variable. One that only rounding keeps off a bound goes onto it, or it would decide the bias."""
    margin = 1e-12 * max(abs(value), abs(dual.beta[i]))
    if value >= dual.high[i] - margin:
        value = dual.high[i]
    elif value <= dual.low[i] + margin:
        value = dual.low[i]
    dual.beta[i] = value
