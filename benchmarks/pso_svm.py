"""Whole PSO-SVM searches at the paper's settings, beside SVC's fit and predict on the same candidates."""

import resource
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from sklearn.base import clone
from sklearn.svm import SVC

from benchmarks.common import print_table, tables_argument, timed, title
from fsopt.algorithms.driver import search
from fsopt.algorithms.registry import find_algorithm
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.data.splits import Split, cross_validation
from fsopt.learners import svm
from fsopt.learners.fold import Fold, Predictor

SWARM_SIZES = {"pima": 100, "heart": 100, "ionosphere": 200, "sonar": 300, "iris": 50, "vehicle": 150}


@dataclass(frozen=True)
class Call:
    """A population that a search had the compiled SVM score."""

    estimator: SVC
    fold: Fold
    masks: np.ndarray
    params: Mapping[str, np.ndarray]
    predictions: np.ndarray

    def repeat(self, i: int) -> tuple[float, float]:
        """SVC's CPU seconds on candidate i, and the share of test rows on which it agrees."""
        model = clone(self.estimator).set_params(**{name: row[i] for name, row in self.params.items()})
        X_train, X_test = (X.compress(self.masks[i], axis=1) for X in (self.fold.X_train, self.fold.X_test))
        start = time.process_time()
        predictions = model.fit(X_train, self.fold.y_train).predict(X_test)
        return time.process_time() - start, float((predictions == self.predictions[i]).mean())


def recording(calls: list[Call]) -> Callable[..., Predictor]:
    """A replacement for `svm.predictor` that appends to `calls`."""
    original = svm.predictor

    def predictor(estimator: SVC, fold: Fold, *options: Any) -> Predictor:
        compiled = original(estimator, fold, *options)
        assert compiled is not None

        def predict(masks: np.ndarray, params: Mapping[str, np.ndarray]) -> np.ndarray:
            calls.append(Call(estimator, fold, masks, params, compiled(masks, params)))
            return calls[-1].predictions

        return predict

    return predictor


def measure(data: Dataset, split: Split, seed: int, samples: int, **settings: int) -> np.ndarray:
    """One search's candidates, distinct ones and CPU seconds; SVC's seconds for each count; the agreement."""
    algorithm, rng = find_algorithm("pso_svm"), np.random.default_rng(seed)
    calls: list[Call] = []
    with patch.object(svm, "predictor", recording(calls)):
        outcome, seconds = timed(
            lambda: search(algorithm, algorithm.settings(**settings), data, [split], rng)
        )
    scored = [(call, i) for call in calls for i in range(len(call.masks))]
    sample = [scored[(2 * k + 1) * len(scored) // (2 * samples)] for k in range(samples)]
    each, agreement = np.mean([call.repeat(i) for call, i in sample], axis=0)
    counts = np.array([outcome.evaluations, outcome.distinct_evaluations])
    return np.array([*counts, seconds, *(each * counts), agreement])


def compile_seconds() -> float:
    X = np.array([[0.0], [1.0]])
    predict = svm.predictor(SVC(), Fold(X, np.arange(2), X, np.arange(2)), "prediction", ())
    assert predict is not None
    start = time.process_time()
    predict(np.ones((1, 1), bool), {})
    return time.process_time() - start


@click.command()
@tables_argument
@click.option("--folds", default=3, type=click.IntRange(1, 10), show_default=True, help="Of the ten.")
@click.option("--samples", default=150, show_default=True, help="Candidates a fold that SVC repeats.")
@click.option("--iterations", default=300, show_default=True)
@click.option("--swarm-size", type=int, help="Default: the paper's for its six sets, else 30.")
def main(tables: tuple[str, ...], folds: int, samples: int, iterations: int, swarm_size: int | None) -> None:
    """Time PSO-SVM on TABLES (default: the paper's six sets), scoring on the test fold as the paper does."""
    compiling, rows = compile_seconds(), []
    for name in tables or SWARM_SIZES:
        data, size = load(name), swarm_size or SWARM_SIZES.get(name, 30)
        settings = {"swarm_size": size, "iterations": iterations, "max_rows": data.n_rows}
        splits = cross_validation(data, 10, seed=0)[:folds]
        results = [measure(data, split, seed, samples, **settings) for seed, split in enumerate(splits)]
        candidates, distinct, seconds, loop, distinct_loop, agreement = np.sum(results, axis=0).tolist()
        rows.append(
            {
                "Table": title(data),
                "Candidates": int(candidates),
                "Distinct": int(distinct),
                "fsopt, s": seconds,
                "SVC, s": loop,
                "Ratio": loop / seconds,
                "Per distinct": distinct_loop / seconds,
                "Agreement": f"{agreement / len(splits):.3%}",
            }
        )
    means = {key: geometric_mean(row[key] for row in rows) for key in ("Ratio", "Per distinct")}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
    print_table(
        "PSO-SVM against SVC",
        [*rows, dict.fromkeys(rows[0], "") | {"Table": "Geometric mean"} | means],
        f"CPU time of whole searches on {folds} of ten folds. SVC's is that of fit and predict on an even "
        f"sample of {samples} distinct candidates a fold, on whose test rows the agreement is measured. "
        f"Compiling, or loading compiled code, took {compiling:.1f} s and is not counted. "
        f"Peak memory: {peak:.0f} MB.",
    )


if __name__ == "__main__":
    main()
