"""Runs assignments in worker processes on this machine.

The standard process pools cannot stop a worker inside native code, and lose all their work when one crashes.
"""

import ctypes
import gc
import multiprocessing
import os
import platform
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
from fsopt.experiment.code import describe_error
from fsopt.experiment.job import Assignment
from fsopt.experiment.record import Record
from fsopt.jit import cpu_seconds
from fsopt.learners.global_config import default_sklearn_config

TICK = 0.25  # seconds between progress updates
COMPILING = "Compiling the kernels that this run needs. Each is compiled once, and kept for later runs."

# A fork copies these libraries' thread pools without the threads, so the child would wait for them for ever.
_FORK_UNSAFE = frozenset({"polars", "jax", "tensorflow"})
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)  # on Windows, SIGTERM cannot be caught either
_PR_SET_PDEATHSIG = 1
_M_TOP_PAD, _SPARE_BYTES = -2, 2**26


@dataclass(frozen=True)
class AssignmentResult:
    """The result of an assignment: its records, or the cause of its failure."""

    records: Sequence[Record] = ()
    failure: str | None = None  # its cause; there are no records then
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # not counting compilation


# What an executor yields: a finished assignment, a message for the user, or None once per tick.
Event = tuple[Assignment, AssignmentResult] | str | None


def run_assignment(assignment: Assignment, data: Dataset) -> AssignmentResult:
    start = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"), default_sklearn_config(), cpu_seconds() as cpu:
            records = assignment.run(data)
    except (Exception, SystemExit) as error:
        return AssignmentResult(failure=describe_error(error))
    return AssignmentResult(records, None, time.perf_counter() - start, cpu[0])


def can_fork() -> bool:
    """Whether workers can be forked, which saves each a second or two of importing the libraries."""
    return sys.platform == "linux" and _FORK_UNSAFE.isdisjoint(sys.modules)


def run_locally(
    assignments: Sequence[Assignment], datasets: Mapping[str, Dataset], workers: int
) -> Generator[Event, None, None]:
    """Run the assignments in order on `workers` processes. Closing the generator kills them all."""
    waiting, processes = deque(assignments), {}
    running: dict[Any, Assignment] = {}
    with tempfile.TemporaryDirectory(prefix="fsopt-") as scratch:
        # Unlike those of "spawn" and "forkserver", loky's workers do not run the caller's script again.
        context: Any = multiprocessing.get_context("fork") if can_fork() else get_context("loky")
        try:
            while waiting or running:
                while waiting and len(running) < workers:
                    pipe, child_pipe = context.Pipe()
                    running[pipe] = waiting.popleft()
                    first = cloudpickle.dumps(running[pipe])
                    arguments = (child_pipe, first, datasets, Path(scratch, "compiler"), os.getpid())
                    processes[pipe] = context.Process(target=_serve, args=arguments, daemon=True)
                    processes[pipe].start()
                    child_pipe.close()
                for pipe in wait(list(running), TICK):
                    yield _receive(pipe, running, waiting, processes)
                yield None
        finally:
            _stop(*processes.values())


def _receive(
    pipe: Any, running: dict[Any, Assignment], waiting: deque[Assignment], processes: dict[Any, Any]
) -> Event:
    """Read a worker's message. A worker that has finished gets the next assignment, or is stopped."""
    try:
        message = pipe.recv()
    except (EOFError, OSError):
        process = processes.pop(pipe)
        process.join(1)
        _stop(process)
        return running.pop(pipe), AssignmentResult(failure=_describe_crash(process.exitcode))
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


def _describe_crash(exit_code: int) -> str:
    if exit_code >= 0:
        return f"The worker process ended with exit code {exit_code}."
    hint = " If memory ran out, lower --jobs." if exit_code == -9 else ""
    return f"The worker process crashed ({signal.strsignal(-exit_code)}).{hint}"


def _serve(pipe: Connection, first: bytes, datasets: Mapping[str, Dataset], lock: Path, parent: int) -> None:
    """Run the `first` assignment, and then each that comes through the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    gc.freeze()  # garbage collection would copy every memory page that is shared with the parent
    _die_with(parent)
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ[variable] = "1"  # for libraries yet to be loaded
    threadpool_limits(1)
    if platform.libc_ver()[0] == "glibc":  # it would return each freed array to the system, and map it anew
        ctypes.CDLL(None).mallopt(_M_TOP_PAD, _SPARE_BYTES)
    event.register("numba:compiler_lock", _CompileLock(FileLock(lock)))
    event.register("numba:compile", _CompileNotice(pipe))
    with suppress(EOFError, OSError):
        assignment = cloudpickle.loads(first)
        while True:
            done = run_assignment(assignment, datasets[assignment.method.dataset])
            sys.stdout.flush()  # in case a plug-in printed something
            pipe.send_bytes(cloudpickle.dumps(done))
            assignment = pipe.recv()


def _die_with(parent: int) -> None:
    """End this process when its parent ends, however that happens."""
    if sys.platform == "linux":  # this signal also stops a fit that never releases the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:
        threading.Thread(target=_exit_after, args=[parent], daemon=True).start()


def _exit_after(parent: int) -> None:
    import psutil  # a dependency only on systems other than Linux

    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)


class _CompileLock(event.Listener):
    """Lets one worker compile at a time, so that the others find the Numba kernel in the cache."""

    def __init__(self, lock: Any) -> None:
        self._lock, self._is_ready = lock, False

    def on_start(self, _: event.Event) -> None:
        if not self._is_ready:  # Numba initialises itself on first use, which needs no lock
            self._is_ready = True
            cpu_target.target_context.refresh()
        self._lock.acquire(poll_interval=0.01)

    def on_end(self, _: event.Event) -> None:
        self._lock.release()


class _CompileNotice(event.Listener):
    """Tells the parent when one of fsopt's Numba kernels has to be compiled."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("fsopt."):
            self._pipe.send(COMPILING)

    def on_end(self, _: event.Event) -> None:
        pass
