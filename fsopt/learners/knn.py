"""k nearest neighbours for a population of masks: scikit-learn's classifier and regressor, compiled.

Of equally near rows the earlier one is taken. scikit-learn leaves that choice open, and its own varies with
its search structure.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fsopt.jit import kernel
from fsopt.learners.fold import Fold, Predictor, Response
from fsopt.learners.lanes import WIDTH
from fsopt.learners.neighbors import Search, find_nearest, search_among, selected, tiled

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}
_MOST_ROWS = 200_000  # beyond this, comparing all pairs loses to scikit-learn's trees on small subsets


def predictor(estimator: Any, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None:
    """Stand in for Euclidean or Manhattan k-NN, uniform or distance-weighted, with `n_neighbors` tunable."""
    if type(estimator) is not (KNeighborsRegressor if fold.classes is None else KNeighborsClassifier):
        return None
    power = estimator.p if estimator.metric == "minkowski" else _POWERS.get(estimator.metric)
    n_train, fixed_k = len(fold.X_train), estimator.n_neighbors
    if (
        power not in (1, 2)
        or estimator.metric_params
        or estimator.weights not in ("uniform", "distance", None)
        or set(tuned) - {"n_neighbors"}
        or not (isinstance(fixed_k, int | np.integer) and fixed_k >= 1 and (tuned or fixed_k <= n_train))
        or n_train > _MOST_ROWS
    ):
        return None

    train, test = _compact(fold.X_train, fold.X_test)
    tiles, weighted = tiled(test), estimator.weights == "distance"
    search = search_among(train, n_train if tuned else fixed_k, bool(power == 2))
    # Ranking by the share of votes for class 1 is regression on the class codes.
    n_classes = 0 if fold.classes is None or response == "rank" else len(fold.classes)
    y = fold.y_train.astype(np.float64)

    def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
        ks = np.empty(len(masks), np.int64)
        ks[:] = params.get("n_neighbors", fixed_k)
        outputs = np.empty((len(masks), len(fold.X_test)))
        _predict(tuple(search), tiles, y, n_classes, weighted, masks, ks, outputs)
        return outputs

    return predict


def _compact(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same geometry in single precision, which is twice as fast, unless that would blur it."""
    ordered = np.sort(train, axis=0)
    centre = ordered[len(ordered) // 2]
    # Each column's median step between distinct values has to stay far above the rounding of any value.
    steps = np.sort(np.diff(ordered, axis=0, prepend=ordered[:1]), axis=0)
    middle = len(steps) - 1 - np.count_nonzero(steps, axis=0) // 2
    usual = steps[middle, np.arange(len(middle))]
    finest = usual.min(where=usual > 0, initial=np.inf)
    reach = max(np.abs(ordered[[0, -1]] - centre).max(), np.abs(test - centre).max())
    if not 0 < reach < finest * 2**20:
        return train, test
    unit = 2.0 ** np.frexp(reach)[1]  # a power of two divides without rounding
    return ((train - centre) / unit).astype(np.float32), ((test - centre) / unit).astype(np.float32)


@kernel
def _predict(
    search: Search,
    tiles: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    weighted: bool,
    masks: np.ndarray,
    ks: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill `outputs` with the neighbours' vote or, if `n_classes` is 0, their mean."""
    _, _, squared, _, _, distances, rows = search
    room, votes = np.empty(masks.shape[1], np.uint32), np.empty((max(n_classes, 1), WIDTH))
    for candidate in range(len(masks)):
        columns, k = selected(masks[candidate], room), min(max(ks[candidate], 1), len(y))
        for tile in range(len(tiles)):
            find_nearest(search, tiles[tile], columns, k, None)
            votes[:] = 0
            for lane in range(min(WIDTH, outputs.shape[1] - tile * WIDTH)):
                total = 0.0
                for rank in range(k):
                    weight = _weight(distances[rank, lane], distances[0, lane], squared) if weighted else 1.0
                    value = y[np.uint32(rows[rank, lane])]
                    total += weight
                    if n_classes:
                        votes[np.uint32(value), lane] += weight
                    else:
                        votes[0, lane] += weight * value
                winner = 0
                for label in range(1, n_classes):
                    winner = label if votes[label, lane] > votes[winner, lane] else winner
                outputs[candidate, tile * WIDTH + lane] = winner if n_classes else votes[0, lane] / total


@kernel
def _weight(distance: float, nearest: float, squared: bool) -> float:
    """The inverse distance. If some rows equal the query, they alone count."""
    if nearest == 0:
        return 1.0 if distance == 0 else 0.0
    return 1 / (np.sqrt(np.float64(distance)) if squared else np.float64(distance))
