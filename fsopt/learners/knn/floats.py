"""k-NN's general search: distances in floating point, from those of a reference mask (see `masks`)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fsopt.jit import kernel
from fsopt.learners.fold import Fold
from fsopt.learners.knn.ties import RARE_EQUALS, Ties, expected_equals, is_tied
from fsopt.learners.knn.vote import Ballot, vote
from fsopt.learners.lanes import WIDTH, aligned_zeros
from fsopt.learners.masks import (
    Reference,
    new_reference,
    reference_columns,
    revise,
    room_needed,
    route,
    selected,
)
from fsopt.learners.neighbors import BLOCK, MOST_KEPT, blank_sums, measure, rank_nearest, tiled
from fsopt.learners.structs import Struct

_CACHE_BYTES = 2**18  # of points that stay in the processor's second cache, beside a tile and its sums
_GROUP = 16  # masks that measure the same points in turn, where a row has at least `_WIDE` columns
_WIDE = 128
_LEAST_TO_SUBTRACT = 8  # columns. Subtracting leaves rounding errors, which would reorder very close rows

# (masks, ks, outputs) -> the positions of the masks whose outputs it has left to another search
Search = Callable[[np.ndarray, np.ndarray, np.ndarray], list[int]]


class State(Struct):
    """What a search's kernel needs besides arrays. As one argument, since each takes time to pass."""

    ballot: Ballot
    ties: Ties
    reference: Reference


def float_search(fold: Fold, stretch: np.ndarray | None, ballot: Ballot, ties: Ties, ranks: int) -> Search:
    """A search for up to `ranks` neighbours. It leaves the tied masks."""
    train, test, reach = _compact(fold.X_train, fold.X_test)
    tiles = tiled(test if stretch is None else np.hstack([test, stretch.astype(test.dtype)]))
    points, factors_at = tiled(train, BLOCK), None if stretch is None else test.shape[1]
    kept = blank_sums(len(tiles) if len(test) * len(train) <= MOST_KEPT else 1, points)
    sums = blank_sums(_GROUP if train.shape[1] >= _WIDE and train.nbytes > 2 * _CACHE_BYTES else 1, points)
    nearest = aligned_zeros((ranks, 2, WIDTH), train.dtype)
    state = State(ballot=ballot, ties=ties, reference=new_reference(reach))
    return partial(_predict, tiles, points, factors_at, state, kept, sums, nearest)


def _compact(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same geometry in single precision, which is twice as fast, unless that would blur it.

    Also each column's greatest distance from its median.
    """
    ordered = np.sort(train, axis=0)
    centre = ordered[len(ordered) // 2]
    reach = np.abs(np.vstack([ordered[[0, -1]], test]) - centre).max(axis=0)
    steps = np.diff(ordered, axis=0)
    n_steps, merged = (steps > 0).sum(axis=0), ((steps > 0) & (steps < reach / 2**20)).sum(axis=0)
    # Rounding must neither merge most of a column's values, nor lose a narrow column beside a wide one.
    blurred = (2 * merged > n_steps) | (reach < reach.max() / 2**8)
    if blurred[n_steps > 0].any():
        return train, test, reach
    unit = 2.0 ** np.frexp(reach.max())[1]  # a power of two divides without rounding
    return ((train - centre) / unit).astype(np.float32), ((test - centre) / unit).astype(np.float32), reach


@kernel
def _predict(
    tiles: np.ndarray,
    points: np.ndarray,
    factors_at: Any,
    state: State,
    kept: np.ndarray,
    sums: np.ndarray,
    nearest: np.ndarray,
    masks: np.ndarray,
    ks: np.ndarray,
    outputs: np.ndarray,
) -> list[int]:
    """Fill `outputs`, but for the tied masks, whose positions it returns.

    `kept` holds the reference's distances for every tile, or is workspace like `sums` and `nearest`.
    """
    ballot, ties, reference = state.ballot, state.ties, state.reference
    lasting, squared = len(kept) == len(tiles), ballot.squared > 0
    renewed = revise(reference, masks, lasting)
    steps, columns, tied = _plan(reference, ties, masks, ks)
    room, shared = np.empty(2 * ties.n_points, np.uint32), columns[:0]
    if renewed:
        shared = reference_columns(reference, np.empty(room_needed(reference), np.uint32))
    span = max(1, _CACHE_BYTES // points[0].nbytes) if len(sums) > 1 else len(points)
    for tile in range(len(tiles)):
        base, first = kept[tile if lasting else 0], tile * WIDTH
        if renewed:
            measure(tiles[tile], points, shared, shared[:0], squared, None, factors_at, base[:0], base)
        for group in range(0, len(steps), len(sums)):
            members = min(len(sums), len(steps) - group)
            for block in range(0, len(points), span):
                for member in range(members):
                    _, from_reference, begin, middle, end = steps[group + member]
                    removed, added = columns[begin:middle], columns[middle:end]
                    start = base[block : block + span * from_reference]
                    near = points[block : block + span]
                    measure(
                        tiles[tile],
                        near,
                        added,
                        removed,
                        squared,
                        None,
                        factors_at,
                        start,
                        sums[member, block:],
                    )
            for member in range(members):
                i = steps[group + member][0]
                rank_nearest(sums[member], ties.n_points, ks[i] + ballot.spare, nearest, room)
                vote(ballot, nearest[: ks[i] + ballot.spare], first, outputs[i, first : first + WIDTH])
    return tied


@kernel
def _plan(
    reference: Reference, ties: Ties, masks: np.ndarray, ks: np.ndarray
) -> tuple[list[tuple[int, bool, int, int, int]], np.ndarray, list[int]]:
    """A step for each mask that is not tied, the columns that the steps point into, and the tied masks.

    A step (mask, from_reference, begin, middle, end) subtracts `columns[begin:middle]` and adds the rest.
    """
    steps, tied, end = [], [], 0
    columns = np.empty(len(masks) * masks.shape[1] + room_needed(reference), np.uint32)
    for i in range(len(masks)):
        chosen = selected(masks[i], columns[end:])
        if is_tied(ties, chosen, ks[i]):
            tied.append(i)
            continue
        may_subtract = len(chosen) >= _LEAST_TO_SUBTRACT and expected_equals(ties, chosen) < RARE_EQUALS
        from_reference, added, removed = route(reference, masks[i], may_subtract, columns[end:])
        steps.append((i, from_reference, end, end + len(removed), end + len(removed) + len(added)))
        end += len(removed) + len(added)
    return steps, columns, tied
