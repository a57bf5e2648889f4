"""`Source`, the dataset entry of a config, and loading it as a `Dataset`."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import field_validator, model_validator

from fsopt.data.catalog import BUNDLED
from fsopt.data.columns import merge_spellings, read_column
from fsopt.data.dataset import Dataset
from fsopt.data.download import REMOTE_NAME, read_remote
from fsopt.data.parsing import clean_text
from fsopt.data.read_options import ReadOptions, TableOptions, Text
from fsopt.data.readers import read_file
from fsopt.data.roles import assign_roles, role_columns, role_values
from fsopt.data.table import RawTable, format_list
from fsopt.data.target import find_target, positive_class, read_target
from fsopt.errors import InputError, Questions, suggestion
from fsopt.folders import shipped_folder


def name_or_path(source: str | Path) -> dict[str, Any]:
    """Expand a plain string to a dataset entry: the `name` of a known data set, or else a `path`."""
    named = isinstance(source, str) and (source.lower() in BUNDLED or re.match("(?i)uci:|openml:", source))
    return {"name" if named else "path": source}


class Source(TableOptions, ReadOptions):
    """Where a table comes from, and the roles of its columns. A plain string is a `name` or a `path`."""

    name: Text | None = None  # a bundled data set, uci:ID or openml:ID
    path: Path | None = None
    label: Text | None = None
    target: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return name_or_path(value) if isinstance(value, str | Path) else value

    @field_validator("target", mode="before")
    @classmethod
    def _check_one_target(cls, target: Any) -> Any:
        if isinstance(target, list | tuple) and len(target) > 1:
            raise ValueError(
                "fsopt predicts one column, so it takes neither several targets nor a survival target; got "
                f"{format_list(map(repr, target))}. Select for each in turn."
            )
        return target

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is None or name.lower() in BUNDLED or REMOTE_NAME.fullmatch(name.lower()):
            return name and name.lower()
        raise ValueError(
            f"{name!r} is not a bundled data set, uci:NUMBER or openml:NUMBER (a file goes under `path`). "
            + suggestion(name, BUNDLED)
        )

    @model_validator(mode="after")
    def _check_name_or_path(self) -> Self:
        if (self.name is None) == (self.path is None):
            raise ValueError("a dataset takes either `name` or `path`; `label` renames it")
        return self

    @property
    def title(self) -> str:
        """The name in result files: the label, else the set's name or the file's stem."""
        return self.label or self.name or Path(self.path or "").stem


def read_table(
    source: Source | str | Path, expected: Collection[str] = (), only: Collection[str] = ()
) -> RawTable:
    """Read the source's raw cells, which need no target. `expected` and `only` are as for `read_file`."""
    source = Source.model_validate(source)
    if source.path is not None:
        return read_file(source.path, source, [*expected, *filter(None, [source.target])], only=only)
    if source.name not in BUNDLED:
        return read_remote(str(source.name), source)
    plain = ReadOptions(header=True, encoding="ascii", separator=",", missing=source.missing)
    table = read_file(shipped_folder("datasets") / f"{source.name}.csv", plain, place=source.name)
    if BUNDLED[source.name].nominal:
        table.columns = [table.as_categorical(i) for i in range(len(table.columns))]
    return table


def load(source: Source | str | Path) -> Dataset:
    """Read a source, infer its target and column types, and drop identifiers and columns that leak."""
    source = Source.model_validate(source)
    dataset = from_table(read_table(source), source)
    pa.default_memory_pool().release_unused()  # otherwise Arrow holds the file's text for the whole run
    return dataset


def from_table(table: RawTable, source: Source) -> Dataset:
    """Build a dataset from raw cells, with the column roles that `source` sets. Empties `table`."""
    notes, questions = list(table.notes), Questions()
    roles = role_columns(table, source)
    if source.target is not None:
        roles["target"] = table.position(source.target, "target")
    ignored = table.positions(source.ignore, "ignore")
    if roles.get("target") in (*ignored, *(i for key, i in roles.items() if key != "target")):
        raise InputError(
            f"{table.place}: the target {source.target!r} cannot be `ignore`, `group`, `time` or `weight`."
        )
    nominal, included = (table.positions(getattr(source, key), key) for key in ("categorical", "include"))
    rows = np.ones(table.n_rows, dtype=bool)
    with questions:
        if "target" not in roles:
            roles["target"] = find_target(table, ignored | table.unused | set(roles.values()))
        task = source.task or ("classification" if roles["target"] in nominal else None)
        target = read_target(table, roles["target"], task, notes)
        rows, name = target.labelled, table.names[roles["target"]]

    withheld = table.unused | {table.position(name) for name in table.targets}
    taken = ignored | set(roles.values()) | (withheld - included - table.index)
    positions = [i for i in range(len(table.names)) if i not in taken]
    X, features, cell_notes = np.empty((rows.sum(), len(positions))), [], {}
    for j, i in enumerate(positions):
        with questions:
            column = read_column(table, i, "categorical" if i in nominal else None)
            cell_notes[table.names[i]] = list(column.notes)
            column = merge_spellings(table, column, cell_notes[table.names[i]], labels=False)
            X[:, j] = column.values[rows]
            features.append(column.feature)
        table.columns[i] = pa.nulls(0)  # frees its text
    by_row: dict[str, Any] = {}
    for key in sorted(roles.keys() - {"target"}):
        with questions:
            by_row[f"{key}s"] = role_values(table, roles[key], key, rows)
    questions.raise_all()

    positive = source.positive
    if source.name in BUNDLED and name == "class" and target.classes is not None:
        positive = positive or BUNDLED[source.name].positive
    typed = map(clean_text, table.header)
    if renamed := [name for name, given in zip(table.names, typed, strict=True) if given and given != name]:
        notes.append(f"Columns with duplicate names were renamed to {format_list(map(repr, renamed))}.")
    positive_index = positive_class(table.place, target.classes, positive, target.y)
    dataset = Dataset(source.title, X, target.y, tuple(features), name, target.classes, positive_index)
    dataset = replace(dataset, notes=tuple(notes), target_notation=target.notation, **by_row)
    dataset = assign_roles(dataset, table, source, fixed_splits=source.name is not None, as_features=False)
    return replace(dataset, notes=(*dataset.notes, *(n for kept in dataset.names for n in cell_notes[kept])))
