"""Fast stand-ins for the blend's members, on one fold and any subset of its columns.

Predictions are (test rows, targets): a column for each class, or one for a quantity.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from fsopt.data.splits import systematic_sample
from fsopt.learners.blend import rules
from fsopt.learners.boosting import Booster
from fsopt.learners.fold import Fold
from fsopt.learners.linear import logistic
from fsopt.learners.recipe import MAX_CATEGORIES

STAGE = 10  # trees between the predictions that a boosted fit keeps
_CURVATURE = 1 / 8  # about p(1 - p): a logistic penalty, divided by it, shrinks least squares as much
_JITTER = 1e-9  # of the diagonal: lets a singular matrix of products be factorised
_LOWEST_EXPONENT = -20  # any lower, and the kernel's products turn subnormal and slow
_FARTHEST = 1e30  # standard deviations that a test row may lie out; single precision holds little more
_ABSENT = -1e3  # the logit of a class that the training rows lack


class Trees(NamedTuple):
    stages: np.ndarray  # the predictions after every STAGE trees, and after all
    importances: np.ndarray


class Members:
    """One fold, made ready for all three members."""

    def __init__(self, fold: Fold, seed: Any) -> None:
        self.weights = np.ones(len(fold.y_train))
        if fold.weights is not None:
            used = fold.weights > 0
            self.weights = fold.weights[used] / fold.weights[used].mean()
            fold = replace(fold, X_train=fold.X_train[used], y_train=fold.y_train[used], weights=self.weights)
        self.fold, self.seed, self.classifies = fold, seed, fold.classes is not None
        self.n_rows, self.n_columns = fold.X_train.shape
        self.codes = np.zeros(self.n_columns, bool) if fold.categorical is None else fold.categorical
        targets = as_targets(fold.y_train, fold.classes)
        self.prior = self.weights @ targets / self.n_rows  # the classes' shares, or the mean
        self.centred = targets - self.prior
        self.design, self.owners = self._design()
        if not (self.codes.any() or np.isnan(fold.X_train).any() or np.isnan(fold.X_test).any()):
            # Trees split the design just as well, so a wide table need not be held twice.
            self.fold = replace(fold, X_train=self.design[: self.n_rows], X_test=self.design[self.n_rows :])

    def _design(self) -> tuple[np.ndarray, np.ndarray]:
        """The training and then the test rows as standardised numbers and indicators; each one's column."""
        X, n_rows = np.concatenate([self.fold.X_train, self.fold.X_test]), self.n_rows
        numbers = X[:, ~self.codes]
        known = ~np.isnan(numbers)
        numbers[~known] = 0
        numbers -= known * (numbers[:n_rows].sum(axis=0) / known[:n_rows].sum(axis=0).clip(1))
        varies = np.ptp(np.where(known[:n_rows], numbers[:n_rows], 0), axis=0) > 0
        numbers /= np.where(varies, numbers[:n_rows].std(axis=0), np.inf)
        numbers.clip(-_FARTHEST, _FARTHEST, out=numbers)
        blocks, owners = [numbers], [(~self.codes).nonzero()[0]]
        for column in self.codes.nonzero()[0]:
            blocks.append(_indicators(np.nan_to_num(X[:, column], nan=-1), n_rows))
            owners.append(np.full(blocks[-1].shape[1], column))
        return np.concatenate(blocks, axis=1, dtype=np.float32), np.concatenate(owners)

    def columns(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of the design for these columns."""
        return self.design[:, mask[self.owners]], self.owners[mask[self.owners]]

    @cached_property
    def kernel_rows(self) -> np.ndarray:
        return systematic_sample(self.fold.y_train, rules.KERNEL_ROWS, self.seed)

    @cached_property
    def _booster(self) -> Booster:
        return Booster(rules.boosting(self.fold.X_train, self.codes, self.classifies, self.seed), self.fold)

    def boosted(self, mask: np.ndarray, trees: int, leaves: int) -> Trees:
        fit = self._booster.fit(mask, every=STAGE, max_iter=trees, max_leaf_nodes=leaves)
        return Trees(
            softmax(fit.stages, axis=2) if self.classifies else fit.stages[..., None], fit.importances
        )


class Linear:
    """Ridge or logistic regression on some columns, for any penalty."""

    def __init__(self, members: Members, mask: np.ndarray) -> None:
        self._members, self._mask = members, mask
        X, n_rows = self._centred()[0], members.n_rows
        # With more columns than rows, the same model is fitted on as many coordinates as there are rows.
        self._factor, self._scale = None, 1.0
        if X.shape[1] > n_rows:
            self._scale = X.shape[1] / n_rows
            products = X @ X[:n_rows].T / self._scale
            self._factor = _cholesky(products[:n_rows], _JITTER * (products[:n_rows].trace() or 1))
            X = np.concatenate([self._factor, _solve_lower(self._factor, products[n_rows:].T).T])
        self._train, self._test = X[:n_rows], X[n_rows:]

    def predict(self, penalty: float) -> np.ndarray:
        members, penalty = self._members, penalty / self._scale
        if not members.classifies:
            return self._test @ self._ridge(penalty)[0] + members.prior
        if self._logistic is None:  # the training rows have one class
            return np.tile(members.prior, (len(self._test), 1))
        return self._logistic(np.ones((1, self._train.shape[1]), bool), {"C": np.array([1 / penalty])})[0]

    def importances(self, penalty: float) -> np.ndarray:
        """For each of the fold's columns, how much the least-squares fit would lose without it."""
        members = self._members
        penalty /= self._scale * (_CURVATURE if members.classifies else 1)
        coefficients, factor = self._ridge(penalty)
        if self._factor is not None:  # on so few rows, all coefficients are about equally uncertain
            X, owners = self._centred()
            coefficients = X[: members.n_rows].T @ _solve_lower(self._factor, coefficients, trans="T")
            return np.bincount(owners, np.square(coefficients).sum(axis=1), members.n_columns)
        owners, inverse = members.owners[self._mask[members.owners]], lapack.dtrtri(factor, lower=True)[0]
        alone = np.square(coefficients).sum(axis=1) / np.square(inverse).sum(axis=0)
        losses = np.bincount(owners, alone, members.n_columns)
        explained = (coefficients * self._normal_equations[1]).sum()
        noise = (members.weights @ np.square(members.centred).sum(axis=1) - explained) / members.n_rows
        # A category's indicators go together, and each free one after the first has fitted some noise.
        for column in (self._mask & members.codes).nonzero()[0]:
            part, own = inverse[:, owners == column], coefficients[owners == column]
            covariance = part.T @ part
            free = len(covariance) - penalty * covariance.trace()
            loss = (own * np.linalg.lstsq(covariance, own)[0]).sum()
            losses[column] = max(0, loss - noise * max(0, free - 1))
        return losses

    def _centred(self) -> tuple[np.ndarray, np.ndarray]:
        members = self._members
        X, owners = members.columns(self._mask)
        X = (np.arcsinh(X) if members.classifies else X).astype(float)
        X -= members.weights @ X[: members.n_rows] / members.n_rows
        return X, owners

    @cached_property
    def _normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        roots = np.sqrt(self._members.weights)[:, None]
        X = self._train * roots
        return X.T @ X, X.T @ (self._members.centred * roots)

    def _ridge(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and the Cholesky factor that gave them."""
        products, sides = self._normal_equations
        factor = _cholesky(products, penalty)
        return lapack.dpotrs(factor, sides, lower=True)[0], factor

    @cached_property
    def _logistic(self) -> Any:
        fold = replace(self._members.fold, X_train=self._train, X_test=self._test, categorical=None)
        return logistic.predictor(LogisticRegression(), fold, "probability", ["C"])


class Kernel:
    """Kernel ridge regression on some columns, with the exact RBF kernel, for any penalty and gamma."""

    def __init__(self, members: Members, mask: np.ndarray) -> None:
        self._members, rows = members, members.kernel_rows
        X = members.columns(mask)[0]
        X = np.arcsinh(np.concatenate([X[rows], X[members.n_rows :]]))
        X -= X[: len(rows)].mean(axis=0)
        X /= np.sqrt(np.square(X[: len(rows)]).sum() / len(rows)) or 1
        squares, ones = np.square(X).sum(axis=1, keepdims=True), np.ones_like(X[:, :1])
        # Their product is minus the squared distances.
        self._left, self._right = (
            np.hstack([X, squares, ones]),
            np.hstack([2 * X, -ones, -squares])[: len(rows)],
        )
        self._unit = members.centred.std() or 1  # keeps any target within single precision
        self._sides = np.hstack([members.centred[rows] / self._unit, ones[: len(rows)]]).astype(np.float32)

    def predict(self, penalty: float, gamma: float) -> np.ndarray:
        """The least-squares fit. For classes, `linked` makes probabilities of it."""
        members, n_rows = self._members, len(self._right)
        kernel = self._left @ (self._right.T * np.float32(gamma))
        np.exp(np.maximum(kernel, _LOWEST_EXPONENT, out=kernel), out=kernel)
        known, new = kernel[:n_rows], kernel[n_rows:]
        known.flat[:: n_rows + 1] += penalty / members.weights[members.kernel_rows]
        _, solved, failed = lapack.sposv(known.T, self._sides, lower=True, overwrite_a=True)
        if failed:
            return np.tile(members.prior, (len(new), 1))
        intercept = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
        fit = new @ (solved[:, :-1] - solved[:, -1:] * intercept) + intercept
        return fit.astype(float) * self._unit + members.prior


def link_terms(fit: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(3, rows, classes): the logits are the sum of these, times a slope, a shift and 1."""
    shares = np.broadcast_to(shares, fit.shape)
    return np.stack([fit - shares, np.log(np.where(shares > 0, shares, 1)), np.where(shares > 0, 0, _ABSENT)])


def linked(fit: np.ndarray, shares: np.ndarray, slope: float, shift: float) -> np.ndarray:
    """Probabilities from a least-squares fit to the classes' indicators."""
    return np.asarray(softmax(np.tensordot([slope, shift, 1], link_terms(fit, shares), 1), axis=1))


def as_targets(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    return y[:, None] if classes is None else np.eye(len(classes))[y]


def _indicators(column: np.ndarray, n_train: int) -> np.ndarray:
    """One for each of the training rows' categories. If they are too many, the rarest share the last."""
    levels, counts = np.unique(column[:n_train], return_counts=True)
    if len(levels) < MAX_CATEGORIES:
        return np.asarray(column[:, None] == levels)
    common = column[:, None] == levels[np.argsort(counts, kind="stable")[1 - MAX_CATEGORIES :]]
    return np.column_stack([common, ~common.any(axis=1)])


def _cholesky(products: np.ndarray, penalty: float) -> np.ndarray:
    """The lower factor of the products with the penalty added to their diagonal."""
    penalised = products.copy()
    penalised.flat[:: len(products) + 1] += penalty
    return lapack.dpotrf(penalised.T, lower=True, overwrite_a=True)[0]


def _solve_lower(factor: np.ndarray, sides: np.ndarray, trans: str = "N") -> np.ndarray:
    return solve_triangular(factor, sides, trans=trans, lower=True, check_finite=False)
