"""Feature importances for a learner that has none, from an additive model and from boosted trees.

The additive model's importance is the loss from dropping a feature, so a feature that others can replace
gets little. The trees' is their gain, which also finds steps and interactions. Each model counts by how
well it predicts.
"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from fsopt.data.dataset import Dataset
from fsopt.learners.blend.params import useful_members
from fsopt.learners.boosting import Booster
from fsopt.learners.boosting.bins import Bins
from fsopt.learners.encoding import MIN_FOLD_CATEGORY_ROWS, fit_encoder
from fsopt.learners.fold import Fold
from fsopt.learners.linear.solvers import ridge_solver

_SEED = 0  # fixed, so that a search's seed changes its folds and not its ranking
_TREES = {"max_leaf_nodes": 12, "learning_rate": 0.15, "l2_regularization": 1.0}
_N_TREES, _N_TREES_PER_CLASS = 30, 10
_TREES_SHARE = 0.75  # of the rows, drawn anew at each step. The others show how well the trees predict
_MEMORY = 0.6  # the weight of the earlier steps in the trees' gains and in both scores; one fit is noisy
_MAX_CURVED = 200  # with more columns, the additive model is linear
_MAX_DECOMPOSED = 500  # with more rows and columns, an eigendecomposition takes too long
_PENALTIES = np.logspace(-7, 2, 28)  # per row


class DefaultImportances:
    """Called with ever smaller masks, as features are eliminated."""

    def __init__(self, data: Dataset) -> None:
        self._data, self._rng = data, np.random.default_rng(_SEED)
        self._weights = np.ones(data.n_rows) if data.weights is None else data.weights / data.weights.mean()
        self._targets = compress(data.y)[:, None] if data.classes is None else np.eye(data.n_classes)[data.y]
        encoder, self._X = fit_encoder(
            data.X, data.categorical, self._targets, self._weights, data.groups, MIN_FOLD_CATEGORY_ROWS
        )
        self._feature_of = encoder.feature_of
        # Rows that are scaled by the roots of their weights need no weights.
        self._roots = np.sqrt(self._weights)[:, None]
        Y = self._centred(self._targets[:, -1:] if data.n_classes == 2 else self._targets)
        self._Y = Y / (np.sqrt(np.square(Y).sum() / len(Y)) or 1)
        self._width = min(1, data.n_features / data.n_rows)
        correlations = self._centred(self._X.compressed).T @ self._Y
        self._univariate = self._by_feature(np.square(correlations).sum(axis=1), self._feature_of) ** 2
        self._gains, self._scores = np.zeros(data.n_features), np.zeros(2)

    def __call__(self, mask: np.ndarray) -> np.ndarray:
        columns = mask[self._feature_of]
        (gains, trees_r2), (losses, additive_r2) = self._boosted(columns), self._additive(columns)
        self._gains += (1 - _MEMORY) * (root_shares(gains) - self._gains)
        self._scores += (1 - _MEMORY) * (np.clip([trees_r2, additive_r2], 0, 1) - self._scores)
        # On a wide table the features that are left were chosen on these rows, so both scores mean little.
        weights = np.ones(2) if self._width == 1 else (self._scores + 0.03) ** 2
        importances = np.average([self._gains, root_shares(losses)], axis=0, weights=weights)
        # There, some noise fits any model, and what a feature tells by itself is the steadier guide.
        return np.asarray(importances + self._width / 2 * root_shares(self._univariate * mask))

    def _boosted(self, columns: np.ndarray) -> tuple[np.ndarray, float]:
        """Each feature's gain in trees on a random part of the rows, and their R² on the other rows."""
        data, rows = self._data, self._rng.permutation(self._data.n_rows)
        if "boosted" not in useful_members(data.n_rows, int(columns.sum())):
            return np.zeros(data.n_features), 0
        if data.groups is not None:  # the two parts then share one group at most
            rows = self._rng.permutation(data.groups.max() + 1)[data.groups].argsort(kind="stable")
        train, test = np.split(rows, [int(np.ceil(_TREES_SHARE * len(rows)))])
        kind = HistGradientBoostingRegressor if data.classes is None else HistGradientBoostingClassifier
        estimator = kind(
            max_iter=_N_TREES if data.n_classes <= 2 else _N_TREES_PER_CLASS,
            min_samples_leaf=int(np.clip(len(rows) // 30, 5, 20)),
            early_stopping=False,
            random_state=_SEED,
            **_TREES,
        )
        codes = self._X.binned.T[columns].take(rows, axis=1)
        codes = codes - codes // 2  # half as many bins are enough
        y = self._targets[:, 0] if data.classes is None else data.y
        X_train, X_test = np.split(codes.T, [len(train)])
        fold = Fold(X_train, y[train], X_test, data.classes, self._weights[train])
        bins = Bins(codes, len(train), np.zeros(len(codes), bool))
        fit = Booster(estimator, fold).fit(np.ones(len(codes), bool), bins=bins)
        targets, weights = self._targets[test], self._weights[test]
        errors = weights @ np.square(fit.outputs("probability").reshape(targets.shape) - targets)
        variance = weights @ np.square(targets - np.average(self._targets, axis=0, weights=self._weights))
        r2 = 1 - errors.sum() / (variance.sum() or 1)
        return self._by_feature(fit.importances, self._feature_of[columns]), r2

    def _additive(self, columns: np.ndarray) -> tuple[np.ndarray, float]:
        """Each feature's loss on being dropped from a ridge regression on smooth curves, and the fit's R²."""
        feature_of, n_rows = self._feature_of[columns], self._data.n_rows
        is_numeric = ~self._data.categorical[feature_of]
        compressed = self._X.compressed[:, columns]
        linear = self._centred(self._X.standardised[:, columns] if self._data.classes is None else compressed)
        if min(linear.shape) > _MAX_DECOMPOSED:
            coef, _ = ridge_solver(linear, self._Y, np.ones(n_rows))(n_rows * self._width**2 + 1)
            return self._by_feature(np.square(coef).sum(axis=1), feature_of), self._scores[0]
        basis, basis_of = linear, feature_of
        if len(feature_of) < min(n_rows, _MAX_CURVED):
            z, lines = compressed[:, is_numeric], linear[:, is_numeric]
            curves = [
                _without_line(self._centred(curve), lines) for curve in (np.cos(1.3 * z), np.sin(1.8 * z))
            ]
            basis = np.hstack([linear, *(0.7 * curve for curve in curves)])  # smaller, and so shrunk more
            basis_of = np.concatenate([feature_of, feature_of[is_numeric], feature_of[is_numeric]])
        # The wider the table, the higher the least penalty: its fit is mostly that of lucky noise.
        losses, r2, _ = self._drop_one(basis, basis_of, n_rows * _PENALTIES.clip(self._width**2))
        if 3 * len(feature_of) <= n_rows:
            # A penalty hides a signal in the small difference of two columns; least squares shows it.
            numbers = self._centred(self._X.standardised[:, columns])
            exact, exact_r2, noise = self._drop_one(numbers, feature_of, n_rows * _PENALTIES[:1])
            losses, r2 = np.maximum(losses, exact - 4 * np.log(1 + len(losses)) * noise), max(r2, exact_r2)
        return losses, r2

    def _drop_one(
        self, X: np.ndarray, feature_of: np.ndarray, penalties: np.ndarray
    ) -> tuple[np.ndarray, float, float]:
        """Ridge regression with the likeliest penalty: the features' losses, R² and the noise variance."""
        n_rows, Y = len(X), self._Y
        if X.shape[1] > n_rows:
            eigenvalues, U = np.linalg.eigh(X @ X.T)
            eigenvalues = eigenvalues.clip(1e-9)
            V = X.T @ U / np.sqrt(eigenvalues)
        else:
            eigenvalues, V = np.linalg.eigh(X.T @ X)
            eigenvalues = eigenvalues.clip(1e-9)
        projections = V.T @ (X.T @ Y) / np.sqrt(eigenvalues)[:, None]
        squares = np.square(projections).sum(axis=1)
        kept = eigenvalues / (eigenvalues + penalties[:, None])  # how much of each component the fit keeps
        residuals = (n_rows - kept @ squares).clip(1e-9)
        best = np.argmin(n_rows * np.log(residuals) - np.log1p(-kept).sum(axis=1))  # the marginal likelihood
        kept, penalty = kept[best], penalties[best]
        error = (n_rows - kept * (2 - kept) @ squares) / n_rows
        r2 = 1 - error / max(1 - (kept.sum() + 1) / n_rows, 1e-3) ** 2  # generalised cross-validation

        # Classes are weighted as in discriminant analysis, so that those already told apart count less.
        covariance = Y.T @ Y - (projections.T * kept) @ projections
        shrinkage = 0.05 * n_rows / len(covariance)
        variances, axes = np.linalg.eigh(covariance + shrinkage * np.eye(len(covariance)))
        whitening = axes / np.sqrt(variances)
        noise = (whitening.T @ covariance @ whitening).trace() / n_rows
        coef = V @ (projections * (kept / np.sqrt(eigenvalues))[:, None]) @ whitening
        degrees = np.square(V) @ kept  # of freedom, for each column
        column_losses = np.square(coef).sum(axis=1) * penalty / (1 - degrees).clip(1e-12)
        losses = self._by_feature(column_losses, feature_of)
        # A categorical feature's indicators are dropped together.
        for feature in np.unique(feature_of[self._data.categorical[feature_of]]):
            part = feature_of == feature
            precision = (np.eye(part.sum()) - (V[part] * kept) @ V[part].T) / penalty
            losses[feature] = (coef[part] * np.linalg.lstsq(precision, coef[part])[0]).sum()
        # Each of a feature's columns after the first has also fitted some noise.
        return (losses - noise * (self._by_feature(degrees, feature_of) - 1).clip(0)).clip(0), r2, noise

    def _centred(self, X: np.ndarray) -> np.ndarray:
        return np.asarray((X - self._weights @ X / len(X)) * self._roots)

    def _by_feature(self, values: np.ndarray, feature_of: np.ndarray) -> np.ndarray:
        return np.bincount(feature_of, values, self._data.n_features)


def root_shares(values: np.ndarray) -> np.ndarray:
    """The root of each value's share of their sum, so that one strong feature does not flatten the rest."""
    return np.asarray(np.sqrt(values / (values.sum() or 1)))


def compress(values: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
    """Values of the regression target `y` with its tails drawn in, so that a few rows do not decide."""
    y = values if y is None else y
    median = np.median(y)
    return np.asarray(np.arcsinh((values - median) / (3 * np.abs(y - median).mean() or 1)))


def _without_line(curves: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """What is left of each column of `curves` after regressing it on the same column of `lines`."""
    slopes = np.einsum("ij,ij->j", curves, lines) / np.einsum("ij,ij->j", lines, lines).clip(1e-9)
    return np.asarray(curves - slopes * lines)
