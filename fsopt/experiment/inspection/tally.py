"""Tallies: summaries of a fold's predictions from which the score of several folds' pooled rows is computed.

The mean of the folds' scores is distorted where a score is no mean over rows. R² judges each fold against
its own mean, and F1 or average precision of a few positive rows is biased. Records hold no rows, so they hold
tallies instead.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fsopt.scoring.formulas import GroundTruth
from fsopt.scoring.metrics import Metric

Tally = list[tuple[float, float, float]]  # weighted pairs: the actual value, the model's output, the weight


class FoldScore(BaseModel):
    score: float | None = None  # of this fold's rows alone; None where that is undefined
    tally: Tally = []  # only for a metric that `is_pooled`


def is_pooled(metric: Metric, is_regression: bool) -> bool:
    """Whether tallies give the metric. Others are averaged, which suits AUC and means over rows."""
    if is_regression:
        return metric.name in ("r2", "neg_root_mean_squared_error")
    return metric.name == "average_precision" or (metric.response == "prediction" and bool(metric.formula))


def tally(truth: GroundTruth, outputs: np.ndarray, centre: float) -> Tally:
    """For classes, the weight of each pair of class and output, as in a confusion matrix.

    A regression gets two made-up rows with the fold's mean less `centre`, its variance and its squared error.
    """
    weights = np.ones(len(truth.y)) if truth.weights is None else truth.weights
    if not weights.any():
        return []
    if truth.classes is None:
        mean = truth.mean(truth.y)
        std, rmse = np.sqrt(truth.mean(np.square([truth.y - mean, truth.y - outputs])))
        return [(y, y + rmse, weights.sum() / 2) for y in (mean - centre - std, mean - centre + std)]
    rounded = outputs.clip(-6e4, 6e4).astype(np.float16).astype(float)
    pairs, inverse = np.unique(truth.y + 1j * rounded, return_inverse=True)
    rows = np.c_[pairs.real, pairs.imag, np.bincount(inverse, weights)]
    return list(map(tuple, rows.tolist()))


def pooled_score(metric: Metric, tallies: Sequence[Tally], n_classes: int, positive: int) -> float:
    """The score of the rows of all these folds together. `n_classes` is 0 for regression."""
    y, outputs, weights = np.reshape([pair for each in tallies for pair in each], (-1, 3)).T
    classes = np.arange(n_classes) if n_classes else None
    truth = GroundTruth(y.astype(int) if n_classes else y, weights, classes, positive)
    return float(metric(truth, outputs[None])[0])
