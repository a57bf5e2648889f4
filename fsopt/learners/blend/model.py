"""The fitted blend: plain arrays, which predict with NumPy alone.

Each member predicts an array of shape (rows, outputs): a probability for each class, or one value of the
regression target on the scale that it was fitted on.
"""

from dataclasses import dataclass

import numpy as np

from fsopt.learners.encoding import Encoded

_CHUNK_CELLS = 1_000_000  # rows times trees or random features; a chunk stays in the processor's cache


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Ridge or logistic regression."""

    coef: np.ndarray  # (columns, outputs)
    intercept: np.ndarray
    compressed: bool  # whether it takes the compressed columns
    # For a logarithm, the columns' winsorising limits and their ranges in training. A cell at a limit is
    # moved on into that range, as the exponential would magnify its effect.
    bounds: np.ndarray | None

    def predict(self, X: Encoded) -> np.ndarray:
        columns = X.compressed if self.compressed else X.standardised
        if self.bounds is not None:
            lower_limit, upper_limit, lowest, highest = self.bounds
            is_wild = (columns <= lower_limit) | (columns >= upper_limit)
            columns = np.where(is_wild, columns.clip(lowest, highest), columns)
        return link(columns @ self.coef + self.intercept)


@dataclass(frozen=True, eq=False)
class KernelModel:
    """A linear model on random Fourier features, which approximate an RBF kernel (Rahimi and Recht 2007)."""

    frequencies: np.ndarray  # (columns, half the number of random features)
    coef: np.ndarray  # (random features, outputs)
    intercept: np.ndarray
    ceiling: float  # for a logarithm, the largest target in training; otherwise infinite

    def raw_predict(self, X: Encoded) -> np.ndarray:
        chunks = _row_chunks(X.compressed, len(self.coef))
        sums = [fourier_features(chunk, self.frequencies) @ self.coef for chunk in chunks]
        return np.minimum(np.concatenate(sums) + self.intercept, self.ceiling)

    def predict(self, X: Encoded) -> np.ndarray:
        return link(self.raw_predict(X))


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """Gradient-boosted trees. The arrays after `output` have the shape (trees, leaves).

    A tree starts with all rows in leaf 0. Each later leaf is split off from an earlier one, its parent.
    """

    baseline: np.ndarray  # (outputs,) the raw prediction before the first tree
    output: np.ndarray  # (trees,) the output that each tree adds to
    parent: np.ndarray  # -1 if the tree has no such leaf
    column: np.ndarray
    threshold: np.ndarray  # the last bin that goes left
    missing_goes_left: np.ndarray
    is_left: np.ndarray  # whether the new leaf is the left side of its split
    value: np.ndarray

    def predict(self, X: Encoded) -> np.ndarray:
        raw = [self._sum_of_trees(chunk) for chunk in _row_chunks(X.binned, len(self.output))]
        return link(np.concatenate(raw) + self.baseline)

    def _sum_of_trees(self, binned: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(binned.T)
        leaves = np.zeros((len(self.output), len(binned)), self.parent.dtype)
        for leaf in range(1, self.parent.shape[1]):
            bins, split = columns[self.column[:, leaf]], np.s_[:, leaf, None]
            goes_left = (bins <= self.threshold[split]) & ((bins > 0) | self.missing_goes_left[split])
            moves = (leaves == self.parent[split]) & (goes_left == self.is_left[split])
            leaves += moves * (leaf - leaves)
        values = np.take_along_axis(self.value, leaves, axis=1)
        return np.stack([values[self.output == k].sum(axis=0) for k in range(len(self.baseline))], axis=1)


Member = LinearModel | KernelModel | BoostedTrees


@dataclass(frozen=True, eq=False)
class TargetScale:
    """The scale that a regression target is fitted on: standardised, after a logarithm if it is skewed."""

    origin: float  # the logarithm is that of the distance from here. NaN if there is no logarithm
    mean: float
    std: float
    low: float  # the bounds of the standardised targets and predictions
    high: float
    largest: float  # of the standardised training targets
    floor: float  # the least prediction, in the target's units

    def transform(self, y: np.ndarray) -> np.ndarray:
        y = y if np.isnan(self.origin) else np.log(np.maximum(y - self.origin, np.finfo(float).tiny))
        return np.asarray(((y - self.mean) / self.std).clip(self.low, self.high))

    def inverse_transform(self, scaled: np.ndarray, smearing: float) -> np.ndarray:
        """`smearing` is Duan's factor, which turns the exponential of a mean logarithm into a mean."""
        y = scaled.clip(self.low, self.high) * self.std + self.mean
        return np.maximum(y if np.isnan(self.origin) else self.origin + smearing * np.exp(y), self.floor)


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of the members and of `prior`, the classes' shares or the mean of the target."""

    members: list[Member]
    weights: np.ndarray  # of the members. What they lack of 1 goes to the prior
    prior: np.ndarray
    target_scale: TargetScale | None  # None for classes
    smearing: float

    def predict(self, X: Encoded) -> np.ndarray:
        """The (rows, classes) probabilities, or the (rows,) regression predictions in the target's units."""
        mean = np.tile((1 - self.weights.sum()) * self.prior, (len(X.binned), 1)).clip(0)
        for member, weight in zip(self.members, self.weights, strict=True):
            mean += weight * member.predict(X)
        if self.target_scale is None:
            return np.asarray(mean / mean.sum(axis=1, keepdims=True))
        return self.target_scale.inverse_transform(mean[:, 0], self.smearing)


def link(raw: np.ndarray) -> np.ndarray:
    """Probabilities from a logit for each class, on the last axis. A regression's one output stays."""
    if raw.shape[-1] == 1:
        return raw
    by_class = np.moveaxis(raw, -1, 0).copy()  # NumPy is slow to reduce a short last axis
    odds = np.exp(by_class - by_class.max(axis=0))
    return np.moveaxis(odds / odds.sum(axis=0), 0, -1)


def fourier_features(X: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    angles, half = X @ frequencies, frequencies.shape[1]
    features = np.empty((len(X), 2 * half), np.float32)
    np.cos(angles, out=features[:, :half])
    np.sin(angles, out=features[:, half:])
    return features


def _row_chunks(X: np.ndarray, width: int) -> list[np.ndarray]:
    return np.array_split(X, 1 + len(X) * width // _CHUNK_CELLS)
