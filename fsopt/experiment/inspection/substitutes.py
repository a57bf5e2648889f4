"""Substitutes: for each kept column, the dropped columns that could take its place.

A substitute passes two tests. It is strongly associated with the kept column, significantly so after a
Bonferroni correction. And swapped into a least-squares model of the target, it recovers most of what the kept
column contributed. Neighbouring channels of a spectrum all pass the first test, so there the second decides.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.special import betaincc, betaln, gammaln

from fsopt.data.correlation import unit_ranks
from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows
from fsopt.experiment.inspection.utils import RIDGE, unit_columns

_MIN_SIMILARITY = 0.8
_ALPHA = 0.001  # the family-wise error rate over all pairs of columns
_MAX_SUBSTITUTES = 8
_ROWS, _CELLS = (300, 2000), 3_000_000
_KEPT_AT_ONCE = 200
_LEVELS = 50  # beyond this many, categories are merged, and numbers are cut into _BINS quantile bins
_BINS = 20
_MAX_DESIGN = 300  # the most columns in the swap test's design matrix
_RECOVERED = 0.8  # the share of the kept column's contribution to R² that a substitute must recover
_NEGLIGIBLE = 0.005  # a smaller loss of R² always passes


def find_substitutes(
    data: Dataset, kept: np.ndarray, candidates: np.ndarray, rng: np.random.Generator
) -> dict[str, dict[str, float]]:
    """For each column in the mask `kept`, by name: its substitutes in `candidates`, and their similarity."""
    substitutes: dict[str, dict[str, float]] = {name: {} for name in data.columns(kept).names}
    if not candidates.any():
        return substitutes
    data = data.rows(sample_rows(data, int(np.clip(_CELLS // data.n_features, *_ROWS)), rng))
    selected, others = data.columns(kept), data.columns(candidates)
    swaps = _SwapTest(selected)
    for j, similarity in enumerate(_similarities(selected, others)):
        similar = (similarity >= _MIN_SIMILARITY).nonzero()[0]
        for i in similar[np.argsort(-similarity[similar], kind="stable")][:_MAX_SUBSTITUTES]:
            if similarity[i] == 1 or swaps.passes(j, others.X[:, i], others.categorical[i]):
                substitutes[selected.names[j]][others.names[i]] = round(float(similarity[i]), 3)
    return substitutes


def _similarities(kept: Dataset, others: Dataset) -> Iterator[np.ndarray]:
    """For each kept column, the root of the adjusted R² with which each other column explains it.

    For two numeric columns that is about the absolute Spearman correlation. If either is categorical, it is
    the correlation ratio over the other column's levels. It is 0 where it is not significant.
    """
    n_rows, threshold = kept.n_rows, _ALPHA / (kept.n_features * others.n_features)
    ranks = unit_ranks(others.X)
    by_level = np.full(others.n_features, True) if kept.categorical.any() else others.categorical
    levels = _CorrelationRatio(others.columns(by_level))
    for start in range(0, kept.n_features, _KEPT_AT_ONCE):
        kept_ranks = unit_ranks(kept.X[:, start : start + _KEPT_AT_ONCE])
        for j, explained in enumerate(np.square(kept_ranks.T @ ranks, dtype=float), start):
            column, model_df = kept.X[:, j], np.ones(others.n_features)
            if levels.counts.size:
                block = _one_hot(column) if kept.categorical[j] else kept_ranks[:, [j - start]]
                wanted = others.categorical | kept.categorical[j]
                explained[wanted] = levels.explained(block)[wanted[by_level]]
                model_df[wanted] = (levels.counts[wanted[by_level]] - 1).clip(1)
            error_df = (n_rows - 1 - model_df).clip(1)
            similarity = np.sqrt((1 - (1 - explained) * (n_rows - 1) / error_df).clip(0, 1)).round(5)
            similar = (similarity >= _MIN_SIMILARITY).nonzero()[0]
            p_values = betaincc(model_df[similar] / 2, error_df[similar] / 2, explained[similar].clip(0, 1))
            p_values = np.maximum(p_values, _coincidence_p_values(column, explained[similar]))
            similarity[similar[p_values > threshold]] = 0
            yield similarity


def _coincidence_p_values(column: np.ndarray, explained: np.ndarray) -> np.ndarray:
    """The probability of so close a match by chance, where the F test is too lenient.

    Two sparse columns, such as counts of rare words, may leave their most frequent value in the same rows.
    Two short dense ones may happen to be in the same order.
    """
    unusual = len(column) - np.unique(column, return_counts=True)[1].max()
    if 2 * unusual > len(column):
        return np.full(len(explained), 2 * np.exp(-gammaln(len(column) + 1)))
    shared = np.ceil(unusual * explained.clip(0, 1).round(5))

    def log_binomial(total: int) -> np.ndarray:
        return np.asarray(-np.log(total + 1) - betaln(total - shared + 1, shared + 1))

    return np.asarray(np.exp(2 * log_binomial(unusual) - log_binomial(len(column))))


class _CorrelationRatio:
    """One-way analysis of variance, with each column of `data` in turn as the factor."""

    def __init__(self, data: Dataset) -> None:
        codes = list(map(_level_codes, data.X.T, data.categorical))
        self.counts = np.array([column.max() + 1 for column in codes], dtype=int)
        self._starts = self.counts.cumsum() - self.counts
        if codes:
            levels = (np.array(codes) + self._starts[:, None]).ravel()
            rows = np.tile(np.arange(data.n_rows), len(codes))
            self._members = sparse.csr_array((np.bincount(levels)[levels] ** -0.5, (levels, rows)))

    def explained(self, block: np.ndarray) -> np.ndarray:
        """For each column, the share of the block's variance that lies between its levels."""
        block = block - block.mean(axis=0, dtype=float)
        between = np.add.reduceat(np.square(self._members @ block).sum(axis=1), self._starts)
        return np.asarray(between / (np.square(block).sum() or 1))


class _SwapTest:
    """Compares least-squares fits of the target before and after one kept column is replaced."""

    def __init__(self, kept: Dataset) -> None:
        self._kept = kept
        self._targets = unit_columns(_one_hot(kept.y) if kept.n_classes else kept.y[:, None])

    @cached_property
    def _design(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The design matrix, the source of each of its columns, and its Gram matrix. None if too wide."""
        kept, limit = self._kept, min(_MAX_DESIGN, self._kept.n_rows // 2)
        if kept.n_features > limit:
            return None
        blocks = [_encode(column, kind) for column, kind in zip(kept.X.T, kept.categorical, strict=True)]
        if (design := np.hstack(blocks)).shape[1] > limit:
            return None
        return design, np.arange(len(blocks)).repeat([block.shape[1] for block in blocks]), design.T @ design

    def passes(self, j: int, other: np.ndarray, is_category: bool) -> bool:
        """Whether `other` recovers most of what the kept column `j` explains of the target."""
        if self._design is None:
            return True
        design, owners, gram = self._design
        original, replacement = design[:, owners == j], _encode(other, is_category)
        if not is_category:  # binned means allow for a non-linear relation to the kept column
            codes = _level_codes(other, is_category=False)
            means = np.array([np.bincount(codes, column) for column in original.T]) / np.bincount(codes)
            replacement = np.hstack([replacement, unit_columns(means[:, codes].T)])
        # Squared terms let either column act non-linearly, as it must to separate the middle of three
        # classes.
        squares = original[:, :0] if self._kept.categorical[j] else unit_columns(original**2)
        if squares.size and not is_category:
            replacement = np.hstack([replacement, unit_columns(replacement**2)])
        new = np.hstack([squares, replacement])
        cross_gram = design.T @ new
        gram = np.block([[gram, cross_gram], [cross_gram.T, new.T @ new]])
        Xty = np.vstack([design.T @ self._targets, new.T @ self._targets])
        owners = np.concatenate([owners, np.full(squares.shape[1], j), np.full(replacement.shape[1], -1)])

        def explained(used: np.ndarray) -> float:
            if not used.any():
                return 0
            factor = cho_factor(gram[np.ix_(used, used)] + RIDGE * np.eye(used.sum()))
            return float((Xty[used] * cho_solve(factor, Xty[used])).sum() / Xty.shape[1])

        before, without, after = map(explained, (owners >= 0, (owners >= 0) & (owners != j), owners != j))
        return before - after <= max(_NEGLIGIBLE, (1 - _RECOVERED) * (before - without))


def _level_codes(column: np.ndarray, is_category: bool) -> np.ndarray:
    """Each row's level, counted from 0. Missing values form one level."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(counts) <= _LEVELS:
        return codes
    if is_category:  # the rarest categories share the last level, unless there are four rows per category
        most = len(counts) if len(counts) <= len(column) // 4 else _LEVELS
        return np.asarray(np.argsort(-counts, kind="stable").argsort().clip(max=most - 1)[codes])
    bins = np.where(np.isnan(column), _BINS, ((counts.cumsum() - counts) * _BINS // len(column))[codes])
    return np.unique(bins, return_inverse=True)[1]


def _one_hot(column: np.ndarray) -> np.ndarray:
    """Indicator columns for the most frequent categories."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    return (codes[:, None] == np.argsort(-counts, kind="stable")[:_LEVELS]).astype(float)


def _encode(column: np.ndarray, is_category: bool) -> np.ndarray:
    return unit_columns(_one_hot(column) if is_category else column[:, None])
