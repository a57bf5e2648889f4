"""The inverse of a positive definite matrix H that gains and loses a row and column at a time.

It is kept as  H⁻¹ = Σ weight[a] · row[a] row[a]ᵀ,  where the rows form a unit lower triangle (the inverse of
the L in H = L D Lᵀ). Unlike solving with L, using it has no chain of steps that wait for each other.
Every vector here is zero from `size` to the next multiple of 8.
"""

import numpy as np

from fsopt.learners.svm.lanes import arange, load, offset, store, total, where, zeros
from fsopt.learners.svm.structs import Doubles, Struct, aligned_zeros, inner_kernel


class Inverse(Struct):
    size: int
    stride: int
    rows: Doubles  # (capacity, stride)
    weight: Doubles


def new_inverse(capacity: int) -> Inverse:
    stride = capacity // 16 * 16 + 24  # an odd number of cache lines, so that rows do not evict each other
    return Inverse(stride=stride, rows=aligned_zeros(stride * stride), weight=aligned_zeros(stride))


@inner_kernel
def multiply(inverse: Inverse, vector: Doubles, out: Doubles) -> float:
    """Write H⁻¹ · vector to `out`, and return vector · out."""
    size, stride, weight = inverse.size, inverse.stride, inverse.weight
    for k in range(0, size + 1, 8):
        store(out, k, zeros(np.float64, 8))
    store(weight, size, zeros(np.float64, 4))
    product = 0.0
    for a in range(0, size, 4):
        row0 = offset(inverse.rows, a * stride)
        row1, row2, row3 = offset(row0, stride), offset(row0, 2 * stride), offset(row0, 3 * stride)
        sum0 = sum1 = sum2 = sum3 = zeros(np.float64, 8)
        for k in range(0, a + 1, 8):
            part = load(vector, k, 8)
            sum0 += part * load(row0, k, 8)
            sum1 += part * load(row1, k, 8)
            sum2 += part * load(row2, k, 8)
            sum3 += part * load(row3, k, 8)
        dot0, dot1, dot2, dot3 = total(sum0), total(sum1), total(sum2), total(sum3)
        by0, by1, by2, by3 = (
            dot0 * weight[a],
            dot1 * weight[a + 1],
            dot2 * weight[a + 2],
            dot3 * weight[a + 3],
        )
        product += (dot0 * by0 + dot1 * by1) + (dot2 * by2 + dot3 * by3)
        for k in range(0, a + 1, 8):
            part = by0 * load(row0, k, 8) + by1 * load(row1, k, 8) + by2 * load(row2, k, 8)
            store(out, k, load(out, k, 8) + (part + by3 * load(row3, k, 8)))
    return product


@inner_kernel
def grow(inverse: Inverse, column: Doubles, diagonal: float, least_pivot: float, out: Doubles) -> float:
    """Border H with `column` and `diagonal`. H⁻¹ gains `weight · out outᵀ`; returns that weight."""
    size = inverse.size
    weight = 1 / max(diagonal - multiply(inverse, column, out), least_pivot)
    out[size] = -1.0
    row = offset(inverse.rows, size * inverse.stride)
    for k in range(0, size + 1, 8):
        store(row, k, 0 - load(out, k, 8))
    inverse.weight[size] = weight
    inverse.size = size + 1
    return weight


@inner_kernel
def shrink(inverse: Inverse, p: int, out: Doubles) -> float:
    """Remove row and column p of H. Returns entry (p, p) of the old H⁻¹; the rest of its column goes to `out`.

    Each later row has its entry p cancelled by the part of that column summed so far.
    """
    size, stride, weight = inverse.size, inverse.stride, inverse.weight
    target = offset(inverse.rows, p * stride)
    diagonal = weight[p]
    for k in range(0, size, 8):
        index = arange(np.int64, 8) + k
        store(out, k, where(index < p, diagonal * load(target, k, 8), 0))
    for a in range(p + 1, size):
        source = offset(target, stride)
        entry = source[p]
        cancel, share = entry / diagonal, entry * weight[a]
        grown = diagonal + entry * share
        weight[a - 1] = weight[a] * diagonal / grown
        diagonal = grown
        for k in range(0, a, 8):
            part = where(arange(np.int64, 8) < p - k, load(source, k, 8), load(source, k + 1, 8))
            summed = load(out, k, 8)
            store(target, k, part - cancel * summed)
            store(out, k, summed + share * part)
        target = source
    inverse.size = size - 1
    return diagonal
