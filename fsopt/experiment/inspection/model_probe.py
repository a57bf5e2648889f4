"""Batched prediction on copies of some rows in which one column has been replaced."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fsopt.data.dataset import Dataset
from fsopt.learners.fold import Response
from fsopt.scoring.metrics import model_outputs

Change = tuple[int, np.ndarray | float]  # a column, and its new values
MAX_COLUMNS = 50  # the most that are inspected; nobody reads about more, one by one
_MAX_CELLS = 20_000_000  # the most rows times columns that one method may predict
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 5000, 2_000_000  # kernel methods need thousands of numbers per row


@dataclass(frozen=True, eq=False)
class ModelProbe:
    """A fitted model, and the function that turns a Dataset of its columns into its input."""

    model: BaseEstimator
    inputs: Callable[[Dataset], Any]
    max_rows: int  # the most rows that one inspection method may predict

    def budget(self, data: Dataset) -> int:
        return min(self.max_rows, _MAX_CELLS // data.n_features)

    def outputs(self, data: Dataset, response: Response) -> np.ndarray:
        return self.perturbed_outputs(data, [(0, data.X[:, 0])], response)[0]

    def perturbed_outputs(self, data: Dataset, changes: Sequence[Change], response: Response) -> np.ndarray:
        """The model's outputs under each change, with shape (changes, rows) or (changes, rows, classes)."""
        columns = np.array([column for column, _ in changes]).repeat(data.n_rows)
        values = np.concatenate([np.broadcast_to(new, data.n_rows) for _, new in changes])
        step, parts = max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // data.n_features)), []
        for start in range(0, len(values), step):
            cells = np.arange(start, min(start + step, len(values)))
            block = replace(data, original_X=None).rows(cells % data.n_rows)
            block.X[np.arange(len(cells)), columns[cells]] = values[cells]
            parts.append(model_outputs(self.model, self.inputs(block), response, data.classes))
        outputs = np.concatenate(parts)
        return outputs.reshape(len(changes), data.n_rows, *outputs.shape[1:])
