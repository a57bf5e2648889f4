"""Read text files: detect the encoding and separator, parse CSV, and dispatch ARFF and LIBSVM."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from io import BytesIO
from itertools import chain, islice
from pathlib import Path

import chardet

from fsopt.data.layout import extract_table
from fsopt.data.limits import MAX_BYTES, check_shape, checked_blocks
from fsopt.data.read_options import ReadOptions
from fsopt.data.readers.arff import is_arff, read_arff
from fsopt.data.readers.matrices import is_libsvm, read_libsvm
from fsopt.data.table import RawTable, Row
from fsopt.errors import InputError

# The encodings that spreadsheets and editors write. Rarer ones would be misdetected from one accented word.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "koi8-r"),
    *("gb18030", "big5", "cp932", "euc-jp", "cp949"),
)
SEPARATORS = "\t;|,"  # on a tie the earlier wins, as commas also turn up inside numbers


def read_text(path: Path, place: str, options: ReadOptions, expected: Collection[str]) -> RawTable:
    with path.open("rb") as raw:
        n_lines = max((lines for _, lines in checked_blocks(place, raw)), default=0)
    encoding = options.encoding or _detect_encoding(path.read_bytes())
    if encoding is None:
        raise InputError(f"{place} is not text, Excel, Parquet or MATLAB. Save it as CSV, or set `encoding`.")
    try:
        with path.open(encoding=encoding) as file:
            lines = (line.removeprefix("\ufeff") for line in file)  # concatenated files have several BOMs
            head = _read_head(lines)
            if is_arff(head):
                table = read_arff(place, chain(head, lines), n_lines, options)
            elif is_libsvm(head):
                table = read_libsvm(place, chain(head, lines), options, expected)
            else:
                separator = options.separator or _detect_separator(head)
                check_shape(place, n_lines, _most_common_width(head, separator)[1])
                table = extract_table(place, _rows(place, chain(head, lines), separator), options, expected)
                table.separator = separator
    except UnicodeError:
        raise InputError(f"{place} is not {encoding} text. Set `encoding`, or save it as UTF-8.") from None
    if not options.encoding and not encoding.lower().startswith(("ascii", "utf")):
        table.notes.append(f"The text was read as {encoding}; if names look wrong, set `encoding`.")
    return table


def _detect_encoding(content: bytes) -> str | None:
    # chardet is misled by words that repeat among numbers, so it gets each cell of text once.
    if not content.isascii() and b"\0" not in content:
        lines = (line for i, line in enumerate(BytesIO(content)) if i < 10 or not line.isascii())
        cells = dict.fromkeys(cell for line in lines for cell in re.split(rb"[,;\t\r\n]", line))
        content = b",".join(filter(re.compile(rb"[A-Za-z\x80-\xff]").search, cells))
    return chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=ENCODINGS)["encoding"]


def _read_head(lines: Iterator[str]) -> list[str]:
    """Enough lines to tell the format: 200 after any comments, or fewer where they are long."""
    head, filled, size = [], 0, 0
    for line in islice(lines, 10_000):
        head.append(line)
        filled += line.strip()[:1] not in ("", "%", "#")
        size += len(line)
        if filled >= 200 or (filled >= 5 and size > 500_000):
            break
    return head


def _detect_separator(head: list[str]) -> str:
    """The separator that splits the most lines into the same number of cells."""
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\n', head[0])):
        return declared[1]
    agreeing = {separator: _most_common_width(head, separator)[0] for separator in SEPARATORS}
    best = max(agreeing, key=agreeing.__getitem__)
    filled = sum(bool(line.strip()) for line in head)
    if agreeing[best] < filled / 2 and _most_common_width(head, " ")[0] > max(agreeing[best], 0.8 * filled):
        return " "
    return best if agreeing[best] else ","


def _most_common_width(head: list[str], separator: str) -> tuple[int, int]:
    """How many lines have the most common number of cells (of at least two), and that number."""
    widths = Counter[int]()
    try:
        for cells in _csv_reader(head, separator, strict=False):
            if len(cells) > 2 or (len(cells) == 2 and cells[1].strip()):
                widths[len(cells)] += 1
    except csv.Error:  # a cell too long, so not this separator
        return 0, 1
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _csv_reader(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    else:
        padded_quote = re.compile(rf'" +(?={re.escape(separator)}|$)')
        lines = (padded_quote.sub('"', line) if '"' in line else line for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(place: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows, numbered as a spreadsheet would show them."""
    number = 0
    try:
        for number, cells in enumerate(_csv_reader(lines, separator, strict=True), 1):
            if number > 1 or not (cells and cells[0].startswith("sep=")):
                yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{place}, row {number + 1}: a quote is unclosed or misplaced, or a cell is too long ({error}). "
            'Inside a quoted cell, write a quote as "".'
        ) from None
