"""Every metric, by name. One entry holds all that fsopt knows about it."""

from collections.abc import Callable, Sequence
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
from fsopt.scoring.formulas import Truth

Formula = Callable[[Truth, np.ndarray], np.ndarray]
Scorer = Callable[..., float]  # (model, X, y), as scikit-learn calls one

_FEW_ROWS = 10  # a fold with fewer has too noisy a spread of its own to judge errors by


def _any_rows(truth: Truth) -> bool:
    return bool(len(truth.y) if truth.weights is None else truth.weights.any())


def _varied(truth: Truth) -> bool:
    return len(np.unique(truth.y if truth.weights is None else truth.y[truth.weights > 0])) > 1


def _every_class(truth: Truth) -> bool:
    return bool(truth.counts.all())


@dataclass(frozen=True)
class Metric:
    """How outputs are scored. Higher is better, so an error is negated and its name starts with `neg_`."""

    name: str  # scikit-learn's, where it has one
    title: str
    formula: Formula | None = None  # None for a user's `scorer`, which needs the fitted model
    suits: Literal["classes", "two classes", "quantity", "any"] = "classes"
    response: Response = "prediction"
    by_row: bool = False  # whether the formula scores each row alone, and the metric is their mean
    defined: Callable[[Truth], bool] = _varied  # on rows that fail this, the score is NaN
    power: int = 0  # of the target's units, in which it is measured
    weighs_classes: bool = False  # whether it gives a rare class its due, so that class weights help it
    standard: bool = False  # whether every model is scored by it
    # Where it counts right rows: in the whole fold, within each class or within one. That tells how far one
    # row moves it, and so the least noise that a test must allow for.
    counts: Literal["all rows", "each class", "one class"] | None = None
    signed: bool = False  # whether such a count can fall below 0
    meaning: str = ""  # for a reader who is no statistician
    alias: str = ""
    scorer: Scorer | None = None

    def __call__(self, truth: Truth, outputs: np.ndarray) -> np.ndarray:
        """Each candidate's score, from outputs with a leading axis of candidates."""
        assert self.formula is not None
        if not self.defined(truth):
            return np.full(len(outputs), np.nan)
        scores = self.formula(truth, outputs)
        return truth.mean(scores) if self.by_row else scores

    def applies_to(self, data: Dataset) -> bool:
        kinds = (
            ["quantity"] if data.classes is None else ["classes", *["two classes"] * (data.n_classes == 2)]
        )
        return self.suits in ("any", *kinds)

    def unit(self, data: Dataset) -> float:
        """The distance from guessing to perfection, roughly: 1, but for errors in the target's units."""
        return float(data.y.std() or 1) ** self.power

    def pools(self, folds: Sequence[Truth]) -> bool:
        """Whether some of the folds are too small to be scored alone, so that all are scored as one."""
        if self.by_row or self.formula is None or len(folds) == 1:
            return False
        if folds[0].classes is None:
            return any(len(fold.y) < _FEW_ROWS or not self.defined(fold) for fold in folds)
        present = np.array([fold.counts > 0 for fold in folds])
        return bool((present != present.any(axis=0)).any())

    def guessing(self, known: Truth, tested: Truth) -> float:
        """The score on `tested` of one answer for all rows: the commonest class, or the mean, of `known`."""
        if self.formula is None:
            return np.nan
        if known.classes is None:
            answer = known.mean(known.y)
        elif self.response == "prediction":
            answer = np.array(known.counts.argmax())
        else:
            shares = known.counts / known.counts.sum()
            answer = shares[1] if self.response == "rank" and len(shares) == 2 else shares
        return float(self(tested, np.broadcast_to(answer, (1, len(tested.y), *np.shape(answer))))[0])


_mean_of = partial(Metric, by_row=True, defined=_any_rows)
_fair = partial(Metric, weighs_classes=True)
_ENTRIES = (
    _mean_of(
        "accuracy",
        "accuracy",
        formulas.hits,
        standard=True,
        counts="all rows",
        meaning="the share of the rows that are given the right class",
    ),
    _fair(
        "balanced_accuracy",
        "balanced accuracy",
        formulas.balanced_accuracy,
        standard=True,
        counts="each class",
        meaning="the share of each class's rows that are found, averaged over the classes",
    ),
    Metric(
        "positive_hit_rate",
        "positive hit rate",
        formulas.positive_hit_rate,
        "two classes",
        defined=lambda truth: truth.counts[truth.positive] > 0,
        standard=True,
        counts="one class",
    ),
    Metric(
        "negative_hit_rate",
        "negative hit rate",
        formulas.negative_hit_rate,
        "two classes",
        defined=lambda truth: truth.counts[1 - truth.positive] > 0,
        standard=True,
        counts="one class",
    ),
    Metric("hit_product", "hit-rate product", formulas.hit_product, counts="one class"),
    _fair("f1", "F1", formulas.f1, counts="one class"),
    _fair("f1_macro", "macro F1", partial(formulas.f1, macro=True), counts="each class"),
    Metric("precision", "precision", formulas.precision, counts="one class"),
    _fair("recall", "recall", formulas.recall, counts="one class"),
    _fair("matthews_corrcoef", "MCC", formulas.matthews, alias="mcc", counts="one class", signed=True),
    _fair(
        "roc_auc",
        "AUC",
        formulas.auc,
        response="rank",
        alias="auc",
        counts="all rows",
        meaning="how often a row of a class is ranked above one of another: 0.5 is guessing, and 1 perfect",
    ),
    _fair(
        "average_precision",
        "average precision",
        formulas.average_precision,
        "two classes",
        "rank",
        counts="all rows",
        meaning="the share of the flags that are right, averaged from strict flagging to generous",
    ),
    _mean_of("neg_log_loss", "negative log loss", formulas.log_losses, response="probability"),
    _mean_of("neg_brier_score", "negative Brier score", formulas.brier_losses, response="probability"),
    Metric(
        "r2",
        "R²",
        formulas.r2,
        "quantity",
        standard=True,
        meaning="the share of the target's variation that is predicted: 0 is guessing, and 1 perfect",
    ),
    Metric(
        "neg_root_mean_squared_error",
        "negative RMSE",
        formulas.root_squared_error,
        "quantity",
        defined=_any_rows,
        power=1,
        standard=True,
        alias="rmse",
        meaning="the typical error in the target's units, with large ones counting more",
    ),
    _mean_of(
        "neg_mean_absolute_error",
        "negative MAE",
        formulas.absolute_errors,
        "quantity",
        power=1,
        standard=True,
        alias="mae",
        meaning="the average error, in the target's units",
    ),
    _mean_of(
        "neg_mean_squared_error", "negative MSE", formulas.squared_errors, "quantity", power=2, alias="mse"
    ),
)
METRICS = {metric.name: metric for metric in _ENTRIES}


def metric_named(name: str) -> Metric:
    """One of the entries, by its name or alias, or else the scikit-learn scorer of that name."""
    name = name.lower()
    known = METRICS | {metric.alias: metric for metric in _ENTRIES if metric.alias}
    if name in known:
        return known[name]
    if name not in get_scorer_names():
        raise InputError(f"unknown metric {name!r}. {suggestion(name, [*known, *get_scorer_names()])}")
    borrowed = partial(Metric, name, name.replace("_", " "), partial(formulas.by_scikit_learn, name))
    if any(part in name for part in ("log_loss", "brier", "roc_auc_ov", "top_k")):
        return borrowed(response="probability", defined=_every_class)
    return borrowed("any", power=int(name in ("neg_median_absolute_error", "neg_max_error")))


def find_metric(wanted: str | Scorer, data: Dataset) -> Metric:
    """The metric with this name, or this scorer, if it suits the table."""
    if callable(wanted):
        return Metric("score", "score", suits="any", scorer=wanted)
    if not (metric := metric_named(wanted)).applies_to(data):
        kind = f"has {data.n_classes} classes" if data.n_classes else "is a regression table"
        others = [other.name for other in _ENTRIES if other.applies_to(data)]
        raise InputError(
            f"metric {metric.name!r} does not suit {data.name}, which {kind}. {suggestion('', others)}"
        )
    return metric


def standard_metrics(data: Dataset) -> list[Metric]:
    """The metrics reported for every model of this table."""
    return [metric for metric in _ENTRIES if metric.standard and metric.applies_to(data)]


def measure(metrics: Sequence[Metric], model: BaseEstimator, X: Any, truth: Truth) -> list[float]:
    """Score a model that was fitted on a table's labels."""
    wanted = {metric.response for metric in metrics if metric.formula}
    outputs = {response: respond(model, X, response, truth.classes)[None] for response in wanted}
    return [
        by_scorer(metric.scorer, model, X, truth)
        if metric.scorer
        else float(metric(truth, outputs[metric.response])[0])
        for metric in metrics
    ]


def by_scorer(scorer: Scorer, model: BaseEstimator, X: Any, truth: Truth) -> float:
    """What a user's scorer says; NaN if it balks only because one side of the split lacks a class."""
    labels = truth.y if truth.classes is None else truth.classes[truth.y]
    try:
        return float(
            scorer(model, X, labels, **{} if truth.weights is None else {"sample_weight": truth.weights})
        )
    except ValueError:
        if truth.classes is None or np.array_equal(np.unique(labels), getattr(model, "classes_", labels)):
            raise
        model.predict(X)  # raises if the fault is the model's
        return np.nan


def respond(model: BaseEstimator, X: Any, response: Response, classes: np.ndarray | None) -> np.ndarray:
    """A fitted model's outputs, in the form that a compiled learner gives them."""
    if classes is None:
        return np.ravel(model.predict(X))
    if response == "prediction":
        return np.searchsorted(classes, np.ravel(model.predict(X)))
    # As scikit-learn's scorers do, ranks are decision values for two classes and probabilities for more.
    one_rank = response == "rank" and len(classes) == 2
    decides = hasattr(model, "decision_function") and (one_rank or not hasattr(model, "predict_proba"))
    scores = model.decision_function(X) if decides else model.predict_proba(X)
    outputs = np.zeros((len(scores), len(classes)))
    outputs[:, np.searchsorted(classes, model.classes_)] = (
        np.c_[-scores, scores] if scores.ndim == 1 else scores
    )
    return outputs[:, 1] if one_rank else outputs
