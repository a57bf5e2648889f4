"""Detect the header of a sheet or text file, and skip the titles, units and totals around the data."""

import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from statistics import median_low

import numpy as np

from fsopt.data.limits import check_shape
from fsopt.data.parsing import MISSING_MARKERS, PADDING, clean_text, is_number_or_date, parse_number
from fsopt.data.read_options import ReadOptions
from fsopt.data.table import Cells, RawTable, Row, format_list, text_columns
from fsopt.errors import InputError

TARGET_NAMES = frozenset({"class", "classes", "label", "labels", "target", "outcome", "response", "y"})
_TOTAL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|mean|average|итого|合计|总计|合計)( \(.*\))?:?", re.IGNORECASE
)
_UNIT = re.compile(r"\(.*\)|\[.*\]|[-%$€£]|units?|°\w?|[kmcµ]?[gmlsw]|h|min|years?|days?|usd|eur|\w+/\w+")
_EDGE_ROWS = 30  # titles and footers are looked for within this many rows of the top and the bottom


def extract_table(
    place: str, rows: Iterable[Row], options: ReadOptions, expected: Collection[str]
) -> RawTable:
    """Extract the table from these rows. `expected` are column names that help to recognise the header."""
    skipped = set(options.skip_rows)
    rows = (row for row in rows if row[0] not in skipped and any(cell.strip(PADDING) for cell in row[1]))
    head = list(islice(rows, 100))
    if not head:
        raise InputError(f"{place} is empty.")
    check_shape(place, len(head), max(len(cells) for _, cells in head))
    detector = _HeaderDetector(place, head, {clean_text(name).casefold() for name in expected})
    top, start = detector.header_and_start(options.header)
    header = [] if top is None else head[top][1]
    notes = ["There is no header, so the columns are numbered."] if top is None else []
    if above := [head[i][0] for i in range(start) if i != top]:
        notes.append(f"Rows above the data that were skipped: {format_list(above)}.")
    if start == len(head):
        raise InputError(f"{place} has a header but no rows of data.")

    used = max(_filled_width(header), median_low(_filled_width(cells) for _, cells in head[start:]))
    row_names = {cells[0] for _, cells in head[start:] if _filled_width(cells) == len(header) + 1}
    if len(header) > 1 and len(row_names) == len(head) - start:
        header = ["", *header]  # R writes no header cell above its row names
    width = max(used, len(header), median_low(len(cells) for _, cells in head[start:]))
    body = _without_footer(chain(head[start:], rows), used, notes)
    columns, numbers = text_columns(place, _pad_rows(place, body, header, used, width), width)
    header = header + [""] * (width - len(header))
    if not len(numbers):
        raise InputError(f"{place} has a header but no rows of data.")
    kept = [i for i in range(width) if clean_text(header[i]) or _has_text(columns[i])]
    if top is None and kept:  # unnamed columns are identified by position, so keep empty ones in between
        kept = list(range(kept[0], kept[-1] + 1))
    header, columns = [header[i] for i in kept], [columns[i] for i in kept]
    return RawTable(place, header, columns, numbers, options, notes=notes)


def _has_text(cells: Cells) -> bool:
    return any(clean_text(cell.as_py()) for cell in cells.unique())


def _to_float(text: str) -> float:
    number = parse_number(text, ".") or parse_number(text, ",")
    return number.value if number and abs(number.value) < 1e300 else np.nan


def _filled_width(cells: list[str]) -> int:
    """The number of cells up to the last filled one."""
    return next((i + 1 for i in reversed(range(len(cells))) if clean_text(cells[i])), 0)


def _pad_rows(place: str, rows: Iterable[Row], header: list[str], used: int, width: int) -> Iterator[Row]:
    """Pad or trim the rows to `width` cells, and skip repeats of the header, as in concatenated files."""
    for number, cells in rows:
        if cells == header:
            continue
        overflows = len(cells) > used and _filled_width(cells) > max(len(header) or width, used)
        if len(cells) < used or overflows:
            raise InputError(
                f"{place}, row {number} has {len(cells)} cells where the table has {used}: "
                f"{format_list(cells, 4)}. Look for a missing or an unquoted separator, or set "
                f"`skip_rows: [{number}]`."
            )
        yield number, cells if len(cells) == width else (cells + [""] * width)[:width]


def _without_footer(rows: Iterable[Row], width: int, notes: list[str]) -> Iterator[Row]:
    """Yield the rows except for totals and remarks at the end. Reports the skipped rows in `notes`."""
    last: deque[Row] = deque()
    for row in rows:
        last.append(row)
        if len(last) > _EDGE_ROWS:
            yield last.popleft()
    footer = []
    while len(last) > 1:
        (before, _), (number, cells) = last[-2], last[-1]
        filled = [text for cell in cells if (text := clean_text(cell))]
        total = _TOTAL.fullmatch(filled[0]) and sum(filled[0] in other for _, other in last) <= 1
        total = total and all(t.lower() in MISSING_MARKERS or is_number_or_date(t) for t in filled[1:])
        apart = number > before + 1 or len(cells) == 1 or " " in filled[0]
        alone = width > 1 and len(filled) == 1 and clean_text(cells[0])
        remark = alone and apart and not is_number_or_date(filled[0])
        if not (total or remark):
            break
        footer.append(last.pop()[0])
    if footer:
        notes.append(f"Totals or remarks below the data that were skipped: row {format_list(footer[::-1])}.")
    yield from last


class _HeaderDetector:
    """Detects the header in the first rows, by comparing a row with the column types of the lower half."""

    def __init__(self, place: str, head: list[Row], expected: set[str]) -> None:
        width = max(len(cells) for _, cells in head)
        sampled = [i for i in range(width) if i < 50 or i >= width - 50]
        self.place, self.expected = place, expected
        self.row_numbers = [number for number, _ in head]
        self.rows = [[clean_text(cells[i]) if i < len(cells) else "" for i in sampled] for _, cells in head]
        self.n_filled = [sum(map(bool, cells)) for cells in self.rows]
        self.typical_filled = median_low(self.n_filled[len(head) // 2 :])
        self.counts = [Counter(column) for column in zip(*self.rows, strict=True)]
        lower = zip(*self.rows[len(head) // 2 :][-15:], strict=True)
        present = [[text for text in column if text.lower() not in MISSING_MARKERS] for column in lower]
        self.numeric = [2 * sum(map(is_number_or_date, texts)) > len(texts) for texts in present]
        self.categorical = [0 < len(set(texts)) <= max(2, len(texts) // 2) for texts in present]

    def header_and_start(self, setting: bool | int | None) -> tuple[int | None, int]:
        """The positions of the header, if any, and of the first row of data."""
        first = self._first_full_row()
        if setting is None:
            top = self._header(first)
        elif isinstance(setting, bool):
            top = first if setting else None
        elif setting in self.row_numbers:
            top = self.row_numbers.index(setting)
        else:
            raise InputError(f"{self.place}: `header: {setting}` is not one of the first 100 filled rows.")
        if top is None:
            return None, self._after_titles(first)
        return top, top + 1 + self._is_units(top + 1)

    def _first_full_row(self) -> int:
        """The first row that is not a title, a comment or a line of export metadata."""
        edge = range(min(_EDGE_ROWS, len(self.rows)))
        for i in edge[1:]:  # key-value metadata can be as wide as the table, but a blank row follows it
            if self.n_filled[i - 1] > 2:
                break
            only_words = self._n_words(i) and not self._n_numbers(i)
            named = self._has_expected_name(i) or (only_words and self._is_header(i))
            if self.row_numbers[i] > self.row_numbers[i - 1] + 1 and self.n_filled[i] > 1 and named:
                return i
        full = [i for i in edge if 2 * self.n_filled[i] > self.typical_filled]
        uncommented = [i for i in full if not self.rows[i][0].startswith("# ")]
        return next((i for i in uncommented + full if not self._is_metadata(i)), 0)

    def _is_metadata(self, i: int) -> bool:
        """Whether this is a line such as `Exported:, today` above a wider header."""
        below = range(i + 1, min(i + _EDGE_ROWS, len(self.rows)))
        wider = next((j for j in below if self.n_filled[j] > 2), None)
        return self.n_filled[i] <= 2 and wider is not None and self._n_words(wider) > self._n_numbers(wider)

    def _after_titles(self, first: int) -> int:
        """Where headerless data starts. A short row is data if it begins with a number or shares a value."""
        for i, cells in enumerate(self.rows[:first]):
            shared = any(cell and counts[cell] > 2 for cell, counts in zip(cells, self.counts, strict=True))
            if shared or is_number_or_date(next(filter(None, cells), "")):
                return i
        return first

    def _header(self, first: int) -> int | None:
        second = first + 1
        two_headers = second + 1 < len(self.rows) and self._n_words(second) > max(1, self._n_numbers(second))
        if two_headers and not self._is_units(second):
            distinct = [len(set(filter(None, self.rows[i]))) for i in (first, second)]
            if self._has_expected_name(first) != self._has_expected_name(second):
                return first if self._has_expected_name(first) else second
            if distinct[0] < distinct[1]:
                return second  # group names above the column names
            upper, lower = self.row_numbers[first], self.row_numbers[second]
            raise InputError(
                f"{self.place}: rows {upper} and {lower} both look like a header. "
                f"Set `header: {lower}` or `skip_rows: [{lower}]`."
            )
        if (is_header := self._is_header(first)) is None:
            raise InputError(
                f"{self.place}: row {self.row_numbers[first]} ({format_list(self.rows[first], 5)}) could be "
                "a header or data. Set `header: true` or `header: false`."
            )
        if not is_header and first and self.n_filled[first - 1] > 1 and self._has_expected_name(first - 1):
            return first - 1  # a header that leaves most columns unnamed
        return first if is_header else None

    def _is_header(self, i: int) -> bool | None:
        """Whether the row names the columns; None if that is in doubt."""
        cells, words, numbers = self.rows[i], self._n_words(i), self._n_numbers(i)
        present = [j for j, cell in enumerate(cells) if cell.lower() not in MISSING_MARKERS]
        texts = [j for j in present if not self.numeric[j]]
        repeated = sum(self.counts[j][cells[j]] > 2 for j in texts)
        novel = sum(self.categorical[j] and self.counts[j][cells[j]] <= 1 for j in texts)
        if len(self.rows) == 1:
            return not any(map(is_number_or_date, cells))
        if self._has_expected_name(i) or (words + novel > repeated and words >= numbers):
            return True
        if repeated or not numbers:
            return not repeated
        return self._is_numeric_header(i, with_words=bool(words or novel))

    def _is_numeric_header(self, i: int, *, with_words: bool) -> bool | None:
        """Whether a mostly numeric row is a header, such as 0, 1, 2, years or wavelengths; None if unsure."""
        cells = self.rows[i]
        grid = np.array([[_to_float(cell) for cell in row] for row in self.rows[i : i + _EDGE_ROWS]])
        low, high = np.fmin.reduce(grid[1:], initial=np.nan), np.fmax.reduce(grid[1:], initial=np.nan)
        outlying = (grid[0] < 2 * low - high) | (grid[0] > 2 * high - low)
        values = grid[0, ~np.isnan(grid[0])]
        steps = np.diff(values)
        if len(steps) > 1 and (steps == 1).all():
            return None if self.counts[-1][cells[-1]] > 1 and len(steps) < 8 else True
        if len(grid) > 8 and 2 * outlying.sum() > len(values):
            return True if with_words or self.expected.intersection(cells) else None
        if not with_words:
            return False
        if len(steps) > 3 and ((steps > 0).all() or (steps < 0).all()):
            return True
        return None if self._n_words(i) or not (values % 1).any() else False

    def _has_expected_name(self, i: int) -> bool:
        """Whether the row holds a name that the user gave, or a common name for a target column."""
        return any(
            (cell.casefold() in self.expected or cell.casefold() in TARGET_NAMES - {"y"})
            and self.counts[j][cell] == 1
            and not is_number_or_date(cell)
            for j, cell in enumerate(self.rows[i])
        )

    def _is_units(self, i: int) -> bool:
        if i + 1 >= len(self.rows) or self._n_numbers(i) or not self._n_words(i):
            return False
        cells = [cell for cell in self.rows[i] if cell]
        return not self._has_expected_name(i) and all(_UNIT.fullmatch(cell.lower()) for cell in cells)

    def _in_numeric_columns(self, i: int) -> list[str]:
        cells = zip(self.rows[i], self.numeric, strict=True)
        return [cell for cell, numeric in cells if numeric and cell.lower() not in MISSING_MARKERS]

    def _n_numbers(self, i: int) -> int:
        return sum(map(is_number_or_date, self._in_numeric_columns(i)))

    def _n_words(self, i: int) -> int:
        return len(self._in_numeric_columns(i)) - self._n_numbers(i)
