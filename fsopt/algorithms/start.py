"""The first population: the subsets that a search starts from."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from fsopt.algorithms.scan import Scan
from fsopt.scoring.problem import Problem
from fsopt.scoring.settings import AnyCase

Start = Annotated[Literal["half", "spread", "sparse", "ranked"], AnyCase]

_SINGLES_SHARE = 0.5  # the most of a budget that goes to scoring features alone


class FirstPopulation:
    """Draws allowed masks by one of the rules of `Start`."""

    def __init__(self, problem: Problem, rule: Start, rng: np.random.Generator) -> None:
        self.problem, self.rule, self.rng = problem, rule, rng
        self._alone: np.ndarray | None = None

    @property
    def alone(self) -> np.ndarray:
        """The fitness of each feature's bundle with the kept features only; -inf if it went unscored."""
        if self._alone is None:
            self._alone = self._score_alone()
        return self._alone

    def draw(self, count: int) -> np.ndarray:
        problem, rng = self.problem, self.rng
        masks = problem.sample(count, rng)
        if self.rule == "half":
            return masks
        draws, most = rng.random((count, 1)), problem.constraints.largest_share
        if self.rule == "spread":
            shares = draws * most
        elif self.rule == "sparse":  # as many from 1 to 10 features as from 10 to 100
            shares = (most * problem.n_features) ** draws / problem.n_features
        else:  # the winners of up to `most` times as many tournaments of two as there are features
            beaten = np.lexsort((rng.random(problem.n_features), self.alone)).argsort()
            shares = 1 - (1 - (2 * beaten + 1) / len(beaten) ** 2) ** np.ceil(draws * most * len(beaten))
        return problem.repair(rng.random(masks.shape, dtype=np.float32) < shares, rng)

    def _score_alone(self) -> np.ndarray:
        problem, limits = self.problem, self.problem.constraints
        firsts = self.rng.permutation((limits.additions(limits.keep) & limits.leads).nonzero()[0])
        any_size = replace(limits, smallest=1)
        scan = Scan(problem.narrow(np.ones_like(limits.keep), any_size)[0])
        firsts = firsts[: int(min(len(firsts), _SINGLES_SHARE * scan.remaining))]
        fitness = np.full(problem.n_features, -np.inf)
        fitness[firsts] = scan.flip_each(limits.keep, firsts, self.rng)
        return limits.led(fitness)
