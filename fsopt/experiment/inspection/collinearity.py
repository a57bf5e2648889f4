"""Collinearity: columns that are highly correlated with another, as the channels of a spectrum are.

Changing such a column alone makes unrealistic rows, on which a model that uses their difference predicts
nonsense. So permutation importance and partial dependence change only its residual, from a regression on the
columns that are most correlated with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.experiment.inspection.utils import RIDGE, unit_columns

_CORRELATION = 0.95
_NEIGHBOURS, _ROWS_PER_NEIGHBOUR = 20, 5  # the most predictors in a regression, and the rows that each needs
_MAX_ROWS = 2000
_FEW_VALUES = 20  # a column with no more distinct values holds codes or counts, so it is changed whole


class _Regression(NamedTuple):
    """A least-squares fit of one column on some others."""

    others: np.ndarray
    means: np.ndarray
    slopes: np.ndarray
    mean: float
    limits: tuple[float, float]  # the column's minimum and maximum


class Collinearity:
    """Finds which of `columns` are collinear with others in `data`. It does not read the target."""

    def __init__(self, data: Dataset, columns: Sequence[int]) -> None:
        X = data.X[:: -(-data.n_rows // _MAX_ROWS)]
        Z = unit_columns(X) * ~data.categorical
        self._regressions: dict[int, _Regression] = {}
        for j, correlations in zip(columns, np.abs(Z[:, columns].T @ Z), strict=True):
            correlations[j] = 0
            if correlations.max() < _CORRELATION or len(np.unique(X[:, j])) <= _FEW_VALUES:
                continue
            count = min(_NEIGHBOURS, len(X) // _ROWS_PER_NEIGHBOUR, int(np.count_nonzero(correlations)))
            others = np.argsort(-correlations, kind="stable")[:count]
            predictors = Z[:, others]
            gram = predictors.T @ predictors + RIDGE * np.eye(count)
            slopes = np.linalg.solve(gram, predictors.T @ Z[:, j])
            means = np.nanmean(X[:, [j, *others]], axis=0)
            norms = np.sqrt(np.nansum(np.square(X[:, [j, *others]] - means), axis=0))
            limits = np.nanmin(data.X[:, j]), np.nanmax(data.X[:, j])
            slopes = slopes * norms[0] / norms[1:]
            self._regressions[j] = _Regression(others, means[1:], slopes, means[0], limits)

    def __contains__(self, j: int) -> bool:
        return j in self._regressions

    def residual(self, X: np.ndarray, j: int) -> np.ndarray:
        """The residual of column `j` given the others, or the column itself if it is not collinear."""
        return X[:, j] - self._predicted(X, j) if j in self else X[:, j]

    def with_residual(self, X: np.ndarray, j: int, residual: np.ndarray | float) -> np.ndarray | float:
        """Column `j` with its residual replaced. No value moves further outside the training range."""
        if j not in self:
            return residual
        low, high = self._regressions[j].limits
        return np.clip(self._predicted(X, j) + residual, np.fmin(low, X[:, j]), np.fmax(high, X[:, j]))

    def _predicted(self, X: np.ndarray, j: int) -> np.ndarray:
        fit = self._regressions[j]
        return np.asarray(fit.mean + np.nan_to_num(X[:, fit.others] - fit.means) @ fit.slopes)
