"""Scoring at fixed hyperparameters, for methods that alternate between comparing subsets and tuning."""

from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from fsopt.scoring.problem import Problem, Selection
from fsopt.scoring.search_space import grid

BATCH_CELLS = 2_000_000  # candidates times features in one call, where a search is free to choose its batches
_TUNING_SHARE = 1 / 4  # the largest share of the budget that is spent on tuning


def tuning_budget(problem: Problem) -> int:
    """The number of evaluations to reserve for tuning the learner on the chosen subset."""
    return int(min(len(grid(problem.n_genes)), problem.remaining * _TUNING_SHARE)) if problem.n_genes else 0


class FixedParamsScorer:
    """Scores masks with fixed genes (the learner's hyperparameters), initially the middle of each range."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.genes = problem, np.full(problem.n_genes, 0.5)
        self._reserved = tuning_budget(problem)
        self._fails_on_few = False  # whether the learner has failed on subsets below the minimum size

    @property
    def remaining(self) -> float:
        return self.problem.remaining - self._reserved

    def evaluate(self, masks: np.ndarray) -> np.ndarray:
        """The fitness of each mask; -inf for those that the budget does not cover."""
        fitness, count = np.full(len(masks), -inf), int(min(len(masks), self.remaining))
        if count > 0:
            fitness[:count] = self.problem.evaluate(masks[:count], np.tile(self.genes, (count, 1)))
        return fitness

    def flip_each(self, mask: np.ndarray, options: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The fitness of `mask` with each of `options` flipped in turn. A short budget tries a sample."""
        fitness, tried = np.full(len(options), -inf), np.arange(len(options))
        if len(options) > self.remaining:
            tried = rng.choice(tried, int(max(self.remaining, 0)), replace=False)
        batch = max(1, BATCH_CELLS // len(mask))
        for start in range(0, len(tried), batch):
            part = tried[start : start + batch]
            masks = np.tile(mask, (len(part), 1))
            masks[np.arange(len(part)), options[part]] ^= True
            fitness[part] = self.evaluate(self.problem.constraints.follow_heads(masks))
        return fitness

    def add_each(
        self, mask: np.ndarray, options: np.ndarray, smallest: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The fitness of `mask` with each of `options` added in turn.

        If the learner cannot fit fewer than `smallest` features, random ones make up the number. They are the
        same for all options, and get -inf themselves. One candidate is enough to find that out.
        """
        if mask.sum() + 1 >= smallest or not len(options):
            return self.flip_each(mask, options, rng)
        fitness = np.full(len(options), -inf)
        if not self._fails_on_few:
            fitness[:1] = self.flip_each(mask, options[:1], rng)
            self._fails_on_few = fitness[0] == -inf
        if self._fails_on_few:
            mask = replace(self.problem.constraints, smallest=smallest - 1).repair(mask[None], rng)[0]
        untried = ~mask[options] & (fitness == -inf)
        fitness[untried] = self.flip_each(mask, options[untried], rng)
        return fitness

    def retune(self, mask: np.ndarray) -> bool:
        """Tune the genes for this mask by grid search, if the budget allows. Returns whether it did."""
        affordable = self.remaining * _TUNING_SHARE > len(grid(self.problem.n_genes))
        genes = self.problem.tune(mask) if affordable else None
        if genes is not None:
            self.genes = genes
        return genes is not None


def tune_best(problem: Problem, **details: Any) -> Selection:
    """Tune the learner for the best mask so far, and return the best candidate after that."""
    problem.tune(problem.best().mask)
    return problem.best(**details)
