"""Fits a saved model again, to a table that is read in the same way as the one that it was selected on."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.pipeline import Pipeline

from fsopt.algorithms.final_model import final_model
from fsopt.algorithms.resolve import with_input_formats
from fsopt.config.layers import parse_keys, without
from fsopt.data.dataset import Dataset
from fsopt.data.match import to_matrix, to_target
from fsopt.data.source import Source, from_table
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError
from fsopt.experiment.code import add_import_path
from fsopt.learners.calibration import threshold_of
from fsopt.saved.record import FILE, SelectionRecord
from fsopt.scoring.settings import Settings


def saved_settings(record: SelectionRecord, trust: bool, learner: Any) -> Settings:
    """The model's settings. A `learner` replaces the saved one, which is imported only on `trust`."""
    given = record.model.settings
    if record.format > 1 and record.estimate.metric != "score":  # it decides a rare class's threshold
        given = given | {"metric": record.estimate.metric}
    if learner is not None:
        return parse_keys(Settings, given | {"learner": learner})
    if not record.model.refittable:
        raise InputError(
            f"{FILE} could not describe the estimator that this selection was made with. To fit it "
            "again, pass it in Python: `selection.refit(table, learner=...)`."
        )
    if names_a_class(given):
        if not trust:
            raise InputError(
                f"To refit, fsopt must import and run the learner that {FILE} names: "
                f"{given['learner']!r}. If you trust it, add --trust (`trust=True` in Python)."
            )
        add_import_path(Path.cwd())
        estimator = parse_keys(Settings, given).learner.estimator(record.task)
        if record.model.calibrated is None and not isinstance(estimator, Pipeline):
            given = {"scale": "standard"} | given  # as 0.1.0 fitted it
    return parse_keys(Settings, given)


def names_a_class(value: Any) -> bool:
    """Whether there is an import path anywhere in these settings."""
    if isinstance(value, dict):
        return bool({"class", "path"} & value.keys()) or any(map(names_a_class, value.values()))
    return isinstance(value, list) and any(map(names_a_class, value))


def fit_again(record: SelectionRecord, settings: Settings, data: Dataset) -> tuple[Pipeline, Any, Dataset]:
    """The model, its threshold, and the kept columns that it was fitted to."""
    settings = with_input_formats(settings, data, record.model.columns or data.names)
    mask = np.isin(data.names, record.features)
    kept = data.columns(mask)
    if kept.names != record.features:  # the file has them in another order
        positions = [kept.names.index(name) for name in record.features]
        features = tuple(kept.features[i] for i in positions)
        data = kept = replace(kept, X=kept.X[:, positions], features=features)
        mask = np.ones(data.n_features, dtype=bool)
    # The blend of format 1 had other parameters, so it is tuned again.
    tuned = {} if record.format == 1 and settings.learner.name == "blend" else record.model.tuned
    calibrated, slope = bool(record.model.calibrated), record.model.max_slope
    model, _ = final_model(
        settings, data, mask, tuned, record.seed, named=True, calibrated=calibrated, max_slope=slope
    )
    return model, threshold_of(model, record.positive) if calibrated else None, kept


def needed_columns(record: SelectionRecord) -> list[str]:
    """The columns to read; none, which stands for all, if an external estimator refers to their positions."""
    roles = [str(name) for key in ("group", "time", "weight") if (name := record.source.get(key))]
    roles = [name for name in roles if name != "none"]
    return [] if record.model.columns else [*record.features, record.target, *record.split_by, *roles]


def training_rows(record: SelectionRecord, cells: RawTable, origin: dict[str, str]) -> Dataset:
    """The rows to fit to. `origin` is the table's `name` or `path`."""
    keys = without(record.source, ("name", "path")) | origin
    _use_saved_target(record, cells)
    for column, values in zip(record.columns, to_matrix(cells, record.columns)[0].T, strict=True):
        if column.kind != "categorical":  # parse by the saved notation, as the rows to predict will be
            i = cells.position(column.name)
            cells.columns[i], cells.declared[i] = pa.array(values), "numeric"
    for role in ("group", "time"):
        if keys.get(role) not in (None, "none") and str(keys[role]) not in cells:
            keys = keys | {role: None}
    source = parse_keys(Source, keys | {"target": record.target, "task": record.task})
    data = from_table(cells, _model_source(record, source, cells))

    saved = {column.name: column for column in record.columns if column.kind != "categorical"}
    data = replace(data, features=tuple(saved.get(feature.name, feature) for feature in data.features))
    if absent := set(record.features) - set(data.names):
        raise InputError(f"{cells.place} has no values, or another name, for {format_list(sorted(absent))}.")
    if data.classes is None or record.classes is None:
        return data
    if list(map(str, data.classes)) != list(map(str, record.classes)):
        raise InputError(
            f"{cells.place} has the classes {format_list(data.classes)}, but the selection was made for "
            f"{format_list(record.classes)}. Run `fsopt select` on it instead."
        )
    return replace(data, classes=np.array(record.classes), positive=record.positive)


def _model_source(record: SelectionRecord, original: Source, cells: RawTable) -> Source:
    """A Source under which the kept columns are features of the same kinds as before."""
    categorical = [column.name for column in record.columns if column.kind == "categorical"]
    keys: dict[str, Any] = {"time": "none", "duplicates": "split"} if record.split == "shuffled" else {}
    if record.model.columns:
        keys["include"] = (*original.include, *record.features)
        keys["categorical"] = (*original.categorical, *categorical)
    else:
        needed = set(map(cells.find, needed_columns(record)))
        others = tuple(name for i, name in enumerate(cells.names) if i not in needed)
        keys |= {"include": tuple(record.features), "categorical": tuple(categorical), "ignore": others}
    return original.model_copy(update=keys)


def _use_saved_target(record: SelectionRecord, cells: RawTable) -> None:
    """Parse a regression target by the saved notation, or respell labels as saved. Mutates `cells`."""
    y, _ = to_target(cells, record.target, record.classes, record.target_notation)
    i = cells.position(record.target)
    if record.classes is None:
        cells.columns[i], cells.declared[i] = pa.array(y), "numeric"
        return
    labels = np.array(cells.columns[i].cast(pa.string()).to_pylist(), dtype=object)
    for code, label in enumerate(record.classes):
        labels[y == code] = str(label)
    cells.columns[i] = pa.array(labels, pa.string(), mask=np.isnan(y)).dictionary_encode()
