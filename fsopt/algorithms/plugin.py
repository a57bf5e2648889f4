"""What a user's algorithm, a plug-in, gets beyond the common settings: a first population and a schedule."""

from math import ceil, inf

import numpy as np

from fsopt.algorithms.initialisation import InitialRule, InitialSampler
from fsopt.scoring import settings as common
from fsopt.scoring.problem import Problem

_NOT_SAMPLED = "`first_population` had no effect, as the algorithm did not call `problem.sample`."


class Settings(common.Settings):
    """The settings of a plug-in. Subclass this to add your own, or to change the defaults."""

    first_population: InitialRule = "half"
    """What problem.sample draws: half (of the features), spread (all sizes), sparse, or ranked."""


def prepare(problem: Problem, settings: common.Settings) -> None:
    """Make `problem.sample` and `problem.progress` follow a plug-in's settings."""
    if not isinstance(settings, Settings):
        return
    sampler = InitialSampler(problem, settings.first_population)
    if not settings.is_default("first_population"):
        problem.notes.append(_NOT_SAMPLED)

    def shares(count: int, rng: np.random.Generator) -> np.ndarray | float:
        problem.notes[:] = [note for note in problem.notes if note != _NOT_SAMPLED]
        return sampler.shares(count, rng)

    problem.initial_shares, problem.iterations = shares, getattr(settings, "iterations", None) or inf


def iterations_for_budget(problem: Problem, settings: common.Settings) -> int | None:
    """How many iterations spend the budget, if a plug-in's default number has just left part of it.

    Only a run shows how many candidates the plug-in evaluates in an iteration.
    """
    if "iterations" in settings.model_fields_set or problem.iterations == inf:
        return None
    if problem.exhausted or problem.budget == inf or problem.n_batches < problem.iterations:
        return None
    populations = min(problem.n_batches, problem.iterations + 1)  # the first may precede the iterations
    return ceil(populations * problem.budget / problem.evaluations)
