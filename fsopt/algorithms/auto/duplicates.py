"""Finds the features that add nothing: constant ones, and duplicates of another."""

from math import ceil

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from fsopt.data.correlation import centered_ranks
from fsopt.data.dataset import Dataset

_CHUNK_CELLS = 200_000  # bounds the copies that ranking makes
_MIN_CORRELATION = 0.9999  # Spearman's. Below it, neighbouring channels of a spectrum can be worth having
# Only features that are close in a random projection are compared, as a wide table has too many pairs.
_DIMENSIONS, _MAX_STRETCH = 8, 3  # the projection stretches no distance by this factor
# A start and an end time are nearly equal, yet the time between them may be what matters. So two features
# are not duplicates if their difference is correlated with the target by this many standard errors.
_SIGNIFICANT = 4.5


def distinct_features(
    data: Dataset, preferred: np.ndarray, rng: np.random.Generator, *, mirrored: bool = True
) -> np.ndarray:
    """The mask of the features that vary, and duplicate none that comes before them in `preferred`.

    With `mirrored`, a negative correlation counts too. A model of counts needs both such features.
    """
    chunks = np.array_split(data.X.T, min(data.n_features, ceil(data.X.size / _CHUNK_CELLS)))
    ranks = np.concatenate([_unit_ranks(chunk) for chunk in chunks])
    kept = ranks.any(axis=1) & ~_recoded_categories(data, preferred)
    points = ranks @ rng.normal(0, _DIMENSIONS**-0.5, (data.n_rows, _DIMENSIONS)).astype(np.float32)
    tree = KDTree(np.concatenate([points, -points]))
    radius = _MAX_STRETCH * np.sqrt(2 * (1 - _MIN_CORRELATION))
    has_neighbour = tree.query(points, k=2, distance_upper_bound=radius)[0][:, 1] < np.inf
    pending = kept & has_neighbour & ~data.categorical
    for feature in preferred[pending[preferred]]:
        if pending[feature]:
            pending[feature] = False
            near = np.unique(np.array(tree.query_ball_point(points[feature], radius)) % data.n_features)
            near = near[pending[near]]
            correlations = ranks[near] @ ranks[feature]
            alike = near[(np.abs(correlations) if mirrored else correlations) >= _MIN_CORRELATION]
            duplicates = [other for other in alike if not _difference_matters(data, feature, other)]
            kept[duplicates] = pending[duplicates] = False
    return kept


def _recoded_categories(data: Dataset, preferred: np.ndarray) -> np.ndarray:
    """The features that partition the rows just as an earlier one does, where either is categorical."""
    is_recoded = np.zeros(data.n_features, bool)
    firsts: dict[bytes, int] = {}
    for feature in preferred if data.categorical.any() else ():
        codes, values = pd.factorize(data.X[:, feature])  # numbered in order of appearance
        if 2 * len(values) <= data.n_rows:  # any two features of distinct values partition the rows alike
            first = firsts.setdefault(codes.tobytes(), feature)
            is_recoded[feature] = first != feature and data.categorical[[first, feature]].any()
    return is_recoded


def _unit_ranks(columns: np.ndarray) -> np.ndarray:
    """(features, rows) centred ranks of length 1, or 0 for a constant feature."""
    missing = np.isnan(columns)
    ranks = np.ascontiguousarray(centered_ranks(columns.T).T, np.float32)
    flags = ~ranks.any(axis=1)  # these have one value, but perhaps not in every row
    ranks[flags] = missing[flags] - missing[flags].mean(axis=1, keepdims=True)
    return ranks / np.linalg.norm(ranks, axis=1, keepdims=True).clip(np.finfo(np.float32).tiny)


def _difference_matters(data: Dataset, first: int, second: int) -> bool:
    """Whether the target depends on what differs between two features whose ranks nearly agree."""
    pair = data.X[:, [first, second]]
    known = ~np.isnan(pair).any(axis=1)
    pair, y = pair[known], data.y[known]
    steps = np.sign(np.diff(pair[np.argsort(pair[:, 0])], axis=0))
    if (steps[:, 0] == steps[:, 1]).all() or (steps[:, 0] == -steps[:, 1]).all():
        return False  # each is a function of the other
    targets = y[:, None] if data.classes is None else y[:, None] == np.unique(y)
    targets, pair = targets - targets.mean(axis=0), pair - pair.mean(axis=0)
    difference = np.linalg.qr(pair)[0][:, 1]
    explained = np.square(difference @ targets).sum() / (np.square(targets).sum() or 1)
    return bool(explained * len(y) > _SIGNIFICANT**2)
