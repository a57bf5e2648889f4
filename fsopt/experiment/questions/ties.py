"""Columns that nearly repeat another of a model's, as the channels of a spectrum do.

Changing one of them alone makes rows unlike any real one, and a model that takes their difference then
predicts nonsense. So only the part of it that the others do not imply is changed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.experiment.questions.values import standard

_CORRELATION = 0.95
_NEIGHBOURS, _ROWS_EACH = 20, 5  # the likest columns that imply a value, and the rows that each one needs
_MAX_ROWS = 2000
_FEW_VALUES = 20  # a column with no more has codes or counts, and nothing between them makes sense
_RIDGE = 1e-10  # lets a singular matrix be solved


class _Line(NamedTuple):
    """Least squares of one column on some others."""

    others: np.ndarray
    means: np.ndarray
    slopes: np.ndarray
    mean: float
    ends: tuple[float, float]  # of its values


class Ties:
    """Which of these columns of `data` are tied, and to what. It reads no target."""

    def __init__(self, data: Dataset, columns: Sequence[int]) -> None:
        X = data.X[:: -(-data.n_rows // _MAX_ROWS)]
        Z = standard(X) * ~data.categorical
        self._lines: dict[int, _Line] = {}
        for j, correlations in zip(columns, np.abs(Z[:, columns].T @ Z), strict=True):
            correlations[j] = 0
            if correlations.max() < _CORRELATION or len(np.unique(X[:, j])) <= _FEW_VALUES:
                continue
            count = min(_NEIGHBOURS, len(X) // _ROWS_EACH, int(np.count_nonzero(correlations)))
            others = np.argsort(-correlations, kind="stable")[:count]
            near = Z[:, others]
            slopes = np.linalg.solve(near.T @ near + _RIDGE * np.eye(count), near.T @ Z[:, j])
            means = np.nanmean(X[:, [j, *others]], axis=0)
            lengths = np.sqrt(np.nansum(np.square(X[:, [j, *others]] - means), axis=0))
            ends = np.nanmin(data.X[:, j]), np.nanmax(data.X[:, j])
            self._lines[j] = _Line(others, means[1:], slopes * lengths[0] / lengths[1:], means[0], ends)

    def __contains__(self, j: int) -> bool:
        return j in self._lines

    def own_part(self, X: np.ndarray, j: int) -> np.ndarray:
        """What the other columns do not imply of column `j`: all of it, unless it is tied."""
        return X[:, j] - self._implied(X, j) if j in self else X[:, j]

    def with_part(self, X: np.ndarray, j: int, part: np.ndarray | float) -> np.ndarray | float:
        """Column `j` of these rows, with another `own_part`. No value moves further out of its range."""
        if j not in self:
            return part
        low, high = self._lines[j].ends
        return np.asarray(self._implied(X, j) + part).clip(np.fmin(low, X[:, j]), np.fmax(high, X[:, j]))

    def _implied(self, X: np.ndarray, j: int) -> np.ndarray:
        line = self._lines[j]
        return np.asarray(line.mean + np.nan_to_num(X[:, line.others] - line.means) @ line.slopes)
