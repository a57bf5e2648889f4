"""The registry of metrics. Each entry holds a metric's formula and properties."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer_names

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError, suggestion
from fsopt.learners.fold import Response
from fsopt.scoring import formulas
from fsopt.scoring.formulas import VECTORISED, FixedRegressor, GroundTruth

Formula = Callable[[GroundTruth, np.ndarray], np.ndarray]
Scorer = Callable[..., float]  # called with (model, X, y), as in scikit-learn

_MIN_RARE_ROWS = 10
_MIN_FOLD_ROWS = 10  # in a smaller fold, the variance of the target is too noisy to normalise errors by


def _has_rows(truth: GroundTruth) -> bool:
    return bool(len(truth.y) if truth.weights is None else truth.weights.any())


def _target_varies(truth: GroundTruth) -> bool:
    return len(np.unique(truth.y if truth.weights is None else truth.y[truth.weights > 0])) > 1


def _has_every_class(truth: GroundTruth) -> bool:
    return bool(truth.class_totals.all())


@dataclass(frozen=True)
class Metric:
    """A metric. Higher is better, so an error is negated and its name starts with `neg_`."""

    name: str  # scikit-learn's name, if it has one
    title: str
    formula: Formula | None = None  # None for a custom `scorer`, which needs the fitted model
    task: Literal["classification", "binary", "regression", "any"] = "classification"
    response: Response = "prediction"
    by_row: bool = False  # whether the formula returns per-row scores, whose mean is the metric
    defined: Callable[[GroundTruth], bool] = _target_varies  # where this is false, the score is NaN
    power: int | None = 0  # it is measured in the target's units to this power; None if that is unknown
    weighs_classes: bool = False  # whether it is sensitive to rare classes, so class weights improve it
    standard: bool = False  # whether it is reported for every model
    # The rows over which it counts correct predictions. This determines how much one row can change the
    # score, which is the least noise that a significance test must assume.
    counts: Literal["all rows", "each class", "one class"] | None = None
    signed: bool = False  # whether the score can be negative, like MCC
    meaning: str = ""  # an explanation in lay terms, for reports
    alias: str = ""
    scorer: Scorer | None = None

    def __call__(self, truth: GroundTruth, outputs: np.ndarray) -> np.ndarray:
        """Score each candidate. The first axis of `outputs` is the candidates."""
        assert self.formula is not None
        if not self.defined(truth):
            return np.full(len(outputs), np.nan)
        scores = self.formula(truth, outputs)
        return truth.mean(scores) if self.by_row else scores

    def applies_to(self, data: Dataset) -> bool:
        return self.task in ("any", data.task) or (self.task == "binary" and data.n_classes == 2)

    def unit(self, data: Dataset) -> float:
        """The metric's scale, from chance level to a perfect score: 1, except for errors in target units."""
        if self.power is not None or data.classes is not None:
            return float(data.y.std() or 1) ** (self.power or 0)
        # Nothing is known of the units, so measure the distance between those two scores.
        truth, scores = GroundTruth.of(data), []
        for predictions in (np.full(data.n_rows, data.y.mean()), data.y + 1e-9 * data.y.std()):
            with suppress(Exception):  # a custom scorer may need more of a model than its predictions
                model, X = FixedRegressor(predictions), data.X if data.original_X is None else data.original_X
                scores.append(
                    call_scorer(self.scorer, model, X, truth)
                    if self.scorer
                    else self(truth, predictions[None])[0]
                )
        distance = abs(scores[1] - scores[0]) if len(scores) == 2 else 0
        return float(distance) if 0 < distance < np.inf else 1.0

    def needs_pooling(self, folds: Sequence[GroundTruth]) -> bool:
        """Whether some folds are too small to score alone, so that all predictions must be pooled."""
        if self.by_row or self.formula is None or len(folds) == 1:
            return False
        if folds[0].classes is None:
            return any(len(fold.y) < _MIN_FOLD_ROWS or not self.defined(fold) for fold in folds)
        present = np.array([fold.class_totals > 0 for fold in folds])
        return bool((present != present.any(axis=0)).any())


_per_row = partial(Metric, by_row=True, defined=_has_rows)
_balanced = partial(Metric, weighs_classes=True)
_ENTRIES = (
    _per_row(
        "accuracy",
        "accuracy",
        formulas.is_correct,
        standard=True,
        counts="all rows",
        meaning="the share of the rows whose class is predicted correctly",
    ),
    _balanced(
        "balanced_accuracy",
        "balanced accuracy",
        formulas.balanced_accuracy,
        standard=True,
        counts="each class",
        meaning="the share of each class's rows that are predicted correctly, averaged over the classes",
    ),
    Metric(
        "positive_hit_rate",
        "positive hit rate",
        formulas.positive_hit_rate,
        "binary",
        defined=lambda truth: truth.class_totals[truth.positive] > 0,
        standard=True,
        counts="one class",
    ),
    Metric(
        "negative_hit_rate",
        "negative hit rate",
        formulas.negative_hit_rate,
        "binary",
        defined=lambda truth: truth.class_totals[1 - truth.positive] > 0,
        standard=True,
        counts="one class",
    ),
    Metric("hit_product", "hit-rate product", formulas.hit_product, counts="one class"),
    _balanced("f1", "F1", VECTORISED["f1"], counts="one class"),
    _balanced("f1_macro", "macro F1", VECTORISED["f1_macro"], counts="each class"),
    Metric("precision", "precision", VECTORISED["precision"], counts="one class"),
    _balanced("recall", "recall", VECTORISED["recall"], counts="one class"),
    _balanced(
        "matthews_corrcoef", "MCC", formulas.matthews_corrcoef, alias="mcc", counts="one class", signed=True
    ),
    _balanced(
        "roc_auc",
        "AUC",
        formulas.roc_auc,
        response="rank",
        alias="auc",
        counts="all rows",
        meaning="how often a row of a class is ranked above one of another: 0.5 is guessing, and 1 perfect",
    ),
    _balanced(
        "average_precision",
        "average precision",
        formulas.average_precision,
        "binary",
        "rank",
        counts="all rows",
        meaning="the share of the positive predictions that are correct, averaged over all thresholds",
    ),
    _per_row("neg_log_loss", "negative log loss", formulas.neg_log_losses, response="probability"),
    _per_row("neg_brier_score", "negative Brier score", formulas.neg_brier_losses, response="probability"),
    Metric(
        "r2",
        "R²",
        formulas.r2,
        "regression",
        standard=True,
        meaning="the share of the target's variation that is predicted: 0 is guessing, and 1 perfect",
    ),
    Metric(
        "neg_root_mean_squared_error",
        "negative RMSE",
        formulas.neg_rmse,
        "regression",
        defined=_has_rows,
        power=1,
        standard=True,
        alias="rmse",
        meaning="the typical error in the target's units, with large ones counting more",
    ),
    _per_row(
        "neg_mean_absolute_error",
        "negative MAE",
        formulas.neg_absolute_errors,
        "regression",
        power=1,
        standard=True,
        alias="mae",
        meaning="the average error, in the target's units",
    ),
    _per_row(
        "neg_mean_squared_error",
        "negative MSE",
        formulas.neg_squared_errors,
        "regression",
        power=2,
        alias="mse",
    ),
)
METRICS = {metric.name: metric for metric in _ENTRIES}


def get_metric(name: str) -> Metric:
    """Look up a metric by name or alias, falling back on the scikit-learn scorer of that name."""
    name = name.lower()
    known = METRICS | {metric.alias: metric for metric in _ENTRIES if metric.alias}
    if name in known:
        return known[name]
    if name not in get_scorer_names():
        raise InputError(f"unknown metric {name!r}. {suggestion(name, [*known, *get_scorer_names()])}")
    sklearn_metric = partial(Metric, name, name.replace("_", " "), partial(formulas.sklearn_scores, name))
    if name.startswith("roc_auc"):
        return sklearn_metric(response="rank", defined=_has_every_class)
    if any(part in name for part in ("log_loss", "brier", "top_k")):
        return sklearn_metric(response="probability", defined=_has_every_class)
    is_by_class = name.startswith(("f1", "jaccard", "precision", "recall"))
    return sklearn_metric("classification" if is_by_class else "any", power=None)


def find_metric(name_or_scorer: str | Scorer, data: Dataset) -> Metric:
    """The metric for a name or a scorer. Raises InputError if it does not apply to the dataset's task."""
    if callable(name_or_scorer):
        return Metric("score", "score", task="any", power=None, scorer=name_or_scorer)
    if not (metric := get_metric(name_or_scorer)).applies_to(data):
        kind = f"has {data.n_classes} classes" if data.n_classes else "is a regression table"
        others = [other.name for other in _ENTRIES if other.applies_to(data)]
        raise InputError(
            f"metric {metric.name!r} does not suit {data.name}, which {kind}. {suggestion('', others)}"
        )
    return metric


def has_rare_class(data: Dataset) -> bool:
    """Whether some class has over twice the rows of the next smaller one. Accuracy then ignores the rare."""
    totals = np.sort(np.bincount(data.y, data.weights, minlength=2))
    is_gap = totals[1:] > 2 * totals[:-1]
    # Beside two well-matched classes, one of a few stray rows is not enough to learn from.
    return bool(is_gap[-1] or is_gap[totals[:-1] >= _MIN_RARE_ROWS].any())


def default_metric(data: Dataset) -> str:
    if data.classes is None:
        return "r2"
    return "balanced_accuracy" if has_rare_class(data) else "accuracy"


def standard_metrics(data: Dataset) -> list[Metric]:
    """The metrics reported for every model of this table."""
    return [metric for metric in _ENTRIES if metric.standard and metric.applies_to(data)]


def score_model(
    metrics: Sequence[Metric], model: BaseEstimator, X: Any, truth: GroundTruth, **outputs: np.ndarray
) -> list[float]:
    """Score a model that was fitted on the original labels. `outputs` are any known ones, by response."""
    for response in {metric.response for metric in metrics if metric.formula} - outputs.keys():
        outputs[response] = model_outputs(model, X, response, truth.classes)
    return [
        call_scorer(metric.scorer, model, X, truth)
        if metric.scorer
        else float(metric(truth, outputs[metric.response][None])[0])
        for metric in metrics
    ]


def call_scorer(scorer: Scorer, model: BaseEstimator, X: Any, truth: GroundTruth) -> float:
    """Call a custom scorer. Returns NaN if it fails because the training and test classes differ."""
    labels = truth.y if truth.classes is None else truth.classes[truth.y]
    try:
        return float(
            scorer(model, X, labels, **{} if truth.weights is None else {"sample_weight": truth.weights})
        )
    except ValueError:
        if truth.classes is None or np.array_equal(np.unique(labels), getattr(model, "classes_", labels)):
            raise
        model.predict(X)  # raises if the model, not the scorer, caused the error
        return np.nan


def model_outputs(model: BaseEstimator, X: Any, response: Response, classes: np.ndarray | None) -> np.ndarray:
    """A fitted model's predictions, scores or probabilities, in the layout that compiled learners use."""
    if classes is None:
        return np.ravel(model.predict(X))
    if response == "prediction":
        return np.searchsorted(classes, np.ravel(model.predict(X)))
    # Like scikit-learn's scorers, rank by decision values for two classes and by probabilities for more.
    binary = response == "rank" and len(classes) == 2
    use_decision = hasattr(model, "decision_function") and (binary or not hasattr(model, "predict_proba"))
    scores = model.decision_function(X) if use_decision else model.predict_proba(X)
    outputs = np.zeros((len(scores), len(classes)))
    outputs[:, np.searchsorted(classes, model.classes_)] = (
        np.c_[-scores, scores] if scores.ndim == 1 else scores
    )
    return outputs[:, 1] if binary else outputs
