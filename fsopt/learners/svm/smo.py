"""Sequential minimal optimisation, with the second-order choice of pairs of Fan, Chen and Lin (2005).

Steps are cheap, and few are needed when the kernel matrix is well conditioned. They follow a float32
copy of the gradient; the caller checks the result against the exact one.
"""

import numpy as np

from fsopt.learners.svm.dual import Dual, place
from fsopt.learners.svm.lanes import arange, convert, largest, load, recast, store, where, zeros
from fsopt.learners.svm.rbf import kernel_row
from fsopt.learners.svm.structs import Floats, Struct, aligned_zeros, inner_kernel

_BARRED = 1e30
_FLATTEST = 1e-12  # the least curvature that a pair is taken to have, as in LIBSVM


class Smo(Struct):
    gradient: Floats  # less the bias
    rise_bar: Floats  # 0 for a variable that can rise, else _BARRED
    fall_bar: Floats
    index_mask: int  # a search for the largest value carries each index in the value's lowest bits
    rising: int  # the variable to raise next


def new_smo(width: int) -> Smo:
    return Smo(**{name: aligned_zeros(width, np.float32) for name in ("gradient", "rise_bar", "fall_bar")})


@inner_kernel
def start_smo(smo: Smo, dual: Dual) -> None:
    """Copy an assessed dual's state."""
    barred = zeros(np.float64, 16) + _BARRED
    for k in range(0, dual.kernel.width, 16):
        beta = load(dual.beta, k, 16)
        store(smo.gradient, k, convert(load(dual.gradient, k, 16) - dual.bias, np.float32))
        rise_bar = barred - where(beta < load(dual.high, k, 16), barred, 0)
        fall_bar = barred - where(beta > load(dual.low, k, 16), barred, 0)
        store(smo.rise_bar, k, convert(rise_bar, np.float32))
        store(smo.fall_bar, k, convert(fall_bar, np.float32))
    smo.index_mask = 1
    while smo.index_mask < dual.kernel.width - 1:
        smo.index_mask = 2 * smo.index_mask + 1
    _move_gradient(smo, dual.kernel.width, 0.0, smo.gradient, smo.gradient, -dual.gap)


@inner_kernel
def smo_step(smo: Smo, dual: Dual, gap: float) -> bool:
    """Optimise one pair of variables, unless no pair violates by more than `gap`. Keeps `dual.free` true."""
    kernel, gradient, beta, i = dual.kernel, smo.gradient, dual.beta, smo.rising
    row_i = kernel_row(kernel, i)
    j, violation = _partner(smo, kernel.width, gradient[i], row_i, row_i[i])
    if not violation > gap:
        return False
    row_j = kernel_row(kernel, j)
    half_curvature = row_i[i] - row_i[j]
    step = (gradient[i] - gradient[j]) / max(2.0 * half_curvature, _FLATTEST)
    step = min(step, dual.high[i] - beta[i], beta[j] - dual.low[j])
    _set(smo, dual, i, beta[i] + step)
    _set(smo, dual, j, beta[j] - step)
    # Variable j can now rise, so the next to be raised has a gradient no lower than j's.
    floor = gradient[j] + step * half_curvature - violation
    _move_gradient(smo, kernel.width, step, row_i, row_j, floor)
    return True


@inner_kernel
def _set(smo: Smo, dual: Dual, i: int, value: float) -> None:
    dual.free -= smo.rise_bar[i] == smo.fall_bar[i]
    place(dual, i, value)
    smo.rise_bar[i] = _BARRED * (dual.beta[i] == dual.high[i])
    smo.fall_bar[i] = _BARRED * (dual.beta[i] == dual.low[i])
    dual.free += smo.rise_bar[i] == smo.fall_bar[i]


@inner_kernel
def _move_gradient(smo: Smo, width: int, step: float, row_i: Floats, row_j: Floats, floor: float) -> None:
    """Apply a step, and set `rising` to the variable with the highest gradient, which exceeds `floor`."""
    gradient, rise_bar, value_mask = smo.gradient, smo.rise_bar, ~smo.index_mask
    index, best = arange(np.int32, 16), zeros(np.int32, 16)
    for k in range(0, width, 16):
        value = load(gradient, k, 16) - step * (load(row_i, k, 16) - load(row_j, k, 16))
        store(gradient, k, value)
        best = max(best, recast(value - (load(rise_bar, k, 16) + floor)) & value_mask | index)
        index += 16
    smo.rising = largest(best) & smo.index_mask


@inner_kernel
def _partner(smo: Smo, width: int, top: float, row: Floats, diagonal: float) -> tuple:
    """The variable whose fall gains most, violation² / curvature; and the largest violation."""
    gradient, fall_bar, value_mask = smo.gradient, smo.fall_bar, ~smo.index_mask
    index, worst = arange(np.int32, 16), zeros(np.float32, 16)
    best = index - 2**31
    for k in range(0, width, 16):
        violation = max(top - load(gradient, k, 16) - load(fall_bar, k, 16), 0)
        curvature = max(diagonal - load(row, k, 16), _FLATTEST)
        gain = recast(violation) - (recast(curvature) >> 1)  # a float's bits are nearly its logarithm
        best = max(best, gain & value_mask | index)
        worst = max(worst, violation)
        index += 16
    return largest(best) & smo.index_mask, largest(worst)
