"""Runs assignments in worker processes on this machine.

The standard pools cannot stop a worker inside native code, and lose all their work when one crashes.
"""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle
from filelock import FileLock
from joblib.externals.loky.backend import get_context
from numba.core import event
from numba.core.registry import cpu_target
from threadpoolctl import threadpool_limits

from fsopt.data.dataset import Dataset
from fsopt.experiment.code import cause
from fsopt.experiment.job import Assignment
from fsopt.experiment.record import Record
from fsopt.jit import cpu_seconds

TICK = 0.25  # seconds between signs of life
COMPILING = "Compiling the kernels that this run needs. Each is compiled once, and kept for later runs."

# A forked worker starts with the libraries and the tables in place, but forking is safe on Linux only.
# Unlike the standard "spawn", loky's workers do not run the caller's script again.
FRESH = get_context("loky")
CONTEXT: Any = multiprocessing.get_context("fork") if sys.platform == "linux" else FRESH
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)  # on Windows, that one cannot be caught either
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Done:
    """How an assignment ended: with its records, or with the cause of its failure."""

    records: Sequence[Record] = ()
    failure: str | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # compiling apart


# What an executor yields: an assignment that has ended, a notice for the user, or None as time passes.
Event = tuple[Assignment, Done] | str | None


def attempt(assignment: Assignment, data: Dataset) -> Done:
    start = time.perf_counter()
    try:
        with warnings.catch_warnings(), cpu_seconds() as cpu:
            warnings.simplefilter("ignore")
            records = assignment.run(data)
    except (Exception, SystemExit) as error:
        return Done(failure=cause(error))
    return Done(records, None, time.perf_counter() - start, cpu[0])


def run_locally(
    assignments: Sequence[Assignment], datasets: Mapping[str, Dataset], workers: int
) -> Generator[Event, None, None]:
    """Run the assignments in order on so many processes. Closing the generator kills them all."""
    waiting, processes = deque(assignments), {}
    running: dict[Any, Assignment] = {}
    with tempfile.TemporaryDirectory(prefix="fsopt-") as scratch:
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    pipe, theirs = CONTEXT.Pipe()
                    running[pipe] = waiting.popleft()
                    arguments = (theirs, running[pipe], datasets, Path(scratch) / "compiler", os.getpid())
                    processes[pipe] = CONTEXT.Process(target=_serve, args=arguments, daemon=True)
                    processes[pipe].start()
                    theirs.close()
                for pipe in wait(list(running), TICK):
                    yield _receive(pipe, running, waiting, processes)
                yield None
        finally:
            _stop(*processes.values())


def _receive(
    pipe: Any, running: dict[Any, Assignment], waiting: deque[Assignment], processes: dict[Any, Any]
) -> Event:
    """Take a worker's message. A worker that has ended its assignment gets the next one, or is stopped."""
    try:
        message = pipe.recv()
    except (EOFError, OSError):
        process = processes.pop(pipe)
        process.join(1)
        _stop(process)
        return running.pop(pipe), Done(failure=_crash(process.exitcode))
    if isinstance(message, str):
        return message
    assignment = running.pop(pipe)
    if waiting:
        running[pipe] = waiting.popleft()
        with suppress(OSError):  # a worker that has just died is noticed by the next wait
            pipe.send_bytes(cloudpickle.dumps(running[pipe]))
    else:
        _stop(processes.pop(pipe))
    return assignment, message


def _stop(*processes: Any) -> None:
    started = [process for process in processes if process.pid]
    for process in started:
        if process.is_alive():
            os.kill(process.pid, _KILL)
    for process in started:
        process.join()


def _crash(exit_code: int) -> str:
    if exit_code >= 0:
        return f"The worker process ended with exit code {exit_code}."
    hint = " If memory ran out, lower --jobs." if exit_code == -9 else ""
    return f"The worker process crashed ({signal.strsignal(-exit_code)}).{hint}"


def _serve(
    pipe: Connection, assignment: Assignment, datasets: Mapping[str, Dataset], lock: Path, parent: int
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    gc.freeze()  # a collection would copy every page that is shared with the parent
    _die_with(parent)
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = "1"  # for libraries yet to be loaded
    threadpool_limits(1)
    event.register("numba:compiler_lock", _Turns(FileLock(lock)))
    event.register("numba:compile", _Notice(pipe))
    with suppress(EOFError, OSError):
        while True:
            done = attempt(assignment, datasets[assignment.method.dataset])
            sys.stdout.flush()  # what the user's own algorithm printed
            pipe.send_bytes(cloudpickle.dumps(done))
            assignment = pipe.recv()


def _die_with(parent: int) -> None:
    """End this process when its parent ends, however that happens."""
    if sys.platform == "linux":  # the kernel's signal reaches a fit that never lets a Python thread run
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:
        threading.Thread(target=_follow, args=[parent], daemon=True).start()


def _follow(parent: int) -> None:
    import psutil  # installed only where there is no such signal

    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)


class _Turns(event.Listener):
    """Workers take turns at the compiler: the first compiles a kernel, and the rest find it in the cache."""

    def __init__(self, lock: Any) -> None:
        self._lock, self._is_ready = lock, False

    def on_start(self, _: event.Event) -> None:
        if not self._is_ready:  # Numba sets itself up on first use, and for that no worker need wait
            self._is_ready = True
            cpu_target.target_context.refresh()
        self._lock.acquire(poll_interval=0.01)

    def on_end(self, _: event.Event) -> None:
        self._lock.release()


class _Notice(event.Listener):
    """Tells the parent when one of fsopt's kernels is not in the cache."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("fsopt."):
            self._pipe.send(COMPILING)

    def on_end(self, _: event.Event) -> None:
        pass
