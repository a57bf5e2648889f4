"""Weights of features, higher for better ones, without a learner. -inf marks a feature of no use at all.

Each function takes missing values, categorical features (one weight each) and either task.
"""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.special import gammaincc, gammaln, xlogy
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from fsopt.data.dataset import Dataset

_RARE = 5  # categories with fewer rows than this count as one
_MAX_INDICATORS = 50  # of one feature
_TREE_ROWS = 10_000
_BLOCK = 256  # features whose correlations are held at once


def variance(data: Dataset, rng: np.random.Generator, *, raw: bool = False) -> np.ndarray:
    """The variance once scaled to [0, 1], unless `raw`; for categories, half the Gini impurity."""
    span = np.nan_to_num(np.fmax.reduce(data.X) - np.fmin.reduce(data.X))
    weights = (_centred(data.X) ** 2).mean(axis=0) / (1 if raw else np.where(span, span, 1) ** 2)
    for j in data.categorical.nonzero()[0]:
        weights[j] = (1 - ((np.bincount(_levels(data.X[:, j], rare=0)) / data.n_rows) ** 2).sum()) / 2
    return _unless_constant(weights, data)


def anova(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """How significantly each feature alone goes with the target: minus the logarithm of its p-value.

    Complete numeric features come in the order of the F test. Categories are tested by chi-squared against
    classes, and by analysis of variance against numbers.
    """
    X, known, targets = _centred(data.X), ~np.isnan(data.X), _targets(data)
    rows = known.sum(axis=0)
    if data.classes is None:
        spread = (targets**2).T @ known - (targets.T @ known) ** 2 / rows.clip(1)
        explained, freedom = _ratio((targets.T @ X) ** 2, spread)[0], np.ones(data.n_features)
    else:
        counts = targets.T @ known
        explained, freedom = _ratio((targets.T @ X) ** 2, counts).sum(axis=0), (counts > 0).sum(axis=0) - 1.0
    chi2 = (rows - 1) * _ratio(explained, (X**2).sum(axis=0))
    for j in data.categorical.nonzero()[0]:
        levels = _levels(data.X[:, j])
        if data.classes is None:
            between = (np.bincount(levels, targets[:, 0]) ** 2 / np.bincount(levels)).sum()
            chi2[j], freedom[j] = between, levels.max()
        else:
            observed, expected, freedom[j] = _contingency(levels, data.y)
            chi2[j] = _ratio((observed - expected) ** 2, expected).sum()
    return _unless_constant(_surprise(chi2, freedom.clip(1)), data)


def mutual_info(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """The mutual information with the target in nats, less Miller and Madow's estimate of its bias."""
    (columns, target), weights = discretised(data), np.empty(data.n_features)
    for j, levels in enumerate(columns):
        observed, expected, freedom = _contingency(levels, target)
        weights[j] = (xlogy(observed, _ratio(observed, expected)).sum() - freedom / 2) / data.n_rows
    return _unless_constant(weights, data)


def discretised(data: Dataset, bins: int | None = None) -> tuple[Iterator[np.ndarray], np.ndarray]:
    """Each feature and the target as codes from 0. Missing is a value too.

    Numbers are cut into equally full bins, by default about the cube root of the row count of them.
    """
    bins = bins or int(np.clip(round(np.cbrt(data.n_rows)), 2, 32))
    columns = (_levels(x) if data.categorical[j] else _binned(x, bins) for j, x in enumerate(data.X.T))
    return columns, _binned(data.y, bins) if data.classes is None else data.y


def l1(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """The size of a feature's lasso coefficients, summed along the path; classes are fitted as indicators."""
    X, owners = _encoded(data)
    X, targets = np.asfortranarray(_standardised(X)), _standardised(_targets(data))
    weights = np.zeros(X.shape[1])
    for target in targets.T[: 1 if data.n_classes == 2 else None]:
        correlations = np.abs(target @ X) / data.n_rows
        if correlations.any():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # only the order matters
                alphas = correlations.max() * np.geomspace(1, 0.01, 20)
                path = lasso_path(X, target, alphas=alphas, tol=1e-3, random_state=0)[1]
            weights += np.abs(path).mean(axis=1) + 1e-9 * correlations  # which order those that never enter
    return _unless_constant(np.bincount(owners, weights, data.n_features), data)


def forest(data: Dataset, rng: np.random.Generator, *, trees: int = 200) -> np.ndarray:
    """The impurity that a feature's splits remove in a random forest."""
    X, owners = _encoded(data)
    model = (RandomForestRegressor if data.classes is None else RandomForestClassifier)(
        trees,
        max_features="sqrt",
        max_samples=_TREE_ROWS if data.n_rows > _TREE_ROWS else None,
        random_state=int(rng.integers(2**32)),
    )
    # Trees work in float32, and take values within 1e-7 of each other for equal.
    importances = model.fit(_standardised(X), data.y).feature_importances_
    return _unless_constant(np.bincount(owners, importances, data.n_features), data)


def cluster(data: Dataset, rng: np.random.Generator, *, correlation: float = 0.7) -> np.ndarray:
    """The `anova` weight of each cluster's leader, and -inf for the rest.

    From the best feature down, one joins a leader that it correlates with at least this much, or else leads.
    """
    weights, X = anova(data, rng), data.X.copy()
    for j in data.categorical.nonzero()[0]:  # a category stands in as the mean target of its rows
        levels = _levels(X[:, j])
        X[:, j] = (np.bincount(levels, data.y) / np.bincount(levels))[levels]
    order = np.argsort(-weights, kind="stable")
    Z = (_standardised(X).T[order] / np.sqrt(data.n_rows)).astype(np.float32)
    leads = np.ones(data.n_features, dtype=bool)
    for start in range(0, data.n_features, _BLOCK):
        close = np.abs(Z[start : start + _BLOCK] @ Z[start:].T) >= correlation - 1e-5
        for i, row in enumerate(close):
            if leads[start + i]:
                leads[start + i + 1 :] &= ~row[i + 1 :]
    weights[order[~leads]] = -np.inf
    return weights


def _ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / np.where(b > 0, b, np.inf)


def _surprise(chi2: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Minus the logarithm of the chi-squared tail, by its asymptote where the tail would underflow."""
    a, x = freedom / 2, chi2.clip(0) / 2
    tail = gammaincc(a, x)
    surprise, far = -np.log(tail.clip(1e-300)), tail < 1e-300
    a, x = a[far], x[far]
    surprise[far] = x - a * np.log(x) + np.log(x - a + 1) + gammaln(a)
    return surprise


def _unless_constant(weights: np.ndarray, data: Dataset) -> np.ndarray:
    gaps = np.isnan(data.X)
    varies = (np.fmax.reduce(data.X) > np.fmin.reduce(data.X)) | (gaps.any(axis=0) & ~gaps.all(axis=0))
    return np.where(varies, weights, -np.inf)


def _centred(X: np.ndarray) -> np.ndarray:
    """Each column less its mean, with 0 for what is missing."""
    known = ~np.isnan(X)
    X = np.where(known, X - np.fmin.reduce(X), 0)  # so that a constant column leaves no rounding error
    X -= known * _ratio(X.sum(axis=0), known.sum(axis=0))
    return X


def _standardised(X: np.ndarray) -> np.ndarray:
    X = _centred(X)
    return _ratio(X, X.std(axis=0))


def _targets(data: Dataset) -> np.ndarray:
    """An indicator column per class, or the standardised target as one column."""
    return _standardised(data.y[:, None]) if data.classes is None else np.eye(data.n_classes)[data.y]


def _levels(column: np.ndarray, rare: int = _RARE) -> np.ndarray:
    """Categories as codes from 0, the commonest first. Missing is one category, and the rare ones another."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(-counts, kind="stable").argsort(), (counts >= rare).sum())[codes]


def _binned(column: np.ndarray, bins: int) -> np.ndarray:
    """The code of each number's bin. Equal numbers share a bin, and few enough distinct ones get one each."""
    values, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(values) <= bins:
        return codes
    middles = counts.cumsum() - counts / 2
    return np.where(np.isnan(values), bins, middles * bins // len(column)).astype(np.intp)[codes]


def _contingency(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The counts of each pair of codes, the counts if they were independent, and the degrees of freedom."""
    width = b.max() + 1
    observed = np.bincount(a * width + b, minlength=(a.max() + 1) * width).reshape(-1, width)
    rows, columns = observed.sum(axis=1), observed.sum(axis=0)
    freedom = (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1)
    return observed, np.outer(rows, columns) / len(a), int(freedom)


def _encoded(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The table with indicator columns for categories, and the feature behind each column."""
    numeric = (~data.categorical).nonzero()[0]
    columns, owners = [data.X[:, numeric]], [numeric]
    for j in data.categorical.nonzero()[0]:
        levels = np.minimum(_levels(data.X[:, j]), _MAX_INDICATORS - 1)
        columns.append(levels[:, None] == np.arange(levels.max() + 1))
        owners.append(np.full(levels.max() + 1, j))
    return np.hstack(columns), np.concatenate(owners)
