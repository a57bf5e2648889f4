"""What `fsopt run` does, and says."""

from collections import Counter
from functools import partial
from pathlib import Path

import click

from fsopt.cli.progress import Progress, counted, duration
from fsopt.config.document import Document
from fsopt.experiment import runner, store
from fsopt.experiment.forecast import TRIAL_SECONDS, estimate
from fsopt.experiment.plan import Plan, make_plan
from fsopt.report.notices import job_notes
from fsopt.report.outputs import TABLES, write_outputs
from fsopt.report.published import SOURCES
from fsopt.report.study import Study
from fsopt.report.tables.formats import grid

_INTERRUPTED = 130  # as shells report Ctrl-C


def prepare(document: Document, out: Path | None) -> tuple[Plan, Path, Progress]:
    """Check everything that can be checked, and say what reading the tables found."""
    plan, progress = make_plan(document, tables=TABLES, published=SOURCES), Progress()
    folder = out or Path("results", store.folder_name(plan.manifest.name))
    store.check_usable(folder)
    for info in plan.manifest.datasets:
        for note in info.notes:
            progress.notice(f"{info.label}: {note}")
    return plan, folder, progress


def carry_out(
    plan: Plan, folder: Path, progress: Progress, workers: int | None, scheduler: str | None
) -> int:
    """Run the unfinished jobs, save and print the tables, and give the exit code."""
    tables = partial(write_outputs, folder=folder, page=False)
    with store.claim(folder):
        try:
            with progress:
                results, _ = runner.execute(plan, folder, progress, workers, scheduler, retabulate=tables)
            click.echo(write_outputs(results, folder))
        except KeyboardInterrupt:
            progress.notice(
                "Stopped. Finished jobs are kept: the same command carries on, and "
                f"`fsopt report {folder}` shows them."
            )
            return _INTERRUPTED
    for line in job_notes(Study(results)):
        progress.notice(line)
    progress.notice(f"Saved in {folder}. For the figures, open {folder / 'report.html'}")
    if failures := results.manifest.failures:
        progress.notice(f"{counted(len(failures), 'job')} failed. The same command tries again.")
    return 1 if failures else 0


def list_jobs(plan: Plan, folder: Path, progress: Progress, workers: int | None) -> None:
    """Print each entry's jobs and the time that they should take."""
    records, tasks = runner.unfinished(plan, folder, progress)
    workers = runner.count_workers(workers, tasks)
    estimates = estimate(plan, tasks, workers, progress)
    left, rows = Counter(task.entry for task in tasks), []
    guessed = {names for names in left if names not in estimates or not estimates[names].timed}
    for entry in plan.manifest.entries:
        names = (entry.dataset, entry.algorithm, entry.protocol)
        time = duration(estimates[names].seconds * left[names]) if names in estimates else ""
        finished = sum(key in records for key in entry.jobs)
        rows.append([*names, len(entry.jobs), finished, time + "?" * (names in guessed)])
    headers = ["Dataset", "Algorithm", "Protocol", "Jobs", "Finished", "CPU time to go"]
    click.echo(grid(headers, rows, texts=3))
    if guessed:
        click.echo(f"\n?: its trial did not finish within {TRIAL_SECONDS} s, and it may take much longer.")
    to_run = counted(sum(len(task.jobs) for task in tasks), "job")
    click.echo(f"\n{to_run} to run; {len(records):,} finished in {folder}.")
    if times := [estimates[task.entry].seconds for task in tasks if estimates]:
        total = f"{duration(max(sum(times) / workers, *times))} on {counted(workers, 'worker')}"
        click.echo(f"Estimated time: {total}. A search that stops early takes less.")
