"""Recursive feature elimination: Guyon, Weston, Barnhill and Vapnik, Machine Learning 46, 2002."""

import warnings

import numpy as np
from pydantic import Field

from fsopt.algorithms.filters.ranked import FilterSettings, keep_first
from fsopt.learners.importances import importances
from fsopt.learners.recipe import Recipe, make_recipe
from fsopt.learners.spec import Learner
from fsopt.scoring.problem import Problem, Selection

# For a learner that gives the features no weights.
_LINEAR = {
    "classification": {"class": "sklearn.svm.LinearSVC", "dual": False},
    "regression": {"class": "sklearn.linear_model.Ridge"},
}


class RfeSettings(FilterSettings):
    step: float = Field(0.1, gt=0)
    """The features to drop after each fit: a number, or below 1 a share of those that are left."""


def rfe(problem: Problem, settings: RfeSettings, rng: np.random.Generator) -> Selection:
    """Fits the learner again and again, and drops the features of least weight (Guyon et al. 2002)."""
    data, keep, recipe = problem.data, problem.constraints.keep, settings.recipe(problem.data)
    left, dropped, fewest = np.ones_like(keep), list[int](), max(settings.size or 1, keep.sum())

    def weigh(recipe: Recipe) -> np.ndarray | None:
        with warnings.catch_warnings(action="ignore"):  # only the order matters
            return importances(recipe, data.columns(left))

    while True:
        if (weights := weigh(recipe)) is None:
            recipe = make_recipe(
                Learner.model_validate(_LINEAR[data.task]), data, "standard", recipe.balanced
            )
            problem.notes.append(f"{settings.learner.label} has no weights, so rfe used a linear model's.")
            continue
        worst_first = left.nonzero()[0][np.lexsort((weights, keep[left]))]
        step = max(1, int(settings.step * len(weights) if settings.step < 1 else settings.step))
        if len(weights) - step <= fewest:
            return keep_first(problem, settings, np.array([*dropped, *worst_first][::-1]))
        dropped += worst_first[:step].tolist()
        left[worst_first[:step]] = False
