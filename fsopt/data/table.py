"""A table's cells under their column names: what every reader returns, before types are found."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fsopt.data.limits import check_shape
from fsopt.data.reading import Reading
from fsopt.data.values import MISSING, folded, parse_number, tidy
from fsopt.errors import InputError, suggestion

# Text as typed, or a format's own types. A dictionary array holds declared categories.
Cells: TypeAlias = pa.Array | pa.ChunkedArray
# What a format says that a column holds. Categories are listed, and so are spelled as they were meant.
Declared = Literal["numeric", "date", "text", "categorical"]
Row = tuple[int, list[str]]  # its number in the file, counted from 1, and its cells


@dataclass(eq=False)
class RawTable:
    place: str  # the file, for messages
    header: list[str]  # as typed; "" where a column has no name
    columns: list[Cells]
    rows: np.ndarray  # each row's number in the file
    reading: Reading = field(default_factory=Reading)
    separator: str | None = None  # None where the format fixes the decimal mark as a point
    targets: list[str] = field(default_factory=list)  # the columns that the file itself calls targets
    unused: set[int] = field(default_factory=set)  # and those that it says are not features
    index: set[int] = field(default_factory=set)  # those of them that may still group or order the rows
    declared: dict[int, Declared] = field(default_factory=dict)  # by position
    notes: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @cached_property
    def names(self) -> list[str]:
        """A distinct name for each column: a second `a` is `a (2)`, a nameless third one `column_3`."""
        names = [tidy(name) or f"column_{i}" for i, name in enumerate(self.header, 1)]
        taken, seen = set(names), Counter[str]()
        for i, name in enumerate(names):
            seen[name] += 1
            while seen[name] > 1 and (other := f"{name} ({seen[name]})") in taken:
                seen[name] += 1
            if seen[name] > 1:
                names[i] = other
        return names

    @cached_property
    def find(self) -> Callable[[str], int | None]:
        return name_finder(self.names)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def position(self, name: str, key: str = "") -> int:
        """The column that the setting `key` gives by its name or by its number, counted from 1."""
        if (found := self.find(name)) is not None:
            return found
        if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        use = f" (given as `{key}`)" if key else ""
        hint = "" if any(self.header) else " If the first row names the columns, set `header: true`."
        raise InputError(f"{self.place} has no column {name!r}{use}. {suggestion(name, self.names)}{hint}")

    def positions(self, names: Iterable[str], key: str) -> set[int]:
        """The columns of a list setting, where `a,b` is two columns unless one has that name."""
        parts = chain.from_iterable([name] if name in self else name.split(",") for name in names)
        return {self.position(part, key) for part in parts}

    def at(self, row: int, column: int) -> str:
        """A cell's place, for messages."""
        return f"{self.place}, row {self.rows[row]}, column {self.names[column]!r}"

    def nominal(self, i: int) -> Cells:
        """A text column's cells, marked as categories."""
        cells = pc.utf8_trim_whitespace(
            self.columns[i]
        )  # also a copy: older Arrows garble a slice in if_else
        absent = pc.is_in(pc.ascii_lower(cells), pa.array(self.markers))
        return pc.if_else(absent, None, cells).dictionary_encode()

    def as_typed(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns' cells and header as the file has them."""
        positions = [self.position(name) for name in names]
        cells = pa.table([self.columns[i] for i in positions], names=[str(i) for i in range(len(names))])
        frame = cells.to_pandas(integer_object_nulls=True)
        return frame.set_axis([tidy(self.header[i]) or self.names[i] for i in positions], axis=1)

    @cached_property
    def markers(self) -> frozenset[str]:
        """The texts that mean "no value", in lower case."""
        extra, spared = self.reading.missing, self.reading.not_missing
        return (MISSING | {tidy(m).lower() for m in extra}) - {m.lower() for m in spared} | {""}

    @cached_property
    def decimal(self) -> Literal[".", ","] | None:
        """The decimal mark that the format, the settings or a sample of the cells shows; else None."""
        if self.separator is None or self.reading.decimal:
            return self.reading.decimal if self.separator else "."
        rows = range(0, self.n_rows, self.n_rows // 100 + 1)
        votes = 0
        texts = [cells for i, cells in enumerate(self.columns) if i not in self.declared]
        for cells in texts[:: len(texts) // 100 + 1]:
            for text in {tidy(cells[row].as_py() or "") for row in rows}:
                votes += bool(parse_number(text, ".")) - bool(parse_number(text, ","))
        if votes < 0:
            return ","
        return "." if votes or self.separator == "," else None


def name_finder(names: Sequence[str]) -> Callable[[str], int | None]:
    """A function from a name to its position, in any letter case or spacing where that is unambiguous."""
    exact = {name: i for i, name in enumerate(names)}
    keys = [_name_key(name) for name in names]
    counts = Counter(keys)
    loose = {key: i for i, key in enumerate(keys) if counts[key] == 1}
    return lambda name: exact.get(tidy(name), loose.get(_name_key(name)))


def _name_key(name: str) -> str:
    return folded(re.sub(r"(?<=[^\W\d])-(?=[^\W\d])", " ", tidy(name)))


def text_columns(place: str, rows: Iterable[Row], width: int) -> tuple[list[Cells], np.ndarray]:
    """Store rows of `width` cells as compact columns, a block at a time; also give the rows' numbers."""
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    numbers: list[int] = []
    rows = iter(rows)
    size = max(30_000 // width, min(100, 2_000_000 // width))  # small blocks stay in the CPU's cache
    while block := list(islice(rows, size)):
        n = len(block)
        numbers += [number for number, _ in block]
        check_shape(place, len(numbers), width)
        by_row = pa.array(list(chain.from_iterable(cells for _, cells in block)), pa.string())
        by_column = by_row.take(np.arange(n * width).reshape(n, width).T.ravel())
        for i, column in enumerate(chunks):
            column.append(by_column.slice(i * n, n))
    return [pa.chunked_array(column, pa.string()) for column in chunks], np.array(numbers, dtype=np.int64)


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Names for a message, the first few of many."""
    texts = [str(name) for name in names]
    shown = [text if text.isprintable() and len(text) <= 60 else repr(text[:60]) for text in texts[:limit]]
    return ", ".join(shown) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")
