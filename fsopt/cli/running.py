"""The implementation of `fsopt run`, including `--dry-run`."""

from collections import Counter
from pathlib import Path

import click

from fsopt.api import execute_plan, plan_run
from fsopt.config.document import Document
from fsopt.experiment import runner, store
from fsopt.experiment.forecast import TRIAL_SECONDS, forecast
from fsopt.experiment.plan import Plan
from fsopt.progress import Progress, duration
from fsopt.report.formatting import plural
from fsopt.report.tables.formats import grid


def run(document: Document, out: Path | None, jobs: int | None, scheduler: str | None, dry_run: bool) -> int:
    """Run the config, or only list its jobs, and return the exit code."""
    with Progress() as progress:
        plan = plan_run(document, progress)
        folder = out or Path("results", store.folder_name(plan.manifest.name))
        store.check_usable(folder)
        if dry_run:
            _list_jobs(plan, folder, progress, jobs)
            return 0
        results, tables = execute_plan(plan, folder, progress, jobs, scheduler)
    click.echo(tables)
    progress.notice(f"Saved in {folder}. For the figures, open {folder / 'report.html'}")
    if failures := results.manifest.failures:
        progress.notice(f"{plural(len(failures), 'job')} failed. Run the same command to try them again.")
    return 1 if failures else 0


def _list_jobs(plan: Plan, folder: Path, progress: Progress, workers: int | None) -> None:
    """Print each entry's jobs and their estimated run time."""
    records, waiting = runner.split_by_finished(plan, folder, progress)
    workers = runner.count_workers(workers, waiting)
    searches = [assignment for assignment in waiting if not assignment.jobs[0].searched]
    seconds, timed = forecast(plan, searches, workers, progress)
    left, rows = Counter(assignment.method.entry for assignment in searches), []
    for entry in plan.manifest.entries:
        names = (entry.dataset, entry.algorithm, entry.protocol)
        time = duration(seconds[names] * left[names]) if names in seconds else ""
        time += "?" * (names in left and names not in timed)
        rows.append([*names, len(entry.jobs), sum(key in records for key in entry.jobs), time])
    click.echo(
        grid(["Dataset", "Algorithm", "Protocol", "Jobs", "Finished", "CPU time to go"], rows, texts=3)
    )
    if left.keys() - timed:
        click.echo(f"\n?: no whole job finished in the {TRIAL_SECONDS} s of trials, so this is rough.")
    to_run = plural(sum(len(assignment.jobs) for assignment in waiting), "job")
    click.echo(f"\n{to_run} to run; {len(records):,} finished in {folder}.")
    if times := [seconds[assignment.method.entry] for assignment in searches if seconds]:
        total = f"{duration(max(sum(times) / workers, *times))} on {plural(workers, 'worker')}"
        click.echo(f"Estimated time: {total} ({duration(sum(times))} of CPU time).")
