"""How long a plan's jobs will take, from a short trial of each entry."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from fsopt.experiment.job import Assignment
from fsopt.experiment.plan import Plan, candidates
from fsopt.experiment.record import Protocol
from fsopt.experiment.runner import Watcher
from fsopt.experiment.workers import run_locally

TRIAL_SECONDS = 15  # for all trials together, compiling apart
_TRIAL_SHARE = 50  # a long search is tried on one part in so many of its candidates
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 100, 1500


@dataclass(frozen=True)
class Forecast:
    seconds: float  # of one core, for one task
    timed: bool  # if not, its trial did not finish, and it is scaled from those that did


def estimate(
    plan: Plan, tasks: Sequence[Assignment], workers: int, watcher: Watcher
) -> dict[tuple[str, str, Protocol], Forecast]:
    """An estimate for each entry among the tasks; none at all if no trial finishes in time."""
    first = {task.entry: task for task in reversed(tasks)}
    planned = {(m.dataset, m.label, m.protocol): candidates(m) for m in plan.methods}
    trials = sorted((_trial(task, planned[entry]) for entry, task in first.items()), key=lambda t: t.cost)
    seconds, deadline = {}, time.monotonic() + TRIAL_SECONDS
    with closing(run_locally(trials, plan.datasets, workers)) as events:
        for event in events:
            if isinstance(event, str):
                watcher.notice(event)
                deadline = time.monotonic() + TRIAL_SECONDS
            elif event is not None and event[1].failure is not None:
                watcher.notice(
                    f"The trial of {event[0].label} on {event[0].dataset} failed: {event[1].failure}"
                )
            elif event is not None:
                trial, done = event
                record, count = done.records[0], planned[trial.entry]
                cut_short = count and record.evaluations >= trial.given["max_evaluations"]
                search = record.seconds * (count / record.evaluations if count and cut_short else 1)
                seconds[trial.entry] = search + (done.cpu_seconds - record.seconds) * len(
                    first[trial.entry].jobs
                )
            if time.monotonic() > deadline:
                break
    if not seconds:
        return {}
    rate = sum(seconds.values()) / sum(first[entry].cost for entry in seconds)
    return {
        entry: Forecast(seconds.get(entry, rate * task.cost), entry in seconds)
        for entry, task in first.items()
    }


def _trial(task: Assignment, count: int | None) -> Assignment:
    """The task for its first job alone, on a small budget if its number of candidates is known."""
    task = replace(task, jobs=task.jobs[:1], diagnose=False)
    if count is None:
        return task
    budget = min(count, max(_FEWEST_CANDIDATES, count // _TRIAL_SHARE), _MOST_CANDIDATES)
    return replace(task, given=task.given | {"max_evaluations": budget}, cost=task.cost * budget / count)
