"""Orders features by a Gaussian process's evidence: how probable the target is, given a subset.

The evidence (Rasmussen and Williams 2006, section 5.4.1) is smooth where cross-validated accuracy is a noisy
step function, and it sees interactions and redundancy. Classes are fitted as indicator columns.
"""

from math import ceil, inf

import numpy as np
from scipy.linalg import lapack

from fsopt.data.dataset import Dataset
from fsopt.scoring.settings import Settings

_BLOCK_ROWS = 1000  # longer tables are cut into independent blocks, so that time grows with the rows
_SHORTLIST = 64  # wider tables are first halved down to this many features
_MIN_NOISE = 0.01  # keeps a float32 Cholesky factor sound


def order_by_evidence(data: Dataset, keep: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The features' positions, such that each prefix is a good subset of its size. Those of `keep` lead."""
    process = _Process(data, rng)
    alive, dropped = np.arange(data.n_features), []
    log_weights = np.full(data.n_features, np.log(0.5 / data.n_features))
    while True:
        wide = len(alive) > _SHORTLIST
        log_weights[alive] = process.relevance(alive, log_weights[alive], steps=4 if wide else 8)
        alive = alive[np.lexsort((-log_weights[alive], ~keep[alive]))]
        if not wide:
            break
        alive, rest = np.split(alive, [max(_SHORTLIST, len(alive) // 2)])
        dropped.append(rest)
    width, noise = 0.5, 0.2
    while len(alive) > max(1, keep.sum()):
        moves = [(1, 1), (1.6, 1), (1 / 1.6, 1), (1, 1.6), (1, 1 / 1.6)]
        nearby = [(width * a, max(_MIN_NOISE, noise * b)) for a, b in moves]
        width, noise = nearby[np.argmax([process.evidence(alive, *pair) for pair in nearby])]
        # Only the less relevant features stand to go, which halves the work and tempers overfitting.
        suspects = np.arange(max(keep.sum(), len(alive) - max(6, len(alive) // 2)), len(alive))[::-1]
        without = np.array([process.evidence(np.delete(alive, i), width, noise) for i in suspects])
        going = suspects[np.argsort(-without, kind="stable")[: max(1, int(0.15 * len(alive)))]]
        dropped.append(alive[going[::-1]])
        alive = np.delete(alive, going)
    return np.concatenate([alive, *dropped[::-1]])


class _Process:
    """Regression with the kernel `exp(-sum(weight * difference**2))`; the signal's variance is fitted out."""

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        rows = rng.permutation(data.n_rows)
        X, _, self._owners = Settings().recipe(data).prepare(data, rows, rows[:1])
        Y = data.y[rows, None] if data.n_classes <= 2 else data.y[rows, None] == np.unique(data.y)
        Y = Y - Y.mean(axis=0)
        Y /= Y.std() or 1
        parts = ceil(data.n_rows / _BLOCK_ROWS)
        self._blocks = list(zip(*(np.array_split(A.astype(np.float32), parts) for A in (X, Y)), strict=True))
        self._n_features, self._log_noise = data.n_features, np.log(0.3)

    def evidence(self, features: np.ndarray, width: float, noise: float) -> float:
        """Twice the log evidence per target column, less a constant, with the weight `width` shared out."""
        columns, total = np.isin(self._owners, features), 0.0
        for X, Y in self._blocks:
            factor, failed = _cholesky(_kernel(X[:, columns], np.float32(width / len(features))), noise)
            if failed:
                return -inf
            misfit = float((lapack.spotrs(factor, Y, lower=True)[0] * Y).sum()) + 1e-12
            total -= len(Y) * np.log(misfit) + 2 * np.log(factor.diagonal()).sum(dtype=float)
        return total

    def relevance(self, features: np.ndarray, log_weights: np.ndarray, steps: int) -> np.ndarray:
        """A log weight per feature, after a few steps up the evidence: automatic relevance determination."""
        columns = np.isin(self._owners, features)
        position = np.empty(self._n_features, np.intp)
        position[features] = np.arange(len(features))
        owners, power = position[self._owners[columns]], np.zeros(2)
        for step in range(1, steps + 1):
            weights, noise = np.exp(log_weights), np.exp(self._log_noise)
            slopes = [_slopes(X[:, columns], Y, weights[owners], noise) for X, Y in self._blocks]
            by_weight = weights * np.bincount(owners, sum(slope for slope, _ in slopes), len(features))
            by_noise = noise * sum(slope for _, slope in slopes)
            # RMSprop, with one scale for all weights, so that a feature of little effect moves little.
            power = 0.8 * power + 0.2 * np.array([(by_weight**2).mean(), by_noise**2])
            scale = np.sqrt(power / (1 - 0.8**step) + 1e-12)
            log_weights = log_weights + 0.3 * (by_weight / scale[0]).clip(-2, 2)
            self._log_noise = np.clip(self._log_noise + 0.3 * by_noise / scale[1], np.log(_MIN_NOISE), 2.3)
        return log_weights


def _kernel(X: np.ndarray, weights: np.ndarray | np.float32) -> np.ndarray:
    Z = X * np.sqrt(2 * weights, dtype=np.float32)
    K = Z @ Z.T
    halves = K.diagonal() / 2
    K -= halves
    K -= halves[:, None]
    return np.exp(K.clip(-20, 0, out=K), out=K)  # any smaller, and products turn subnormal and slow


def _cholesky(K: np.ndarray, noise: float) -> tuple[np.ndarray, int]:
    """The lower factor of `K + noise * I`, written over K, and whether that failed."""
    K.flat[:: len(K) + 1] += noise
    return lapack.spotrf(K.T, lower=True, overwrite_a=True)


def _slopes(X: np.ndarray, Y: np.ndarray, weights: np.ndarray, noise: float) -> tuple[np.ndarray, float]:
    """The evidence's derivatives by each column's weight, and by the noise (equation 5.9)."""
    K = _kernel(X, weights)
    factor, failed = _cholesky(K.copy(), noise)
    if failed:
        return np.zeros(len(weights)), 0.0
    lower = lapack.spotri(factor, lower=True, overwrite_c=True)[0]
    inverse = lower + np.tril(lower, -1).T
    alpha = inverse @ Y
    W = alpha @ alpha.T * (len(Y) / (float((alpha * Y).sum()) + 1e-12)) - inverse
    by_noise = float(np.trace(W))
    W *= K
    return 2 * (((W @ X) * X).sum(axis=0) - W.sum(axis=1) @ X**2), by_noise
