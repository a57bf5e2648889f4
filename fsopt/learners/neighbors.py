"""Exact nearest neighbours over a subset of columns, for k-NN and ReliefF.

Queries are searched a tile at a time, one per lane, so memory grows with the rows and not with their square.
"""

from typing import Any

import numpy as np

from fsopt.learners.lanes import (
    WIDTH,
    absolute,
    aligned_zeros,
    any_lane,
    item,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from fsopt.learners.structs import inline_kernel, inner_kernel

BLOCK = 8  # points measured together: enough independent sums to keep the processor busy
MOST_KEPT = 4_000_000  # distances that are worth keeping between calls; more would load too slowly
SLOTS = BLOCK + 1  # vectors in a block of sums
_MANY_PER_RANK = 2 * WIDTH  # a shortlist this long is made of ties, which are quicker to test than to rank
_GROUPS_PER_RANK = 6  # with so many, the k nearest points seldom share a group


def tiled(X: np.ndarray, size: int = WIDTH) -> np.ndarray:
    """The rows of `X` as (tiles, columns, size). Copies of the last row fill the last tile."""
    rows = np.minimum(np.arange(len(X) + -len(X) % size), len(X) - 1).reshape(-1, size)
    tiles = aligned_zeros((len(rows), X.shape[1], size), X.dtype)
    tiles[:] = X[rows].transpose(0, 2, 1)
    return tiles


def blank_sums(count: int, points: np.ndarray) -> np.ndarray:
    """Room for `count` tiles' distances to `points`: per block, each point's and then the least of them."""
    return aligned_zeros((count, len(points), SLOTS, WIDTH), points.dtype)


@inner_kernel
def measure(
    tile: np.ndarray,
    points: np.ndarray,
    added: np.ndarray,
    removed: np.ndarray,
    squared: bool,
    unknown: Any,
    stretch: Any,
    start: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Set `sums` to `start` plus the squared or absolute differences in `added`, less those in `removed`.

    `tile` is one of `tiled(queries)`, and `points` is `tiled(points, BLOCK)`. An empty `start` is 0.
    `unknown` is None for plain numbers. Otherwise a difference counts as 1 at most, and as `unknown[column]`
    if a value is missing. `stretch` is None, or how many columns further on the tile holds a factor for
    each query's difference.
    """
    if squared:  # a constant argument takes the choice out of the innermost loop
        _measure(tile, points, added, removed, True, unknown, stretch, start, sums)
    else:
        _measure(tile, points, added, removed, False, unknown, stretch, start, sums)


@inner_kernel
def rank_nearest(sums: np.ndarray, n_points: int, k: int, nearest: np.ndarray, room: np.ndarray) -> None:
    """Fill `nearest[rank]`, (2, WIDTH), with each query's distance and point of that rank, for `k` ranks.

    Of equally near points the earlier comes first. `room` is for `2 * n_points` positions.
    """
    # Ranking every point would cost more than measuring it. Few points are within the bound.
    bound, blocks, n_blocks, count = _bound(sums, k, nearest), room[n_points:], 0, 0
    within = spread(0, sums)  # once a query has k points within the bound, it needs none that only reach it
    for block in range(len(sums)):
        least = load(sums, (block * SLOTS + BLOCK) * WIDTH)
        blocks[np.uint64(n_blocks)] = block
        n_blocks += any_lane((least < bound) | ((least == bound) & (within < k)))
        within = where(least <= bound, within + 1, within)
    for i in range(n_blocks):
        block = item(blocks, i)
        for point in range(block * BLOCK, min((block + 1) * BLOCK, n_points)):
            room[np.uint64(count)] = point
            count += any_lane(load(sums, (point + block) * WIDTH) <= bound)

    for rank in range(k):
        store(nearest, 2 * rank * WIDTH, spread(np.inf, sums))
    for i in range(count):
        listed = item(room, i)
        distance, points = load(sums, (listed + listed // BLOCK) * WIDTH), spread(listed, sums)
        if i > _MANY_PER_RANK * k and not any_lane(distance < load(nearest, 2 * (k - 1) * WIDTH)):
            continue
        above = above_points = spread(-np.inf, sums)
        for rank in range(k):  # an insertion sort: what the new point beats moves down a rank
            at = 2 * rank * WIDTH
            held, held_points = load(nearest, at), load(nearest, at + WIDTH)
            best_points = where(distance < held, points, held_points)
            store(nearest, at, maximum(above, minimum(distance, held)))
            store(nearest, at + WIDTH, where(distance < above, above_points, best_points))
            above, above_points = held, held_points


@inline_kernel
def _bound(sums: np.ndarray, k: int, nearest: np.ndarray) -> Any:
    """A distance within which each query has k points: the k-th least among groups of blocks."""
    n_groups = min(len(sums), _GROUPS_PER_RANK * k)
    for rank in range(k):
        store(nearest, 2 * rank * WIDTH, spread(np.inf, sums))
    for group in range(n_groups):
        least, above = spread(np.inf, sums), spread(-np.inf, sums)
        for block in range(group, len(sums), n_groups):  # far apart, as near rows often follow each other
            least = minimum(least, load(sums, (block * SLOTS + BLOCK) * WIDTH))
        for rank in range(k):
            held = load(nearest, 2 * rank * WIDTH)
            store(nearest, 2 * rank * WIDTH, maximum(above, minimum(least, held)))
            above = held
    return load(nearest, 2 * (k - 1) * WIDTH)


@inline_kernel
def _measure(
    tile: np.ndarray,
    points: np.ndarray,
    added: np.ndarray,
    removed: np.ndarray,
    squared: bool,
    unknown: Any,
    stretch: Any,
    start: np.ndarray,
    sums: np.ndarray,
) -> None:
    zeros = spread(0, tile)
    for block in range(len(points)):
        first, at = block * points.shape[1] * BLOCK, block * SLOTS * WIDTH
        d = (zeros, zeros, zeros, zeros, zeros, zeros, zeros, zeros)  # a tuple stays in registers
        if len(start):
            d = _load_block(start, at)
        for i in range(len(removed)):
            d = _add_column(d, False, tile, points, first, item(removed, i), squared, unknown, stretch)
        for i in range(len(added)):
            d = _add_column(d, True, tile, points, first, item(added, i), squared, unknown, stretch)
        least = d[0]
        for distances in d:
            store(sums, at, distances)
            least, at = minimum(least, distances), at + WIDTH
        store(sums, at, least)


@inline_kernel
def _load_block(sums: np.ndarray, at: int) -> tuple:
    return (
        load(sums, at),
        load(sums, at + WIDTH),
        load(sums, at + 2 * WIDTH),
        load(sums, at + 3 * WIDTH),
        load(sums, at + 4 * WIDTH),
        load(sums, at + 5 * WIDTH),
        load(sums, at + 6 * WIDTH),
        load(sums, at + 7 * WIDTH),
    )


@inline_kernel
def _add_column(
    d: tuple,
    adding: bool,
    tile: np.ndarray,
    points: np.ndarray,
    first: int,
    column: int,
    squared: bool,
    unknown: Any,
    stretch: Any,
) -> tuple:
    """A block's distances, with one column's share added or taken away."""
    queries, at = load(tile, column * WIDTH), first + column * BLOCK
    return (
        _add(d[0], adding, tile, queries - item(points, at), column, squared, unknown, stretch),
        _add(d[1], adding, tile, queries - item(points, at + 1), column, squared, unknown, stretch),
        _add(d[2], adding, tile, queries - item(points, at + 2), column, squared, unknown, stretch),
        _add(d[3], adding, tile, queries - item(points, at + 3), column, squared, unknown, stretch),
        _add(d[4], adding, tile, queries - item(points, at + 4), column, squared, unknown, stretch),
        _add(d[5], adding, tile, queries - item(points, at + 5), column, squared, unknown, stretch),
        _add(d[6], adding, tile, queries - item(points, at + 6), column, squared, unknown, stretch),
        _add(d[7], adding, tile, queries - item(points, at + 7), column, squared, unknown, stretch),
    )


@inline_kernel
def _add(
    total: Any,
    adding: bool,
    tile: np.ndarray,
    difference: Any,
    column: int,
    squared: bool,
    unknown: Any,
    stretch: Any,
) -> Any:
    if unknown is not None:
        capped = minimum(absolute(difference), 1)
        difference = where(difference == difference, capped, item(unknown, column))
    if stretch is not None:
        difference = difference * load(tile, (stretch + column) * WIDTH)
    share = difference * difference if squared else absolute(difference)
    return total + share if adding else total - share
