"""k nearest neighbours for a population of masks: scikit-learn's classifier and regressor, compiled.

Of equally near rows the earlier one is taken, unless ties are so common that `ties` takes over.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.lanes import WIDTH, aligned_zeros
from fsopt.learners.neighbors import BLOCK, measure, rank_nearest, selected, tiled
from fsopt.learners.ties import tie_breaker

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
_MOST_ROWS = 200_000  # beyond this, comparing all pairs loses to scikit-learn's trees on small subsets
_HEIGHT = 6  # masks share sums in a binary tree of this height
_WORTH_KEEPING = 8  # storing and loading a sum costs about as much as measuring this many columns


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """Stand in for Euclidean or Manhattan k-NN, uniform or distance-weighted, with `n_neighbors` tunable."""
    if type(estimator) is not (KNeighborsRegressor if fold.classes is None else KNeighborsClassifier):
        return None
    power = estimator.p if estimator.metric == "minkowski" else _POWERS.get(estimator.metric)
    n_train, fixed_k = len(fold.X_train), estimator.n_neighbors
    if (
        power not in (1, 2)
        or response == "probability"
        or estimator.metric_params
        or estimator.weights not in ("uniform", "distance", None)
        or set(tuned) - {"n_neighbors"}
        or not (isinstance(fixed_k, int | np.integer) and fixed_k >= 1 and (tuned or fixed_k <= n_train))
        or n_train > _MOST_ROWS
    ):
        return None

    train, test = _compact(fold.X_train, fold.X_test)
    tiles, points = tiled(test), tiled(train, BLOCK)
    sums = aligned_zeros((_HEIGHT + 1, len(points) * BLOCK, WIDTH), train.dtype)
    nearest = aligned_zeros((n_train if tuned else int(fixed_k), 2, WIDTH), train.dtype)
    squared, weighted = bool(power == 2), estimator.weights == "distance"
    # Ranking by the share of votes for class 1 is regression on the class codes.
    n_classes = 0 if fold.classes is None or response == "rank" else len(fold.classes)
    y, own_k, n_test = (
        fold.y_train.astype(np.float64),
        np.array([min(fixed_k, n_train)], np.int64),
        len(fold.X_test),
    )
    break_ties = tie_breaker(estimator, fold, int(power), n_classes, 1 if tuned else int(fixed_k))

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        ks = params["n_neighbors"].clip(1, n_train).astype(np.int64) if params else own_k.repeat(len(masks))
        outputs = np.empty((len(masks), n_test))
        _predict(tiles, points, y, n_classes, squared, weighted, sums, nearest, masks, ks, outputs)
        if break_ties:
            break_ties(masks, ks, outputs)
        return outputs

    return predict


def _compact(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same geometry in single precision, which is twice as fast, unless that would blur it."""
    ordered = np.sort(train, axis=0)
    centre = ordered[len(ordered) // 2]
    reach = np.abs(np.vstack([ordered[[0, -1]], test]) - centre).max(axis=0)
    steps = np.sort(np.diff(ordered, axis=0, prepend=ordered[:1]), axis=0)
    median_step = steps[-1 - np.count_nonzero(steps, axis=0) // 2, np.arange(len(centre))]  # zeros apart
    # Rounding must neither merge a column's values, nor lose a narrow column beside a wide one.
    blurred = (reach > median_step * 2**20) | (reach < reach.max() / 2**8)
    if blurred[median_step > 0].any():
        return train, test
    unit = 2.0 ** np.frexp(reach.max())[1]  # a power of two divides without rounding
    return ((train - centre) / unit).astype(np.float32), ((test - centre) / unit).astype(np.float32)


@kernel
def _predict(
    tiles: np.ndarray,
    points: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    squared: bool,
    weighted: bool,
    sums: np.ndarray,
    nearest: np.ndarray,
    masks: np.ndarray,
    ks: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill `outputs`. `sums` and `nearest` are workspace."""
    shortlist, votes = np.empty(len(y), np.uint32), np.empty((max(n_classes, 1), WIDTH))
    for first in range(0, len(masks), 2**_HEIGHT):
        steps, columns = _plan(masks[first : first + 2**_HEIGHT])
        for tile in range(len(tiles)):
            for depth, begin, end, leaf in steps:
                start = sums[depth - 1] if depth else sums[0, :0]
                measure(tiles[tile], points, columns[begin:end], squared, None, start, sums[depth])
                if leaf >= 0:
                    k = ks[first + leaf]
                    rank_nearest(sums[depth], len(y), k, nearest, shortlist)
                    output = outputs[first + leaf, tile * WIDTH : (tile + 1) * WIDTH]
                    _vote(nearest[:k], y, n_classes, squared, weighted, votes, output)


@kernel
def _plan(masks: np.ndarray) -> tuple[list[tuple[int, int, int, int]], np.ndarray]:
    """Steps that build every mask's distances, and measure the columns that masks have in common only once.

    The masks are the leaves of a binary tree, and a node holds the columns that all its leaves have. A step
    (depth, begin, end, leaf) adds `columns[begin:end]` to the sums one depth up, and so completes the mask
    `leaf` unless that is -1. Sums are never subtracted, so rounding stays as small as without sharing.
    """
    count, n_columns = masks.shape
    top = 0
    while 2**top < count:
        top += 1
    # Node 1 is the root, and node n has the children 2n and 2n + 1. Node 0 holds no column.
    common = np.zeros((2 ** (top + 1), n_columns), np.bool_)
    for node in range(len(common) - 1, 0, -1):
        if node >= 2**top:
            left = right = masks[min(node - 2**top, count - 1)]
        else:
            left, right = common[2 * node], common[2 * node + 1]
        for column in range(n_columns):
            common[node, column] = left[column] & right[column]

    kept, depths = np.zeros(len(common), np.int64), np.zeros(len(common), np.int64)
    steps, columns, end = [], np.empty((count + 1) * n_columns, np.uint32), 0
    extra = np.empty(n_columns, np.bool_)
    for leaf in range(count):
        for height in range(top, -1, -1):
            if leaf % 2**height:
                continue
            node = (2**top + leaf) >> height
            base = kept[node] = kept[node // 2]  # the nearest ancestor whose sums are stored
            for column in range(n_columns):
                extra[column] = common[node, column] > common[base, column]
            added = len(selected(extra, columns[end:]))
            if height == 0 or added * (min(2**height, count - leaf) - 1) >= _WORTH_KEEPING:
                steps.append((depths[base], end, end + added, -1 if height else leaf))
                kept[node], depths[node], end = node, depths[base] + 1, end + added
    return steps, columns


@kernel
def _vote(
    nearest: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    squared: bool,
    weighted: bool,
    votes: np.ndarray,
    output: np.ndarray,
) -> None:
    """Fill `output` with the neighbours' vote or, if `n_classes` is 0, their mean. `votes` is workspace."""
    votes[:] = 0
    for lane in range(len(output)):
        total = 0.0
        for rank in range(len(nearest)):
            weight = _weight(nearest[rank, 0, lane], nearest[0, 0, lane], squared) if weighted else 1.0
            value = y[np.uint32(nearest[rank, 1, lane])]
            total += weight
            if n_classes:
                votes[np.uint32(value), lane] += weight
            else:
                votes[0, lane] += weight * value
        winner, most = 0, votes[0, lane]
        for label in range(1, n_classes):
            winner = label if votes[label, lane] > most else winner
            most = max(most, votes[label, lane])
        output[lane] = winner if n_classes else most / total


@kernel
def _weight(distance: float, nearest: float, squared: bool) -> float:
    """The inverse distance. If some rows equal the query, they alone count."""
    if nearest == 0:
        return 1.0 if distance == 0 else 0.0
    return 1 / (np.sqrt(np.float64(distance)) if squared else np.float64(distance))
