"""Find what a column holds, and turn it into numbers. Files and DataFrames all come through here."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsopt.data.dataset import Feature
from fsopt.data.table import Cells, RawTable, listed
from fsopt.data.values import (
    CURRENCIES,
    DATE_ORDERS,
    PADDING,
    folded,
    number_text,
    parse_date,
    parse_number,
    tidy,
)
from fsopt.errors import InputError

Kind = Literal["numeric", "categorical", "date"]

_DIGIT = re.compile(r"\d")
_OPEN_ORDER = re.compile(r"\d\d?[-/]\d")  # as in 01/02/2024; with points, the day always comes first
_FULL_YEAR = re.compile(r"\d{4}")
_NO_TEXT = pa.scalar(None, pa.string())
_TO_FLOAT = pc.CastOptions.unsafe(pa.float64())


@dataclass(frozen=True)
class TypedColumn:
    feature: Feature
    values: np.ndarray  # float64, as in a column of `Dataset.X`


def read_column(table: RawTable, i: int, kind: Kind | None = None, *, as_text: str = "") -> TypedColumn:
    """Column `i` as `kind`, or as the kind that its cells show.

    `as_text` is the setting that would read it as categories, for the message on a stray word.
    """
    cells, name = table.columns[i], table.names[i]
    if kind != "categorical":
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return TypedColumn(Feature(name, "date"), _days(cells))
        if kind != "date" and (values := _plain_numbers(table, cells)) is not None:
            return TypedColumn(Feature(name), _finite(table, i, values))
    texts = _Texts(table, i)
    nominal = kind == "categorical" or (kind is None and pa.types.is_dictionary(cells.type))
    if not nominal:
        if kind != "date" and (values := texts.numbers(kind is not None, as_text)) is not None:
            return TypedColumn(Feature(name), _finite(table, i, values))
        if (values := texts.dates(kind is not None, as_text)) is not None:
            return TypedColumn(Feature(name, "date"), values)
    return recoded(TypedColumn(Feature(name, "categorical"), texts.codes), texts.spellings())


def recoded(column: TypedColumn, texts: list[str]) -> TypedColumn:
    """The column with `texts[code]` for each code: equal texts become one category, and all are sorted."""
    categories = tuple(sorted(set(texts)))
    codes = {text: code for code, text in enumerate(categories)}
    values = looked_up(column.values, [codes[text] for text in texts])
    return TypedColumn(Feature(column.feature.name, "categorical", categories), values)


def looked_up(codes: np.ndarray, values: list[float] | list[int] | np.ndarray) -> np.ndarray:
    """`values[code]` for each of the float codes, and NaN for NaN."""
    return np.append(values, np.nan)[np.where(np.isnan(codes), -1, codes).astype(np.intp)]


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's position among the distinct ones."""
    return np.unique(values, return_inverse=True)[1].astype(np.int64)


def settle_case(
    table: RawTable, column: TypedColumn, notes: list[str], *, labels: bool = False
) -> TypedColumn:
    """Merge or keep categories that differ only by case, or stop where either could be meant."""
    spellings = defaultdict(list)
    for text in column.feature.categories:
        spellings[folded(text)].append(text)
    clashes = [texts for texts in spellings.values() if len(texts) > 1]
    if not clashes or table.reading.case == "keep":
        return column
    found = listed(" / ".join(map(repr, texts)) for texts in clashes)
    # Paris and paris are one town, but Aa and AA are two genotypes.
    words = all(
        text in (text.lower(), text.upper(), text.title(), text.capitalize())
        and (len(text) > 2 or text.lower() == "no")
        for texts in clashes
        for text in texts
    )
    if table.reading.case is None and (labels or not words):
        raise InputError(
            f"{table.place}, column {column.feature.name!r} has values that differ only by case or "
            f"punctuation: {found}. Set `case: merge` if they mean the same, or `case: keep` if they do not."
        )
    notes.append(f"In {column.feature.name!r}, {found} are read as the same; `case: keep` keeps them apart.")
    return recoded(column, [spellings[folded(text)][0] for text in column.feature.categories])


def _days(cells: Cells) -> np.ndarray:
    moments = cells.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _floats(cells: Cells) -> np.ndarray | None:
    try:
        return pc.cast(cells, options=_TO_FLOAT).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _plain_numbers(table: RawTable, cells: Cells) -> np.ndarray | None:
    """The fast way for the usual column: plain numbers, perhaps padded, and missing markers."""
    if not pa.types.is_string(cells.type):
        if pa.types.is_duration(cells.type):
            return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "h")
        return None if cells.type == pa.bool_() or pa.types.is_dictionary(cells.type) else _floats(cells)
    # Failing is slow, as Arrow words an error for each cell, so a long column's start is tried first.
    if len(cells) > 2000 and _plain_numbers(table, cells[:200]) is None:
        return None
    point = table.decimal == "." or (table.decimal is None and table.separator != ";")
    if point and (values := _floats(cells)) is not None:
        return values
    cells = pc.utf8_trim(cells, PADDING)
    absent = pc.is_in(pc.ascii_lower(cells), pa.array(table.markers, pa.string()))
    cells = pc.if_else(absent, _NO_TEXT, cells)
    if not point and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    return _floats(pc.replace_substring(cells, ",", ".") if table.decimal == "," else cells)


def _finite(table: RawTable, i: int, values: np.ndarray) -> np.ndarray:
    """The values without the numbers that `missing` lists; infinity is an error unless it is one."""
    for marker in table.reading.missing:
        if marker.lower().lstrip("+-") in ("inf", "infinity"):
            values = np.where(np.isinf(values), np.nan, values)
        elif number := parse_number(marker, "."):
            values = np.where(values == number.value, np.nan, values)
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"{table.at(int(infinite.argmax()), i)}: the value is infinity. Correct it, or set "
            "`missing: [inf]` to read it as missing."
        )
    return values


class _Texts:
    """A column as its distinct texts, so that each is parsed once."""

    def __init__(self, table: RawTable, i: int) -> None:
        self.table, self.i = table, i
        cells = table.columns[i]
        declared = pa.types.is_dictionary(cells.type)  # then NA is one of the listed values
        markers = {"", *map(str.lower, table.reading.missing)} if declared else table.markers
        try:
            cells = cells.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
        distinct = cells.unique()
        texts = [tidy(text or "") for text in distinct.to_pylist()]
        present = np.array([text.lower() not in markers for text in texts], dtype=bool)
        self.texts = [text for text, keep in zip(texts, present, strict=True) if keep]
        codes = pc.index_in(cells, distinct).to_numpy(zero_copy_only=False)
        self.codes = np.where(present, present.cumsum() - 1, np.nan)[codes]
        self.counts = np.bincount(codes, minlength=len(texts))[present]

    def spellings(self) -> list[str]:
        """The texts, spelled one way where all are numbers: 2.0 is 2."""
        plain = []
        for text in self.texts:
            number = parse_number(text, self.table.decimal or ".")
            code = text[0] == "0" and text[1:2].isdigit()  # 007
            if not number or number.unit or code or abs(number.value) > 1e15:
                return self.texts
            plain.append(number_text(number.value))
        return plain

    def numbers(self, required: bool, as_text: str) -> np.ndarray | None:
        if not required and self.texts and not any(map(_DIGIT.search, self.texts)):
            return None
        decimal = self.table.decimal
        values = self._parsed_numbers(decimal or ".", required)
        if decimal is None or (np.isnan(values).any() and not self.table.reading.decimal):
            other = self._parsed_numbers("." if decimal == "," else ",", required)
            failed, other_failed = np.isnan(values).sum(), np.isnan(other).sum()
            if decimal is None and not failed and not other_failed:
                self._check_same(
                    values, other, "a decimal or thousands", "`decimal: point` or `decimal: comma`"
                )
            elif other_failed < failed:
                # One column may use the other mark, but one cell's slip must not turn 1.234 into 1234.
                unchanged = (np.isnan(values) | (values == other)).all()
                grouped = any(
                    "." in self.texts[j] and "," in self.texts[j] for j in np.isnan(values).nonzero()[0]
                )
                if decimal is None or unchanged or (grouped and failed > 1):
                    values = other
                elif 2 * other_failed < len(other):
                    required = True
        return self._accepted(values, "number", required, as_text)

    def _parsed_numbers(self, decimal: str, required: bool) -> np.ndarray:
        numbers = [parse_number(text, decimal) for text in self.texts]
        units = [unit for unit, _ in Counter(n.unit for n in numbers if n).most_common()]
        if not required and len(numbers) <= 10:  # "1 year" and "2 years" are categories
            units = [unit for unit in units if not unit.isalpha()]
        # 5 among $5 and $7 is money too, but 5 among 5% and 7%, or among times, could be anything.
        money = {"", next((unit for unit in units if unit and unit in CURRENCIES), "")}
        allowed = money if money.issuperset(units[:1]) else set(units[:1])
        return np.array([n.value if n and n.unit in allowed else np.nan for n in numbers])

    def dates(self, required: bool, as_text: str) -> np.ndarray | None:
        tried = self.texts[:: len(self.texts) // 200 + 1]
        if not required and all(parse_date(text, order) is None for text in tried for order in DATE_ORDERS):
            return None
        orders = [self.table.reading.dates or "dmy"]
        if not self.table.reading.dates and any(map(_OPEN_ORDER.match, self.texts)):
            orders += ["mdy", "ymd"]
        readings = [
            np.array([parse_date(text, order) for text in self.texts], dtype=float) for order in orders
        ]
        failures = [np.isnan(values).sum() for values in readings]
        best = {
            o: values for o, values, n in zip(orders, readings, failures, strict=True) if n == min(failures)
        }
        values, *_ = best.values()
        if (accepted := self._accepted(values, "date", required, as_text)) is None:
            return None
        # Any 31/01/24 could have the year first. That is likely only if it brings the dates closer together.
        if "ymd" in best and len(values) and np.ptp(best["ymd"]) >= np.ptp(values):
            del best["ymd"]
        for other in best.values():
            self._check_same(values, other, "more than one date", " or ".join(f"`dates: {o}`" for o in best))
        if len(values) and np.ptp(values) > 85 * 365 and not any(map(_FULL_YEAR.search, self.texts)):
            raise InputError(
                f"{self._first(values == values.max())} could be in either of two centuries. "
                "Save the years with four digits."
            )
        return accepted

    def _check_same(self, one: np.ndarray, other: np.ndarray, readings: str, fix: str) -> None:
        if (differ := one != other).any():
            raise InputError(f"{self._first(differ)} could be {readings}. Set {fix}.")

    def _accepted(self, values: np.ndarray, what: str, required: bool, as_text: str) -> np.ndarray | None:
        """The values by row; None for a column of words; an error for a few words among the values."""
        stray = np.isnan(values)
        if not stray.any():
            return looked_up(self.codes, values)
        most_cells = 2 * self.counts[stray].sum() <= self.counts.sum()
        most_texts = (~stray).sum() > 5 * stray.sum()
        if not (required or most_cells or most_texts):
            return None
        words = [self.texts[j] for j in stray.nonzero()[0]]
        others = int(self.counts[stray].sum()) - 1
        name = self.table.names[self.i]
        fixes = [f"`missing: {words}` for no value" if len(words) <= 3 else f"`ignore: [{name!r}]`"]
        if not required:
            fixes.append(f"`{as_text or f'categorical: [{name!r}]'}` if the values are categories")
        raise InputError(
            f"{self._first(stray)} is not a {what}"
            + ("" if required else " like others in the column")
            + (f", nor are {others:,} more cells ({listed(words, 4)})" if others else "")
            + f". Correct it, or set {', or '.join(fixes)}."
        )

    def _first(self, mask: np.ndarray) -> str:
        """The place and text of the first cell that holds one of the masked texts."""
        j = int(mask.argmax())
        return f"{self.table.at(int((self.codes == j).argmax()), self.i)}: {self.texts[j][:60]!r}"
