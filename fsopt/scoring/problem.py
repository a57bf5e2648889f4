"""The interface of an algorithm: it takes a `Problem` and returns a `Selection`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.learners.ranges import Range
from fsopt.scoring.constraints import Constraints, subset_sizes
from fsopt.scoring.history import Recorder, Step
from fsopt.scoring.limits import check_feasible
from fsopt.scoring.pareto import Candidate, ParetoFront
from fsopt.scoring.search_space import decode, grid
from fsopt.scoring.validation import Params, Validation

Fitness = Callable[[np.ndarray, np.ndarray], np.ndarray]  # maps (scores, masks) to fitness


@dataclass(frozen=True, eq=False)
class Selection:
    """The result of an algorithm. If `genes` is None and tuning is on, the learner is tuned afterwards."""

    mask: np.ndarray  # (features,) bool
    genes: np.ndarray | None = None  # (n_genes,) in [0, 1]
    details: Mapping[str, Any] = field(default_factory=dict)  # plain JSON values, saved in the record
    params: Mapping[str, Any] = field(default_factory=dict)  # learner parameters not set by the genes
    front: Sequence[Candidate] = ()  # replaces the problem's Pareto front if given; cheapest first
    order: Sequence[int] | np.ndarray = ()  # the features from best to worst, if the algorithm ranks them


class Assessment(NamedTuple):
    """Results per candidate. All are -inf if it is not allowed, exceeds the budget or failed to fit."""

    fitness: np.ndarray
    score: np.ndarray  # the mean of `split_scores`
    split_scores: np.ndarray  # (candidates, splits); NaN where the metric is undefined


class NoCandidate(RuntimeError):
    """Raised when the best candidate is requested, but no allowed candidate has been scored."""


class Problem:
    """A feature selection problem: the training rows, the constraints and the fitness function.

    A candidate is a boolean mask over the features and, optionally, `n_genes` numbers in [0, 1] that encode
    hyperparameters. Higher fitness is better; ties go to the cheaper, then smaller, then earlier candidate.
    """

    def __init__(
        self,
        data: Dataset,
        constraints: Constraints,
        validate: Callable[[np.ndarray, Params], np.ndarray],
        objective: Fitness,
        ranges: Mapping[str, Range] | None = None,
        budget: float = inf,
        validation: Validation | None = None,
    ) -> None:
        self.data, self.constraints, self.ranges, self.budget = data, constraints, ranges or {}, budget
        self.n_features, self.n_genes = data.n_features, len(self.ranges)
        self.validation = validation  # the splits, learner and metric that `validate` uses, if any
        self.evaluations = 0  # candidates proposed, repeats included
        self.n_batches = 0  # calls of `evaluate` or `assess`
        self.iterations = inf  # the number of batches at which `progress` is 1, if there is no budget
        # From a number of masks and a generator to the probabilities with which `sample` selects features.
        self.initial_shares: Callable[[int, np.random.Generator], np.ndarray | float] = lambda *_: 0.5
        self.recorded_scores: list[float] = []  # the scores that were passed to `record`
        self.best_fitness = -inf
        self.recorder = Recorder(self.n_features)
        self.front = ParetoFront()  # the Pareto front of score against cost
        self.notes: list[str] = []  # messages for the user, which an algorithm may add to
        self._validate, self.objective = validate, objective
        self._best: Selection | None = None
        self._best_key: tuple[Any, ...] = (-inf, -inf, -inf)  # fitness, minus cost, minus size
        self._parent: tuple[Problem, np.ndarray] | None = None

    @property
    def remaining(self) -> float:
        """How many more candidates the budget allows; infinite if there is none."""
        left = self.budget - self.evaluations
        return left if self._parent is None else min(left, self._parent[0].remaining)

    @property
    def exhausted(self) -> bool:
        return self.remaining <= 0

    @property
    def progress(self) -> float:
        """The share of the budget that is spent, from 0 to 1.

        Without a budget it is the share of the setting `iterations`, where each call of `evaluate` is one.
        """
        if self.exhausted or self.remaining == inf:
            return 1.0 if self.exhausted else min(1.0, self.n_batches / self.iterations)
        return self.evaluations / (self.evaluations + self.remaining)

    def evaluate(self, masks: np.ndarray, genes: np.ndarray | None = None) -> np.ndarray:
        """The fitness of a population: `masks` is (candidates, n_features), `genes` (candidates, n_genes).

        Without genes, the learner's parameters are left unchanged.
        """
        return self.assess(masks, genes).fitness

    def assess(self, masks: np.ndarray, genes: np.ndarray | None = None) -> Assessment:
        """Like `evaluate`, but also return the mean score and the score on each split."""
        masks = np.ascontiguousarray(as_masks(masks))
        if masks.ndim != 2 or masks.shape[1] != self.n_features:
            raise ValueError(f"masks must have the shape (candidates, {self.n_features}), not {masks.shape}")
        genes = None if genes is None or not self.n_genes else np.asarray(genes, dtype=float)
        if genes is not None and genes.shape != (len(masks), self.n_genes):
            raise ValueError(f"genes must have the shape ({len(masks)}, {self.n_genes}), not {genes.shape}")
        count = int(max(0, min(len(masks), self.remaining)))
        scorable = self.constraints.allows(masks)
        scorable[count:] = False
        result = self._score(masks, genes, scorable)
        self.n_batches += 1
        if count:
            self._register(masks, genes, result.fitness, result.score, count)
        return result

    def spend(self, count: int) -> None:
        """Charge the budget for candidates that an algorithm evaluated by another criterion."""
        self.evaluations += count
        if self._parent is not None:
            self._parent[0].spend(count)

    def record(self, mask: np.ndarray, genes: np.ndarray | None, score: float) -> None:
        """Record an allowed candidate that the algorithm scored itself, using the problem's metric."""
        result = assess_scores(np.array([[score]]), mask[None], self.objective)
        self.recorded_scores.append(score)
        self._register(mask[None], None if genes is None else genes[None], result.fitness, result.score, 1)

    def repair(
        self, masks: np.ndarray, rng: np.random.Generator, priority: np.ndarray | None = None
    ) -> np.ndarray:
        """Change masks a little so that they meet the constraints; see `Constraints.repair`."""
        return self.constraints.repair(as_masks(masks), rng, priority)

    def sample(self, count: int, rng: np.random.Generator, share: Any = None) -> np.ndarray:
        """Draw allowed masks that select each feature with probability `share`, or by `first_population`."""
        share = self.initial_shares(count, rng) if share is None else share
        if not np.ndim(share):
            share = min(share, self.constraints.largest_share)
        return self.repair(rng.random((count, self.n_features)) < share, rng)

    def best(self, **details: Any) -> Selection:
        """The best allowed candidate so far."""
        if self._best is None:
            raise NoCandidate("no allowed candidate was scored")
        return Selection(self._best.mask, self._best.genes, details)

    def tune(self, mask: np.ndarray) -> np.ndarray | None:
        """Grid-search the genes for one mask. Returns None if there is nothing to tune or no budget left."""
        if not self.n_genes:
            return None
        genes = grid(self.n_genes)
        fitness = self.evaluate(np.tile(mask, (len(genes), 1)), genes)
        return genes[fitness.argmax()] if fitness.max() > -inf else None

    def params(self, selection: Selection) -> dict[str, Any]:
        """The learner's tuned hyperparameters, as scikit-learn takes them."""
        genes = None if selection.genes is None else np.asarray(selection.genes, dtype=float)[None]
        decoded = decode(self.ranges, genes, selection.mask.sum())
        return {**selection.params, **{name: row[0].item() for name, row in decoded.items()}}

    def subproblem(
        self, features: np.ndarray, limits: Constraints | None = None, budget: float = inf
    ) -> tuple["Problem", Callable[[np.ndarray], np.ndarray]]:
        """Restrict the problem to `features` and `keep`. Also return a function that maps masks back.

        The subproblem shares this problem's fitness, cache and history, and its evaluations count here too,
        up to `budget`. `limits` replaces the constraints, for an intermediate stage of a search.
        """
        limits = limits or self.constraints
        features = limits.complete_bundles(features | limits.keep)
        if not limits.by_size_alone:  # these features alone may contain no allowed subset
            check_feasible(limits)
            features |= limits.minimal_subset(features)
        constraints = limits.restrict_to(features)

        def validate(masks: np.ndarray, params: Params) -> np.ndarray:
            return self._validate(widen(masks, features), params)

        def objective(score: np.ndarray, masks: np.ndarray) -> np.ndarray:
            return self.objective(score, widen(masks, features))

        data = self.data.columns(features)
        validation = self.validation and self.validation.columns(features)
        subproblem = Problem(data, constraints, validate, objective, self.ranges, budget, validation)
        subproblem._parent, subproblem.notes = (self, features), self.notes
        return subproblem, lambda masks: widen(masks, features)

    def _register(
        self, masks: np.ndarray, genes: np.ndarray | None, fitness: np.ndarray, score: np.ndarray, count: int
    ) -> None:
        """Count the first `count` candidates and update the best one, here and in every parent problem."""
        costs = self.constraints.cost(masks)
        self.recorder.add_candidates(masks[:count])
        self.front.update(masks, genes, costs, score)
        if len(contenders := (fitness >= self.best_fitness).nonzero()[0]):  # in a converged swarm, most
            columns = contenders, fitness[contenders], costs[contenders], subset_sizes(masks[contenders])
            for i, value, cost, size in zip(*(column.tolist() for column in columns), strict=True):
                if (value, -cost, -size) > self._best_key and value > -inf:
                    self.best_fitness, self._best_key = value, (value, -cost, -size)
                    self._best = Selection(masks[i].copy(), None if genes is None else genes[i].copy())
                    self.recorder.add_step(Step(self.evaluations + i + 1, value, float(score[i]), size))
        self.evaluations += count
        if self._parent is not None:
            parent, masks = self._parent[0], widen(masks, self._parent[1])
            fitness, score = np.where(parent.constraints.allows(masks), [fitness, score], -inf)
            parent._register(masks, genes, fitness, score, count)

    def _score(self, masks: np.ndarray, genes: np.ndarray | None, scorable: np.ndarray) -> Assessment:
        if not (count := np.count_nonzero(scorable)):
            fitness, score = np.full((2, len(masks)), -inf)
            return Assessment(fitness, score, np.full((len(masks), 1), -inf))
        if count == len(masks):
            params = {} if genes is None else decode(self.ranges, genes, subset_sizes(masks))
            return assess_scores(self._validate(masks, params), masks, self.objective)
        scored = self._score(masks[scorable], None if genes is None else genes[scorable], scorable[scorable])
        result = Assessment(*(np.full((len(masks), *part.shape[1:]), -inf) for part in scored))
        for whole, part in zip(result, scored, strict=True):
            whole[scorable] = part
        return result


def assess_scores(split_scores: np.ndarray, masks: np.ndarray, objective: Fitness) -> Assessment:
    """Average the scores over the splits where the metric is defined, and apply the objective."""
    score = split_scores.sum(axis=1) / split_scores.shape[1]
    if isfinite(sum(score.tolist())):
        return Assessment(objective(score, masks), score, split_scores)
    score = mean_scores(split_scores)
    fitness = objective(np.where(score > -inf, score, 0), masks)
    return Assessment(np.where(score > -inf, fitness, -inf), score, split_scores)


def mean_scores(split_scores: np.ndarray) -> np.ndarray:
    """Each candidate's mean over the splits where the metric is defined, or -inf if there are none."""
    defined = (~np.isnan(split_scores)).sum(axis=1)
    return np.where(defined, np.nansum(split_scores, axis=1) / np.maximum(defined, 1), -inf)


def as_masks(masks: Any) -> np.ndarray:
    """Check that masks are boolean. Cast from floats, almost every feature would count as selected."""
    masks = np.asarray(masks)
    if masks.dtype != bool:
        raise InputError(f"masks must be boolean, not {masks.dtype}. Compare them first, as in `x > 0.5`.")
    return masks


def widen(masks: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Expand masks over the columns selected by `features` to masks over all columns."""
    if masks.shape[-1] == len(features):
        return masks
    wide = np.zeros((*masks.shape[:-1], len(features)), dtype=bool)
    wide[..., features] = masks
    return wide
