"""Measure whether neighbouring rows give each other away, as in a file stored in the order of collection."""

import numpy as np
import pandas as pd

from fsopt.data.correlation import percentile_ranks
from fsopt.data.dataset import Dataset
from fsopt.data.roles.statistics import demean, pair_correlation, sample_columns, target_matrix

N_BLOCKS = 5  # one for each fold; more would flatter a random walk
_MIN_DROP = 0.2  # in R², AUC or accuracy
_MIN_CLASS = 20  # rows; with fewer, the AUC could drop that far by chance
_MAX_ROWS, _STRETCH = 3000, 30  # a longer table is measured on stretches of consecutive rows
_MAX_CATEGORIES = 10  # a table sorted by a feature with more would look as if it had leaks


def cut_blocks(data: Dataset, count: int) -> np.ndarray:
    """Each row's block of consecutive rows. Each class is cut apart, and a group joins its first row."""
    position = pd.Series(np.arange(data.n_rows)).groupby(data.strata)
    blocks = position.cumcount() * count // position.transform("size")
    return (blocks if data.groups is None else blocks.groupby(data.groups).transform("first")).to_numpy()


def scores_by_split(data: Dataset) -> tuple[float, float] | None:
    """A quick model's scores on shuffled folds and on blocks, if the second is far lower; otherwise None."""
    steps = np.sign(np.diff(data.y))
    sorted_by_target = not data.n_classes and abs(steps.sum()) > 0.8 * np.count_nonzero(steps)
    few_levels = np.array([len(feature.categories) <= _MAX_CATEGORIES for feature in data.features])
    if sorted_by_target or not few_levels.any():
        return None
    if data.n_rows > _MAX_ROWS:
        starts = np.linspace(0, data.n_rows - _STRETCH, _MAX_ROWS // _STRETCH, dtype=int)
        data = data.rows((starts[:, None] + np.arange(_STRETCH)).ravel())
    if data.n_classes == 2 and np.bincount(data.y, minlength=2).min() < _MIN_CLASS:
        return None
    X, target = percentile_ranks(data.X[:, sample_columns(data, few_levels, 100)]), target_matrix(data)
    rows = np.argsort(data.strata, kind="stable")
    if not pair_correlation(demean(X, data.strata), rows[:-1], rows[1:]).any():
        return None  # the rows are in random order
    shuffled = np.random.default_rng(0).permutation(data.n_rows)
    # With twice as many blocks, a feature that the table is sorted by needs little extrapolation.
    blocks = cut_blocks(data, 2 * N_BLOCKS)
    if (low := _score(data, X, target, blocks % N_BLOCKS)) >= 1 - _MIN_DROP:
        return None
    high = _score(data, X, target, shuffled % N_BLOCKS)
    return (high, low) if high - low > _MIN_DROP else None


def _score(data: Dataset, X: np.ndarray, target: np.ndarray, folds: np.ndarray) -> float:
    """The out-of-fold score of extremely randomised trees: R² of the ranks, AUC or accuracy."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.metrics import r2_score, roc_auc_score

    predicted = np.zeros_like(target)
    for test in (folds == k for k in np.unique(folds)):
        model = ExtraTreesRegressor(20, min_samples_leaf=2, max_features=0.33, random_state=0)
        model.fit(X[~test], target[~test].squeeze())
        predicted[test] = model.predict(X[test]).reshape(test.sum(), -1)
    if not data.n_classes:
        return max(0, r2_score(target, predicted))
    if data.n_classes == 2:
        return max(0.5, roc_auc_score(target[:, 0], predicted[:, 0]))
    return float(target[np.arange(len(target)), predicted.argmax(axis=1)].sum() / target.sum())
