"""Batched prediction on copies of some rows in which some columns have been replaced."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fsopt.data.dataset import Dataset
from fsopt.learners.fold import Response
from fsopt.scoring.metrics import model_outputs

Change = tuple[np.ndarray, np.ndarray]  # some columns, and their new values in each row
UNCHANGED: Change = np.arange(0), np.empty(0)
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

    def perturbed_outputs(
        self, data: Dataset, rows: np.ndarray, changes: Sequence[Change], response: Response
    ) -> np.ndarray:
        """The outputs for `rows` under each change, with shape (changes, rows) and maybe classes."""
        step, parts = max(1, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // data.n_features) // len(rows)), []
        for start in range(0, len(changes), step):
            batch = changes[start : start + step]
            block = replace(data, original_X=None).rows(np.tile(rows, len(batch)))
            for i, (columns, values) in enumerate(batch):
                block.X[i * len(rows) : (i + 1) * len(rows), columns] = values
            parts.append(model_outputs(self.model, self.inputs(block), response, data.classes))
        outputs = np.concatenate(parts)
        return outputs.reshape(len(changes), len(rows), *outputs.shape[1:])
