"""How strongly columns are associated, each alone, with the target or with one another."""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from fsopt.algorithms.filters.rankings import anova, category_codes
from fsopt.data.correlation import centered_ranks
from fsopt.data.dataset import Dataset

MAX_LEVELS = 10  # the most categories of a column that are used


def basis(column: np.ndarray, categorical: bool) -> np.ndarray:
    """Orthonormal columns that span the centred ranks, or the indicators of the commonest categories."""
    if categorical:
        block = (category_codes(column)[:, None] == np.arange(MAX_LEVELS)).astype(float)
    else:
        block = centered_ranks(column[:, None])
    return orth(block - block.mean(axis=0), rcond=1e-9)


def univariate_p_values(data: Dataset) -> list[float]:
    """For each column, the p-value that it is unrelated to the target: `anova` on ranks (Kruskal-Wallis).

    A group counts as one row. In time order the p-values are 1, as any two columns that drift look related.
    """
    if data.times is not None:
        return [1.0] * data.n_features
    if data.groups is not None:
        data = data.rows(np.unique(data.groups, return_index=True)[1])
    y = data.y if data.n_classes else centered_ranks(data.y[:, None])[:, 0]
    ranked = replace(data, X=np.where(data.categorical, data.X, centered_ranks(data.X)), y=y)
    return np.exp(-anova(ranked, np.random.default_rng(0)).clip(0)).tolist()
