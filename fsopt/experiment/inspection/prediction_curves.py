"""A fold's ROC, precision-recall and calibration curves, or its histogram of predicted against actual."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from fsopt.data.dataset import Dataset
from fsopt.data.splits import systematic_sample
from fsopt.experiment.inspection import record
from fsopt.experiment.inspection.record import BinaryCurves, PredictionHistogram
from fsopt.experiment.inspection.utils import balanced_rows, trim_extremes

_SIDE = (12, 30)  # limits on the cells per axis, which are about the square root of the table's rows
_TAIL = 0.005  # the share of a long table's values that may lie beyond each end of the axes


def weighted_sample(test: Dataset, size: int, rng: np.random.Generator) -> Dataset:
    """At most `size` rows, equally many of each class, weighted to restore the class proportions."""
    if test.n_rows <= size:
        return test
    if test.classes is None:
        return test.rows(systematic_sample(test.y, size, rng))
    per_class, counts = max(1, size // test.n_classes), np.bincount(test.y)
    test = test.rows(balanced_rows(test, per_class, rng))
    weights = (counts / counts.clip(1, per_class))[test.y]
    return replace(test, weights=weights if test.weights is None else weights * test.weights)


def binary_curves(test: Dataset, scores: np.ndarray, proba: np.ndarray | None) -> BinaryCurves | None:
    """`scores` rise with class 1, and `proba` has shape (rows, 2). None unless both classes are present."""
    positive, scores = test.y == test.positive, scores if test.positive else -scores
    weights = np.ones(test.n_rows) if test.weights is None else test.weights
    if not (weights[positive].any() and weights[~positive].any() and np.isfinite(scores).all()):
        return None
    fpr, tpr, _ = roc_curve(positive, scores, sample_weight=weights)
    precision, recall, _ = precision_recall_curve(positive, scores, sample_weight=weights)
    reached = recall[::-1].searchsorted(np.array(record.RECALLS) - 1e-12)
    return BinaryCurves(
        true_positive_rates=np.interp(record.FALSE_POSITIVE_RATES, fpr, tpr).round(4).tolist(),
        precision=precision[::-1][reached].round(4).tolist(),
        calibration=[] if proba is None else _calibration(positive, proba[:, test.positive], weights),
    )


def prediction_histogram(table: Dataset, test: Dataset, outputs: np.ndarray) -> PredictionHistogram | None:
    """The axes come from the whole table, so that the folds' counts can be summed. None for too few rows."""
    trimmed = trim_extremes(table.y)
    if len(trimmed) < 2 or not np.ptp(ends := np.quantile(trimmed, [_TAIL, 1 - _TAIL])):
        return None
    step = 10 ** np.floor(np.log10(np.ptp(ends) / 15))
    low, high = (float(f"{end * step:.12g}") for end in (ends[0] // step - 0.5, ends[1] // step + 1.5))
    side = int(np.clip(np.sqrt(table.n_rows), *_SIDE))
    pairs = np.c_[test.y, outputs][np.isfinite(outputs)]
    cells = ((pairs - low) / (high - low) * side).clip(0, side - 1).astype(int)
    counts = np.column_stack(np.unique(cells, axis=0, return_counts=True))
    return PredictionHistogram(low=low, high=high, side=side, counts=counts.tolist())


def _calibration(positive: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> list[tuple]:
    """The sums in each probability bin. Weights are scaled to add up to Kish's effective sample size."""
    weights, edges = weights * weights.sum() / (weights @ weights), record.CALIBRATION_EDGES
    bins = np.searchsorted(edges[1:-1], proba, "right")
    sums = [np.bincount(bins, weights * each, len(edges) - 1) for each in (1, positive, proba)]
    return list(map(tuple, np.round(sums, 2).T.tolist()))
