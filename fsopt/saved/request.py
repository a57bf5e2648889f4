"""Builds the experiment behind `select`: nested cross-validation of one method against all features."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fsopt import folders
from fsopt.algorithms.final_model import has_class_scores
from fsopt.algorithms.registry import find_algorithm
from fsopt.algorithms.resolve import Setup, resolve
from fsopt.config.arguments import read_with_keep
from fsopt.config.layers import READING_KEYS, keys_of, parse_keys, sort_keys
from fsopt.data.arrays import as_table, column_names
from fsopt.data.dataset import Dataset
from fsopt.data.frames import as_pandas
from fsopt.data.source import Source, from_table, load
from fsopt.errors import InputError, suggestion
from fsopt.experiment import code
from fsopt.experiment.definition import DatasetEntry, Design, Experiment, Method, Options
from fsopt.experiment.job import to_jsonable
from fsopt.learners.recipe import supports_class_weight
from fsopt.saved.folder import source_keys
from fsopt.scoring.settings import Settings

_MIN_ROWS = 6
_RANK_METRICS = ("roc_auc", "average_precision")  # also reported for a binary target
_BASELINE_KEYS = ("drop", "costs", "bundles", "inner_folds", "inner_repeats")  # besides `model_settings`
# The score must be that of the saved model on unseen rows of this table, so the user cannot set these.
_FIXED_KEYS = ("protocol", "evaluate_with", "runs", "test")


@dataclass(frozen=True, eq=False)
class Request:
    """The validated input of `select`: the dataset, and the experiment to run on it."""

    data: Dataset
    source: dict[str, Any]  # the dataset entry, as it is stored
    changed: dict[str, Any]  # the settings that differ from the algorithm's defaults, as they are stored
    setup: Setup
    experiment: Experiment


def read_request(table: Any, name: Any, keys: dict[str, Any]) -> Request:
    """Validate the keys, read the table and define the experiment."""
    code.add_import_path(Path.cwd())
    algorithm = find_algorithm(name)
    all_keys = READING_KEYS, ["seed", "metrics"], keys_of(Design), keys_of(algorithm.settings)
    groups = [[key for key in group if key not in _FIXED_KEYS] for group in all_keys]
    reading, run_keys, splitting, given, unknown = sort_keys(keys, *groups)
    if key := next(iter(unknown), None):
        hint = "Use `fsopt run` for that." if key in _FIXED_KEYS else suggestion(key, chain(*groups))
        raise InputError(f"`fsopt select` with {algorithm.label} takes no key {key!r}. {hint}")
    settings, options = parse_keys(algorithm.settings, given), parse_keys(Options, run_keys)
    data, source = read_with_keep(partial(_read, table), source_keys(table) | reading, settings.keep)
    _check_size(data)
    # An estimator's indices refer to a file's features, or to a frame's columns except the target.
    names = data.names if isinstance(table, str | PathLike) else column_names(as_pandas(table))
    columns = tuple(name for name in names if name != data.target)
    setup = resolve(algorithm, settings, data, options.seed, columns)

    if data.n_classes == 2 and has_class_scores(setup.settings.recipe(data).estimator):
        run_keys["metrics"] = list(dict.fromkeys([*options.metrics, *_RANK_METRICS]))
        options = parse_keys(Options, run_keys)

    splitting = splitting if splitting.keys() & {"folds", "test_size"} else _outer_folds(data) | splitting
    entries = [(algorithm, given | {"evaluate_with": []} if settings.evaluate_with else given)]
    if algorithm.selects:
        entries.append((find_algorithm("all_features"), _baseline_settings(setup.settings, data, given)))
    methods = [Method(data.name, a.label, a.title, a, "nested", own, columns=columns) for a, own in entries]
    by_name = dict(data.given_roles, target=data.target)  # a new table may have the columns in another order
    stored = to_jsonable(folders.with_display_paths(source | by_name))
    config = {"name": data.name, "dataset": stored, **run_keys, **folders.with_display_paths(splitting)}
    config["algorithm"] = [{"name": method.algorithm.reference, **method.given} for method in methods]
    datasets = {data.name: DatasetEntry(parse_keys(Source, source), parse_keys(Design, splitting))}
    options = options.model_copy(update={"name": data.name})
    defaults = {key for key in type(settings).model_fields if settings.is_default(key)}
    changed = {key: value for key, value in given.items() if key not in defaults} | setup.added
    experiment = Experiment(options, datasets, methods, to_jsonable(config))
    return Request(data, stored, to_jsonable(changed), setup, experiment)


def model_settings(settings: Settings, data: Dataset) -> dict[str, Any]:
    """The settings that determine how the learner is fitted, including a preset's defaults."""
    can_weigh = supports_class_weight(settings.recipe(data).estimator)
    fitting = {
        "learner": settings.learner.model_dump(mode="json", by_alias=True, exclude_defaults=True),
        "scale": settings.scale,
        "class_weight": settings.class_weight if can_weigh else None,
        "max_rows": settings.max_rows,
        "threshold": settings.decision_threshold,
    }
    return {key: value for key, value in fitting.items() if value is not None}


def _read(table: Any, **source: Any) -> Dataset:
    entry = parse_keys(Source, source)
    if isinstance(table, str | PathLike):
        return load(entry)
    cells = as_table(table, "the table")
    cells.options = entry
    return from_table(cells, entry)


def _baseline_settings(settings: Settings, data: Dataset, given: dict[str, Any]) -> dict[str, Any]:
    """The settings of the baseline: the same learner on all features, tuned if the search tunes it."""
    recipe = settings.recipe(data)
    ranges = settings.ranges(data, recipe)
    if ranges and not isinstance(settings.tune, dict):  # a preset's ranges are not meant for a grid search
        tune: Any = bool(Settings.default_ranges(settings, data, recipe))
    else:
        tune = {name: span.model_dump() for name, span in ranges.items()} or False
    shared = {key: value for key, value in given.items() if key in (*_BASELINE_KEYS, "learner")}
    fitting = {"class_weight": "none"} | model_settings(settings, data)
    return fitting | {"metric": settings.metric, "tune": tune} | shared


def _check_size(data: Dataset) -> None:
    """Require enough rows, groups and classes to hold out an outer and an inner fold and still train."""
    if data.n_rows < _MIN_ROWS:
        raise InputError(f"{data.name} has {data.n_rows} rows; selecting needs at least {_MIN_ROWS}.")
    if data.groups is not None and (groups := len(np.unique(data.groups))) < 3:
        raise InputError(
            f"{data.name}: selecting needs at least 3 groups, for training, validation and testing, but "
            f"there are {groups}. Choose another `group`."
        )
    if data.classes is not None and np.sort(counts := np.bincount(data.y))[-2] < 2:
        raise InputError(
            f"{data.name}: selecting needs two classes of 2 rows or more, but "
            f"{str(data.classes[counts.argmin()])!r} has one row."
        )


def _outer_folds(data: Dataset) -> dict[str, int]:
    """Choose the outer folds: ten searches on a small table, fewer where large folds score precisely."""
    searches = 3 if data.n_rows > 10_000 else 5 if data.X.size > 20_000 else 10
    folds = min(searches, max(3, data.n_rows // 10))
    if data.classes is not None:  # a test fold with a single class is uninformative
        labels = data.y if data.groups is None else np.unique(np.c_[data.y, data.groups], axis=0)[:, 0]
        folds = min(folds, max(2, int(np.sort(np.bincount(labels))[-2])))
    return {"folds": folds, "repeats": 1 if data.split in ("time", "blocks") else searches // folds}
