"""Estimates how long a plan's jobs will take, from trial runs of each entry's first job."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from fsopt.experiment.job import Assignment
from fsopt.experiment.plan import Plan
from fsopt.experiment.record import Protocol
from fsopt.experiment.runner import Watcher
from fsopt.experiment.workers import run_locally

TRIAL_SECONDS = 30  # for all trials together, not counting compilation
_TRIAL_DIVISOR = 200  # a short trial evaluates the search's number of candidates divided by this
_MIN_CANDIDATES, _MAX_CANDIDATES = 100, 1000

EntryKey = tuple[str, str, Protocol]


def forecast(
    plan: Plan, assignments: Sequence[Assignment], workers: int, watcher: Watcher
) -> tuple[dict[EntryKey, float], set[EntryKey]]:
    """The CPU seconds of one assignment of each entry, and the entries that were timed on a whole job.

    A short trial overestimates a search that stops early or meets the same subsets again. So whole jobs run
    while time remains, and the other estimates are scaled by what those show.
    """
    first = {assignment.method.entry: assignment for assignment in reversed(assignments)}
    whole = [replace(one, jobs=one.jobs[:1], diagnose=False) for one in first.values()]
    whole.sort(key=lambda trial: trial.cost)
    planned = {t: t.method.setup(plan.datasets[t.method.dataset], t.seed).settings.proposals() for t in whole}
    shares = dict(_shorten(trial, n) for trial, n in planned.items() if n and n > _MIN_CANDIDATES)
    timed, extrapolated, start = dict[EntryKey, float](), dict[EntryKey, float](), time.monotonic()
    with closing(run_locally([*shares, *whole], plan.datasets, workers)) as events:
        for event in events:
            if isinstance(event, str):
                watcher.notice(event)
                start = time.monotonic()
            elif event and event[1].failure:
                method = event[0].method
                watcher.notice(f"The trial of {method.label} on {method.dataset} failed: {event[1].failure}")
            elif event:
                trial, done = event
                entry, search = trial.method.entry, done.records[0].seconds
                seconds = search / shares.get(trial, 1) + (done.cpu_seconds - search) * len(first[entry].jobs)
                (extrapolated if trial in shares else timed)[entry] = seconds
            if time.monotonic() > start + TRIAL_SECONDS:
                break
    for algorithm in {one.method.algorithm for one in first.values()}:
        same = [entry for entry in extrapolated if first[entry].method.algorithm == algorithm]
        # The largest ratio, as the small tables that finish first repeat the most subsets.
        ratios = [timed[entry] / (extrapolated[entry] or 1) for entry in same if entry in timed]
        extrapolated |= {entry: max(ratios, default=1) * extrapolated[entry] for entry in same}
    if not (known := extrapolated | timed):
        return {}, set()
    rate = sum(known.values()) / sum(first[entry].cost for entry in known)
    return {entry: known.get(entry, rate * one.cost) for entry, one in first.items()}, set(timed)


def _shorten(trial: Assignment, candidates: int) -> tuple[Assignment, float]:
    """The trial with a small budget, and that budget's share of its `candidates`."""
    budget = min(max(_MIN_CANDIDATES, candidates // _TRIAL_DIVISOR), _MAX_CANDIDATES)
    method = replace(trial.method, given=trial.method.given | {"max_evaluations": budget})
    return replace(trial, method=method), budget / candidates
