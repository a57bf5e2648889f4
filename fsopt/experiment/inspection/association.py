"""How strongly columns are associated, each alone, with the target or with one another."""

import numpy as np
from scipy.fft import irfft, rfft
from scipy.linalg import orth
from scipy.special import betaincc

from fsopt.data.correlation import centered_ranks
from fsopt.data.dataset import Dataset
from fsopt.experiment.inspection.utils import MIN_COUNT

MAX_LEVELS = 10  # the most categories of a column that are used


def basis(column: np.ndarray, categorical: bool) -> np.ndarray:
    """Orthonormal columns that span the centred ranks, or the indicators of the commonest categories."""
    if categorical:
        levels, counts = np.unique(column, return_counts=True)
        common = np.argsort(-counts, kind="stable")[: np.clip((counts >= MIN_COUNT).sum(), 1, MAX_LEVELS)]
        block = (column[:, None] == levels[common]).astype(float)
    else:
        block = centered_ranks(column[:, None])
    return orth(block - block.mean(axis=0), rcond=1e-9)


def univariate_p_values(data: Dataset) -> list[float]:
    """For each column, the p-value of Pillai's test on ranks that it is unrelated to the target.

    A group counts as one row. In time order, autocorrelated rows count as fewer, by Bartlett's formula.
    """
    if data.groups is not None:
        data = data.rows(np.unique(data.groups, return_index=True)[1])
    if data.times is not None:
        data = data.rows(data.times.argsort(kind="stable"))
    target, p_values = basis(data.y.astype(float), data.n_classes > 0), []
    for column in map(basis, data.X.T, data.categorical):
        fewer, more = sorted([column.shape[1], target.shape[1]])
        n_rows = float(data.n_rows)
        if data.times is not None and fewer:
            n_rows /= max(1, 2 * _autocorrelations(column) @ _autocorrelations(target) - 1)
        if not fewer or n_rows <= more + 1:
            p_values.append(1.0)
            continue
        explained = min(1, np.square(column.T @ target).sum() / fewer)
        p_values.append(float(betaincc(fewer * more / 2, fewer * (n_rows - 1 - more) / 2, explained)))
    return p_values


def _autocorrelations(block: np.ndarray) -> np.ndarray:
    """The mean autocorrelation of centred unit columns at each lag from 0."""
    power = np.abs(rfft(block, 2 * len(block), axis=0)) ** 2
    return np.asarray(irfft(power.mean(axis=1))[: len(block)])
