"""Sequential minimal optimisation (SMO), with second-order working set selection (Fan, Chen and Lin, 2005).

Steps are cheap, and few are needed when the Gram matrix is well conditioned. They update a float32 copy of
the gradient. The dual's float64 gradient is recomputed if the copy may have accumulated too much error.
"""

import math

import numpy as np

from fsopt.learners.simd import (
    WIDTH,
    aligned_zeros,
    arange,
    bitcast,
    convert,
    load,
    maximum,
    reduce_max,
    store,
    where,
    zeros,
)
from fsopt.learners.structs import Floats, Struct, inline_kernel, inner_kernel
from fsopt.learners.svm.dual import ROUNDING, Dual, set_variable
from fsopt.learners.svm.rbf import Kernel, compute_rows, request_row

_EXCLUDED = 1e30
_TAU = np.float32(1e-12)  # the minimum curvature of a pair, as in LIBSVM
# Over-relaxation: scaling the optimal step by this keeps 94% of its gain, and reduces zigzagging.
_RELAXATION = 1.25


class Smo(Struct):
    gradient: Floats  # minus the bias
    up_penalty: Floats  # 0 for a variable that can increase (the set I_up), else _EXCLUDED
    down_penalty: Floats  # likewise for one that can decrease (I_low)
    index_mask: int  # for a SIMD argmax, which stores each index in the lowest bits of its value
    bias: float  # a running estimate of the bias
    rounding: float  # the sum of squares of the magnitudes rounded into `gradient`; estimates its error
    next_i: int  # the first variable of the next working pair, which will increase
    violation: float  # the maximal KKT violation before the last step
    crossings: int  # counts moves onto a bound and off one
    steps: int  # on the current dual
    cycles: float  # the estimated CPU cycles of those steps


def new_smo(width: int) -> Smo:
    names = ("gradient", "up_penalty", "down_penalty")
    return Smo(**{name: aligned_zeros(width, np.float32) for name in names})


@inner_kernel
def start_smo(smo: Smo, dual: Dual) -> None:
    """Initialise from a dual on which `update_kkt` has run."""
    excluded = zeros(np.float64, WIDTH) + _EXCLUDED
    for k in range(0, dual.kernel.width, WIDTH):
        beta = load(dual.beta, k, WIDTH)
        store(smo.gradient, k, convert(load(dual.gradient, k, WIDTH) - dual.bias, np.float32))
        up_penalty = excluded - where(beta < load(dual.upper, k, WIDTH), excluded, 0)
        down_penalty = excluded - where(beta > load(dual.lower, k, WIDTH), excluded, 0)
        store(smo.up_penalty, k, convert(up_penalty, np.float32))
        store(smo.down_penalty, k, convert(down_penalty, np.float32))
    smo.bias, smo.rounding, smo.index_mask = 0.0, 0.0, 1
    while smo.index_mask < dual.kernel.width - 1:
        smo.index_mask = 2 * smo.index_mask + 1
    _step_gradient(smo, dual.kernel.width, 0.0, smo.gradient, smo.gradient, -dual.gap)


@inner_kernel
def finish_smo(smo: Smo, dual: Dual) -> None:
    """Copy the gradient back to the dual, if its estimated error is below a twentieth of the tolerance."""
    if 2.0**-24 * math.sqrt(smo.rounding) < dual.tolerance / 20:
        for k in range(0, dual.kernel.width, WIDTH):
            store(dual.gradient, k, convert(load(smo.gradient, k, WIDTH), np.float64) + dual.bias)
            store(dual.applied, k, load(dual.beta, k, WIDTH))


@inline_kernel
def smo_step(smo: Smo, dual: Dual, gap: float) -> bool:
    """Optimise one working pair, or return False if no violation exceeds `gap`. Updates `dual.n_free`."""
    kernel, gradient, beta, i = dual.kernel, smo.gradient, dual.beta, smo.next_i
    row_i = _kernel_row(smo, kernel, i)
    j, violation = _select_j(smo, kernel.width, gradient[i], row_i, row_i[i])
    if not violation > gap:
        return False
    row_j = _kernel_row(smo, kernel, j)
    step = (gradient[i] - gradient[j]) * np.float32(_RELAXATION / 2) / max(row_i[i] - row_i[j], _TAU)
    max_step = min(dual.upper[i] - beta[i], beta[j] - dual.lower[j])
    smo.bias += 0.2 * (gradient[i] - violation / 2 - smo.bias)
    floor = gradient[j] - violation  # a lower bound on the next maximum, as i or j will be able to increase
    if step < max_step - ROUNDING * (abs(beta[i]) + abs(beta[j]) + max_step):
        # Update the penalties last, because loading a vector just after a store to one lane stalls.
        _step_gradient(smo, kernel.width, step, row_i, row_j, floor)
        _interior_step(smo, dual, i, j, step)
    else:
        step = min(step, max_step)
        _set(smo, dual, i, beta[i] + step)
        _set(smo, dual, j, beta[j] - step)
        smo.crossings += 1
        _step_gradient(smo, kernel.width, step, row_i, row_j, floor)
    smo.violation = violation
    smo.rounding += step * violation + (dual.gap + 1) ** 2
    return True


@inline_kernel
def _kernel_row(smo: Smo, kernel: Kernel, i: int) -> Floats:
    row = request_row(kernel, i)
    if kernel.n_pending:
        _prefetch_rows(smo, kernel)
        compute_rows(kernel)
    return row


@inner_kernel
def _prefetch_rows(smo: Smo, kernel: Kernel) -> None:
    """Fill the batch of kernel rows with the uncached rows of the variables that violate KKT most."""
    index, best = arange(np.int32, WIDTH), zeros(np.int32, WIDTH)
    for k in range(0, kernel.width, WIDTH):
        excess = load(smo.gradient, k, WIDTH) - smo.bias
        violation = maximum(
            excess - load(smo.up_penalty, k, WIDTH), 0 - excess - load(smo.down_penalty, k, WIDTH)
        )
        key = bitcast(violation) & ~smo.index_mask | index
        best = maximum(best, where(load(kernel.slot_of, k, WIDTH) < 0, key, 0))
        index += WIDTH
    for _ in range(3):
        top = reduce_max(best)
        if top > smo.index_mask:
            request_row(kernel, top & smo.index_mask)
        best = where(best < top, best, 0)


@inline_kernel
def _interior_step(smo: Smo, dual: Dual, i: int, j: int, step: float) -> None:
    """Increase variable i and decrease j by a step that leaves both free."""
    dual.beta[i] += step
    dual.beta[j] -= step
    freed = (smo.down_penalty[i] > 0) + (smo.up_penalty[j] > 0)
    smo.down_penalty[i] = smo.up_penalty[j] = 0
    dual.n_free += freed
    smo.crossings += freed


@inline_kernel
def _set(smo: Smo, dual: Dual, i: int, value: float) -> None:
    dual.n_free -= smo.up_penalty[i] == smo.down_penalty[i]
    set_variable(dual, i, value)
    smo.up_penalty[i] = _EXCLUDED * (dual.beta[i] == dual.upper[i])
    smo.down_penalty[i] = _EXCLUDED * (dual.beta[i] == dual.lower[i])
    dual.n_free += smo.up_penalty[i] == smo.down_penalty[i]


@inline_kernel
def _step_gradient(smo: Smo, width: int, step: float, row_i: Floats, row_j: Floats, floor: float) -> None:
    """Update the gradient for a step, and set `next_i` to its argmax over I_up, which exceeds `floor`."""
    gradient, up_penalty, value_mask = smo.gradient, smo.up_penalty, ~smo.index_mask
    index, best = arange(np.int32, WIDTH), zeros(np.int32, WIDTH)
    for k in range(0, width, WIDTH):
        value = load(gradient, k, WIDTH) - step * (load(row_i, k, WIDTH) - load(row_j, k, WIDTH))
        store(gradient, k, value)
        best = maximum(best, bitcast(value - (load(up_penalty, k, WIDTH) + floor)) & value_mask | index)
        index += WIDTH
    smo.next_i = reduce_max(best) & smo.index_mask


@inline_kernel
def _select_j(smo: Smo, width: int, top: float, row: Floats, diagonal: float) -> tuple:
    """Return the j in I_low that maximises violation² / curvature, and the maximal violation."""
    gradient, down_penalty, value_mask = smo.gradient, smo.down_penalty, ~smo.index_mask
    index, worst = arange(np.int32, WIDTH), zeros(np.float32, WIDTH)
    best = index - 2**31
    for k in range(0, width, WIDTH):
        violation = maximum(top - load(gradient, k, WIDTH) - load(down_penalty, k, WIDTH), 0)
        curvature = maximum(diagonal - load(row, k, WIDTH), _TAU)
        gain = bitcast(violation) - (bitcast(curvature) >> 1)  # a float's bits are nearly its logarithm
        best = maximum(best, gain & value_mask | index)
        worst = maximum(worst, violation)
        index += WIDTH
    return reduce_max(best) & smo.index_mask, reduce_max(worst)
