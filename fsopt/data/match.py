"""Read a new table by the features and classes that were found in an earlier one."""

from collections.abc import Sequence

import numpy as np

from fsopt.data.columns import TypedColumn, read_column
from fsopt.data.dataset import Feature, Notation
from fsopt.data.distinct import looked_up
from fsopt.data.table import RawTable, listed
from fsopt.data.values import HOURS, MINUTES, folded, is_money, number_text, parse_number
from fsopt.errors import InputError, suggestion

_SAME_UNIT = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "lbs": "lb"}


def check_has(table: RawTable, names: Sequence[str]) -> None:
    if absent := [name for name in names if name not in table]:
        hint = suggestion(absent[0], table.names)
        raise InputError(f"{table.place} lacks the kept columns {listed(map(repr, absent))}. {hint}")


def to_matrix(table: RawTable, features: Sequence[Feature]) -> tuple[np.ndarray, list[str]]:
    """The features' columns, found by name, in the form of `Dataset.X`; and notes for the user."""
    check_has(table, [feature.name for feature in features])
    positions = [table.position(feature.name) for feature in features]
    if len(set(positions)) < len(positions):  # features a and A, and one column for both
        shared = [f.name for f, i in zip(features, positions, strict=True) if positions.count(i) > 1]
        raise InputError(f"{table.place} needs a column for each of {listed(map(repr, shared))}.")
    X, notes = np.empty((table.n_rows, len(features))), []
    for j, (feature, i) in enumerate(zip(features, positions, strict=True)):
        column = read_column(table, i, feature.kind, like=feature)
        if column.feature.kind != feature.kind:
            raise InputError(f"{table.place}, column {feature.name!r} holds dates, but held numbers before.")
        if feature.kind == "numeric" and feature.notation:
            _check_unit(table, i, column, feature.notation)
        X[:, j] = column.values
        if feature.kind == "categorical":
            X[:, j], unseen = _positions(table, column, feature.categories, np.nan)
            if unseen:
                notes.append(f"New categories in {feature.name!r} are read as missing: {listed(unseen)}.")
    return X, notes


def _check_unit(table: RawTable, i: int, column: TypedColumn, before: Notation) -> None:
    """Refuse 66 lb where there was kg, or 10 where there was 10%."""
    now, filled = column.feature.notation or before, ~np.isnan(column.values)
    units = {_SAME_UNIT.get(unit, unit) for unit in (before.unit, now.unit)}
    if len(units) == 1 or not filled.any() or ("" in units and is_money(max(units))):
        return
    if "" in units and (now if before.unit else before).separator is None:
        # A workbook holds 0.1 where it shows and exports 10%, and hours where it shows 37:30.
        fractions = now.unit or np.abs(column.values[filled]).max() <= 1
        if units & {HOURS, MINUTES} or ("%" in units and fractions):
            return
    row = int(filled.argmax())
    was, has = (f"in {unit!r}" if unit else "without a unit" for unit in (before.unit, now.unit))
    raise InputError(
        f"{table.at(row, i)}: {str(table.columns[i][row])[:60]!r} is written {has}, but the model learnt "
        f"this column {was}. Convert it, and write it as before."
    )


def to_target(
    table: RawTable,
    target: str,
    classes: Sequence[object] | np.ndarray | None,
    notation: Notation | None = None,
) -> tuple[np.ndarray, list[str]]:
    """Each row's position in `classes`, or else its value, as read by `notation`; and notes for the user.

    A row with no label gets NaN, and one with a new label `len(classes)`.
    """
    i = table.position(target, "target")
    if classes is None:
        return to_matrix(table, [Feature(target, notation=notation)])[0][:, 0], []
    known = [number_text(label) if isinstance(label, float) else str(label) for label in classes]
    column = read_column(table, i, "categorical", like=Feature(target, "categorical", tuple(known)))
    y, unseen = _positions(table, column, known, len(known))
    return y, [f"Labels that the model has not seen: {listed(unseen)}."] if unseen else []


def _positions(
    table: RawTable, column: TypedColumn, known: Sequence[str], new: float
) -> tuple[np.ndarray, list[str]]:
    """Each cell's position in `known`, or `new`; and the texts that are new."""
    exact = {text: float(code) for code, text in enumerate(known)}
    loose = {_loose(text): code for text, code in exact.items()}
    if len(loose) < len(exact) or table.reading.case == "keep":
        loose = {}
    texts = column.feature.categories
    codes = [exact.get(text, loose.get(_loose(text))) for text in texts]
    unseen = [text for text, code in zip(texts, codes, strict=True) if code is None]
    return looked_up(column.values, [new if code is None else code for code in codes]), unseen


def _loose(text: str) -> object:
    """What 007 and 7.0, or Yes and YES, have in common."""
    return (len(text) < 16 and (parse_number(text, ".") or parse_number(text, ","))) or folded(text)
