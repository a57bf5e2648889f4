"""Turns an experiment into tables, splits and jobs, and finds the settings that do not suit a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fsopt import folders
from fsopt.algorithms.resolve import Setup
from fsopt.data.catalog import BUNDLED
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.data.summary import dataset_summary
from fsopt.errors import InputError
from fsopt.experiment import code
from fsopt.experiment.definition import MAX_JOBS, DatasetEntry, Experiment, Method, Options
from fsopt.experiment.folds import Folds, OuterFolds, outer_folds
from fsopt.experiment.job import SEARCH_DIGITS, Assignment, Job, to_jsonable
from fsopt.experiment.record import FORMAT, DatasetInfo, Entry, Manifest
from fsopt.experiment.scores import evaluators
from fsopt.hashing import array_digest, digest
from fsopt.scoring.metrics import find_metric

_FEW_CANDIDATES = 50  # roughly what a method evaluates if it does not search


class Fault(NamedTuple):
    """A setting or a file that does not suit a table."""

    message: str
    place: str | Method  # a dataset's label, or a method
    keys: str = ""  # the config keys that may be at fault, the most likely first


class PlanError(InputError):
    """Reports all of an experiment's faults together."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__("\n".join(dict.fromkeys(fault.message for fault in faults)))
        self.faults = faults


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that a run will do."""

    manifest: Manifest
    folds: Folds
    assignments: list[Assignment]
    modules: dict[str, bytes]  # the sources of the user's modules, by relative file name
    inputs: list[Path]  # the files that it reads

    @property
    def datasets(self) -> dict[str, Dataset]:
        return {label: folds.data for label, folds in self.folds.items()}


def make_plan(experiment: Experiment, loaded: Mapping[str, Dataset] | None = None) -> Plan:
    """Read the tables that are not in `loaded` and list the jobs, or raise `PlanError`."""
    faults: list[Fault] = []
    folds = _load_and_split(experiment, loaded or {}, faults)
    setups = _resolve(experiment, folds, faults)
    if faults:
        raise PlanError(faults)

    options = experiment.options
    infos = {
        label: _describe(entry, folds[label], [setups[m] for m in setups if m.dataset == label], options)
        for label, entry in experiment.datasets.items()
    }
    entries, assignments, modules, versions = [], [], dict[str, bytes](), dict(code.versions())
    for method, setup in setups.items():
        outer, info = folds[method.dataset], infos[method.dataset]
        sources, installed = code.referenced_code([method.algorithm.function, method.given])
        modules, versions = modules | sources, versions | installed
        settings = to_jsonable(setup.settings.model_dump(by_alias=True))
        gene_order = list(setup.settings.tune) if isinstance(setup.settings.tune, dict) else []
        search_code = code.referenced_code([method.algorithm.function, method.given | {"evaluate_with": ()}])
        search_hash = digest(
            [FORMAT, code.fingerprint(), *search_code],
            [options.seed, info.data_hash, outer.as_given, method.entry],
            [method.algorithm.reference, settings | {"evaluate_with": ()}, gene_order, method.columns],
        )
        scoring_hash = digest(settings["evaluate_with"], options.metrics, sources, installed)
        jobs = _jobs(search_hash, scoring_hash, method, outer, info.runs)
        entries.append(_entry(method, setup, outer.data, settings, jobs))
        base = Assignment(method, options.seed, options.metrics, _estimate_cost(method, setup, outer.data))
        diagnosed = method.algorithm.selects and method.algorithm.kind != "reduct" and not method.swept
        by_run = (tuple(jobs[run :: info.runs]) for run in range(info.runs))
        for group in by_run if method.selects_once else [(job,) for job in jobs]:
            assignments.append(replace(base, jobs=group, diagnose=diagnosed and group[0] is jobs[0]))
    manifest = Manifest(
        **dict(options),
        config=experiment.config,
        datasets=list(infos.values()),
        entries=entries,
        versions={name: number for name, number in versions.items() if name != code.OBJECTS},
    )
    paper = Path(options.published or "") if folders.is_path_setting("published", options.published) else None
    inputs = [(one.source.path, one.design.splits, one.design.test) for one in experiment.datasets.values()]
    return Plan(manifest, folds, assignments, modules, list(filter(None, chain(*inputs, [paper]))))


def _load_and_split(experiment: Experiment, loaded: Mapping[str, Dataset], faults: list[Fault]) -> Folds:
    folds, jobs = {}, 0
    for label, entry in experiment.datasets.items():
        keys = ""
        try:
            data = loaded.get(label) or load(entry.source)
            keys = "test splits test_size folds repeats"
            folds[label] = outer_folds(data, entry, experiment.options.seed, others=experiment.datasets)
            keys = "metrics"
            for name in experiment.options.metrics:
                find_metric(name, data)
        except (InputError, OSError) as error:
            faults.append(Fault(str(error), label, keys))
            continue
        methods = sum(method.dataset == label for method in experiment.methods)
        if (jobs := jobs + methods * len(folds[label].tests) * entry.design.runs) > MAX_JOBS:
            message = f"the config is past the limit of {MAX_JOBS:,} jobs. Lower `folds`, `repeats` or `runs`"
            faults.append(Fault(f"{message}, or split it.", label, "folds repeats runs"))
            break
    return folds


def _resolve(experiment: Experiment, folds: Folds, faults: list[Fault]) -> dict[Method, Setup]:
    setups = {}
    for method in (method for method in experiment.methods if method.dataset in folds):
        data, keys = folds[method.dataset].data, "learner"
        try:
            method.settings.recipe(data)
            keys = "evaluate_with"
            setups[method] = setup = method.setup(data, experiment.options.seed)
            for name in experiment.options.metrics:
                setup.settings.check_metric(find_metric(name, data), data)
        except InputError as error:
            faults.append(Fault(str(error), method, f"{error} {keys}"))
    return setups


def _jobs(search_hash: str, scoring_hash: str, method: Method, outer: OuterFolds, runs: int) -> list[Job]:
    if method.protocol == "all_rows":  # no row is held out, so the folds of a repeat would all be the same
        outer = replace(outer, tests={(repeat, 0): np.arange(0) for repeat, _ in outer.tests})
    jobs = []
    for where, test in outer.tests.items():
        for run in range(runs):
            search = digest(search_hash, where, run, outer.test_hashes[where])
            key = (search[:SEARCH_DIGITS] + scoring_hash)[: len(search)]
            jobs.append(Job(key, *where, run, test, outer.as_given))
    return jobs


def _describe(entry: DatasetEntry, outer: OuterFolds, setups: list[Setup], options: Options) -> DatasetInfo:
    source, data, summary = entry.source, outer.data, dataset_summary(outer.data)
    arrays = (data.X, data.y, data.groups, data.times, *([] if data.weights is None else [data.weights]))
    digests = [None if array is None else array_digest(array) for array in arrays]
    columns = [(feature.name, feature.kind, feature.categories) for feature in data.features]
    metrics = [setup.settings.find_metric(data) for setup in setups]
    metrics += [find_metric(name, data) for name in options.metrics]
    distinct = {metric.name: metric for metric in metrics}
    chance_levels = {name: outer.chance_level(metric) for name, metric in distinct.items()}
    return DatasetInfo(
        **{key: summary[key] for key in ("rows", "target", "task", "classes", "positive", "split")},
        label=source.title,
        title=BUNDLED[source.title].title if source.name and source.title in BUNDLED else source.title,
        source=source.name or folders.display_path(Path(source.path or "")),
        features=data.names,
        data_hash=digest(digests, columns, list(summary["classes"]), int(data.positive)),
        folds_hash=digest(list(outer.tests), list(outer.test_hashes.values())),
        folds=len({fold for _, fold in outer.tests}),
        repeats=len({repeat for repeat, _ in outer.tests}),
        runs=entry.design.runs,
        guessing={name: score for name, score in chance_levels.items() if np.isfinite(score)},
        leaks=list(data.leaks),
        notes=list(dict.fromkeys([*data.notes, *outer.notes, *(n for setup in setups for n in setup.notes)])),
    )


def _entry(method: Method, setup: Setup, data: Dataset, settings: dict[str, Any], jobs: list[Job]) -> Entry:
    return Entry(
        dataset=method.dataset,
        algorithm=method.label,
        name=method.algorithm.reference,
        title=method.title,
        kind=method.algorithm.kind,
        selects=method.algorithm.selects,
        remark=method.algorithm.remark,
        protocol=method.protocol,
        learners=list(evaluators(setup.settings)),
        metric=setup.settings.find_metric(data).name,
        swept=method.swept,
        settings=settings,
        jobs=[job.key for job in jobs],
    )


def _estimate_cost(method: Method, setup: Setup, data: Dataset) -> float:
    """A rough estimate of a search's time. It orders the work, and scales the ETA until jobs finish."""
    settings = setup.settings
    rows = min(data.n_rows, settings.search_rows(data, settings.recipe(data)))
    fits = settings.inner_fits(data) if method.protocol in ("nested", "all_rows") else 1
    is_quick = method.algorithm.kind in ("filter", "reduct") or not method.algorithm.selects
    return (_FEW_CANDIDATES if is_quick else settings.work(data)) * fits * rows**1.5 * data.n_features**0.5
