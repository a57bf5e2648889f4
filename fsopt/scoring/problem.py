"""What an algorithm is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.learners.ranges import Range
from fsopt.scoring.constraints import Constraints, sizes_of
from fsopt.scoring.history import Recorder, Step
from fsopt.scoring.limits import refuse_impossible
from fsopt.scoring.pareto import Candidate, Front
from fsopt.scoring.space import decode, grid
from fsopt.scoring.validation import Params, Validation

Fitness = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from candidates' scores and masks


@dataclass(frozen=True, eq=False)
class Selection:
    """An algorithm's answer. With no `genes`, a learner that is to be tuned is tuned afterwards."""

    mask: np.ndarray  # (features,) bool
    genes: np.ndarray | None = None  # (n_genes,) in [0, 1]
    details: Mapping[str, Any] = field(default_factory=dict)  # plain JSON values, saved in the record
    params: Mapping[str, Any] = field(default_factory=dict)  # the learner's, besides those of the genes
    front: Sequence[Candidate] = ()  # the cheapest first, if not the best of the candidates at each cost


class Assessment(NamedTuple):
    """Per candidate. All are -inf for one that is not allowed, is past the budget, or failed to fit."""

    fitness: np.ndarray
    score: np.ndarray  # the mean of `split_scores`
    split_scores: np.ndarray  # (candidates, splits); NaN where a split cannot define the metric


class NoCandidate(RuntimeError):
    """No allowed candidate got a score."""


class Problem:
    """The rows that selection may see, and the fitness of subsets of their features.

    A candidate is a boolean mask over the features and, optionally, `n_genes` numbers in [0, 1] for the
    learner's parameters. Higher fitness is better; ties go to the cheaper, smaller, earlier candidate.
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
        self.validation = validation  # the splits, learner and metric behind `validate`, if there are any
        self.evaluations = 0  # candidates proposed, repeats included
        self.self_scored: list[float] = []  # the scores of those that were given to `record`
        self.best_fitness = -inf
        self.recorder = Recorder(self.n_features)
        self.front = Front()  # the best candidate at each cost, where no cheaper one is as good
        self.notes: list[str] = []  # an algorithm may add sentences for the user
        self._validate, self.objective = validate, objective
        self._best: Selection | None = None
        self._best_merit: tuple[Any, ...] = (-inf, -inf, -inf)  # fitness, minus cost, minus size
        self._parent: tuple[Problem, np.ndarray] | None = None

    @property
    def remaining(self) -> float:
        """How many more candidates the budget allows; infinite if there is none."""
        own = self.budget - self.evaluations
        return own if self._parent is None else min(own, self._parent[0].remaining)

    @property
    def exhausted(self) -> bool:
        return self.remaining <= 0

    def evaluate(self, masks: np.ndarray, genes: np.ndarray | None = None) -> np.ndarray:
        """The fitness of a population: `masks` is (candidates, n_features), `genes` (candidates, n_genes).

        Without genes the learner keeps its own parameters.
        """
        return self.assess(masks, genes).fitness

    def assess(self, masks: np.ndarray, genes: np.ndarray | None = None) -> Assessment:
        """As `evaluate`, with the scores behind the fitness."""
        masks = np.ascontiguousarray(as_masks(masks))
        if masks.ndim != 2 or masks.shape[1] != self.n_features:
            raise ValueError(f"masks must have the shape (candidates, {self.n_features}), not {masks.shape}")
        genes = None if genes is None or not self.n_genes else np.asarray(genes, dtype=float)
        if genes is not None and genes.shape != (len(masks), self.n_genes):
            raise ValueError(f"genes must have the shape ({len(masks)}, {self.n_genes}), not {genes.shape}")
        count = int(max(0, min(len(masks), self.remaining)))
        wanted = self.constraints.allow(masks)
        wanted[count:] = False
        result = self._score(masks, genes, wanted)
        if count:
            self._book(masks, genes, result.fitness, result.score, count)
        return result

    def spend(self, count: int) -> None:
        """Count candidates that an algorithm judged by a measure of its own."""
        self.evaluations += count
        if self._parent is not None:
            self._parent[0].spend(count)

    def record(self, mask: np.ndarray, genes: np.ndarray | None, score: float) -> None:
        """Count an allowed candidate that an algorithm scored for itself, by the problem's metric."""
        result = assessment(np.array([[score]]), mask[None], self.objective)
        self.self_scored.append(score)
        self._book(mask[None], None if genes is None else genes[None], result.fitness, result.score, 1)

    def repair(
        self, masks: np.ndarray, rng: np.random.Generator, priority: np.ndarray | None = None
    ) -> np.ndarray:
        """Masks near these that the constraints allow; see `Constraints.repair`."""
        return self.constraints.repair(as_masks(masks), rng, priority)

    def sample(self, count: int, rng: np.random.Generator, share: float = 0.5) -> np.ndarray:
        """Random allowed masks that hold each feature with probability `share`, as far as limits allow."""
        share = min(share, self.constraints.largest_share)
        return self.repair(rng.random((count, self.n_features)) < share, rng)

    def best(self, **details: Any) -> Selection:
        """The best allowed candidate so far."""
        if self._best is None:
            raise NoCandidate("no allowed candidate was scored")
        return Selection(self._best.mask, self._best.genes, details)

    def tune(self, mask: np.ndarray) -> np.ndarray | None:
        """The best genes for one mask on an even grid, or None if there is nothing to tune or no budget."""
        if not self.n_genes:
            return None
        genes = grid(self.n_genes)
        fitness = self.evaluate(np.tile(mask, (len(genes), 1)), genes)
        return genes[fitness.argmax()] if fitness.max() > -inf else None

    def params(self, selection: Selection) -> dict[str, Any]:
        """The learner's tuned parameters, by scikit-learn's names and values."""
        genes = None if selection.genes is None else np.asarray(selection.genes, dtype=float)[None]
        decoded = decode(self.ranges, genes, selection.mask.sum())
        return {**selection.params, **{name: row[0].item() for name, row in decoded.items()}}

    def narrow(
        self, features: np.ndarray, limits: Constraints | None = None, budget: float = inf
    ) -> tuple["Problem", Callable[[np.ndarray], np.ndarray]]:
        """The same problem on the features of one mask and the kept ones, and a function to widen its masks.

        Its candidates count here too, with the same fitness, memo and history; `budget` caps its part.
        `limits` replaces the constraints, for a stage whose answer is not the last word.
        """
        limits = limits or self.constraints
        features = limits.whole(features | limits.keep)
        if not limits.by_size_alone:  # these features may allow no subset on their own
            refuse_impossible(limits)
            features |= limits.least(features)
        constraints = limits.within(features)

        def validate(masks: np.ndarray, params: Params) -> np.ndarray:
            return self._validate(widen(masks, features), params)

        def objective(score: np.ndarray, masks: np.ndarray) -> np.ndarray:
            return self.objective(score, widen(masks, features))

        data = self.data.columns(features)
        validation = self.validation and self.validation.columns(features)
        part = Problem(data, constraints, validate, objective, self.ranges, budget, validation)
        part._parent, part.notes = (self, features), self.notes
        return part, lambda masks: widen(masks, features)

    def _book(
        self, masks: np.ndarray, genes: np.ndarray | None, fitness: np.ndarray, score: np.ndarray, count: int
    ) -> None:
        """Count the first `count` candidates and note the best, here and in each wider problem."""
        costs = self.constraints.cost(masks)
        self.recorder.proposed(masks[:count])
        self.front.offer(masks, genes, costs, score)
        if len(rivals := (fitness >= self.best_fitness).nonzero()[0]):  # most of a settled swarm, by ties
            columns = rivals, fitness[rivals], costs[rivals], sizes_of(masks[rivals])
            for i, value, cost, size in zip(*(column.tolist() for column in columns), strict=True):
                if (value, -cost, -size) > self._best_merit and value > -inf:
                    self.best_fitness, self._best_merit = value, (value, -cost, -size)
                    self._best = Selection(masks[i].copy(), None if genes is None else genes[i].copy())
                    self.recorder.improved(Step(self.evaluations + i + 1, value, float(score[i]), size))
        self.evaluations += count
        if self._parent is not None:
            parent, masks = self._parent[0], widen(masks, self._parent[1])
            fitness, score = np.where(parent.constraints.allow(masks), [fitness, score], -inf)
            parent._book(masks, genes, fitness, score, count)

    def _score(self, masks: np.ndarray, genes: np.ndarray | None, wanted: np.ndarray) -> Assessment:
        if not (count := np.count_nonzero(wanted)):
            fitness, score = np.full((2, len(masks)), -inf)
            return Assessment(fitness, score, np.full((len(masks), 1), -inf))
        if count == len(masks):
            params = {} if genes is None else decode(self.ranges, genes, sizes_of(masks))
            return assessment(self._validate(masks, params), masks, self.objective)
        scored = self._score(masks[wanted], None if genes is None else genes[wanted], wanted[wanted])
        result = Assessment(*(np.full((len(masks), *part.shape[1:]), -inf) for part in scored))
        for whole, part in zip(result, scored, strict=True):
            whole[wanted] = part
        return result


def assessment(split_scores: np.ndarray, masks: np.ndarray, objective: Fitness) -> Assessment:
    """Average the splits that define the metric, and apply the objective."""
    score = split_scores.sum(axis=1) / split_scores.shape[1]
    if isfinite(sum(score.tolist())):
        return Assessment(objective(score, masks), score, split_scores)
    score = mean_scores(split_scores)
    fitness = objective(np.where(score > -inf, score, 0), masks)
    return Assessment(np.where(score > -inf, fitness, -inf), score, split_scores)


def mean_scores(split_scores: np.ndarray) -> np.ndarray:
    """Each candidate's mean over the splits that define the metric; -inf if none does."""
    defined = (~np.isnan(split_scores)).sum(axis=1)
    return np.where(defined, np.nansum(split_scores, axis=1) / np.maximum(defined, 1), -inf)


def as_masks(masks: Any) -> np.ndarray:
    """Refuses numbers, as every position of a continuous optimiser would count as selected."""
    masks = np.asarray(masks)
    if masks.dtype != bool:
        raise InputError(f"masks must be boolean, not {masks.dtype}. Compare them first, as in `x > 0.5`.")
    return masks


def widen(masks: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Masks over the features of the mask `features`, as masks over all features."""
    if masks.shape[-1] == len(features):
        return masks
    wide = np.zeros((*masks.shape[:-1], len(features)), dtype=bool)
    wide[..., features] = masks
    return wide
