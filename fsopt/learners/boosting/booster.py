"""Histogram gradient boosting on one fold: its columns are binned once, and any subset of them is fitted."""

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
from fsopt.learners.boosting.trees import new_tree
from fsopt.learners.fold import Fold, Response
from fsopt.learners.lanes import aligned_zeros

# The estimator's parameters that can change from one fit to the next.
PER_FIT = frozenset({
    "learning_rate", "max_iter", "max_leaf_nodes", "max_depth", "min_samples_leaf", "l2_regularization",
    "max_features", "n_iter_no_change", "tol",
})  # fmt: skip
_STOPS_EARLY_ABOVE = 10_000  # rows, under scikit-learn's early_stopping="auto"


@dataclass(frozen=True, eq=False)
class Boosted:
    """What one fit tells."""

    # The test rows' raw scores: (stages, rows) values for regression, else (stages, rows, classes) logarithms
    # of the probabilities, up to a constant per row. The last stage is the whole model.
    stages: np.ndarray
    importances: np.ndarray  # (columns,) the summed gains of each one's splits; 0 if none used it
    rounds: int  # `max_iter`, unless it stopped early

    def outputs(self, response: Response, stage: int = -1) -> np.ndarray:
        """The test rows' predictions, ranks or (rows, classes) probabilities."""
        raw: np.ndarray = self.stages[stage]
        if raw.ndim == 1:
            return raw
        if response == "prediction":
            return np.asarray(raw.argmax(axis=1))
        return raw[:, 1] if response == "rank" else np.asarray(softmax(raw, axis=1))


class Booster:
    """Computes the model of an unfitted HistGradientBoostingClassifier or Regressor with its default loss.

    The fold may hold NaN, and may have no test rows. Its `categorical` columns may hold any numbers, with at
    most 255 distinct ones in a column's training rows. Threads can share a booster.
    """

    def __init__(self, estimator: BaseEstimator, fold: Fold) -> None:
        self.params = params = estimator.get_params()
        self.fold, weights = fold, fold.weights
        self._seed = int(check_random_state(params["random_state"]).randint(2**32 - 1, dtype="u8"))
        y, self._present = fold.y_train, None  # the classes among the training rows
        if fold.classes is not None:
            self._present, y = np.unique(y, return_inverse=True)
            if params["class_weight"] is not None:
                by_class = compute_sample_weight(params["class_weight"], y)  # scikit-learn keys it by code
                weights = by_class if weights is None else weights * by_class

        watches = stops_early(params, len(y))
        train = self._order = np.arange(len(y))
        self._watched = slice(0, len(y) if watches else 0)
        if watches and params["validation_fraction"] is not None:
            strata = None if fold.classes is None else y
            train, held = train_test_split(
                train, test_size=params["validation_fraction"], stratify=strata, random_state=self._seed
            )
            self._order, self._watched = np.concatenate([train, held]), slice(len(train), len(y))
        self._n_train, self._weighted = len(train), weights is not None
        self._y = y[self._order].astype(np.float64)
        self._weights = np.ones(len(y)) if weights is None else weights[self._order]

    @cached_property
    def bins(self) -> Bins:
        """The rows that trees are fitted to, then those held out to stop early, then the test rows."""
        fold, n_train = self.fold, self._n_train
        categorical = np.zeros(fold.X_train.shape[1], bool) if fold.categorical is None else fold.categorical
        weights = self._weights[:n_train] if self._weighted else None
        codes = bin_fold(fold, self._order[:n_train], weights, self.params["max_bins"], self._seed)
        if n_train < len(self._order):
            codes[:, : len(self._order)] = codes.take(self._order, axis=1)
        return Bins(codes, n_train, categorical)

    def fit(
        self, mask: np.ndarray, *, every: int | None = None, bins: Bins | None = None, **changes: Any
    ) -> Boosted:
        """Fit the columns of `mask`, with `changes` to the parameters in PER_FIT.

        With `every`, there is a stage after each so many rounds, and one at the end. `bins` stands in for the
        fold's columns: others, on the same rows.
        """
        if unknown := changes.keys() - PER_FIT:
            raise ValueError(f"{sorted(unknown)} cannot change between fits")
        params, bins, n_train = self.params | changes, bins or self.bins, self._n_train
        n_classes = 1 if self._present is None else len(self._present)
        n_rows, n_test, max_rounds = bins.codes.shape[1], len(self.fold.X_test), params["max_iter"]
        stride, stage_rounds = -(-n_rows // STEP) * STEP, every or max_rounds
        raw = aligned_zeros((n_classes, stride))
        raw[:] = self._baseline[:, None]
        tree = new_tree(
            bins,
            mask,
            most_leaves(params, n_train),
            params["max_depth"] or n_train,
            params["min_samples_leaf"],
            params["max_features"],
            self._seed,
        )
        watched = self._weights[self._watched]
        ensemble = Ensemble(
            tree=tree,
            learning_rate=params["learning_rate"],
            l2=params["l2_regularization"],
            max_rounds=max_rounds,
            n_classes=n_classes,
            stride=stride,
            raw=raw,
            expected=raw if self._present is None else aligned_zeros(raw.shape),
            y=_padded(self._y),
            weights=_padded(self._weights[:n_train]),
            gradients=aligned_zeros(stride),
            hessians=aligned_zeros(stride),
            watched_start=self._watched.start,
            watched_stop=self._watched.stop,
            watched_weights=watched / watched.sum(),
            losses=np.zeros(max_rounds),
            patience=params["n_iter_no_change"],
            tolerance=params["tol"],
            stage_rounds=stage_rounds,
            stages=np.zeros((max_rounds // stage_rounds + 1, n_classes, n_test)),
            n_test=n_test,
        )
        rounds = boost(ensemble) if self._present is None or n_classes > 1 else 1
        stages = ensemble.stages[: -(-rounds // stage_rounds)]
        stages[-1] = raw[:, n_rows - n_test : n_rows]
        return Boosted(self._by_class(stages), tree.importances, rounds)

    @cached_property
    def _baseline(self) -> np.ndarray:
        """Each class's raw score before the first tree."""
        y, weights = self._y[: self._n_train], self._weights[: self._n_train]
        if self._present is None:
            return np.array([np.average(y, weights=weights)])
        shares = np.bincount(y.astype(np.int64), weights, len(self._present)) / weights.sum()
        logarithms = np.log(np.maximum(shares, np.finfo(np.float64).eps))
        return np.asarray(logarithms - logarithms[0])

    def _by_class(self, stages: np.ndarray) -> np.ndarray:
        """The kernel's stages, with a place for each class that the training rows lack."""
        if self.fold.classes is None:
            return stages[:, 0]
        scores = np.full((len(stages), stages.shape[2], len(self.fold.classes)), -np.inf)
        scores[:, :, self._present] = stages.transpose(0, 2, 1)
        return scores


def stops_early(params: dict[str, Any], n_rows: int) -> bool:
    wanted = params["early_stopping"]
    return n_rows > _STOPS_EARLY_ABOVE if wanted == "auto" else bool(wanted)


def most_leaves(params: dict[str, Any], n_rows: int) -> int:
    """How many leaves a tree can have under these parameters."""
    by_depth = 2 ** min(params["max_depth"] or n_rows, n_rows.bit_length())
    return int(
        max(1, min(params["max_leaf_nodes"] or n_rows, by_depth, n_rows // params["min_samples_leaf"]))
    )


def _padded(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, np.zeros(STEP)])
