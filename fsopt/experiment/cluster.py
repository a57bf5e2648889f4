"""Runs assignments on an existing Dask cluster. Its workers need fsopt, and none of this machine's files."""

import logging
import pickle
import sys
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.experiment import code
from fsopt.experiment.job import Assignment
from fsopt.experiment.workers import TICK, Done, Event, attempt

_CONNECT_SECONDS = 5
_RECOUNT_SECONDS = 2  # workers come and go


def connect(address: str) -> Any:
    """A Dask client for the scheduler at this address, whose workers all run this same fsopt."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install fsopt with its `dask` extra.") from None
    if not address.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786.")
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)  # what matters is raised
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # its own table of versions
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. "
            "Check that `dask scheduler` is running, and the address that it printed."
        ) from error
    try:
        for worker, theirs in client.run(code.fingerprint, on_error="return").items():
            _compare(f"the worker at {worker}", {} if isinstance(theirs, Exception) else theirs)
    except BaseException:
        client.close()
        raise
    return client


def count_threads(client: Any) -> int:
    return sum(client.nthreads().values())


def run_on_cluster(
    client: Any,
    assignments: Sequence[Assignment],
    datasets: Mapping[str, Dataset],
    modules: Mapping[str, bytes],
) -> Generator[Event, None, None]:
    """Run the assignments in order, one for each of the cluster's threads at a time."""
    try:
        yield from _run(client, deque(assignments), datasets, modules)
    except (OSError, RuntimeError, CancelledError) as error:
        cause = f"could not run the jobs ({error})" if client.status == "running" else "has gone"
        raise ConnectionError(
            f"the Dask scheduler {cause}. Finished jobs are kept; the same command carries on."
        ) from error


def _run(
    client: Any, waiting: deque[Assignment], datasets: Mapping[str, Dataset], modules: Mapping[str, bytes]
) -> Generator[Event, None, None]:
    running: dict[Any, Assignment] = {}
    ended: SimpleQueue[Any] = SimpleQueue()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As tasks, which the scheduler runs again if a worker is lost; scattered data would be lost with it.
        tables = {
            label: client.submit(pickle.loads, pickle.dumps(datasets[label]), pure=False)
            for label in {assignment.method.dataset for assignment in waiting}
        }
    threads, recount_at = 0, 0.0
    while waiting or running:
        if time.monotonic() > recount_at:
            threads, recount_at = count_threads(client), time.monotonic() + _RECOUNT_SECONDS
            if not threads:
                yield "The cluster has no workers; waiting for one to join."
        while waiting and len(running) < threads:
            assignment = waiting.popleft()
            own = (
                cloudpickle.dumps(assignment),
                pickle.dumps(tuple(modules.items())),
            )  # as bytes, Dask leaves them alone
            future = client.submit(_work, *own, tables[assignment.method.dataset], pure=False)
            running[future] = assignment
            future.add_done_callback(ended.put)
        with suppress(Empty):
            future = ended.get(timeout=TICK)
            yield running.pop(future), _ending(future)
        yield None


def _ending(future: Any) -> Done:
    from distributed import KilledWorker

    try:
        theirs, done = future.result()
    except KilledWorker:
        return Done(failure="Each worker that took this job died. If memory ran out, give workers more.")
    except ImportError:
        theirs, done = {}, None
    _compare("a worker that joined the cluster", theirs)
    return done


def _compare(worker: str, theirs: dict[str, str]) -> None:
    ours, fix = code.fingerprint(), "Install the same versions everywhere, and restart the workers."
    if not theirs:
        raise InputError(f"{worker} cannot import fsopt {ours['fsopt']}. {fix}")
    for name, number in ours.items():
        if theirs.get(name) != number:
            raise InputError(
                f"versions differ: {worker} has {name} {theirs.get(name)}, and this machine {number}. {fix}"
            )


_setting_up = threading.Lock()
_installed: dict[bytes, tempfile.TemporaryDirectory[str]] = {}


def _work(assignment: bytes, modules: bytes, data: Dataset) -> tuple[dict[str, str], Done]:
    """On a worker: its versions, and how the assignment ended."""
    with _setting_up:
        _use_one_thread()
        if modules not in _installed:
            _install(modules)
    return code.fingerprint(), attempt(pickle.loads(assignment), data)


@cache
def _use_one_thread() -> None:
    threadpool_limits(1)


def _install(modules: bytes) -> None:
    """Put the user's own modules in place of those of an earlier run."""
    while _installed:
        _, earlier = _installed.popitem()
        sys.path.remove(earlier.name)
        earlier.cleanup()
    folder = _installed[modules] = tempfile.TemporaryDirectory(prefix="fsopt-")
    packages = set()
    for name, source in pickle.loads(modules):
        path = Path(folder.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source)
        packages.add(name.partition("/")[0].removesuffix(".py"))
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    sys.path.insert(0, folder.name)
