"""Read Parquet, MATLAB and LIBSVM files, which need no header detection."""

import re
from array import array
from collections.abc import Collection, Iterable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fsopt.data.limits import check_bytes, check_shape
from fsopt.data.read_options import ReadOptions
from fsopt.data.table import Cells, RawTable, format_list
from fsopt.data.target import looks_like_class_codes
from fsopt.errors import InputError

_LIBSVM_LINE = re.compile(r"\s*[^\s:,;]+(\s+qid:\d+)?((?:\s+\d+:[^\s:,;]+)*+)\s*")
_SEVERAL_LABELS = re.compile(r"\d+(,\d+)+(\s+\d+:[^\s:,;]+)+")
_ONE_LABEL = "has several labels in a row, but fsopt predicts one. Save the table with one of them."
_X_NAMES = ("x", "data", "fea", "features")
_Y_NAMES = ("y", "gnd", "label", "labels", "class", "classes", "target")


def read_parquet(path: Path, place: str, options: ReadOptions, only: set[str]) -> RawTable:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            meta = file.metadata
            check_shape(place, meta.num_rows, meta.num_columns)
            check_bytes(place, sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups)))
            names = file.schema_arrow.names
            if only and only < set(names) and len(set(names)) == len(names):
                part, empty = file.read(list(only)), pa.nulls(meta.num_rows)
                columns = [part[name] if name in only else empty for name in names]
                content = pa.table(columns, names, metadata=part.schema.metadata)
            else:
                content = file.read()
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {place} as Parquet: {error}") from None
    # pandas saves its index as columns, and makes up names for those that have none.
    index = (content.schema.pandas_metadata or {}).get("index_columns", [])
    kept = [i for i, name in enumerate(content.column_names) if not name.startswith("__index_level_")]
    content = content.select(kept)
    text = (pa.large_string(), pa.string_view())
    columns = [cells.cast(pa.string()) if cells.type in text else cells for cells in content.columns]
    table = _table(place, content.column_names, columns, options)
    table.unused = table.index = {i for i, name in enumerate(table.header) if name in index}
    table.declared = {i: "text" for i, cells in enumerate(columns) if cells.type == pa.string()}
    return table


def read_mat(path: Path, place: str, options: ReadOptions) -> RawTable:
    """Read a feature matrix with a label vector and optional column names, or one matrix with both."""
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    try:
        shapes = {name: shape for name, shape, kind in whosmat(path, appendmat=False) if kind != "struct"}
        x_name, vector_names = _find_variables(place, shapes)
        for name in (x_name, *vector_names):
            check_shape(place, max(shapes[name]), min(shapes[name]) if len(shapes[name]) > 1 else 1)
        content = loadmat(path, appendmat=False, variable_names=[x_name, *vector_names])
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(f"{place} is a MATLAB 7.3 file. Save it again with save(..., '-v7').") from None
    except (MatReadError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"Cannot read {place} as a MATLAB file: {error}.") from None
    X = _dense(content[x_name])
    if X.dtype.kind not in "biuf":
        raise InputError(f"{place}: {x_name!r} does not hold real numbers.")
    vectors = {name: _vector(f"{place}: {name!r}", _dense(content[name])) for name in vector_names}
    name_lists = {name: v for name, v in vectors.items() if v.dtype.kind == "U" and len(set(v)) == len(v)}
    labels = [name for name in vectors if name.lower() in _Y_NAMES] or [*vectors.keys() - name_lists.keys()]
    if len(labels) != 1 and len(shapes) > 1 + len(name_lists):
        raise _ambiguous_variables_error(place, shapes)
    X = X.T if labels and len(X) != len(vectors[labels[0]]) else X
    check_shape(place, *X.shape)
    headers = [v.tolist() for name, v in name_lists.items() if len(v) == X.shape[1] and name not in labels]
    names = headers[0] if headers else [f"x{j + 1}" if labels else "" for j in range(X.shape[1])]
    if not labels:
        return _table(place, names, _columns(X), options)
    y = vectors[labels[0]]
    table = _table(place, [*names, *labels], [*_columns(X), pa.array(y.tolist())], options)
    table.targets = labels
    if y.dtype.kind in "iuf" and looks_like_class_codes(y):  # the usual way to give classes in MATLAB
        table.declared[len(names)] = "categorical"
    return table


def _find_variables(place: str, shapes: dict[str, tuple[int, ...]]) -> tuple[str, list[str]]:
    """The name of the matrix, and those of the variables that could label its rows or name its columns."""
    matrices = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    matrices = [name for name in matrices if name.lower() not in _Y_NAMES] or matrices
    matrices = [name for name in matrices if name.lower() in _X_NAMES] or matrices
    if len(matrices) != 1:
        raise _ambiguous_variables_error(place, shapes)
    vector_names = [
        name
        for name, shape in shapes.items()
        if name != matrices[0]
        and max(shape) in shapes[matrices[0]]
        and (prod(shape) == max(shape) or (name.lower() in _Y_NAMES and len(shape) == 2))
    ]
    return matrices[0], vector_names


def _ambiguous_variables_error(place: str, shapes: dict[str, tuple[int, ...]]) -> InputError:
    variables = format_list(f"{name} ({' x '.join(map(str, shape))})" for name, shape in shapes.items())
    fix = "Save the features as X and a label for each row as Y."
    return InputError(f"{place} holds {variables or 'no matrix'}. {fix}")


def _vector(place: str, values: np.ndarray) -> np.ndarray:
    """A vector's numbers or strings. A one-hot matrix is converted to class numbers from 1."""
    if values.size == max(values.shape):
        if values.dtype == object:  # a cell array
            return np.array(["".join(map(str, np.ravel(cell))) for cell in values.ravel()])
        return values.ravel()
    one_hot = (values if len(values) == max(values.shape) else values.T) == 1
    if (one_hot.sum(axis=1) != 1).any() or not np.isin(values, (-1, 0, 1)).all():
        raise InputError(f"{place} {_ONE_LABEL}")
    return one_hot.argmax(axis=1) + 1


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def is_libsvm(head: list[str]) -> bool:
    lines = [content for line in head[:20] if (content := line.partition("#")[0].strip())]
    matches = [_LIBSVM_LINE.fullmatch(line) for line in lines[:5]]
    if any(map(_SEVERAL_LABELS.fullmatch, lines)):
        return True
    return all(matches) and any(match and match[2] for match in matches)


def read_libsvm(
    place: str, lines: Iterable[str], options: ReadOptions, expected: Collection[str]
) -> RawTable:
    """Lines of `LABEL INDEX:VALUE ...`. The feature of index 3 is named x3.

    scikit-learn's `load_svmlight_file` cannot name or skip a bad row, or keep the labels as text.
    """
    labels: list[str] = []
    numbers, lengths, indices, values = [], [], array("i"), array("d")
    # A column that is zero in every row appears nowhere in the file.
    last = max((int(name[1:]) for name in expected if re.fullmatch(r"x\d{1,6}", name)), default=0)
    for number, line in enumerate(lines, 1):
        if not (content := line.partition("#")[0].strip()) or number in options.skip_rows:
            continue
        if not (match := _LIBSVM_LINE.fullmatch(content)) and _SEVERAL_LABELS.fullmatch(content):
            raise InputError(f"{place}, row {number}: this multi-label LIBSVM file {_ONE_LABEL}")
        try:
            parts = match[2].replace(":", " ").split()  # type: ignore[index]
            row = list(map(int, parts[::2]))
            values.extend(map(float, parts[1::2]))
        except (TypeError, ValueError):
            raise InputError(
                f"{place}, row {number} is not LABEL INDEX:VALUE ...: {content[:60]!r}. "
                f"Correct it, or set `skip_rows: [{number}]`."
            ) from None
        last = max([last, *row])
        check_shape(place, len(labels) + 1, last)
        indices.extend(row)
        labels.append(content.split(None, 1)[0])
        numbers.append(number)
        lengths.append(len(row))
    X = np.zeros((len(labels), last + 1), order="F")
    X[np.repeat(np.arange(len(labels)), lengths), indices] = values
    first = 0 if 0 in indices else 1
    names = [*(f"x{j}" for j in range(first, last + 1)), "label"]
    columns = [*_columns(X[:, first:]), pa.array(labels, pa.string())]
    return RawTable(place, names, columns, np.array(numbers), options, targets=["label"])


def _columns(X: np.ndarray) -> list[Cells]:
    return [pa.array(column) for column in np.asfortranarray(X, dtype=float).T]


def _table(place: str, names: list[str], columns: list[Cells], options: ReadOptions) -> RawTable:
    rows = np.arange(1, len(columns[0]) + 1 if columns else 1)
    if options.skip_rows:
        kept = ~np.isin(rows, options.skip_rows)
        rows, columns = rows[kept], [cells.filter(kept) for cells in columns]
    if not len(rows):
        raise InputError(f"{place} has no rows of data.")
    return RawTable(place, names, columns, rows, options)
