"""k-NN's general brute-force search, in floating point. Distances start from a reference's (see `masks`)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.fold import Fold
from fsopt.learners.knn.kd_tree import RARE_DUPLICATES, TieStats, expected_duplicates, ties_dominate
from fsopt.learners.knn.vote import Votes, vote
from fsopt.learners.masks import (
    Reference,
    buffer_length,
    column_changes,
    new_reference,
    reference_columns,
    selected_columns,
    update_reference,
)
from fsopt.learners.neighbors import (
    BLOCK,
    MAX_CACHED_DISTANCES,
    allocate_sums,
    rank_nearest,
    tile_distances,
    to_tiles,
)
from fsopt.learners.simd import WIDTH, aligned_zeros

_MIN_TO_SUBTRACT = 8  # with fewer columns, rounding errors of subtraction would reorder very close rows

# (masks, ks, outputs) -> the indices of the masks that it skipped, which another search must handle
Search = Callable[[np.ndarray, np.ndarray, np.ndarray], list[int]]


def float_search(
    fold: Fold, scale_factors: np.ndarray | None, votes: Votes, ties: TieStats, ranks: int
) -> Search:
    """Build a search for up to `ranks` neighbours. It skips the masks for which `ties_dominate`."""
    train, test, max_deviation = _to_float32(fold.X_train, fold.X_test)
    tiles = to_tiles(test if scale_factors is None else np.hstack([test, scale_factors.astype(test.dtype)]))
    points, scale_at = to_tiles(train, BLOCK), None if scale_factors is None else test.shape[1]
    cached = allocate_sums(len(tiles) if len(test) * len(train) <= MAX_CACHED_DISTANCES else 1, points)
    sums = allocate_sums(1, points)[0]
    nearest = aligned_zeros((ranks, 2, WIDTH), train.dtype)
    return partial(
        _predict, tiles, points, scale_at, votes, ties, new_reference(max_deviation), cached, sums, nearest
    )


def _to_float32(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centre and scale the rows into float32, which is twice as fast, unless that loses too much precision.

    Also returns each column's largest absolute deviation from its median.
    """
    ordered = np.sort(train, axis=0)
    centre = ordered[len(ordered) // 2]
    max_deviation = np.abs(np.vstack([ordered[[0, -1]], test]) - centre).max(axis=0)
    steps = np.diff(ordered, axis=0)
    n_steps, merged = (steps > 0).sum(axis=0), ((steps > 0) & (steps < max_deviation / 2**20)).sum(axis=0)
    # Rounding must neither merge most of a column's values, nor lose a narrow column beside a wide one.
    lossy = (2 * merged > n_steps) | (max_deviation < max_deviation.max() / 2**8)
    if lossy[n_steps > 0].any():
        return train, test, max_deviation
    unit = 2.0 ** np.frexp(max_deviation.max())[1]  # a power of two divides without rounding
    train, test = (((X - centre) / unit).astype(np.float32) for X in (train, test))
    return train, test, max_deviation


@kernel
def _predict(
    tiles: np.ndarray,
    points: np.ndarray,
    scale_at: Any,
    votes: Votes,
    ties: TieStats,
    reference: Reference,
    cached: np.ndarray,
    sums: np.ndarray,
    nearest: np.ndarray,
    masks: np.ndarray,
    ks: np.ndarray,
    outputs: np.ndarray,
) -> list[int]:
    """Fill `outputs`, except for the masks for which `ties_dominate`, and return the indices of those.

    `cached` holds the reference's distances for every tile, or else is scratch like `sums` and `nearest`.
    """
    persistent, squared = len(cached) == len(tiles), votes.squared > 0
    recompute = update_reference(reference, masks, persistent)
    columns = np.empty((len(masks) + 1, buffer_length(reference)), np.uint32)
    steps, tied = [], []
    for i in range(len(masks)):
        chosen = selected_columns(masks[i], columns[i])
        if ties_dominate(ties, chosen, ks[i]):
            tied.append(i)
            continue
        may_subtract = len(chosen) >= _MIN_TO_SUBTRACT and expected_duplicates(ties, chosen) < RARE_DUPLICATES
        steps.append((i, column_changes(reference, masks[i], may_subtract, columns[i])))
    common, buffer = reference_columns(reference, columns[-1]), np.empty(2 * ties.n_points, np.uint32)
    for tile in range(len(tiles)):
        base, first = cached[tile if persistent else 0], tile * WIDTH
        if recompute:
            tile_distances(tiles[tile], points, common, common[:0], squared, None, scale_at, base[:0], base)
        for i, (from_reference, added, removed) in steps:
            start = base if from_reference else base[:0]
            tile_distances(tiles[tile], points, added, removed, squared, None, scale_at, start, sums)
            rank_nearest(sums, ties.n_points, ks[i] + votes.n_extra, nearest, buffer)
            vote(votes, nearest[: ks[i] + votes.n_extra], first, outputs[i, first : first + WIDTH])
    return tied
