"""The default method: recursive feature elimination, with the size chosen by nested cross-validation."""

from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy.stats import false_discovery_control

from fsopt.algorithms.auto.duplicates import distinct_features
from fsopt.algorithms.auto.elimination import rank_features
from fsopt.algorithms.auto.size_choice import choose_size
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
_FDR = 0.1  # at which features count as significant by themselves


class AutoSettings(Settings):
    learner: Learner = Learner(name="blend")
    """The model that scores a subset."""
    tune: Tuning = True
    """true, or ranges for the learner's parameters."""
    inner_folds: InnerFolds | None = None  # type: ignore[assignment]  # `defaults_for` sets it
    """Folds of the training rows that the search scores on, or loo. Unset: 5, or 3 for over 600 rows."""
    parsimony: float = Field(1.5, ge=0)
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
    log_p = -anova(data, rng)  # of a test of each feature by itself
    usable = _usable_features(problem, recipe, log_p, rng)
    # Each fold ranks the features on its own training rows, so no subset is scored on rows that chose it.
    tables = [data, *(data.rows(train) for train, _ in validation.splits)]
    rankings = [rank_features(table, constraints, usable, recipe) for table in tables]
    subsets = [constraints.nested_subsets(ranking) for ranking in rankings]

    scorer, path = SizeScorer(problem, validation, smooth=settings.steer == "smooth"), list[SizeScore]()
    sizes = _sizes_to_score(subsets[0].sizes, problem.remaining)
    for n_left, size in zip(range(len(sizes), 0, -1), sizes[::-1], strict=True):
        masks = np.array([_nearest_subset(each, size, data.n_features) for each in subsets])
        if scored := scorer(masks[0], masks[1:], max(1, problem.remaining / n_left)):
            path.insert(0, scored)
    if not path:
        raise NoCandidate("no allowed candidate was scored")

    unit = validation.metric.unit(data) if scorer.smooth else 1  # the objective takes the metric's units
    best, error = _best_size(path, problem, settings, unit, log_p)
    if validation.tuner is not None:
        params, _ = validation.tuner(path[best].fold_masks, thorough=True, start=path[best].params)
        path[best] = path[best]._replace(params=params)
    front = [Candidate(each.mask, each.genes, each.score, each.params) for each in path]
    chosen = path[best]
    return Selection(chosen.mask, chosen.genes, {"standard_error": error}, chosen.params, front, rankings[0])


def _usable_features(
    problem: Problem, recipe: Recipe, log_p: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The mask of the features to rank. Any other would only take the credit from one that can be kept."""
    data, constraints = problem.data, problem.constraints
    allowed = constraints.additions(constraints.keep) | constraints.keep
    log_p = log_p.astype(np.float32)  # rounded, so that exact duplicates tie
    names = np.array(data.names)
    by_name = names, np.strings.str_len(names)  # x2 before x10
    preferred = np.lexsort((*by_name, log_p, constraints.bundle_costs, ~constraints.keep, ~allowed))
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


def _best_size(
    path: list[SizeScore], problem: Problem, settings: AutoSettings, unit: float, log_p: np.ndarray
) -> tuple[int, float]:
    """The position of the size to keep, and the standard error of the best size's criterion."""
    count = min(len(each.parts) for each in path)
    parts, masks = np.array([each.parts[:count] for each in path]), np.array([each.mask for each in path])
    criteria = parts.mean(axis=1)
    # Repeated folds test the same rows again, so they do not narrow the error.
    deviations = (parts - criteria[:, None]) * np.sqrt(settings.inner_repeats) / count
    error = float(np.linalg.norm(deviations[criteria.argmax()]))
    shares = problem.constraints.cost(masks) / (problem.constraints.total_cost or 1)
    values = problem.objective(criteria * unit, masks) / unit - settings.parsimony * error * shares
    is_significant = false_discovery_control(np.exp(log_p.clip(max=0))) <= _FDR
    n_significant = min(int(is_significant.sum()), 2 * problem.data.n_rows)
    width = min(1, problem.n_features / problem.data.n_rows)
    return choose_size(masks.sum(axis=1), values, deviations, width, n_significant), error
