"""fsopt's own method: the evidence orders the features, and the learner picks how many."""

from math import ceil

import numpy as np
from pydantic import Field
from scipy.stats import false_discovery_control

from fsopt.algorithms.filters.rankings import anova
from fsopt.data.dataset import Dataset
from fsopt.data.splits import Split
from fsopt.learners.recipe import Recipe
from fsopt.scoring import space
from fsopt.scoring.evidence import order_by_evidence
from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.settings import Settings, Tuning

_ROWS = 3000
_SMALL_ROWS, _SMALL_CELLS = 1000, 200_000
_FALSE_DISCOVERIES = 0.1
_NOISE_PRICE = 5  # standard errors, over the root of the row count, for each feature that is surely noise
_FEWEST = 5  # of a wide table's features, this many are tried, and kept if they are significant
_HOPELESS = 6  # standard errors below the best size, past which no smaller one is tried


class AutoSettings(Settings):
    tune: Tuning = True
    """true, or ranges for the learner's parameters."""
    wa: float = Field(0.98, ge=0)
    wf: float = Field(0.02, ge=0)
    inner_repeats: int = Field(0, ge=0, le=100)
    parsimony: float = Field(0.75, ge=0)
    """Standard errors of the score that all features together cost, besides `wf`. Higher keeps fewer."""

    def thorough(self, data: Dataset) -> bool:
        """Whether repeated folds and the whole grid of parameters are affordable."""
        small = data.n_rows <= _SMALL_ROWS and data.X.size <= _SMALL_CELLS
        return small and self.recipe(data).kind.kernel is not None

    def defaults_for(self, data: Dataset) -> dict[str, int]:
        return {
            "inner_repeats": self.inner_repeats or (3 if data.times is None and self.thorough(data) else 1)
        }

    def inner_splits(self, data: Dataset, seed: int) -> list[Split]:
        return Settings.inner_splits(self.model_copy(update=self.defaults_for(data)), data, seed)

    def proposals(self) -> int | None:
        return None  # it fits its plan to a small budget, and leaves most of a large one

    def search_rows(self, data: Dataset, recipe: Recipe) -> int:
        return self.max_rows or _ROWS


def auto(problem: Problem, settings: AutoSettings, rng: np.random.Generator) -> Selection:
    """Backward elimination by a kernel model's evidence, stopped where the learner's score starts to fall."""
    order, doubt, sure = _order(problem, rng)
    smallest = min(max(sure, problem.constraints.smallest), problem.constraints.largest)
    sizes = _sizes(min(len(order), problem.constraints.largest), smallest, problem.remaining)
    masks = [np.isin(np.arange(problem.n_features), order[:size]) for size in sizes]
    grid = space.grid(problem.n_genes)
    grid = grid[: int(min(len(grid), problem.remaining / len(sizes)))]
    fitness, error = _descend(problem, settings, masks, grid)
    if np.isnan(fitness).all():
        return problem.best()
    # The order came from these same rows, so a feature that is probably noise has fitted them by luck.
    luck = _NOISE_PRICE * (doubt**2).cumsum()[sizes - 1] / np.sqrt(problem.data.n_rows)
    price = error * (settings.parsimony * sizes / len(order) + luck)
    # The best of many noisy scores flatters too. Each is averaged with those of similar parameters and,
    # when the parameters are chosen, with those of similar sizes as well.
    step = int(np.argmax(_smoothed(fitness, grid).max(axis=1) - price))
    genes = grid[_best_point(fitness, grid, step)]
    return Selection(masks[step], genes if problem.n_genes else None, {"standard_error": error})


def _order(problem: Problem, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
    """The positions of the features worth trying, best first; the chance that each is noise; and how many
    of them to keep whatever the inner folds say.
    """
    data, constraints = problem.data, problem.constraints
    surprise = np.where(constraints.keep, np.inf, anova(data, rng))  # minus log p; -inf if constant
    order = np.argsort(-surprise, kind="stable")[: max(constraints.smallest, (surprise > -np.inf).sum())]
    p_values = np.exp(-surprise[order]).clip(0, 1)
    doubt = np.ones(data.n_features)
    doubt[order] = false_discovery_control(p_values) * min(1, 2 * (p_values > 0.5).mean())  # Storey's q
    if len(order) > data.n_rows:
        # Among this many, some noise fits any target, so only features that are significant alone go on.
        # So few rows give the inner folds less to go by than that test, and they may not drop the strongest.
        significant = int((doubt <= _FALSE_DISCOVERIES).sum())
        order = order[: max(significant, constraints.smallest, constraints.keep.sum() + _FEWEST)]
        return order, doubt[order], min(significant, _FEWEST)
    useful = np.isin(np.arange(data.n_features), order)
    order = useful.nonzero()[0][order_by_evidence(data.columns(useful), constraints.keep[useful], rng)]
    return order, doubt[order], 0


def _sizes(largest: int, smallest: int, budget: float) -> np.ndarray:
    """The sizes to try, largest first: every small one, and ever fewer of the large."""
    sizes = [largest]
    while (size := sizes[-1]) > smallest:
        sizes.append(max(smallest, min(size - 1, ceil(size * (0.85 if size <= 64 else 0.6)))))
    return np.array(sizes)[np.linspace(0, len(sizes) - 1, int(min(len(sizes), budget))).astype(int)]


def _descend(
    problem: Problem, settings: AutoSettings, masks: list[np.ndarray], grid: np.ndarray
) -> tuple[np.ndarray, float]:
    """The (masks, grid) fitness, NaN where untried, and the standard error of the best mask's score.

    Unless the table allows thoroughness, each mask tries only the neighbours of the best point so far.
    """
    fitness = np.full((len(masks), len(grid)), np.nan)
    reach = np.inf if settings.thorough(problem.data) else 0.2 if problem.n_genes <= 2 else 0.4
    best, error, point = -np.inf, 0.0, 0
    for step, mask in enumerate(masks):
        near = (np.abs(grid - grid[point]).max(axis=1, initial=0) <= reach).nonzero()[0]
        result = problem.assess(np.tile(mask, (len(near), 1)), grid[near])
        scored = result.fitness > -np.inf
        if not scored.any():
            continue
        fitness[step, near[scored]] = result.fitness[scored]
        if (top := result.fitness.max()) >= best:
            splits = result.split_scores[scored]
            splits = splits[:, ~np.isnan(splits).any(axis=0)]
            count = min(
                splits.shape[1], settings.model_copy(update={"inner_repeats": 1}).inner_fits(problem.data)
            )  # repeats draw on the same rows
            best, error = top, float(np.sqrt(splits.var(axis=1).mean() / (count - 1))) if count > 1 else 0.0
        elif error and top < best - _HOPELESS * error:
            break
        point = _best_point(fitness, grid, step)
    return fitness, error


def _smoothed(fitness: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Each tried point's fitness, averaged with that of its neighbours on the grid; -inf if untried."""
    closeness = np.exp(-72 * ((grid[:, None] - grid) ** 2).sum(axis=2))  # half a step of a grid of seven
    tried = ~np.isnan(fitness)
    return np.where(tried, np.nan_to_num(fitness) @ closeness / (tried @ closeness).clip(1e-300), -np.inf)


def _best_point(fitness: np.ndarray, grid: np.ndarray, step: int) -> int:
    """Of the points tried at `step`, the one that falls least short of the best there and at nearby steps."""
    smoothed = _smoothed(fitness, grid)
    tried = smoothed > -np.inf
    shortfall = np.where(tried, smoothed.max(axis=1, keepdims=True), 0) - np.where(tried, smoothed, 0)
    closeness = np.exp(-((np.arange(len(fitness)) - step) ** 2) / 4.5)
    mean = closeness @ shortfall / (closeness @ tried).clip(1e-300)
    return int(np.where(tried[step], mean.round(12), np.inf).argmin())
