"""Products and Cholesky factors on chosen rows of a matrix, in single or double precision.

BLAS would need the rows copied out first, starts slowly at these sizes, and rounds by its number of threads.
Every matrix here is C-ordered, and its rows are padded with zeros to whole vectors.
"""

from typing import Any

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.lanes import WIDTH, aligned_zeros, arange, item, load, spread, store, total, where
from fsopt.learners.structs import inline_kernel, inner_kernel

PANEL = 4  # rows of a symmetric matrix that are computed together; its height is a multiple of this
_ROWS_IN_CACHE = 32  # outer products that are summed in one sweep, so that their rows stay in the first cache
# A triangle of products is made in strips. A tall one reads the rows less often, but overlaps the diagonal.
_STRIPS, _TALLEST_STRIP = 16, 16
_LEAST_PIVOT = 16  # in rounding errors of the diagonal. Below it, a row is a combination of earlier ones

# An inner kernel that makes arrays.
allocating_kernel = kernel(forceinline=False, _nrt=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def padded(matrix: np.ndarray, dtype: Any) -> np.ndarray:
    """A copy whose rows are whole vectors."""
    copy = aligned_zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % WIDTH), dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


@allocating_kernel
def blank(height: int, width: int, like: np.ndarray) -> np.ndarray:
    """A matrix of zeros that starts on a cache line, with the element type of `like`."""
    width += -width % WIDTH
    spare = np.zeros(height * width + 16, like.dtype)
    start = -np.int64(spare.ctypes.data) % 64 // spare.itemsize
    return spare[start : start + height * width].reshape(height, width)


@allocating_kernel
def blank_square(size: int, width: int, like: np.ndarray) -> np.ndarray:
    """Room for the upper triangle of a symmetric matrix, and for more columns up to `width`."""
    return blank(size + -size % PANEL, width, like)


@inner_kernel
def dots(left: np.ndarray, rows: np.ndarray, chosen: np.ndarray, out: np.ndarray, first: int) -> None:
    """Set `out[k, i]` to `left[k] · rows[chosen[i]]`, over the width of `left`, for i from `first` on."""
    width, stride, last = left.shape[1], rows.shape[1], len(chosen) - 1
    for i in range(first, len(chosen), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        at0, at1, at2, at3 = chosen[i] * stride, chosen[i1] * stride, chosen[i2] * stride, chosen[i3] * stride
        for k in range(0, len(left), 2):
            k1 = min(k + 1, len(left) - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0, rows)
            for j in range(0, width, WIDTH):
                a, b = load(left, k * width + j), load(left, k1 * width + j)
                x0, x1 = load(rows, at0 + j), load(rows, at1 + j)
                x2, x3 = load(rows, at2 + j), load(rows, at3 + j)
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
            out[k, i], out[k, i1], out[k, i2], out[k, i3] = total(a0), total(a1), total(a2), total(a3)
            if k1 > k:
                out[k1, i], out[k1, i1], out[k1, i2], out[k1, i3] = total(b0), total(b1), total(b2), total(b3)


@inner_kernel
def combine(factors: np.ndarray, rows: np.ndarray, chosen: np.ndarray, start: int, out: np.ndarray) -> None:
    """Set `out[k]` to the sum of `factors[k, i] * rows[chosen[i], start:]`. Factors past `chosen` are 0."""
    width, stride, last = out.shape[1], rows.shape[1], len(chosen) - 1
    whole = len(out) - len(out) % PANEL
    for k in range(0, whole, PANEL):
        _combine_panel(factors[k:], rows, chosen, start, out[k:])
    for j in range(whole * width, out.size, WIDTH):
        store(out, j, spread(0, out))
    for i in range(0, len(chosen), 4):
        at0, at1 = chosen[i] * stride + start, chosen[min(i + 1, last)] * stride + start
        at2, at3 = chosen[min(i + 2, last)] * stride + start, chosen[min(i + 3, last)] * stride + start
        for k in range(whole, len(out)):
            f0, f1, f2, f3 = factors[k, i], factors[k, i + 1], factors[k, i + 2], factors[k, i + 3]
            for j in range(0, width, WIDTH):
                part = load(out, k * width + j) + f0 * load(rows, at0 + j) + f1 * load(rows, at1 + j)
                store(out, k * width + j, part + f2 * load(rows, at2 + j) + f3 * load(rows, at3 + j))


@allocating_kernel
def inner_products(rows: np.ndarray, chosen: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Fill the upper triangle of `out` with the chosen rows' products, over the length of `weights`."""
    strip = max(2, min(len(chosen) // _STRIPS, _TALLEST_STRIP) // 2 * 2)
    weighted = blank(strip, len(weights), rows)
    for i in range(0, len(chosen), strip):
        count = min(strip, len(chosen) - i)
        for k in range(count):
            for j in range(0, len(weights), WIDTH):
                row = load(rows, chosen[i + k] * rows.shape[1] + j)
                store(weighted, k * len(weights) + j, row * load(weights, j))
        dots(weighted[:count], rows, chosen, out[i:], i)


@inner_kernel
def take_square(square: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    """Copy the upper triangle of the chosen rows and columns, which are in rising order."""
    for i in range(len(chosen)):
        source, target = square[chosen[i]], out[i]
        for j in range(np.uint64(i), np.uint64(len(chosen))):
            target[j] = source[chosen[j]]


@inner_kernel
def add_outer_products(square: np.ndarray, rows: np.ndarray, chosen: np.ndarray, sign: float) -> None:
    """Add `sign` times each chosen row's outer product with itself to the upper triangle of `square`."""
    for first in range(0, len(chosen), _ROWS_IN_CACHE):
        for top in range(0, len(square), PANEL):
            _add_to_panel(square, top, rows, chosen[first : first + _ROWS_IN_CACHE], sign)


@allocating_kernel
def factorise(square: np.ndarray, size: int) -> None:
    """Turn the triangle A in `square[:size, :size]` into the U of A = UᵀU, and later columns B to U⁻ᵀB.

    A row that depends on those above it becomes 0, and so does that unknown in a solution.
    """
    width, earlier = square.shape[1], np.arange(size).astype(np.uint32)
    floors = blank(np.int64(1), size, square)[0]
    for i in range(size):
        floors[i] = _LEAST_PIVOT * np.finfo(square.dtype).eps * square[i, i]
    for i in range(size):
        top, start = i - i % PANEL, i - i % WIDTH
        if i == top:
            for first in range(0, top, _ROWS_IN_CACHE):
                _add_to_panel(square, top, square, earlier[first : min(first + _ROWS_IN_CACHE, top)], -1.0)
        pivot = square[i, i]
        for r in range(top, i):
            pivot -= square[r, i] * square[r, i]
        scale = 1 / np.sqrt(pivot) if pivot > floors[i] else 0.0
        for j in range(start, width, WIDTH):
            part = load(square, i * width + j)
            for r in range(top, i):
                part -= square[r, i] * load(square, r * width + j)
            store(square, i * width + j, where(_from(i - j), part * scale, 0))


@inner_kernel
def solve_transposed(factors: np.ndarray, size: int, vectors: np.ndarray) -> None:
    """Replace each of `vectors` by U⁻ᵀ times it. `factors` is one U for all, or a stack with one for each.

    Each step waits for the one before, so the vectors take turns.
    """
    width, length = factors.shape[-1], vectors.shape[1]
    stride = factors.shape[-2] * width * (factors.ndim - 2)
    for i in range(size):
        start, is_own = i - i % WIDTH, arange(np.int32, WIDTH) == i % WIDTH
        for k in range(len(vectors)):
            row, at = k * stride + i * width, k * length
            value = spread(item(vectors, at + i) * _inverse(item(factors, row + i)), vectors)
            rest = load(vectors, at + start) - value * load(factors, row + start)
            store(vectors, at + start, where(is_own, value, rest))
            for j in range(start + WIDTH, size, WIDTH):
                store(vectors, at + j, load(vectors, at + j) - value * load(factors, row + j))
    vectors[:, size:] = 0


@inner_kernel
def solve(factors: np.ndarray, size: int, vectors: np.ndarray) -> None:
    """Replace each of `vectors` by A⁻¹ times it, given what `factorise` made of one A, or of one for each."""
    solve_transposed(factors, size, vectors)
    width, length = factors.shape[-1], vectors.shape[1]
    stride = factors.shape[-2] * width * (factors.ndim - 2)
    for i in range(size - 1, -1, -1):
        start, is_own = i - i % WIDTH, arange(np.int32, WIDTH) == i % WIDTH
        for k in range(len(vectors)):
            row, at, known = k * stride + i * width, k * length, spread(0, vectors)
            for j in range(start + WIDTH, size, WIDTH):
                known += load(vectors, at + j) * load(factors, row + j)
            near = load(vectors, at + start)
            known += where(_from(i + 1 - start), near, 0) * load(factors, row + start)
            value = (item(vectors, at + i) - total(known)) * _inverse(item(factors, row + i))
            store(vectors, at + start, where(is_own, spread(value, vectors), near))


@inner_kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """The sum of two matrices' products, cell by cell."""
    sums = spread(0, left)
    for j in range(0, left.size, WIDTH):
        sums += load(left, j) * load(right, j)
    return np.float64(total(sums))


@inner_kernel
def mix(out: np.ndarray, first: np.ndarray, factor: float, second: np.ndarray) -> None:
    """Set `out` to `first + factor * second`."""
    for j in range(0, out.size, WIDTH):
        store(out, j, load(first, j) + factor * load(second, j))


@inner_kernel
def _combine_panel(
    factors: np.ndarray, rows: np.ndarray, chosen: np.ndarray, start: int, out: np.ndarray
) -> None:
    """`combine` for the first four outputs, which load each row only once."""
    width, stride, length = out.shape[1], rows.shape[1], factors.shape[1]
    for j in range(0, width, WIDTH):
        sum0 = sum1 = sum2 = sum3 = spread(0, out)
        for i in range(len(chosen)):
            part = load(rows, chosen[i] * stride + start + j)
            sum0 += part * item(factors, i)
            sum1 += part * item(factors, i + length)
            sum2 += part * item(factors, i + 2 * length)
            sum3 += part * item(factors, i + 3 * length)
        for k, part in enumerate((sum0, sum1, sum2, sum3)):
            store(out, k * width + j, part)


@inner_kernel
def _add_to_panel(square: np.ndarray, top: int, rows: np.ndarray, chosen: np.ndarray, sign: float) -> None:
    width, stride = square.shape[1], rows.shape[1]
    for j in range(top - top % WIDTH, width, WIDTH):
        sum0 = sum1 = sum2 = sum3 = spread(0, square)
        for i in range(len(chosen)):
            part, at = load(rows, chosen[i] * stride + j), chosen[i] * stride + top
            sum0 += part * item(rows, at)
            sum1 += part * item(rows, at + 1)
            sum2 += part * item(rows, at + 2)
            sum3 += part * item(rows, at + 3)
        at = top * width + j
        for part in (sum0, sum1, sum2, sum3):
            store(square, at, load(square, at) + sign * part)
            at += width


@inline_kernel
def _from(lane: int) -> Any:
    """Which lanes are at or after this one."""
    return arange(np.int32, WIDTH) > lane - 1


@inline_kernel
def _inverse(pivot: Any) -> Any:
    return np.float32(pivot != 0) / (pivot + np.float32(pivot == 0))  # 0 for 0, in the pivot's own precision
