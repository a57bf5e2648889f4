"""Infer the target column, the task (classification or regression), the classes and the positive class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fsopt.data.columns import Kind, TypedColumn, merge_spellings, read_column, recode
from fsopt.data.dataset import Notation
from fsopt.data.layout import TARGET_NAMES
from fsopt.data.limits import check_magnitude
from fsopt.data.outliers import find_outliers
from fsopt.data.parsing import AMBIGUOUS_MARKERS, clean_text, number_to_text, parse_integers, parse_number
from fsopt.data.read_options import Task
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError, suggestion

_FEW_VALUES = 10  # a target with up to this many distinct integers is a classification target
_MANY_VALUES = 30  # with more than this many it is a regression target; in between, their counts decide
MAX_CLASSES = 200
_KINDS: dict[Task, Kind] = {"classification": "categorical", "regression": "numeric"}
# A label with one of these words is the negative class, as in "not sick" or "tested_negative".
_NEGATIONS = frozenset(
    {"no", "non", "not", "none", "without", "false", "neg", "negative", "absent"}
    | {"nein", "falsch", "faux", "nee", "nej", "nie", "não", "нет", "否", "阴性"}
)
_SIGN_PAIRS = (("n", "y"), ("n", "j"), ("n", "p"), ("f", "t"), ("-", "+"))  # negative, positive
_CAPITALS = re.compile(r"[A-Z]{2,6}")
_CLASS_SHARE = 0.1  # an NA label in this share of the rows is more likely a class than missing
_ROWS_PER_STRAY = 50  # numbers among text labels are errors only if rarer than one in this many rows


@dataclass(frozen=True)
class Target:
    y: np.ndarray  # as `Dataset.y`, for the labelled rows
    classes: np.ndarray | None
    labelled: np.ndarray  # the mask of those rows
    notation: Notation | None = None  # of a regression target


def find_target(table: RawTable, taken: set[int]) -> int:
    """The position of the target column; raises if it is unclear. `taken` are columns with another role."""
    free = [i for i in range(len(table.names)) if i not in taken]
    if len(free) < 2:
        raise InputError(f"{table.place} needs a target and at least one other column. Is `separator` right?")
    first, last = free[0], free[-1]
    declared = [table.position(name) for name in table.targets]
    common_names = TARGET_NAMES - {"y"} if "x" in table else TARGET_NAMES  # x and y are coordinates
    named = [i for i in free if table.names[i].casefold() in common_names]
    if len(declared) == 1:
        return declared[0]
    if not declared and len(named) == 1 and named[0] in (first, last):
        return named[0]

    sizes = {i: _n_unique(table, i) for i in free}
    most = min(_MANY_VALUES, table.n_rows / 2)
    few = sorted((i for i in free if 2 <= sizes[i] <= most), key=sizes.__getitem__)
    # A `class` column in the middle may be a feature (a travel class), so the end columns must be unlikely.
    if not declared and len(named) == 1 and named[0] in few and first not in few and last not in few:
        return named[0]
    if not declared and not named:
        alone = last in few and first not in few and all(sizes[i] > sizes[last] for i in few if i != last)
        if alone or not few or pa.types.is_dictionary(table.columns[last].type):
            return last
    candidates = declared or dict.fromkeys([*named, *(i for i in (last, first) if i in few), *few[:6], last])
    choices = format_list((f"{table.names[i]!r} ({_n_unique(table, i):,} values)" for i in candidates), 10)
    raise InputError(
        f"{table.place}: which column is the target? The most likely are {choices}. "
        "Name it with `--target COLUMN`, or with `target` in Python or a config."
    )


def _n_unique(table: RawTable, i: int) -> int:
    """The number of distinct values in a column. Missing values are excluded only if the count is small."""
    cells = table.columns[i]
    if pa.types.is_nested(cells.type):
        return len(cells)
    if len(distinct := cells.unique()) > 2 * _MANY_VALUES:
        return len(distinct)
    texts = {str(cell).strip().lower() for cell in distinct.drop_null().to_pylist()}
    return len(texts - table.missing_markers)


def read_target(table: RawTable, i: int, task: Task | None, notes: list[str]) -> Target:
    """Column `i` as a target. Adds to `notes`."""
    place = f"{table.place}, target {table.names[i]!r}"
    column = read_column(table, i, task and _KINDS[task], is_target=True)
    notes += column.notes
    if task is None and column.feature.kind == "numeric" and _are_versions(table, i, column):
        column = read_column(table, i, "categorical")
    if np.isnan(column.values).all():
        raise InputError(f"{place} is empty. Choose another `target`.")
    if column.feature.kind == "date":
        raise InputError(f"{place} holds dates. Choose another `target`, or set `task: classification`.")
    if len(rows := table.row_numbers[np.isnan(column.values)]):
        _check_missing_labels(place, table, i, column)
        notes.append(f"Rows with no label are left out ({len(rows):,}): row {format_list(rows, 5)}.")
    if column.feature.kind == "categorical":
        column = merge_spellings(table, _drop_stray_numbers(table, column, notes), notes, labels=True)
    labelled = ~np.isnan(column.values)
    labels, rows = column.values[labelled], table.row_numbers[labelled]
    ends_highest = column.feature.kind == "numeric" and len(rows) >= 10 and labels[:-1].max() < labels[-1]
    if ends_highest and np.isclose(labels[-1], labels[:-1].sum()):
        last = rows[-1]
        raise InputError(f"{place}: row {last} is a total. Remove it (in a file, `skip_rows: [{last}]`).")
    if column.feature.kind == "categorical":
        labels = _typed_labels(column.feature.categories)[labels.astype(np.intp)]
    elif task is None:
        values = np.unique(labels)
        declared = table.declared.get(i) == "numeric" and len(values) > 2  # two values are always classes
        if (task := "regression" if declared else infer_task(labels, table.names[i])) is None:
            raise InputError(
                f"{place} has {len(values)} values from {values[0]:g} to {values[-1]:g}, which could be "
                "classes or a regression target. Set `task: classification` or `task: regression`."
            )
        if task == "regression" and not declared and len(values) <= min(_MANY_VALUES, len(labels) / 2):
            notes.append("The target is read as numbers; `task: classification` makes it classes.")
    if task == "regression":
        check_regression_target(place, labels, rows, table.options.outliers)
        return Target(labels, None, labelled, column.feature.notation)
    classes, y = encode_labels(place, _whole_as_int(labels), stated=task is not None)
    return Target(y, classes, labelled)


def _are_versions(table: RawTable, i: int, column: TypedColumn) -> bool:
    """Whether the labels look like decimals but are version numbers, where 3.1 differs from 3.10."""
    values = np.unique(column.values[~np.isnan(column.values)])
    if len(values) > min(_MANY_VALUES, table.n_rows / 2) or not (values % 1).any() or i in table.declared:
        return False
    texts = read_column(table, i, "categorical")
    spellings = np.unique(np.column_stack([column.values, texts.values])[column.values % 1 > 0], axis=0)
    counts = np.bincount(texts.values[~np.isnan(texts.values)].astype(np.intp))
    repeated = spellings[counts[spellings[:, 1].astype(np.intp)] > 1, 0]  # a lone 3.10 is a typo
    return len(np.unique(repeated)) < len(repeated)


def _check_missing_labels(place: str, table: RawTable, i: int, column: TypedColumn) -> None:
    """Raise if NA may be a class, not a missing label: it is frequent, or among codes such as EMEA."""
    labels = column.feature.categories
    if not labels or _positive_of_pair(labels) is not None or parse_integers(labels):
        return
    missing = table.columns[i].filter(np.isnan(column.values)).to_pylist()
    ambiguous = AMBIGUOUS_MARKERS - {marker.lower() for marker in table.options.missing}
    texts = [clean_text(cell) for cell in missing if isinstance(cell, str)]
    words = [text for text in texts if text.lower() in ambiguous]
    if words and (all(map(_CAPITALS.fullmatch, labels)) or len(words) >= _CLASS_SHARE * table.n_rows):
        raise InputError(
            f"{place} is {words[0]!r} in {len(words):,} rows, which could be a missing label or a class like "
            f"{format_list(labels, 3)}. Set `not_missing: ['{words[0]}']` for a class, or "
            f"`missing: ['{words[0]}']` to leave those rows out."
        )


def _drop_stray_numbers(table: RawTable, column: TypedColumn, notes: list[str]) -> TypedColumn:
    """Mark an isolated number among text labels as missing: it shows that the row's cells have shifted."""
    texts, codes = column.feature.categories, column.values
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=len(texts))
    stray = np.array([parse_number(text, ".") is not None for text in texts])
    words = [text for text, number in zip(texts, stray, strict=True) if not number]
    lone = stray.any() and counts[stray].max() == 1 and _ROWS_PER_STRAY * stray.sum() < counts.sum()
    if not lone or len(words) < 2 or any(re.search(r"\d", word) for word in words):
        return column
    broken = np.isin(codes, np.flatnonzero(stray))
    notes.append(
        f"Rows that look broken, with a lone number ({format_list(np.array(texts)[stray], 3)}) where the "
        f"others have a word for a label, are left out: row {format_list(table.row_numbers[broken], 5)}."
    )
    kept = TypedColumn(column.feature, np.where(broken, np.nan, codes))
    return recode(kept, [words[0] if number else text for text, number in zip(texts, stray, strict=True)])


def _typed_labels(texts: tuple[str, ...]) -> np.ndarray:
    """The labels as integers if that keeps their spelling, so that 10 sorts after 9; else as text."""
    values = parse_integers(texts)
    return np.array(values if values and tuple(map(str, values)) == texts else texts)


def _whole_as_int(labels: np.ndarray) -> np.ndarray:
    """Numeric labels as integers, or as text if some have a fraction: scikit-learn refuses those."""
    if labels.dtype.kind != "f":
        return labels
    whole = not (labels % 1).any() and np.abs(labels).max() < 2**53
    return labels.astype(np.int64) if whole else labels.astype(str)


def infer_task(values: np.ndarray, name: str = "") -> Task | None:
    """The task that a numeric target implies; None if that is in doubt."""
    distinct, counts = np.unique(values, return_counts=True)
    repeated = len(distinct) <= len(values) / 2
    if (distinct % 1).any():
        return None if repeated and len(distinct) < 5 else "regression"
    if len(distinct) <= _FEW_VALUES or (repeated and name.casefold() in ("class", "classes")):
        return "classification"
    if not repeated:
        return "regression"
    # Marks and counts have a smooth histogram or a sparse tail. Class numbers have neither.
    heights = np.sqrt(counts) - np.sqrt(counts).mean()
    is_smooth = heights[1:] @ heights[:-1] > 0.3 * (heights @ heights)
    measured = is_smooth or np.ptp(distinct) > 1.5 * len(distinct)
    balanced = looks_like_class_codes(values) and not np.ptp(counts)  # ten pictures of each of 40 people
    may_be_codes = balanced or (len(distinct) <= _MANY_VALUES and not measured)
    return None if may_be_codes or name.casefold() in ("label", "labels") else "regression"


def looks_like_class_codes(values: np.ndarray) -> bool:
    """Whether the values are consecutive integers from 0 or 1, each of which occurs more than once."""
    distinct, counts = np.unique(values, return_counts=True)
    consecutive = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return bool(consecutive and counts.min() > 1 and len(distinct) <= MAX_CLASSES)


def check_regression_target(place: str, y: np.ndarray, rows: np.ndarray | None, outliers: str | None) -> None:
    """Raise if `y` is constant or holds typing errors. `rows` are the row numbers; an array has none."""
    check_magnitude(place, y)
    if y.min() == y.max():
        raise InputError(f"{place} is {y[0]:g} in every row, so there is nothing to predict.")
    if outliers != "keep" and (wrong := find_outliers(y)).any():
        values = ", ".join(map(number_to_text, np.unique(y[wrong])))
        where = format_list(np.flatnonzero(wrong) if rows is None else rows[wrong], 5)
        skip = f"set `missing: [{values}]` to skip such rows"
        fix = "drop such rows from X and y" if rows is None else skip
        raise InputError(
            f"{place} is {values} in row {where}, but otherwise lies between {y[~wrong].min():g} and "
            f"{y[~wrong].max():g}. That looks like a typing error or a placeholder, and would distort the "
            f"score. Correct it, or {fix}. If it is real, set `outliers: keep`."
        )


def encode_labels(place: str, labels: np.ndarray, *, stated: bool) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's index into them. `stated` means that the task is certain, not guessed."""
    classes, y = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"{place} has one class only, {format_list(classes)}. At least two are needed.")
    if len(classes) > MAX_CLASSES or (not stated and len(classes) > max(_FEW_VALUES, len(y) / 2)):
        raise InputError(
            f"{place} has {len(classes):,} different values in {len(y):,} rows ({format_list(classes, 3)}), "
            f"too many for classes. Choose another `target`, or set `task` (at most {MAX_CLASSES:,} classes)."
        )
    return classes, y.astype(np.int64)


def _positive_of_pair(labels: Sequence[str]) -> int | None:
    """The index of the affirmative label in a pair such as yes/no, 1/0 or sick/not sick; else None."""
    if len(labels) != 2:
        return None
    texts = [label.casefold() for label in labels]
    numbers = [number.value for text in texts if (number := parse_number(text, "."))]
    if len(numbers) == 2:
        is_negative = [value <= 0 for value in numbers]
    elif pair := next((pair for pair in _SIGN_PAIRS if set(pair) == set(texts)), None):
        is_negative = [text == pair[0] for text in texts]
    else:
        is_negative = [bool(_NEGATIONS.intersection(re.split(r"[\W_]+", text))) for text in texts]
    return is_negative.index(False) if sum(is_negative) == 1 else None


def positive_class(place: str, classes: np.ndarray | None, positive: object, y: np.ndarray) -> int:
    """The index of the positive class: by default the affirmative label (as in yes/no), else the rarer."""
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
