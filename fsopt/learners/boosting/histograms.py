"""Gradient histograms: a leaf's sums of gradients, hessians and row counts for each column and bin.

Each column has a SIMD lane, and WIDTH lanes form a block. A line holds one bin for all lanes of a block. Sums
are quantised to integers, so histogram subtraction (parent - child = sibling) and ties are exact. Rows are
first added to a buffer, whose cells hold the three sums side by side for a single SIMD addition. The buffer
is then converted to a histogram that is cumulative over the bins, ready for the split scan.
"""

from typing import Any

import numpy as np

from fsopt.learners.boosting.bins import Bins
from fsopt.learners.simd import WIDTH, aligned_zeros, load, offset, prefetch, store, strided, where, zeros
from fsopt.learners.structs import Bytes, Ints, Ints32, Struct, inline_kernel, inner_kernel

GRADIENT, HESSIAN, COUNT = range(3)
CELL = 4  # integers per cell: the three sums, and padding to fill a SIMD vector
LINE = 3 * WIDTH  # integers per histogram line
_BUFFER_LINE = CELL * WIDTH
PREFETCH = 32  # a leaf's rows are scattered in memory, so each is prefetched this many rows ahead
_MIN_SPARSE_COLUMNS = 16  # fewer do not repay the sparse format, which may add a block with many bins


class Histograms(Struct):
    n_train: int
    n_lanes: int
    n_blocks: int
    columns: Ints  # per lane
    first_lines: Ints  # per block, and one past the last
    has_categories: Bytes  # per block

    n_dense: int  # the first `n_dense` lanes store a bin for every row, and the others are sparse
    dense: Bytes  # (blocks, training rows, WIDTH) bins
    implicit_bin: Ints32  # per sparse lane, the most frequent bin, whose rows are not stored; else -1
    sparse_offsets: Ints32  # for each row in turn, the offsets in `buffer` of its stored sparse bins
    sparse_indptr: Ints  # per training row, and one past the last

    cells: Ints32  # (training rows, CELL): each row's quantised gradient and hessian, and a count of 1
    buffer: Ints32  # (lines, WIDTH, CELL), all zero between uses
    slots: Ints32  # (slots, lines, 3, WIDTH): the histograms


def new_histograms(bins: Bins, columns: np.ndarray, n_slots: int) -> Histograms:
    """Assign the columns (at least one) to lanes, so that those in a block have similar numbers of bins."""
    sparse = bins.sparse[columns] & (np.count_nonzero(bins.sparse[columns]) >= _MIN_SPARSE_COLUMNS)
    order = np.lexsort((-bins.n_bins[columns], sparse))
    columns, n_dense, n_train = columns[order], len(columns) - np.count_nonzero(sparse), bins.n_train
    first_lanes = np.arange(0, len(columns), WIDTH)
    n_bins = np.maximum.reduceat(bins.n_bins[columns], first_lanes)
    first_lines = np.concatenate([[0], n_bins.cumsum()])

    dense = np.empty((-(-n_dense // WIDTH), n_train, WIDTH), np.uint8)
    for block, start in zip(dense, range(0, n_dense, WIDTH), strict=True):
        block_columns = columns[start : min(start + WIDTH, n_dense)]
        block[:, : len(block_columns)] = bins.codes[block_columns, :n_train].T
    implicit_bin = np.full(len(n_bins) * WIDTH, -1)
    sparse_offsets = sparse_indptr = np.zeros(0)
    if sparse.any():
        implicit_bin[n_dense : len(columns)] = bins.most_freq_bin[columns[n_dense:]]
        entries = bins.sparse_entries[:, columns[n_dense:]].tocsr()
        blocks, lanes = np.divmod(entries.indices + n_dense, WIDTH)
        sparse_offsets = (first_lines[blocks] + entries.data) * _BUFFER_LINE + lanes * CELL
        sparse_indptr = entries.indptr
    return Histograms(
        n_train=n_train,
        n_lanes=len(columns),
        n_blocks=len(n_bins),
        columns=columns,
        first_lines=first_lines,
        has_categories=np.logical_or.reduceat(bins.categorical[columns], first_lanes),
        n_dense=n_dense,
        dense=dense,
        implicit_bin=implicit_bin,
        sparse_offsets=sparse_offsets,
        sparse_indptr=sparse_indptr,
        cells=aligned_zeros(n_train * CELL, np.int32),
        buffer=aligned_zeros(first_lines[-1] * _BUFFER_LINE, np.int32),
        slots=aligned_zeros(n_slots * first_lines[-1] * LINE, np.int32),
    )


@inline_kernel
def get_block(histograms: Histograms, slot: int, block: int) -> Ints32:
    """A pointer to the first line of a block, in the histogram that is stored in `slot`."""
    first_lines = histograms.first_lines
    return offset(histograms.slots, (slot * first_lines[histograms.n_blocks] + first_lines[block]) * LINE)


@inline_kernel
def block_n_bins(histograms: Histograms, block: int) -> int:
    return histograms.first_lines[block + 1] - histograms.first_lines[block]  # type: ignore[no-any-return]


@inner_kernel
def sum_rows(histograms: Histograms, rows: Ints32, count: int, sums: Ints32) -> None:
    """Write the rows' total gradient, hessian and count to `sums`, and add them to the sparse lanes."""
    cells, buffer = histograms.cells, histograms.buffer
    sparse_offsets, starts = histograms.sparse_offsets, histograms.sparse_indptr
    has_sparse, summed = histograms.n_dense < histograms.n_lanes, zeros(np.int32, CELL)
    for k in range(count):
        prefetch(offset(cells, rows[k + PREFETCH] * CELL))
        cell = load(cells, rows[k] * CELL, CELL)
        summed += cell
        if has_sparse:
            for entry in range(starts[rows[k]], starts[rows[k] + 1]):
                at = sparse_offsets[entry]
                store(buffer, at, load(buffer, at, CELL) + cell)
    store(sums, 0, summed)


@inner_kernel
def accumulate_block(histograms: Histograms, block: int, rows: Ints32, count: int) -> None:
    """Add the rows to the buffer, for the dense lanes of one block."""
    n_lanes = min(WIDTH, histograms.n_dense - block * WIDTH)
    cells, buffer = histograms.cells, offset(histograms.buffer, histograms.first_lines[block] * _BUFFER_LINE)
    dense = offset(histograms.dense, block * histograms.n_train * WIDTH)
    for k in range(count if n_lanes > 0 else 0):
        prefetch(offset(cells, rows[k + PREFETCH] * CELL))
        prefetch(offset(dense, rows[k + PREFETCH] * WIDTH))
        cell, row_bins = load(cells, rows[k] * CELL, CELL), offset(dense, rows[k] * WIDTH)
        for lane in range(WIDTH):  # a fixed count, for the compiler to unroll
            if lane == n_lanes:
                break
            at = row_bins[lane] * _BUFFER_LINE + lane * CELL
            store(buffer, at, load(buffer, at, CELL) + cell)


@inline_kernel
def _deinterleave(line: Any) -> tuple[Any, Any, Any]:
    return strided(line, GRADIENT, CELL), strided(line, HESSIAN, CELL), strided(line, COUNT, CELL)


@inner_kernel
def flush_block(histograms: Histograms, block: int, sums: Ints32, child: Ints32, parent: Ints32) -> None:
    """Move a block of the buffer into `child`, and subtract it from `parent`, which becomes the sibling."""
    buffer = offset(histograms.buffer, histograms.first_lines[block] * _BUFFER_LINE)
    n_bins, zero = block_n_bins(histograms, block), zeros(np.int32, _BUFFER_LINE)
    stored = zero
    if (block + 1) * WIDTH > histograms.n_dense < histograms.n_lanes:
        for line in range(n_bins):
            stored += load(buffer, line * _BUFFER_LINE, _BUFFER_LINE)
    stored_g, stored_h, stored_n = _deinterleave(stored)
    rest_g, rest_h, rest_n = sums[GRADIENT] - stored_g, sums[HESSIAN] - stored_h, sums[COUNT] - stored_n
    implicit_bin = load(histograms.implicit_bin, block * WIDTH)
    g = h = n = zeros(np.int32, WIDTH)
    for line in range(n_bins):
        line_g, line_h, line_n = _deinterleave(load(buffer, line * _BUFFER_LINE, _BUFFER_LINE))
        store(buffer, line * _BUFFER_LINE, zero)
        g += where(implicit_bin == line, rest_g, line_g)
        h += where(implicit_bin == line, rest_h, line_h)
        n += where(implicit_bin == line, rest_n, line_n)
        _store_and_subtract(g, child, parent, line * LINE + GRADIENT * WIDTH)
        _store_and_subtract(h, child, parent, line * LINE + HESSIAN * WIDTH)
        _store_and_subtract(n, child, parent, line * LINE + COUNT * WIDTH)


@inline_kernel
def _store_and_subtract(sums: Any, child: Ints32, parent: Ints32, at: int) -> None:
    store(parent, at, load(parent, at) - sums)
    store(child, at, sums)  # must come last, because for the root, `child` and `parent` are the same
