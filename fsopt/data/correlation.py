"""Column-wise ranks for Spearman's rank correlation. A missing value gets the middle rank."""

import numpy as np
from scipy.stats import rankdata


def centered_ranks(X: np.ndarray) -> np.ndarray:
    """Each column's ranks minus their mean. Tied values share their average rank."""
    missing = np.isnan(X)
    ranks = rankdata(np.where(missing, np.inf, X), axis=0) - ((~missing).sum(axis=0) + 1) / 2
    return np.where(missing, 0, ranks)


def unit_ranks(X: np.ndarray) -> np.ndarray:
    """Centred ranks of unit length, so that `A.T @ B` is Spearman's correlation. A constant column is 0."""
    ranks = centered_ranks(X)
    return np.asarray(ranks / np.linalg.norm(ranks, axis=0).clip(1e-9), dtype=np.float32)


def percentile_ranks(X: np.ndarray) -> np.ndarray:
    """Each column's ranks scaled to lie between 0 and 1."""
    missing = np.isnan(X)
    counts = (~missing).sum(axis=0).clip(1)
    return np.where(missing, 0.5, (centered_ranks(X) + (counts + 1) / 2) / counts)
