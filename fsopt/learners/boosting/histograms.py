"""A leaf's gradient, hessian and row count, summed by column and bin.

Each column in use has a lane, and WIDTH lanes make a block. A line is one bin of all a block's lanes.
Sums are integers, so that a parent less one child is exactly the other, and equal splits tie exactly.
Rows are added to the tally, whose cells hold their three sums side by side and take one addition each.
A histogram holds the same sums a line at a time, each line including those before it, ready to be scanned.
"""

from typing import Any

import numpy as np

from fsopt.learners.boosting.bins import Bins
from fsopt.learners.lanes import WIDTH, aligned_zeros, load, offset, prefetch, store, strided, where, zeros
from fsopt.learners.structs import Bytes, Ints, Ints32, Struct, inline_kernel, inner_kernel

GRADIENT, HESSIAN, COUNT = range(3)
CELL = 4  # numbers in a cell: the three sums, and a spare to fill a vector
LINE = 3 * WIDTH  # numbers in a histogram's line
_TALLY_LINE = CELL * WIDTH
AHEAD = 32  # a leaf's rows lie scattered, so each is asked for this many rows before its turn
_FEWEST_SPARSE = 16  # fewer do not repay the lists, nor the extra block of tall columns that they may make


class Histograms(Struct):
    n_train: int
    n_lanes: int
    n_blocks: int
    columns: Ints  # per lane
    first_lines: Ints  # per block, and one past the last
    has_categories: Bytes  # per block

    n_dense: int  # the first lanes, in which every row is read
    dense: Bytes  # (blocks, training rows, WIDTH) bins
    skipped: Ints32  # per lane, the commonest bin if its rows are left out of `listed`, else -1
    listed: Ints32  # row after row, where in the tally its cells in the other lanes are
    list_starts: Ints  # per training row, and one past the last

    cells: Ints32  # (training rows, CELL): what each row adds
    tally: Ints32  # (lines, WIDTH, CELL), all zero between uses
    slots: Ints32  # (slots, lines, 3, WIDTH): the histograms


def new_histograms(bins: Bins, columns: np.ndarray, n_slots: int) -> Histograms:
    """Lay out at least one column, so that those in a block have much the same number of bins."""
    sparse = bins.sparse[columns] & (np.count_nonzero(bins.sparse[columns]) >= _FEWEST_SPARSE)
    order = np.lexsort((-bins.heights[columns], sparse))
    columns, n_dense, n_train = columns[order], len(columns) - np.count_nonzero(sparse), bins.n_train
    first_lanes = np.arange(0, len(columns), WIDTH)
    heights = np.maximum.reduceat(bins.heights[columns], first_lanes)
    first_lines = np.concatenate([[0], heights.cumsum()])

    dense = np.empty((-(-n_dense // WIDTH), n_train, WIDTH), np.uint8)
    for block, start in zip(dense, range(0, n_dense, WIDTH), strict=True):
        own = columns[start : min(start + WIDTH, n_dense)]
        block[:, : len(own)] = bins.codes[own, :n_train].T
    skipped = np.full(len(heights) * WIDTH, -1)
    listed = list_starts = np.zeros(0)
    if sparse.any():
        skipped[n_dense : len(columns)] = bins.commonest[columns[n_dense:]]
        entries = bins.entries[:, columns[n_dense:]].tocsr()
        blocks, lanes = np.divmod(entries.indices + n_dense, WIDTH)
        listed, list_starts = (
            (first_lines[blocks] + entries.data) * _TALLY_LINE + lanes * CELL,
            entries.indptr,
        )
    return Histograms(
        n_train=n_train,
        n_lanes=len(columns),
        n_blocks=len(heights),
        columns=columns,
        first_lines=first_lines,
        has_categories=np.logical_or.reduceat(bins.categorical[columns], first_lanes),
        n_dense=n_dense,
        dense=dense,
        skipped=skipped,
        listed=listed,
        list_starts=list_starts,
        cells=aligned_zeros(n_train * CELL, np.int32),
        tally=aligned_zeros(first_lines[-1] * _TALLY_LINE, np.int32),
        slots=aligned_zeros(n_slots * first_lines[-1] * LINE, np.int32),
    )


@inline_kernel
def block_of(histograms: Histograms, slot: int, block: int) -> Ints32:
    """The first line of a block, in the histogram that is kept in `slot`."""
    first_lines = histograms.first_lines
    return offset(histograms.slots, (slot * first_lines[histograms.n_blocks] + first_lines[block]) * LINE)


@inline_kernel
def height_of(histograms: Histograms, block: int) -> int:
    return histograms.first_lines[block + 1] - histograms.first_lines[block]  # type: ignore[no-any-return]


@inner_kernel
def sum_rows(histograms: Histograms, rows: Ints32, count: int, sums: Ints32) -> None:
    """Write the rows' sums to `sums`, and add the rows to the tally's sparse lanes."""
    cells, tally, listed, starts = (
        histograms.cells,
        histograms.tally,
        histograms.listed,
        histograms.list_starts,
    )
    has_sparse, summed = histograms.n_dense < histograms.n_lanes, zeros(np.int32, CELL)
    for k in range(count):
        prefetch(offset(cells, rows[k + AHEAD] * CELL))
        cell = load(cells, rows[k] * CELL, CELL)
        summed += cell
        if has_sparse:
            for entry in range(starts[rows[k]], starts[rows[k] + 1]):
                at = listed[entry]
                store(tally, at, load(tally, at, CELL) + cell)
    store(sums, 0, summed)


@inner_kernel
def tally_block(histograms: Histograms, block: int, rows: Ints32, count: int) -> None:
    """Add the rows to the tally, in those lanes of the block that are dense."""
    n_lanes = min(WIDTH, histograms.n_dense - block * WIDTH)
    cells, tally = histograms.cells, offset(histograms.tally, histograms.first_lines[block] * _TALLY_LINE)
    dense = offset(histograms.dense, block * histograms.n_train * WIDTH)
    for k in range(count if n_lanes > 0 else 0):
        prefetch(offset(cells, rows[k + AHEAD] * CELL))
        prefetch(offset(dense, rows[k + AHEAD] * WIDTH))
        cell, row_bins = load(cells, rows[k] * CELL, CELL), offset(dense, rows[k] * WIDTH)
        for lane in range(WIDTH):  # a fixed count, for the compiler to unroll
            if lane == n_lanes:
                break
            at = row_bins[lane] * _TALLY_LINE + lane * CELL
            store(tally, at, load(tally, at, CELL) + cell)


@inline_kernel
def _sums_in(line: Any) -> tuple[Any, Any, Any]:
    return strided(line, GRADIENT, CELL), strided(line, HESSIAN, CELL), strided(line, COUNT, CELL)


@inner_kernel
def drain_block(histograms: Histograms, block: int, sums: Ints32, child: Ints32, parent: Ints32) -> None:
    """Empty a block of the tally into `child`, and take it from `parent`, which becomes the other child."""
    tally = offset(histograms.tally, histograms.first_lines[block] * _TALLY_LINE)
    height, nothing = height_of(histograms, block), zeros(np.int32, _TALLY_LINE)
    listed = nothing
    if (block + 1) * WIDTH > histograms.n_dense < histograms.n_lanes:
        for line in range(height):
            listed += load(tally, line * _TALLY_LINE, _TALLY_LINE)
    listed_g, listed_h, listed_n = _sums_in(listed)
    rest_g, rest_h, rest_n = sums[GRADIENT] - listed_g, sums[HESSIAN] - listed_h, sums[COUNT] - listed_n
    skipped = load(histograms.skipped, block * WIDTH)
    g = h = n = zeros(np.int32, WIDTH)
    for line in range(height):
        line_g, line_h, line_n = _sums_in(load(tally, line * _TALLY_LINE, _TALLY_LINE))
        store(tally, line * _TALLY_LINE, nothing)
        g += where(skipped == line, rest_g, line_g)
        h += where(skipped == line, rest_h, line_h)
        n += where(skipped == line, rest_n, line_n)
        _move(g, child, parent, line * LINE + GRADIENT * WIDTH)
        _move(h, child, parent, line * LINE + HESSIAN * WIDTH)
        _move(n, child, parent, line * LINE + COUNT * WIDTH)


@inline_kernel
def _move(sums: Any, child: Ints32, parent: Ints32, at: int) -> None:
    store(parent, at, load(parent, at) - sums)
    store(child, at, sums)  # last, as the root is given as its own parent
