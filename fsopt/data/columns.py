"""Find what a column holds, and turn it into numbers. Files and DataFrames all come through here."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsopt.data.dataset import Feature, Notation
from fsopt.data.limits import MAX_MAGNITUDE, check_magnitude
from fsopt.data.table import Cells, RawTable, listed
from fsopt.data.values import (
    CURRENCIES,
    DATE_ORDERS,
    MINUTES,
    PADDING,
    WORDLIKE_MISSING,
    clock_of,
    folded,
    is_code,
    parse_date,
    parse_number,
    tidy,
    whole_numbers,
)
from fsopt.errors import InputError

Kind = Literal["numeric", "categorical", "date"]
Mark = Literal[".", ","]

_DIGIT = re.compile(r"\d")
_OPEN_ORDER = re.compile(r"\d\d?[-/]\d")  # as in 01/02/2024; with points, the day always comes first
_FULL_YEAR = re.compile(r"\d{4}")
_SIGNED_OR_FRACTION = re.compile(r"[-+]\d+|[-+]?\d*[.,]\d+")
_SLIPS = 0.05  # fewer leading zeros than this share, among numbers of several lengths, are slips of typing
_NO_TEXT = pa.scalar(None, pa.string())
_TO_FLOAT = pc.CastOptions.unsafe(pa.float64())


@dataclass(frozen=True)
class TypedColumn:
    feature: Feature
    values: np.ndarray  # float64, as in a column of `Dataset.X`


def read_column(
    table: RawTable, i: int, kind: Kind | None = None, *, as_text: str = "", like: Feature | None = None
) -> TypedColumn:
    """Column `i` as `kind`, or as the kind that its format declares or its cells show.

    `as_text` is the setting that would read it as categories, for the message on a stray word.
    `like` is the same column in an earlier table, which settles what these cells leave open.
    """
    cells, name, declared = table.columns[i], table.names[i], table.declared.get(i)
    before = like.notation if like else None
    if kind is None and declared != "text":
        kind = "categorical" if pa.types.is_dictionary(cells.type) else declared
    numeric = kind == "numeric" or (kind is None and declared != "text")
    if kind != "categorical" and (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)):
        return TypedColumn(Feature(name, "date"), _days(cells))
    decimal = _decimal(table, before)
    new_mark = (
        table.separator and before and before.decimal not in (None, decimal)
    )  # needs the slow way's care
    plain = _plain_numbers(table, cells, decimal) if numeric and not new_mark else None
    if plain is not None and (kind or not _has_leading_zeros(cells, plain)):
        notation = Notation(decimal=decimal, separator=table.separator)
        return TypedColumn(Feature(name, notation=notation), _finite(table, i, plain, like))
    texts = _Texts(table, i, like.categories if like else (), as_found=like is None and not numeric)
    numeric = numeric and (kind is not None or not texts.are_codes())
    if numeric and (found := texts.numbers(kind is not None, as_text, before)) is not None:
        return TypedColumn(Feature(name, notation=found[1]), _finite(table, i, found[0], like))
    if kind != "categorical" and (found := texts.dates(kind is not None, as_text, before)) is not None:
        return TypedColumn(Feature(name, "date", notation=found[1]), found[0])
    return recoded(TypedColumn(Feature(name, "categorical"), texts.codes), texts.spellings())


def read_order(table: RawTable, i: int) -> TypedColumn:
    """A column that is meant to order the rows, so that 0007 is a number in it."""
    column = read_column(table, i)
    if column.feature.kind == "categorical":
        with suppress(InputError):
            return read_column(table, i, "numeric")
    return column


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
    if (
        table.reading.case is None
        and table.declared.get(table.position(column.feature.name)) == "categorical"
    ):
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


def _decimal(table: RawTable, before: Notation | None) -> Mark | None:
    """The mark to try first: the earlier column's, if this file is of its kind; else the table's."""
    if before and before.decimal and before.separator == table.separator and not table.reading.decimal:
        return before.decimal if table.separator else "."
    return table.decimal


def _has_leading_zeros(cells: Cells, values: np.ndarray) -> bool:
    if not pa.types.is_string(cells.type) or (values != np.trunc(values)).sum() > np.isnan(values).sum():
        return False
    cells = pc.utf8_trim(cells, PADDING)
    return bool(pc.any(pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))).as_py())


def _plain_numbers(table: RawTable, cells: Cells, decimal: Mark | None) -> np.ndarray | None:
    """The fast way for the usual column: plain numbers, perhaps padded, and missing markers."""
    if not pa.types.is_string(cells.type):
        if pa.types.is_duration(cells.type):
            return cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "h")
        return None if cells.type == pa.bool_() or pa.types.is_dictionary(cells.type) else _floats(cells)
    # Failing is slow, as Arrow words an error for each cell, so a long column's start is tried first.
    if len(cells) > 2000 and _plain_numbers(table, cells[:200], decimal) is None:
        return None
    point = decimal == "." or (decimal is None and table.separator != ";")
    if point and (values := _floats(cells)) is not None:
        return values
    cells = pc.utf8_trim(cells, PADDING)
    absent = pc.is_in(pc.ascii_lower(cells), pa.array(table.markers, pa.string()))
    cells = pc.if_else(absent, _NO_TEXT, cells)
    if not point and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    return _floats(pc.replace_substring(cells, ",", ".") if decimal == "," else cells)


def _finite(table: RawTable, i: int, values: np.ndarray, like: Feature | None) -> np.ndarray:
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
    if like is None or (np.abs(values) > MAX_MAGNITUDE).any():  # a few new rows may all be near zero
        check_magnitude(f"{table.place}, column {table.names[i]!r}", values)
    return values


class _Texts:
    """A column as its distinct texts, so that each is parsed once."""

    def __init__(self, table: RawTable, i: int, known: Collection[str], *, as_found: bool) -> None:
        """`known` are categories, even if they look like missing markers; so is NA in text `as_found`."""
        self.table, self.i = table, i
        cells, given = table.columns[i], {"", *map(str.lower, table.reading.missing)}
        markers = set(table.markers) - {text.lower() for text in known}
        if pa.types.is_dictionary(cells.type):  # then NA is one of the listed values
            markers = given
        elif table.declared.get(i) == "text" and as_found:
            markers -= WORDLIKE_MISSING - given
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
        """The texts, spelled one way where all are whole numbers: 2.0 is 2."""
        if self.table.declared.get(self.i) == "text":
            return self.texts
        values = whole_numbers(self.texts, self.table.decimal or ".")
        return self.texts if values is None else list(map(str, values))

    def are_codes(self) -> bool:
        """Whether leading zeros show that the digits are names, as postal codes are."""
        padded = np.array([is_code(text) for text in self.texts])
        if not padded.any() or any(map(_SIGNED_OR_FRACTION.fullmatch, self.texts)):
            return False
        lengths = np.array([len(text) for text in self.texts])
        others = self.counts[~np.isin(lengths, lengths[padded])].sum()
        slips = _SLIPS * self.counts.sum()
        return bool(self.counts[padded].sum() >= slips or (others < slips and lengths[padded].min() > 2))

    def numbers(
        self, required: bool, as_text: str, before: Notation | None
    ) -> tuple[np.ndarray, Notation] | None:
        if not required and self.texts and not any(map(_DIGIT.search, self.texts)):
            return None
        clock = MINUTES if before and before.unit == MINUTES else clock_of(self.texts)

        @cache
        def parsed(mark: Mark) -> tuple[np.ndarray, str]:
            return self._parsed_numbers(mark, clock, required)

        mark, mixed = self._mark(lambda mark: parsed(mark)[0], before)
        values, unit = parsed(mark or ".")
        accepted = self._accepted(values, "number", required or mixed, as_text)
        return None if accepted is None else (accepted, Notation(unit, mark, self.table.separator))

    def _mark(
        self, parsed: Callable[[Mark], np.ndarray], before: Notation | None
    ) -> tuple[Mark | None, bool]:
        """The column's decimal mark, if it shows one; and whether its cells disagree on it."""
        decimal, stated = _decimal(self.table, before), self.table.reading.decimal
        earlier = before.decimal if before and not stated else None
        if self.table.separator is None:  # its own numbers have points, but its text may not
            points = any("." in text and "," not in text for text in self.texts)
            decimal = decimal if points else stated or earlier or decimal
            earlier = None
        mark: Mark = decimal or "."
        values = parsed(mark)
        failed, doubtful = np.isnan(values).sum(), decimal is None or earlier not in (None, decimal)
        if stated or not (failed or doubtful):
            return mark, False
        other_mark: Mark = "." if mark == "," else ","
        other = parsed(other_mark)
        other_failed = np.isnan(other).sum()
        if not failed and not other_failed:
            self._check_same(values, other, "a decimal or thousands", "`decimal: point` or `decimal: comma`")
            return decimal, False
        if other_failed >= failed:
            return mark, False
        # One column may use the other mark, but one cell's slip must not turn 1.234 into 1234.
        unchanged = (np.isnan(values) | (values == other)).all()
        grouped = any("." in self.texts[j] and "," in self.texts[j] for j in np.isnan(values).nonzero()[0])
        if decimal is None or unchanged or (grouped and failed > 1):
            return other_mark, False
        return mark, bool(2 * other_failed < len(other))

    def _parsed_numbers(self, decimal: str, clock: str, required: bool) -> tuple[np.ndarray, str]:
        """Each text's value, NaN unless it has the column's unit; and that unit."""
        numbers = [parse_number(text, decimal, clock) for text in self.texts]
        units = [unit for unit, _ in Counter(n.unit for n in numbers if n).most_common()]
        if not required and len(numbers) <= 10:  # "1 year" and "2 years" are categories
            units = [unit for unit in units if not unit.isalpha()]
        # 5 among $5 and $7 is money too, but 5 among 5% and 7%, or among times, could be anything.
        money = {"", next((unit for unit in units if unit and unit in CURRENCIES), "")}
        allowed = money if money.issuperset(units[:1]) else set(units[:1])
        return np.array([n.value if n and n.unit in allowed else np.nan for n in numbers]), max(allowed)

    def dates(
        self, required: bool, as_text: str, before: Notation | None
    ) -> tuple[np.ndarray, Notation] | None:
        tried = self.texts[:: len(self.texts) // 200 + 1]
        if not required and all(parse_date(text, order) is None for text in tried for order in DATE_ORDERS):
            return None
        is_open = any(map(_OPEN_ORDER.match, self.texts))
        known = self.table.reading.dates or (before.dates if before and is_open else None)
        orders = [known] if known else DATE_ORDERS if is_open else DATE_ORDERS[:1]
        readings = [
            np.array([parse_date(text, order) for text in self.texts], dtype=float) for order in orders
        ]
        failures = [np.isnan(values).sum() for values in readings]
        best = {
            o: values for o, values, n in zip(orders, readings, failures, strict=True) if n == min(failures)
        }
        values, *_ = best.values()
        if min(failures) and not required and self.table.declared.get(self.i) == "text":
            return None
        if min(failures) and known and required:
            for order in DATE_ORDERS:
                if all(parse_date(text, order) is not None for text in self.texts):
                    raise InputError(
                        f"{self._first(np.isnan(values))} is no date in the order that this column had so "
                        f"far, {known}. If this file has another, set `dates: {order}`."
                    )
        if (accepted := self._accepted(values, "date", required, as_text)) is None:
            return None
        # Any 31/01/24 could have the year first. That is likely only if it brings the dates closer together.
        if "ymd" in best and len(best) > 1 and len(values) and np.ptp(best["ymd"]) >= np.ptp(values):
            del best["ymd"]
        for other in best.values():
            self._check_same(values, other, "more than one date", " or ".join(f"`dates: {o}`" for o in best))
        if len(values) and np.ptp(values) > 85 * 365 and not any(map(_FULL_YEAR.search, self.texts)):
            raise InputError(
                f"{self._first(values == values.max())} could be in either of two centuries. "
                "Save the years with four digits."
            )
        return accepted, Notation(dates=next(iter(best)) if is_open and len(best) == 1 else None)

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
        if not required or self.table.declared.get(self.i) == "numeric":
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
