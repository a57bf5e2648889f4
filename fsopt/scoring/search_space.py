"""The hyperparameter search space. Each parameter is a gene: a number in [0, 1] searched with the mask."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from fsopt.learners.ranges import Range


def cap_neighbors(ranges: Mapping[str, Range], rows: int) -> dict[str, Range]:
    """The ranges, with `n_neighbors` capped at the number of training rows."""
    return {
        name: span.model_copy(update={"high": float(rows)})
        if name.endswith("n_neighbors") and span.low <= rows < span.high
        else span
        for name, span in ranges.items()
    }


def decode(ranges: Mapping[str, Range], genes: np.ndarray | None, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Map genes of shape (candidates, parameters) to parameter values. None means that none is tuned."""
    if genes is None:
        return {}
    return {name: span.decode(genes[:, i], sizes) for i, (name, span) in enumerate(ranges.items())}


def grid(n_genes: int) -> np.ndarray:
    """A regular grid of genes, centre first, so that equal scores and small budgets favour mild values."""
    levels = np.linspace(0, 1, {1: 9, 2: 7, 3: 4}.get(n_genes, 3))
    if n_genes > 4:  # too many for a full grid: vary one at a time
        return 0.5 + np.vstack([np.zeros(n_genes), np.eye(n_genes) / 3, -np.eye(n_genes) / 3])
    points = np.array(list(product(levels, repeat=n_genes)))
    return points[np.argsort(((points - 0.5) ** 2).sum(axis=1).round(9), kind="stable")]
