"""ReliefF (Kononenko 1994) and, for regression, RReliefF (Robnik-Šikonja and Kononenko 1997).

A feature gains weight where it differs between near rows with different targets, and loses it where it
differs between near rows with the same target.
"""

from typing import Any, Literal

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.jit import kernel
from fsopt.learners.lanes import WIDTH, aligned_zeros
from fsopt.learners.neighbors import BLOCK, blank_sums, measure, rank_nearest, tiled


def relieff(
    data: Dataset,
    rng: np.random.Generator,
    *,
    neighbors: int = 10,
    samples: int | None = None,
    distance: Literal["manhattan", "euclidean"] = "manhattan",
) -> np.ndarray:
    """Each feature's weight, -1 to 1, from `samples` random rows (by default all) and their neighbours.

    Two numbers differ by their share of the feature's range, and two categories by 0 or 1. A missing value
    differs from any other by the feature's mean difference, so that gaps neither raise nor lower a weight.
    """
    X, unknown = _scaled(data)
    sampled = np.arange(data.n_rows)
    if samples is not None and samples < data.n_rows:
        sampled = np.sort(rng.choice(sampled, samples, replace=False))
    tiles, squared = tiled(X[sampled]), distance == "euclidean"
    plain = not (data.categorical.any() or np.isnan(X).any())

    def nearest(among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sampled row's neighbours out of the rows `among`, and which of these places are filled."""
        k = min(neighbors + 1, len(among))  # one spare, as a row finds itself
        points = tiled(X[among], BLOCK)
        room = blank_sums(1, points)[0], aligned_zeros((k, 2, WIDTH), X.dtype)
        found = _nearest(tiles, points, len(among), squared, None if plain else unknown, *room)
        rows = among[found[: len(sampled)]]
        others = rows != sampled[:, None]
        return rows, others & (others.cumsum(axis=1) <= neighbors)

    weights = np.zeros(data.n_features)
    if data.classes is None:
        rows, filled = nearest(np.arange(data.n_rows))
        apart = np.abs(data.y[rows] - data.y[sampled, None]) / (np.ptp(data.y) or 1)
        if (apart * filled).any():
            credit = _shares(apart * filled) - _shares((1 - apart) * filled)
            _accumulate(X, unknown, sampled, rows, credit, weights)
        return weights

    priors, own = np.bincount(data.y) / data.n_rows, data.y[sampled]
    for label in priors.nonzero()[0]:
        rows, filled = nearest((data.y == label).nonzero()[0])
        sign = np.divide(priors[label], 1 - priors[own], out=-np.ones(len(own)), where=own != label)
        _accumulate(X, unknown, sampled, rows, sign[:, None] * _shares(filled, axis=1), weights)
    return weights / len(sampled)


def _shares(amounts: np.ndarray, axis: int | None = None) -> np.ndarray:
    """`amounts` scaled to sum to 1, or zeros if there is nothing to share."""
    total = amounts.sum(axis=axis, keepdims=True)
    return amounts / np.where(total > 0, total, 1)


def _scaled(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The table with numbers scaled to [0, 1], and the mean difference of each feature that has gaps."""
    low = np.fmin.reduce(data.X)
    span = np.fmax.reduce(data.X) - low
    X = ((data.X - low) / np.where(data.categorical | (span == 0), 1, span)).astype(np.float32, order="C")
    unknown = np.zeros(data.n_features, np.float32)
    for column in np.isnan(X).any(axis=0).nonzero()[0]:
        known = X[~np.isnan(X[:, column]), column]
        values, counts = np.unique(known, return_counts=True)
        if data.categorical[column]:
            total = counts @ (len(known) - counts)
        else:  # a step between neighbouring values is part of every pair that lies across it
            below = counts.cumsum()[:-1]
            total = 2 * np.diff(values) @ (below * (len(known) - below))
        unknown[column] = total / max(len(known) * (len(known) - 1), 1)
    return X, unknown


@kernel
def _nearest(
    tiles: np.ndarray,
    points: np.ndarray,
    n_points: int,
    squared: bool,
    unknown: Any,
    sums: np.ndarray,
    nearest: np.ndarray,
) -> np.ndarray:
    """The (queries, k) nearest points. `sums` and `nearest` are workspace."""
    columns, shortlist = np.arange(tiles.shape[1], dtype=np.uint32), np.empty(2 * n_points, np.uint32)
    found = np.empty((len(tiles) * WIDTH, len(nearest)), np.int64)
    for tile in range(len(tiles)):
        measure(tiles[tile], points, columns, columns[:0], squared, unknown, None, sums[:0], sums)
        rank_nearest(sums, n_points, len(nearest), nearest, shortlist)
        for lane in range(WIDTH):
            for rank in range(len(nearest)):
                found[tile * WIDTH + lane, rank] = nearest[rank, 1, lane]
    return found


@kernel
def _accumulate(
    X: np.ndarray,
    unknown: np.ndarray,
    sampled: np.ndarray,
    rows: np.ndarray,
    credit: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add to `weights` the differences between each sampled row and its neighbours, times their credit."""
    for i in range(len(sampled)):
        for rank in range(rows.shape[1]):
            row, neighbor, factor = X[sampled[i]], X[rows[i, rank]], credit[i, rank]
            for column in range(len(weights)):
                difference, fallback = abs(row[column] - neighbor[column]), unknown[column]
                capped = difference if difference < 1 else np.float32(1)
                weights[column] += factor * (capped if difference == difference else fallback)
