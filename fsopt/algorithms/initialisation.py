"""Population initialisation: the rules for sampling the subsets that a search starts from."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from fsopt.algorithms.fixed_params import FixedParamsScorer
from fsopt.scoring.problem import Problem
from fsopt.scoring.settings import AnyCase

InitialRule = Annotated[Literal["half", "spread", "sparse", "ranked"], AnyCase]

_SINGLES_SHARE = 0.5  # the largest share of the budget that is spent on scoring single features


class InitialSampler:
    """Samples the masks of an initial population, by the rule that `first_population` names."""

    def __init__(self, problem: Problem, rule: InitialRule, rng: np.random.Generator) -> None:
        self.problem, self.rule, self.rng = problem, rule, rng
        self._single_fitness: np.ndarray | None = None

    @property
    def single_fitness(self) -> np.ndarray:
        """The fitness of `keep` plus each single feature or bundle; -inf where it was not evaluated."""
        if self._single_fitness is None:
            self._single_fitness = self._score_single_features()
        return self._single_fitness

    def draw(self, count: int) -> np.ndarray:
        problem, rng = self.problem, self.rng
        masks = problem.sample(count, rng)
        if self.rule == "half":
            return masks
        draws, max_share = rng.random((count, 1)), problem.constraints.largest_share
        if self.rule == "spread":
            shares = draws * max_share
        elif self.rule == "sparse":  # log-uniform sizes: 1 to 10 features as often as 10 to 100
            shares = (max_share * problem.n_features) ** draws / problem.n_features
        else:  # the probability of winning any of up to `max_share * n_features` binary tournaments
            ranks = np.lexsort((rng.random(problem.n_features), self.single_fitness)).argsort()
            shares = 1 - (1 - (2 * ranks + 1) / len(ranks) ** 2) ** np.ceil(draws * max_share * len(ranks))
        return problem.repair(rng.random(masks.shape, dtype=np.float32) < shares, rng)

    def _score_single_features(self) -> np.ndarray:
        problem, constraints = self.problem, self.problem.constraints
        addable = constraints.additions(constraints.keep) & constraints.is_head
        leaders = self.rng.permutation(addable.nonzero()[0])
        any_size = replace(constraints, smallest=1)
        scorer = FixedParamsScorer(problem.subproblem(np.ones_like(constraints.keep), any_size)[0])
        leaders = leaders[: int(min(len(leaders), _SINGLES_SHARE * scorer.remaining))]
        fitness = np.full(problem.n_features, -np.inf)
        fitness[leaders] = scorer.flip_each(constraints.keep, leaders, self.rng)
        return constraints.follow_heads(fitness)
