"""What a user's algorithm, a plug-in, gets beyond the common settings: a first population and a schedule."""

from math import ceil, inf

from fsopt.algorithms.initialisation import InitialRule, InitialSampler
from fsopt.scoring import settings as common
from fsopt.scoring.problem import Problem


class Settings(common.Settings):
    """The settings of a plug-in. Subclass this to add your own, or to change the defaults."""

    first_population: InitialRule = "half"
    """What problem.sample draws: half (of the features), spread (all sizes), sparse, or ranked."""


def prepare(problem: Problem, settings: common.Settings) -> None:
    """Make `problem.sample` and `problem.progress` follow a plug-in's settings."""
    if isinstance(settings, Settings):
        problem.initial_shares = InitialSampler(problem, settings.first_population).shares
        problem.iterations = getattr(settings, "iterations", None) or inf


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
