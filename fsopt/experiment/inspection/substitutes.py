"""Substitutes: for each kept column, the dropped columns that could take its place.

A substitute passes two tests. It is strongly associated with the kept column, significantly so after a
Bonferroni correction. And swapped into a least-squares model of the target, it recovers most of what the kept
column contributed. Neighbouring channels of a spectrum all pass the first test, so there the second decides.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import betaincc, gammaln
from scipy.stats import hypergeom

from fsopt.algorithms.filters.rankings import category_codes, one_hot, quantile_codes, standardise
from fsopt.data.correlation import unit_ranks
from fsopt.data.dataset import Dataset
from fsopt.data.splits import sample_rows

_MIN_SIMILARITY = 0.8
_ALPHA = 0.001  # the family-wise error rate over all pairs of columns
_MAX_SUBSTITUTES = 8
_ROWS, _CELLS = (300, 2000), 3_000_000
_BINS = 20  # quantile bins, where a numeric column is treated as categories
_MAX_DESIGN = 300  # the most columns in the swap test's design matrix
_RECOVERED = 0.8  # the share of the kept column's contribution to R² that a substitute must recover
_NEGLIGIBLE = 0.005  # a smaller loss of R² always passes
_RIDGE = 1e-7  # added to the diagonal of a Gram matrix, which may be singular


def find_substitutes(
    data: Dataset, kept: np.ndarray, candidates: np.ndarray, rng: np.random.Generator
) -> dict[str, dict[str, float]]:
    """For each column in the mask `kept`, by name: its substitutes in `candidates`, and their similarity."""
    substitutes: dict[str, dict[str, float]] = {name: {} for name in data.columns(kept).names}
    if not candidates.any():
        return substitutes
    data = data.rows(sample_rows(data, int(np.clip(_CELLS // data.n_features, *_ROWS)), rng))
    selected, others = data.columns(kept), data.columns(candidates)
    for j, similarity in enumerate(_similarities(selected, others)):
        similar = (similarity >= _MIN_SIMILARITY).nonzero()[0]
        if len(similar := similar[np.argsort(-similarity[similar], kind="stable")][:_MAX_SUBSTITUTES]):
            for i in similar[(similarity[similar] == 1) | _swap_test(selected, j, others, similar)]:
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
    for j, column in enumerate(kept.X.T):
        column_ranks, model_df = unit_ranks(column[:, None]), np.ones(others.n_features)
        explained = np.square(column_ranks[:, 0] @ ranks, dtype=float)
        if (wanted := others.categorical | kept.categorical[j]).any():
            block = one_hot(_column(kept, j))[0] if kept.categorical[j] else column_ranks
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
    return np.asarray(hypergeom.sf(shared - 1, len(column), unusual, unusual))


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


def _swap_test(kept: Dataset, j: int, others: Dataset, candidates: np.ndarray) -> np.ndarray:
    """Whether each of the `candidates` recovers most of what the kept column `j` explains of the target."""
    limit = min(_MAX_DESIGN, kept.n_rows // 2)
    if kept.n_features > limit or len((encoded := one_hot(kept))[1]) > limit:
        return np.ones(len(candidates), bool)
    design, feature_of = standardise(encoded[0]), encoded[1]
    original = design[:, feature_of == j]
    blocks = [original, *(_replacement(_column(others, i), original) for i in candidates)]
    if not kept.categorical[j]:  # a column must act non-linearly to separate the middle of three classes
        blocks = [np.hstack([block, standardise(block**2)]) for block in blocks]
    targets = standardise(np.eye(kept.n_classes)[kept.y] if kept.n_classes else kept.y[:, None])

    # What a block adds to R² is what its residuals explain, given the other kept columns.
    stacked = np.hstack(blocks)
    residuals = stacked - _fitted_values(design[:, feature_of != j], stacked)
    parts = np.hsplit(residuals, np.cumsum([block.shape[1] for block in blocks[:-1]]))
    before, *after = (np.square(_fitted_values(part, targets)).mean() for part in parts)
    return before - np.array(after) <= max(_NEGLIGIBLE, (1 - _RECOVERED) * before)


def _replacement(other: Dataset, original: np.ndarray) -> np.ndarray:
    """One column, encoded. A number's binned means of `original` allow for a non-linear relation to it."""
    block = one_hot(other)[0]
    if not other.categorical[0]:
        bins = _level_codes(other.X[:, 0], is_category=False)[:, None] == np.arange(_BINS + 1)
        block = np.hstack([block, _fitted_values(bins.astype(float), original)])
    return standardise(block)


def _fitted_values(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """The least-squares fit of each column of `Y` to those of `X`."""
    return np.asarray(X @ np.linalg.solve(X.T @ X + _RIDGE * np.eye(X.shape[1]), X.T @ Y))


def _level_codes(column: np.ndarray, is_category: bool) -> np.ndarray:
    """Each row's category or quantile bin, counted from 0. Missing values form one level."""
    if is_category:
        return category_codes(column)
    return np.unique(quantile_codes(column, _BINS), return_inverse=True)[1]


def _column(data: Dataset, j: int) -> Dataset:
    return data.columns(np.arange(data.n_features) == j)
