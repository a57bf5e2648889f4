"""Recursive feature elimination: Guyon, Weston, Barnhill and Vapnik, Machine Learning 46, 2002."""

import warnings

import numpy as np
from pydantic import Field

from fsopt.algorithms.filters.ranked import FilterSettings, keep_first
from fsopt.learners.importances import importances
from fsopt.learners.recipe import make_recipe
from fsopt.learners.spec import Learner
from fsopt.scoring.problem import Problem, Selection

# The fallback for a learner that has neither coefficients nor feature importances.
_LINEAR = {
    "classification": {"class": "sklearn.svm.LinearSVC", "dual": False},
    "regression": {"class": "sklearn.linear_model.Ridge"},
}


class RfeSettings(FilterSettings):
    step: float = Field(0.1, gt=0)
    """The number of features to drop after each fit or, if below 1, the share of those that remain."""


def rfe(problem: Problem, settings: RfeSettings, rng: np.random.Generator) -> Selection:
    """Recursive feature elimination: refits, and drops the least important features (Guyon et al. 2002)."""
    data, keep, recipe = problem.data, problem.constraints.keep, settings.recipe(problem.data)
    remaining, dropped = np.ones_like(keep), list[int]()
    min_size = max(settings.size or 1, keep.sum(), problem.constraints.smallest)

    while True:
        with warnings.catch_warnings(action="ignore"):  # only the order matters
            weights = importances(recipe, data.columns(remaining))
        if weights is None:
            linear = Learner.model_validate(_LINEAR[data.task])
            recipe = make_recipe(linear, data, "standard", recipe.balanced)
            problem.notes.append(f"{settings.learner.label} has no weights, so rfe used a linear model's.")
            continue
        ascending = remaining.nonzero()[0][np.lexsort((weights, keep[remaining]))]
        step = max(1, int(settings.step * len(weights) if settings.step < 1 else settings.step))
        if len(weights) - step <= min_size:
            return keep_first(problem, settings, np.array([*dropped, *ascending][::-1]))
        dropped += ascending[:step].tolist()
        remaining[ascending[:step]] = False
