"""What a compiled learner is given, and what it gives back.

A compiled learner's module has one entry point:

    def predictor(estimator, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor | None

`estimator` is the unfitted scikit-learn estimator to stand in for, and `tuned` names the parameters that
may vary by candidate. It returns None unless it computes the same model.

It may have a second, which serves all the splits of leave-one-out at once:

    def left_out_predictor(estimator, fold, left_out: LeftOut, response, tuned) -> Predictor | None

Both sides of `fold` are then the whole table, and each row is predicted from the other groups' rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

# "prediction": class codes, or values for regression.
# "rank": for two classes, scores that order the rows as the estimator's own do, higher for class 1.
# "probability": a column for each of the table's classes, so (candidates, test rows, classes).
Response = Literal["prediction", "rank", "probability"]

# (masks, params) -> outputs. `masks` is (candidates, columns) bool, C-ordered, with no empty row; `params`
# holds a (candidates,) array per tuned parameter, or is empty for the estimator's own values; `outputs` is
# (candidates, test rows).
Predictor = Callable[[np.ndarray, Mapping[str, np.ndarray]], np.ndarray]


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of prepared rows: imputed, encoded and scaled from the training side."""

    X_train: np.ndarray  # (training rows, columns) float64, finite
    y_train: np.ndarray  # int64 positions in `classes` (some may be absent), or float64 for regression
    X_test: np.ndarray  # (test rows, columns) float64, finite
    classes: np.ndarray | None  # the sorted labels, by which a `class_weight` dict is keyed
    weights: np.ndarray | None = None  # of the training rows, if the estimator takes them
    categorical: np.ndarray | None = None  # for a learner that takes codes, their columns; gaps are then NaN


@dataclass(frozen=True, eq=False)
class LeftOut:
    """How the splits of leave-one-out differ from the table that was prepared from all rows."""

    groups: np.ndarray  # per row, a number that it shares with the rows that are left out with it
    stretch: np.ndarray  # (rows, columns): how much wider the column would be if scaled without that group


def in_batches(
    predict: Predictor, masks: np.ndarray, params: Mapping[str, np.ndarray], size: int
) -> np.ndarray:
    """The outputs of many candidates, `size` at a time."""
    parts = (slice(start, start + size) for start in range(0, len(masks), size))
    return np.concatenate([predict(masks[s], {name: row[s] for name, row in params.items()}) for s in parts])
