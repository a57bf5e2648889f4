"""Formats that state their own shape and types: Parquet, MATLAB and LIBSVM."""

import re
from array import array
from collections.abc import Collection, Iterable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fsopt.data.limits import check_bytes, check_shape
from fsopt.data.reading import Reading
from fsopt.data.table import Cells, RawTable, listed
from fsopt.errors import InputError

_LIBSVM_LINE = re.compile(r"\s*[^\s:,;]+(\s+qid:\d+)?((?:\s+\d+:[^\s:,;]+)*+)\s*")
_X_NAMES = ("x", "data", "fea", "features")
_Y_NAMES = ("y", "gnd", "label", "labels", "class", "classes", "target")


def read_parquet(path: Path, place: str, reading: Reading) -> RawTable:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            about = file.metadata
            check_shape(place, about.num_rows, about.num_columns)
            check_bytes(place, sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
            content = file.read()
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {place} as Parquet: {error}") from None
    # pandas saves row labels that have no name as a column of its own making.
    kept = [i for i, name in enumerate(content.column_names) if not name.startswith("__index_level_")]
    content = content.select(kept)
    text = (pa.large_string(), pa.string_view())
    columns = [cells.cast(pa.string()) if cells.type in text else cells for cells in content.columns]
    return _table(place, content.column_names, columns, reading)


def read_mat(path: Path, place: str, reading: Reading) -> RawTable:
    """A matrix and a vector of labels, or one matrix that holds both."""
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    try:
        shapes = {name: shape for name, shape, kind in whosmat(path, appendmat=False) if kind != "struct"}
        x_name, y_name = _variables(place, shapes)
        check_shape(place, max(shapes[x_name]), min(shapes[x_name]))
        content = loadmat(path, appendmat=False, variable_names=list(filter(None, (x_name, y_name))))
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(f"{place} is a MATLAB 7.3 file. Save it again with save(..., '-v7').") from None
    except (MatReadError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"Cannot read {place} as a MATLAB file: {error}.") from None
    X = _dense(content[x_name])
    if X.dtype.kind not in "biuf":
        raise InputError(f"{place}: {x_name!r} does not hold real numbers.")
    if y_name is None:
        return _table(place, [""] * X.shape[1], _columns(X), reading)
    y = _dense(content[y_name]).ravel()
    if y.dtype == object:  # a cell array
        y = np.array(["".join(map(str, np.ravel(cell))) for cell in y])
    X = X if len(X) == len(y) else X.T
    check_shape(place, *X.shape)
    names = [f"x{j + 1}" for j in range(X.shape[1])]
    return _table(place, [*names, y_name], [*_columns(X), pa.array(y.tolist())], reading, y_name)


def _variables(place: str, shapes: dict[str, tuple[int, ...]]) -> tuple[str, str | None]:
    """The names of the matrix and of its labels."""
    matrices = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    matrices = [name for name in matrices if name.lower() in _X_NAMES] or matrices
    if len(matrices) == 1:
        sides = shapes[matrices[0]]
        vectors = [name for name, shape in shapes.items() if prod(shape) == max(shape) in sides]
        vectors = [name for name in vectors if name.lower() in _Y_NAMES] or vectors
        if len(vectors) == 1 or len(shapes) == 1:
            return matrices[0], next(iter(vectors), None)
    found = listed(f"{name} ({' x '.join(map(str, shape))})" for name, shape in shapes.items()) or "no matrix"
    raise InputError(f"{place} holds {found}. Save the features as X and a label for each row as Y.")


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def is_libsvm(head: list[str]) -> bool:
    lines = [content for line in head[:20] if (content := line.partition("#")[0].strip())]
    matches = [_LIBSVM_LINE.fullmatch(line) for line in lines[:5]]
    return all(matches) and any(match and match[2] for match in matches)


def read_libsvm(place: str, lines: Iterable[str], reading: Reading, expected: Collection[str]) -> RawTable:
    """Lines of `LABEL INDEX:VALUE ...`. The feature of index 3 is named x3.

    scikit-learn's reader would not name a bad row, skip one, or give the labels as typed.
    """
    labels: list[str] = []
    numbers, lengths, indices, values = [], [], array("i"), array("d")
    # A column that is zero in every row appears nowhere in the file.
    last = max((int(name[1:]) for name in expected if re.fullmatch(r"x\d{1,6}", name)), default=0)
    for number, line in enumerate(lines, 1):
        if not (content := line.partition("#")[0].strip()) or number in reading.skip_rows:
            continue
        match = _LIBSVM_LINE.fullmatch(content)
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
    return RawTable(place, names, columns, np.array(numbers), reading, targets=["label"])


def _columns(X: np.ndarray) -> list[Cells]:
    return [pa.array(column) for column in np.asfortranarray(X, dtype=float).T]


def _table(place: str, names: list[str], columns: list[Cells], reading: Reading, *targets: str) -> RawTable:
    rows = np.arange(1, len(columns[0]) + 1 if columns else 1)
    if reading.skip_rows:
        kept = ~np.isin(rows, reading.skip_rows)
        rows, columns = rows[kept], [cells.filter(kept) for cells in columns]
    if not len(rows):
        raise InputError(f"{place} has no rows of data.")
    return RawTable(place, names, columns, rows, reading, targets=list(targets))
