"""Parse a text column as numbers or dates, inferring one decimal mark, unit or date order for all cells."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import compress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsopt.data import parsing
from fsopt.data.dataset import Feature, Notation
from fsopt.data.parsing import DATE_ORDERS, MINUTES, parse_date, parse_number
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError

DecimalMark = Literal[".", ","]

_EITHER_MARK = "use a decimal mark or a thousands separator"
_DIGIT = re.compile(r"\d")
_AMBIGUOUS_DATE = re.compile(r"\d\d?[-/]\d")  # as in 01/02/2024; with points, the day always comes first
_FULL_YEAR = re.compile(r"\d{4}")
_SIGNED_OR_FRACTION = re.compile(r"[-+]\d+|[-+]?\d*[.,]\d+")
_BOUND = re.compile(r"^[<>≤≥]=? ?|(?<=\d)\+$")  # as in <0.5 or 3+
_FEW_VALUES = 10  # a column of so few loses nothing by being read as categories
_STRAY = 0.15  # of the rows; words in more are categories, unless few of the distinct values are words
_RARE = 0.01  # of the rows; how so few cells are read does not change a result
_TYPO_SHARE = 0.05  # among numbers of varying length, leading zeros that are rarer than this are typos


def map_codes(codes: np.ndarray, values: list[float] | list[int] | np.ndarray) -> np.ndarray:
    """`values[code]` for each code. The codes are floats, and NaN stays NaN."""
    return np.append(values, np.nan)[np.where(np.isnan(codes), -1, codes).astype(np.intp)]


def expected_decimal_mark(table: RawTable, previous: Notation | None) -> DecimalMark | None:
    """The decimal mark to try first: the training column's if the separators match, else the table's."""
    if previous and previous.decimal and previous.separator == table.separator and not table.options.decimal:
        return previous.decimal if table.separator else "."
    return table.decimal


class TextColumn:
    """A text column stored as its unique strings and a code per row, so that each string is parsed once."""

    def __init__(
        self, table: RawTable, i: int, reference: Feature | None, *, as_words: bool, is_target: bool
    ) -> None:
        """`reference` is the column in the training table. With `as_words`, NA in declared text is kept."""
        self.table, self.i, self.reference, self.is_target = table, i, reference, is_target
        self.name, self.notes = table.names[i], list[str]()
        self._as_categories = "`task: classification`" if is_target else f"`categorical: [{self.name!r}]`"
        self.previous = reference.notation if reference else None
        cells, user_markers = table.columns[i], {"", *map(str.lower, table.options.missing)}
        known = reference.categories if reference else ()
        markers = set(table.missing_markers) - {text.lower() for text in known}
        if pa.types.is_dictionary(cells.type):  # a declared category named NA is a real value
            markers = user_markers
        elif table.declared.get(i) == "text" and as_words and reference is None:
            markers -= parsing.AMBIGUOUS_MARKERS - user_markers
        try:
            cells = cells.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
        distinct = cells.unique()
        texts = [parsing.clean_text(text or "") for text in distinct.to_pylist()]
        present = np.array([text.lower() not in markers for text in texts], dtype=bool)
        self.texts = [text for text, keep in zip(texts, present, strict=True) if keep]
        codes = pc.index_in(cells, distinct).to_numpy(zero_copy_only=False)
        self.codes = np.where(present, present.cumsum() - 1, np.nan)[codes]
        self.counts = np.bincount(codes, minlength=len(texts))[present]

    def category_names(self) -> list[str]:
        """The unique strings. If all are integers, they are normalised, so that 2.0 becomes 2."""
        if self.table.declared.get(self.i) == "text":
            return self.texts
        values = parsing.parse_integers(self.texts, self.table.decimal or ".")
        return self.texts if values is None else list(map(str, values))

    def are_codes(self) -> bool:
        """Whether leading zeros show that the values are codes, such as postal codes, not numbers."""
        padded = np.array([parsing.is_zero_padded(text) for text in self.texts])
        if not padded.any() or any(map(_SIGNED_OR_FRACTION.fullmatch, self.texts)):
            return False
        lengths = np.array([len(text) for text in self.texts])
        others = self.counts[~np.isin(lengths, lengths[padded])].sum()
        limit = _TYPO_SHARE * self.counts.sum()
        return bool(self.counts[padded].sum() >= limit or (others < limit and lengths[padded].min() > 2))

    def parse_numbers(self, required: bool) -> tuple[np.ndarray, Notation] | None:
        if not required and self.texts and not any(map(_DIGIT.search, self.texts)):
            return None
        was_minutes = self.previous and self.previous.unit == MINUTES
        clock = MINUTES if was_minutes else parsing.infer_time_unit(self.texts)

        parsed = cache(lambda mark: self._parse_with_mark(mark, clock, required))
        mark, mixed = self._infer_mark(lambda mark: parsed(mark)[0])
        values, unit = parsed(mark or ".")
        if not self._accept(values, "number", required or mixed):
            return None
        if bounds := [text for text in compress(self.texts, ~np.isnan(values)) if _BOUND.search(text)]:
            self._note(f"{format_list(map(repr, bounds), 4)} is read as the number in it")
        notation = Notation(unit, mark, self.table.separator, words=bool(np.isnan(values).any()))
        return map_codes(self.codes, values), notation

    def _infer_mark(self, parsed: Callable[[DecimalMark], np.ndarray]) -> tuple[DecimalMark | None, bool]:
        """The column's decimal mark (None if the cells do not reveal it), and whether they mix both marks."""
        decimal, explicit = expected_decimal_mark(self.table, self.previous), self.table.options.decimal
        earlier = self.previous.decimal if self.previous and not explicit else None
        if self.table.separator is None:  # in a workbook, numeric cells use a point but text cells may not
            points = any("." in text and "," not in text for text in self.texts)
            decimal = decimal if points else explicit or earlier or decimal
            earlier = None
        mark: DecimalMark = decimal or "."
        values = parsed(mark)
        failed, uncertain = np.isnan(values).sum(), decimal is None or earlier not in (None, decimal)
        if explicit or not (failed or uncertain):
            return mark, False
        other_mark: DecimalMark = "." if mark == "," else ","
        other = parsed(other_mark)
        other_failed = np.isnan(other).sum()
        if not failed and not other_failed:
            self._check_agree(values, other, _EITHER_MARK, "`decimal: point` or `decimal: comma`")
            return decimal, False
        if other_failed >= failed:
            return mark, False
        # A column's mark may differ from its table's, but a typo in one cell must not turn 1.234 into 1234.
        unchanged = (np.isnan(values) | (values == other)).all()
        has_both = any("." in self.texts[j] and "," in self.texts[j] for j in np.isnan(values).nonzero()[0])
        only_other_mark = not other_failed and not any(mark in text for text in self.texts)  # 0,452 and 1,283
        if decimal is None or unchanged or ((has_both or only_other_mark) and failed > 1):
            return other_mark, False
        return mark, bool(2 * other_failed < len(other))

    def _parse_with_mark(self, decimal: str, clock: str, required: bool) -> tuple[np.ndarray, str]:
        """The value of each unique string (NaN if it is no number in the column's unit), and that unit."""
        numbers = [parse_number(text, decimal, clock) for text in self.texts]
        if required or (sum(map(bool, numbers)) > 2 and not self.is_target):  # as in 0, 1, 2 and 3+
            texts = zip(numbers, self.texts, strict=True)
            numbers = [number or parse_number(_BOUND.sub("", text), decimal, clock) for number, text in texts]
        units = [unit for unit, _ in Counter(n.unit for n in numbers if n).most_common()]
        if not required and len(numbers) <= 10:  # "1 year" and "2 years" are categories
            units = [unit for unit in units if not unit.isalpha()]
        # 5 among $5 and $7 is money too, but 5 among 5% and 7%, or among times, could be anything.
        money = {"", next((unit for unit in units if unit and unit in parsing.CURRENCIES), "")}
        allowed = money if money.issuperset(units[:1]) else set(units[:1])
        return np.array([n.value if n and n.unit in allowed else np.nan for n in numbers]), max(allowed)

    def parse_dates(self, required: bool) -> tuple[np.ndarray, Notation] | None:
        sample = self.texts[:: len(self.texts) // 200 + 1]
        if not required and all(parse_date(text, order) is None for text in sample for order in DATE_ORDERS):
            return None
        ambiguous = any(map(_AMBIGUOUS_DATE.match, self.texts))
        known = self.table.options.dates or (self.previous.dates if self.previous and ambiguous else None)
        orders = [known] if known else DATE_ORDERS if ambiguous else DATE_ORDERS[:1]
        readings = {order: np.array([parse_date(t, order) for t in self.texts], float) for order in orders}
        n_failed = min(np.isnan(days).sum() for days in readings.values())
        best = {order: days for order, days in readings.items() if np.isnan(days).sum() == n_failed}
        values, *_ = best.values()
        if n_failed and not required and self.table.declared.get(self.i) == "text":
            return None
        if n_failed and known and required:
            for order in DATE_ORDERS:
                if all(parse_date(text, order) is not None for text in self.texts):
                    raise InputError(
                        f"{self._first_cell(np.isnan(values))} is not a date in this column's order so far, "
                        f"{known}. If this file uses another order, set `dates: {order}`."
                    )
        if not self._accept(values, "date", required):
            return None
        known_days = ~np.isnan(values)
        # A date like 31/01/24 can also be read year first. Consider that only if it gives a narrower range.
        spans = {order: np.ptp(days[known_days]) if known_days.any() else 0 for order, days in best.items()}
        if "ymd" in best and len(best) > 1 and spans["ymd"] >= next(iter(spans.values())):
            del best["ymd"]
        if len(values) == 1 and len(best) > 1 and not self.reference:
            self._note(f"the only date, {self.texts[0]!r}, is read as {next(iter(best))}")
        else:
            fix = " or ".join(f"`dates: {order}`" for order in best)
            for other in best.values():
                self._check_agree(values, other, "be more than one date", fix)
        if max(spans[order] for order in best) > 85 * 365 and not any(map(_FULL_YEAR.search, self.texts)):
            raise InputError(
                f"{self._first_cell(values == np.nanmax(values))} could be in either of two centuries. "
                "Save the years with four digits."
            )
        settled = next(iter(best)) if ambiguous and len(best) == 1 else None
        return map_codes(self.codes, values), Notation(dates=settled, words=not known_days.all())

    def _check_agree(self, one: np.ndarray, other: np.ndarray, readings: str, fix: str) -> None:
        if (differ := np.abs(one - other) > 0).any():
            raise InputError(f"{self._first_cell(differ)} could {readings}. Set {fix}.")

    def _accept(self, values: np.ndarray, what: str, required: bool) -> bool:
        """Whether the column holds numbers or dates, among which words are missing. Raises if in doubt."""
        if not (unparsed := np.isnan(values)).any():
            return True
        words = list(compress(self.texts, unparsed))
        shares = self.counts[unparsed] / self.counts.sum()
        few_words, few_values = len(words) < len(values) / 6, len(values) <= _FEW_VALUES
        if not (required or shares.sum() <= 0.5 or few_words):
            return False
        is_stray = self.counts[unparsed].sum() <= max(1, _STRAY * self.counts.sum())
        is_stray |= not few_values and (few_words or len(words) <= 3)
        # A number that is mistyped or in another unit must not be lost, nor must a class that is a word.
        is_number = [bool(_DIGIT.search(w)) if is_stray else parsing.is_number_or_date(w) for w in words]
        in_doubt = shares @ is_number > _RARE or (self.is_target and few_values)
        if not (in_doubt or required or is_stray):
            return False
        expected = self.previous.words if self.previous else is_stray and (self.is_target or not required)
        if expected and not in_doubt:
            listed = format_list(map(repr, words), 4)
            self._note(f"{listed} is read as missing ({shares.sum():.1%} of the rows)")
            return True
        fixes = [f"`missing: {words}` to read that as missing"] if len(words) <= 3 else []
        if not (fixes or self.reference or self.is_target):  # a saved model cannot do without its column
            fixes.append(f"`ignore: [{self.name!r}]`")
        if not required:
            fixes.append(f"{self._as_categories} if the values are categories")
        others = int(self.counts[unparsed].sum()) - 1
        raise InputError(
            f"{self._first_cell(unparsed)} is not a {what}"
            + ("" if required else " like others in the column")
            + (f", nor are {others:,} more cells ({format_list(words, 4)})" if others else "")
            + (f". Correct it, or set {', or '.join(fixes)}." if fixes else f". Save the column as {what}s.")
        )

    def _note(self, reading: str) -> None:
        self.notes.append(f"In {self.name!r}, {reading}; {self._as_categories} keeps the text.")

    def _first_cell(self, mask: np.ndarray) -> str:
        """The place and text of the first cell that holds one of the strings in `mask`."""
        j = int(mask.argmax())
        return f"{self.table.cell_place(int((self.codes == j).argmax()), self.i)}: {self.texts[j][:60]!r}"
