"""From a config to its tables, folds and jobs. Everything that can be wrong with it is found here."""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fsopt.config.document import Document
from fsopt.config.interpret import MAX_JOBS, Config, DatasetEntry, Method, interpret
from fsopt.config.layers import blame
from fsopt.data.catalog import BUNDLED
from fsopt.data.dataset import Dataset
from fsopt.data.source import load
from fsopt.errors import InputError
from fsopt.experiment import code
from fsopt.experiment.folds import OuterFolds, outer_folds
from fsopt.experiment.job import Assignment, Job, evaluators, plain, selects_once
from fsopt.experiment.record import FORMAT, DatasetInfo, Entry, Manifest
from fsopt.scoring.settings import Settings


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a run will do."""

    manifest: Manifest
    methods: list[Method]  # in the order of `manifest.entries`
    datasets: dict[str, Dataset]  # by label
    folds: dict[str, OuterFolds]
    tasks: list[Assignment]
    modules: dict[str, bytes]  # the user's own, by relative file name
    inputs: list[Path]  # the files that it reads

    def final_search(self, label: str) -> Assignment:
        """A task that searches all rows with the entry of this label, and gives one record without scores."""
        task = next(task for task in self.tasks if task.label == label)
        return replace(task, jobs=(), diagnose=True, cost=1.5 * task.cost)


def make_plan(
    document: Document,
    loaded: Mapping[str, Dataset] | None = None,
    tables: Collection[str] | None = None,
    published: Collection[str] | None = None,
) -> Plan:
    """Read the config's data and lay out its jobs, or raise all of its errors at once.

    `loaded` holds tables that have been read already, by label. `tables` and `published` are the valid names
    for those keys.
    """
    config = interpret(document, tables, published)
    datasets, folds = _read(document, config, loaded or {})
    for method in config.methods:
        if method.dataset in datasets:
            _check(document, method, datasets[method.dataset])
    if not (config.methods or document.errors):
        document.complain(0, "no algorithm entry runs on these datasets.")
    document.raise_errors()

    row_hashes = {label: [_hash(test) for test in tests.values()] for label, tests in folds.items()}
    infos = {
        label: _describe(config.tables[label], data, folds[label], row_hashes[label])
        for label, data in datasets.items()
    }
    entries, tasks = [], []
    modules: dict[str, bytes] = {}
    for method in config.methods:
        data, tests = datasets[method.dataset], folds[method.dataset]
        sources, installed = code.own_code([method.name, method.given])
        modules |= sources
        settings = plain(method.settings.model_dump(by_alias=True))
        common = code.digest(
            [FORMAT, code.fingerprint(), sources, installed],
            [config.run.seed, infos[method.dataset].data_hash, method.dataset, method.label, method.protocol],
            [method.name, settings, _as_set(method.settings)],
        )
        jobs = [
            Job(code.digest(common, *where, rows), *where, test)
            for (where, test), rows in zip(tests.items(), row_hashes[method.dataset], strict=True)
        ]
        entries.append(_entry(method, data, settings, jobs))
        names = (method.dataset, method.label, method.algorithm, method.given, method.protocol)
        task = Assignment(*names, config.run.seed, _cost(method, data))
        groups = [jobs] if selects_once(method.algorithm, method.protocol) else [[job] for job in jobs]
        worth_checking = not (
            method.swept or method.name == "all_features" or method.algorithm.kind == "reduct"
        )
        tasks += [replace(task, jobs=tuple(g), diagnose=worth_checking and g[0] is jobs[0]) for g in groups]
    manifest = Manifest(
        name=config.run.name,
        config=config.resolved,
        seed=config.run.seed,
        tables=list(config.run.tables),
        published=config.run.published,
        baseline=config.run.baseline,
        datasets=list(infos.values()),
        entries=entries,
        versions=code.versions(),
    )
    inputs = [
        path for table in config.tables.values() for path in (table.source.path, table.folds.splits) if path
    ]
    return Plan(manifest, config.methods, datasets, folds, tasks, modules, inputs)


def candidates(method: Method) -> int | None:
    """The most candidates that a search will propose, where its settings tell."""
    settings = method.settings
    if method.name == "auto":  # it fits its plan to a small budget, and leaves most of a large one
        return None
    swarm = (getattr(settings, "swarm_size", None) or 0) * (getattr(settings, "iterations", None) or 0)
    return min(filter(None, (swarm, settings.max_evaluations)), default=None)


def _check(document: Document, method: Method, data: Dataset) -> None:
    """Complain if the settings do not suit the table, at the line of the key that is most likely at fault."""
    line = blame("learner", method.layer, method.line)
    try:
        method.settings.recipe(data)
        line = blame("evaluate_with", method.layer, method.line)
        method.settings.check(data)
    except InputError as error:
        document.complain(blame(str(error), method.layer, line), str(error))


def _read(
    document: Document, config: Config, loaded: Mapping[str, Dataset]
) -> tuple[dict[str, Dataset], dict[str, OuterFolds]]:
    """The tables that can be read, and their folds."""
    datasets, folds = {}, {}
    for label, table in config.tables.items():
        line = table.line
        try:
            datasets[label] = data = loaded.get(label) or load(table.source)
            line = blame("splits" if table.folds.splits else "folds repeats", table.layer, line)
            folds[label] = outer_folds(label, data, table.folds, config.run.seed)
        except (InputError, OSError) as error:
            document.complain(line, str(error))
        if sum(len(folds.get(method.dataset, ())) for method in config.methods) > MAX_JOBS:
            advice = "Lower `folds` or `repeats`, or split it."
            document.complain(line, f"the config is past the limit of {MAX_JOBS:,} jobs. {advice}")
            break
    return datasets, folds


def _describe(table: DatasetEntry, data: Dataset, folds: OuterFolds, row_hashes: list[str]) -> DatasetInfo:
    source, arrays = table.source, (data.X, data.y, data.groups, data.times)
    labels = [] if data.classes is None else [str(label) for label in data.classes]
    bundled = BUNDLED.get(source.title) if source.name else None
    return DatasetInfo(
        label=source.title,
        title=bundled.title if bundled else source.title,
        source=source.name or str(source.path),
        rows=data.n_rows,
        features=data.names,
        target=data.target,
        task=data.task,
        classes={label: int((data.y == k).sum()) for k, label in enumerate(labels)},
        positive=labels[data.positive] if len(labels) == 2 else None,
        data_hash=code.digest(
            [None if array is None else _hash(array) for array in arrays],
            [(feature.name, feature.kind, feature.categories) for feature in data.features],
            labels,
            int(data.positive),
        ),
        folds_hash=code.digest(list(folds), row_hashes),
        folds=len({fold for _, fold in folds}),
        repeats=len({repeat for repeat, _ in folds}),
        notes=list(data.notes),
    )


def _entry(method: Method, data: Dataset, settings: dict[str, Any], jobs: list[Job]) -> Entry:
    return Entry(
        dataset=method.dataset,
        algorithm=method.label,
        name=method.name,
        title=method.title,
        kind=method.algorithm.kind,
        protocol=method.protocol,
        learners=list(evaluators(method.settings)),
        metric=method.settings.find_metric(data).name,
        swept=method.swept,
        settings=settings,
        jobs=[job.key for job in jobs],
    )


def _cost(method: Method, data: Dataset) -> float:
    """A rough guess at a search's time. It orders the tasks, and scales the ETA until real times are in."""
    settings, searches = method.settings, method.algorithm.kind == "search"
    rows = min(data.n_rows, settings.search_rows(data, settings.recipe(data)))
    proposed = candidates(method) or (20 * data.n_features if searches else 50)
    if method.name == "all_features" or method.algorithm.kind == "reduct":
        proposed = 50
    elif method.name == "auto":  # some twenty sizes, each on a grid of the learner's parameters
        proposed = min(data.n_features, 20) * (20 if settings.tune else 1)
    fits = _inner_fits(settings, data) if method.protocol == "nested" else 1
    return proposed * fits * rows**1.5 * data.n_features**0.5


def _inner_fits(settings: Settings, data: Dataset) -> int:
    """The fits that score one candidate. Folds are drawn only for an algorithm that lays out its own."""
    if type(settings).inner_splits is not Settings.inner_splits:
        with suppress(InputError):  # its jobs will say why
            return len(settings.inner_splits(data, 0))
    return settings.inner_folds * settings.inner_repeats


def _as_set(settings: Settings) -> list[Any]:
    """Which keys are set, as presets ask; and the order of tuned parameters, which is that of the genes."""
    return [
        plain(settings.model_dump(exclude_unset=True)),
        isinstance(settings.tune, dict) and [*settings.tune],
    ]


def _hash(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
