"""The speed targets: whole searches against the scikit-learn loop, ReliefF, workers and start-up."""

import subprocess
import sys
import time
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from benchmarks.common import effort_option, generated, print_table, race, tables_argument, timed, title
from fsopt.algorithms.driver import search
from fsopt.algorithms.filters.relieff import relieff
from fsopt.algorithms.registry import find_algorithm
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.data.splits import cross_validation

LARGE = 1000  # rows
# Learner: (candidates, those of them timed through scikit-learn, the ratio aimed at)
SMALL_SEARCHES = {
    "knn": (3000, 30, 100),
    "bayes": (3000, 30, 100),
    "tree": (90, 30, 1),
    "logistic": (90, 30, 1),
}
LARGE_SEARCHES = {"svm": (60, 4, 5), "knn": (300, 10, 4), "bayes": (3000, 30, 100), "logistic": (60, 20, 1)}


def search_row(data: Dataset, learner: str, budget: int, samples: int, target: int) -> dict[str, Any]:
    algorithm = find_algorithm("bpso")
    settings = algorithm.settings.model_validate({"learner": learner, "max_evaluations": budget})
    run = partial(search, algorithm, data=data, splits=cross_validation(data, 5, 0))
    start = time.process_time()
    first = settings.model_copy(update={"max_evaluations": 1})
    _, running = timed(partial(run, first, rng=np.random.default_rng(0)))
    compiling = time.process_time() - start - running
    result = race(partial(run, settings, rng=np.random.default_rng(0)), samples)
    return {
        "Table": title(data),
        "Learner": learner,
        "Candidates": result.candidates,
        "Compiling, s": round(compiling, 1),
        "fsopt, s": result.seconds,
        "Loop, s": result.loop_each * result.candidates,
        "Ratio": result.ratio,
        "Per distinct": result.distinct_ratio,
        "Target": target,
        "Met": _verdict(result.ratio >= target),
    }


def relieff_row() -> dict[str, Any]:
    from fast_select import ReliefF

    data, peer = generated(2000, 200), ReliefF(n_neighbors=10, backend="cpu", n_jobs=1)
    weights, ours = _fastest(lambda: relieff(data, np.random.default_rng(0)))
    expected, theirs = _fastest(lambda: peer.fit(data.X, data.y).feature_importances_)
    np.testing.assert_allclose(weights, expected, atol=1e-4)
    return _against("ReliefF, 2,000 x 200 (CPU)", ours, "fast-select", theirs, 3)


def workers_row(iterations: int) -> dict[str, Any]:
    """The PSO-SVM config on one worker and on two. Starting up and writing the report use one core."""
    with TemporaryDirectory() as folder:
        run = partial(_wall_seconds, "run", "pso_svm", "--set", "protocol=paper")
        run("--out", f"{folder}/compiled", "--set", "iterations=2", "--set", "dataset=iris")
        budget = f"iterations={max(1, iterations)}"
        one, two = (run("--out", f"{folder}/{n}", "--jobs", n, "--set", budget) for n in "12")
    return _against(f"PSO-SVM, {iterations} iterations, two workers (wall)", two, "one worker", one, 1.8)


def help_row() -> dict[str, Any]:
    seconds = min(_wall_seconds("--help") for _ in range(5))
    return {
        "Work": "`fsopt --help` (wall)",
        "fsopt, s": seconds,
        "Target": "0.3 s",
        "Met": _verdict(seconds <= 0.3),
    }


def _against(work: str, ours: float, other: str, theirs: float, target: float) -> dict[str, Any]:
    return {
        "Work": work,
        "fsopt, s": ours,
        "Against": other,
        "Its time, s": theirs,
        "Ratio": theirs / ours,
        "Target": target,
        "Met": _verdict(theirs / ours >= target),
    }


def _verdict(met: bool) -> str:
    return "yes" if met else "no"


def _fastest(work: Any) -> tuple[Any, float]:
    return min((timed(work) for _ in range(5)), key=lambda run: run[1])


def _wall_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "fsopt", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


@click.command()
@tables_argument
@effort_option
def main(tables: tuple[str, ...], effort: float) -> None:
    """Measure every target or, given TABLES (bundled names or paths), the searches on those."""
    defaults = [load("sonar"), generated(500, 30), generated(5000, 40)]
    rows = [
        search_row(data, learner, max(1, round(budget * effort)), max(1, round(samples * effort)), target)
        for data in [load(table) for table in tables] or defaults
        for learner, (budget, samples, target) in (
            LARGE_SEARCHES if data.n_rows >= LARGE else SMALL_SEARCHES
        ).items()
    ]
    note = (
        "CPU time of a whole `bpso` search on five folds, set-up included. The loop is `cross_val_score` on "
        "prepared columns, timed on an even sample of the search's own candidates. Per distinct is the "
        "ratio if the loop also skipped repeats. Compiling is near 0 once a kernel is cached."
    )
    print_table("Searches against the scikit-learn loop", rows, note)
    if not tables:
        print_table(
            "Other targets",
            [relieff_row(), *(workers_row(round(n * effort)) for n in (10, 300)), help_row()],
        )


if __name__ == "__main__":
    main()
