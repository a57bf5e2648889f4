"""Tables that are already in memory: arrays and DataFrames."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from fsopt.data.columns import ranks, read_column
from fsopt.data.dataset import Dataset, Feature
from fsopt.data.limits import check_shape
from fsopt.data.reading import Reading
from fsopt.data.screen import remarks, suspects
from fsopt.data.table import Cells, RawTable
from fsopt.data.target import Task, class_positions, positive_class, regression_values, task_of
from fsopt.errors import InputError, suggestion


def from_arrays(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    times: Any = None,
    task: Task | None = None,
    categorical: Sequence[str | int] = (),
    positive: object = None,
    name: str = "X",
) -> Dataset:
    """A dataset with every row and column of `X` in place, and the labels of `y` as they are.

    `categorical` holds names, or positions counted from 0. A column that a file would lose, such as an
    identifier, is only named in the notes.
    """
    if task not in (None, *get_args(Task)):
        raise InputError(f"task: {task!r} is not a choice. {suggestion(str(task), get_args(Task))}")
    matrix, features = _matrix(X if isinstance(X, pd.DataFrame) else _array(X), categorical, name)
    target = "y" if getattr(y, "name", None) is None else str(y.name)
    labels = _labels(_vector("y", y, len(matrix)))
    if (
        task is None
        and labels.dtype.kind in "iuf"
        and not isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    ):
        numbers = labels.astype(float)
        task = task_of(numbers) or ("regression" if (numbers % 1).any() else "classification")
    if task == "regression":
        if labels.dtype.kind not in "biuf":
            raise InputError("y must hold numbers for regression.")
        classes, values = None, regression_values("y", labels.astype(float))
    else:
        if labels.dtype.kind == "f" and (labels % 1).any():
            raise InputError("y is continuous, but the task is classification. Give its classes as text.")
        classes, values = class_positions("y", labels, stated=True)
    dataset = Dataset(name, matrix, values, features, target, classes, positive_class("y", classes, positive))
    notes = [f"{features[j].name!r} {reason}." for j, reason in suspects(dataset).items()]
    return replace(
        dataset,
        groups=None if groups is None else ranks(_vector("groups", groups, len(matrix))),
        times=None if times is None else _times(_vector("times", times, len(matrix))),
        notes=(*notes, *remarks(dataset)),
    )


def as_table(X: Any, place: str = "X") -> RawTable:
    """An array or a DataFrame as a table. An array's columns are x0, x1 and so on."""
    if isinstance(X, pd.DataFrame):
        columns = [_cells(column) for _, column in X.items()]
    else:
        X = _array(X)
        columns = [_cells(column) for column in X.T]
    return RawTable(place, _header(X), columns, np.arange(len(X)), Reading(case="keep"))


def _array(X: Any) -> np.ndarray:
    if hasattr(X, "toarray"):
        check_shape("X", *X.shape)
        X = X.toarray()
    X = np.asarray(X)
    if X.ndim != 2:
        raise InputError(f"X must have rows and columns, but its shape is {X.shape}.")
    return X


def _header(X: np.ndarray | pd.DataFrame) -> list[str]:
    return [f"x{j}" for j in range(X.shape[1])] if isinstance(X, np.ndarray) else list(map(str, X.columns))


def _cells(column: np.ndarray | pd.Series) -> Cells:
    if isinstance(getattr(column.dtype, "categories", None), pd.IntervalIndex):  # from pd.cut
        column = pd.Series(column).cat.rename_categories(str)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = pd.Series(column).dt.to_timestamp()
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types
        cells = pa.array(pd.Series(column, dtype=object).map(str, na_action="ignore"), from_pandas=True)
    if cells.type == pa.bool_():
        return cells.cast(pa.int8())
    return cells.cast(pa.string()) if cells.type == pa.large_string() else cells


def _matrix(X: Any, categorical: Sequence[str | int], place: str) -> tuple[np.ndarray, tuple[Feature, ...]]:
    if 0 in X.shape:
        raise InputError(f"{place} is empty: its shape is {X.shape}.")
    dtypes = {X.dtype} if isinstance(X, np.ndarray) else set(X.dtypes)
    if not len(categorical) and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
        matrix = np.ascontiguousarray(X, dtype=float)
        if not np.isinf(matrix).any():  # else the long way names the cell
            return matrix, tuple(map(Feature, RawTable(place, _header(X), [], np.arange(0)).names))
    table = as_table(X, place)
    nominal = {table.position(c, "categorical") if isinstance(c, str) else int(c) for c in categorical}
    if outside := nominal - set(range(X.shape[1])):
        raise InputError(
            f"`categorical` lists position {min(outside)}, but {place} has {X.shape[1]} columns."
        )
    columns = [read_column(table, j, "categorical" if j in nominal else None) for j in range(X.shape[1])]
    return np.column_stack([c.values for c in columns]), tuple(c.feature for c in columns)


def _labels(y: np.ndarray) -> np.ndarray:
    """Objects that scikit-learn would refuse, as the numbers or the text that they are."""
    if y.dtype != object or (kind := pd.api.types.infer_dtype(y)) == "string":
        return y
    numbers = {"boolean": bool, "integer": np.int64, "floating": float, "mixed-integer-float": float}
    return _vector("y", y.astype((numbers | {"decimal": float}).get(kind, str)), len(y))


def _times(times: np.ndarray) -> np.ndarray:
    """Each row's rank in time. Text is read as dates or numbers, as 10/1/2024 sorts before 9/1/2024."""
    if pd.api.types.infer_dtype(times) == "string":
        table = as_table(pd.DataFrame({"times": times}), "`times`")
        column = read_column(table, 0)
        if column.feature.kind == "categorical" or np.isnan(column.values).any():
            raise InputError("times must hold a date or a number in every row.")
        times = column.values
    return ranks(times).astype(float)


def _vector(name: str, values: Any, n_rows: int) -> np.ndarray:
    values = np.asarray(values)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"{name} needs one value for each of the {n_rows} rows; its shape is {values.shape}."
        )
    values = values.ravel()
    if (absent := ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)).any():
        raise InputError(f"{name} is NaN, infinity or None in row {absent.argmax()}. Drop such rows first.")
    if values.dtype == object and len({isinstance(value, str) for value in values}) > 1:
        raise InputError(f"{name} mixes text and numbers. Convert it to one type.")
    return values
