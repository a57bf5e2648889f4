"""Find the target column, the task and the classes."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from fsopt.data.columns import Kind, TypedColumn, read_column, settle_case
from fsopt.data.layout import TARGET_NAMES
from fsopt.data.table import RawTable, listed
from fsopt.data.values import parse_number
from fsopt.errors import InputError, suggestion

Task = Literal["classification", "regression"]

FEW = 10  # this many whole numbers are classes
MANY = 30  # more than this many are a quantity; in between, only the user knows
MAX_CLASSES = 1000
_KINDS: dict[Task, Kind] = {"classification": "categorical", "regression": "numeric"}
_NEGATED = re.compile(r"(no|non|not|nein|nee|nej|nie|não|нет)([-_ ].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    y: np.ndarray  # as `Dataset.y`, for the labelled rows
    classes: np.ndarray | None
    labelled: np.ndarray  # the mask of those rows


def find_target(table: RawTable, taken: set[int]) -> int:
    """The target, where the file leaves little doubt. `taken` are the columns with another role."""
    free = [i for i in range(len(table.names)) if i not in taken]
    if len(free) < 2:
        raise InputError(f"{table.place} needs a target and at least one other column. Is `separator` right?")
    first, last = free[0], free[-1]
    declared = [table.position(name) for name in table.targets]
    usual = TARGET_NAMES - {"y"} if "x" in table else TARGET_NAMES  # x and y are coordinates
    named = [i for i in free if table.names[i].casefold() in usual]
    if len(declared) == 1:
        return declared[0]
    if not declared and len(named) == 1 and named[0] in (first, last):
        return named[0]

    sizes = {i: _distinct(table, i) for i in free}
    few = sorted((i for i in free if 2 <= sizes[i] <= min(MANY, table.n_rows / 2)), key=sizes.__getitem__)
    # Amid other columns, `class` may be a passenger's; it is the target only if nothing else is as likely.
    if not declared and len(named) == 1 and named[0] in few and first not in few and last not in few:
        return named[0]
    if not declared and not named:
        alone = last in few and first not in few and all(sizes[i] > sizes[last] for i in few if i != last)
        if alone or not few or pa.types.is_dictionary(table.columns[last].type):
            return last
    candidates = declared or dict.fromkeys([*named, *(i for i in (last, first) if i in few), *few[:6], last])
    found = listed((f"{table.names[i]!r} ({_distinct(table, i):,} values)" for i in candidates), 10)
    raise InputError(
        f"{table.place}: which column is the target? The likeliest are {found}. "
        "Name it with `--target COLUMN`, or with `target: COLUMN` in a config."
    )


def _distinct(table: RawTable, i: int) -> int:
    """The number of a column's values, not counting missing ones where that could matter."""
    cells = table.columns[i]
    if pa.types.is_nested(cells.type):
        return len(cells)
    if len(distinct := cells.unique()) > 2 * MANY:
        return len(distinct)
    return len({str(cell).strip().lower() for cell in distinct.drop_null().to_pylist()} - table.markers)


def read_target(table: RawTable, i: int, task: Task | None, notes: list[str]) -> Target:
    """Column `i` as a target. Adds to `notes`."""
    place = f"{table.place}, target {table.names[i]!r}"
    column = read_column(table, i, task and _KINDS[task], as_text="task: classification")
    labelled = ~np.isnan(column.values)
    if not labelled.any():
        raise InputError(f"{place} is empty. Choose another `target`.")
    if column.feature.kind == "date":
        raise InputError(f"{place} holds dates. Choose another `target`, or set `task: classification`.")
    if not labelled.all():
        rows = table.rows[~labelled]
        notes.append(f"Rows with no label are left out ({len(rows):,}): row {listed(rows, 5)}.")
    if column.feature.kind == "categorical":
        labels = _labels(settle_case(table, column, notes, labels=True), labelled)
    else:
        labels = column.values[labelled]
        task = task or task_of(labels, table.names[i])
        if task is None:
            values = np.unique(labels)
            raise InputError(
                f"{place} has {len(values)} values from {values[0]:g} to {values[-1]:g}, which could be "
                "classes or a quantity. Set `task: classification` or `task: regression`."
            )
    if task == "regression":
        return Target(regression_values(place, labels), None, labelled)
    classes, y = class_positions(place, _whole_as_int(labels), stated=task is not None)
    return Target(y, classes, labelled)


def _labels(column: TypedColumn, labelled: np.ndarray) -> np.ndarray:
    """The rows' labels: numbers where all are plain ones, so that 10 sorts after 9; else text."""
    texts = column.feature.categories
    values = [n.value for text in texts if (n := parse_number(text, ".")) and not n.unit and len(text) < 16]
    labels = np.array(values if len(set(values)) == len(texts) else texts)
    return labels[column.values[labelled].astype(np.intp)]


def _whole_as_int(labels: np.ndarray) -> np.ndarray:
    """Numeric labels as integers, or as text if some have a fraction: scikit-learn refuses those."""
    if labels.dtype.kind != "f":
        return labels
    whole = not (labels % 1).any() and np.abs(labels).max() < 2**53
    return labels.astype(np.int64) if whole else labels.astype(str)


def task_of(values: np.ndarray, name: str = "") -> Task | None:
    """The task that a numeric target implies; None if that is in doubt."""
    distinct = np.unique(values)
    repeated = len(distinct) <= len(values) / 2
    if (distinct % 1).any():
        return None if repeated and len(distinct) <= FEW else "regression"
    if len(distinct) <= FEW or (repeated and name.casefold() in ("class", "classes")):
        return "classification"
    doubtful = len(distinct) <= MANY or name.casefold() in ("label", "labels")
    return None if repeated and doubtful else "regression"


def regression_values(place: str, values: np.ndarray) -> np.ndarray:
    if values.min() == values.max():
        raise InputError(f"{place} is {values[0]:g} in every row, so there is nothing to predict.")
    return values


def class_positions(place: str, labels: np.ndarray, *, stated: bool) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's position in them. `stated` says that the task is known."""
    classes, y = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{place} has one class only, {listed(classes)}. At least two are needed.")
    if len(classes) > MAX_CLASSES or (not stated and len(classes) > max(FEW, len(y) / 2)):
        raise InputError(
            f"{place} has {len(classes):,} different values in {len(y):,} rows ({listed(classes, 3)}), too "
            f"many for classes. Choose another `target`, or set `task` (at most {MAX_CLASSES:,} classes)."
        )
    return classes, y.astype(np.int64)


def positive_class(place: str, classes: np.ndarray | None, positive: object) -> int:
    """The position of the positive class. By default it depends on the labels' names, never on counts."""
    texts = [] if classes is None else [str(label) for label in classes]
    if positive is None:
        negated = [bool(_NEGATED.fullmatch(text)) for text in texts]
        return 0 if negated == [False, True] else 1
    if len(texts) != 2:
        raise InputError(f"{place}: `positive` needs a target of two classes. Remove it.")
    wanted = str(positive)
    for key in (str, str.casefold, lambda text: parse_number(text, ".") or text):
        if key(wanted) in (keys := [key(text) for text in texts]):
            return keys.index(key(wanted))
    raise InputError(f"{place}: `positive: {wanted}` is not one of its classes. {suggestion(wanted, texts)}")
