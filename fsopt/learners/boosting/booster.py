"""Histogram gradient boosting on one fold. The columns are binned once, and any subset can then be fitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight

from fsopt.learners.boosting.bins import Bins, bin_fold
from fsopt.learners.boosting.ensemble import STEP, Ensemble, boost
from fsopt.learners.boosting.splits import new_splitter
from fsopt.learners.boosting.trees import SPLIT_FIELDS, new_tree
from fsopt.learners.fold import Fold, Response
from fsopt.learners.simd import aligned_zeros

# The estimator's parameters that can change from one fit to the next.
PER_FIT_PARAMS = frozenset({
    "learning_rate", "max_iter", "max_leaf_nodes", "max_depth", "min_samples_leaf", "l2_regularization",
    "max_features", "n_iter_no_change", "tol",
})  # fmt: skip
_EARLY_STOPPING_ROWS = 10_000  # scikit-learn's early_stopping="auto" is on above this many rows


@dataclass(frozen=True, eq=False)
class BoostingResult:
    """The staged test predictions and the feature importances of one fit."""

    # Raw predictions for the test rows: (stages, rows) for regression, else (stages, rows, classes) log
    # probabilities up to a constant per row. The last stage is the full model.
    stages: np.ndarray
    importances: np.ndarray  # (columns,) total split gain; 0 for a column that no split uses
    n_iter: int  # `max_iter`, unless it stopped early
    # The trees, if they were asked for. An iteration has one for each output in `tree_outputs`.
    splits: np.ndarray  # (trees, leaves, SPLIT_FIELDS), or -1 for a leaf that a tree lacks
    leaf_values: np.ndarray  # (trees, leaves)
    tree_outputs: np.ndarray
    baseline: np.ndarray  # each output's raw prediction before the first tree

    def outputs(self, response: Response) -> np.ndarray:
        """The test rows' predictions, binary decision values or (rows, classes) probabilities."""
        raw: np.ndarray = self.stages[-1]
        if raw.ndim == 1:
            return raw
        if response == "prediction":
            return np.asarray(raw.argmax(axis=1))
        return raw[:, 1] if response == "rank" else np.asarray(softmax(raw, axis=1))


class Booster:
    """Fits the same model as a HistGradientBoostingClassifier or Regressor with the default loss.

    The fold may contain NaN, and may have no test rows. Its `categorical` columns may contain any numbers,
    with at most 255 distinct training values per column. A booster is thread-safe.

    Of equally good thresholds that send missing values left, scikit-learn 1.9 takes the highest, and 1.10 the
    lowest, as `lowest_threshold` does.
    """

    def __init__(self, estimator: BaseEstimator, fold: Fold, *, lowest_threshold: bool = False) -> None:
        self.params = params = estimator.get_params()
        self.fold, weights, self._lowest_threshold = fold, fold.weights, lowest_threshold
        self._seed = int(check_random_state(params["random_state"]).randint(2**32 - 1, dtype="u8"))
        y, self._present = fold.y_train, None  # the classes among the training rows
        if fold.classes is not None:
            self._present, y = np.unique(y, return_inverse=True)
            if params["class_weight"] is not None:
                # keyed by code, as in scikit-learn
                by_class = compute_sample_weight(params["class_weight"], y)
                weights = by_class if weights is None else weights * by_class

        early_stopping = uses_early_stopping(params, len(y))
        train = self._order = np.arange(len(y))
        self._val_rows = slice(0, len(y) if early_stopping else 0)
        if early_stopping and params["validation_fraction"] is not None:
            strata = None if fold.classes is None else y
            train, val = train_test_split(
                train, test_size=params["validation_fraction"], stratify=strata, random_state=self._seed
            )
            self._order, self._val_rows = np.concatenate([train, val]), slice(len(train), len(y))
        self._n_train, self._weighted = len(train), weights is not None
        self._y = y[self._order].astype(np.float64)
        self.weights = np.ones(len(y)) if weights is None else weights[self._order]

    @cached_property
    def bins(self) -> Bins:
        """The binned rows, in the order training, validation (for early stopping), test."""
        fold, n_train = self.fold, self._n_train
        categorical = np.zeros(fold.X_train.shape[1], bool) if fold.categorical is None else fold.categorical
        weights = self.weights[:n_train] if self._weighted else None
        codes = bin_fold(fold, self._order[:n_train], weights, self.params["max_bins"], self._seed)
        if n_train < len(self._order):
            codes[:, : len(self._order)] = codes.take(self._order, axis=1)
        return Bins(codes, n_train, categorical)

    def fit(
        self,
        mask: np.ndarray,
        *,
        every: int | None = None,
        bins: Bins | None = None,
        keep_trees: bool = False,
        **overrides: Any,
    ) -> BoostingResult:
        """Fit on the columns of `mask`. `overrides` may replace any parameter in `PER_FIT_PARAMS`.

        A stage of predictions is stored every `every` iterations, if given, and at the end. `bins` replaces
        the fold's columns by other columns for the same rows.
        """
        params, bins, n_train = self.params | overrides, bins or self.bins, self._n_train
        n_classes = 1 if self._present is None else len(self._present)
        n_rows, n_test, max_iter = bins.codes.shape[1], len(self.fold.X_test), params["max_iter"]
        stride, every = -(-n_rows // STEP) * STEP, every or max_iter
        raw = aligned_zeros((n_classes, stride))
        raw[:] = self._baseline[:, None]
        tree = new_tree(
            bins,
            mask,
            max_leaf_count(params, n_train),
            params["max_depth"] or n_train,
            new_splitter(params["min_samples_leaf"], self._lowest_threshold),
            params["max_features"],
            self._seed,
        )
        outputs = np.zeros(1, int) if self._present is None else self._present[int(n_classes <= 2) :]
        leaf_values = np.zeros((keep_trees * max_iter * len(outputs), tree.max_leaves))
        val_weights, padding = self.weights[self._val_rows], np.zeros(STEP)
        ensemble = Ensemble(
            tree=tree,
            learning_rate=params["learning_rate"],
            l2=params["l2_regularization"],
            n_classes=n_classes,
            stride=stride,
            raw=raw,
            predictions=raw if self._present is None else aligned_zeros(raw.shape),
            y=np.append(self._y, padding),
            weights=np.append(self.weights[:n_train], padding),
            gradients=aligned_zeros(stride),
            hessians=aligned_zeros(stride),
            val_start=self._val_rows.start,
            val_stop=self._val_rows.stop,
            val_weights=val_weights / val_weights.sum(),
            losses=np.zeros(max_iter),
            n_iter_no_change=params["n_iter_no_change"],
            tol=params["tol"],
            n_stored=leaf_values.size,
            splits=np.full((*leaf_values.shape, SPLIT_FIELDS), -1, np.int32),
            leaf_values=leaf_values,
        )
        stages = []
        for start in range(0, max_iter, every):
            n_iter = boost(ensemble, start, min(start + every, max_iter))
            stages.append(raw[:, n_rows - n_test : n_rows].copy())
            if n_iter < start + every:
                break
        baseline = self._with_all_classes(self._baseline[None, :, None]).ravel()
        trees = ensemble.splits, leaf_values, outputs, baseline
        return BoostingResult(self._with_all_classes(np.array(stages)), tree.importances, n_iter, *trees)

    @cached_property
    def _baseline(self) -> np.ndarray:
        """Each class's raw prediction before the first tree."""
        y, weights = self._y[: self._n_train], self.weights[: self._n_train]
        if self._present is None:
            return np.array([np.average(y, weights=weights)])
        priors = np.bincount(y.astype(np.int64), weights, len(self._present)) / weights.sum()
        log_priors = np.log(np.maximum(priors, np.finfo(np.float64).eps))
        return np.asarray(log_priors - log_priors[0])

    def _with_all_classes(self, stages: np.ndarray) -> np.ndarray:
        """Put the class axis last, and fill in -inf for the classes that have no training rows."""
        if self.fold.classes is None:
            return stages[:, 0]
        scores = np.full((len(stages), stages.shape[2], len(self.fold.classes)), -np.inf)
        scores[:, :, self._present] = stages.transpose(0, 2, 1)
        return scores


def uses_early_stopping(params: dict[str, Any], n_rows: int) -> bool:
    setting = params["early_stopping"]
    return n_rows > _EARLY_STOPPING_ROWS if setting == "auto" else bool(setting)


def max_leaf_count(params: dict[str, Any], n_rows: int) -> int:
    """The largest number of leaves that a tree can have with these parameters."""
    by_depth = 2 ** min(params["max_depth"] or n_rows, n_rows.bit_length())
    return int(
        max(1, min(params["max_leaf_nodes"] or n_rows, by_depth, n_rows // params["min_samples_leaf"]))
    )
