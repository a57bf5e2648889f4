"""Ridge and logistic regression on one matrix, as functions from a penalty to the coefficients."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fsopt.learners.linear.logistic import primal_solver

_JITTER = 1e-9  # times the trace: lets a singular Gram matrix be factorised

Solver = Callable[[float], tuple[np.ndarray, np.ndarray]]  # gives (columns, outputs) and the intercepts


def ridge_solver(X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Solver:
    """Ridge regression with an intercept, in the dual form if there are more columns than rows. Mutates X."""
    roots = np.sqrt(weights)[:, None].astype(X.dtype)
    X_mean, target_mean = (weights / weights.sum()).astype(X.dtype) @ X, weights @ targets / weights.sum()
    X -= X_mean
    X *= roots
    Y, is_dual = ((targets - target_mean) * roots).astype(X.dtype), X.shape[1] > len(X)
    gram, right_side = (X @ X.T, Y) if is_dual else (X.T @ X, X.T @ Y)
    solve_positive = lapack.get_lapack_funcs("posv", [gram])

    def solve(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        for factor in 10.0 ** np.arange(20):  # a very small penalty is lost in rounding
            penalised = _plus_diagonal(gram, factor * penalty)
            _, solution, failed = solve_positive(penalised, right_side, True, True)
            if not failed:
                break
        coef = X.T @ solution if is_dual else solution
        return coef, target_mean - X_mean @ coef

    return solve


def logistic_solver(X: np.ndarray, y: np.ndarray, n_classes: int, weights: np.ndarray) -> Solver:
    """Logistic regression with an L2 penalty. It is multinomial for more than two classes."""
    if X.shape[1] <= len(X):
        return primal_solver(X, y, n_classes, weights)
    # The coefficients lie in the span of the rows, so any columns with the same Gram matrix will do.
    gram = X @ X.T
    jittered = _plus_diagonal(gram, _JITTER * (gram.trace() or 1))
    factor, _ = lapack.dpotrf(jittered, lower=True, overwrite_a=True)
    solve_reduced = primal_solver(factor, y, n_classes, weights)

    def solve(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        coef, intercept = solve_reduced(penalty)
        return X.T @ solve_triangular(factor, coef, trans="T", lower=True, check_finite=False), intercept

    return solve


def _plus_diagonal(gram: np.ndarray, amount: float) -> np.ndarray:
    """A copy in the Fortran order that LAPACK can overwrite."""
    copy = gram.copy()
    copy.flat[:: len(gram) + 1] += amount
    return copy.T
