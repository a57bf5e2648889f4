"""Reads a table for refitting a saved model, in the same way as the table that it was selected on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fsopt.config.layers import parse_keys
from fsopt.data.dataset import Dataset
from fsopt.data.match import to_matrix, to_target
from fsopt.data.source import Source, from_table
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError
from fsopt.saved.record import SelectionRecord


def training_rows(record: SelectionRecord, cells: RawTable, keys: dict[str, Any]) -> Dataset:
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
    if record.model.columns:  # an external estimator refers to columns by position, so all are read
        keys["include"] = (*original.include, *record.features)
        keys["categorical"] = (*original.categorical, *categorical)
    else:
        roles = (record.target, original.group, original.time, original.weight, *record.split_by)
        needed = {cells.find(name) for name in (*record.features, *roles) if name}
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
