"""Probability calibration (Platt scaling and its multiclass form) that leaves predicted labels unchanged.

The classifier's scores `s` are mapped to `softmax(slope * s + offsets)`, which is fitted to out-of-fold
scores. The offsets undo class weights and give every class its true base rate. They would also change which
class is most probable, so each class gets the decision threshold `softmax(offsets)`: its probability when all
scores are equal. The class with the largest ratio of probability to threshold is then the one that the
classifier predicted.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logit, softmax
from scipy.stats import entropy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

from fsopt.data.dataset import Dataset
from fsopt.data.splits import cross_validation
from fsopt.learners.introspection import safe_clone

_FOLDS = 5
_ENOUGH_ROWS = 10_000  # skip further folds after this many rows: they estimate a 5% rate to ±0.2 points
_ENOUGH_PER_CLASS = 200
_EPSILONS = (1e-6, 1e-3, 0.03, 0.3)  # probabilities are squeezed into [eps, 1 - eps]; the best eps is used
_SLOPE_BOUNDS = (1e-3, 1e3)  # per standard deviation of the scores; positive, to keep the rows' ranking
_TIE_BREAK = 1e-9  # in score units: makes a tie go to the first class, as it does in the classifiers


class Thresholded(ClassifierMixin, BaseEstimator):
    """Predicts the class with the largest ratio of probability to threshold.

    This is a multiclass version of scikit-learn's `FixedThresholdClassifier`.
    """

    def __init__(self, estimator: BaseEstimator, thresholds: list[float]) -> None:
        self.estimator = estimator
        self.thresholds = thresholds

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    def fit(self, X: Any, y: Any) -> Self:
        self.estimator_ = safe_clone(self.estimator).fit(X, y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[(self.predict_proba(X) / self.thresholds).argmax(axis=1)]


def with_thresholds(fitted: BaseEstimator, thresholds: Any) -> BaseEstimator:
    """A fitted classifier that predicts with these thresholds, one per class, in place of any it had."""
    thresholds = (np.asarray(thresholds) / np.sum(thresholds)).tolist()
    if hasattr(fitted, "thresholds_"):
        fitted.thresholds_ = np.array(thresholds)
        return fitted
    fitted = _without_thresholds(fitted)
    if len(thresholds) == 2:
        model = FixedThresholdClassifier(fitted, threshold=thresholds[1], response_method="predict_proba")
    else:
        model = Thresholded(fitted, thresholds)
    model.estimator_ = fitted
    return model


def threshold_of(model: Pipeline, positive: int) -> float | list[float]:
    """A calibrated model's decision threshold: the positive class's if binary, else one per class."""
    last = model[-1]
    if isinstance(last, FixedThresholdClassifier):
        return float(last.threshold if positive else 1 - last.threshold)
    if isinstance(last, Thresholded):
        return list(last.thresholds)
    count = len(last.classes_)
    thresholds = getattr(last, "thresholds_", np.full(count, 1 / count))
    return float(thresholds[positive]) if count == 2 else thresholds.tolist()


def _without_thresholds(fitted: BaseEstimator) -> BaseEstimator:
    return fitted.estimator_ if isinstance(fitted, FixedThresholdClassifier | Thresholded) else fitted


def learner_of(model: Pipeline) -> BaseEstimator:
    """The fitted learner at the end of a model, without its calibration."""
    last = model[-1]
    wrapped = _without_thresholds(last)
    is_calibrated = isinstance(wrapped, StackingClassifier) and list(wrapped.named_estimators_) == ["learner"]
    return wrapped.estimators_[0] if is_calibrated else last


class Calibration(NamedTuple):
    link: list[BaseEstimator]  # the transformers from a classifier's outputs to scores without bounds
    slope: float  # per standard deviation of those scores
    gain: float  # in log likelihood, over predicting the classes' shares
    last_step: LogisticRegression
    thresholds: np.ndarray  # those that keep the classifier's labels


def score_method(model: BaseEstimator) -> str:
    return "decision_function" if hasattr(model, "decision_function") else "predict_proba"


def fit_calibration(
    data: Dataset, rows: np.ndarray, outputs: np.ndarray, method: str, max_slope: float = np.inf
) -> Calibration:
    """The likeliest calibration of a classifier's `outputs` for some rows of `data`."""
    present, outputs = np.unique(data.y), outputs.reshape(len(rows), -1)
    outputs = outputs[:, -1:] if len(present) == 2 else outputs
    y, weights = present.searchsorted(data.y[rows]), None if data.weights is None else data.weights[rows]
    links = [_logit_steps(eps, outputs.shape[1]) for eps in _EPSILONS] if method == "predict_proba" else [[]]
    fits = (
        Calibration(link, *_fit_softmax(_class_scores(link, outputs), y, weights, max_slope))
        for link in links
    )
    return max(fits, key=lambda fit: fit.gain)


def with_calibration(model: Pipeline, calibration: Calibration, X: Any, labels: np.ndarray) -> Pipeline:
    """The fitted `model` with calibrated probabilities. `X` and `labels` need one row of each class."""
    final = make_pipeline(*calibration.link, calibration.last_step)
    stack = StackingClassifier(
        [("learner", model[-1])], FrozenEstimator(final), cv="prefit", stack_method=score_method(model)
    )
    stack.set_output(transform="default").fit(model[:-1].transform(X), labels)
    # Remove the FrozenEstimator and "prefit", so that a clone of the model is fitted from scratch.
    stack.set_params(final_estimator=final, cv=_FOLDS).final_estimator_ = final
    return Pipeline([*model.steps[:-1], (model.steps[-1][0], with_thresholds(stack, calibration.thresholds))])


def out_of_fold(
    data: Dataset, score: Callable[[Dataset, Dataset], np.ndarray], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Row indices and their out-of-fold scores. Folds respect groups and time, the latest fold first."""
    rows, scores, counts = np.arange(0), [], np.bincount(data.y)
    for train, test in cross_validation(data, _FOLDS, seed)[::-1]:
        effective = train if data.weights is None else train[data.weights[train] > 0]
        if len(test) and len(np.unique(data.y[effective])) == np.count_nonzero(counts):
            try:
                scores.append(score(data.rows(train), data.rows(test)))
            except ValueError:  # for example, k-NN with fewer training rows than neighbours
                continue
            rows = np.concatenate([rows, test])
        n_scored = np.bincount(data.y[rows], minlength=len(counts))
        if len(rows) >= _ENOUGH_ROWS and n_scored[counts > 0].min() >= _ENOUGH_PER_CLASS:
            break
    return rows, np.concatenate(scores) if scores else np.empty(0)


def _logit_steps(eps: float, width: int) -> list[BaseEstimator]:
    """Fitted transformers that map probabilities to logits, or to log probabilities if multiclass."""
    ends = np.array([[0.0] * width, [1.0] * width])
    link = FunctionTransformer(logit if width == 1 else np.log).set_output(transform="default")
    return [MinMaxScaler((eps, 1 - eps)).set_output(transform="default").fit(ends), link]


def _class_scores(steps: list[BaseEstimator], scores: np.ndarray) -> np.ndarray:
    """Apply the transformers, and return one column of scores per class."""
    for step in steps:
        scores = np.asarray(step.transform(scores.astype(float)))
    return np.c_[np.zeros(len(scores)), scores] if scores.shape[1] == 1 else scores


def _fit_softmax(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None, max_slope: float
) -> tuple[float, float, LogisticRegression, np.ndarray]:
    """Minimise the log loss of `softmax(slope * scores + offsets)`. Returns the fields of a `Calibration`."""
    n_rows, n_classes = scores.shape
    weights = np.full(n_rows, 1 / n_rows) if weights is None or not weights.any() else weights / weights.sum()
    # Platt's label smoothing: each class gives the others one row's weight, which keeps the slope finite.
    totals = np.bincount(y, weights)
    moved_weight = (totals / (np.bincount(y) + 2))[totals > 0].min()
    smoothing = moved_weight / np.where(totals > 0, totals, np.inf)[y, None]
    targets = np.where(y[:, None] == np.arange(n_classes), 1 - smoothing, smoothing / (n_classes - 1))
    centred = scores - scores.mean(axis=1, keepdims=True)
    std = float(centred.std()) or 1.0

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        log_proba = log_softmax(theta[0] / std * centred + theta[1:], axis=1)
        residuals = weights[:, None] * (np.exp(log_proba) - targets)
        gradient = np.r_[(residuals * centred).sum() / std, residuals.sum(axis=0)]
        return -weights @ (targets * log_proba).sum(axis=1), gradient

    bounds = [(_SLOPE_BOUNDS[0], np.clip(max_slope, *_SLOPE_BOUNDS)), *[(None, None)] * n_classes]
    result = minimize(loss, np.r_[1.0, np.zeros(n_classes)], jac=True, bounds=bounds, tol=1e-12)
    slope, offsets = float(result.x[0]), result.x[1:]
    gain = n_rows * float(entropy(weights @ targets) - result.fun)
    return slope, gain, _softmax_step(slope / std, offsets), softmax(offsets)


def _softmax_step(slope: float, offsets: np.ndarray) -> LogisticRegression:
    """A fitted `LogisticRegression` that computes `softmax(slope * scores + offsets)`."""
    step, n_classes = LogisticRegression(), len(offsets)
    offsets = offsets - slope * _TIE_BREAK * np.arange(n_classes)
    step.coef_ = slope * np.eye(1 if n_classes == 2 else n_classes)
    step.intercept_ = np.diff(offsets) if n_classes == 2 else offsets
    step.classes_, step.n_features_in_ = np.arange(n_classes), len(step.coef_)
    return step
