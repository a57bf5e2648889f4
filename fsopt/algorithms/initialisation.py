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

    def __init__(self, problem: Problem, rule: InitialRule) -> None:
        self.problem, self.rule = problem, rule
        self._single_fitness: np.ndarray | None = None

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.problem.sample(count, rng, self.shares(count, rng))

    def shares(self, count: int, rng: np.random.Generator) -> np.ndarray | float:
        """The probability of selecting a feature, in a shape that broadcasts to (count, features)."""
        if self.rule == "half":
            return 0.5
        n_features, max_share = self.problem.n_features, self.problem.constraints.largest_share
        draws = rng.random((count, 1))
        if self.rule == "spread":
            return draws * max_share
        if self.rule == "sparse":  # log-uniform sizes: 1 to 10 features as often as 10 to 100
            return (max_share * n_features) ** draws / n_features
        # ranked: the probability of winning any of up to `max_share * n_features` binary tournaments
        ranks = np.lexsort((rng.random(n_features), self.single_fitness(rng))).argsort()
        return 1 - (1 - (2 * ranks + 1) / n_features**2) ** np.ceil(draws * max_share * n_features)

    def single_fitness(self, rng: np.random.Generator) -> np.ndarray:
        """The fitness of `keep` plus each single feature or bundle; -inf where it was not evaluated."""
        if self._single_fitness is not None:
            return self._single_fitness
        problem, constraints = self.problem, self.problem.constraints
        addable = constraints.additions(constraints.keep) & constraints.is_head
        leaders = rng.permutation(addable.nonzero()[0])
        any_size = replace(constraints, smallest=1)
        scorer = FixedParamsScorer(problem.subproblem(np.ones_like(constraints.keep), any_size)[0])
        leaders = leaders[: int(min(len(leaders), _SINGLES_SHARE * scorer.remaining))]
        fitness = np.full(problem.n_features, -np.inf)
        fitness[leaders] = scorer.add_each(constraints.keep, leaders, constraints.smallest, rng)
        self._single_fitness = constraints.follow_heads(fitness)
        return self._single_fitness
