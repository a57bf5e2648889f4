import os
import signal
import socket
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from fsopt.experiment import cluster, code, runner

CONFIG = """
algorithm: [{name: mine:draw, pause: 0.05}, {name: bpso, swarm_size: 5, iterations: 2}]
dataset: table.csv
learner: bayes
folds: 6
"""


@pytest.fixture(scope="module")
def dask():
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, scheduler_port=0, **loopback) as started:
        yield started.scheduler_address


class Killer(runner.Watcher):
    def __init__(self, victim):
        self.victim, self.count = victim, 0

    def ended(self, task, done):
        self.count += 1
        if self.count == 3:
            os.kill(self.victim, signal.SIGKILL)


def test_a_cluster_equals_a_local_run_with_no_shared_files_and_a_killed_worker(lab, dask):
    local, plan = lab.execute(CONFIG), lab.plan()
    Path("mine.py").unlink()
    Path("table.csv").unlink()
    with Client(dask, set_as_default=False) as client:
        victim = min(client.run(os.getpid).values())
        for out, watcher in (("calm", None), ("disturbed", Killer(victim))):
            results, _ = runner.execute(plan, lab.folder / out, watcher, scheduler=dask)
            assert len(results.records) == 12 and lab.timeless(results) == lab.timeless(local)
        assert victim not in client.run(os.getpid).values()


def test_workers_take_up_an_edited_module(lab, dask):
    lab.write(CONFIG)
    options = ("--scheduler", dask, "--set", "algorithm=mine:draw", "--set", "folds=2")
    assert lab.cli(*options).exit_code == 0
    with Path("mine.py").open("a") as file:
        file.write("draw = raises\n")
    lab.forget()
    lab.write(CONFIG.replace(", pause: 0.05", ""))
    result = lab.cli(*options)
    assert result.exit_code == 1 and "ZeroDivisionError" in result.stderr


def test_other_versions_are_refused(lab, dask, monkeypatch):
    other = code.versions() | {"fsopt": "0.0.1"}
    monkeypatch.setattr(code, "versions", lambda: other)
    lab.write(CONFIG)
    result = lab.cli("--scheduler", dask)
    assert result.exit_code == 2 and "versions differ" in result.stderr and "0.0.1" in result.stderr


def test_an_unreachable_scheduler(lab, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    lab.write(CONFIG)
    with socket.socket() as unused:  # ours, and not listening
        unused.bind(("127.0.0.1", 0))
        result = lab.cli("--scheduler", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert result.exit_code == 2 and "cannot reach a Dask scheduler" in result.stderr
