"""Recursive feature elimination, which ranks the features by how long they last."""

from collections.abc import Callable

import numpy as np

from fsopt.algorithms.auto.importances import DefaultImportances, root_shares
from fsopt.data.dataset import Dataset
from fsopt.learners.importances import importances
from fsopt.learners.recipe import Recipe
from fsopt.scoring.constraints import Constraints

# Up to each size, a step divides the number of features by this much.
_STEPS = ((60, 1.15), (300, 1.5), (np.inf, 2.0))

Importances = Callable[[np.ndarray], np.ndarray]  # from a mask to a number for each feature


def rank_features(
    data: Dataset, constraints: Constraints, usable: np.ndarray, recipe: Recipe | None = None
) -> np.ndarray:
    """The `usable` features, the best first. Those of `keep` lead, and a bundle's follow each other."""
    features = usable.nonzero()[0]
    if data.weights is not None:
        data = data.rows(data.weights.nonzero()[0])
    data, constraints = data.columns(usable), constraints.restrict_to(usable)
    heads = constraints.follow_heads(np.arange(data.n_features))
    names = np.argsort(np.argsort(data.names))[heads]  # they break ties, so that the columns' order does not
    # A feature takes up its share of the cost, and of the count.
    share = constraints.bundle_costs / (constraints.total_cost or 1) + constraints.bundle_sizes / len(heads)
    measure = (recipe and _learner_importances(recipe, data)) or DefaultImportances(data)
    mask, order = np.ones(data.n_features, bool), np.arange(data.n_features)
    while np.count_nonzero(mask & constraints.is_head & ~constraints.keep) > 1:
        size = int(mask.sum())
        merit = np.bincount(heads, np.square(measure(mask)))[heads] / share
        order[:size] = np.lexsort((names, -merit, ~constraints.keep, ~mask))[:size]
        size = min(size - 1, int(size / next(step for limit, step in _STEPS if size <= limit)))
        eliminated = np.isin(np.arange(len(mask)), order[max(1, size) :])
        mask &= ~constraints.complete_bundles(eliminated) | constraints.keep
    return features[order[np.argsort(~constraints.keep[order], kind="stable")]]


def _learner_importances(recipe: Recipe, data: Dataset) -> Importances | None:
    """The learner's importances or coefficients, averaged with those of the steps before; None without."""
    average = np.zeros(data.n_features)

    def fit(mask: np.ndarray) -> np.ndarray | None:
        try:
            return importances(recipe, data.columns(mask))
        except Exception:  # an external estimator may raise anything; scoring it will report that
            return None

    def measure(mask: np.ndarray) -> np.ndarray:
        if (found := first if mask.all() else fit(mask)) is not None:
            average[mask] = average[mask] / 2 + root_shares(found.clip(0))
        return average

    first = fit(np.ones(data.n_features, bool)) if recipe.kind.has_importances else None
    return None if first is None else measure
