"""Calibrated probabilities for a fitted classifier, which keeps its labels.

The learner's scores `s` become `softmax(slope * s + offsets)`, fitted to out-of-fold scores; for two classes
that is Platt scaling. The offsets undo class weights and give a rare class its true share. Each class then
has the threshold `softmax(offsets)`, its probability where the learner's scores tie, so the class whose
probability is the largest multiple of its threshold is the learner's own answer. With no rare class and no
class weights the offsets are 0, and that is simply the likeliest class.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

from fsopt.data.dataset import Dataset
from fsopt.data.splits import cross_validation
from fsopt.learners.parts import fresh

_FOLDS = 5
_ENOUGH_ROWS = 10_000  # out of fold; they fix a rate of 5% to 0.2 points, so further folds are spared
_ENOUGH_OF_A_CLASS = 200
_MARGINS = (1e-6, 1e-3, 0.03, 0.3)  # how far probabilities are drawn in from 0 and 1; the best is taken
_SLOPES = (1e-3, 1e3)  # per standard deviation of the scores; above 0, so that the rows keep their order
_TIE_BREAK = 1e-9  # in the scores' units: a tie goes to the first class, as the learners have it


class Thresholded(ClassifierMixin, BaseEstimator):
    """Predicts the class whose probability is the largest multiple of its threshold.

    scikit-learn has this for two classes only.
    """

    def __init__(self, estimator: BaseEstimator, thresholds: list[float]) -> None:
        self.estimator = estimator
        self.thresholds = thresholds

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    def fit(self, X: Any, y: Any) -> Self:
        self.estimator_ = fresh(self.estimator).fit(X, y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.estimator_.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[(self.predict_proba(X) / self.thresholds).argmax(axis=1)]


def with_thresholds(fitted: BaseEstimator, thresholds: Any) -> BaseEstimator:
    """A fitted classifier that predicts by these thresholds, one for each class; itself if they are equal."""
    thresholds = (np.asarray(thresholds) / np.sum(thresholds)).tolist()
    if min(thresholds) == max(thresholds):
        return fitted
    if len(thresholds) == 2:
        model = FixedThresholdClassifier(fitted, threshold=thresholds[1], response_method="predict_proba")
    else:
        model = Thresholded(fitted, thresholds)
    model.estimator_ = fitted
    return model


def threshold_of(model: Pipeline, positive: int) -> float | list[float]:
    """A calibrated model's threshold for the positive one of two classes; with more, one for each."""
    last = model[-1]
    if isinstance(last, FixedThresholdClassifier):
        return float(last.threshold if positive else 1 - last.threshold)
    if isinstance(last, Thresholded):
        return list(last.thresholds)
    return 0.5 if (count := len(last.classes_)) == 2 else [1 / count] * count


def learner_of(model: Pipeline) -> BaseEstimator:
    """The fitted learner at the end of a model, without its calibration."""
    last = model[-1]
    inside = last.estimator_ if isinstance(last, FixedThresholdClassifier | Thresholded) else last
    is_ours = isinstance(inside, StackingClassifier) and list(inside.named_estimators_) == ["learner"]
    return inside.estimators_[0] if is_ours else last


def calibrate(
    model: Pipeline,
    data: Dataset,
    fit: Callable[[Dataset], Pipeline],
    inputs: Callable[[Dataset], Any],
    *,
    move_thresholds: bool,
    seed: int,
) -> Pipeline:
    """The `model`, which is `fit(data)`, with calibrated probabilities. It predicts from `inputs(data)`."""
    method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    present, firsts = np.unique(data.y, return_index=True)
    rows, scores = _out_of_fold(data, lambda train, test: getattr(fit(train), method)(inputs(test)), seed)
    if not len(rows):  # every fold lacks a class
        rows, scores = np.arange(data.n_rows), getattr(model, method)(inputs(data))
    scores = scores.reshape(len(rows), -1)
    scores = scores[:, -1:] if len(present) == 2 else scores
    y, weights = present.searchsorted(data.y[rows]), None if data.weights is None else data.weights[rows]

    links = [_log_odds(margin, scores.shape[1]) for margin in _MARGINS] if method == "predict_proba" else [[]]
    fits = [_fit_softmax(_through(link, scores), y, weights, offsets=move_thresholds) for link in links]
    best = int(np.argmin([loss for loss, _, _ in fits]))
    _, slope, offsets = fits[best]
    final = make_pipeline(*links[best], _softmax_step(slope, offsets))

    stack = StackingClassifier(
        [("learner", model[-1])], FrozenEstimator(final), cv="prefit", stack_method=method
    )
    stack.set_output(transform="default").fit(
        model[:-1].transform(inputs(data.rows(firsts))), data.labels[firsts]
    )
    # Nothing stays frozen, so that a clone learns afresh.
    stack.set_params(final_estimator=final, cv=_FOLDS).final_estimator_ = final
    return Pipeline([*model.steps[:-1], (model.steps[-1][0], with_thresholds(stack, softmax(offsets)))])


def _out_of_fold(
    data: Dataset, score: Callable[[Dataset, Dataset], np.ndarray], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and their scores from models of other groups or of earlier rows. The latest rows come first."""
    rows, scores, counts = np.arange(0), [], np.bincount(data.y)
    for train, test in cross_validation(data, _FOLDS, seed)[::-1]:
        learnt = train if data.weights is None else train[data.weights[train] > 0]
        if len(test) and len(np.unique(data.y[learnt])) == np.count_nonzero(counts):
            try:
                scores.append(score(data.rows(train), data.rows(test)))
            except ValueError:  # fewer rows than neighbours, say
                continue
            rows = np.concatenate([rows, test])
        found = np.bincount(data.y[rows], minlength=len(counts))
        if len(rows) >= _ENOUGH_ROWS and found[counts > 0].min() >= _ENOUGH_OF_A_CLASS:
            break
    return rows, np.concatenate(scores) if scores else np.empty(0)


def _log_odds(margin: float, width: int) -> list[BaseEstimator]:
    """Fitted steps from probabilities to scores that have no bound."""
    ends = np.array([[0.0] * width, [1.0] * width])
    link = FunctionTransformer(logit if width == 1 else np.log).set_output(transform="default")
    return [MinMaxScaler((margin, 1 - margin)).set_output(transform="default").fit(ends), link]


def _through(steps: list[BaseEstimator], scores: np.ndarray) -> np.ndarray:
    """A score for each class."""
    for step in steps:
        scores = np.asarray(step.transform(scores.astype(float)))
    return np.c_[np.zeros(len(scores)), scores] if scores.shape[1] == 1 else scores


def _fit_softmax(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None, *, offsets: bool
) -> tuple[float, float, np.ndarray]:
    """The least log loss of `softmax(slope * scores + offsets)`, with its slope and offsets."""
    n_rows, n_classes = scores.shape
    shares = np.full(n_rows, 1 / n_rows) if weights is None or not weights.any() else weights / weights.sum()
    # As Platt does, each class lends one row's worth to the others, which keeps the slope finite.
    totals = np.bincount(y, shares)
    doubt = (totals / (np.bincount(y) + 2))[totals > 0].min() / np.where(totals > 0, totals, np.inf)[y, None]
    targets = np.where(y[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))
    centred = scores - scores.mean(axis=1, keepdims=True)
    unit = float(centred.std()) or 1.0

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(point[0] / unit * centred + point[1:], axis=1)
        errors = shares[:, None] * (np.exp(logs) - targets)
        gradient = np.r_[(errors * centred).sum() / unit, errors.sum(axis=0)]
        return -shares @ (targets * logs).sum(axis=1), gradient

    bounds = [_SLOPES, *[(None, None) if offsets else (0, 0)] * n_classes]
    found = minimize(loss, np.r_[1.0, np.zeros(n_classes)], jac=True, bounds=bounds, tol=1e-12)
    return float(found.fun), float(found.x[0] / unit), found.x[1:]


def _softmax_step(slope: float, offsets: np.ndarray) -> LogisticRegression:
    """`softmax(slope * scores + offsets)`, as a fitted estimator."""
    step, n_classes = LogisticRegression(), len(offsets)
    offsets = offsets - slope * _TIE_BREAK * np.arange(n_classes)
    step.coef_ = slope * np.eye(1 if n_classes == 2 else n_classes)
    step.intercept_ = np.diff(offsets) if n_classes == 2 else offsets
    step.classes_, step.n_features_in_ = np.arange(n_classes), len(step.coef_)
    return step
