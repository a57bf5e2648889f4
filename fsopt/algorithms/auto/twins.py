"""Finds the features that add nothing: constant ones, and those that repeat another."""

from math import ceil

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from fsopt.data.correlation import centered_ranks
from fsopt.data.dataset import Dataset

_CELLS_AT_ONCE = 200_000  # bounds the copies that ranking makes
_TWIN_CORRELATION = 0.9999  # of ranks. Neighbouring channels of a spectrum can be worth having up to here
# Only features that lie close in a random projection are compared, as a wide table has too many pairs.
_PROJECTED, _STRETCH = 8, 3  # dimensions, and a factor that no distance grows by in so many
# A start and an end time are all but equal, yet the time between may be what matters. Features are no twins
# if their difference explains this share of the target, and by this many standard errors more than chance.
_TELLING_SHARE, _TELLING_ERRORS = 0.25, 5


def distinct(
    data: Dataset, preferred: np.ndarray, rng: np.random.Generator, *, mirrored: bool = True
) -> np.ndarray:
    """The mask of the features that vary and have no twin before them in the order `preferred`.

    Unless `mirrored`, one that runs the other way is no twin: a model of counts needs both.
    """
    blocks = np.array_split(data.X.T, min(data.n_features, ceil(data.X.size / _CELLS_AT_ONCE)))
    ranks = np.concatenate([_unit_ranks(block) for block in blocks])
    kept = ranks.any(axis=1) & ~_regrouped(data, preferred)
    points = ranks @ rng.normal(0, _PROJECTED**-0.5, (data.n_rows, _PROJECTED)).astype(np.float32)
    tree = KDTree(np.concatenate([points, -points]))  # a twin may run the other way
    reach = _STRETCH * np.sqrt(2 * (1 - _TWIN_CORRELATION))
    has_neighbour = tree.query(points, k=2, distance_upper_bound=reach)[0][:, 1] < np.inf
    unsettled = kept & has_neighbour & ~data.categorical
    for feature in preferred[unsettled[preferred]]:
        if unsettled[feature]:
            unsettled[feature] = False
            near = np.unique(np.array(tree.query_ball_point(points[feature], reach)) % data.n_features)
            near = near[unsettled[near]]
            agreement = ranks[near] @ ranks[feature]
            alike = near[(np.abs(agreement) if mirrored else agreement) >= _TWIN_CORRELATION]
            twins = [other for other in alike if _are_twins(data, feature, other)]
            kept[twins] = unsettled[twins] = False
    return kept


def _regrouped(data: Dataset, preferred: np.ndarray) -> np.ndarray:
    """The features that group the rows just as an earlier one does, where either holds categories."""
    repeats = np.zeros(data.n_features, bool)
    firsts: dict[bytes, int] = {}
    for feature in preferred if data.categorical.any() else ():
        groups, values = pd.factorize(data.X[:, feature])  # numbered in order of appearance
        if 2 * len(values) <= data.n_rows:  # any two features of distinct values group the rows alike
            first = firsts.setdefault(groups.tobytes(), feature)
            repeats[feature] = first != feature and data.categorical[[first, feature]].any()
    return repeats


def _unit_ranks(columns: np.ndarray) -> np.ndarray:
    """(features, rows) centred ranks of length 1, or 0 if constant."""
    gaps = np.isnan(columns)
    ranks = np.ascontiguousarray(centered_ranks(columns.T).T, np.float32)
    flags = ~ranks.any(axis=1)  # one value, but perhaps not in every row
    ranks[flags] = gaps[flags] - gaps[flags].mean(axis=1, keepdims=True)
    return ranks / np.linalg.norm(ranks, axis=1, keepdims=True).clip(np.finfo(np.float32).tiny)


def _are_twins(data: Dataset, first: int, second: int) -> bool:
    """For two features whose ranks agree: whether what differs between them is of no use."""
    pair = data.X[:, [first, second]]
    known = ~np.isnan(pair).any(axis=1)
    pair, y = pair[known], data.y[known]
    ordered = pair[np.lexsort(pair.T[::-1]), 1]
    if (np.diff(ordered) >= 0).all() or (np.diff(ordered) <= 0).all():  # one is a function of the other
        return True
    targets = y[:, None] if data.classes is None else y[:, None] == np.unique(y)
    targets, pair = targets - targets.mean(axis=0), pair - pair.mean(axis=0)
    difference = np.linalg.qr(pair)[0][:, 1]
    explained = np.square(difference @ targets).sum() / (np.square(targets).sum() or 1)
    return bool(explained < max(_TELLING_SHARE, _TELLING_ERRORS**2 / len(y)))
