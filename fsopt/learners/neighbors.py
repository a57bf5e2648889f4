"""Exact nearest neighbours over a subset of columns, for k-NN and ReliefF.

Queries are searched a tile at a time, one per lane, so memory grows with the rows and not with their square.
"""

from typing import Any

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.lanes import (
    WIDTH,
    absolute,
    aligned_zeros,
    any_lane,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)

BLOCK = 8  # points measured together: enough independent sums to keep the processor busy


def tiled(X: np.ndarray, size: int = WIDTH) -> np.ndarray:
    """The rows of `X` as (tiles, columns, size). Copies of the last row fill the last tile."""
    rows = np.minimum(np.arange(len(X) + -len(X) % size), len(X) - 1).reshape(-1, size)
    tiles = aligned_zeros((len(rows), X.shape[1], size), X.dtype)
    tiles[:] = X[rows].transpose(0, 2, 1)
    return tiles


@kernel
def selected(mask: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The positions that `mask` selects, written to the start of `room`."""
    count = 0
    for column in range(len(mask)):
        room[count] = column
        count += mask[column]
    return room[:count]


@kernel
def measure(
    tile: np.ndarray,
    points: np.ndarray,
    columns: np.ndarray,
    squared: bool,
    unknown: Any,
    start: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `sums`, (points, WIDTH), with `start` plus the squared or absolute differences in `columns`.

    `tile` is one of `tiled(queries)`, and `points` is `tiled(points, BLOCK)`. An empty `start` means zeros.
    `unknown` is None for plain numbers. Otherwise a difference counts as 1 at most, and as `unknown[column]`
    if a value is missing.
    """
    if squared:  # a constant argument takes the choice out of the innermost loop
        _measure(tile, points, columns, True, unknown, start, sums)
    else:
        _measure(tile, points, columns, False, unknown, start, sums)


@kernel
def rank_nearest(sums: np.ndarray, n_points: int, k: int, nearest: np.ndarray, shortlist: np.ndarray) -> None:
    """Fill `nearest[rank]`, (2, WIDTH), with each query's distance and point of that rank, for `k` ranks.

    Of equally near points the earlier comes first. `shortlist` is room for `n_points` positions.
    """
    # Ranking every point would cost more than measuring it. Ranking each block's nearest is cheap, and the
    # k-th of those is a bound that few points pass.
    for rank in range(k):
        store(nearest, 2 * rank * WIDTH, spread(np.inf, sums))
    for first in range(0, len(sums), BLOCK):
        least, above = load(sums, first * WIDTH), spread(0, sums)
        for i in range(1, BLOCK):
            least = minimum(least, load(sums, (first + i) * WIDTH))
        for rank in range(k):
            held = load(nearest, 2 * rank * WIDTH)
            store(nearest, 2 * rank * WIDTH, maximum(above, minimum(least, held)))
            above = held
    bound, count = load(nearest, 2 * (k - 1) * WIDTH), 0
    for point in range(n_points):
        shortlist[np.uint64(count)] = point
        count += any_lane(load(sums, point * WIDTH) <= bound)

    for rank in range(k):
        store(nearest, 2 * rank * WIDTH, spread(np.inf, sums))
    for i in range(count):
        distance, point = load(sums, shortlist[i] * WIDTH), spread(shortlist[i], sums)
        above = above_point = spread(0, sums)
        for rank in range(k):  # an insertion sort: what the new point beats moves down a rank
            at = 2 * rank * WIDTH
            held, held_point = load(nearest, at), load(nearest, at + WIDTH)
            best_point = where(distance < held, point, held_point)
            store(nearest, at, maximum(above, minimum(distance, held)))
            store(nearest, at + WIDTH, where(distance < above, above_point, best_point))
            above, above_point = held, held_point


@kernel(forceinline=True)
def _measure(
    tile: np.ndarray,
    points: np.ndarray,
    columns: np.ndarray,
    squared: bool,
    unknown: Any,
    start: np.ndarray,
    sums: np.ndarray,
) -> None:
    for block in range(len(points)):
        at = block * BLOCK * WIDTH
        d0 = d1 = d2 = d3 = d4 = d5 = d6 = d7 = spread(0, tile)  # named, so that they stay in registers
        for i in range(len(columns)):
            column = columns[i]
            queries = load(tile, column * WIDTH)
            d0 = _add(d0, queries, points[block, column, 0], squared, unknown, column)
            d1 = _add(d1, queries, points[block, column, 1], squared, unknown, column)
            d2 = _add(d2, queries, points[block, column, 2], squared, unknown, column)
            d3 = _add(d3, queries, points[block, column, 3], squared, unknown, column)
            d4 = _add(d4, queries, points[block, column, 4], squared, unknown, column)
            d5 = _add(d5, queries, points[block, column, 5], squared, unknown, column)
            d6 = _add(d6, queries, points[block, column, 6], squared, unknown, column)
            d7 = _add(d7, queries, points[block, column, 7], squared, unknown, column)
        for total in (d0, d1, d2, d3, d4, d5, d6, d7):
            store(sums, at, total + load(start, at) if len(start) else total)
            at += WIDTH


@kernel(forceinline=True)
def _add(total: Any, queries: Any, value: float, squared: bool, unknown: Any, column: int) -> Any:
    """`total` plus one column's share of the distances."""
    difference = queries - spread(value, queries)
    if unknown is not None:
        capped = minimum(absolute(difference), spread(1, queries))
        difference = where(difference == difference, capped, spread(unknown[column], queries))
    return total + difference * difference if squared else total + absolute(difference)
