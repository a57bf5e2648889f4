import errno
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from fsopt import progress
from fsopt.cli import main
from fsopt.config.document import read_config
from fsopt.config.interpret import plan_config
from fsopt.errors import InputError
from fsopt.experiment import code, store
from fsopt.experiment.workers import AssignmentResult

BASE = "dataset: table.csv\nlearner: linear\ninner_folds: 2\nfolds: 3\n"
DRAW = BASE + "algorithm: mine:draw\n"
forks = pytest.mark.skipif(sys.platform != "linux", reason="starts runs by forking")


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stamps(lab):
    return {path: path.stat().st_mtime_ns for path in lab.out.glob("jobs/*.json")}


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def background(lab, *options):
    """`fsopt run` in a process group of its own, as in a terminal."""

    def command():
        os.setpgrp()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.exit(lab.cli(*options).exit_code)

    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def test_only_new_jobs_run_and_nothing_is_deleted(lab):
    lab.write(DRAW)
    assert lab.cli().exit_code == 0
    before = stamps(lab)
    grown = lab.cli("--set", "algorithm=[all_features, mine:draw]", "--set", "repeats=2")
    assert "Reusing 3 finished jobs.\nRunning 9 jobs" in grown.stderr
    assert lab.cli("--set", "wa=0.5").exit_code == 0
    assert len(pd.read_csv("out/folds.csv")) == 3
    assert "Running" not in lab.cli().stderr
    assert len(stamps(lab)) == 15 and before.items() <= stamps(lab).items()
    assert len(list(lab.out.glob("earlier/*.json"))) == 2


def test_a_clone_s_tables_stand_until_its_run_ends(lab, monkeypatch):
    lab.write(DRAW)
    lab.cli()
    shutil.rmtree("out/jobs")
    committed = Path("out/summary.csv").read_text()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(progress.Progress, "started", interrupt)
        assert lab.cli("--set", "folds=4").exit_code == 130
    assert Path("out/summary.csv").read_text() == committed
    assert "has tables but no job records" in lab.cli("--set", "folds=4").stderr
    assert pd.read_csv("out/summary.csv").finished_jobs.tolist() == [4]


def test_a_shipped_config_s_manifest_names_no_folder(lab):
    manifest = plan_config(read_config("pso_svm")).manifest
    store.save_manifest(lab.out, manifest)
    assert "/" not in Path("out/manifest.json").read_text().replace("\\", "/")
    assert store.read_manifest(lab.out) == manifest


def test_the_cost_guess_follows_what_an_algorithm_states(lab):
    def cost(algorithm, *overrides):
        return lab.plan(f"algorithm: {algorithm}\ndataset: table.csv", *overrides).assignments[0].cost

    assert cost("bpso", "iterations=300") == pytest.approx(3 * cost("bpso"))
    assert cost("anova", "inner_repeats=2") == pytest.approx(2 * cost("anova")) and cost("anova") < cost(
        "bpso"
    )


def test_an_earlier_manifest_still_finds_its_records(lab):
    first = lab.execute(DRAW)
    lab.execute(DRAW, "seed=1")
    next(lab.out.glob("earlier/*.json")).replace(lab.out / "manifest.json")
    assert store.load(lab.out) == first


@pytest.mark.parametrize("change", ["cell", "name", "positive=no", "wa=0.5", "seed=1", "folds=4", "fsopt"])
def test_a_change_leaves_no_job_to_reuse(lab, monkeypatch, change):
    before = lab.plan(DRAW).manifest.jobs
    if change == "cell":
        lab.table.loc[7, "f"] += 0.001
    elif change == "name":
        lab.table = lab.table.rename(columns={"f": "g"})
    elif change == "fsopt":
        edited = code.versions() | {"fsopt code": "edited"}
        monkeypatch.setattr(code, "versions", lambda: edited)
    lab.table.to_csv("table.csv", index=False)
    assert not set(before) & set(lab.plan(DRAW, *[change] * ("=" in change)).manifest.jobs)


def test_editing_the_user_s_modules_redoes_their_jobs_alone(lab):
    Path("helper.py").write_text(
        "from sklearn.naive_bayes import GaussianNB\nclass Bayes(GaussianNB): pass\n"
    )
    with Path("mine.py").open("a") as file:
        file.write("def later():\n    import helper\n")
    config = BASE + "algorithm: [anova, mine:draw, {name: all_features, learner: {class: helper.Bayes}}]"
    results = lab.execute(config)
    assert len(results.records) == 9
    before = [entry.jobs for entry in results.manifest.entries]
    for edited, same in (("mine.py", [True, False, True]), ("helper.py", [True, False, False])):
        with Path(edited).open("a") as file:
            file.write("LIMIT = 2\n")
        lab.forget()
        after = [entry.jobs for entry in lab.plan().manifest.entries]
        assert [old == new for old, new in zip(before, after, strict=True)] == same
        before = after


def test_a_broken_module_is_a_config_error(lab):
    Path("mine.py").write_text("\nundefined\n")
    with pytest.raises(InputError, match=r"line 5: .*NameError.*mine.py, line 2"):
        lab.plan(DRAW)


def test_failures_stop_nothing_else(lab):
    lab.write(BASE + "algorithm: [mine:raises, mine:crashes, mine:draw]")
    result = lab.cli()
    assert result.exit_code == 1
    assert result.stderr.count("ZeroDivisionError: division by zero (mine.py, line") == 1
    assert "crashes on table failed: The worker process crashed" in result.stderr
    results = store.load(lab.out)
    assert [record.algorithm for record in results.records] == ["draw"] * 3
    assert len(results.manifest.failures) == 6
    assert "Running 6 jobs" in lab.cli().stderr


POLARS_SCRIPT = """
import os, fsopt, numpy as np, polars as pl

def spreads(X):
    return np.array(pl.DataFrame(X).sort("column_0").select(pl.all().std()).row(0))

def widest(problem, settings, rng):
    assert type(problem.data.X) is np.ndarray
    return fsopt.Selection(spreads(problem.data.X) > 100)

def crashes(problem, settings, rng):
    os._exit(3)

spreads(np.eye(3))
config = {"algorithm": [widest, crashes], "dataset": "wine", "learner": "linear", "test_size": 0.3}
results = fsopt.run(config, jobs=1)
print(*results.records[0].features, *results.manifest.failures.values())
"""


def test_a_script_that_has_used_polars_does_not_hang(tmp_path):
    (script := tmp_path / "script.py").write_text(POLARS_SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout == "proline The worker process ended with exit code 3.\n", done.stderr


@forks
def test_killed_and_resumed_equals_undisturbed(lab):
    undisturbed = lab.execute(DRAW + "repeats: 8\npause: 0.03", out="calm", workers=2)
    for finished in (0, 3, 9, 14):
        with background(lab, "--jobs", "2"):
            until(lambda n=finished: (lab.out / "manifest.json").exists() and len(stamps(lab)) >= n)
    assert lab.cli().exit_code == 0
    assert lab.timeless(store.load(lab.out)) == lab.timeless(undisturbed)


@forks
@pytest.mark.parametrize(
    ("workers", "how", "forked"),
    [(1, "ctrl-c", False), (2, "ctrl-c", True), (2, "kill", True), (1, "kill", False)],
)
def test_a_fit_that_never_ends_is_stopped_with_its_run(lab, monkeypatch, workers, how, forked):
    monkeypatch.setattr("fsopt.experiment.workers.can_fork", lambda: forked)
    lab.write(BASE + "algorithm: mine:hangs")
    with background(lab, "--jobs", str(workers)) as run:
        until(lambda: len(list(lab.folder.glob("*.hung"))) == workers)
        children = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT) if how == "ctrl-c" else run.kill()
        run.join(120)
        assert run.exitcode == (130 if how == "ctrl-c" else -signal.SIGKILL)
    assert len(children) == workers or not forked  # loky adds its resource trackers
    until(lambda: all(map(gone, children)))


@forks
def test_mid_run_the_folder_is_locked_and_shows_partial_results_only(lab):
    lab.write(DRAW)
    assert lab.cli("--set", "algorithm=[mine:draw, anova]").exit_code == 0
    with background(lab, "--set", "algorithm=[mine:draw, mine:hangs]"):
        until(lambda: any(lab.folder.glob("*.hung")))
        second, results = lab.cli(), store.load(lab.out)
        assert second.exit_code == 2 and "in use by another run" in second.stderr
        assert (len(results.records), len(results.manifest.jobs)) == (3, 6)
        assert set(pd.read_csv("out/folds.csv").algorithm) == {"draw"}


def test_a_full_disk_is_an_error_and_loses_nothing(lab, monkeypatch):
    def fsync(_):
        if len(stamps(lab)) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    lab.write(DRAW)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        result = lab.cli()
    assert result.exit_code == 2 and "No space left on device. Finished jobs are kept" in result.stderr
    assert len(list((lab.out / "jobs").iterdir())) == 2
    assert "Running 1 job " in lab.cli().stderr


def test_damaged_files_are_named_and_redone(lab):
    whole = lab.execute(DRAW)
    record = next(iter(stamps(lab)))
    for path in (record, lab.out / "manifest.json"):
        path.write_bytes(path.read_bytes()[:100])
        with pytest.raises(InputError, match=f"{path.name} is damaged"):
            store.load(lab.out)
    assert f"{record.name} is damaged; its job will run again.\nReusing 2" in lab.cli().stderr
    assert lab.timeless(store.load(lab.out)) == lab.timeless(whole)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("selection.json", "{}", "never overwritten"),
        ("summary.csv", "mine", "is not a results folder"),
        ("manifest.json", '{"name": "an app"}', "is not a results folder"),
        ("manifest.json", json.dumps({"format": 2}), "from a newer fsopt"),
    ],
)
def test_someone_else_s_folder_is_left_alone(lab, name, content, cause):
    lab.write(DRAW)
    store.write(lab.out / name, content)
    result = lab.cli()
    assert result.exit_code == 2 and cause in result.stderr
    assert [(path.name, path.read_text()) for path in lab.out.iterdir()] == [(name, content)]


def test_a_file_named_like_a_record_does_not_make_a_folder_ours(lab):
    lab.write(DRAW)
    store.write(lab.out / "jobs" / f"{'a' * 24}.json", '{"job": "mine"}')
    store.write(lab.out / "summary.csv", "mine")
    assert lab.cli().exit_code == 2 and Path("out/summary.csv").read_text() == "mine"


def test_the_run_s_name_stays_one_folder(lab):
    lab.write(DRAW + "name: ../../x")
    assert str(Path("results", "_.._x")) in CliRunner().invoke(main, ["run", "config", "--jobs=1"]).stderr


def test_a_dry_run_lists_and_estimates_and_saves_nothing(lab):
    lab.write(DRAW + "pause: 0.001")
    result = lab.cli("--dry-run")
    assert "table draw nested 3 0" in " ".join(result.stdout.split())
    assert "3 jobs to run" in result.stdout and "Estimated time" in result.stdout
    assert not lab.out.exists()


def test_the_eta_comes_from_the_finished_jobs(lab, monkeypatch, capsys):
    clock, tasks, watcher = [0], lab.plan(DRAW).assignments, progress.Progress()
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    watcher.started(tasks, 0, 1)
    clock[0] = 600
    watcher.ended(tasks[0], AssignmentResult(seconds=600))
    watcher.tick()
    assert capsys.readouterr().err.endswith("1/3 jobs, 10 min so far, ETA 20 min\n")


def test_no_eta_is_drawn_from_a_job_that_compiled(lab, monkeypatch, capsys):
    clock, tasks, watcher = [0], lab.plan(DRAW).assignments, progress.Progress()
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    watcher.started(tasks, 0, 1)
    watcher.notice(progress.COMPILING)
    clock[0] = 20
    watcher.ended(tasks[0], AssignmentResult(seconds=20))
    watcher.tick()
    assert capsys.readouterr().err.endswith("1/3 jobs, 20 s so far\n")


def test_records_of_a_wide_table_stay_small(lab):
    wide = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (20, 20_000))).add_prefix("x")
    wide.assign(**{"class": ["a", "b"] * 10}).to_csv("table.csv", index=False)
    config = "algorithm: random\ndataset: table.csv\nlearner: bayes\nfolds: 2\nprotocol: holdout\n"
    results = lab.execute(config + "max_features: 10\nmax_evaluations: 100")
    assert len(results.records) == 2
    assert max(path.stat().st_size for path in stamps(lab)) < 100_000
