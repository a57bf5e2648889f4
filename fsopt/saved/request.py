"""From a table and a few keys to the plan of `fsopt select`: one method against all features, nested."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fsopt.algorithms.registry import ALGORITHMS, find_algorithm
from fsopt.config.document import Document
from fsopt.config.interpret import Folds
from fsopt.config.layers import checked, keys_of
from fsopt.data.dataset import Dataset
from fsopt.data.source import Source, load
from fsopt.data.values import folded
from fsopt.errors import InputError, suggestion
from fsopt.experiment import code
from fsopt.experiment.plan import Plan, make_plan
from fsopt.learners.recipe import weights_classes
from fsopt.saved.folder import origin
from fsopt.saved.imbalance import imbalance_defaults
from fsopt.scoring.settings import Settings

_SOURCE_KEYS = [key for key in keys_of(Source) if key not in ("name", "path", "label")]
_FEWEST_ROWS = 6
_RUN_KEYS = ["seed", *keys_of(Folds)]
_BASELINE_KEYS = ("drop", "inner_folds", "inner_repeats")  # besides those of the model
# The score must be that of the saved model on unseen rows, so neither of these is the user's to choose.
_FIXED_KEYS = ("protocol", "evaluate_with")


@dataclass(frozen=True, eq=False)
class Request:
    """A table that has been read, and what is to be done with it."""

    data: Dataset
    source: dict[str, Any]
    algorithm: str
    given: dict[str, Any]  # the algorithm's settings that the user or the table's imbalance sets
    settings: Settings
    run: dict[str, Any]

    def plan(self) -> Plan:
        """The jobs: the algorithm's entry first, then all features."""
        entry = {"name": self.algorithm, **self.given}
        if self.settings.evaluate_with:
            entry["evaluate_with"] = []
        entries = [entry] if self.algorithm == "all_features" else [entry, self._baseline()]
        config = {"name": self.data.name, "dataset": self.source, "algorithm": entries}
        return make_plan(Document(config | _outer_loop(self.data) | self.run), {self.data.name: self.data})

    def model_settings(self) -> dict[str, Any]:
        """All that decides how the learner is fitted, with a preset's choices spelt out."""
        settings, recipe = self.settings, self.settings.recipe(self.data)
        fitting = {
            "learner": settings.learner.model_dump(mode="json", by_alias=True, exclude_defaults=True),
            "scale": settings.scale,
            "class_weight": settings.class_weight if weights_classes(recipe.estimator) else None,
            "max_rows": settings.max_rows,
        }
        return {key: value for key, value in fitting.items() if value is not None}

    def _baseline(self) -> dict[str, Any]:
        """The same learner on all features, tuned if the search's is."""
        settings, recipe = self.settings, self.settings.recipe(self.data)
        ranges = settings.ranges(self.data, recipe)
        if ranges and not isinstance(settings.tune, dict):  # a paper's own ranges do not suit a grid
            tune: Any = bool(Settings.default_ranges(settings, self.data, recipe))
        else:
            tune = {name: span.model_dump() for name, span in ranges.items()} or False
        shared = {key: value for key, value in self.given.items() if key in _BASELINE_KEYS}
        metric = settings.find_metric(self.data).name
        return {"name": "all_features", **self.model_settings(), "metric": metric, "tune": tune, **shared}


def read_request(table: str, algorithm: str, keys: dict[str, Any]) -> Request:
    """Check the keys, then read the table."""
    code.look_in(Path.cwd())
    found = find_algorithm(algorithm)
    algorithm = next((name for name, known in ALGORITHMS.items() if known is found), algorithm)
    model = found.settings
    known = [key for key in (*_SOURCE_KEYS, *_RUN_KEYS, *keys_of(model)) if key not in _FIXED_KEYS]
    if unknown := next((key for key in keys if key not in known), None):
        hint = "Use `fsopt run` for that." if unknown in _FIXED_KEYS else suggestion(unknown, known)
        raise InputError(f"--set: `fsopt select` with {algorithm} takes no key {unknown!r}. {hint}")
    reading, run, given = (
        {key: value for key, value in keys.items() if key in group}
        for group in (_SOURCE_KEYS, _RUN_KEYS, keys_of(model))
    )
    settings, source = checked(model, given), origin(table) | reading
    data = load(checked(Source, source))
    left_out = {folded(name): name for name in data.ignored}
    if forced := [left_out[key] for key in map(folded, settings.keep) if key in left_out]:
        source["include"] = [*checked(Source, source).include, *forced]  # `keep` outranks a suspicion
        data = load(checked(Source, source))
    _check_size(data)
    added, notes = imbalance_defaults(settings, data)
    settings = checked(model, given | added)
    settings.check(data)
    data = replace(data, notes=(*data.notes, *notes))
    return Request(data, source | {"target": data.target}, algorithm, given | added, settings, run)


def _check_size(data: Dataset) -> None:
    """An outer fold and an inner one each hold out a row or a group, and must leave some to learn from."""
    if data.n_rows < _FEWEST_ROWS:
        raise InputError(f"{data.name} has {data.n_rows} rows; selecting needs at least {_FEWEST_ROWS}.")
    if data.groups is not None and (groups := len(np.unique(data.groups))) < 3:
        raise InputError(
            f"{data.name}: selecting needs at least 3 groups, to learn from, choose on and score on, but "
            f"there are {groups}. Choose another `group`."
        )
    if data.classes is not None and np.sort(counts := np.bincount(data.y))[-2] < 2:
        raise InputError(
            f"{data.name}: selecting needs two classes of 2 rows or more, but "
            f"{str(data.classes[counts.argmin()])!r} has one row."
        )


def _outer_loop(data: Dataset) -> dict[str, int]:
    """Ten searches where they are cheap, and fewer where each fold is large enough to score precisely."""
    searches = 3 if data.n_rows > 10_000 else 5 if data.X.size > 20_000 else 10
    folds = min(searches, max(3, data.n_rows // 10))
    if data.classes is not None:  # a fold that tests one class alone says little
        labels = data.y if data.groups is None else np.unique(np.c_[data.y, data.groups], axis=0)[:, 0]
        folds = min(folds, max(2, int(np.sort(np.bincount(labels))[-2])))
    return {"folds": folds, "repeats": 1 if data.times is not None else searches // folds}
