"""Read a column of text as numbers or dates, by one convention for all its cells."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsopt.data.dataset import Feature, Notation
from fsopt.data.table import RawTable, listed
from fsopt.data.values import (
    CURRENCIES,
    DATE_ORDERS,
    MINUTES,
    WORDLIKE_MISSING,
    clock_of,
    is_code,
    parse_date,
    parse_number,
    tidy,
    whole_numbers,
)
from fsopt.errors import InputError

Mark = Literal[".", ","]

_DIGIT = re.compile(r"\d")
_OPEN_ORDER = re.compile(r"\d\d?[-/]\d")  # as in 01/02/2024; with points, the day always comes first
_FULL_YEAR = re.compile(r"\d{4}")
_SIGNED_OR_FRACTION = re.compile(r"[-+]\d+|[-+]?\d*[.,]\d+")
_SLIPS = 0.05  # fewer leading zeros than this share, among numbers of several lengths, are slips of typing


def looked_up(codes: np.ndarray, values: list[float] | list[int] | np.ndarray) -> np.ndarray:
    """`values[code]` for each of the float codes, and NaN for NaN."""
    return np.append(values, np.nan)[np.where(np.isnan(codes), -1, codes).astype(np.intp)]


def likeliest_mark(table: RawTable, before: Notation | None) -> Mark | None:
    """The mark to try first: the earlier column's, if this file is of its kind; else the table's."""
    if before and before.decimal and before.separator == table.separator and not table.reading.decimal:
        return before.decimal if table.separator else "."
    return table.decimal


class DistinctTexts:
    """A column as its distinct texts, so that each is parsed once."""

    def __init__(self, table: RawTable, i: int, like: Feature | None, *, as_words: bool) -> None:
        """`like` is the column in an earlier table. Declared text that is read `as_words` keeps its NA."""
        self.table, self.i, self.like = table, i, like
        self.before = like.notation if like else None
        cells, given = table.columns[i], {"", *map(str.lower, table.reading.missing)}
        markers = set(table.markers) - {text.lower() for text in (like.categories if like else ())}
        if pa.types.is_dictionary(cells.type):  # then NA is one of the listed values
            markers = given
        elif table.declared.get(i) == "text" and as_words and like is None:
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

    def numbers(self, required: bool, as_text: str) -> tuple[np.ndarray, Notation] | None:
        if not required and self.texts and not any(map(_DIGIT.search, self.texts)):
            return None
        clock = MINUTES if self.before and self.before.unit == MINUTES else clock_of(self.texts)

        @cache
        def parsed(mark: Mark) -> tuple[np.ndarray, str]:
            return self._parsed_numbers(mark, clock, required)

        mark, mixed = self._mark(lambda mark: parsed(mark)[0])
        values, unit = parsed(mark or ".")
        accepted = self._accepted(values, "number", required or mixed, as_text)
        return None if accepted is None else (accepted, Notation(unit, mark, self.table.separator))

    def _mark(self, parsed: Callable[[Mark], np.ndarray]) -> tuple[Mark | None, bool]:
        """The column's decimal mark, if it shows one; and whether its cells disagree on it."""
        decimal, stated = likeliest_mark(self.table, self.before), self.table.reading.decimal
        earlier = self.before.decimal if self.before and not stated else None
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
        one_sign = not other_failed and not any(mark in text for text in self.texts)  # 0,452 and 1,283
        if decimal is None or unchanged or ((grouped or one_sign) and failed > 1):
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

    def dates(self, required: bool, as_text: str) -> tuple[np.ndarray, Notation] | None:
        tried = self.texts[:: len(self.texts) // 200 + 1]
        if not required and all(parse_date(text, order) is None for text in tried for order in DATE_ORDERS):
            return None
        is_open = any(map(_OPEN_ORDER.match, self.texts))
        known = self.table.reading.dates or (self.before.dates if self.before and is_open else None)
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
        fixes = [f"`missing: {words}` for no value"] if len(words) <= 3 else []
        if not fixes and self.like is None:  # a saved model cannot do without its column
            fixes.append(f"`ignore: [{name!r}]`")
        if not required:
            fixes.append(f"`{as_text or f'categorical: [{name!r}]'}` if the values are categories")
        raise InputError(
            f"{self._first(stray)} is not a {what}"
            + ("" if required else " like others in the column")
            + (f", nor are {others:,} more cells ({listed(words, 4)})" if others else "")
            + (f". Correct it, or set {', or '.join(fixes)}." if fixes else f". Save the column as {what}s.")
        )

    def _first(self, mask: np.ndarray) -> str:
        """The place and text of the first cell that holds one of the masked texts."""
        j = int(mask.argmax())
        return f"{self.table.at(int((self.codes == j).argmax()), self.i)}: {self.texts[j][:60]!r}"
