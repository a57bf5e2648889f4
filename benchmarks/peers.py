"""fsopt beside other Python feature selectors, on the same rows, folds, learner and budget.

Every contender maximises the five-fold accuracy of 5-NN on standardised training rows. Its subset is then
refitted and scored on rows that it never saw.
"""

import logging
import random
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.common import effort_option, print_table, tables_argument, timed, title
from fsopt import FeatureSelector
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.data.splits import Split, cross_validation
from fsopt.scoring import problem
from fsopt.scoring.settings import Settings

POPULATION = 20
EVALUATIONS = 400


@dataclass
class Task:
    """What a contender is given. Peers score through `accuracy`, which counts their fits."""

    X: np.ndarray
    y: np.ndarray
    splits: list[Split]
    budget: int
    seed: int
    evaluations: float = 0

    @property
    def generations(self) -> int:
        return max(1, self.budget // POPULATION)

    @property
    def forward_steps(self) -> int:
        """As many as the budget pays for, up to half the features."""
        n_features = self.X.shape[1]
        return max(1, int((np.arange(n_features, n_features // 2, -1).cumsum() <= self.budget).sum()))

    def accuracy(self, model: Any, X: np.ndarray, y: np.ndarray) -> float:
        self.evaluations += 1 / len(self.splits)
        return model.score(X, y)

    def error(self, mask: np.ndarray) -> float:
        if not mask.any():
            return 1
        model, X = KNeighborsClassifier(), self.X[:, mask]
        return 1 - cross_val_score(model, X, self.y, cv=self.splits, scoring=self.accuracy).mean()


Contender = Callable[[Task], np.ndarray]


def niapy_pso(task: Task) -> np.ndarray:
    from niapy import task as niapy_task
    from niapy.algorithms.basic import ParticleSwarmOptimization
    from niapy.problems import Problem

    class Subsets(Problem):
        def _evaluate(self, x: np.ndarray) -> float:
            return task.error(x > 0.5)

    limited = niapy_task.Task(Subsets(task.X.shape[1], lower=0, upper=1), max_evals=task.budget)
    return ParticleSwarmOptimization(population_size=POPULATION, seed=task.seed).run(limited)[0] > 0.5


def pyswarms_pso(task: Task) -> np.ndarray:
    from pyswarms.discrete import BinaryPSO

    # The coefficients of its own feature selection tutorial, with the whole swarm as neighbourhood.
    swarm = BinaryPSO(POPULATION, task.X.shape[1], {"c1": 0.5, "c2": 0.5, "w": 0.9, "k": POPULATION, "p": 2})
    _, best = swarm.optimize(
        lambda positions: np.array([task.error(x == 1) for x in positions]), task.generations, verbose=False
    )
    return best == 1


def genetic_opt(task: Task) -> np.ndarray:
    from sklearn_genetic import GAFeatureSelectionCV

    selector = GAFeatureSelectionCV(
        KNeighborsClassifier(),
        cv=task.splits,
        scoring=task.accuracy,
        population_size=POPULATION,
        generations=max(1, task.generations // 2),  # each breeds twice the population
        verbose=False,
    )
    return selector.fit(task.X, task.y).support_


def mlxtend_forward(task: Task) -> np.ndarray:
    from mlxtend.feature_selection import SequentialFeatureSelector as Selector

    selector = Selector(KNeighborsClassifier(), task.forward_steps, scoring=task.accuracy, cv=task.splits)
    return np.isin(np.arange(task.X.shape[1]), selector.fit(task.X, task.y).k_feature_idx_)


def sklearn_forward(task: Task) -> np.ndarray:
    selector = SequentialFeatureSelector(
        KNeighborsClassifier(), n_features_to_select=task.forward_steps, scoring=task.accuracy, cv=task.splits
    )
    return selector.fit(task.X, task.y).support_


def fsopt(algorithm: str, task: Task, **own: Any) -> np.ndarray:
    settings = {"objective": "score", "scale": "none", "max_evaluations": task.budget, **own}
    selector = FeatureSelector(
        algorithm=algorithm,
        estimator=KNeighborsClassifier(),
        cv=task.splits,
        scoring="accuracy",
        settings=settings,
        random_state=task.seed,
    ).fit(task.X, task.y)
    task.evaluations = selector.n_evaluations_
    return selector.get_support()


def fsopt_for(seconds: float, contender: Contender, task: Task) -> np.ndarray:
    """Run one of fsopt's searches until it has used this much CPU time, in place of a budget."""
    deadline = time.process_time() + seconds
    with patch.object(problem.Problem, "exhausted", property(lambda _: time.process_time() > deadline)):
        task.budget = 10**9
        return contender(task)


def fsopt_forward(task: Task) -> np.ndarray:
    steps = task.forward_steps
    return fsopt("forward", task, min_features=steps, max_features=steps, max_evaluations=None)


PEERS: dict[str, Contender] = {
    "NiaPy PSO": niapy_pso,
    "PySwarms binary PSO": pyswarms_pso,
    "sklearn-genetic-opt": genetic_opt,
    "mlxtend forward": mlxtend_forward,
    "scikit-learn forward": sklearn_forward,
}
POPULATIONS: dict[str, Contender] = {
    "fsopt bpso": partial(fsopt, "bpso", swarm_size=POPULATION),
    "fsopt ga_svm": partial(fsopt, "ga_svm", swarm_size=POPULATION, tune=False),
}
ENTRANTS = {**PEERS, "fsopt forward": fsopt_forward, **POPULATIONS}


def contest(data: Dataset, split: Split, budget: int, seed: int) -> list[dict[str, Any]]:
    """Every contender's result on one outer fold."""
    train, test = split
    X, X_test, _ = Settings(learner="knn").recipe(data).prepare(data, train, test)
    task = Task(X, data.y[train], cross_validation(data.rows(train), 5, seed), budget, seed)

    for contender in ENTRANTS.values():
        with _quietly():
            contender(replace(task, X=X[:, :2], budget=1))  # imports

    def enter(kind: str, name: str, contender: Contender) -> dict[str, Any]:
        own = replace(task)
        random.seed(seed)  # some peers draw from the global generators
        np.random.seed(seed)  # noqa: NPY002
        with _quietly():
            mask, seconds = timed(partial(contender, own))
        accuracy = KNeighborsClassifier().fit(X[:, mask], task.y).score(X_test[:, mask], data.y[test])
        return {
            "Budget": kind,
            "Method": name,
            "Evaluations": own.evaluations,
            "CPU, s": round(seconds, 3),
            "Unseen accuracy, %": 100 * accuracy,
            "Features": mask.sum(),
        }

    rows = [enter("equal evaluations", name, contender) for name, contender in ENTRANTS.items()]
    allowed = min(row["CPU, s"] for row in rows if row["Method"] in PEERS)
    return [
        enter("none", "All features", lambda task: np.ones(task.X.shape[1], bool)),
        *rows,
        *(enter("equal time", name, partial(fsopt_for, allowed, ours)) for name, ours in POPULATIONS.items()),
        enter("its own", "fsopt auto", partial(fsopt, "auto", max_evaluations=None)),
    ]


@contextmanager
def _quietly() -> Iterator[None]:
    """PySwarms opens a log file in the working folder, and sends every library's messages to it."""
    logging.disable()
    with TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        yield
        logging.shutdown()


@click.command()
@tables_argument
@effort_option
@click.option("--folds", default=6, show_default=True, help="Outer folds.")
@click.option("--jobs", default=2, show_default=True, help="Folds to run at once.")
def main(tables: tuple[str, ...], effort: float, folds: int, jobs: int) -> None:
    """Compare on TABLES (bundled names or paths; by default Sonar and Ionosphere)."""
    budget = max(POPULATION, round(EVALUATIONS * effort))
    for data in map(load, tables or ("sonar", "ionosphere")):
        splits = enumerate(cross_validation(data, folds, 0))
        results = Parallel(jobs)(delayed(contest)(data, split, budget, seed) for seed, split in splits)
        groups = pd.DataFrame([row for rows in results for row in rows]).groupby(
            ["Budget", "Method"], sort=False
        )
        summary = groups.mean()
        summary.insert(3, "Its standard error", groups["Unseen accuracy, %"].sem())
        note = (
            f"Means of {folds} outer folds, with a budget of {budget} evaluations. At equal time fsopt gets "
            "the CPU time of the quickest peer. sklearn-genetic-opt's count leaves out its repeats."
        )
        print_table(f"Peers on {title(data)}", summary.reset_index().to_dict("records"), note)


if __name__ == "__main__":
    main()
