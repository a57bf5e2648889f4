"""Ranking filters: each gives every feature a weight, and `keep_top` decides how many to keep."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from fsopt.algorithms.filters import rankings
from fsopt.algorithms.filters.relieff import relieff as relieff_weights
from fsopt.algorithms.fixed_params import FixedParamsScorer, tune_best
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings

_MAX_SIZES = 64  # subset sizes that are compared on the inner folds
_MAX_LISTED = 100  # features whose weights go into the record


class FilterSettings(Settings):
    size: int | None = Field(None, ge=1)
    """The number of features to keep, within the constraints. Unset: the best size on the inner folds."""


def keep_top(problem: Problem, settings: FilterSettings, weights: np.ndarray) -> Selection:
    """Select the features of highest weight. Those at -inf are used only to reach a required size."""
    constraints, names = problem.constraints, problem.data.names
    order = np.lexsort((-weights, ~constraints.keep))
    listed = {names[j]: float(weights[j]) for j in order[:_MAX_LISTED] if np.isfinite(weights[j])}
    nested = constraints.nested_subsets(order)
    is_useful = constraints.complete_bundles(np.isfinite(weights)) | constraints.keep
    n_useful = np.count_nonzero(is_useful[nested.order])
    sizes = nested.sizes[: max(1, np.count_nonzero(nested.sizes <= (settings.size or n_useful)))]
    if settings.size or problem.exhausted:
        (mask,) = nested.masks(sizes[-1:], problem.n_features)
        return Selection(mask, details={"weights": listed}, order=order)
    scorer = FixedParamsScorer(problem)
    masks = nested.masks(_thin_sizes(sizes, int(min(_MAX_SIZES, scorer.remaining))), problem.n_features)
    if scorer.retune(masks[scorer.evaluate(masks).argmax()]):
        scorer.evaluate(masks)
    return replace(tune_best(problem, weights=listed), order=order)


def keep_first(problem: Problem, settings: FilterSettings, order: np.ndarray) -> Selection:
    """As `keep_top`, for a filter that gives only an order. The recorded weights count down to 1."""
    weights = np.full(problem.n_features, -np.inf)
    weights[order] = np.arange(len(order), 0, -1)
    return keep_top(problem, settings, weights)


def _thin_sizes(sizes: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the sizes: all of them if possible, or else geometrically spaced."""
    if len(sizes) <= count:
        return sizes
    return sizes[np.unique(np.geomspace(len(sizes), 1, count).round().astype(int)) - 1]


def variance(problem: Problem, settings: FilterSettings, rng: np.random.Generator) -> Selection:
    """Ranks by variance, after scaling to [0, 1] unless `scale` is none. It does not use the target."""
    return keep_top(problem, settings, rankings.variance(problem.data, rng, raw=settings.scale == "none"))


def anova(problem: Problem, settings: FilterSettings, rng: np.random.Generator) -> Selection:
    """Ranks by a univariate F test, or by a chi-squared test for categorical features."""
    return keep_top(problem, settings, rankings.anova(problem.data, rng))


def mutual_info(problem: Problem, settings: FilterSettings, rng: np.random.Generator) -> Selection:
    """Ranks by the mutual information between each feature and the target."""
    return keep_top(problem, settings, rankings.mutual_info(problem.data, rng))


def l1(problem: Problem, settings: FilterSettings, rng: np.random.Generator) -> Selection:
    """Ranks by the size of the lasso (L1-penalised) coefficients along the regularisation path."""
    return keep_top(problem, settings, rankings.l1(problem.data, rng))


class ReliefSettings(FilterSettings):
    neighbors: int = Field(10, ge=1, le=1000)
    """The number of nearest hits, and of nearest misses from each other class."""
    samples: int | None = Field(None, ge=1)
    """The number of rows that are sampled to estimate the weights. Unset: all."""


def relieff(problem: Problem, settings: ReliefSettings, rng: np.random.Generator) -> Selection:
    """Ranks by ReliefF (Kononenko 1994), which also detects interactions between features."""
    weights = relieff_weights(problem.data, rng, neighbors=settings.neighbors, samples=settings.samples)
    return keep_top(problem, settings, weights)


class ClusterSettings(FilterSettings):
    correlation: float = Field(0.7, gt=0, le=1)
    """A feature joins the cluster of a better one if their absolute correlation is at least this."""


def cluster(problem: Problem, settings: ClusterSettings, rng: np.random.Generator) -> Selection:
    """Keeps one feature from each cluster of correlated features: the best according to `anova`."""
    weights = rankings.cluster(problem.data, rng, correlation=settings.correlation)
    size = settings.size and min(settings.size, max(1, int(np.isfinite(weights).sum())))
    return keep_top(problem, settings.model_copy(update={"size": size}), weights)


class ForestSettings(FilterSettings):
    trees: int = Field(200, ge=1, le=10_000)
    """The number of trees in the forest."""


def forest(problem: Problem, settings: ForestSettings, rng: np.random.Generator) -> Selection:
    """Ranks by a random forest's impurity-based feature importances."""
    return keep_top(problem, settings, rankings.forest(problem.data, rng, trees=settings.trees))
