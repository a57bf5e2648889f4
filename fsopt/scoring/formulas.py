"""Metric formulas, vectorised over a population of candidates. Higher is always better.

Model outputs have the shape (candidates, rows), or (candidates, rows, classes) for per-class scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The true targets (y_true) of some rows, with their sample weights."""

    y: np.ndarray  # class indices or regression targets, as in `Dataset.y`
    weights: np.ndarray | None
    classes: np.ndarray | None  # all classes of the dataset, even those absent from these rows
    positive: int

    @classmethod
    def of(cls, data: Dataset, rows: np.ndarray | slice = slice(None)) -> Self:
        return cls(
            data.y[rows], None if data.weights is None else data.weights[rows], data.classes, data.positive
        )

    @cached_property
    def class_totals(self) -> np.ndarray:
        """The number of rows in each class, or their total weight."""
        return np.bincount(self.y, self.weights, 0 if self.classes is None else len(self.classes))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean over the rows, which are the last axis."""
        return values.mean(axis=-1) if self.weights is None else values @ self.weights / self.weights.sum()


# Per-row scores. The metric is their mean.


def is_correct(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    return y_pred == truth.y


def neg_squared_errors(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    return -((y_pred - truth.y) ** 2)


def neg_absolute_errors(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    return -np.abs(y_pred - truth.y)


def neg_log_losses(truth: GroundTruth, probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities[:, np.arange(len(truth.y)), truth.y].clip(np.finfo(float).eps))


def neg_brier_losses(truth: GroundTruth, probabilities: np.ndarray) -> np.ndarray:
    """As in scikit-learn, the binary score is halved, because both classes have the same squared error."""
    n_classes = probabilities.shape[2]
    errors = probabilities - (truth.y[:, None] == np.arange(n_classes))
    return -(errors**2).sum(axis=2) / (2 if n_classes == 2 else 1)


# Scores that are computed from all rows together.


def neg_rmse(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    return -np.sqrt(-truth.mean(neg_squared_errors(truth, y_pred)))


def neg_mape(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    return truth.mean(neg_absolute_errors(truth, y_pred) / np.abs(truth.y).clip(np.finfo(float).eps))


def r2(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    variance = truth.mean((truth.y - truth.mean(truth.y)) ** 2)
    return 1 + truth.mean(neg_squared_errors(truth, y_pred)) / variance


def positive_hit_rate(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    return _hit_rate(truth, y_pred, truth.positive)


def negative_hit_rate(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    return _hit_rate(truth, y_pred, 1 - truth.positive)


def hit_product(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    """Sensitivity times specificity for two classes, otherwise accuracy (Ren et al., section 5.2)."""
    if len(truth.class_totals) != 2:
        return truth.mean(is_correct(truth, y_pred))
    return _hit_rate(truth, y_pred, 0) * _hit_rate(truth, y_pred, 1)


def balanced_accuracy(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    true_pos, present = _class_counts(truth, y_pred)[0], truth.class_totals > 0
    return (true_pos[:, present] / truth.class_totals[present]).mean(axis=1)


def matthews_corrcoef(truth: GroundTruth, y_pred: np.ndarray) -> np.ndarray:
    true_pos, n_pred, actual = (
        part / truth.class_totals.sum() for part in (*_class_counts(truth, y_pred), truth.class_totals)
    )
    variance = (1 - (n_pred**2).sum(axis=1)) * (1 - actual @ actual)
    return (true_pos.sum(axis=1) - n_pred @ actual) / np.sqrt(np.where(variance > 1e-15, variance, np.inf))


def roc_auc(truth: GroundTruth, y_score: np.ndarray, *, weighted: bool = False) -> np.ndarray:
    """The area under the ROC curve. For many classes, the one-vs-rest mean, by their shares if `weighted`."""
    if y_score.ndim == 2:
        labels, y_score = np.array([1]), y_score[:, None]
    else:
        labels = truth.class_totals.nonzero()[0]
        y_score = y_score.transpose(0, 2, 1)[:, labels]
    true_pos, false_pos = _roc_counts(truth, y_score, labels)
    twice_area = np.vecdot(false_pos[..., 1:] - false_pos[..., :-1], true_pos[..., 1:] + true_pos[..., :-1])
    areas = twice_area / (2 * true_pos[..., -1] * false_pos[..., -1])
    return np.average(areas, axis=1, weights=truth.class_totals[labels]) if weighted else areas.mean(axis=1)


def roc_auc_ovo(truth: GroundTruth, y_score: np.ndarray, *, weighted: bool = False) -> np.ndarray:
    """The mean AUC over all pairs of classes (Hand and Till 2001), by their shares if `weighted`."""
    areas, shares = [], []
    for first, second in combinations(truth.class_totals.nonzero()[0], 2):
        rows = (truth.y == first) | (truth.y == second)
        pair = replace(truth, y=truth.y[rows], weights=None if truth.weights is None else truth.weights[rows])
        areas.append(roc_auc(pair, y_score[:, rows]))
        shares.append(truth.mean(rows))
    return np.average(areas, axis=0, weights=shares if weighted else None)


def average_precision(truth: GroundTruth, y_score: np.ndarray) -> np.ndarray:
    y_score = y_score if truth.positive else -y_score
    true_pos, false_pos = _roc_counts(truth, y_score[:, None], np.array([truth.positive]))[:, :, 0]
    precisions = true_pos / np.maximum(true_pos + false_pos, np.finfo(float).tiny)
    return np.vecdot(np.diff(true_pos), precisions[:, 1:]) / true_pos[:, -1]


def _roc_counts(truth: GroundTruth, y_score: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The weights of true and of false positives as the threshold falls, for each label against the rest.

    `y_score` is (candidates, labels, rows), and each count (candidates, labels, 1 + rows). Tied rows pass the
    threshold together, at the last of them. If a score is NaN, so is the last count.
    """
    order, ascending = y_score.argsort()[..., ::-1], np.sort(y_score)
    is_label = truth.y[order] == labels[:, None]
    weights = 1 if truth.weights is None else truth.weights[order]
    counts = np.zeros((2, *order.shape[:2], 1 + len(truth.y)))
    counts[0, ..., 1:], counts[1, ..., 1:] = is_label * weights, ~is_label * weights
    counts.cumsum(axis=3, out=counts)
    if (tied := ascending[..., :0:-1] == ascending[..., -2::-1]).any():
        counts[..., 1:-1] *= ~tied
        np.maximum.accumulate(counts, axis=3, out=counts)
    counts[:, np.isnan(ascending[..., -1]), -1] = np.nan
    return counts


def sklearn_scores(name: str, truth: GroundTruth, outputs: np.ndarray) -> np.ndarray:
    """Score with a named scikit-learn scorer. A binary target is recoded so that the positive class is 1."""
    if name in VECTORISED:
        return VECTORISED[name](truth, outputs)
    y, model = truth.y, partial(FixedRegressor)
    if truth.classes is not None:
        labels = truth.classes if len(truth.classes) > 2 else np.arange(2) == truth.positive
        y, model = labels[y], partial(_FixedClassifier, classes_=np.sort(labels))
        outputs = outputs[:, :, labels.argsort()] if outputs.ndim == 3 else labels[outputs.astype(np.intp)]
    scorer, weights = get_scorer(name), {} if truth.weights is None else {"sample_weight": truth.weights}
    try:
        return np.array([scorer(model(row), row, y, **weights) for row in outputs])
    except ValueError as error:
        raise InputError(f"metric {name!r} cannot score this learner's predictions: {error}") from error


@dataclass
class FixedRegressor(RegressorMixin, BaseEstimator):
    """A mock estimator, by which a scorer can be given precomputed outputs."""

    outputs: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        return self.outputs


@dataclass
class _FixedClassifier(ClassifierMixin, FixedRegressor):
    classes_: np.ndarray
    predict_proba = FixedRegressor.predict


def _hit_rate(truth: GroundTruth, y_pred: np.ndarray, label: int) -> np.ndarray:
    rows = truth.y == label
    correct = y_pred[:, rows] == label
    true_pos = correct.sum(axis=1) if truth.weights is None else correct @ truth.weights[rows]
    return true_pos / truth.class_totals[label]


def _class_counts(truth: GroundTruth, y_pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted counts of true positives and of predicted rows, per candidate and class."""
    shape = len(y_pred), len(truth.class_totals)
    cells = (y_pred.astype(np.int64) + shape[1] * np.arange(shape[0])[:, None]).ravel()
    weights = np.broadcast_to(1.0 if truth.weights is None else truth.weights, y_pred.shape)
    true_pos = np.bincount(cells, (weights * (y_pred == truth.y)).ravel(), shape[0] * shape[1])
    n_pred = np.bincount(cells, weights.ravel(), shape[0] * shape[1])
    return true_pos.reshape(shape), n_pred.reshape(shape)


def _f_score(
    truth: GroundTruth, y_pred: np.ndarray, recall_share: float, average: str = "", *, jaccard: bool = False
) -> np.ndarray:
    """A weighted harmonic mean of recall and precision. By default, only two classes are not averaged."""
    true_pos, n_pred = _class_counts(truth, y_pred)
    total = recall_share * truth.class_totals + (1 - recall_share) * n_pred
    rates = true_pos / np.where(total > 0, total, np.inf)
    if jaccard:  # a class's Jaccard index is a function of its F1
        rates = rates / (2 - rates)
    if average == "weighted":
        return rates @ truth.class_totals / truth.class_totals.sum()
    if len(truth.class_totals) == 2 and not average:
        return rates[:, truth.positive]
    return rates.sum(axis=1) / (n_pred + truth.class_totals > 0).sum(axis=1)


# The scorers in common use, which would otherwise take a hundred times as long as a compiled learner's fit.
VECTORISED: dict[str, Callable[[GroundTruth, np.ndarray], np.ndarray]] = {
    "neg_mean_absolute_percentage_error": neg_mape,
    "roc_auc_ovr": roc_auc,
    "roc_auc_ovr_weighted": partial(roc_auc, weighted=True),
    "roc_auc_ovo": roc_auc_ovo,
    "roc_auc_ovo_weighted": partial(roc_auc_ovo, weighted=True),
    **{
        name + suffix: partial(_f_score, recall_share=share, average=suffix[1:], jaccard=name == "jaccard")
        for name, share in (("precision", 0), ("f1", 0.5), ("jaccard", 0.5), ("recall", 1))
        for suffix in ("", "_macro", "_weighted")
    },
}
