"""The Python API. The commands call these same functions."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from fsopt.algorithms.driver import ProblemSetup
from fsopt.algorithms.plugin import Settings
from fsopt.algorithms.registry import Algorithm
from fsopt.config.arguments import read_arguments
from fsopt.config.document import Document, read_config
from fsopt.config.interpret import plan_config
from fsopt.errors import InputError
from fsopt.experiment import runner, store
from fsopt.experiment.plan import Plan
from fsopt.experiment.record import Results
from fsopt.experiment.rerun import rerun_files
from fsopt.learners.global_config import default_sklearn_config
from fsopt.progress import make_watcher
from fsopt.report.figures import canvas
from fsopt.report.notices import failures, job_notes
from fsopt.report.outputs import TABLES, lay_out, write_outputs
from fsopt.report.published import SOURCES, with_paper
from fsopt.report.study import Study
from fsopt.report.table import Table
from fsopt.report.tables.formats import as_notebook_html, as_terminal
from fsopt.report.tables.frames import folds_frame, summary_frame
from fsopt.saved.folder import SavedSelection
from fsopt.saved.make import check_free, make_selection
from fsopt.saved.request import read_request
from fsopt.scoring.problem import Problem, Selection

Folder = str | PathLike[str] | None


@dataclass(frozen=True, repr=False)
class RunResults(Results):
    """The result of `fsopt.run`. Printing it, or showing it in a notebook, displays its tables."""

    @cached_property
    def folds(self) -> pd.DataFrame:
        """The contents of folds.csv: a row for each job and each learner that evaluates it."""
        return folds_frame(Study(self))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The contents of summary.csv: means and standard deviations over the folds."""
        return summary_frame(Study(self))

    @cached_property
    def _tables(self) -> list[Table]:
        return [item for item in lay_out(Study(self)) if isinstance(item, Table)]

    def __repr__(self) -> str:
        return "\n".join(map(as_terminal, self._tables))

    def _repr_html_(self) -> str:
        return as_notebook_html(self._tables)


@default_sklearn_config()
def run(
    config: str | PathLike[str] | Mapping[str, Any],
    out: Folder = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **overrides: Any,
) -> RunResults:
    """Run or resume an experiment, as `fsopt run` does.

    Parameters
    ----------
    config : path, name or dict
        A YAML file, the name of a shipped config, or the same keys as a dict. A dict may hold a custom
        function as an algorithm, and an estimator as a learner.
    out : path, optional
        The results folder, whose finished jobs are reused. Without it, nothing is saved.
    jobs : int, optional
        Worker processes; by default one for each core. It changes no result.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    progress : bool, default=False
        Whether to show progress and notices on standard error.
    **overrides
        Keys that override the config's, like `--set`.

    Examples
    --------
    >>> results = fsopt.run({"algorithm": ["all_features", "forward"], "dataset": "wine"}, learner="knn")
    >>> results.summary[["algorithm", "n_features", "accuracy"]]
    """
    document = Document(dict(config)) if isinstance(config, Mapping) else read_config(config)
    document.overrides = overrides
    with make_watcher(progress) as watcher:
        results, _ = execute_plan(plan_run(document, watcher), _path(out), watcher, jobs, scheduler)
    if causes := "\n".join(failures(Study(results))):
        if not results.records:
            raise InputError(causes)
        warnings.warn(causes, RuntimeWarning, stacklevel=2)
    return results


@default_sklearn_config()
def select(
    table: Any,
    target: str | None = None,
    out: Folder = None,
    *,
    algorithm: Any = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> SavedSelection:
    """Find the columns of a table that matter and score them on unseen rows, as `fsopt select` does.

    Parameters
    ----------
    table : path, name or DataFrame
        A file, a bundled set's name, or a frame that holds the target too.
    target : str, optional
        The column to predict; by default it is detected, if that is unambiguous.
    out : path, optional
        A new or empty folder to save the selection and its report in. Without it, nothing is saved.
    algorithm : str or function, default="auto"
        A name that `fsopt algorithms` lists, or a function `(problem, settings, rng) -> Selection`.
    jobs, scheduler, progress
        As for `fsopt.run`.
    **settings
        Keys as in a config, such as `max_features`, `group` or `seed`.

    Returns
    -------
    The same object as `open_selection` returns, with `features`, `estimate`, `transform` and `predict`.

    Examples
    --------
    >>> selection = fsopt.select("churn.xlsx", target="left", max_features=5)
    >>> selection.features, selection.estimate.score
    """
    if (folder := _path(out)) is not None:
        check_free(folder)
    request = read_request(table, algorithm, settings | ({} if target is None else {"target": target}))
    with make_watcher(progress) as watcher:
        return make_selection(request, folder, watcher, jobs, scheduler)


@default_sklearn_config()
def problem(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
    **settings: Any,
) -> Problem:
    """Build the `Problem` that algorithms receive, for use with an external optimiser.

    Parameters
    ----------
    X, y, groups, times, sample_weight
        As for `FeatureSelector.fit`. Pass training rows only: the best fitness found is optimistic.
    seed : int, default=0
        Seeds the folds that candidates are scored on.
    **settings
        Keys as in a config, such as `learner`, `metric`, `objective` or `max_evaluations`.

    Examples
    --------
    >>> problem = fsopt.problem(X, y, learner="knn")
    >>> problem.evaluate(rng.random((30, problem.n_features)) > 0.5)
    >>> problem.best().mask
    """
    by_row = {"groups": groups, "times": times, "weights": sample_weight}
    data, setup = read_arguments(X, y, Algorithm(_external_optimiser, "Yours"), settings, seed, **by_row)
    instance = ProblemSetup(setup.settings, data, setup.inner_splits(data)).problem
    instance.notes[:0] = [*data.notes, *setup.notes]
    return instance


def _external_optimiser(problem: Problem, settings: Settings, rng: Any) -> Selection:
    """A placeholder for the caller's optimiser, so that the common settings can be resolved."""
    return problem.best()


def plan_run(document: Document, watcher: runner.Watcher) -> Plan:
    """Validate the config and plan its jobs, and show the notes from reading the datasets."""
    plan = plan_config(document, tables=TABLES, published=SOURCES)
    plan = replace(plan, manifest=with_paper(plan.manifest))
    for info in plan.manifest.datasets:
        for note in info.notes:
            watcher.notice(f"{info.label}: {note}")
    return plan


def execute_plan(
    plan: Plan, folder: Path | None, watcher: runner.Watcher, jobs: int | None, scheduler: str | None
) -> tuple[RunResults, str]:
    """Run the unfinished jobs. With a folder, also write the report, and return its tables as text."""
    execute = partial(runner.execute, plan, watcher=watcher, workers=jobs, scheduler=scheduler)
    tables = ""
    if folder is None:
        with TemporaryDirectory(prefix="fsopt-") as scratch:
            results, _ = execute(Path(scratch))
    else:
        with store.lock_folder(folder):
            retabulate = partial(write_outputs, folder=folder, page=False)
            files = rerun_files(plan, folder)
            results, _ = execute(folder, retabulate=retabulate, meanwhile=canvas.preload, files=files)
            tables = write_outputs(results, folder)
    for line in job_notes(Study(results)):
        watcher.notice(line)
    return RunResults(results.manifest, results.records), tables


def _path(out: Folder) -> Path | None:
    return None if out is None else Path(out).expanduser()
