"""The default method: recursive feature elimination, with the size chosen by nested cross-validation."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from fsopt.algorithms.auto.duplicates import distinct_features
from fsopt.algorithms.auto.elimination import rank_features
from fsopt.algorithms.auto.size_scores import SizeScore, SizeScorer
from fsopt.algorithms.filters.rankings import anova
from fsopt.data.dataset import Dataset
from fsopt.learners.external.input_formats import input_tags
from fsopt.learners.fold import n_inner_folds
from fsopt.learners.introspection import walk_estimators
from fsopt.learners.recipe import Recipe
from fsopt.learners.spec import Learner
from fsopt.scoring.constraints import NestedSubsets
from fsopt.scoring.metrics import default_metric
from fsopt.scoring.pareto import Candidate
from fsopt.scoring.problem import NoCandidate, Problem, Selection
from fsopt.scoring.settings import InnerFolds, Settings, Tuning

_SLOW_ROWS, _FAST_ROWS = 3_000, 20_000  # that are searched; the second if the learner is compiled and scales
# Up to each size, the next size to score is this many times larger.
_GROWTH = ((40, 1.3), (200, 1.6), (np.inf, 2.5))


class AutoSettings(Settings):
    learner: Learner = Learner(name="blend")
    """The model that scores a subset."""
    tune: Tuning = True
    """true, or ranges for the learner's parameters."""
    inner_folds: InnerFolds | None = None  # type: ignore[assignment]  # `defaults_for` sets it
    """Folds of the training rows that the search scores on, or loo. Unset: 5, or 3 for over 600 rows."""
    parsimony: float | None = Field(None, ge=0)
    """How strongly a small subset is preferred, besides `wf`: the standard errors that all features cost."""
    steer: Literal["smooth", "metric"] | None = None
    """What chooses the size: smooth (the squared error) or metric. Unset: smooth for the default metric."""

    def defaults_for(self, data: Dataset) -> dict[str, Any]:
        is_default = self.metric in (None, default_metric(data))
        return {
            "inner_folds": self.inner_folds or n_inner_folds(data.n_rows),
            "steer": self.steer or ("smooth" if is_default else "metric"),
        }

    def proposals(self) -> int | None:
        return None  # it fits its plan to a small budget, and leaves most of a large one

    def search_rows(self, data: Dataset, recipe: Recipe) -> int:
        is_fast = recipe.kind.kernel is not None and recipe.kind.test_rows is None
        return self.max_rows or (_FAST_ROWS if is_fast else _SLOW_ROWS)


def auto(problem: Problem, settings: AutoSettings, rng: np.random.Generator) -> Selection:
    """Recursive feature elimination, and the smallest size that scores about as well as any."""
    if (validation := problem.validation) is None:
        raise NoCandidate("auto needs a learner")
    data, constraints, recipe = problem.data, problem.constraints, validation.recipe
    usable = _usable_features(problem, recipe, rng)
    # Each fold ranks the features on its own training rows, so no subset is scored on rows that chose it.
    tables = [data, *(data.rows(train) for train, _ in validation.splits)]
    rankings = [rank_features(table, recipe, constraints, usable) for table in tables]
    subsets = [constraints.nested_subsets(ranking) for ranking in rankings]

    scorer, path = SizeScorer(problem, validation, smooth=settings.steer == "smooth"), list[SizeScore]()
    sizes = _sizes_to_score(subsets[0].sizes, problem.remaining)
    for n_left, size in zip(range(len(sizes), 0, -1), sizes[::-1], strict=True):
        masks = np.array([_nearest_subset(each, size, data.n_features) for each in subsets])
        if scored := scorer(masks[0], masks[1:], max(1, problem.remaining / n_left)):
            path.insert(0, scored)
    if not path:
        raise NoCandidate("no allowed candidate was scored")

    unit = 1 if scorer.smooth else validation.metric.unit(data)
    best, error = _choose_size(path, problem, settings.parsimony, unit)
    if validation.tuner is not None:
        params, _ = validation.tuner(path[best].fold_masks, thorough=True, start=path[best].params)
        path[best] = path[best]._replace(params=params)
    front = [Candidate(each.mask, each.genes, each.score, each.params) for each in path]
    chosen = path[best]
    return Selection(chosen.mask, chosen.genes, {"standard_error": error}, chosen.params, front, rankings[0])


def _usable_features(problem: Problem, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """The mask of the features to rank. Any other would only take the credit from one that can be kept."""
    data, constraints = problem.data, problem.constraints
    allowed = constraints.additions(constraints.keep) | constraints.keep
    strength = anova(data, rng).astype(np.float32)  # rounded, so that exact duplicates tie
    names = np.array(data.names)
    by_name = names, np.strings.str_len(names)  # x2 before x10
    preferred = np.lexsort((*by_name, -strength, constraints.bundle_costs, ~constraints.keep, ~allowed))
    takes_counts = any(input_tags(part).positive_only for part in walk_estimators(recipe.estimator))
    distinct = distinct_features(data, preferred, rng, mirrored=not takes_counts)
    usable = constraints.complete_bundles(distinct & allowed) | constraints.keep
    return usable if usable.any() else constraints.complete_bundles(np.arange(len(usable)) == preferred[0])


def _sizes_to_score(allowed: np.ndarray, budget: float) -> np.ndarray:
    """A geometric series among the `allowed` sizes, with the first and the last, thinned to the budget."""
    series = [1]
    while series[-1] < allowed[-1]:
        growth = next(growth for limit, growth in _GROWTH if series[-1] <= limit)
        series.append(max(series[-1] + 1, int(series[-1] * growth)))
    sizes = np.unique(allowed[allowed.searchsorted(series).clip(max=len(allowed) - 1)])
    return np.asarray(sizes[np.linspace(len(sizes) - 1, 0, int(min(len(sizes), budget)), dtype=int)[::-1]])


def _nearest_subset(subsets: NestedSubsets, size: int, n_features: int) -> np.ndarray:
    nearest = np.abs(subsets.sizes - size).argmin()
    return np.asarray(subsets.masks(subsets.sizes[[nearest]], n_features)[0])


def _choose_size(
    path: list[SizeScore], problem: Problem, parsimony: float | None, unit: float
) -> tuple[int, float]:
    criteria = np.array([each.parts.mean() for each in path])
    masks = np.array([each.mask for each in path])
    return int(np.argmax(criteria - 0.02 * masks.mean(axis=1))), 0.0
