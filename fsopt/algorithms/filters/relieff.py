"""ReliefF (Kononenko 1994) and, for regression, RReliefF (Robnik-Šikonja and Kononenko 1997).

A feature gains weight if it differs between a row and its nearest misses (neighbours with another target),
and loses weight if it differs between a row and its nearest hits (neighbours with the same target).
"""

from typing import Any, Literal

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.jit import kernel
from fsopt.learners.neighbors import BLOCK, allocate_sums, rank_nearest, tile_distances, to_tiles
from fsopt.learners.simd import WIDTH, aligned_zeros


def relieff(
    data: Dataset,
    rng: np.random.Generator,
    *,
    neighbors: int = 10,
    samples: int | None = None,
    distance: Literal["manhattan", "euclidean"] = "manhattan",
) -> np.ndarray:
    """Each feature's weight, from -1 to 1, estimated from `samples` random rows (by default all).

    Numeric differences are divided by the feature's range, and categories differ by 0 or 1. A missing value
    differs from any other by the feature's mean difference, so it neither raises nor lowers the weight.
    """
    X, mean_diffs = _scale_features(data)
    sampled = np.arange(data.n_rows)
    if samples is not None and samples < data.n_rows:
        sampled = np.sort(rng.choice(sampled, samples, replace=False))
    tiles, squared = to_tiles(X[sampled]), distance == "euclidean"
    all_numeric = not (data.categorical.any() or np.isnan(X).any())

    def nearest(among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sampled row's nearest neighbours in the rows `among`, and a mask of the valid entries."""
        k = min(neighbors + 1, len(among))  # one extra, as a row is its own neighbour
        points = to_tiles(X[among], BLOCK)
        scratch = allocate_sums(1, points)[0], aligned_zeros((k, 2, WIDTH), X.dtype)
        indices = _nearest(tiles, points, len(among), squared, None if all_numeric else mean_diffs, *scratch)
        rows = among[indices[: len(sampled)]]
        others = rows != sampled[:, None]
        return rows, others & (others.cumsum(axis=1) <= neighbors)

    weights = np.zeros(data.n_features)
    if data.classes is None:
        rows, valid = nearest(np.arange(data.n_rows))
        target_diffs = np.abs(data.y[rows] - data.y[sampled, None]) / (np.ptp(data.y) or 1)
        if (target_diffs * valid).any():
            factors = _normalise(target_diffs * valid) - _normalise((1 - target_diffs) * valid)
            _accumulate(X, mean_diffs, sampled, rows, factors, weights)
        return weights

    priors, labels = np.bincount(data.y) / data.n_rows, data.y[sampled]
    for label in priors.nonzero()[0]:
        rows, valid = nearest((data.y == label).nonzero()[0])
        sign = np.divide(priors[label], 1 - priors[labels], out=-np.ones(len(labels)), where=labels != label)
        _accumulate(X, mean_diffs, sampled, rows, sign[:, None] * _normalise(valid, axis=1), weights)
    return weights / len(sampled)


def _normalise(amounts: np.ndarray, axis: int | None = None) -> np.ndarray:
    """`amounts` scaled to sum to 1, or zeros if their sum is 0."""
    total = amounts.sum(axis=axis, keepdims=True)
    return amounts / np.where(total > 0, total, 1)


def _scale_features(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The table with numeric columns scaled to [0, 1], and the mean difference of each incomplete column."""
    low = np.fmin.reduce(data.X)
    span = np.fmax.reduce(data.X) - low
    X = ((data.X - low) / np.where(data.categorical | (span == 0), 1, span)).astype(np.float32, order="C")
    mean_diffs = np.zeros(data.n_features, np.float32)
    for column in np.isnan(X).any(axis=0).nonzero()[0]:
        known = X[~np.isnan(X[:, column]), column]
        values, counts = np.unique(known, return_counts=True)
        if data.categorical[column]:
            total = counts @ (len(known) - counts)
        else:  # the interval between two consecutive values counts once for each pair that spans it
            below = counts.cumsum()[:-1]
            total = 2 * np.diff(values) @ (below * (len(known) - below))
        mean_diffs[column] = total / max(len(known) * (len(known) - 1), 1)
    return X, mean_diffs


@kernel
def _nearest(
    tiles: np.ndarray,
    points: np.ndarray,
    n_points: int,
    squared: bool,
    mean_diffs: Any,
    sums: np.ndarray,
    nearest: np.ndarray,
) -> np.ndarray:
    """The indices of each query's k nearest points. `sums` and `nearest` are scratch space."""
    columns, shortlist = np.arange(tiles.shape[1], dtype=np.uint32), np.empty(2 * n_points, np.uint32)
    indices = np.empty((len(tiles) * WIDTH, len(nearest)), np.int64)
    for tile in range(len(tiles)):
        tile_distances(tiles[tile], points, columns, columns[:0], squared, mean_diffs, None, sums[:0], sums)
        rank_nearest(sums, n_points, len(nearest), nearest, shortlist)
        for lane in range(WIDTH):
            for rank in range(len(nearest)):
                indices[tile * WIDTH + lane, rank] = nearest[rank, 1, lane]
    return indices


@kernel
def _accumulate(
    X: np.ndarray,
    mean_diffs: np.ndarray,
    sampled: np.ndarray,
    rows: np.ndarray,
    factors: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add to `weights` the differences between each sampled row and its neighbours, times `factors`."""
    for i in range(len(sampled)):
        for rank in range(rows.shape[1]):
            row, neighbor, factor = X[sampled[i]], X[rows[i, rank]], factors[i, rank]
            for column in range(len(weights)):
                difference, fallback = abs(row[column] - neighbor[column]), mean_diffs[column]
                capped = difference if difference < 1 else np.float32(1)
                weights[column] += factor * (capped if difference == difference else fallback)
