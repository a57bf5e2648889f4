"""Estimates how long a plan's jobs will take, from a short trial run of each entry."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from fsopt.experiment.definition import Method
from fsopt.experiment.job import Assignment
from fsopt.experiment.plan import Plan
from fsopt.experiment.record import Protocol
from fsopt.experiment.runner import Watcher
from fsopt.experiment.workers import AssignmentResult, run_locally

TRIAL_SECONDS = 15  # for all trials together, not counting compilation
_TRIAL_DIVISOR = 50  # a long search's trial evaluates its number of candidates divided by this
_MIN_CANDIDATES, _MAX_CANDIDATES = 100, 1500


@dataclass(frozen=True)
class Forecast:
    seconds: float  # CPU time for one assignment
    timed: bool  # False if its trial did not finish, so that it is extrapolated from the other trials


def forecast(
    plan: Plan, assignments: Sequence[Assignment], workers: int, watcher: Watcher
) -> dict[tuple[str, str, Protocol], Forecast]:
    """A forecast for each entry among the assignments; none at all if no trial finishes in time."""
    first = {assignment.method.entry: assignment for assignment in reversed(assignments)}
    planned = {
        entry: assignment.method.setup(plan.datasets[entry[0]], assignment.seed).settings.proposals()
        for entry, assignment in first.items()
    }
    trials = sorted(
        (_trial(assignment, planned[entry]) for entry, assignment in first.items()), key=lambda t: t.cost
    )
    seconds, deadline = {}, time.monotonic() + TRIAL_SECONDS
    with closing(run_locally(trials, plan.datasets, workers)) as events:
        for event in events:
            if isinstance(event, str):
                watcher.notice(event)
                deadline = time.monotonic() + TRIAL_SECONDS
            elif event is not None:
                trial, done = event
                method = trial.method
                if done.failure is None:
                    entry = method.entry
                    seconds[entry] = _extrapolate(done, method, planned[entry], first[entry])
                else:
                    watcher.notice(f"The trial of {method.label} on {method.dataset} failed: {done.failure}")
            if time.monotonic() > deadline:
                break
    if not seconds:
        return {}
    rate = sum(seconds.values()) / sum(first[entry].cost for entry in seconds)
    return {
        entry: Forecast(seconds.get(entry, rate * assignment.cost), entry in seconds)
        for entry, assignment in first.items()
    }


def _extrapolate(done: AssignmentResult, tried: Method, planned: int | None, whole: Assignment) -> float:
    """Extrapolate the time of the whole assignment from that of its trial."""
    record = done.records[0]
    search, rest = record.seconds, done.cpu_seconds - record.seconds
    if planned and record.evaluations >= tried.given["max_evaluations"]:
        search *= planned / record.evaluations
    return search + rest * len(whole.jobs)


def _trial(assignment: Assignment, count: int | None) -> Assignment:
    """The assignment cut down to its first job, and to a small budget if its candidate count is known."""
    assignment = replace(assignment, jobs=assignment.jobs[:1], diagnose=False)
    if count is None:
        return assignment
    budget = min(count, max(_MIN_CANDIDATES, count // _TRIAL_DIVISOR), _MAX_CANDIDATES)
    method = replace(assignment.method, given=assignment.method.given | {"max_evaluations": budget})
    return replace(assignment, method=method, cost=assignment.cost * budget / count)
