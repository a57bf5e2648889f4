"""The C4.5 estimator. The fitted tree is stored as plain arrays, and prediction needs only NumPy."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_scalar, column_or_1d, gen_batches
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from fsopt.errors import InputError
from fsopt.learners.c45.tree import Node, Sample, TrainingSet, grow, prune

_BATCH = 4096  # rows predicted at once; bounds memory, as a row with missing values may reach every leaf


class C45Classifier(ClassifierMixin, BaseEstimator):
    """C4.5: gain ratio, a branch per category, fractional rows for missing values, and pessimistic pruning.

    Parameters
    ----------
    categorical : boolean mask of the columns that hold category codes; None if all are numeric.
        A code that `fit` did not see counts as missing.
    min_samples_leaf : at least two branches of a test must get this total row weight (Quinlan's MINOBJS).
    confidence : the confidence factor (CF) of pruning, in (0, 0.5]. Lower values prune more.
    class_weight : None, "balanced", or a weight by label.

    Attributes
    ----------
    classes_ : the labels.
    categories_ : for each categorical column, its sorted codes.
    n_branches_ : (nodes,) 0 for a leaf. Nodes are in breadth-first order, so this gives the tree's shape.
    feature_ : (nodes,) the column tested.
    threshold_ : (nodes,) values up to this take the first branch; NaN where there is a branch per category.
    share_ : (nodes,) the fraction of its parent's training weight that a node received.
    value_ : (nodes, classes) the class probabilities.
    """

    def __init__(
        self,
        *,
        categorical: Any = None,
        min_samples_leaf: float = 2,
        confidence: float = 0.25,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self.categorical = categorical
        self.min_samples_leaf = min_samples_leaf
        self.confidence = confidence
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def check_params(self) -> None:
        check_scalar(self.min_samples_leaf, "min_samples_leaf", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.confidence, "confidence", Real, min_val=0, max_val=0.5, include_boundaries="right")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.check_params()
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        weights = np.ones(len(y)) if sample_weight is None else column_or_1d(sample_weight, dtype=np.float64)
        check_consistent_length(y, weights)
        check_non_negative(weights, "sample_weight")
        if self.class_weight is not None:
            weights = weights * compute_sample_weight(self.class_weight, y)
        if not (used := weights > 0).any():
            raise InputError("every row has a weight of zero; C4.5 needs at least one positive weight.")
        self.classes_, y = np.unique(y, return_inverse=True)
        X, weights = X[used], weights[used]
        present, y = np.unique(y[used], return_inverse=True)
        self.categories_ = [np.unique(codes[~np.isnan(codes)]) for codes in X[:, self._category_columns()].T]
        arity = np.zeros(X.shape[1], np.int64)
        arity[self._category_columns()] = [len(categories) for categories in self.categories_]
        rows = Sample(np.arange(len(y)), weights, np.bincount(y, weights))
        table = TrainingSet(self._columns(X), arity, y, rows)
        root = grow(table, float(self.min_samples_leaf))
        prune(root, table, self.confidence)
        self._store(root, present)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The class frequencies in the row's leaf; with missing values, a weighted mean over leaves."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        # Any branch counts within this range describe some tree, so the descent is safe.
        if not 0 <= self.n_branches_.min() <= self.n_branches_.max() < len(self.n_branches_):
            raise InputError("the saved tree is damaged; fit it again.")
        return np.concatenate([self._descend(self._columns(X[part])) for part in gen_batches(len(X), _BATCH)])

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class; the first of those that tie."""
        best = self.predict_proba(X).round(9).argmax(axis=1)
        return self.classes_[best]

    def _category_columns(self) -> np.ndarray:
        none = np.zeros(self.n_features_in_, bool)
        mask = none if self.categorical is None else np.asarray(self.categorical)
        if mask.dtype != bool or mask.shape != (self.n_features_in_,):
            raise InputError(
                f"categorical must hold true or false for each of the {self.n_features_in_} columns; "
                f"got {self.categorical!r}."
            )
        return mask.nonzero()[0]

    def _columns(self, X: np.ndarray) -> np.ndarray:
        """Transpose X, and replace each category code by its index in `categories_`, or NaN if unseen."""
        columns = np.array(X.T, order="C")
        for a, categories in zip(self._category_columns(), self.categories_, strict=True):
            positions = categories.searchsorted(columns[a])
            columns[a] = np.where(np.append(categories, np.nan)[positions] == columns[a], positions, np.nan)
        return columns

    def _store(self, root: Node, present: np.ndarray) -> None:
        nodes = [root]
        for node in nodes:
            nodes.extend(node.children)
        self.n_branches_ = np.array([len(node.children) for node in nodes])
        self.feature_ = np.array([node.feature for node in nodes])
        self.threshold_ = np.array([node.threshold for node in nodes])
        parents = np.append(0, np.arange(len(nodes)).repeat(self.n_branches_))
        counts = np.array([node.counts for node in nodes])
        weights = counts.sum(axis=1)
        self.share_ = weights / weights[parents]
        counts = np.where(weights[:, None] > 0, counts, counts[parents])  # an empty leaf uses its parent's
        self.value_ = np.zeros((len(nodes), len(self.classes_)))
        self.value_[:, present] = counts / counts.sum(axis=1, keepdims=True)

    def _descend(self, columns: np.ndarray) -> np.ndarray:
        """Pass all rows down the tree together, one level at a time, and return their class probabilities."""
        first_child = 1 + self.n_branches_.cumsum() - self.n_branches_
        rows = np.arange(columns.shape[1])
        nodes, weights = np.zeros_like(rows), np.ones(len(rows))
        probabilities = np.zeros((len(rows), len(self.classes_)))
        while len(rows):
            values, thresholds = columns[self.feature_[nodes], rows], self.threshold_[nodes]
            missing, leaf = np.isnan(values), self.n_branches_[nodes] == 0
            np.add.at(probabilities, rows[leaf], weights[leaf, None] * self.value_[nodes[leaf]])
            branches = np.where(np.isnan(thresholds) & ~missing, values, values > thresholds)
            branches = branches.clip(0, self.n_branches_[nodes] - 1).astype(np.int64)  # even if damaged
            n_paths = np.where(missing | leaf, self.n_branches_[nodes], 1)
            source = np.arange(len(rows)).repeat(n_paths)
            offsets = np.arange(len(source)) - (n_paths.cumsum() - n_paths)[source]
            rows, nodes = rows[source], (first_child[nodes] + branches)[source] + offsets
            weights = weights[source] * np.where(missing[source], self.share_[nodes], 1)
        return probabilities
