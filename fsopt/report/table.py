"""Format-independent descriptions of tables, charts and sections of the page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Cell(str):
    """A cell's text, with the `fields` that CSV holds in its place: its number under "", and any others.

    `value` is that number, or another cell whose fields are taken over.
    """

    fields: dict[str, Any]

    def __new__(cls, text: str, value: Any = None, /, **more: Any) -> Self:
        cell = super().__new__(cls, text)
        cell.fields = fields_of(text if value is None else value) | more
        return cell


def fields_of(cell: Any) -> dict[str, Any]:
    return cell.fields if isinstance(cell, Cell) else {"": cell}


class Best(Cell):
    """A cell to highlight as the best in its row or column."""


@dataclass(frozen=True)
class Column:
    label: str
    group: str = ""  # a heading shared with its neighbours
    text: bool = False  # left-aligned and wrapped

    @property
    def heading(self) -> str:
        """The group and the label together, for formats with one header row."""
        return f"{self.group}: {self.label}" if self.group else self.label


@dataclass(frozen=True)
class Table:
    """Cells are plain text, which each format escapes. The first `stubs` columns are row labels."""

    name: str  # the file name without suffix
    title: str
    columns: list[Column]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    stubs: int = 1

    def is_text(self, column: int) -> bool:
        return column < self.stubs or self.columns[column].text

    def groups(self) -> list[tuple[str, int]]:
        """Each group heading and the number of columns under it; nothing if no column has one."""
        spans = [(name, len(list(same))) for name, same in groupby(column.group for column in self.columns)]
        return spans if any(group for group, _ in spans) else []

    def display_rows(self) -> list[list[str]]:
        """The rows, with the first of several labels blanked where it repeats the row above."""
        above = [None, *(row[0] if self.stubs > 1 else None for row in self.rows)]
        return [["", *row[1:]] if row[0] == above[i] else row for i, row in enumerate(self.rows)]

    def select_columns(self, columns: Iterable[int]) -> "Table":
        """A copy with only the row labels and these columns."""
        kept = [*range(self.stubs), *columns]
        rows = [[row[i] for i in kept] for row in self.rows]
        return Table(self.name, self.title, [self.columns[i] for i in kept], rows, self.notes, self.stubs)

    def split(self, widths: Sequence[float], limit: int) -> list["Table"]:
        """Split into tables whose columns, of these widths, fit in `limit`. A group stays whole if it can."""
        room, parts = limit - sum(widths[: self.stubs]), [list[int]()]
        for _, members in groupby(range(self.stubs, len(widths)), lambda i: self.columns[i].group or i):
            group = list(members)
            for block in [group] if sum(widths[i] for i in group) <= room else [[i] for i in group]:
                if parts[-1] and sum(widths[i] for i in parts[-1] + block) > room:
                    parts.append([])
                parts[-1] += block
        return [self.select_columns(columns) for columns in parts]

    def without_empty_columns(self) -> "Table":
        filled = [i for i in range(self.stubs, len(self.columns)) if any(row[i] for row in self.rows)]
        return self.select_columns(filled)


Cells = Mapping[tuple[Any, ...], str]  # by the row's labels, followed by the `Column`


def pivot(name: str, title: str, stubs: Sequence[str], cells: Cells, notes: list[str]) -> Table:
    """A table of these cells. Rows and columns come in order of first mention, grouped by the first label."""
    columns = list(dict.fromkeys(key[-1] for key in cells))
    order = {label: i for i, label in enumerate(dict.fromkeys(key[0] for key in cells))}
    labels = sorted(dict.fromkeys(key[:-1] for key in cells), key=lambda row: order[row[0]])
    rows = [[*row, *(cells.get((*row, column), "") for column in columns)] for row in labels]
    return Table(name, title, [*map(Column, stubs), *columns], rows, notes, len(stubs))


@dataclass(frozen=True)
class Chart:
    """A figure, drawn only when it is saved."""

    name: str  # the file name without suffix
    title: str
    caption: str
    draw: Callable[["Axes"], None]
    caveat: str = ""  # printed on the figure itself, which may be shown without its caption
    pdf: bool = False  # whether it is always saved as a PDF too


@dataclass(frozen=True)
class Section:
    """A collapsible section of report.html."""

    anchor: str
    title: str
    intro: str
    items: Sequence[Table | Chart]
    folded: bool = False
