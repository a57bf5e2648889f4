"""The metrics' arithmetic, for a whole population's outputs at once. Higher is always better.

Outputs are (candidates, rows), or (candidates, rows, classes) where each class has a column.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import average_precision_score, get_scorer, roc_auc_score

from fsopt.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Truth:
    """The right answers for some rows."""

    y: np.ndarray  # as `Dataset.y`
    weights: np.ndarray | None
    classes: np.ndarray | None  # all of the table's, whether or not these rows have them
    positive: int

    @classmethod
    def of(cls, data: Dataset, rows: np.ndarray | slice = slice(None)) -> Self:
        return cls(
            data.y[rows], None if data.weights is None else data.weights[rows], data.classes, data.positive
        )

    @cached_property
    def counts(self) -> np.ndarray:
        """The weight of each class among the rows."""
        return np.bincount(self.y, self.weights, 0 if self.classes is None else len(self.classes))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over the rows, which are the last axis."""
        return values.mean(axis=-1) if self.weights is None else values @ self.weights / self.weights.sum()


# Each row's own score. A metric made of these is their mean.


def hits(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    return predicted == truth.y


def squared_errors(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    return -((predicted - truth.y) ** 2)


def absolute_errors(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    return -np.abs(predicted - truth.y)


def log_losses(truth: Truth, probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities[:, np.arange(len(truth.y)), truth.y].clip(np.finfo(float).eps))


def brier_losses(truth: Truth, probabilities: np.ndarray) -> np.ndarray:
    """As in scikit-learn, two classes count once: the second's error only repeats the first's."""
    n_classes = probabilities.shape[2]
    errors = probabilities - (truth.y[:, None] == np.arange(n_classes))
    return -(errors**2).sum(axis=2) / (2 if n_classes == 2 else 1)


# One score for all rows.


def root_squared_error(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    return -np.sqrt(-truth.mean(squared_errors(truth, predicted)))


def r2(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    return 1 + truth.mean(squared_errors(truth, predicted)) / truth.mean((truth.y - truth.mean(truth.y)) ** 2)


def positive_hit_rate(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    return _hit_rate(truth, predicted, truth.positive)


def negative_hit_rate(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    return _hit_rate(truth, predicted, 1 - truth.positive)


def hit_product(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    """Ren et al., section 5.2: the product of the hit rates for two classes, else accuracy."""
    if len(truth.counts) != 2:
        return truth.mean(hits(truth, predicted))
    return _hit_rate(truth, predicted, 0) * _hit_rate(truth, predicted, 1)


def balanced_accuracy(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    right, present = _tallies(truth, predicted)[0], truth.counts > 0
    return (right[:, present] / truth.counts[present]).mean(axis=1)


def precision(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    right, given = _tallies(truth, predicted)
    return _over_classes(truth, right, given, given)


def recall(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    right, given = _tallies(truth, predicted)
    return _over_classes(truth, right, truth.counts, given)


def f1(truth: Truth, predicted: np.ndarray, *, macro: bool = False) -> np.ndarray:
    right, given = _tallies(truth, predicted)
    return _over_classes(truth, right, (given + truth.counts) / 2, given, macro=macro)


def matthews(truth: Truth, predicted: np.ndarray) -> np.ndarray:
    right, given, actual = (part / truth.counts.sum() for part in (*_tallies(truth, predicted), truth.counts))
    spread = (1 - (given**2).sum(axis=1)) * (1 - actual @ actual)
    return (right.sum(axis=1) - given @ actual) / np.sqrt(np.where(spread > 1e-15, spread, np.inf))


def auc(truth: Truth, ranks: np.ndarray) -> np.ndarray:
    """The Mann-Whitney form of the area under the ROC curve; for many classes, each against the rest."""
    if ranks.ndim == 3:
        present = truth.counts.nonzero()[0]
        return np.mean([auc(replace(truth, y=truth.y == k), ranks[:, :, k]) for k in present], axis=0)
    if truth.weights is not None:
        return np.array([roc_auc_score(truth.y, row, sample_weight=truth.weights) for row in ranks])
    ones = int(truth.y.sum())
    wins = rankdata(ranks, axis=1)[:, truth.y == 1].sum(axis=1) - ones * (ones + 1) / 2
    return wins / (ones * (len(truth.y) - ones))


def average_precision(truth: Truth, ranks: np.ndarray) -> np.ndarray:
    positive, ranks = truth.y == truth.positive, ranks if truth.positive else -ranks
    if truth.weights is not None:
        return np.array(
            [average_precision_score(positive, row, sample_weight=truth.weights) for row in ranks]
        )
    found = rankdata(-ranks[:, positive], "max", axis=1)
    return (found / rankdata(-ranks, "max", axis=1)[:, positive]).mean(axis=1)


def by_scikit_learn(name: str, truth: Truth, outputs: np.ndarray) -> np.ndarray:
    """Any of scikit-learn's named scorers. Of two classes, it is shown the positive one as 1."""
    y, model = truth.y, _QuantityEcho() if truth.classes is None else _ClassEcho()
    if truth.classes is not None:
        labels = truth.classes if len(truth.classes) > 2 else np.arange(2) == truth.positive
        y, model.classes_ = labels[y], np.sort(labels)
        outputs = outputs[:, :, labels.argsort()] if outputs.ndim == 3 else labels[outputs.astype(np.intp)]
    scorer, weights = get_scorer(name), {} if truth.weights is None else {"sample_weight": truth.weights}
    return np.array([scorer(model, row, y, **weights) for row in outputs])


class _Echo(BaseEstimator):
    """A scorer wants a model and its inputs. This one's inputs are its outputs."""

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def predict_proba(self, outputs: np.ndarray) -> np.ndarray:
        return outputs


class _ClassEcho(ClassifierMixin, _Echo):
    pass


class _QuantityEcho(RegressorMixin, _Echo):
    pass


def _hit_rate(truth: Truth, predicted: np.ndarray, label: int) -> np.ndarray:
    rows = truth.y == label
    right = predicted[:, rows] == label
    return (right.sum(axis=1) if truth.weights is None else right @ truth.weights[rows]) / truth.counts[label]


def _tallies(truth: Truth, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per candidate and class, the weight of the rows rightly given the class, and of all given it."""
    shape = len(predicted), len(truth.counts)
    cells = (predicted.astype(np.int64) + shape[1] * np.arange(shape[0])[:, None]).ravel()
    weights = np.broadcast_to(1.0 if truth.weights is None else truth.weights, predicted.shape)
    right = np.bincount(cells, (weights * (predicted == truth.y)).ravel(), shape[0] * shape[1])
    given = np.bincount(cells, weights.ravel(), shape[0] * shape[1])
    return right.reshape(shape), given.reshape(shape)


def _over_classes(
    truth: Truth, right: np.ndarray, out_of: np.ndarray, given: np.ndarray, *, macro: bool = False
) -> np.ndarray:
    """`right / out_of` for the positive class of two; else its mean over the classes that occur."""
    rates = right / np.where(out_of > 0, out_of, np.inf)
    if len(truth.counts) == 2 and not macro:
        return rates[:, truth.positive]
    return rates.sum(axis=1) / (given + truth.counts > 0).sum(axis=1)
