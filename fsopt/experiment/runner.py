"""Carries out a plan in a results folder, reusing the jobs that have finished there."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from joblib import cpu_count

from fsopt.experiment import folds, store
from fsopt.experiment.job import Task
from fsopt.experiment.plan import Plan
from fsopt.experiment.record import Record, Results
from fsopt.experiment.workers import Done, Event, run_locally


class Watcher:
    """Is told how a run goes. This one does nothing about it."""

    def started(self, tasks: Sequence[Task], reused: int, workers: int) -> None:
        """These tasks are to run; so many jobs had finished before."""

    def ended(self, task: Task, done: Done) -> None:
        """A task has finished or failed."""

    def notice(self, text: str) -> None:
        """Something that the user should know. The same text may come many times."""

    def tick(self) -> None:
        """Some time has passed."""


def execute(
    plan: Plan,
    folder: Path,
    watcher: Watcher | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    extra: Sequence[Task] = (),
) -> tuple[Results, list[Done]]:
    """Run the plan's unfinished jobs and any `extra` tasks; give the results and how the extra tasks ended.

    Call this inside `store.claim(folder)`. A job that fails is listed in the manifest's `failures`.
    """
    watcher = watcher or Watcher()
    records, tasks = unfinished(plan, folder, watcher)
    tasks = sorted([*extra, *tasks], key=lambda task: -task.cost)  # so that no long one starts last
    events, workers = start(plan, tasks, workers, scheduler)
    manifest, extras = plan.manifest.model_copy(update={"failures": {}}), {}
    with closing(events):
        store.save_manifest(folder, manifest)
        if (folder / "splits.csv").resolve() not in map(Path.resolve, plan.inputs):
            store.write(folder / "splits.csv", folds.as_csv(plan.folds))
        watcher.started(tasks, len(records), workers)
        try:
            for event in events:
                if isinstance(event, str):
                    watcher.notice(event)
                elif event is not None:
                    task, done = event
                    if not task.jobs:
                        extras[task] = done
                    elif done.failure is not None:
                        manifest.failures |= {job.key: done.failure for job in task.jobs}
                    else:
                        for record in done.records:
                            store.save_record(folder, record)
                            records[record.key] = record
                    watcher.ended(task, done)
                watcher.tick()
        finally:
            if manifest.failures:
                store.save_manifest(folder, manifest)
    keys = (key for entry in manifest.entries for key in entry.jobs)
    return Results(manifest, [records[key] for key in keys if key in records]), [extras[t] for t in extra]


def unfinished(plan: Plan, folder: Path, watcher: Watcher) -> tuple[dict[str, Record], list[Task]]:
    """The records that can be reused, by key, and the tasks for the other jobs."""
    records, tasks = {}, []
    for task in plan.tasks:
        for job in task.jobs:
            try:
                if record := store.read_record(folder, job.key):
                    records[job.key] = record
            except store.Damaged:
                watcher.notice(
                    f"The record {folder / 'jobs' / job.key}.json is damaged; its job will run again."
                )
        if jobs := tuple(job for job in task.jobs if job.key not in records):
            tasks.append(replace(task, jobs=jobs))
    return records, tasks


def start(
    plan: Plan, tasks: Sequence[Task], workers: int | None, scheduler: str | None
) -> tuple[Generator[Event, None, None], int]:
    """The events of running the tasks, here or on a cluster, and the number of workers."""
    workers = max(1, min(workers or cpu_count(), len(tasks)))
    return run_locally(tasks, plan.datasets, workers), workers
