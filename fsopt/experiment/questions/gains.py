"""A quick order of the columns, from a few small boosted trees."""

from dataclasses import replace

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.learners.fold import Fold

_BINS = 63
_TREES = {"max_iter": 40, "max_leaf_nodes": 8, "learning_rate": 0.2, "l2_regularization": 1.0}
_LEAF_ROWS = (2, 20)  # the fewest rows in a leaf: a thirtieth of the table, within these limits
_MAX_CLASSES = 3  # the commonest, whose errors are fitted


def gains(data: Dataset, beyond: np.ndarray | None = None) -> np.ndarray:
    """What the trees gain from each column; with a mask, on the errors that its columns leave."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    from fsopt.learners.boosting import Booster

    def booster(fold: Fold) -> Booster:
        kind = HistGradientBoostingRegressor if fold.classes is None else HistGradientBoostingClassifier
        leaf = int(np.clip(data.n_rows // 30, *_LEAF_ROWS))
        return Booster(kind(**_TREES, max_bins=_BINS, min_samples_leaf=leaf, random_state=0), fold)

    X, everything = data.X.copy(), np.ones(data.n_features, bool)
    for j in data.categorical.nonzero()[0]:  # the kernel takes a limited number of categories
        codes, counts = np.unique(X[:, j], return_counts=True)
        X[np.isin(X[:, j], codes[np.argsort(-counts, kind="stable")[_BINS:]]), j] = np.nan
    y = (data.y - data.y.mean()) / (data.y.std() or 1) if data.classes is None else data.y
    fold = Fold(X, y, X[:0], data.classes, data.weights, data.categorical)
    if beyond is None:
        return booster(fold).fit(everything).importances
    fitted = booster(replace(fold, X_test=X)).fit(beyond).outputs("probability")
    if data.classes is None:
        errors = [y - fitted]
    else:
        common = np.argsort(-np.bincount(y), kind="stable")[: min(_MAX_CLASSES, data.n_classes - 1)]
        errors = [(y == k) - fitted[:, k] for k in common]
    fits = (booster(replace(fold, y_train=error, classes=None)).fit(everything) for error in errors)
    return np.asarray(np.sum([fit.importances for fit in fits], axis=0))
