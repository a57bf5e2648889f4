"""A table to fit a saved selection's model to, read as the one that the selection was made from."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fsopt.config.layers import checked
from fsopt.data.dataset import Dataset
from fsopt.data.match import to_matrix, to_target
from fsopt.data.source import Source, from_table
from fsopt.data.table import RawTable, listed
from fsopt.errors import InputError
from fsopt.saved.record import SelectionRecord


def training_rows(
    record: SelectionRecord, read: Callable[[], RawTable], keys: dict[str, Any], *, whole: bool
) -> Dataset:
    """The cells that `read` gives, under the dataset entry `keys`. Unless `whole`, the kept columns only."""
    cells = _with_saved_target(record, read())
    for column, values in zip(record.columns, to_matrix(cells, record.columns)[0].T, strict=True):
        if column.kind != "categorical":  # by the saved notation, as the rows to predict will be
            i = cells.position(column.name)
            cells.columns[i], cells.declared[i] = pa.array(values), "numeric"
    for role in ("group", "time"):
        if keys.get(role) not in (None, "none") and str(keys[role]) not in cells:
            keys = keys | {role: None}
    first = checked(Source, keys | {"target": record.target, "task": record.task})
    data = from_table(cells, _for_model(record, first, cells, whole=whole))
    with suppress(InputError):  # a column that is not kept may be unreadable by now
        others = from_table(_with_saved_target(record, read()), first)  # they may tell the groups and times
        data = replace(data, groups=others.groups, times=others.times)

    dates = {column.name: column for column in record.columns if column.kind == "date"}
    data = replace(data, features=tuple(dates.get(feature.name, feature) for feature in data.features))
    if absent := set(record.features) - set(data.names):
        raise InputError(f"{cells.place} has no values, or another name, for {listed(sorted(absent))}.")
    if data.classes is None or record.classes is None:
        return data
    if list(map(str, data.classes)) != list(map(str, record.classes)):
        raise InputError(
            f"{cells.place} has the classes {listed(data.classes)}, but the selection was made for "
            f"{listed(record.classes)}. Run `fsopt select` on it instead."
        )
    return replace(data, classes=np.array(record.classes), positive=record.positive)


def _for_model(record: SelectionRecord, first: Source, cells: RawTable, *, whole: bool) -> Source:
    """The entry that makes the kept columns features, of the kinds that they had."""
    categorical = [column.name for column in record.columns if column.kind == "categorical"]
    if whole:  # the learner may count on the other columns' positions
        keys = {
            "include": (*first.include, *record.features),
            "categorical": (*first.categorical, *categorical),
        }
    else:
        needed = {cells.position(name) for name in (*record.features, record.target)}
        others = tuple(name for i, name in enumerate(cells.names) if i not in needed)
        keys = {"include": tuple(record.features), "categorical": tuple(categorical), "ignore": others}
    return first.model_copy(update=keys)


def _with_saved_target(record: SelectionRecord, cells: RawTable) -> RawTable:
    """Mutates `cells`: a quantity is read by the saved notation, and labels get the saved spelling."""
    y, _ = to_target(cells, record.target, record.classes, record.target_notation)
    i = cells.position(record.target)
    if record.classes is None:
        cells.columns[i], cells.declared[i] = pa.array(y), "numeric"
        return cells
    typed = np.array(cells.columns[i].cast(pa.string()).to_pylist(), dtype=object)
    for code, label in enumerate(record.classes):
        typed[y == code] = str(label)
    cells.columns[i] = pa.array(typed, pa.string(), mask=np.isnan(y)).dictionary_encode()
    return cells
