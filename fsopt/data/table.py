"""`RawTable`: the unparsed cells and column names that every reader returns, before type inference."""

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
from fsopt.data.parsing import MISSING_MARKERS, clean_text, comparison_key, parse_number
from fsopt.data.read_options import ReadOptions
from fsopt.errors import InputError, suggestion

# Raw text, or the file format's native types. A dictionary array holds declared categories.
Cells: TypeAlias = pa.Array | pa.ChunkedArray
# A column type that the file declares. Declared categories are taken to be spelled as intended.
Declared = Literal["numeric", "date", "text", "categorical"]
Row = tuple[int, list[str]]  # its number in the file, counted from 1, and its cells


@dataclass(eq=False)
class RawTable:
    place: str  # the file, for messages
    header: list[str]  # as in the file; "" where a column has no name
    columns: list[Cells]
    row_numbers: np.ndarray  # each row's number in the file
    options: ReadOptions = field(default_factory=ReadOptions)
    separator: str | None = None  # of a delimited text file; other formats always have a decimal point
    targets: list[str] = field(default_factory=list)  # columns that the file declares as targets
    unused: set[int] = field(default_factory=set)  # columns that the file declares not to be features
    index: set[int] = field(default_factory=set)  # unused columns that may still serve as groups or times
    declared: dict[int, Declared] = field(default_factory=dict)  # the declared types, by column position
    notes: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def names(self) -> list[str]:
        """Unique column names: a second `a` becomes `a (2)`, and an unnamed third column `column_3`."""
        names = [clean_text(name) or f"column_{i}" for i, name in enumerate(self.header, 1)]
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
        """The position of a column given by name or by number (from 1). `key` is the setting, for errors."""
        if (position := self.find(name)) is not None:
            return position
        if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        use = f" (given as `{key}`)" if key else ""
        hint = "" if any(self.header) else " If the first row names the columns, set `header: true`."
        raise InputError(f"{self.place} has no column {name!r}{use}. {suggestion(name, self.names)}{hint}")

    def positions(self, names: Iterable[str], key: str) -> set[int]:
        """The positions of several columns. `a,b` means two columns, unless one has exactly that name."""
        parts = chain.from_iterable([name] if name in self else name.split(",") for name in names)
        return {self.position(part, key) for part in parts}

    def cell_place(self, row: int, column: int) -> str:
        """A cell's place, for messages."""
        return f"{self.place}, row {self.row_numbers[row]}, column {self.names[column]!r}"

    def as_categorical(self, i: int) -> Cells:
        """A text column as a dictionary array, which marks it as categorical."""
        # Trimming also makes a copy, which matters: `if_else` corrupts sliced arrays in older pyarrow.
        cells = pc.utf8_trim_whitespace(self.columns[i])
        missing = pc.is_in(pc.ascii_lower(cells), pa.array(self.missing_markers))
        return pc.if_else(missing, None, cells).dictionary_encode()

    def raw_frame(self, names: Sequence[str]) -> pd.DataFrame:
        """These columns as a DataFrame, with the cells and names exactly as they are in the file."""
        positions = [self.position(name) for name in names]
        cells = pa.table([self.columns[i] for i in positions], names=[str(i) for i in range(len(names))])
        frame = cells.to_pandas(integer_object_nulls=True)
        return frame.set_axis([clean_text(self.header[i]) or self.names[i] for i in positions], axis=1)

    @cached_property
    def missing_markers(self) -> frozenset[str]:
        """The strings that mark a missing value, in lower case."""
        extra = {clean_text(marker).lower() for marker in self.options.missing}
        excluded = {marker.lower() for marker in self.options.not_missing if marker}
        return (MISSING_MARKERS | extra) - excluded

    @cached_property
    def decimal(self) -> Literal[".", ","] | None:
        """The decimal mark according to the format, the options or a sample of cells; None if unknown."""
        if self.separator is None or self.options.decimal:
            return self.options.decimal if self.separator else "."
        rows = range(0, self.n_rows, self.n_rows // 100 + 1)
        votes = 0
        texts = [cells for i, cells in enumerate(self.columns) if i not in self.declared]
        for cells in texts[:: len(texts) // 100 + 1]:
            for text in {clean_text(cells[row].as_py() or "") for row in rows}:
                votes += bool(parse_number(text, ".")) - bool(parse_number(text, ","))
        if votes < 0:
            return ","
        return "." if votes or self.separator == "," else None


def name_finder(names: Sequence[str]) -> Callable[[str], int | None]:
    """A function that looks up a name's position, ignoring case and spacing if that is unambiguous."""
    exact = {name: i for i, name in enumerate(names)}
    keys = [comparison_key(name) for name in names]
    counts = Counter(keys)
    loose = {key: i for i, key in enumerate(keys) if counts[key] == 1}
    return lambda name: exact.get(clean_text(name), loose.get(comparison_key(name)))


def text_columns(place: str, rows: Iterable[Row], width: int) -> tuple[list[Cells], np.ndarray]:
    """Convert rows of `width` cells to Arrow columns, a block at a time. Also returns the row numbers."""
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


def format_list(names: Iterable[object], limit: int = 8) -> str:
    """Join names with commas for a message. Those beyond `limit` become "and N more"."""
    texts = [str(name) for name in names]
    shown = [text if text.isprintable() and len(text) <= 60 else repr(text[:60]) for text in texts[:limit]]
    return ", ".join(shown) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")
