"""The interface of the compiled learners, which are Numba versions of scikit-learn estimators.

A compiled learner's module has one entry point:

    def predictor(estimator, fold: Fold, response: Response, tuned: Collection[str]) -> Predictor

`estimator` is the unfitted scikit-learn estimator to reproduce, and `tuned` names the hyperparameters that
may differ between candidates. It raises `support.Unsupported` if it cannot compute the same model.

The module may have a second entry point, which handles all leave-one-out splits at once:

    def left_out_predictor(estimator, fold, left_out: LeftOut, response, tuned) -> Predictor

There `X_train` and `X_test` are both the whole table, and each row is predicted from all other groups.

One whose estimator has `feature_importances_` may compute them, from a fold without test rows:

    def importances(estimator, fold) -> np.ndarray

A learner that chooses its parameters itself, in place of a grid, has one more:

    def tuner(estimator, folds, y_tests, test_weights) -> Tuner
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

# "prediction": class codes, or target values for regression.
# "rank": decision values, higher for class 1. With more classes, they are laid out as probabilities are.
# "probability": one column per class of the table, so outputs are (candidates, test rows, classes).
Response = Literal["prediction", "rank", "probability"]

# (masks, params) -> outputs of shape (candidates, test rows). `masks` is a C-ordered boolean array of shape
# (candidates, columns), and no mask is empty. `params` maps each tuned hyperparameter to an array of shape
# (candidates,), and is empty if the estimator's values apply.
Predictor = Callable[[np.ndarray, Mapping[str, np.ndarray]], np.ndarray]


class Tuner(Protocol):
    def __call__(
        self, masks: np.ndarray, *, thorough: bool, start: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], list[np.ndarray]]:
        """The best parameters for a mask per fold, and each fold's test probabilities or predicted values.

        The search starts from `start`, or else from the result of the last call.
        """


@dataclass(frozen=True, eq=False)
class Fold:
    """One train/test split, after imputation, encoding and scaling that were fitted on the training rows."""

    X_train: np.ndarray  # (training rows, columns) float64, finite
    y_train: np.ndarray  # int64 indices into `classes` (some may not occur), or float64 for regression
    X_test: np.ndarray  # (test rows, columns) float64, finite
    classes: np.ndarray | None  # the sorted class labels, which are the keys of a `class_weight` dict
    weights: np.ndarray | None = None  # sample weights of the training rows, if the estimator accepts them
    categorical: np.ndarray | None = None  # mask of ordinal-encoded columns. If set, X may contain NaN
    groups: np.ndarray | None = None  # of the training rows


@dataclass(frozen=True, eq=False)
class LeftOut:
    """How each leave-one-out split differs from the table that was preprocessed once, on all rows."""

    groups: np.ndarray  # a group number per row; the rows of a group are left out together
    scale_factors: np.ndarray  # (rows, columns): the factor on a column if its scaler had not seen that group


def in_batches(
    predict: Predictor, masks: np.ndarray, params: Mapping[str, np.ndarray], size: int
) -> np.ndarray:
    """Call `predict` on `size` candidates at a time, and concatenate the outputs."""
    parts = (slice(start, start + size) for start in range(0, len(masks), size))
    return np.concatenate([predict(masks[s], {name: row[s] for name, row in params.items()}) for s in parts])


def as_response(outputs: np.ndarray, response: Response, thresholds: np.ndarray | float = 1) -> np.ndarray:
    """(rows, classes) probabilities in the form of `response`. Regression predictions stay as they are.

    The predicted class is the one whose probability is the largest multiple of its threshold.
    """
    if outputs.ndim == 2 and response == "prediction":
        return np.asarray((outputs / thresholds).argmax(axis=1))
    return outputs[:, 1] if response == "rank" and outputs.shape[1:] == (2,) else outputs


def n_inner_folds(n_rows: int) -> int:
    """Above 600 rows, 3-fold validation is as reliable as 5-fold, and twice as fast."""
    return 5 if n_rows <= 600 else 3
