"""Find the target column, the task and the classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from fsopt.data.columns import Kind, TypedColumn, read_column, recoded, settle_case
from fsopt.data.dataset import Notation
from fsopt.data.layout import TARGET_NAMES
from fsopt.data.limits import check_magnitude
from fsopt.data.table import RawTable, listed
from fsopt.data.values import WORDLIKE_MISSING, parse_number, tidy, whole_numbers
from fsopt.errors import InputError, suggestion

Task = Literal["classification", "regression"]

FEW = 10  # this many whole numbers are classes
MANY = 30  # more than this many are a quantity; in between, only the user knows
MAX_CLASSES = 1000
_KINDS: dict[Task, Kind] = {"classification": "categorical", "regression": "numeric"}
# A label with one of these words denies the other label, as in "not sick" or "tested_negative".
_DENIALS = frozenset(
    {"no", "non", "not", "none", "without", "false", "neg", "negative", "absent"}
    | {"nein", "falsch", "faux", "nee", "nej", "nie", "não", "нет", "否"}
)
_SIGN_PAIRS = (("n", "y"), ("n", "j"), ("n", "p"), ("f", "t"), ("-", "+"))  # negative, positive
_CAPITALS = re.compile(r"[A-Z]{2,6}")
_CLASS_SHARE = 0.1  # labels are seldom missing from more of the rows than this
_ROWS_PER_STRAY = 50  # a number among words is a fault only where it is rarer than one in this many rows


@dataclass(frozen=True)
class Target:
    y: np.ndarray  # as `Dataset.y`, for the labelled rows
    classes: np.ndarray | None
    labelled: np.ndarray  # the mask of those rows
    notation: Notation | None = None  # of a quantity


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
    if task is None and column.feature.kind == "numeric" and _are_versions(table, i, column):
        column = read_column(table, i, "categorical")
    if np.isnan(column.values).all():
        raise InputError(f"{place} is empty. Choose another `target`.")
    if column.feature.kind == "date":
        raise InputError(f"{place} holds dates. Choose another `target`, or set `task: classification`.")
    if len(rows := table.rows[np.isnan(column.values)]):
        _check_gaps(place, table, i, column)
        notes.append(f"Rows with no label are left out ({len(rows):,}): row {listed(rows, 5)}.")
    if column.feature.kind == "categorical":
        column = settle_case(table, _without_strays(table, column, notes), notes, labels=True)
    labelled = ~np.isnan(column.values)
    labels = column.values[labelled]
    if column.feature.kind == "categorical":
        labels = _labels(column.feature.categories)[labels.astype(np.intp)]
    elif task is None:
        values = np.unique(labels)
        declared = table.declared.get(i) == "numeric" and len(values) > 2  # two values are a yes and a no
        if (task := "regression" if declared else task_of(labels, table.names[i])) is None:
            raise InputError(
                f"{place} has {len(values)} values from {values[0]:g} to {values[-1]:g}, which could be "
                "classes or a quantity. Set `task: classification` or `task: regression`."
            )
    if task == "regression":
        return Target(regression_values(place, labels), None, labelled, column.feature.notation)
    classes, y = class_positions(place, _whole_as_int(labels), stated=task is not None)
    return Target(y, classes, labelled)


def _are_versions(table: RawTable, i: int, column: TypedColumn) -> bool:
    """Whether a few labels look like decimals, but tell 3.1 from 3.10."""
    values = np.unique(column.values[~np.isnan(column.values)])
    if len(values) > min(MANY, table.n_rows / 2) or not (values % 1).any() or i in table.declared:
        return False
    texts = read_column(table, i, "categorical")
    spellings = np.unique(np.column_stack([column.values, texts.values])[column.values % 1 > 0], axis=0)
    counts = np.bincount(texts.values[~np.isnan(texts.values)].astype(np.intp))
    repeated = spellings[counts[spellings[:, 1].astype(np.intp)] > 1, 0]  # a lone 3.10 is a slip
    return len(np.unique(repeated)) < len(repeated)


def _check_gaps(place: str, table: RawTable, i: int, column: TypedColumn) -> None:
    """Stop where NA may be a class: among codes such as EMEA, or in as many rows as a class has."""
    labels = column.feature.categories
    if not labels or _positive_of_pair(labels) is not None or whole_numbers(labels):
        return
    gaps = table.columns[i].filter(np.isnan(column.values)).to_pylist()
    doubtful = WORDLIKE_MISSING - {marker.lower() for marker in table.reading.missing}
    words = [tidy(text) for text in gaps if isinstance(text, str) and tidy(text).lower() in doubtful]
    if words and (all(map(_CAPITALS.fullmatch, labels)) or len(words) >= _CLASS_SHARE * table.n_rows):
        raise InputError(
            f"{place} is {words[0]!r} in {len(words):,} rows, which could be no label, or a class like "
            f"{listed(labels, 3)}. Set `not_missing: ['{words[0]}']` for a class, or "
            f"`missing: ['{words[0]}']` to leave those rows out."
        )


def _without_strays(table: RawTable, column: TypedColumn, notes: list[str]) -> TypedColumn:
    """The labels without a lone number among words, which shows that its row's cells have shifted."""
    texts, codes = column.feature.categories, column.values
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(texts))
    stray = np.array([parse_number(text, ".") is not None for text in texts])
    words = [text for text, number in zip(texts, stray, strict=True) if not number]
    lone = stray.any() and counts[stray].max() == 1 and _ROWS_PER_STRAY * stray.sum() < counts.sum()
    if not lone or len(words) < 2 or any(re.search(r"\d", word) for word in words):
        return column
    broken = np.isin(codes, np.flatnonzero(stray))
    notes.append(
        f"Rows that look broken, with a lone number ({listed(np.array(texts)[stray], 3)}) where the others "
        f"have a word for a label, are left out: row {listed(table.rows[broken], 5)}."
    )
    kept = TypedColumn(column.feature, np.where(broken, np.nan, codes))
    return recoded(kept, [words[0] if number else text for text, number in zip(texts, stray, strict=True)])


def _labels(texts: tuple[str, ...]) -> np.ndarray:
    """The labels as typed: as numbers where that spells them the same, so that 10 sorts after 9."""
    values = whole_numbers(texts)
    return np.array(values if values and tuple(map(str, values)) == texts else texts)


def _whole_as_int(labels: np.ndarray) -> np.ndarray:
    """Numeric labels as integers, or as text if some have a fraction: scikit-learn refuses those."""
    if labels.dtype.kind != "f":
        return labels
    whole = not (labels % 1).any() and np.abs(labels).max() < 2**53
    return labels.astype(np.int64) if whole else labels.astype(str)


def task_of(values: np.ndarray, name: str = "") -> Task | None:
    """The task that a numeric target implies; None if that is in doubt."""
    distinct, counts = np.unique(values, return_counts=True)
    repeated = len(distinct) <= len(values) / 2
    if (distinct % 1).any():
        return None if repeated and len(distinct) <= FEW else "regression"
    if len(distinct) <= FEW or (repeated and name.casefold() in ("class", "classes")):
        return "classification"
    balanced = numbers_classes(values) and not np.ptp(counts)  # ten pictures of each of 40 people
    doubtful = len(distinct) <= MANY or balanced or name.casefold() in ("label", "labels")
    return None if repeated and doubtful else "regression"


def numbers_classes(values: np.ndarray) -> bool:
    """Whether the values count from 0 or 1 without a gap, each in several rows."""
    distinct, counts = np.unique(values, return_counts=True)
    counted = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return bool(counted and counts.min() > 1 and len(distinct) <= MAX_CLASSES)


def regression_values(place: str, values: np.ndarray) -> np.ndarray:
    check_magnitude(place, values)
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


def _positive_of_pair(labels: Sequence[str]) -> int | None:
    """The position of the yes, if the labels are a yes and a no."""
    if len(labels) != 2:
        return None
    texts = [label.casefold() for label in labels]
    numbers = [number.value for text in texts if (number := parse_number(text, "."))]
    if len(numbers) == 2:
        denies = [value <= 0 for value in numbers]
    elif pair := next((pair for pair in _SIGN_PAIRS if set(pair) == set(texts)), None):
        denies = [text == pair[0] for text in texts]
    else:
        denies = [bool(_DENIALS.intersection(re.split(r"[\W_]+", text))) for text in texts]
    return denies.index(False) if sum(denies) == 1 else None


def positive_class(place: str, classes: np.ndarray | None, positive: object, y: np.ndarray) -> int:
    """The position of the positive class. By default it is the yes of a yes and a no, or else the rarer."""
    texts = [] if classes is None else [str(label) for label in classes]
    if positive is None:
        if len(texts) != 2:
            return 1
        named = _positive_of_pair(texts)
        return int(2 * y.sum() <= len(y)) if named is None else named
    if len(texts) != 2:
        raise InputError(f"{place}: `positive` needs a target of two classes. Remove it.")
    wanted = str(positive)
    for key in (str, str.casefold, lambda text: parse_number(text, ".") or text):
        if key(wanted) in (keys := [key(text) for text in texts]):
            return keys.index(key(wanted))
    raise InputError(f"{place}: `positive: {wanted}` is not one of its classes. {suggestion(wanted, texts)}")
