"""Runs assignments on an existing Dask cluster. Its workers need fsopt, but no shared file system."""

import logging
import pickle
import sys
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from fsopt.data.dataset import Dataset
from fsopt.errors import InputError
from fsopt.experiment import code
from fsopt.experiment.job import Assignment
from fsopt.experiment.plan import Plan
from fsopt.experiment.workers import TICK, AssignmentResult, Event, run_assignment

_CONNECT_SECONDS = 5


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client for the scheduler at this address. Checks that all workers run this version of fsopt."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install fsopt with its `dask` extra.") from None
    if not address.strip():  # Dask would start a local cluster
        raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786.")
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)  # errors are raised as exceptions instead
    try:
        with warnings.catch_warnings(action="ignore"):  # Dask warns of version mismatches; we check below
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. "
            "Check that `dask scheduler` is running, and the address that it printed."
        ) from error
    with closing(client):
        for worker, versions in client.run(code.fingerprint, on_error="return").items():
            _check_versions(f"the worker at {worker}", {} if isinstance(versions, Exception) else versions)
        yield client


def count_threads(client: Any) -> int:
    return sum(client.nthreads().values())


def run_on_cluster(client: Any, assignments: Sequence[Assignment], plan: Plan) -> Iterator[Event]:
    """Run the assignments in order, as many at a time as the cluster has threads."""
    try:
        yield from _run(client, deque(assignments), plan)
    except (OSError, RuntimeError, CancelledError) as error:
        cause = f"could not run the jobs ({error})" if client.status == "running" else "has gone"
        raise ConnectionError(
            f"the Dask scheduler {cause}. Finished jobs are kept; run the same command again to resume."
        ) from error


def _run(client: Any, waiting: deque[Assignment], plan: Plan) -> Iterator[Event]:
    running: dict[Any, Assignment] = {}
    finished: SimpleQueue[Any] = SimpleQueue()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Tables are submitted as tasks, which Dask reruns if a worker is lost. Scattered data would be gone.
        tables = {
            label: client.submit(pickle.loads, pickle.dumps(plan.folds[label].data), pure=False)
            for label in {assignment.method.dataset for assignment in waiting}
        }
    while waiting or running:
        if not (threads := count_threads(client)):  # workers come and go
            yield "The cluster has no workers; waiting for one to join."
        while waiting and len(running) < threads:
            assignment = waiting.popleft()
            # These are sent as bytes, so that Dask does not look into them or unpickle them.
            payload = cloudpickle.dumps(assignment), pickle.dumps(tuple(plan.modules.items()))
            future = client.submit(_work, *payload, tables[assignment.method.dataset], pure=False)
            running[future] = assignment
            future.add_done_callback(finished.put)
        with suppress(Empty):
            future = finished.get(timeout=TICK)
            yield running.pop(future), _result_of(future)
        yield None


def _result_of(future: Any) -> AssignmentResult:
    from distributed import KilledWorker

    try:
        versions, done = future.result()
    except KilledWorker:
        cause = "Each worker that took this job died. If memory ran out, give workers more."
        return AssignmentResult(failure=cause)
    except ImportError:
        versions, done = {}, None
    _check_versions("a worker that joined the cluster", versions)
    return done


def _check_versions(worker: str, versions: dict[str, str]) -> None:
    local, fix = code.fingerprint(), "Install the same versions everywhere, and restart the workers."
    if not versions:
        raise InputError(f"{worker} cannot import fsopt {local['fsopt']}. {fix}")
    for name, number in local.items():
        if versions.get(name) != number:
            raise InputError(
                f"versions differ: {worker} has {name} {versions.get(name)}, and this machine {number}. {fix}"
            )


_setup_lock = threading.Lock()
_installed: dict[bytes, tempfile.TemporaryDirectory[str]] = {}


def _work(assignment: bytes, modules: bytes, data: Dataset) -> tuple[dict[str, str], AssignmentResult]:
    """Runs on a worker. Returns the worker's versions and the assignment's result."""
    with _setup_lock:
        if modules not in _installed:
            threadpool_limits(1)
            _install(modules)
    return code.fingerprint(), run_assignment(pickle.loads(assignment), data)


def _install(modules: bytes) -> None:
    """Make the user's modules importable on this worker, replacing those of an earlier run."""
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
