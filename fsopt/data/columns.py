"""Infer a column's type (numeric, date or categorical) and encode it as floats, for files and DataFrames."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsopt.data.dataset import Feature, Notation
from fsopt.data.limits import MAX_MAGNITUDE, check_magnitude
from fsopt.data.parsing import PADDING, comparison_key, parse_number
from fsopt.data.table import Cells, RawTable, format_list
from fsopt.data.text_column import DecimalMark, TextColumn, expected_decimal_mark, map_codes
from fsopt.errors import InputError

Kind = Literal["numeric", "categorical", "date"]

# Paris and paris are one town, but Aa and AA, or AaBb and AABB, are two genotypes.
_CASED_CODE = re.compile(r"(?!No)[A-Z][a-z]|[A-Za-z]?[a-z][A-Z][A-Za-z]?")
_NULL_STRING = pa.scalar(None, pa.string())
_TO_FLOAT = pc.CastOptions.unsafe(pa.float64())


@dataclass(frozen=True)
class TypedColumn:
    feature: Feature
    values: np.ndarray  # float64, as in a column of `Dataset.X`
    notes: Sequence[str] = ()  # on cells that were not read as typed


def read_column(
    table: RawTable,
    i: int,
    kind: Kind | None = None,
    *,
    is_target: bool = False,
    reference: Feature | None = None,
) -> TypedColumn:
    """Read column `i` as `kind`. By default, use the type that the file declares, or infer it from the cells.

    `reference` is the same column in the training table. It resolves ambiguous number and date formats.
    """
    cells, name, declared = table.columns[i], table.names[i], table.declared.get(i)
    if kind is None and declared != "text":
        kind = "categorical" if pa.types.is_dictionary(cells.type) else declared
    numeric = kind == "numeric" or (kind is None and declared != "text")
    if kind != "categorical" and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return TypedColumn(Feature(name, "date"), _days_since_epoch(cells))
    if numeric and (plain := _plain_column(table, i, reference, may_be_codes=kind is None)):
        return plain
    texts = TextColumn(table, i, reference, as_words=not numeric, is_target=is_target)
    numeric = numeric and (kind is not None or not texts.are_codes())
    if numeric and (parsed := texts.parse_numbers(kind is not None)) is not None:
        values = _check_values(table, i, parsed[0], reference)
        return TypedColumn(Feature(name, notation=parsed[1]), values, texts.notes)
    if kind != "categorical" and (parsed := texts.parse_dates(kind is not None)) is not None:
        return TypedColumn(Feature(name, "date", notation=parsed[1]), parsed[0], texts.notes)
    return recode(TypedColumn(Feature(name, "categorical"), texts.codes), texts.category_names())


def recode(column: TypedColumn, texts: list[str]) -> TypedColumn:
    """Rename each category `code` to `texts[code]`. Equal names are merged, and the categories are sorted."""
    categories = tuple(sorted(set(texts)))
    codes = {text: code for code, text in enumerate(categories)}
    values = map_codes(column.values, [codes[text] for text in texts])
    return TypedColumn(Feature(column.feature.name, "categorical", categories), values)


def merge_spellings(table: RawTable, column: TypedColumn, notes: list[str], *, labels: bool) -> TypedColumn:
    """Merge categories that differ only by case, spaces or punctuation. For `labels`, the user must say."""
    name, spellings, case = column.feature.name, defaultdict(list), table.options.case
    if not labels and len(column.feature.categories) > max(1000, table.n_rows / 2):
        return column  # an identifier, which would be slow to compare
    for text in column.feature.categories:
        spellings[comparison_key(text)].append(text)
    clashes = [texts for texts in spellings.values() if len(texts) > 1]
    is_declared = table.declared.get(table.position(name)) == "categorical"
    if not clashes or case == "keep" or (is_declared and not case):
        return column
    found = format_list(" / ".join(map(repr, texts)) for texts in clashes)
    if labels and not case:
        raise InputError(
            f"{table.place}, column {name!r} has values that differ only by case or punctuation: {found}. "
            "Set `case: merge` if they mean the same, or `case: keep` if they do not."
        )
    if not case and all(any(map(_CASED_CODE.fullmatch, texts)) for texts in clashes):
        notes.append(f"In {name!r}, {found} are read as different codes; `case: merge` joins them.")
        return column
    notes.append(f"In {name!r}, {found} are read as the same; `case: keep` keeps them apart.")
    return recode(column, [spellings[comparison_key(text)][0] for text in column.feature.categories])


def _days_since_epoch(cells: Cells) -> np.ndarray:
    timestamps = cells.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    return (timestamps - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _to_floats(cells: Cells) -> np.ndarray | None:
    try:
        return pc.cast(cells, options=_TO_FLOAT).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _plain_column(
    table: RawTable, i: int, reference: Feature | None, *, may_be_codes: bool
) -> TypedColumn | None:
    """The fast path for a column of plain numbers. Returns None if the cells have to be parsed one by one."""
    cells, previous = table.columns[i], reference.notation if reference else None
    decimal = expected_decimal_mark(table, previous)
    if table.separator and previous and previous.decimal not in (None, decimal):
        return None
    if (values := _plain_numbers(table, cells, decimal)) is None:
        return None
    if may_be_codes and pa.types.is_string(cells.type) and not (values > np.floor(values)).any():
        starts_with_zero = pc.starts_with(cells, "0").to_numpy(zero_copy_only=False)
        if np.logical_and(starts_with_zero, values > 0).any():
            return None
    feature = Feature(table.names[i], notation=Notation(decimal=decimal, separator=table.separator))
    return TypedColumn(feature, _check_values(table, i, values, reference))


def _plain_numbers(table: RawTable, cells: Cells, decimal: DecimalMark | None) -> np.ndarray | None:
    """The values if every cell is a plain number or a missing-value marker, ignoring padding; else None."""
    if not pa.types.is_string(cells.type):
        if pa.types.is_duration(cells.type):
            return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "h")
        return None if cells.type == pa.bool_() or pa.types.is_dictionary(cells.type) else _to_floats(cells)
    # A failed cast is slow, as Arrow builds an error message for each cell, so try the first cells first.
    if len(cells) > 2000 and _plain_numbers(table, cells[:200], decimal) is None:
        return None
    point = decimal == "." or (decimal is None and table.separator != ";")
    if point and (values := _to_floats(cells)) is not None:
        return values
    cells = pc.utf8_trim(cells, PADDING)
    missing = pc.is_in(pc.ascii_lower(cells), pa.array(table.missing_markers, pa.string()))
    cells = pc.if_else(missing, _NULL_STRING, cells)
    if not point and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    return _to_floats(pc.replace_substring(cells, ",", ".") if decimal == "," else cells)


def _check_values(table: RawTable, i: int, values: np.ndarray, reference: Feature | None) -> np.ndarray:
    """Replace the numbers listed in `missing` by NaN, and reject infinite or extreme values that remain."""
    for marker in table.options.missing:
        if marker.lower().lstrip("+-") in ("inf", "infinity"):
            values = np.where(np.isinf(values), np.nan, values)
        elif number := parse_number(marker, "."):
            values = np.where(values == number.value, np.nan, values)
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"{table.cell_place(int(infinite.argmax()), i)}: the value is infinity. Correct it, or set "
            "`missing: [inf]` to read it as missing."
        )
    if reference is None or (np.abs(values) > MAX_MAGNITUDE).any():  # a few new rows may all be near zero
        check_magnitude(f"{table.place}, column {table.names[i]!r}", values)
    return values
