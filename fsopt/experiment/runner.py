"""Carries out a plan in a results folder, reusing the jobs that have finished there."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from joblib import cpu_count

from fsopt.experiment import cluster, folds, store
from fsopt.experiment.job import Assignment
from fsopt.experiment.plan import Plan
from fsopt.experiment.record import Manifest, Record, Results
from fsopt.experiment.workers import Done, Event, run_locally


class Watcher:
    """Is told how a run goes. This one does nothing about it."""

    def started(self, tasks: Sequence[Assignment], reused: int, workers: int) -> None:
        """The manifest is saved and these tasks are to run; so many jobs had finished before."""

    def ended(self, task: Assignment, done: Done) -> None:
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
    extra: Sequence[Assignment] = (),
    retabulate: Callable[[Results], object] | None = None,
) -> tuple[Results, list[Done]]:
    """Run the plan's unfinished jobs and any `extra` tasks; give the results and how the extra tasks ended.

    Call this inside `store.claim(folder)`. A job that fails is listed in the manifest's `failures`.
    If the folder's tables show jobs that the plan does not have, `retabulate` rewrites them before any work.
    """
    watcher = watcher or Watcher()
    records, tasks = unfinished(plan, folder, watcher)
    tasks = sorted([*extra, *tasks], key=lambda task: -task.cost)  # so that no long one starts last
    manifest, extras = plan.manifest.model_copy(update={"failures": {}}), {}
    with _executor(plan, tasks, workers, scheduler) as (events, workers):
        if store.has_only_tables(folder):
            watcher.notice(f"{folder} has tables but no job records; this run replaces them when it ends.")
        elif store.keep_if_replaced(folder, manifest) and retabulate:
            watcher.notice(
                f"{folder} has results of other settings, data or code; the tables leave them out."
            )
            retabulate(_results(manifest, records))
        store.save_manifest(folder, manifest)
        if (folder / "splits.csv").resolve() not in map(Path.resolve, plan.inputs):
            store.write(folder / "splits.csv", folds.as_csv(plan.folds))
        watcher.started(tasks, len(records), workers)
        for task, done in _endings(events, watcher):
            if not task.jobs:
                extras[task] = done
            elif done.failure is None:
                for record in done.records:
                    store.save_record(folder, record)
                    records[record.key] = record
            else:
                news = done.failure not in manifest.failures.values()
                manifest.failures |= {job.key: done.failure for job in task.jobs}
                if news:  # for a report made mid-run; saving at each repeat would take quadratic time
                    store.save_manifest(folder, manifest)
            watcher.ended(task, done)
    if manifest.failures:
        store.save_manifest(folder, manifest)
    return _results(manifest, records), [extras[task] for task in extra]


def unfinished(plan: Plan, folder: Path, watcher: Watcher) -> tuple[dict[str, Record], list[Assignment]]:
    """The records that can be reused, by key, and the tasks for the other jobs."""
    records, tasks = {}, []
    for task in plan.tasks:
        for job in task.jobs:
            try:
                if record := store.read_record(folder, job.key):
                    records[job.key] = record
            except store.Damaged:
                watcher.notice(f"{folder / 'jobs' / job.key}.json is damaged; its job will run again.")
        if jobs := tuple(job for job in task.jobs if job.key not in records):
            tasks.append(replace(task, jobs=jobs, diagnose=task.diagnose and jobs[0] is task.jobs[0]))
    return records, tasks


def count_workers(wanted: int | None, tasks: Sequence[Assignment]) -> int:
    """As many as wanted, else one for each core that this process may use; no more than there are tasks."""
    return max(1, min(wanted or cpu_count(), len(tasks)))


@contextmanager
def _executor(
    plan: Plan, tasks: Sequence[Assignment], workers: int | None, scheduler: str | None
) -> Iterator[tuple[Iterable[Event], int]]:
    """The events of running the tasks, here or on a cluster, and the number of workers."""
    if scheduler is None:
        workers = count_workers(workers, tasks)
        with closing(run_locally(tasks, plan.datasets, workers)) as events:
            yield events, workers
    else:
        with closing(cluster.connect(scheduler)) as client:
            yield (
                cluster.run_on_cluster(client, tasks, plan.datasets, plan.modules),
                cluster.count_threads(client),
            )


def _results(manifest: Manifest, records: dict[str, Record]) -> Results:
    return Results(manifest, [records[key] for key in manifest.jobs if key in records])


def _endings(events: Iterable[Event], watcher: Watcher) -> Iterator[tuple[Assignment, Done]]:
    for event in events:
        if isinstance(event, tuple):
            yield event
        elif event is not None:
            watcher.notice(event)
        watcher.tick()
