"""Sequential minimal optimisation, with the second-order choice of pairs of Fan, Chen and Lin (2005).

Steps are cheap, and few are needed when the kernel matrix is well conditioned. They follow a float32
copy of the gradient; the dual's own is recomputed if the copy may have drifted.
"""

import math

import numpy as np

from fsopt.learners.lanes import (
    WIDTH,
    aligned_zeros,
    arange,
    convert,
    largest,
    load,
    maximum,
    recast,
    store,
    where,
    zeros,
)
from fsopt.learners.structs import Floats, Struct, inline_kernel, inner_kernel
from fsopt.learners.svm.dual import ROUNDING, Dual, place
from fsopt.learners.svm.rbf import Kernel, deliver, request

_BARRED = 1e30
_FLATTEST = np.float32(1e-12)  # the least curvature that a pair is taken to have, as in LIBSVM
# A step goes this far past the pair's optimum. It still gains 94% as much, and later steps zigzag less.
_OVERSHOOT = 1.25


class Smo(Struct):
    gradient: Floats  # less the bias
    rise_bar: Floats  # 0 for a variable that can rise, else _BARRED
    fall_bar: Floats
    index_mask: int  # a search for the largest value carries each index in the value's lowest bits
    middle: float  # a running estimate of the bias
    drift: float  # the squares of the magnitudes that have been rounded into `gradient`
    rising: int  # the variable to raise next
    violation: float  # the largest, before the last step
    crossings: int  # counts moves onto a bound and off one
    steps: int  # on the current dual
    cycles: float  # what they have cost the processor, roughly


def new_smo(width: int) -> Smo:
    return Smo(**{name: aligned_zeros(width, np.float32) for name in ("gradient", "rise_bar", "fall_bar")})


@inner_kernel
def start_smo(smo: Smo, dual: Dual) -> None:
    """Copy an assessed dual's state."""
    barred = zeros(np.float64, WIDTH) + _BARRED
    for k in range(0, dual.kernel.width, WIDTH):
        beta = load(dual.beta, k, WIDTH)
        store(smo.gradient, k, convert(load(dual.gradient, k, WIDTH) - dual.bias, np.float32))
        rise_bar = barred - where(beta < load(dual.high, k, WIDTH), barred, 0)
        fall_bar = barred - where(beta > load(dual.low, k, WIDTH), barred, 0)
        store(smo.rise_bar, k, convert(rise_bar, np.float32))
        store(smo.fall_bar, k, convert(fall_bar, np.float32))
    smo.middle, smo.drift, smo.index_mask = 0.0, 0.0, 1
    while smo.index_mask < dual.kernel.width - 1:
        smo.index_mask = 2 * smo.index_mask + 1
    _move_gradient(smo, dual.kernel.width, 0.0, smo.gradient, smo.gradient, -dual.gap)


@inner_kernel
def finish_smo(smo: Smo, dual: Dual) -> None:
    """Hand the gradient back to the dual, if rounding has left it good to a twentieth of the tolerance."""
    if 2.0**-24 * math.sqrt(smo.drift) < dual.tolerance / 20:
        for k in range(0, dual.kernel.width, WIDTH):
            store(dual.gradient, k, convert(load(smo.gradient, k, WIDTH), np.float64) + dual.bias)
            store(dual.applied, k, load(dual.beta, k, WIDTH))


@inline_kernel
def smo_step(smo: Smo, dual: Dual, gap: float) -> bool:
    """Move one pair of variables, unless no pair violates by more than `gap`. Keeps `dual.free` true."""
    kernel, gradient, beta, i = dual.kernel, smo.gradient, dual.beta, smo.rising
    row_i = _row(smo, kernel, i)
    j, violation = _partner(smo, kernel.width, gradient[i], row_i, row_i[i])
    if not violation > gap:
        return False
    row_j = _row(smo, kernel, j)
    step = (gradient[i] - gradient[j]) * np.float32(_OVERSHOOT / 2) / max(row_i[i] - row_i[j], _FLATTEST)
    room = min(dual.high[i] - beta[i], beta[j] - dual.low[j])
    smo.middle += 0.2 * (gradient[i] - violation / 2 - smo.middle)
    floor = gradient[j] - violation  # i or j will be able to rise, with a gradient no lower than j's is now
    if step < room - ROUNDING * (abs(beta[i]) + abs(beta[j]) + room):
        # The bars change afterwards, as a vector that is loaded soon after a write to one lane stalls.
        _move_gradient(smo, kernel.width, step, row_i, row_j, floor)
        _move_inside(smo, dual, i, j, step)
    else:
        step = min(step, room)
        _set(smo, dual, i, beta[i] + step)
        _set(smo, dual, j, beta[j] - step)
        smo.crossings += 1
        _move_gradient(smo, kernel.width, step, row_i, row_j, floor)
    smo.violation = violation
    smo.drift += step * violation + (dual.gap + 1) ** 2
    return True


@inline_kernel
def _row(smo: Smo, kernel: Kernel, i: int) -> Floats:
    row = request(kernel, i)
    if kernel.n_waiting:
        _request_likely(smo, kernel)
        deliver(kernel)
    return row


@inner_kernel
def _request_likely(smo: Smo, kernel: Kernel) -> None:
    """Fill the kernel's batch with the missing rows of variables that violate most."""
    index, best = arange(np.int32, WIDTH), zeros(np.int32, WIDTH)
    for k in range(0, kernel.width, WIDTH):
        excess = load(smo.gradient, k, WIDTH) - smo.middle
        violation = maximum(excess - load(smo.rise_bar, k, WIDTH), 0 - excess - load(smo.fall_bar, k, WIDTH))
        key = recast(violation) & ~smo.index_mask | index
        best = maximum(best, where(load(kernel.slot_of, k, WIDTH) < 0, key, 0))
        index += WIDTH
    for _ in range(3):
        top = largest(best)
        if top > smo.index_mask:
            request(kernel, top & smo.index_mask)
        best = where(best < top, best, 0)


@inline_kernel
def _move_inside(smo: Smo, dual: Dual, i: int, j: int, step: float) -> None:
    """Raise i and lower j by a step that leaves both free."""
    dual.beta[i] += step
    dual.beta[j] -= step
    freed = (smo.fall_bar[i] > 0) + (smo.rise_bar[j] > 0)
    smo.fall_bar[i] = smo.rise_bar[j] = 0
    dual.free += freed
    smo.crossings += freed


@inline_kernel
def _set(smo: Smo, dual: Dual, i: int, value: float) -> None:
    dual.free -= smo.rise_bar[i] == smo.fall_bar[i]
    place(dual, i, value)
    smo.rise_bar[i] = _BARRED * (dual.beta[i] == dual.high[i])
    smo.fall_bar[i] = _BARRED * (dual.beta[i] == dual.low[i])
    dual.free += smo.rise_bar[i] == smo.fall_bar[i]


@inline_kernel
def _move_gradient(smo: Smo, width: int, step: float, row_i: Floats, row_j: Floats, floor: float) -> None:
    """Apply a step, and set `rising` to the variable with the highest gradient, which exceeds `floor`."""
    gradient, rise_bar, value_mask = smo.gradient, smo.rise_bar, ~smo.index_mask
    index, best = arange(np.int32, WIDTH), zeros(np.int32, WIDTH)
    for k in range(0, width, WIDTH):
        value = load(gradient, k, WIDTH) - step * (load(row_i, k, WIDTH) - load(row_j, k, WIDTH))
        store(gradient, k, value)
        best = maximum(best, recast(value - (load(rise_bar, k, WIDTH) + floor)) & value_mask | index)
        index += WIDTH
    smo.rising = largest(best) & smo.index_mask


@inline_kernel
def _partner(smo: Smo, width: int, top: float, row: Floats, diagonal: float) -> tuple:
    """The variable whose fall gains most, violation² / curvature; and the largest violation."""
    gradient, fall_bar, value_mask = smo.gradient, smo.fall_bar, ~smo.index_mask
    index, worst = arange(np.int32, WIDTH), zeros(np.float32, WIDTH)
    best = index - 2**31
    for k in range(0, width, WIDTH):
        violation = maximum(top - load(gradient, k, WIDTH) - load(fall_bar, k, WIDTH), 0)
        curvature = maximum(diagonal - load(row, k, WIDTH), _FLATTEST)
        gain = recast(violation) - (recast(curvature) >> 1)  # a float's bits are nearly its logarithm
        best = maximum(best, gain & value_mask | index)
        worst = maximum(worst, violation)
        index += WIDTH
    return largest(best) & smo.index_mask, largest(worst)
