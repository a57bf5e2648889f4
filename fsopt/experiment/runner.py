"""Runs a plan in a results folder, reusing the jobs that have already finished there."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from joblib import cpu_count

from fsopt.errors import InputError
from fsopt.experiment import cluster, folds, store
from fsopt.experiment.job import SEARCH_DIGITS, Assignment
from fsopt.experiment.plan import Plan
from fsopt.experiment.record import Manifest, Record, Results
from fsopt.experiment.workers import AssignmentResult, Event, run_locally

Records = dict[str, Record]  # by key


class Watcher:
    """Callbacks for the progress of a run. In this base class they do nothing."""

    def started(self, assignments: Sequence[Assignment], reused: int, workers: int) -> None:
        """The manifest is saved and these assignments will run. `reused` jobs had finished before."""

    def ended(self, assignment: Assignment, done: AssignmentResult) -> None:
        """An assignment has finished or failed."""

    def notice(self, text: str) -> None:
        """A message for the user. The same text may arrive many times."""

    def tick(self) -> None:
        """Called a few times a second."""


def execute(
    plan: Plan,
    folder: Path,
    watcher: Watcher | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    extra: Sequence[Assignment] = (),
    meanwhile: Callable[[], object] = lambda: None,
    retabulate: Callable[[Results], object] | None = None,
    files: Mapping[Path, str | bytes] | None = None,
) -> tuple[Results, list[AssignmentResult]]:
    """Run the plan's unfinished jobs and any `extra` assignments, and return the results of both.

    Call this inside `store.lock_folder(folder)`. A job that fails is listed in the manifest's `failures`. If
    the folder's tables show jobs that the plan does not have, `retabulate` rewrites them before any work.
    `meanwhile` is called often, once the workers have started. `files` are saved with the manifest.
    """
    watcher = watcher or Watcher()
    if scheduler is not None and workers is not None:
        watcher.notice("--jobs has no effect with --scheduler: the cluster's workers are used.")
    records, assignments = split_by_finished(plan, folder, watcher)
    # The longest go first, so that no worker is left running one alone at the end.
    assignments = sorted([*extra, *assignments], key=lambda assignment: -assignment.cost)
    manifest, extras = plan.manifest.model_copy(update={"failures": {}}), {}
    with _executor(plan, assignments, workers, scheduler) as (events, workers):
        if store.has_only_tables(folder):
            watcher.notice(f"{folder} has tables but no job records; this run replaces them when it ends.")
        elif store.archive_replaced_manifest(folder, manifest) and retabulate:
            if not any(job.searched for assignment in assignments for job in assignment.jobs):
                others = "results of other settings, data or code"
                watcher.notice(f"{folder} has {others}; the tables leave them out.")
            retabulate(_results(manifest, records))
        store.save_manifest(folder, manifest)
        for path, content in (files or {}).items():
            store.write(path, content)
        if (folder / "splits.csv").resolve() not in map(Path.resolve, plan.inputs):
            store.write(folder / "splits.csv", folds.as_csv(plan.folds))
        watcher.started(assignments, len(records), workers)
        for event in events:
            meanwhile()
            watcher.tick()
            if isinstance(event, str):
                watcher.notice(event)
            if not isinstance(event, tuple):
                continue
            assignment, done = event
            if not assignment.jobs:
                extras[assignment] = done
            elif done.failure is None:
                for record in done.records:
                    store.save_record(folder, record)
                    records[record.key] = record
            else:
                is_new_failure = done.failure not in manifest.failures.values()
                manifest.failures |= {job.key: done.failure for job in assignment.jobs}
                if is_new_failure:  # for reports made mid-run; saving every failure takes quadratic time
                    store.save_manifest(folder, manifest)
            watcher.ended(assignment, done)
    if manifest.failures:
        store.save_manifest(folder, manifest)
    return _results(manifest, records), [extras[assignment] for assignment in extra]


def split_by_finished(plan: Plan, folder: Path, watcher: Watcher) -> tuple[Records, list[Assignment]]:
    """The records that can be reused, and the assignments for the other jobs.

    A job whose search is saved under other learners or metrics gets an assignment that only scores it.
    """
    records, assignments = {}, []
    keys = {path.stem for path in folder.glob("jobs/*.json")}
    saved = {key[:SEARCH_DIGITS]: key for key in sorted(keys)}
    for assignment in plan.assignments:
        jobs = []
        for job in assignment.jobs:
            record, key = None, job.key if job.key in keys else saved.get(job.key[:SEARCH_DIGITS], job.key)
            try:
                record = store.read_record(folder, key)
            except store.DamagedFileError:
                watcher.notice(f"{folder / 'jobs' / key}.json is damaged; its job will run again.")
            if record is None:
                jobs.append(job)
            elif record.key == job.key:
                records[job.key] = record
            else:
                assignments.append(replace(assignment, jobs=(replace(job, searched=record),)))
        if jobs:
            diagnose = assignment.diagnose and jobs[0] is assignment.jobs[0]
            assignments.append(replace(assignment, jobs=tuple(jobs), diagnose=diagnose))
    if count := sum(bool(assignment.jobs[0].searched) for assignment in assignments):
        watcher.notice(f"Scoring saved subsets again, without a new search: {count:,}.")
    return records, assignments


def count_workers(requested: int | None, assignments: Sequence[Assignment]) -> int:
    """The number requested, or else one per available core, but no more than there are assignments."""
    return max(1, min(requested or cpu_count(), len(assignments)))


@contextmanager
def _executor(
    plan: Plan, assignments: Sequence[Assignment], workers: int | None, scheduler: str | None
) -> Iterator[tuple[Iterable[Event], int]]:
    """Run the assignments locally or on a cluster. Yields their events and the number of workers."""
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise InputError(f"jobs must be a number of processes, or None for all cores; got {workers!r}.")
    if scheduler is None:
        workers = count_workers(workers, assignments)
        with closing(run_locally(assignments, plan.datasets, workers)) as events:
            yield events, workers
    else:
        with cluster.connect(scheduler) as client:
            yield cluster.run_on_cluster(client, assignments, plan), cluster.count_threads(client)


def _results(manifest: Manifest, records: Records) -> Results:
    return Results(manifest, [records[key] for key in manifest.jobs if key in records])
