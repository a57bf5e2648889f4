"""SIMD matrix products and Cholesky factorisation on selected rows of a matrix, in float32 or float64.

BLAS is not used: it would need a copy of the selected rows, its call overhead is large at these sizes, and
its rounding depends on the thread count. All matrices are C-ordered, and zero-padded to whole SIMD vectors.
"""

from typing import Any

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.simd import WIDTH, aligned_zeros, arange, broadcast, item, load, reduce_sum, store, where
from fsopt.learners.structs import inline_kernel, inner_kernel

PANEL = 4  # rows of a symmetric matrix that are computed together. Heights are padded to a multiple of it
_ROWS_IN_CACHE = 32  # outer products summed per pass, so that their rows stay in the L1 cache
# A Gram matrix is computed in strips of rows. Taller ones need fewer reads, but waste work at the diagonal.
_N_STRIPS, _MAX_STRIP = 16, 16
_MIN_PIVOT = 16  # in rounding errors of the diagonal. A smaller pivot means a linearly dependent row

# Like `inner_kernel`, but the function may allocate arrays.
allocating_kernel = kernel(forceinline=False, _nrt=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def pad_rows(matrix: np.ndarray, dtype: Any) -> np.ndarray:
    """An aligned copy whose rows are zero-padded to a multiple of the SIMD width."""
    copy = aligned_zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % WIDTH), dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


@allocating_kernel
def zero_matrix(height: int, width: int, like: np.ndarray) -> np.ndarray:
    """A padded matrix of zeros that is aligned to a cache line and has the dtype of `like`."""
    width += -width % WIDTH
    buffer = np.zeros(height * width + 16, like.dtype)
    start = -np.int64(buffer.ctypes.data) % 64 // buffer.itemsize
    return buffer[start : start + height * width].reshape(height, width)


@allocating_kernel
def zero_triangle(size: int, width: int, like: np.ndarray) -> np.ndarray:
    """Zeros for the upper triangle of a symmetric matrix, with extra columns up to `width`."""
    return zero_matrix(size + -size % PANEL, width, like)


@inner_kernel
def row_dots(left: np.ndarray, rows: np.ndarray, chosen: np.ndarray, out: np.ndarray, first: int) -> None:
    """Set `out[k, i]` to `left[k] · rows[chosen[i]]`, over the width of `left`, for i from `first` on."""
    width, stride, last = left.shape[1], rows.shape[1], len(chosen) - 1
    for i in range(first, len(chosen), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        at0, at1, at2, at3 = chosen[i] * stride, chosen[i1] * stride, chosen[i2] * stride, chosen[i3] * stride
        for k in range(0, len(left), 2):
            k1 = min(k + 1, len(left) - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = broadcast(0, rows)
            for j in range(0, width, WIDTH):
                a, b = load(left, k * width + j), load(left, k1 * width + j)
                x0, x1 = load(rows, at0 + j), load(rows, at1 + j)
                x2, x3 = load(rows, at2 + j), load(rows, at3 + j)
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
            for column, first_sums, second_sums in ((i, a0, b0), (i1, a1, b1), (i2, a2, b2), (i3, a3, b3)):
                out[k, column] = reduce_sum(first_sums)
                if k1 > k:
                    out[k1, column] = reduce_sum(second_sums)


@inner_kernel
def combine_rows(
    factors: np.ndarray, rows: np.ndarray, chosen: np.ndarray, start: int, out: np.ndarray
) -> None:
    """Set `out[k]` to the sum over i of `factors[k, i] * rows[chosen[i], start:]`. Padding must be 0."""
    width, stride, last = out.shape[1], rows.shape[1], len(chosen) - 1
    n_in_panels = len(out) - len(out) % PANEL
    for k in range(0, n_in_panels, PANEL):
        _combine_panel(factors[k:], rows, chosen, start, out[k:])
    for j in range(n_in_panels * width, out.size, WIDTH):
        store(out, j, broadcast(0, out))
    for i in range(0, len(chosen), 4):
        at0, at1 = chosen[i] * stride + start, chosen[min(i + 1, last)] * stride + start
        at2, at3 = chosen[min(i + 2, last)] * stride + start, chosen[min(i + 3, last)] * stride + start
        for k in range(n_in_panels, len(out)):
            f0, f1, f2, f3 = factors[k, i], factors[k, i + 1], factors[k, i + 2], factors[k, i + 3]
            for j in range(0, width, WIDTH):
                part = load(out, k * width + j) + f0 * load(rows, at0 + j) + f1 * load(rows, at1 + j)
                store(out, k * width + j, part + f2 * load(rows, at2 + j) + f3 * load(rows, at3 + j))


@allocating_kernel
def weighted_gram(rows: np.ndarray, chosen: np.ndarray, weights: np.ndarray, gram: np.ndarray) -> None:
    """Write the upper triangle of the weighted Gram matrix of the chosen rows, cut to `len(weights)`."""
    strip = max(2, min(len(chosen) // _N_STRIPS, _MAX_STRIP) // 2 * 2)
    weighted = zero_matrix(strip, len(weights), rows)
    for i in range(0, len(chosen), strip):
        count = min(strip, len(chosen) - i)
        for k in range(count):
            for j in range(0, len(weights), WIDTH):
                row = load(rows, chosen[i + k] * rows.shape[1] + j)
                store(weighted, k * len(weights) + j, row * load(weights, j))
        row_dots(weighted[:count], rows, chosen, gram[i:], i)


@inner_kernel
def take_submatrix(matrix: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    """Copy the upper triangle of `matrix[chosen][:, chosen]` to `out`. `chosen` must be ascending."""
    for i in range(len(chosen)):
        source, target = matrix[chosen[i]], out[i]
        for j in range(np.uint64(i), np.uint64(len(chosen))):
            target[j] = source[chosen[j]]


@inner_kernel
def add_outer_products(matrix: np.ndarray, rows: np.ndarray, chosen: np.ndarray, sign: float) -> None:
    """Add `sign` times each chosen row's outer product with itself to the upper triangle of `matrix`."""
    for first in range(0, len(chosen), _ROWS_IN_CACHE):
        for top in range(0, len(matrix), PANEL):
            _add_to_panel(matrix, top, rows, chosen[first : first + _ROWS_IN_CACHE], sign)


@allocating_kernel
def update_outer_products(
    matrices: np.ndarray, rows: np.ndarray, added_to: np.ndarray, removed_from: np.ndarray
) -> None:
    """Add row r's outer product to matrix i if bit i of `added_to[r]` is set; subtract by `removed_from`.

    Rows that go to the same matrices are summed only once (the mailman algorithm).
    """
    n_patterns = 1 << len(matrices)
    added, n_added = _group_by_value(added_to, n_patterns)
    removed, n_removed = _group_by_value(removed_from, n_patterns)
    total = zero_matrix(matrices.shape[1], matrices.shape[2], rows)
    for pattern in range(1, n_patterns):
        if n_added[pattern] + n_removed[pattern] == 0:
            continue
        total.fill(0)
        add_outer_products(total, rows, added[pattern, : n_added[pattern]], 1.0)
        add_outer_products(total, rows, removed[pattern, : n_removed[pattern]], -1.0)
        for i in range(len(matrices)):
            if pattern >> i & 1:
                add_scaled(matrices[i], matrices[i], 1.0, total)


@allocating_kernel
def cholesky(matrix: np.ndarray, size: int) -> None:
    """In-place Cholesky factorisation A = UᵀU of `matrix[:size, :size]`. Extra columns B become U⁻ᵀB.

    A row that depends linearly on earlier rows is set to 0, and so is its unknown in any solution.
    """
    width, earlier = matrix.shape[1], np.arange(size).astype(np.uint32)
    min_pivots = zero_matrix(np.int64(1), size, matrix)[0]
    for i in range(size):
        min_pivots[i] = _MIN_PIVOT * np.finfo(matrix.dtype).eps * matrix[i, i]
    for i in range(size):
        top, start = i - i % PANEL, i - i % WIDTH
        if i == top:
            for first in range(0, top, _ROWS_IN_CACHE):
                _add_to_panel(matrix, top, matrix, earlier[first : min(first + _ROWS_IN_CACHE, top)], -1.0)
        pivot = matrix[i, i]
        for r in range(top, i):
            pivot -= matrix[r, i] * matrix[r, i]
        scale = 1 / np.sqrt(pivot) if pivot > min_pivots[i] else 0.0
        for j in range(start, width, WIDTH):
            part = load(matrix, i * width + j)
            for r in range(top, i):
                part -= matrix[r, i] * load(matrix, r * width + j)
            store(matrix, i * width + j, where(_lanes_from(i - j), part * scale, 0))


@inner_kernel
def forward_substitute(factors: np.ndarray, size: int, vectors: np.ndarray) -> None:
    """Replace each vector v by U⁻ᵀv. `factors` is a single Cholesky factor U, or one per vector.

    Each step depends on the previous one, so the vectors are interleaved to keep the processor busy.
    """
    width, length = factors.shape[-1], vectors.shape[1]
    stride = factors.shape[-2] * width * (factors.ndim - 2)
    for i in range(size):
        start, is_diagonal = i - i % WIDTH, arange(np.int32, WIDTH) == i % WIDTH
        for k in range(len(vectors)):
            row, at = k * stride + i * width, k * length
            value = broadcast(item(vectors, at + i) * _safe_reciprocal(item(factors, row + i)), vectors)
            rest = load(vectors, at + start) - value * load(factors, row + start)
            store(vectors, at + start, where(is_diagonal, value, rest))
            for j in range(start + WIDTH, size, WIDTH):
                store(vectors, at + j, load(vectors, at + j) - value * load(factors, row + j))
    vectors[:, size:] = 0


@inner_kernel
def cho_solve(factors: np.ndarray, size: int, vectors: np.ndarray) -> None:
    """Replace each vector v by A⁻¹v. `factors` is the Cholesky factor of a single A, or one per vector."""
    forward_substitute(factors, size, vectors)
    width, length = factors.shape[-1], vectors.shape[1]
    stride = factors.shape[-2] * width * (factors.ndim - 2)
    for i in range(size - 1, -1, -1):
        start, is_diagonal = i - i % WIDTH, arange(np.int32, WIDTH) == i % WIDTH
        for k in range(len(vectors)):
            row, at, known = k * stride + i * width, k * length, broadcast(0, vectors)
            for j in range(start + WIDTH, size, WIDTH):
                known += load(vectors, at + j) * load(factors, row + j)
            near = load(vectors, at + start)
            known += where(_lanes_from(i + 1 - start), near, 0) * load(factors, row + start)
            value = (item(vectors, at + i) - reduce_sum(known)) * _safe_reciprocal(item(factors, row + i))
            store(vectors, at + start, where(is_diagonal, broadcast(value, vectors), near))


@inner_kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """The sum of the elementwise products of two matrices."""
    sums = broadcast(0, left)
    for j in range(0, left.size, WIDTH):
        sums += load(left, j) * load(right, j)
    return np.float64(reduce_sum(sums))


@inner_kernel
def add_scaled(out: np.ndarray, first: np.ndarray, factor: float, second: np.ndarray) -> None:
    """Set `out` to `first + factor * second`."""
    for j in range(0, out.size, WIDTH):
        store(out, j, load(first, j) + factor * load(second, j))


@inner_kernel
def _combine_panel(
    factors: np.ndarray, rows: np.ndarray, chosen: np.ndarray, start: int, out: np.ndarray
) -> None:
    """`combine_rows` for the first four outputs at once, so that each row is loaded only once."""
    width, stride, length = out.shape[1], rows.shape[1], factors.shape[1]
    for j in range(0, width, WIDTH):
        sum0 = sum1 = sum2 = sum3 = broadcast(0, out)
        for i in range(len(chosen)):
            part = load(rows, chosen[i] * stride + start + j)
            sum0 += part * item(factors, i)
            sum1 += part * item(factors, i + length)
            sum2 += part * item(factors, i + 2 * length)
            sum3 += part * item(factors, i + 3 * length)
        for k, part in enumerate((sum0, sum1, sum2, sum3)):
            store(out, k * width + j, part)


@inner_kernel
def _add_to_panel(matrix: np.ndarray, top: int, rows: np.ndarray, chosen: np.ndarray, sign: float) -> None:
    width, stride = matrix.shape[1], rows.shape[1]
    for j in range(top - top % WIDTH, width, WIDTH):
        sum0 = sum1 = sum2 = sum3 = broadcast(0, matrix)
        for i in range(len(chosen)):
            part, at = load(rows, chosen[i] * stride + j), chosen[i] * stride + top
            sum0 += part * item(rows, at)
            sum1 += part * item(rows, at + 1)
            sum2 += part * item(rows, at + 2)
            sum3 += part * item(rows, at + 3)
        at = top * width + j
        for part in (sum0, sum1, sum2, sum3):
            store(matrix, at, load(matrix, at) + sign * part)
            at += width


@allocating_kernel
def _group_by_value(values: np.ndarray, n_values: int) -> tuple[np.ndarray, np.ndarray]:
    """For each possible value, a row that starts with its positions in `values`, and their number."""
    positions, counts = np.empty((n_values, len(values)), np.uint32), np.zeros(n_values, np.int64)
    for position, value in enumerate(values):
        positions[value, counts[value]] = position
        counts[value] += 1
    return positions, counts


@inline_kernel
def _lanes_from(lane: int) -> Any:
    """Mask of the SIMD lanes from `lane` on."""
    return arange(np.int32, WIDTH) > lane - 1


@inline_kernel
def _safe_reciprocal(pivot: Any) -> Any:
    return np.float32(pivot != 0) / (pivot + np.float32(pivot == 0))  # 1 / pivot in its dtype, or 0 for 0
