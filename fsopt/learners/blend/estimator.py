"""The blend as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from fsopt.data.dataset import Dataset, take_rows
from fsopt.data.splits import Split, cross_validation, sample_rows
from fsopt.errors import InputError
from fsopt.learners.blend.params import DEFAULTS, describe, given_params, with_defaults
from fsopt.learners.fold import Fold, n_inner_folds

_TUNING_ROWS = 20_000  # a longer table is tuned on a sample


class _BaseBlend(BaseEstimator):
    """A weighted mean of a linear model, boosted trees and a kernel model.

    `fit` chooses each parameter that is left at None by cross-validation, and `best_params_` then has them
    all; `params.py` explains them. `categorical` is the mask of the features that hold categories, as
    codes or text. `class_weight="balanced"` moves the decision thresholds and leaves the probabilities alone.
    """

    def __init__(
        self,
        *,
        linear: float | None = None,
        boosted: float | None = None,
        kernel: float | None = None,
        shrinkage: float | None = None,
        linear_penalty: float | None = None,
        linear_arcsinh: bool | None = None,
        trees: int | None = None,
        leaves: int | None = None,
        kernel_penalty: float | None = None,
        kernel_gamma: float | None = None,
        kernel_features: int | None = None,
        kernel_slope: float | None = None,
        kernel_shift: float | None = None,
        log_offset: float | None = None,
        smearing: float | None = None,
        class_weight: str | None = None,
        categorical: list[bool] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.linear, self.boosted, self.kernel, self.shrinkage = linear, boosted, kernel, shrinkage
        self.linear_penalty, self.linear_arcsinh = linear_penalty, linear_arcsinh
        self.trees, self.leaves = trees, leaves
        self.kernel_penalty, self.kernel_gamma = kernel_penalty, kernel_gamma
        self.kernel_features = kernel_features
        self.kernel_slope, self.kernel_shift = kernel_slope, kernel_shift
        self.log_offset, self.smearing = log_offset, smearing
        self.class_weight, self.categorical, self.random_state = class_weight, categorical, random_state

    def check_params(self) -> None:
        """Raise InputError for a value that the blend cannot use."""
        given_params(self.get_params())
        if self.class_weight not in (None, "balanced"):
            raise InputError(f"blend: class_weight must be balanced or unset; got {self.class_weight!r}.")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        times: np.ndarray | None = None,
    ) -> Self:
        """The folds for tuning keep each of the `groups` together, and test on later `times`."""
        from fsopt.learners.blend.members import EncodedFold  # imports Numba, which predicting does not need

        self.check_params()
        X, y, classes = self._checked(X, reset=True), np.asarray(y), None
        if is_classifier(self):
            classes, y = np.unique(y, return_inverse=True)
            if len(classes) < 2:
                raise InputError("blend needs at least two classes, and y has one.")
        weights = None if sample_weight is None else np.asarray(sample_weight, dtype=float)
        y = y.astype(float) if classes is None else y
        by_row: dict[str, Any] = {"groups": groups, "times": times, "weights": weights}
        rows = Dataset("X", np.empty((len(y), 0)), y, features=(), classes=classes, **by_row)
        self.best_params_ = with_defaults(self.get_params(), *X.shape)
        if len(given_params(self.get_params())) < len(DEFAULTS):
            self.best_params_ |= self._tuned(X, rows)
        everything = np.arange(len(y))
        training = EncodedFold(self._fold(X, rows, everything, everything[:0]), self.random_state)
        self.encoder_ = training.encoder
        self.blend_ = training.fit(np.ones(X.shape[1], bool), self.best_params_)
        if classes is not None:
            self.classes_, self.thresholds_ = classes, class_thresholds(training.prior, self.class_weight)
        return self

    describe = staticmethod(describe)

    def _tuned(self, X: Any, rows: Dataset) -> dict[str, Any]:
        from fsopt.learners.blend.search import tuner

        rng = np.random.default_rng(self.random_state)
        sample = sample_rows(rows, _TUNING_ROWS, rng)
        X, rows = take_rows(X, sample), rows.rows(sample)
        if not (splits := list(_usable(rows, int(rng.integers(2**32))))):
            return {}
        folds, tests = [self._fold(X, rows, *split) for split in splits], [test for _, test in splits]
        tune = tuner(self, folds, [rows.y[test] for test in tests], _weights(rows)[np.concatenate(tests)])
        return tune(np.ones((len(folds), X.shape[1]), bool), thorough=True)[0]

    def _fold(self, X: Any, rows: Dataset, train: np.ndarray, test: np.ndarray) -> Fold:
        weights = None if rows.weights is None else rows.weights[train]
        groups = None if rows.groups is None else rows.groups[train]
        categorical = None if self.categorical is None else np.array(self.categorical, bool)
        X_train, X_test = take_rows(X, train), take_rows(X, test)
        return Fold(X_train, rows.y[train], X_test, rows.classes, weights, categorical, groups)

    def _checked(self, X: Any, *, reset: bool) -> Any:
        X = X if isinstance(X, pd.DataFrame) else np.asarray(X)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.blend_.predict(self.encoder_.transform(self._checked(X, reset=False)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class BlendClassifier(ClassifierMixin, _BaseBlend):
    """It predicts the class whose probability is the largest multiple of its entry in `thresholds_`."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.classes_[(self._outputs(X) / self.thresholds_).argmax(axis=1)])


class BlendRegressor(RegressorMixin, _BaseBlend):
    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)


def class_thresholds(shares: np.ndarray, class_weight: str | None) -> np.ndarray:
    if class_weight == "balanced":
        return np.where(shares > 0, shares, 1)  # a class without training rows is never predicted
    return np.full(len(shares), 1 / len(shares))


def _usable(rows: Dataset, seed: int) -> Iterable[Split]:
    """The folds whose training rows have more than one value of the target."""
    units = rows.n_rows if rows.groups is None else len(np.unique(rows.groups))
    if units > 1 and (rows.times is None or np.ptp(rows.times)):
        for train, test in cross_validation(rows, n_inner_folds(rows.n_rows), seed):
            if len(test) and len(np.unique(rows.y[train][_weights(rows)[train] > 0])) > 1:
                yield train, test


def _weights(rows: Dataset) -> np.ndarray:
    return np.ones(rows.n_rows) if rows.weights is None else rows.weights
