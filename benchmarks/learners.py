"""Whole searches against the scikit-learn loop, ReliefF, workers and start-up."""

import subprocess
import sys
import time
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import numpy as np

from benchmarks.common import (
    counts,
    effort_option,
    generated,
    print_table,
    race,
    tables_argument,
    timed,
    title,
)
from fsopt.algorithms.driver import search
from fsopt.algorithms.filters.relieff import relieff
from fsopt.algorithms.registry import find_algorithm
from fsopt.data.dataset import Dataset
from fsopt.data.source import load

LONG, WIDE = 1000, 250  # rows; columns


class Trial(NamedTuple):
    learner: str
    budget: int  # candidates
    samples: int  # those of them that are timed through scikit-learn
    algorithm: str = "bpso"
    inner_folds: int | str = 5


LINEAR = [Trial("linear", 3000, 10), Trial("logistic", 1000, 10)]
TREES = [Trial("tree", 3000, 20), Trial("forest", 300, 3)]
ON_SMALL = [Trial("knn", 3000, 30), Trial("bayes", 3000, 30), *LINEAR, *TREES]
ON_WIDE = [Trial("knn", 3000, 10), Trial("bayes", 3000, 10), *LINEAR, *TREES]
ON_LONG = [Trial("svm", 60, 4), Trial("knn", 600, 10), Trial("bayes", 3000, 10), *LINEAR]
ON_LONG += [Trial("tree", 300, 4), Trial("forest", 60, 1)]
AMONG_TIES = [Trial("knn", 600, 10, algorithm) for algorithm in ("forward", "sfe")]
LEFT_OUT = [Trial("knn", 3000, 2, inner_folds="loo")]


def usual_trials(data: Dataset) -> list[Trial]:
    return ON_LONG if data.n_rows >= LONG else ON_WIDE if data.n_features >= WIDE else ON_SMALL


def search_row(data: Dataset, trial: Trial, effort: float) -> dict[str, Any]:
    algorithm = find_algorithm(trial.algorithm)
    budget, samples = (max(1, round(count * effort)) for count in (trial.budget, trial.samples))
    given = {"learner": trial.learner, "max_evaluations": budget, "inner_folds": trial.inner_folds}
    settings = algorithm.settings.model_validate(given)
    run = partial(search, algorithm, data=data, splits=settings.inner_splits(data, 0))
    start = time.process_time()
    first = settings.model_copy(update={"max_evaluations": 1})
    _, running = timed(partial(run, first, rng=np.random.default_rng(0)))
    compiling = time.process_time() - start - running
    result = race(partial(run, settings, rng=np.random.default_rng(0)), samples)
    return {
        "Table": title(data),
        "Learner": trial.learner,
        "Search": trial.algorithm + (", leave one out" if trial.inner_folds == "loo" else ""),
        "Candidates": result.candidates,
        "Compiling, s": round(compiling, 1),
        "fsopt, s": result.seconds,
        "Loop, s": result.loop_each * result.candidates,
        "Ratio": result.ratio,
        "Per distinct": result.distinct_ratio,
        "Scoring alone": result.scoring_ratio,
    }


def relieff_row() -> dict[str, Any]:
    from fast_select import ReliefF

    data, peer = generated(2000, 200), ReliefF(n_neighbors=10, backend="cpu", n_jobs=1)
    weights, ours = _fastest(lambda: relieff(data, np.random.default_rng(0)))
    expected, theirs = _fastest(lambda: peer.fit(data.X, data.y).feature_importances_)
    np.testing.assert_allclose(weights, expected, atol=1e-4)
    return _against("ReliefF, 2,000 x 200 (CPU)", ours, "fast-select", theirs)


def workers_row(iterations: int) -> dict[str, Any]:
    """The PSO-SVM config on one worker and on two. Starting up and writing the report use one core."""
    with TemporaryDirectory() as folder:
        run = partial(_wall_seconds, "run", "pso_svm", "--set", "protocol=paper")
        run("--out", f"{folder}/compiled", "--set", "iterations=2", "--set", "dataset=iris")
        budget = f"iterations={max(1, iterations)}"
        one, two = (run("--out", f"{folder}/{n}", "--jobs", n, "--set", budget) for n in "12")
    return _against(f"PSO-SVM, {iterations} iterations, two workers (wall)", two, "one worker", one)


def help_row() -> dict[str, Any]:
    seconds = min(_wall_seconds("--help") for _ in range(5))
    return {"Work": "`fsopt --help` (wall)", "fsopt, s": seconds}


def _against(work: str, ours: float, other: str, theirs: float) -> dict[str, Any]:
    return {"Work": work, "fsopt, s": ours, "Against": other, "Its time, s": theirs, "Ratio": theirs / ours}


def _fastest(work: Any) -> tuple[Any, float]:
    return min((timed(work) for _ in range(5)), key=lambda run: run[1])


def _wall_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "fsopt", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


@click.command()
@tables_argument
@effort_option
@click.option("--learner", "learners", multiple=True, help="Only this learner; may be repeated.")
@click.option("--ties", is_flag=True, help="On TABLES, k-NN with the searches that propose few columns.")
@click.option("--loo", is_flag=True, help="On TABLES, k-NN with leave-one-out.")
def main(tables: tuple[str, ...], effort: float, learners: tuple[str, ...], ties: bool, loo: bool) -> None:
    """Measure everything or, given TABLES (bundled names or paths), the searches on those."""
    if tables:
        plan = [
            (data, AMONG_TIES * ties + LEFT_OUT * loo or usual_trials(data)) for data in map(load, tables)
        ]
    else:
        sonar, wide = load("sonar"), generated(60, 2000)
        usual = [sonar, generated(500, 30), wide, generated(450, 280), generated(5000, 40)]
        plan = [(data, usual_trials(data)) for data in usual]
        plan += [
            (load("soybean"), AMONG_TIES),
            (counts(4000, 50), AMONG_TIES),
            (sonar, LEFT_OUT),
            (wide, LEFT_OUT),
        ]
    rows = [
        search_row(data, trial, effort)
        for data, trials in plan
        for trial in trials
        if not learners or trial.learner in learners
    ]
    note = (
        "CPU time of a whole search, set-up included, on five folds unless stated. The loop is "
        "cross_val_score on prepared columns, timed on an even sample of the search's own candidates. Per "
        "distinct is the ratio if the loop also skipped repeats. Scoring alone "
        "also leaves out the algorithm's own time. Compiling is near 0 once a kernel is cached."
    )
    print_table("Searches against the scikit-learn loop", rows, note)
    if not (tables or learners):
        print_table(
            "Other work",
            [relieff_row(), *(workers_row(round(n * effort)) for n in (10, 300)), help_row()],
        )


if __name__ == "__main__":
    main()
