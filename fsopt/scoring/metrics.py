"""Metrics that score a whole population's outputs at once. Higher is always better."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.metrics import class_likelihood_ratios, get_scorer, get_scorer_names

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError, suggestion
from fsopt.learners.fold import Response

# (truth, outputs, data) -> scores. Shapes: (rows,), (candidates, rows) -> (candidates,). `data` tells the
# classes. A score is NaN where the rows cannot define it, as for AUC on one class.
Formula = Callable[[np.ndarray, np.ndarray, Dataset], np.ndarray]
Scorer = Callable[[BaseEstimator, Any, np.ndarray], float]


def _accuracy(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    return (predicted == truth).sum(axis=1) / len(truth)


def _hit_rate(truth: np.ndarray, predicted: np.ndarray, label: int) -> np.ndarray:
    rows = truth == label
    if not (count := np.count_nonzero(rows)):
        return np.full(len(predicted), np.nan)
    return (predicted[:, rows] == label).sum(axis=1) / count


def _positive_hit_rate(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    return _hit_rate(truth, predicted, data.positive)


def _negative_hit_rate(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    return _hit_rate(truth, predicted, 1 - data.positive)


def _hit_product(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    """Ren et al., section 5.2: the product of the hit rates for two classes, else accuracy."""
    if data.n_classes != 2 or truth.min() == truth.max():
        return _accuracy(truth, predicted, data)
    return _hit_rate(truth, predicted, 0) * _hit_rate(truth, predicted, 1)


def _counts(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> tuple[np.ndarray, ...]:
    """Per candidate and class: rows rightly given the class, rows given it, and rows that have it."""
    size = len(predicted) * data.n_classes
    cells = predicted.astype(np.int64) + np.arange(0, size, data.n_classes)[:, None]
    hits = np.bincount(cells[predicted == truth], minlength=size).reshape(-1, data.n_classes)
    given = np.bincount(cells.ravel(), minlength=size).reshape(hits.shape)
    return hits, given, np.bincount(truth, minlength=data.n_classes)


def _balanced_accuracy(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    hits, _, actual = _counts(truth, predicted, data)
    return (hits[:, actual > 0] / actual[actual > 0]).mean(axis=1)


def _per_class(
    denominator: Callable[[np.ndarray, np.ndarray], np.ndarray], *, macro: bool = False
) -> Formula:
    """Hits over `denominator(given, actual)`: for the positive class of two, else the mean over classes."""

    def formula(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
        hits, given, actual = _counts(truth, predicted, data)
        rates = hits / np.maximum(denominator(given, actual), 0.5)
        if data.n_classes == 2 and not macro:
            return rates[:, data.positive] if actual[data.positive] else np.full(len(rates), np.nan)
        return rates.sum(axis=1) / (given + actual > 0).sum(axis=1)

    return formula


def _matthews(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    if truth.min() == truth.max():
        return np.full(len(predicted), np.nan)
    hits, given, actual = (counts / len(truth) for counts in _counts(truth, predicted, data))
    spread = (1 - (given**2).sum(axis=1)) * (1 - actual @ actual)
    return (hits.sum(axis=1) - given @ actual) / np.sqrt(np.where(spread > 1e-15, spread, np.inf))


def _auc(truth: np.ndarray, ranks: np.ndarray, data: Dataset) -> np.ndarray:
    """The Mann-Whitney form of the area under the ROC curve."""
    ones = int(truth.sum())
    if ones in (0, len(truth)):
        return np.full(len(ranks), np.nan)
    wins = rankdata(ranks, axis=1)[:, truth == 1].sum(axis=1) - ones * (ones + 1) / 2
    return wins / (ones * (len(truth) - ones))


def _average_precision(truth: np.ndarray, ranks: np.ndarray, data: Dataset) -> np.ndarray:
    positive = truth == data.positive
    if not positive.any():
        return np.full(len(ranks), np.nan)
    ranks = -ranks if data.positive else ranks
    found = rankdata(ranks[:, positive], "max", axis=1)
    return (found / rankdata(ranks, "max", axis=1)[:, positive]).mean(axis=1)


def _auc_one_against_rest(truth: np.ndarray, ranks: np.ndarray, data: Dataset) -> np.ndarray:
    """The mean AUC of the classes among the rows. Here `ranks` is (candidates, rows, classes)."""
    return np.mean([_auc(truth == k, ranks[:, :, k], data) for k in np.unique(truth)], axis=0)


def _squared_error(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    return -((predicted - truth) ** 2).mean(axis=1)


def _root_squared_error(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    return -np.sqrt(-_squared_error(truth, predicted, data))


def _absolute_error(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    return -np.abs(predicted - truth).mean(axis=1)


def _r2(truth: np.ndarray, predicted: np.ndarray, data: Dataset) -> np.ndarray:
    return 1 + _squared_error(truth, predicted, data) / (truth.var() if np.ptp(truth) else np.nan)


_CLASSIFICATION: dict[str, Formula] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "hit_product": _hit_product,
    "f1": _per_class(lambda given, actual: (given + actual) / 2),
    "f1_macro": _per_class(lambda given, actual: (given + actual) / 2, macro=True),
    "precision": _per_class(lambda given, actual: given),
    "recall": _per_class(lambda given, actual: actual),
    "matthews_corrcoef": _matthews,
}
_TWO_CLASSES: dict[str, Formula] = {
    "positive_hit_rate": _positive_hit_rate,
    "negative_hit_rate": _negative_hit_rate,
}
_RANKING: dict[str, Formula] = {"roc_auc": _auc, "average_precision": _average_precision}
_REGRESSION: dict[str, Formula] = {
    "r2": _r2,
    "neg_root_mean_squared_error": _root_squared_error,
    "neg_mean_absolute_error": _absolute_error,
    "neg_mean_squared_error": _squared_error,
}
# The errors that are in the target's units, or their square.
_POWERS = {
    "neg_root_mean_squared_error": 1,
    "neg_mean_absolute_error": 1,
    "neg_median_absolute_error": 1,
    "neg_max_error": 1,
    "neg_mean_squared_error": 2,
}
_ALIASES = {
    "auc": "roc_auc",
    "mcc": "matthews_corrcoef",
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mse": "neg_mean_squared_error",
}


@dataclass(frozen=True)
class Metric:
    """One of the formulas above, or else a scikit-learn scorer, which needs a fitted estimator."""

    name: str
    formula: Formula | None = None
    response: Response = "prediction"
    scorer: Scorer | None = None

    @property
    def needs_probabilities(self) -> bool:
        return any(part in self.name for part in ("log_loss", "brier", "roc_auc_ov"))

    def unit(self, data: Dataset) -> float:
        """The distance from guessing to perfection, roughly: 1, but for errors in the target's units."""
        return float(data.y.std() or 1) ** _POWERS.get(self.name, 0)


def metric_name(name: str) -> str:
    """The name under which a metric is reported: scikit-learn's, where it has one."""
    name = _ALIASES.get(name.lower(), name.lower())
    known = [*_CLASSIFICATION, *_ALIASES, *_RANKING, *_REGRESSION, *_TWO_CLASSES, *get_scorer_names()]
    if name not in known:
        raise InputError(f"unknown metric {name!r}. {suggestion(name, known)}")
    return name


def find_metric(wanted: str | Scorer, data: Dataset) -> Metric:
    """The metric with this name, or this scorer, as it applies to the table."""
    if callable(wanted):
        return Metric("score", scorer=wanted)
    name = metric_name(wanted)
    formulas = _REGRESSION if data.classes is None else _CLASSIFICATION
    if name in formulas:
        return Metric(name, formulas[name])
    if data.n_classes == 2 and name in _TWO_CLASSES:
        return Metric(name, _TWO_CLASSES[name])
    if data.n_classes == 2 and name in _RANKING:
        return Metric(name, _RANKING[name], "rank")
    if data.n_classes > 2 and name == "roc_auc":
        return Metric(name, _auc_one_against_rest, "rank")
    if name in _CLASSIFICATION | _TWO_CLASSES | _RANKING | _REGRESSION:
        kind = f"has {data.n_classes} classes" if data.n_classes else "is a regression table"
        raise InputError(
            f"metric {name!r} does not suit {data.name}, which {kind}. {suggestion('', formulas)}"
        )
    return Metric(name, scorer=_scorer(name, data))


def _scorer(name: str, data: Dataset) -> Scorer:
    """scikit-learn's scorer, told which of two classes is the positive one. It would take the label 1."""
    scorer = get_scorer(name)
    if data.classes is None or data.n_classes != 2:
        return scorer
    negative, positive = data.classes[[1 - data.positive, data.positive]].tolist()
    if name.endswith("likelihood_ratio"):
        return partial(_likelihood_ratio, name, [negative, positive])
    if name in ("jaccard", "neg_brier_score", "d2_brier_score"):
        scorer._kwargs["pos_label"] = positive  # `get_scorer` gives a copy
    return scorer


def _likelihood_ratio(name: str, labels: list[Any], model: BaseEstimator, X: Any, y: np.ndarray) -> float:
    positive, negative = class_likelihood_ratios(y, model.predict(X), labels=labels)
    return positive if name == "positive_likelihood_ratio" else -negative


def standard_metrics(data: Dataset) -> list[Metric]:
    """The metrics reported for every model of this table."""
    names = ["accuracy", "balanced_accuracy", *(_TWO_CLASSES if data.n_classes == 2 else ())]
    return [find_metric(name, data) for name in (names if data.n_classes else list(_REGRESSION)[:3])]


def measure(metrics: list[Metric], model: BaseEstimator, X: Any, y: np.ndarray, data: Dataset) -> list[float]:
    """Score a model that was fitted on `data.labels`. `y` holds the rows' values of `data.y`."""
    outputs: dict[str, np.ndarray] = {}
    scores = []
    for metric in metrics:
        if metric.formula is not None:
            if metric.response not in outputs:
                outputs[metric.response] = respond(model, X, metric.response, data.classes)[None]
            scores.append(float(metric.formula(y, outputs[metric.response], data)[0]))
        elif metric.scorer is not None:
            try:
                scores.append(float(metric.scorer(model, X, y if data.classes is None else data.classes[y])))
            except ValueError:
                known = getattr(model, "classes_", None)
                if data.classes is None or known is None or np.array_equal(data.classes[np.unique(y)], known):
                    raise
                model.predict(X)  # raises if the fault is the model's
                scores.append(np.nan)  # as log loss does where one side of the split lacks a class
    return scores


def respond(model: BaseEstimator, X: Any, response: Response, classes: np.ndarray | None) -> np.ndarray:
    """A fitted model's outputs, in the form that a compiled learner gives them."""
    if classes is None:
        return np.ravel(model.predict(X))
    if response == "prediction":
        return np.searchsorted(classes, np.ravel(model.predict(X)))
    # As scikit-learn's scorers do: decision values for two classes, probabilities for more.
    methods = ["decision_function", "predict_proba"][:: 1 if len(classes) == 2 else -1]
    scores = getattr(model, methods[0] if hasattr(model, methods[0]) else methods[1])(X)
    ranks = np.zeros((len(scores), len(classes)))
    ranks[:, np.searchsorted(classes, model.classes_)] = (
        np.c_[-scores, scores] if scores.ndim == 1 else scores
    )
    return ranks[:, 1] if len(classes) == 2 else ranks
