"""Encode a new table with the features, categories and classes of the training table."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from fsopt.data.columns import TypedColumn, read_column
from fsopt.data.dataset import Feature, Notation
from fsopt.data.parsing import HOURS, MINUTES, comparison_key, is_currency, number_to_text, parse_number
from fsopt.data.table import RawTable, format_list
from fsopt.data.text_column import map_codes
from fsopt.errors import InputError, suggestion

_SAME_UNIT = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "lbs": "lb"}


def check_has_columns(table: RawTable, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in table]:
        listed, hint = format_list(map(repr, missing)), suggestion(missing[0], table.names)
        raise InputError(f"{table.place} lacks the selected columns {listed}. {hint}")


def to_matrix(table: RawTable, features: Sequence[Feature]) -> tuple[np.ndarray, list[str]]:
    """The features' columns, matched by name and encoded as in `Dataset.X`, and notes for the user."""
    X, extended = encode(table, features)
    notes = [
        f"New categories in {feature.name!r} are read as missing: {format_list(new)}."
        for feature, found in zip(features, extended, strict=True)
        if (new := found.categories[len(feature.categories) :])
    ]
    return without_new_categories(X, features), notes


def without_new_categories(X: np.ndarray, features: Sequence[Feature]) -> np.ndarray:
    limits = [len(feature.categories) if feature.kind == "categorical" else np.inf for feature in features]
    return np.where(np.less(X, limits), X, np.nan)


def encode(table: RawTable, features: Sequence[Feature]) -> tuple[np.ndarray, tuple[Feature, ...]]:
    """The features' columns as in `Dataset.X`, and the features with any new categories after their own."""
    check_has_columns(table, [feature.name for feature in features])
    positions = [table.position(feature.name) for feature in features]
    if len(set(positions)) < len(positions):  # such as features `a` and `A` that match one column
        shared = [f.name for f, i in zip(features, positions, strict=True) if positions.count(i) > 1]
        raise InputError(f"{table.place} needs a column for each of {format_list(map(repr, shared))}.")
    X, extended = np.empty((table.n_rows, len(features))), list(features)
    for j, (feature, i) in enumerate(zip(features, positions, strict=True)):
        column = read_column(table, i, feature.kind, reference=feature)
        if column.feature.kind != feature.kind:
            raise InputError(f"{table.place}, column {feature.name!r} holds dates, but held numbers before.")
        if feature.kind == "numeric" and feature.notation:
            _check_unit(table, i, column, feature.notation)
        X[:, j] = column.values
        if feature.kind == "categorical":
            X[:, j], unseen = _category_codes(table, column, feature.categories)
            extended[j] = replace(feature, categories=(*feature.categories, *unseen))
    return X, tuple(extended)


def _check_unit(table: RawTable, i: int, column: TypedColumn, trained: Notation) -> None:
    """Raise if the unit differs from that in training, as with lb instead of kg, or 10 instead of 10%."""
    current, filled = column.feature.notation or trained, ~np.isnan(column.values)
    units = {_SAME_UNIT.get(unit, unit) for unit in (trained.unit, current.unit)}
    if len(units) == 1 or not filled.any() or ("" in units and is_currency(max(units))):
        return
    if "" in units and (current if trained.unit else trained).separator is None:
        # A workbook holds 0.1 where it shows and exports 10%, and hours where it shows 37:30.
        fractions = current.unit or np.abs(column.values[filled]).max() <= 1
        if units & {HOURS, MINUTES} or ("%" in units and fractions):
            return
    row = int(filled.argmax())
    before, now = (f"in {unit!r}" if unit else "without a unit" for unit in (trained.unit, current.unit))
    raise InputError(
        f"{table.cell_place(row, i)}: {str(table.columns[i][row])[:60]!r} is written {now}, but the model "
        f"was trained on values {before}. Convert the column, and write it as in the training data."
    )


def to_target(
    table: RawTable, target: str, classes: Sequence | np.ndarray | None, notation: Notation | None = None
) -> tuple[np.ndarray, list[str]]:
    """The target as indices into `classes`, or as numbers for regression, and notes for the user.

    A missing label becomes NaN, and a label that was not seen in training becomes `len(classes)`.
    """
    i = table.position(target, "target")
    if classes is None:
        return to_matrix(table, [Feature(target, notation=notation)])[0][:, 0], []
    known = [number_to_text(label) if isinstance(label, float) else str(label) for label in classes]
    column = read_column(table, i, "categorical", reference=Feature(target, "categorical", tuple(known)))
    y, unseen = _category_codes(table, column, known)
    notes = [f"Labels that the model has not seen: {format_list(unseen)}."] if unseen else []
    return y.clip(max=len(known)), notes


def _category_codes(
    table: RawTable, column: TypedColumn, known: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Each cell's index in `known` followed by the unseen categories, and those categories."""
    exact = {text: float(code) for code, text in enumerate(known)}
    loose = {_loose_key(text): code for text, code in exact.items()}
    if len(loose) < len(exact) or table.options.case == "keep":
        loose = {}
    texts = column.feature.categories
    codes = [exact.get(text, loose.get(_loose_key(text))) for text in texts]
    unseen = [text for text, code in zip(texts, codes, strict=True) if code is None]
    new_codes = count(len(known))
    return map_codes(column.values, [next(new_codes) if code is None else code for code in codes]), unseen


def _loose_key(text: str) -> object:
    """A key under which 007 matches 7.0, Yes matches YES, and True matches 1."""
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    return (len(text) < 16 and (parse_number(text, ".") or parse_number(text, ","))) or comparison_key(text)
