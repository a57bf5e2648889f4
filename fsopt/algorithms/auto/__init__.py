"""fsopt's own method: backward elimination, with the features ranked anew in each inner fold."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field

from fsopt.algorithms.auto.ranking import Ranking
from fsopt.algorithms.auto.trials import Trial, Trials
from fsopt.algorithms.auto.twins import distinct
from fsopt.algorithms.filters.rankings import anova
from fsopt.data.dataset import Dataset
from fsopt.learners.external.input_formats import input_tags
from fsopt.learners.introspection import walk_estimators
from fsopt.learners.recipe import Recipe
from fsopt.learners.spec import Learner
from fsopt.scoring.constraints import Constraints
from fsopt.scoring.pareto import Candidate
from fsopt.scoring.problem import NoCandidate, Problem, Selection
from fsopt.scoring.settings import InnerFolds, Settings, Tuning

_SLOW_ROWS, _FAST_ROWS = 3_000, 20_000  # searched by a learner; the second if it is compiled and scales well
_SHORT_ROWS = 600  # a longer table spares a third of its rows as well as a fifth, in under half of the time
# Up to each size, the next is this many times larger: fine steps where one feature shows in the score.
_GROWTH = ((40, 1.25), (200, 1.5), (np.inf, 2.5))
# Classes are told apart by a few strong features, while R2 gains a little from each of many.
_PARSIMONY = {"classification": 2.7, "regression": 0.7}
_NEIGHBOUR = 0.35  # the weight of the next size on either side in a size's score, so that luck does not win
_CLIFF = 2  # standard errors: a greater step between two sizes is no luck, and is not smoothed
_DOUBLING = 0.02  # of the price of all features: on a wide table, a share of them would cost next to nothing
_SPLITS_SAY = 2  # in the order of all rows, the weight of the splits' mean merit: averaging steadies it
_MEMORY = 0.5  # the weight of a feature's earlier merit: one fit's importances are noisy


class AutoSettings(Settings):
    learner: Learner = Learner(name="blend")
    """The model that scores a subset."""
    tune: Tuning = True
    """true, or ranges for the learner's parameters."""
    inner_folds: InnerFolds | None = None  # type: ignore[assignment]  # `defaults_for` sets it
    """Folds of the training rows that the search scores on, or loo. Unset: 5, or 3 for over 600 rows."""
    parsimony: float | None = Field(None, ge=0)
    """Standard errors that all features together cost, besides `wf`. Unset: 2.7, or 0.7 for regression."""
    steer: Literal["smooth", "metric"] | None = None
    """What chooses the size: smooth (the squared error) or metric. Unset: metric if one is named."""

    def defaults_for(self, data: Dataset) -> dict[str, Any]:
        return {
            "inner_folds": self.inner_folds or (5 if data.n_rows <= _SHORT_ROWS else 3),
            "parsimony": _PARSIMONY[data.task] if self.parsimony is None else self.parsimony,
            "steer": self.steer or ("smooth" if self.metric is None else "metric"),
        }

    def proposals(self) -> int | None:
        return None  # it fits its plan to a small budget, and leaves most of a large one

    def search_rows(self, data: Dataset, recipe: Recipe) -> int:
        is_fast = recipe.kind.kernel is not None and recipe.kind.test_rows is None
        return self.max_rows or (_FAST_ROWS if is_fast else _SLOW_ROWS)


def auto(problem: Problem, settings: AutoSettings, rng: np.random.Generator) -> Selection:
    """Backward elimination by the learner's importances, and the smallest size that scores about as well."""
    if (validation := problem.validation) is None:
        raise NoCandidate("auto needs a learner")
    ranking = Ranking(validation, tune=settings.tune is True)
    smooth = settings.steer == "smooth" and validation.metric.formula is not None
    path = list(
        _eliminate(problem, ranking, Trials(problem, validation, ranking, smooth=smooth), settings.wf, rng)
    )
    if not path:
        raise NoCandidate("no allowed candidate was scored")

    best, error = _choose(
        path, problem, settings.parsimony or 0, validation.metric.unit(problem.data) if smooth else 1
    )
    chosen = path[best]
    if ranking.blending is not None and chosen.params:
        path[best] = chosen._replace(params=ranking.blending.polish(chosen.masks, chosen.params))
    front = [Candidate(trial.masks[-1], trial.genes, trial.score, trial.params) for trial in path[::-1]]
    front.sort(key=lambda candidate: problem.constraints.cost(candidate.mask[None])[0])
    return Selection(chosen.masks[-1], chosen.genes, {"standard_error": error}, path[best].params, front)


def _eliminate(
    problem: Problem, ranking: Ranking, trials: Trials, wf: float, rng: np.random.Generator
) -> Iterator[Trial]:
    """A trial for each size, the largest first.

    Each split has an order of its own, from its training rows alone, so no subset is scored on rows that
    chose it. One more order, from all rows, gives the subsets that are offered.
    """
    data, constraints = problem.data, problem.constraints
    assert problem.validation is not None
    preferred = np.lexsort((-anova(data, rng), constraints.bundle_costs, ~constraints.keep))
    takes_counts = any(
        input_tags(part).positive_only for part in walk_estimators(problem.validation.recipe.estimator)
    )
    useful = distinct(data, preferred, rng, mirrored=not takes_counts) | constraints.keep
    sizes = _sizes(max(int(useful.sum()), constraints.smallest), constraints.smallest, constraints.largest)
    scored = [size for size in sizes if size <= constraints.largest]
    scored = [
        scored[i]
        for i in np.linspace(0, len(scored) - 1, int(min(len(scored), problem.remaining)), dtype=int)
    ]

    # Features that are still in rank by their merit, and those that are out by how long they lasted.
    merits, lasted = np.zeros((2, len(problem.validation.splits) + 1, data.n_features))
    lasted += useful
    seen = set()
    for size in sizes:
        places = np.lexsort(
            (-_net(merits, constraints, wf), -lasted, np.broadcast_to(~constraints.keep, merits.shape))
        ).argsort()
        masks = places < size
        lasted += masks
        allowed = (
            problem.repair(constraints.complete_bundles(masks), rng, -places) if size in scored else None
        )
        if allowed is not None and allowed[-1].tobytes() not in seen:
            seen.add(allowed[-1].tobytes())
            if trial := trials.run(allowed, max(1, problem.remaining / (len(scored) - scored.index(size)))):
                yield trial
        if size > sizes[-1]:
            found = ranking.merits(masks) + ranking.merits_alone(masks)
            found[-1] += _SPLITS_SAY * found[:-1].mean(axis=0)
            merits = np.where(masks, _MEMORY * merits + found, merits)


def _choose(path: list[Trial], problem: Problem, parsimony: float, unit: float) -> tuple[int, float]:
    """The position of the trial that is best once its features are paid for, and the standard error.

    `unit` turns a guide into the units that the objective takes.
    """
    masks, guides = np.array([trial.masks[-1] for trial in path]), np.array([trial.guide for trial in path])
    error = path[int(guides.argmax())].error
    steps = np.arange(len(path))
    alike = (np.abs(steps[:, None] - steps) == 1) & (np.abs(guides[:, None] - guides) < _CLIFF * error)
    weights = np.eye(len(path)) + _NEIGHBOUR * alike
    smoothed = weights @ guides / weights.sum(axis=1)
    value = problem.objective(smoothed * unit, masks) / unit - parsimony * error * _bulk(masks, problem)
    return int(np.lexsort((steps, value))[-1]), error


def _net(merits: np.ndarray, constraints: Constraints, wf: float) -> np.ndarray:
    """Each feature's share of the gain, less what the objective charges for its share of the cost."""
    if constraints.costs is None:
        return merits
    gains = np.square(merits)
    shares = gains / gains.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    return shares - wf * constraints.costs / (constraints.costs.sum() or 1)


def _sizes(useful: int, smallest: int, largest: int) -> list[int]:
    """The sizes to pass through, the largest first. Every table has the same ones, between its limits."""
    ladder = [1]
    while ladder[-1] < useful:
        growth = next(growth for limit, growth in _GROWTH if ladder[-1] <= limit)
        ladder.append(max(ladder[-1] + 1, int(ladder[-1] * growth)))
    return sorted({size for size in (*ladder, smallest, largest, useful) if smallest <= size <= useful})[::-1]


def _bulk(masks: np.ndarray, problem: Problem) -> np.ndarray:
    """Each subset's share of the cost of all features, and a little for each doubling of its size."""
    cost = problem.constraints.cost
    whole = cost(np.ones((1, problem.n_features), bool))[0] or 1
    return cost(masks) / whole + _DOUBLING * np.log2(masks.sum(axis=1))
