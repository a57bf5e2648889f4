"""The inverse of a positive definite matrix H, updated as rows and columns are added and removed.

It is stored as H⁻¹ = Σ weight[a] · row[a] row[a]ᵀ, where the rows form a unit lower triangular matrix: the
inverse of L in the factorisation H = L D Lᵀ. Multiplying by it has none of the sequential dependencies of a
triangular solve. Every vector here is padded with zeros from `size` to the next multiple of 8.
"""

import numpy as np

from fsopt.learners.simd import (
    accumulators,
    aligned_zeros,
    arange,
    load,
    offset,
    reduce_sum,
    store,
    where,
    zeros,
)
from fsopt.learners.structs import Doubles, Struct, inner_kernel


class Inverse(Struct):
    size: int
    stride: int
    rows: Doubles  # (capacity, stride)
    weight: Doubles
    solved: Doubles  # scratch


def new_inverse(capacity: int) -> Inverse:
    stride = capacity // 16 * 16 + 40  # an odd number of cache lines, so that rows do not evict each other
    return Inverse(
        stride=stride,
        rows=aligned_zeros(stride * stride),
        weight=aligned_zeros(stride),
        solved=aligned_zeros(8 * stride),
    )


@inner_kernel
def multiply(inverse: Inverse, vector: Doubles, out: Doubles) -> None:
    """Write H⁻¹ · vector to `out`."""
    size, stride, weight = inverse.size, inverse.stride, inverse.weight
    for k in range(0, size + 1, 8):
        store(out, k, zeros(np.float64, 8))
    store(weight, size, zeros(np.float64, 4))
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
        by0, by1 = reduce_sum(sum0) * weight[a], reduce_sum(sum1) * weight[a + 1]
        by2, by3 = reduce_sum(sum2) * weight[a + 2], reduce_sum(sum3) * weight[a + 3]
        for k in range(0, a + 1, 8):
            part = by0 * load(row0, k, 8) + by1 * load(row1, k, 8) + by2 * load(row2, k, 8)
            store(out, k, load(out, k, 8) + (part + by3 * load(row3, k, 8)))


@inner_kernel
def append_rows(inverse: Inverse, border: Doubles, count: int, min_pivot: float) -> None:
    """Append up to 8 rows and columns to H. `border` holds them as (new size, 8), and is overwritten."""
    size, stride, rows, weight = inverse.size, inverse.stride, inverse.rows, inverse.weight
    solved, corner, new_rows = inverse.solved, offset(border, 8 * size), offset(rows, size * stride)
    for a in range(0, size, 8):
        _matmul_tile(
            offset(rows, a * stride), stride, 1, border, 8, min(a + 8, size), offset(solved, 8 * a), 8
        )
    for a in range(size):
        store(border, 8 * a, load(solved, 8 * a, 8) * -weight[a])
    for k in range(0, size + 8, 8):
        part = offset(rows, k * stride + k)
        _matmul_tile(offset(border, 8 * k), 1, 8, part, stride, size - k, offset(new_rows, k), stride)
    explained = offset(solved, 8 * size)
    _matmul_tile(border, 1, 8, solved, 8, size, explained, 8)
    for j in range(count):
        store(corner, 8 * j, load(corner, 8 * j, 8) + load(explained, 8 * j, 8))
        new_rows[j * stride + size + j] = 1.0
    # The row operations that eliminate the Schur complement in `corner` also complete the new rows.
    _eliminate(corner, count, min_pivot, offset(weight, size), solved)
    for k in range(0, size + count, 8):
        _matmul_tile(solved, 8, 1, offset(new_rows, k), stride, count, offset(new_rows, k), stride)
    inverse.size = size + count


@inner_kernel
def _eliminate(corner: Doubles, count: int, min_pivot: float, weight: Doubles, rows: Doubles) -> None:
    """Factorise the inverse of `corner` into `weight` and (8, 8) `rows`. Overwrites `corner`."""
    for j in range(8):
        store(rows, 8 * j, where(arange(np.int64, 8) == j, zeros(np.float64, 8) + 1, 0))
    for j in range(count):
        weight[j] = 1 / max(corner[9 * j], min_pivot)
        pivot_row, row = load(corner, 8 * j, 8), load(rows, 8 * j, 8)
        for later in range(j + 1, count):
            factor = corner[8 * j + later] * weight[j]
            store(corner, 8 * later, load(corner, 8 * later, 8) - factor * pivot_row)
            store(rows, 8 * later, load(rows, 8 * later, 8) - factor * row)


@inner_kernel
def _matmul_tile(
    numbers: Doubles,
    pitch: int,
    step: int,
    vectors: Doubles,
    stride: int,
    terms: int,
    out: Doubles,
    spacing: int,
) -> None:
    """Compute an 8 by 8 tile of a matrix product.

    For j < 8, the vector at out[j·spacing] becomes Σ numbers[j·pitch + t·step] · vectors[t·stride].
    """
    sums = accumulators(zeros(np.float64, 8), 8)
    for t in range(terms):
        for j in range(8):
            sums[j] += load(vectors, t * stride, 8) * numbers[j * pitch + t * step]
    for j in range(8):
        store(out, j * spacing, sums[j])


@inner_kernel
def remove_row(inverse: Inverse, p: int, out: Doubles) -> float:
    """Remove row and column p of H. Returns the old H⁻¹[p, p], and writes the rest of its column to `out`.

    Entry p of each later row is eliminated with the partial sum of that column so far.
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
        cancel, factor = entry / diagonal, entry * weight[a]
        grown = diagonal + entry * factor
        weight[a - 1] = weight[a] * diagonal / grown
        diagonal = grown
        for k in range(0, a, 8):
            part = where(arange(np.int64, 8) < p - k, load(source, k, 8), load(source, k + 1, 8))
            summed = load(out, k, 8)
            store(target, k, part - cancel * summed)
            store(out, k, summed + factor * part)
        target = source
    inverse.size = size - 1
    return diagonal
