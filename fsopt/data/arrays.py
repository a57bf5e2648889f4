"""Build a `Dataset` from an array, a sparse matrix or a DataFrame."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse

from fsopt.data.columns import read_column
from fsopt.data.dataset import Dataset, Feature, take_columns
from fsopt.data.frames import as_pandas
from fsopt.data.limits import check_shape, has_extreme_magnitude
from fsopt.data.read_options import CellOptions, ReadOptions, TableOptions, Task
from fsopt.data.roles import assign_roles, role_columns, role_values
from fsopt.data.sparse import max_dense_columns, screen_columns
from fsopt.data.table import Cells, RawTable
from fsopt.data.target import check_regression_target, encode_labels, infer_task, positive_class
from fsopt.errors import InputError, Questions


def from_arrays(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    times: Any = None,
    weights: Any = None,
    fixed_splits: bool = False,
    name: str = "X",
    **options: Any,
) -> Dataset:
    """A dataset that keeps all rows of `X` in their order, and the labels of `y` unchanged.

    `groups`, `times` and `weights` hold a value for each row. The `options` are those of `TableOptions`.
    """
    for key, vector in {"y": y, "groups": groups, "times": times, "sample_weight": weights}.items():
        _check_aligned(X, key, vector)
    X = X if isinstance(X, pd.DataFrame) else X.tocsr() if issparse(X) else _array(X)
    if 0 in X.shape:
        raise InputError(f"{name} is empty: its shape is {X.shape}.")
    keys = TableOptions(**with_column_names(options, column_names(X)))
    reading = ReadOptions(case="keep", **keys.model_dump(include=set(CellOptions.model_fields)))
    header = RawTable(name, _raw_names(X), [], np.arange(0), reading)
    roles = role_columns(header, keys)
    taken = {*roles.values(), *header.positions(keys.ignore, "ignore")}
    classes, values = _encode_target(y, X.shape[0], keys.task, header.options)
    weights = _role_vector(X, header, "weight", roles.get("weight"), weights)
    positions, notes = [i for i in range(X.shape[1]) if i not in taken], []
    if issparse(X) and len(positions) > (limit := max_dense_columns(X.shape[0])):
        included = np.isin(positions, list(header.positions(keys.include, "include"))).nonzero()[0].tolist()
        screened = screen_columns(X[:, positions], values, weights, classes is not None, limit, included)
        notes.append(
            f"Of the {len(positions):,} sparse columns, the search chooses among {len(screened):,}: first "
            "those significantly associated with the target, then those with the most non-zero values. "
            "`include` adds others."
        )
        positions = [positions[k] for k in screened]
    categorical = header.positions(keys.categorical, "categorical")
    matrix, features = _encode_features(X, header, positions, categorical, notes)
    target = "y" if getattr(y, "name", None) is None else str(y.name)
    positive = positive_class("y", classes, keys.positive, values)
    groups = _role_vector(X, header, "group", roles.get("group"), groups)
    times = _role_vector(X, header, "time", roles.get("time"), times)
    dataset = Dataset(name, matrix, values, features, target, classes, positive, groups, times, weights)
    dataset = replace(dataset, notes=tuple(notes))
    return assign_roles(dataset, header, keys, fixed_splits=fixed_splits, as_features=True)


def with_column_names(options: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """The options with a name for each column that they give by its position from 0."""

    def named(key: str, value: Any) -> Any:
        if pd.api.types.is_list_like(value):
            return [named(key, column) for column in value]
        if isinstance(value, Integral) and not 0 <= int(value) < len(names):
            raise InputError(f"`{key}` lists position {value}, but X has {len(names)} columns.")
        return names[value] if isinstance(value, Integral) else value

    column_keys = options.keys() & {"ignore", "include", "categorical", "group", "time", "weight"}
    return options | {key: named(key, options[key]) for key in column_keys}


def check_size(X: Any, place: str = "X") -> None:
    """Refuse a table past the limits, without copying it. Of a sparse one, only the rows count."""
    if isinstance(X, list | tuple):
        check_shape(place, len(X), np.size(X[:1]))
    elif len(getattr(X, "shape", ())) == 2:
        check_shape(place, X.shape[0], 1 if issparse(X) else X.shape[1])


def column_names(X: Any) -> list[str]:
    """A unique name for each column of `X`, as used in `Dataset.names` and `Dataset.ignored`."""
    return RawTable("X", _raw_names(X), [], np.arange(0)).names


def as_table(X: Any, place: str = "X") -> RawTable:
    """An array or a DataFrame as a `RawTable`. An array's columns are named x0, x1 and so on."""
    check_size(X, place)
    if isinstance(X := as_pandas(X), pd.DataFrame):
        names, columns = _raw_names(X), [column for _, column in X.items()]
    else:
        X = _array(X)
        names, columns = _raw_names(X), X.T
    return RawTable(place, names, list(map(_to_arrow, columns)), np.arange(len(X)), ReadOptions(case="keep"))


def _check_aligned(X: Any, name: str, values: Any) -> None:
    """Refuse the index labels of `X` in another order, as the rows may pair by position or by label."""
    if isinstance(X, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame):
        first, second = X.index, values.index
        if len(first) == len(second) and not first.equals(second) and set(first) == set(second):
            raise InputError(
                f"X and {name} have the same index labels in different orders. Pass `{name}.loc[X.index]` to "
                f"pair the rows by label, or `{name}.to_numpy()` to pair them by position."
            )


def _array(X: Any) -> np.ndarray:
    if hasattr(X, "toarray"):
        check_shape("X", *X.shape)
        return X.toarray()
    return np.asarray(X)


def _raw_names(X: Any) -> list[str]:
    if len(shape := np.shape(X)) != 2:
        raise InputError(f"X must have rows and columns, but its shape is {shape}.")
    return list(map(str, X.columns)) if isinstance(X, pd.DataFrame) else [f"x{j}" for j in range(shape[1])]


def _to_arrow(column: np.ndarray | pd.Series) -> Cells:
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


def _take_columns(X: Any, positions: list[int]) -> Any:
    part = X if len(positions) == X.shape[1] else take_columns(X, np.array(positions))
    return _array(part) if issparse(part) else part


def _subtable(X: Any, header: RawTable, positions: list[int]) -> RawTable:
    """The columns at `positions` as a table, under the names that they have in `X`."""
    table = as_table(_take_columns(X, positions), header.place)
    return replace(table, header=[header.names[i] for i in positions], options=header.options)


def _encode_features(
    X: Any, header: RawTable, positions: list[int], categorical: set[int], notes: list[str]
) -> tuple[np.ndarray, tuple[Feature, ...]]:
    """The columns at `positions` encoded as in `Dataset.X`, and their features. Adds to `notes`."""
    if not positions:
        raise InputError(f"{header.place} has no column left to select from.")
    part = _take_columns(X, positions)
    dtypes = {part.dtype} if isinstance(part, np.ndarray) else set(part.dtypes)
    all_numbers = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    if all_numbers and not (categorical or header.options.missing):
        matrix = np.ascontiguousarray(part, dtype=float)
        if not has_extreme_magnitude(matrix).any():  # otherwise `read_column` names the column in its error
            return matrix, tuple(Feature(header.names[i]) for i in positions)
    table, columns, questions = _subtable(X, header, positions), [], Questions()
    for j, i in enumerate(positions):
        with questions:
            columns.append(read_column(table, j, "categorical" if i in categorical else None))
    questions.raise_all()
    notes += [note for column in columns for note in column.notes]
    return np.column_stack([c.values for c in columns]), tuple(c.feature for c in columns)


def _role_vector(X: Any, header: RawTable, key: str, position: int | None, values: Any) -> np.ndarray | None:
    """The groups, times or weights, from a column of `X` or from `values`."""
    every_row = np.ones(X.shape[0], dtype=bool)
    if position is not None:
        if values is not None:
            raise InputError(f"`{key}` names a column, and the {key}s are passed too. Give only one.")
        return role_values(_subtable(X, header, [position]), 0, key, every_row)
    if values is None:
        return None
    vector = _check_vector(f"{key}s", values, X.shape[0])
    # Times as text are parsed, since as text 10/1/2024 sorts before 9/1/2024.
    if key == "weight" or (key == "time" and pd.api.types.infer_dtype(vector) == "string"):
        table = replace(as_table(pd.DataFrame({f"{key}s": vector}), f"`{key}s`"), options=header.options)
        vector = role_values(table, 0, key, every_row)
    return vector if key == "weight" else np.unique(vector, return_inverse=True)[1].astype(float)


def _encode_target(
    y: Any, n_rows: int, task: Task | None, options: ReadOptions
) -> tuple[np.ndarray | None, np.ndarray]:
    """The classes (None for regression), and the target encoded as in `Dataset.y`."""
    _check_one_target(y)
    labels = _convert_object_labels(_check_vector("y", y, n_rows))
    if options.missing:
        marked = pd.Series(labels).astype(str).str.removesuffix(".0").isin(options.missing)
        if marked.any():
            row = marked.argmax()
            raise InputError(f"y is listed under `missing` in row {row}. Drop such rows from X and y.")
    is_declared = task is not None or isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    if labels.dtype.kind in "iuf" and not is_declared:
        numbers = labels.astype(float)
        task = infer_task(numbers) or ("regression" if (numbers % 1).any() else "classification")
    if task == "regression":
        if labels.dtype.kind not in "biuf":
            raise InputError("y must hold numbers for regression.")
        check_regression_target("y", values := labels.astype(float), None, options.outliers)
        return None, values
    if labels.dtype.kind == "f" and (labels % 1).any():
        raise InputError("y is continuous, but the task is classification. Give its classes as text.")
    return encode_labels("y", labels, stated=True)


def _check_one_target(y: Any) -> None:
    fields = getattr(getattr(y, "dtype", None), "names", None) or ()
    if len(fields) > 1:
        raise InputError(
            f"y has the fields {', '.join(fields)}, as a survival target does. fsopt cannot score censored "
            "times: give one class or number for each row, such as whether the event occurred within a year."
        )
    rows = y if isinstance(y, list | tuple) else ()
    multilabel = any(isinstance(row, set | list | tuple) and len(row) != 1 for row in rows)
    if multilabel or np.prod((y.shape if hasattr(y, "shape") else np.asarray(y).shape)[1:]) > 1:
        raise InputError(
            "y holds several targets for each row. fsopt selects for one target: multi-output, multilabel "
            "and survival targets are not supported. Select for each column of y in turn."
        )


def _convert_object_labels(y: np.ndarray) -> np.ndarray:
    """Convert labels of dtype object to numbers or strings, since scikit-learn rejects other objects."""
    if y.dtype != object or (kind := pd.api.types.infer_dtype(y)) == "string":
        return y
    numbers = {"boolean": bool, "integer": np.int64, "floating": float, "mixed-integer-float": float}
    return _check_vector("y", y.astype((numbers | {"decimal": float}).get(kind, str)), len(y))


def _check_vector(name: str, values: Any, n_rows: int) -> np.ndarray:
    values = np.asarray(values)
    if (shape := values.shape) not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"{name} needs one value for each of the {n_rows} rows; its shape is {shape}.")
    values = values.ravel()
    if (missing := ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)).any():
        raise InputError(f"{name} is NaN, infinity or None in row {missing.argmax()}. Drop such rows first.")
    if values.dtype == object and len({isinstance(value, str) for value in values}) > 1:
        raise InputError(f"{name} mixes text and numbers. Convert it to one type.")
    return values
