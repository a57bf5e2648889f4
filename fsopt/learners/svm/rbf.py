"""The RBF kernel: points laid out for it, and a bounded cache of its rows."""

from typing import Any

import numpy as np

from fsopt.learners.svm.lanes import load, offset, recast, store, zeros
from fsopt.learners.svm.structs import Floats, Ints, Struct, aligned_zeros, inner_kernel

BLOCK = 32  # points whose kernel values are computed together; rows are padded to a multiple of it
HELD = 8  # a row outlives this many later requests

_ROUNDER = 1.5 * 2**23 + 127  # in float32, adding this rounds to a whole number and applies the exponent bias


class Kernel(Struct):
    """K(x, z) = 2 ** -|x - z|² - shift, on points that are already scaled by gamma.

    The dual's coefficients sum to 0, so a shift changes no model. A shift of 1 keeps the digits that
    float32 would lose when every value is close to 1.
    """

    points: Floats  # (blocks, depth, BLOCK)
    depth: int  # numbers per point; even
    split: int  # whether those are pairs of a rounded coordinate and its remainder
    shift: float
    width: int  # points, with padding

    rows: Floats  # (slots, width)
    capacity: int  # of `rows`, in numbers
    slots: int
    slot_of: Ints  # per point, or -1
    point_in: Ints  # per slot
    last_used: Ints  # per slot
    requests: int
    misses: int
    hand: int  # the slot to fill next


def new_kernel(width: int, depth: int, cache_bytes: int) -> Kernel:
    capacity = max(min(cache_bytes // 4, width * width), 2 * HELD * width)
    return Kernel(
        points=aligned_zeros(width * depth, np.float32),
        rows=aligned_zeros(capacity, np.float32),
        capacity=capacity,
        **{name: np.zeros(width, np.int64) for name in ("slot_of", "point_in", "last_used")},
    )


@inner_kernel
def reset_cache(kernel: Kernel, width: int) -> None:
    kernel.width = width
    kernel.slots = min(kernel.capacity // width, width)
    kernel.misses = kernel.hand = 0
    for k in range(0, width, 8):
        store(kernel.slot_of, k, zeros(np.int64, 8) - 1)


@inner_kernel
def kernel_row(kernel: Kernel, i: int) -> Floats:
    """Point i's kernel values with every point."""
    if kernel.slot_of[i] < 0:
        _compute_row(kernel, i)
    slot = kernel.slot_of[i]
    kernel.requests += 1
    kernel.last_used[slot] = kernel.requests
    return offset(kernel.rows, slot * kernel.width)


@inner_kernel
def _compute_row(kernel: Kernel, i: int) -> None:
    slot = kernel.hand
    if kernel.misses >= kernel.slots:
        while kernel.requests - kernel.last_used[slot] < kernel.slots // 2:  # spare the recently used
            slot = (slot + 1) % kernel.slots
        kernel.slot_of[kernel.point_in[slot]] = -1
    kernel.misses += 1
    kernel.hand = slot + 1 if slot + 1 < kernel.slots else 0
    kernel.slot_of[i] = slot
    kernel.point_in[slot] = i
    evaluate(kernel, i, kernel.points, kernel.width, offset(kernel.rows, slot * kernel.width))


@inner_kernel
def evaluate(kernel: Kernel, i: int, others: Floats, width: int, out: Floats) -> None:
    """Write point i's kernel values with `others`, which are laid out like `kernel.points`."""
    span, split, shift = kernel.depth * BLOCK, kernel.split, kernel.shift
    point = offset(kernel.points, i // BLOCK * span + i % BLOCK)
    for k in range(0, width, BLOCK):
        even = odd = zeros(np.float32, BLOCK)
        for f in range(0, span, 2 * BLOCK):
            first = load(others, f, BLOCK) - point[f]
            second = load(others, f + BLOCK, BLOCK) - point[f + BLOCK]
            if split:
                even += (first + second) * (first + second)
            else:
                even += first * first
                odd += second * second
        store(out, k, even + odd)
        others = offset(others, span)
    for k in range(0, width, BLOCK):
        # 2 ** -distance = 2 ** whole * (1 + excess), by the polynomial of Cephes' exp2f.
        distance = min(load(out, k, BLOCK), 100)
        rounded = _ROUNDER - distance
        x = (_ROUNDER - rounded) - distance
        excess: Any = (1.535336188319500e-4 * x + 1.339887440266574e-3) * x + 9.618437357674640e-3
        excess = (
            ((excess * x + 5.550332471162809e-2) * x + 2.402264791363012e-1) * x + 0.6931472028550421
        ) * x
        power = recast(recast(rounded) << 23)
        store(out, k, power * excess + (power - shift))
