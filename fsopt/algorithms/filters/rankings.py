"""Feature weights for the ranking filters. Higher is better, and -inf marks a useless feature.

Each function handles missing values, categorical features (one weight each), classification and regression.
"""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaincc, gammaln, xlogy
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from fsopt.data.dataset import Dataset

_MIN_CATEGORY_ROWS = 5  # categories with fewer rows than this are merged into one
_MAX_INDICATORS = 50  # one-hot columns per feature
_TREE_ROWS = 10_000
_BLOCK = 256  # features whose correlations are computed at a time


def variance(data: Dataset, rng: np.random.Generator, *, raw: bool = False) -> np.ndarray:
    """The variance, after scaling to [0, 1] unless `raw`; for categories, half the Gini impurity."""
    span = np.nan_to_num(np.fmax.reduce(data.X) - np.fmin.reduce(data.X))
    weights = (_centre(data.X) ** 2).mean(axis=0) / (1 if raw else np.where(span, span, 1) ** 2)
    for j in data.categorical.nonzero()[0]:
        weights[j] = (1 - ((np.bincount(category_codes(data.X[:, j], rare=0)) / data.n_rows) ** 2).sum()) / 2
    return _exclude_constant(weights, data)


def anova(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Minus the log p-value of a univariate test of each feature against the target.

    Numeric features without missing values rank as in the F test. Categorical features get a chi-squared test
    for classification, and an analysis of variance for regression.
    """
    X, known, targets = _centre(data.X), ~np.isnan(data.X), _target_matrix(data)
    rows = known.sum(axis=0)
    if data.classes is None:
        sum_squares = (targets**2).T @ known - (targets.T @ known) ** 2 / rows.clip(1)
        explained, dof = _safe_divide((targets.T @ X) ** 2, sum_squares)[0], np.ones(data.n_features)
    else:
        counts = targets.T @ known
        explained = _safe_divide((targets.T @ X) ** 2, counts).sum(axis=0)
        dof = (counts > 0).sum(axis=0) - 1.0
    chi2 = (rows - 1) * _safe_divide(explained, (X**2).sum(axis=0))
    for j in data.categorical.nonzero()[0]:
        levels = category_codes(data.X[:, j])
        if data.classes is None:
            between = (np.bincount(levels, targets[:, 0]) ** 2 / np.bincount(levels)).sum()
            chi2[j], dof[j] = between, levels.max()
        else:
            observed, expected, dof[j] = _contingency(levels, data.y)
            chi2[j] = _safe_divide((observed - expected) ** 2, expected).sum()
    return _exclude_constant(_neg_log_p(chi2, dof.clip(1)), data)


def mutual_info(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """The mutual information with the target in nats, with the Miller-Madow bias correction."""
    (columns, target), weights = discretise(data), np.empty(data.n_features)
    for j, levels in enumerate(columns):
        observed, expected, dof = _contingency(levels, target)
        weights[j] = (xlogy(observed, _safe_divide(observed, expected)).sum() - dof / 2) / data.n_rows
    return _exclude_constant(weights, data)


def discretise(data: Dataset, bins: int | None = None) -> tuple[Iterator[np.ndarray], np.ndarray]:
    """Each feature and the target as integer codes from 0. Missing values get a separate code.

    Numeric columns are cut into quantile bins. By default their number is the cube root of the row count.
    """
    bins = bins or int(np.clip(round(np.cbrt(data.n_rows)), 2, 32))
    pairs = zip(data.X.T, data.categorical, strict=True)
    columns = (category_codes(x) if is_category else quantile_codes(x, bins) for x, is_category in pairs)
    return columns, quantile_codes(data.y, bins) if data.classes is None else data.y


def l1(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """Each feature's mean absolute lasso coefficient along the path. Classes are fitted one-vs-rest."""
    X, feature_of = one_hot(data)
    X, targets = np.asfortranarray(standardise(X)), standardise(_target_matrix(data))
    weights = np.zeros(X.shape[1])
    for target in targets.T[: 1 if data.n_classes == 2 else None]:
        correlations = np.abs(target @ X) / data.n_rows
        if correlations.any():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # only order matters
                alphas = correlations.max() * np.geomspace(1, 0.01, 20)
                path = lasso_path(X, target, alphas=alphas, tol=1e-3, random_state=0)[1]
            weights += np.abs(path).mean(axis=1) + 1e-9 * correlations  # orders features that stay at 0
    return _exclude_constant(np.bincount(feature_of, weights, data.n_features), data)


def forest(data: Dataset, rng: np.random.Generator, *, trees: int = 200) -> np.ndarray:
    """Each feature's mean decrease in impurity in a random forest."""
    X, feature_of = one_hot(data)
    kind = RandomForestRegressor if data.classes is None else RandomForestClassifier
    n_rows = _TREE_ROWS if data.n_rows > _TREE_ROWS else None
    model = kind(trees, max_features="sqrt", max_samples=n_rows, random_state=int(rng.integers(2**32)))
    # Standardise, because trees work in float32 and treat values within 1e-7 of each other as equal.
    importances = model.fit(standardise(X), data.y).feature_importances_
    return _exclude_constant(np.bincount(feature_of, importances, data.n_features), data)


def cluster(data: Dataset, rng: np.random.Generator, *, correlation: float = 0.7) -> np.ndarray:
    """Leader clustering: the `anova` weight of each cluster's best feature, and -inf for the others.

    In order of weight, a feature joins a leader with which it has at least this correlation, or becomes one.
    """
    weights, X = anova(data, rng), data.X.copy()
    for j in data.categorical.nonzero()[0]:  # target encoding
        levels = category_codes(X[:, j])
        X[:, j] = (np.bincount(levels, data.y) / np.bincount(levels))[levels]
    order = np.argsort(-weights, kind="stable")
    Z = (standardise(X).T[order] / np.sqrt(data.n_rows)).astype(np.float32)
    is_leader = np.ones(data.n_features, dtype=bool)
    for start in range(0, data.n_features, _BLOCK):
        close = np.abs(Z[start : start + _BLOCK] @ Z[start:].T) >= correlation - 1e-5
        for i, row in enumerate(close):
            if is_leader[start + i]:
                is_leader[start + i + 1 :] &= ~row[i + 1 :]
    weights[order[~is_leader]] = -np.inf
    return weights


def _safe_divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / np.where(b > 0, b, np.inf)


def _neg_log_p(chi2: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Minus the log of the chi-squared survival function, by its asymptote where that would underflow."""
    a, x = dof / 2, chi2.clip(0) / 2
    tail = gammaincc(a, x)
    result, underflows = -np.log(tail.clip(1e-300)), tail < 1e-300
    a, x = a[underflows], x[underflows]
    result[underflows] = x - a * np.log(x) + np.log(x - a + 1) + gammaln(a)
    return result


def _exclude_constant(weights: np.ndarray, data: Dataset) -> np.ndarray:
    missing = np.isnan(data.X)
    varies = (np.fmax.reduce(data.X) > np.fmin.reduce(data.X)) | (missing.any(axis=0) & ~missing.all(axis=0))
    return np.where(varies, weights, -np.inf)


def _centre(X: np.ndarray) -> np.ndarray:
    """Each column minus its mean, with 0 for missing values."""
    known = ~np.isnan(X)
    X = np.where(known, X - np.fmin.reduce(X), 0)  # so that a constant column leaves no rounding error
    X -= known * _safe_divide(X.sum(axis=0), known.sum(axis=0))
    return X


def standardise(X: np.ndarray) -> np.ndarray:
    X = _centre(X)
    return _safe_divide(X, X.std(axis=0))


def _target_matrix(data: Dataset) -> np.ndarray:
    """The classes one-hot encoded, or a regression target as one standardised column."""
    return standardise(data.y[:, None]) if data.classes is None else np.eye(data.n_classes)[data.y]


def category_codes(column: np.ndarray, rare: int = _MIN_CATEGORY_ROWS) -> np.ndarray:
    """Categories as codes from 0, most frequent first. Missing is a category; rare ones are merged."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(-counts, kind="stable").argsort(), (counts >= rare).sum())[codes]


def quantile_codes(column: np.ndarray, bins: int) -> np.ndarray:
    """Quantile bin codes. Equal values share a bin, and up to `bins` distinct values get one each."""
    values, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(values) <= bins:
        return codes
    middles = counts.cumsum() - counts / 2
    return np.where(np.isnan(values), bins, middles * bins // len(column)).astype(np.intp)[codes]


def _contingency(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The contingency table, its expected counts under independence, and the degrees of freedom."""
    width = b.max() + 1
    observed = np.bincount(a * width + b, minlength=(a.max() + 1) * width).reshape(-1, width)
    rows, columns = observed.sum(axis=1), observed.sum(axis=0)
    dof = (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1)
    return observed, np.outer(rows, columns) / len(a), int(dof)


def one_hot(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The table with categories one-hot encoded, and the index of the feature behind each column."""
    numeric = (~data.categorical).nonzero()[0]
    columns, feature_of = [data.X[:, numeric]], [numeric]
    for j in data.categorical.nonzero()[0]:
        levels = np.minimum(category_codes(data.X[:, j]), _MAX_INDICATORS - 1)
        columns.append(levels[:, None] == np.arange(levels.max() + 1))
        feature_of.append(np.full(levels.max() + 1, j))
    return np.hstack(columns), np.concatenate(feature_of)
