"""Exact brute-force nearest-neighbour search over a subset of columns, for k-NN and ReliefF.

A *tile* is WIDTH queries, one per SIMD lane, and a *block* is BLOCK training points. The search takes one
tile at a time, so memory is linear in the number of rows, not quadratic.
"""

from typing import Any

import numpy as np

from fsopt.learners.simd import (
    WIDTH,
    absolute,
    accumulators,
    aligned_zeros,
    any_lane,
    broadcast,
    item,
    load,
    maximum,
    minimum,
    store,
    where,
)
from fsopt.learners.structs import inline_kernel, inner_kernel

BLOCK = 8  # points per block: enough independent sums to fill the processor's pipeline
MAX_CACHED_DISTANCES = 4_000_000  # a larger cache of distances would be too slow to read
SLOTS = BLOCK + 1  # vectors per block of `sums`: the distances to each point, then their minimum
_MANY_PER_RANK = 2 * WIDTH  # a longer shortlist is mostly ties, which are faster to skip than to insert
_GROUPS_PER_RANK = 6  # with this many groups per neighbour, the k nearest points seldom share a group


def to_tiles(X: np.ndarray, size: int = WIDTH) -> np.ndarray:
    """Rearrange the rows of `X` as (tiles, columns, size). The last tile is padded with the last row."""
    rows = np.minimum(np.arange(len(X) + -len(X) % size), len(X) - 1).reshape(-1, size)
    tiles = aligned_zeros((len(rows), X.shape[1], size), X.dtype)
    tiles[:] = X[rows].transpose(0, 2, 1)
    return tiles


def allocate_sums(count: int, points: np.ndarray) -> np.ndarray:
    """Allocate `sums` for the distances from `count` tiles of queries to the blocks of `points`."""
    return aligned_zeros((count, len(points), SLOTS, WIDTH), points.dtype)


@inner_kernel
def tile_distances(
    tile: np.ndarray,
    points: np.ndarray,
    added: np.ndarray,
    removed: np.ndarray,
    squared: bool,
    if_nan: Any,
    scale_at: Any,
    start: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Set `sums` to `start`, plus the distances over the columns `added`, minus those over `removed`.

    Distances are squared Euclidean if `squared`, else Manhattan. `tile` is one of `to_tiles(queries)`, and
    `points` is `to_tiles(points, BLOCK)`. An empty `start` means 0. If `if_nan` is not None, a difference is
    capped at 1, and is `if_nan[column]` where a value is missing (as in ReliefF). If `scale_at` is not None,
    each query's difference is multiplied by its value in the tile's column `scale_at + column`.
    """
    for block in range(len(points)):
        distances, values = accumulators(broadcast(0, tile), BLOCK), points[block]
        if len(start):
            for point in range(BLOCK):
                distances[point] = load(start, (block * SLOTS + point) * WIDTH)
        if squared:  # passing a constant moves the branch out of the innermost loop
            _add_columns(distances, -1, tile, values, removed, True, if_nan, scale_at)
            _add_columns(distances, 1, tile, values, added, True, if_nan, scale_at)
        else:
            _add_columns(distances, -1, tile, values, removed, False, if_nan, scale_at)
            _add_columns(distances, 1, tile, values, added, False, if_nan, scale_at)
        smallest = distances[0]
        for point in range(BLOCK):
            store(sums, (block * SLOTS + point) * WIDTH, distances[point])
            smallest = minimum(smallest, distances[point])
        store(sums, (block * SLOTS + BLOCK) * WIDTH, smallest)


@inline_kernel
def _add_columns(
    distances: Any,
    sign: int,
    tile: np.ndarray,
    block: np.ndarray,
    columns: np.ndarray,
    squared: bool,
    if_nan: Any,
    scale_at: Any,
) -> None:
    """Add the columns' terms, times `sign`, to the distances from a tile's queries to a block's points."""
    for i in range(len(columns)):
        column = item(columns, i)
        for point in range(BLOCK):
            difference = load(tile, column * WIDTH) - item(block, column * BLOCK + point)
            if if_nan is not None:
                capped = minimum(absolute(difference), 1)
                difference = where(difference == difference, capped, item(if_nan, column))
            if scale_at is not None:
                difference = difference * load(tile, (scale_at + column) * WIDTH)
            term = difference * difference if squared else absolute(difference)
            distances[point] = distances[point] + term if sign > 0 else distances[point] - term


@inner_kernel
def rank_nearest(sums: np.ndarray, n_points: int, k: int, nearest: np.ndarray, buffer: np.ndarray) -> None:
    """Find each query's `k` nearest points. `nearest[rank]`, (2, WIDTH), gets their distances and indices.

    Of equally distant points, the earlier comes first. `buffer` needs `2 * n_points` elements.
    """
    # Sorting all points would cost more than their distances did, so shortlist the few within a bound.
    bound, blocks, n_blocks, count = _kth_distance_bound(sums, k, nearest), buffer[n_points:], 0, 0
    within = broadcast(0, sums)  # a query with k points within the bound needs no more that equal it
    for block in range(len(sums)):
        smallest = load(sums, (block * SLOTS + BLOCK) * WIDTH)
        blocks[np.uint64(n_blocks)] = block
        n_blocks += any_lane((smallest < bound) | ((smallest == bound) & (within < k)))
        within = where(smallest <= bound, within + 1, within)
    for i in range(n_blocks):
        block = item(blocks, i)
        for point in range(block * BLOCK, min((block + 1) * BLOCK, n_points)):
            buffer[np.uint64(count)] = point
            count += any_lane(load(sums, (point + block) * WIDTH) <= bound)

    for rank in range(k):
        store(nearest, 2 * rank * WIDTH, broadcast(np.inf, sums))
    for i in range(count):
        index = item(buffer, i)
        distance, points = load(sums, (index + index // BLOCK) * WIDTH), broadcast(index, sums)
        if i > _MANY_PER_RANK * k and not any_lane(distance < load(nearest, 2 * (k - 1) * WIDTH)):
            continue
        previous = previous_points = broadcast(-np.inf, sums)
        for rank in range(k):  # insertion sort: points farther than the new one move down a rank
            at = 2 * rank * WIDTH
            current, current_points = load(nearest, at), load(nearest, at + WIDTH)
            best_points = where(distance < current, points, current_points)
            store(nearest, at, maximum(previous, minimum(distance, current)))
            store(nearest, at + WIDTH, where(distance < previous, previous_points, best_points))
            previous, previous_points = current, current_points


@inline_kernel
def _kth_distance_bound(sums: np.ndarray, k: int, nearest: np.ndarray) -> Any:
    """An upper bound on each query's k-th distance: the k-th smallest of the minima of groups of blocks."""
    n_groups = min(len(sums), _GROUPS_PER_RANK * k)
    for rank in range(k):
        store(nearest, 2 * rank * WIDTH, broadcast(np.inf, sums))
    for group in range(n_groups):
        smallest, previous = broadcast(np.inf, sums), broadcast(-np.inf, sums)
        for block in range(group, len(sums), n_groups):  # strided, as adjacent rows are often similar
            smallest = minimum(smallest, load(sums, (block * SLOTS + BLOCK) * WIDTH))
        for rank in range(k):
            current = load(nearest, 2 * rank * WIDTH)
            store(nearest, 2 * rank * WIDTH, maximum(previous, minimum(smallest, current)))
            previous = current
    return load(nearest, 2 * (k - 1) * WIDTH)
