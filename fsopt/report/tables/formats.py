"""A table as terminal text, Markdown and CSV. Whatever a cell holds stays text."""

import re
from collections.abc import Callable, Iterable, Sequence
from io import StringIO
from typing import Any

import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fsopt.report.table import Best, Column, Table
from fsopt.report.tables.spreadsheet import csv_text

WIDTH = 100
_GAP = 2
_STUBS_WIDTH = 54  # leaves room for a few figures beside the longest names
_CELL_WIDTH = 24  # the most that a figure takes, and the least that text is squeezed to
_SHORT_HEADING = 9  # such as `Data set`, which stays on one line
_CONSOLE = Console(file=StringIO(), width=WIDTH, color_system=None, force_jupyter=False, legacy_windows=False)

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*\[\]$~#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;"})


def plain(text: str) -> str:
    """The text on one line, without the control characters that a terminal or an XML parser acts on."""
    return _UNPRINTABLE.sub(" ", text)


def wrap(text: str, width: int = WIDTH) -> list[str]:
    """Lines of at most `width` terminal cells."""
    return [line.plain.rstrip() for line in Text(plain(text)).wrap(_CONSOLE, width)]


def as_terminal(table: Table) -> str:
    """At most WIDTH columns wide; a wider table is continued below itself."""
    lines = wrap(table.title)
    for part in table.split([width + _GAP for width in _widths(table)], WIDTH + _GAP):
        lines += ["", *_grid(part)]
    if table.notes:
        lines += ["", *(line for note in table.notes for line in wrap(note))]
    return "\n".join(line.rstrip() for line in lines) + "\n"


def grid(headings: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1) -> str:
    """Bare columns for the terminal. The first `texts` hold text, and the others figures."""
    columns = [Column(heading, text=i < texts) for i, heading in enumerate(headings)]
    return as_terminal(Table("", "", columns, [list(map(str, row)) for row in rows])).strip("\n")


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", plain(text)).translate(_ENTITIES)

    rows = [
        [escape(column.heading) for column in table.columns],
        [":--" if table.is_text(i) else "--:" for i in range(len(table.columns))],
        *(_cells(row, escape, "**{}**") for row in table.display_rows()),
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"**{escape(table.title)}**", body, *map(escape, table.notes)]) + "\n"


def as_csv(table: Table) -> str:
    """The title and notes follow the rows in a column of their own, so that no caveat is lost."""
    table = table.unpaired()
    frame = pd.DataFrame([_cells(row, str.strip, "{}") for row in table.rows], dtype=object)
    frame.columns = [column.heading for column in table.columns]
    remarks = [" ".join([f"{table.title}.", *table.notes])] + [""] * (len(frame) - 1)
    frame.insert(frame.shape[1], "Notes", remarks, allow_duplicates=True)
    text = csv_text(frame)
    return text if text.isascii() else "\ufeff" + text  # Excel takes UTF-8 only with this mark


def _cells(row: list[str], escape: Callable[[str], str], best: str) -> list[str]:
    return [
        best.format(escape(plain(cell).strip())) if isinstance(cell, Best) else escape(cell) for cell in row
    ]


def _starred(row: list[str]) -> list[str]:
    return [f"*{cell}" if isinstance(cell, Best) else cell for cell in row]


def _widths(table: Table) -> list[int]:
    """Terminal cells per column. Headings wrap, and so does text that would not fit."""
    widths: list[int] = []
    for column, cells in zip(table.columns, zip(*map(_starred, table.rows), strict=True), strict=True):
        whole = cell_len(column.caption)
        heading = whole if whole <= _SHORT_HEADING else max(map(cell_len, column.caption.split() or [""]))
        heading = max(heading, whole // 2)  # on two lines, or three
        width = max(min(heading, _CELL_WIDTH), *map(cell_len, cells), 1)
        widths.append(width if table.is_text(len(widths)) else min(width, _CELL_WIDTH))
    while sum(widths[: table.stubs]) + _GAP * table.stubs > _STUBS_WIDTH:
        widths[widths.index(max(widths[: table.stubs]))] -= 1
    start = 0
    for group, span in table.groups():
        room = sum(widths[start : start + span]) + _GAP * (span - 1)
        widths[start] += max(0, min(max(map(cell_len, group.split() or [""])), _CELL_WIDTH) - room)
        start += span
    for i, column in enumerate(table.columns):
        if column.text and (excess := sum(widths) + _GAP * (len(widths) - 1) - WIDTH) > 0:
            widths[i] = max(widths[i] - excess, min(widths[i], _CELL_WIDTH))
    return widths


def _grid(table: Table) -> list[str]:
    widths, lines = _widths(table), []
    if groups := table.groups():
        remaining = iter(widths)
        spans = [sum(next(remaining) + _GAP for _ in range(span)) - _GAP for _, span in groups]
        rules = ["-" * width if group else "" for (group, _), width in zip(groups, spans, strict=True)]
        lines = _rendered([group for group, _ in groups], [rules], spans, ["center"] * len(spans))
    rows = [["-" * width for width in widths], *map(_starred, table.display_rows())]
    sides = ["left" if table.is_text(i) else "right" for i in range(len(widths))]
    return lines + _rendered([column.caption for column in table.columns], rows, widths, sides)


def _rendered(headings: list[str], rows: list[list[str]], widths: list[int], sides: list[Any]) -> list[str]:
    layout = RichTable(box=None, padding=(0, _GAP // 2), pad_edge=False)
    for heading, width, side in zip(headings, widths, sides, strict=True):
        layout.add_column(Text(plain(heading)), width=width, justify=side, overflow="fold")
    for row in rows:
        layout.add_row(*(Text(plain(cell)) for cell in row))
    return ["".join(piece.text for piece in line) for line in _CONSOLE.render_lines(layout, pad=False)]
