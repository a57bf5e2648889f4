"""Gain-based feature importance from a small gradient-boosting model, to order columns quickly."""

from dataclasses import replace

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.learners.fold import Fold

_BINS = 63
_TREES = {"max_iter": 40, "max_leaf_nodes": 8, "learning_rate": 0.2, "l2_regularization": 1.0}
_LEAF_ROWS = (2, 20)  # limits on `min_samples_leaf`, which is a thirtieth of the rows
_MAX_CLASSES = 3  # residuals are fitted for only this many of the largest classes


def gain_importances(data: Dataset, given: np.ndarray | None = None) -> np.ndarray:
    """Each column's total split gain: on the target, or on the residuals of a model of the mask `given`."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    from fsopt.learners.boosting import Booster

    def booster(fold: Fold) -> Booster:
        estimator = HistGradientBoostingRegressor if fold.classes is None else HistGradientBoostingClassifier
        leaf = int(np.clip(data.n_rows // 30, *_LEAF_ROWS))
        return Booster(estimator(**_TREES, max_bins=_BINS, min_samples_leaf=leaf, random_state=0), fold)

    X, all_columns = data.X.copy(), np.ones(data.n_features, bool)
    for j in data.categorical.nonzero()[0]:  # the compiled learner takes a limited number of categories
        codes, counts = np.unique(X[:, j], return_counts=True)
        X[np.isin(X[:, j], codes[np.argsort(-counts, kind="stable")[_BINS:]]), j] = np.nan
    y = (data.y - data.y.mean()) / (data.y.std() or 1) if data.classes is None else data.y
    fold = Fold(X, y, X[:0], data.classes, data.weights, data.categorical)
    if given is None:
        return booster(fold).fit(all_columns).importances
    fitted = booster(replace(fold, X_test=X)).fit(given).outputs("probability")
    if data.classes is None:
        residuals = [y - fitted]
    else:
        common = np.argsort(-np.bincount(y), kind="stable")[: min(_MAX_CLASSES, data.n_classes - 1)]
        residuals = [(y == k) - fitted[:, k] for k in common]
    fits = (booster(replace(fold, y_train=residual, classes=None)).fit(all_columns) for residual in residuals)
    return np.asarray(np.sum([fit.importances for fit in fits], axis=0))
