"""Exact nearest neighbours over a subset of columns, for k-NN and ReliefF.

Queries are searched a tile at a time, one per lane, so memory grows with the rows and not with their square.
"""

from typing import Any, NamedTuple

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.lanes import WIDTH, absolute, any_lane, load, maximum, minimum, spread, store, where

BLOCK = 8  # points measured together: enough independent sums to keep the processor busy


class Search(NamedTuple):
    """The points to search, and room for the work and the result of one tile of queries."""

    points: np.ndarray  # (blocks, columns, BLOCK)
    n_points: int
    squared: bool  # whether a distance sums squared differences, or absolute ones
    measured: np.ndarray  # (blocks * BLOCK, WIDTH) every distance
    shortlist: np.ndarray  # the points that may be among the nearest
    distances: np.ndarray  # (k, WIDTH) nearest first
    rows: np.ndarray  # (k, WIDTH) the points at those distances, as floats


def search_among(X: np.ndarray, k: int, squared: bool) -> Search:
    """A search for up to `k` neighbours among the rows of `X`, in the precision of `X`."""
    points = tiled(X, BLOCK)
    measured, distances, rows = (_aligned((n, WIDTH), X.dtype) for n in (len(points) * BLOCK, k, k))
    return Search(points, len(X), squared, measured, np.empty(len(X), np.int64), distances, rows)


def tiled(X: np.ndarray, size: int = WIDTH) -> np.ndarray:
    """The rows of `X` as (tiles, columns, size). Copies of the last row fill the last tile."""
    rows = np.minimum(np.arange(len(X) + -len(X) % size), len(X) - 1).reshape(-1, size)
    tiles = _aligned((len(rows), X.shape[1], size), X.dtype)
    tiles[:] = X[rows].transpose(0, 2, 1)
    return tiles


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line, as lanes that straddle two lines load at half speed."""
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


@kernel
def selected(mask: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The positions that `mask` selects, written to the start of `room`."""
    count = 0
    for column in range(len(mask)):
        room[count] = column
        count += mask[column]
    return room[:count]


@kernel
def find_nearest(search: Search, tile: np.ndarray, columns: np.ndarray, k: int, unknown: Any) -> None:
    """Fill the first `k` of `search.distances` and `search.rows`. Of equally near points the earlier wins.

    `unknown` is None for plain numbers. Otherwise a difference counts as 1 at most, and as `unknown[column]`
    if a value is missing.
    """
    points, n_points, squared, measured, shortlist, distances, rows = search
    far = spread(np.inf, tile)

    # Ranking every point would cost more than measuring it. Ranking each block's nearest is cheap, and the
    # k-th of those is a bound that few points pass.
    for rank in range(k):
        store(distances, rank * WIDTH, far)
    for block in range(len(points)):
        if squared:  # a constant argument takes the choice out of the innermost loop
            carried = _measure(tile, points, block, columns, True, unknown, measured)
        else:
            carried = _measure(tile, points, block, columns, False, unknown, measured)
        for rank in range(k):
            held = load(distances, rank * WIDTH)
            store(distances, rank * WIDTH, minimum(held, carried))
            carried = maximum(held, carried)
    bound = load(distances, (k - 1) * WIDTH)
    count = 0
    for point in range(n_points):
        shortlist[np.uint64(count)] = point
        count += any_lane(load(measured, point * WIDTH) <= bound)

    for rank in range(k):
        store(distances, rank * WIDTH, far)
    for i in range(count):
        distance, row = load(measured, shortlist[i] * WIDTH), spread(shortlist[i], tile)
        carried, carried_row = distance, row
        for rank in range(k):
            held, held_row = load(distances, rank * WIDTH), load(rows, rank * WIDTH)
            nearer = distance < held
            store(distances, rank * WIDTH, where(nearer, carried, held))
            store(rows, rank * WIDTH, where(nearer, carried_row, held_row))
            carried, carried_row = where(nearer, held, distance), where(nearer, held_row, row)


@kernel(forceinline=True)
def _measure(
    tile: np.ndarray,
    points: np.ndarray,
    block: int,
    columns: np.ndarray,
    squared: bool,
    unknown: Any,
    measured: np.ndarray,
) -> Any:
    """Write one block's distances to `measured`, and return each query's smallest."""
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
    smallest = d0
    for i, distance in enumerate((d0, d1, d2, d3, d4, d5, d6, d7)):
        store(measured, (block * BLOCK + i) * WIDTH, distance)
        smallest = minimum(smallest, distance)
    return smallest


@kernel(forceinline=True)
def _add(total: Any, queries: Any, value: float, squared: bool, unknown: Any, column: int) -> Any:
    """`total` plus one column's share of the distances."""
    difference = queries - spread(value, queries)
    if unknown is not None:
        capped = minimum(absolute(difference), spread(1, queries))
        difference = where(difference == difference, capped, spread(unknown[column], queries))
    return total + difference * difference if squared else total + absolute(difference)
