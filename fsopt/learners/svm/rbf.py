"""The RBF kernel function, evaluated with SIMD, and a bounded cache of rows of its Gram matrix."""

from typing import Any

import numpy as np

from fsopt.learners.simd import (
    WIDTH,
    accumulators,
    aligned_zeros,
    bitcast,
    convert,
    load,
    minimum,
    offset,
    store,
    zeros,
)
from fsopt.learners.structs import Doubles, Floats, Ints, Struct, inline_kernel, inner_kernel

BLOCK = 2 * WIDTH  # points whose kernel values are computed together; rows are padded to a multiple of it
_MIN_SLOTS = 32

_ROUNDER = 1.5 * 2**23 + 127  # adding this in float32 rounds to an integer and adds the exponent bias


class Kernel(Struct):
    """K(x, z) = 2 ** -|x - z|² - shift, on points that are already multiplied by sqrt(gamma / ln 2).

    The dual coefficients sum to 0, so the shift does not change the model. A shift of 1 keeps the precision
    that float32 would lose when every value is close to 1.
    """

    points: Floats  # (blocks, depth, BLOCK)
    depth: int  # floats per point
    split: int  # whether each coordinate takes two floats: its rounded value and the remainder
    shift: float
    width: int  # the number of points, padded to a multiple of BLOCK

    rows: Floats  # (slots, width)
    capacity: int  # of `rows`, in floats
    slots: int
    slot_of: Ints  # the cache slot of each point's row, or -1
    point_in: Ints  # per slot
    last_used: Ints  # per slot
    requests: int
    misses: int
    clock_hand: int  # the next slot to try, as in clock replacement
    pending: Ints  # points that have a slot, but whose row is not yet computed
    n_pending: int


def new_kernel(width: int, depth: int, cache_bytes: int) -> Kernel:
    capacity = max(min(cache_bytes // 4, width * width), _MIN_SLOTS * width)
    return Kernel(
        points=aligned_zeros(width * depth, np.float32),
        rows=aligned_zeros(capacity, np.float32),
        capacity=capacity,
        pending=np.zeros(4, np.int64),
        **{name: np.zeros(width, np.int64) for name in ("slot_of", "point_in", "last_used")},
    )


@inner_kernel
def reset_cache(kernel: Kernel, width: int) -> None:
    kernel.width = width
    kernel.slots = min(kernel.capacity // width, width)
    kernel.misses = kernel.clock_hand = 0
    for k in range(0, width, 8):
        store(kernel.slot_of, k, zeros(np.int64, 8) - 1)


@inner_kernel
def copy_points(kernel: Kernel, indices: Ints, width: int, other: Kernel) -> None:
    """Make `other` the same kernel function, restricted to the points at `indices`."""
    other.depth, other.split, other.shift = kernel.depth, kernel.split, kernel.shift
    for a in range(width):
        source, target = _point(kernel, indices[a]), _point(other, a)
        for f in range(0, kernel.depth * BLOCK, BLOCK):
            target[f] = source[f]
    reset_cache(other, width)


@inline_kernel
def request_row(kernel: Kernel, i: int) -> Floats:
    """Return a pointer to row i of the Gram matrix, which is valid after `compute_rows`.

    The row stays in the cache for at least the next 15 requests.
    """
    if kernel.slot_of[i] < 0:
        _assign_slot(kernel, i)
    kernel.requests += 1
    kernel.last_used[kernel.slot_of[i]] = kernel.requests
    return _row(kernel, i)


@inline_kernel
def _row(kernel: Kernel, i: int) -> Floats:
    return offset(kernel.rows, kernel.slot_of[i] * kernel.width)


@inner_kernel
def compute_rows(kernel: Kernel) -> None:
    """Compute the requested rows, in one batch because four cost little more than one."""
    if kernel.n_pending:
        a, b, c, d = up_to_four(kernel.pending, 0, kernel.n_pending)
        outs = _row(kernel, a), _row(kernel, b), _row(kernel, c), _row(kernel, d)
        evaluate(kernel, (a, b, c, d), kernel.points, kernel.width, outs, kernel.n_pending)
        kernel.n_pending = 0


@inline_kernel
def up_to_four(items: Ints, start: int, stop: int) -> tuple:
    """The four items from `start` on, padded by repeating the last item before `stop`."""
    last = stop - 1
    return items[start], items[min(start + 1, last)], items[min(start + 2, last)], items[min(start + 3, last)]


@inner_kernel
def _assign_slot(kernel: Kernel, i: int) -> None:
    if kernel.n_pending == 4:
        compute_rows(kernel)
    slot = kernel.clock_hand
    if kernel.misses >= kernel.slots:
        while kernel.requests - kernel.last_used[slot] < kernel.slots // 2:  # skip recently used rows
            slot = (slot + 1) % kernel.slots
        kernel.slot_of[kernel.point_in[slot]] = -1
    kernel.misses += 1
    kernel.clock_hand = slot + 1 if slot + 1 < kernel.slots else 0
    kernel.slot_of[i] = slot
    kernel.point_in[slot] = kernel.pending[kernel.n_pending] = i
    kernel.n_pending += 1


@inner_kernel
def evaluate(kernel: Kernel, indices: tuple, others: Floats, width: int, outs: tuple, count: int) -> None:
    """Write four points' kernel values with `others`, which are laid out like `kernel.points`.

    With a `count` below four, `indices` and `outs` must be padded by repeating their last element.
    """
    span, split, shift = kernel.depth * BLOCK, kernel.split, kernel.shift
    a, b, c, d = indices
    points = _point(kernel, a), _point(kernel, b), _point(kernel, c), _point(kernel, d)
    for k in range(0, width, BLOCK):
        sums = accumulators(zeros(np.float32, BLOCK), 4)
        if split:
            for f in range(0, span, 2 * BLOCK):
                for j in range(4):
                    difference = load(others, f, BLOCK) - points[j][f]
                    difference += load(others, f + BLOCK, BLOCK) - points[j][f + BLOCK]
                    sums[j] += difference * difference
        else:
            for f in range(0, span, BLOCK):
                for j in range(4):
                    difference = load(others, f, BLOCK) - points[j][f]
                    sums[j] += difference * difference
        for j in range(4):
            store(outs[j], k, sums[j])
        others = offset(others, span)
    for row in range(count):  # a separate loop pipelines better
        out = outs[row]
        for k in range(0, width, BLOCK):
            store(out, k, _exp2_negative(load(out, k, BLOCK), shift))


@inner_kernel
def subtract_rows(out: Doubles, width: int, weights: tuple, rows: tuple) -> None:
    """Subtract four weighted rows from `out`, in float64."""
    for k in range(0, width, WIDTH):
        value = load(out, k, WIDTH)
        for j in range(4):
            value -= weights[j] * convert(load(rows[j], k, WIDTH), np.float64)
        store(out, k, value)


@inline_kernel
def _point(kernel: Kernel, i: int) -> Floats:
    return offset(kernel.points, i // BLOCK * BLOCK * kernel.depth + i % BLOCK)


@inline_kernel
def _exp2_negative(distance: Any, shift: float) -> Any:
    """2 ** -distance - shift, as an integer power of two times the polynomial of Cephes' exp2f."""
    distance = minimum(distance, 100)
    rounded = _ROUNDER - distance
    power, x = bitcast(bitcast(rounded) << 23), (_ROUNDER - rounded) - distance
    square = x * x  # Estrin's scheme has shorter dependency chains than Horner's
    series = 1.535336188319500e-4 * x + 1.339887440266574e-3
    series = series * square + (9.618437357674640e-3 * x + 5.550332471162809e-2)
    series = series * square + (2.402264791363012e-1 * x + 6.931472028550421e-1)
    return (power * x) * series + (power - shift)
