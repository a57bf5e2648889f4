"""k nearest neighbours for a population of masks: scikit-learn's classifier and regressor, compiled.

Of equally near rows the earlier one is taken, unless ties are so common that `ties` takes over. A predictor
keeps the distances of a reference mask (see `masks`), so one thread at a time may call it.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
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
from fsopt.learners.neighbors import BLOCK, blank_sums, measure, rank_nearest, tiled
from fsopt.learners.structs import Doubles, Struct, inner_kernel
from fsopt.learners.ties import TREE_COLUMNS, predict_tied, repeat_chances
from fsopt.learners.vote import Ballot, new_ballot, vote

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
_MOST_ROWS = 200_000  # beyond this, comparing all pairs loses to scikit-learn's trees on small subsets
_MOST_KEPT = 4_000_000  # distances of the reference that outlast a call; more would load too slowly
_BATCH = 64  # masks in one call of the kernel
_CACHE_BYTES = 2**18  # of points that stay in the processor's second cache, beside a tile and its sums
_GROUP = 16  # masks that measure the same points in turn, where a row has at least `_WIDE` columns
_WIDE = 128
# Subtracting leaves rounding errors. They would reorder equal rows, and the close ones of a small subset.
_RARE_EQUALS, _LEAST_TO_SUBTRACT = 0.1, 8


class _Ties(Struct):
    """What tells how much ties matter under a mask."""

    n_points: int
    repeats: Doubles  # per column, the chance that two rows are equal in it
    tree_limit: int  # scikit-learn builds its k-d tree for fewer neighbours than this


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """Stand in for Euclidean or Manhattan k-NN, uniform or distance-weighted, with `n_neighbors` tunable."""
    return _predictor(estimator, fold, None, response, tuned)


def left_out_predictor(
    estimator: Any, fold: Fold, stretch: np.ndarray, response: Response, tuned: Collection[str]
) -> Predictor | None:
    """The same for leave-one-out, from one matrix of distances."""
    return _predictor(estimator, fold, stretch, response, tuned)


def _predictor(
    estimator: Any, fold: Fold, stretch: np.ndarray | None, response: Response, tuned: Collection[str]
) -> Predictor | None:
    if type(estimator) is not (KNeighborsRegressor if fold.classes is None else KNeighborsClassifier):
        return None
    power = estimator.p if estimator.metric == "minkowski" else _POWERS.get(estimator.metric)
    own, n_test, fixed_k = int(stretch is not None), len(fold.X_test), estimator.n_neighbors
    most_k = len(fold.X_train) - own
    if (
        power not in (1, 2)
        or estimator.metric_params
        or estimator.weights not in ("uniform", "distance", None)
        or set(tuned) - {"n_neighbors"}
        or not (isinstance(fixed_k, int | np.integer) and fixed_k >= 1 and (tuned or fixed_k <= most_k))
        or most_k > _MOST_ROWS
        or fold.weights is not None
    ):
        return None

    # Ranking by the share of votes for class 1 is regression on the class codes.
    n_classes = 0 if fold.classes is None or response == "rank" else len(fold.classes)
    ranks = (most_k if tuned else int(fixed_k)) + own
    rules = {"weighted": estimator.weights == "distance", "squared": power == 2, "own": own}
    ballot = new_ballot(fold.y_train, ranks, n_classes=n_classes, **rules)
    train, test, reach, repeats = _survey(fold.X_train, fold.X_test)
    tree_limit = {"auto": most_k // 2, "kd_tree": most_k + 1}.get(estimator.algorithm, 0)
    ties, reference = _Ties(n_points=len(train), repeats=repeats, tree_limit=tree_limit), new_reference(reach)
    tiles, points = tiled(test), tiled(train, BLOCK)
    stretches = None if stretch is None else tiled(stretch.astype(train.dtype))
    kept = blank_sums(len(tiles) if n_test * len(train) <= _MOST_KEPT else 1, points)
    sums = blank_sums(_GROUP if train.shape[1] >= _WIDE and train.nbytes > 2 * _CACHE_BYTES else 1, points)
    nearest = aligned_zeros((ranks, 2, WIDTH), train.dtype)
    fixed = (tiles, points, stretches, ballot, ties, reference, kept, sums, nearest)
    own_ks = np.full(_BATCH, min(fixed_k, most_k), np.int64)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        outputs = np.empty((len(masks), n_test, n_classes if response == "probability" else 1))
        for first in range(0, len(masks), _BATCH):
            batch = slice(first, first + _BATCH)
            ks = params["n_neighbors"][batch].clip(1, most_k).astype(np.int64) if params else own_ks
            for i in _predict(*fixed, masks[batch], ks, outputs[batch]):
                tree = (fold.X_train, fold.X_test, estimator.leaf_size)
                predict_tied(*tree, ballot, masks[first + i], ks[i], outputs[first + i])
        return outputs if response == "probability" else outputs[:, :, 0]

    return predict


def _survey(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The same geometry in single precision, which is twice as fast, unless that would blur it.

    Also each column's greatest distance from its median, and its chance of repeating a value.
    """
    ordered = np.sort(train, axis=0)
    centre = ordered[len(ordered) // 2]
    reach = np.abs(np.vstack([ordered[[0, -1]], test]) - centre).max(axis=0)
    steps = np.diff(ordered, axis=0, prepend=ordered[:1])
    repeats, distinct = repeat_chances(steps), steps > 0
    # Rounding must neither merge most of a column's values, nor lose a narrow column beside a wide one.
    merged = (distinct & (steps < reach / 2**20)).sum(axis=0)
    blurred = (2 * merged > distinct.sum(axis=0)) | (reach < reach.max() / 2**8)
    if blurred[distinct.any(axis=0)].any():
        return train, test, reach, repeats
    unit = 2.0 ** np.frexp(reach.max())[1]  # a power of two divides without rounding
    return (
        ((train - centre) / unit).astype(np.float32),
        ((test - centre) / unit).astype(np.float32),
        reach,
        repeats,
    )


@kernel
def _predict(
    tiles: np.ndarray,
    points: np.ndarray,
    stretches: Any,
    ballot: Ballot,
    ties: _Ties,
    reference: Reference,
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
    lasting, squared = len(kept) == len(tiles), ballot.squared > 0
    renewed = revise(reference, masks, lasting)
    steps, columns, tied = _plan(reference, ties, masks, ks)
    room, shared = np.empty(2 * ties.n_points, np.uint32), columns[:0]
    if renewed:
        shared = reference_columns(reference, np.empty(room_needed(reference), np.uint32))
    span = max(1, _CACHE_BYTES // points[0].nbytes) if len(sums) > 1 else len(points)
    for tile in range(len(tiles)):
        base, first = kept[tile if lasting else 0], tile * WIDTH
        stretch = None if stretches is None else stretches[tile]
        if renewed:
            measure(tiles[tile], points, shared, shared[:0], squared, None, stretch, base[:0], base)
        for group in range(0, len(steps), len(sums)):
            members = min(len(sums), len(steps) - group)
            for block in range(0, len(points), span):
                for member in range(members):
                    _, from_reference, begin, middle, end = steps[group + member]
                    removed, added = columns[begin:middle], columns[middle:end]
                    start = base[block : block + span * from_reference]
                    near = points[block : block + span]
                    measure(
                        tiles[tile], near, added, removed, squared, None, stretch, start, sums[member, block:]
                    )
            for member in range(members):
                i = steps[group + member][0]
                rank_nearest(sums[member], ties.n_points, ks[i] + ballot.own, nearest, room)
                vote(ballot, nearest[: ks[i] + ballot.own], first, outputs[i, first : first + WIDTH])
    return tied


@kernel
def _plan(
    reference: Reference, ties: _Ties, masks: np.ndarray, ks: np.ndarray
) -> tuple[list[tuple[int, bool, int, int, int]], np.ndarray, list[int]]:
    """A step for each mask that is not tied, the columns that the steps point into, and the tied masks.

    A step (mask, from_reference, begin, middle, end) subtracts `columns[begin:middle]` and adds the rest.
    """
    steps, tied, end = [], [], 0
    columns = np.empty(len(masks) * masks.shape[1] + room_needed(reference), np.uint32)
    for i in range(len(masks)):
        chosen = selected(masks[i], columns[end:])
        equals = _equals(ties, chosen)
        if equals >= ks[i] and len(chosen) <= TREE_COLUMNS and ks[i] < ties.tree_limit:
            tied.append(i)
            continue
        may_subtract = equals < _RARE_EQUALS and len(chosen) >= _LEAST_TO_SUBTRACT
        from_reference, added, removed = route(reference, masks[i], may_subtract, columns[end:])
        steps.append((i, from_reference, end, end + len(removed), end + len(removed) + len(added)))
        end += len(removed) + len(added)
    return steps, columns, tied


@inner_kernel
def _equals(ties: _Ties, columns: np.ndarray) -> float:
    """How many rows a row can expect to equal it, were the columns independent. Stops once they are rare."""
    equals = float(ties.n_points)
    for i in range(len(columns)):
        equals *= ties.repeats[columns[i]]
        if equals < _RARE_EQUALS:
            break
    return equals
