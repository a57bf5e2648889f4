"""The filters: each ranks the features, and `keep_top` decides how many stay."""

import numpy as np
from pydantic import Field

from fsopt.algorithms.filters import rankings
from fsopt.algorithms.filters.relieff import relieff as relieff_weights
from fsopt.algorithms.scan import Scan, tuned_best
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import QuickSettings

_MAX_SIZES = 64  # tried on the inner folds
_MAX_LISTED = 100  # features whose weights go into the record


class FilterSettings(QuickSettings):
    size: int | None = Field(None, ge=1)
    """How many features to keep, as far as the constraints allow. Unset: the best on the inner folds."""


def keep_top(problem: Problem, settings: FilterSettings, weights: np.ndarray) -> Selection:
    """The features of the highest weights. Those at -inf come in only if a size demands it."""
    constraints, names = problem.constraints, problem.data.names
    order = np.lexsort((-weights, ~constraints.keep))
    listed = {names[j]: float(weights[j]) for j in order[:_MAX_LISTED] if np.isfinite(weights[j])}
    ladder = constraints.along(order)
    useful = np.count_nonzero((constraints.whole(np.isfinite(weights)) | constraints.keep)[ladder.order])
    sizes = ladder.sizes[: max(1, np.count_nonzero(ladder.sizes <= (settings.size or useful)))]
    if settings.size or problem.exhausted:
        return Selection(ladder.masks(sizes[-1:], problem.n_features)[0], details={"weights": listed})
    scan = Scan(problem)
    masks = ladder.masks(_spread(sizes, int(min(_MAX_SIZES, scan.remaining))), problem.n_features)
    if scan.retune(masks[scan.evaluate(masks).argmax()]):
        scan.evaluate(masks)
    return tuned_best(problem, weights=listed)


def keep_first(problem: Problem, settings: FilterSettings, order: np.ndarray) -> Selection:
    """As `keep_top`, for a filter that gives an order. Weights then count down to 1."""
    weights = np.full(problem.n_features, -np.inf)
    weights[order] = np.arange(len(order), 0, -1)
    return keep_top(problem, settings, weights)


def _spread(sizes: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the sizes: every one if they fit, else further apart as they grow."""
    if len(sizes) <= count:
        return sizes
    return sizes[np.unique(np.geomspace(len(sizes), 1, count).round().astype(int)) - 1]


def variance(problem: Problem, settings: FilterSettings, rng: np.random.Generator) -> Selection:
    """Ranks by variance, after scaling to [0, 1] unless `scale` is none. It never looks at the target."""
    return keep_top(problem, settings, rankings.variance(problem.data, rng, raw=settings.scale == "none"))


def anova(problem: Problem, settings: FilterSettings, rng: np.random.Generator) -> Selection:
    """Ranks by the F test of each feature alone, or chi-squared for categories."""
    return keep_top(problem, settings, rankings.anova(problem.data, rng))


def mutual_info(problem: Problem, settings: FilterSettings, rng: np.random.Generator) -> Selection:
    """Ranks by the mutual information of each feature alone with the target."""
    return keep_top(problem, settings, rankings.mutual_info(problem.data, rng))


def l1(problem: Problem, settings: FilterSettings, rng: np.random.Generator) -> Selection:
    """Ranks by the coefficients of a linear model under an L1 penalty."""
    return keep_top(problem, settings, rankings.l1(problem.data, rng))


class ReliefSettings(FilterSettings):
    neighbors: int = Field(10, ge=1, le=1000)
    """Nearest hits, and nearest misses of each class."""
    samples: int | None = Field(None, ge=1)
    """Rows whose neighbours are looked at. Unset: all."""


def relieff(problem: Problem, settings: ReliefSettings, rng: np.random.Generator) -> Selection:
    """Ranks by ReliefF (Kononenko 1994), which sees features that matter only together."""
    weights = relieff_weights(problem.data, rng, neighbors=settings.neighbors, samples=settings.samples)
    return keep_top(problem, settings, weights)


class ClusterSettings(FilterSettings):
    correlation: float = Field(0.7, gt=0, le=1)
    """A feature joins the cluster of a better one that it correlates with this much, up or down."""


def cluster(problem: Problem, settings: ClusterSettings, rng: np.random.Generator) -> Selection:
    """Keeps one feature of each cluster of correlated ones, ranked as by `anova`."""
    weights = rankings.cluster(problem.data, rng, correlation=settings.correlation)
    size = settings.size and min(settings.size, max(1, int(np.isfinite(weights).sum())))
    return keep_top(problem, settings.model_copy(update={"size": size}), weights)


class ForestSettings(FilterSettings):
    trees: int = Field(200, ge=1, le=10_000)
    """Trees in the forest."""


def forest(problem: Problem, settings: ForestSettings, rng: np.random.Generator) -> Selection:
    """Ranks by a random forest's importances."""
    return keep_top(problem, settings, rankings.forest(problem.data, rng, trees=settings.trees))
