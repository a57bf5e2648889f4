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
        progress.notice(f"{plural(len(failures), 'job')} failed. The same command tries again.")
    return 1 if failures else 0


def _list_jobs(plan: Plan, folder: Path, progress: Progress, workers: int | None) -> None:
    """Print each entry's jobs and their estimated run time."""
    records, waiting = runner.split_by_finished(plan, folder, progress)
    workers = runner.count_workers(workers, waiting)
    forecasts = forecast(plan, waiting, workers, progress)
    left, rows = Counter(assignment.method.entry for assignment in waiting), []
    guessed = {names for names in left if names not in forecasts or not forecasts[names].timed}
    for entry in plan.manifest.entries:
        names = (entry.dataset, entry.algorithm, entry.protocol)
        time = duration(forecasts[names].seconds * left[names]) if names in forecasts else ""
        finished = sum(key in records for key in entry.jobs)
        rows.append([*names, len(entry.jobs), finished, time + "?" * (names in guessed)])
    headers = ["Dataset", "Algorithm", "Protocol", "Jobs", "Finished", "CPU time to go"]
    click.echo(grid(headers, rows, texts=3))
    if guessed:
        click.echo(f"\n?: its trial failed or took over {TRIAL_SECONDS} s, so it may take much longer.")
    to_run = plural(sum(len(assignment.jobs) for assignment in waiting), "job")
    click.echo(f"\n{to_run} to run; {len(records):,} finished in {folder}.")
    if times := [forecasts[assignment.method.entry].seconds for assignment in waiting if forecasts]:
        total = f"{duration(max(sum(times) / workers, *times))} on {plural(workers, 'worker')}"
        click.echo(f"Estimated time: {total}. A search that stops early takes less.")
