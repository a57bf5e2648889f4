"""Progress reporting on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import click
from rich import progress
from rich.console import Console

from fsopt.experiment.job import Assignment
from fsopt.experiment.runner import Watcher
from fsopt.experiment.workers import COMPILING, TICK, AssignmentResult
from fsopt.report.formatting import plural
from fsopt.report.tables.formats import plain

_SECONDS_BETWEEN_LINES = 10


class Progress(Watcher):
    """Shows progress and notices. Use it as a context manager, which removes the bar on exit."""

    def __init__(self) -> None:
        self._bar: progress.Progress | None = None
        self._notices: set[str] = set()
        self._start = self._last_shown = time.monotonic()
        self._workers = 1
        self._total = self._ended = self._ended_at_line = self._failed = 0
        self._total_cost = self._ended_cost = 0.0  # as estimated in the plan

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None

    def started(self, assignments: Sequence[Assignment], reused: int, workers: int) -> None:
        self._start = self._last_shown = time.monotonic()
        self._workers, self._total = workers, sum(len(assignment.jobs) or 1 for assignment in assignments)
        self._total_cost = sum(assignment.cost for assignment in assignments)
        if reused:
            self.notice(f"Reusing {plural(reused, 'finished job')}.")
        if not assignments:
            return
        self.notice(f"Running {plural(self._total, 'job')} on {plural(workers, 'worker')}.")
        if sys.stderr.isatty():
            columns = (progress.BarColumn(), progress.TextColumn("{task.description}"))
            # tick() redraws the bar, because a refresh thread would make it unsafe to fork workers.
            self._bar = progress.Progress(
                *columns,
                console=Console(file=sys.__stderr__),  # `sys.stderr` escapes control characters
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(self._status(), total=self._total)
            self._bar.start()

    def ended(self, assignment: Assignment, done: AssignmentResult) -> None:
        self._ended += len(assignment.jobs) or 1
        self._ended_cost += assignment.cost
        if done.failure is not None:
            self._failed += len(assignment.jobs) or 1
            self.notice(f"{assignment.method.label} on {assignment.method.dataset} failed: {done.failure}")
        if self._ended == self._total:
            failed = f"; {self._failed} failed" if self._failed else ""
            elapsed = duration(time.monotonic() - self._start)
            self.notice(f"{self._ended}/{self._total} jobs in {elapsed}{failed}.")

    def notice(self, text: str) -> None:
        if text in self._notices:
            return
        self._notices.add(text)
        text = "\n".join(map(plain, text.splitlines()))
        if self._bar is not None:
            self._bar.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            click.echo(text, err=True)

    def tick(self) -> None:
        waited = time.monotonic() - self._last_shown
        if self._bar is not None and waited >= TICK:
            self._bar.update(
                self._bar.task_ids[0], completed=self._ended, description=self._status(), refresh=True
            )
        elif waited >= _SECONDS_BETWEEN_LINES and self._ended_at_line < self._ended < self._total:
            self._ended_at_line = self._ended
            click.echo(self._status(), err=True)
        else:
            return
        self._last_shown = time.monotonic()

    def _status(self) -> str:
        elapsed = time.monotonic() - self._start
        status = f"{self._ended}/{self._total} jobs, {duration(elapsed)} so far"
        # The first jobs include compile time, so their pace is misleading.
        if not self._ended_cost or (COMPILING in self._notices and self._ended <= 2 * self._workers):
            return status
        return f"{status}, ETA {duration(max(1, elapsed * (self._total_cost / self._ended_cost - 1)))}"


def make_watcher(progress: bool) -> AbstractContextManager[Watcher]:
    return Progress() if progress else nullcontext(Watcher())


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
