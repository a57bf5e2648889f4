"""Writes a table as terminal text, Markdown, HTML or CSV. Cells are never read as markup or as numbers."""

import html
import re
from collections.abc import Iterable, Sequence
from io import StringIO
from typing import Any

import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from tabulate import tabulate

from fsopt.report.table import Best, Column, Table, fields_of

WIDTH = 100
_GAP = 2
_STUBS_WIDTH = 54  # leaves room for a few numbers beside the longest names
_CELL_WIDTH = 24  # the maximum for a numeric column, and the minimum that a text column is narrowed to
_SHORT_HEADING = 9  # headings up to this long, such as `Data set`, are not wrapped
_CONSOLE = Console(file=StringIO(), width=WIDTH, color_system=None, force_jupyter=False, legacy_windows=False)

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*\[\]$~#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;"})
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*([eE][+-]?\d+)?%?\s*")  # a lone sign is harmless too


def plain(text: str) -> str:
    """The text on one line, without the control characters that a terminal or an XML parser acts on."""
    return _UNPRINTABLE.sub(" ", text)


def wrap(text: str, width: int = WIDTH) -> list[str]:
    """Lines of at most `width` terminal cells."""
    if cell_len(text := plain(text)) <= width:
        return [text]
    return [line.plain.rstrip() for line in Text(text).wrap(_CONSOLE, width)]


def as_terminal(table: Table) -> str:
    """At most WIDTH columns wide; a wider table is continued below itself."""
    lines = wrap(table.title)
    for part in table.split([width + _GAP for width in _widths(table)], WIDTH + _GAP):
        lines += ["", *_terminal_lines(part)]
    if table.notes:
        lines += ["", *(line for note in table.notes for line in wrap(note))]
    return "\n".join(line.rstrip() for line in lines) + "\n"


def grid(headings: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1) -> str:
    """A terminal table without title or notes. The first `texts` columns are left-aligned."""
    columns = [Column(heading, text=i < texts) for i, heading in enumerate(headings)]
    return as_terminal(Table("", "", columns, [list(map(str, row)) for row in rows])).strip("\n")


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", plain(text)).translate(_ENTITIES)

    def marked(cell: str) -> str:
        return f"**{escape(cell).strip()}**" if isinstance(cell, Best) else escape(cell)

    headings = [escape(column.heading) for column in table.columns]
    rows = [list(map(marked, row)) for row in table.display_rows()]
    body = tabulate(rows, headings, "pipe", colalign=_alignments(table), disable_numparse=True)
    return "\n\n".join([f"**{escape(table.title)}**", body, *map(escape, table.notes)]) + "\n"


def as_notebook_html(tables: Iterable[Table], sentences: Iterable[str] = ()) -> str:
    parts = [f"<p><b>{html.escape(sentence)}</b></p>" for sentence in sentences]
    for table in tables:
        frame = pd.DataFrame(table.display_rows(), columns=[column.heading for column in table.columns])
        title, notes = html.escape(table.title), html.escape(" ".join(table.notes))
        parts.append(f"<h4>{title}</h4>{frame.to_html(index=False, border=0)}<p>{notes}</p>")
    # These classes keep MathJax from reading what lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def as_csv(table: Table) -> str:
    """Numbers are unrounded, with a column for each field. The title and notes go in an extra last column."""
    headings, columns = [], []
    for i, column in enumerate(table.columns):
        cells = [fields_of(row[i]) for row in table.rows]
        filled = (key for cell in cells for key, value in cell.items() if value != "")
        keys = sorted(dict.fromkeys(filled), key=bool) or [""]
        heading = column.heading.removesuffix(f" {'/'.join(keys)}")  # which may name the halves of `a/b`
        for key in keys:
            headings.append(f"{heading} {key}".strip())
            values = (cell.get(key, "") for cell in cells)
            columns.append([value if isinstance(value, str) else f"{value:z.12g}" for value in values])
    frame = pd.DataFrame(zip(*columns, strict=True), columns=headings, dtype=object)
    remarks = [" ".join([f"{table.title}.", *table.notes])] + [""] * (len(frame) - 1)
    frame.insert(frame.shape[1], "Notes", remarks, allow_duplicates=True)
    return csv_text(frame, for_excel=True)


def csv_text(frame: pd.DataFrame, sep: str = ",", decimal: str = ".", *, for_excel: bool = False) -> str:
    """The frame as CSV, with an apostrophe before each header or cell that would start a formula."""
    safe = frame.copy()
    for i, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            safe.isetitem(i, frame.iloc[:, i].astype(object).map(_escape_formula))
    header = list(map(_escape_formula, frame))
    text = safe.to_csv(index=False, sep=sep, decimal=decimal, header=header, lineterminator="\n")
    return f"\ufeff{text}" if for_excel and not text.isascii() else text  # Excel needs the byte order mark


def _escape_formula(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    value = re.sub("\r\n?", "\n", value)  # a bare CR is not always quoted, and would start a row
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def _star_best(row: list[str]) -> list[str]:
    return [f"*{cell}" if isinstance(cell, Best) else cell for cell in row]


def _widths(table: Table) -> list[int]:
    """Each column's width in terminal cells, allowing headings and over-long text to wrap."""
    widths: list[int] = []
    for column, cells in zip(table.columns, zip(*map(_star_best, table.rows), strict=True), strict=True):
        whole, span = cell_len(column.label), sum(other.group == column.group for other in table.columns)
        words = [*map(cell_len, column.label.split()), *(cell_len(w) // span for w in column.group.split())]
        heading = max([*words, whole if whole <= _SHORT_HEADING else whole // 2])  # on two lines, or three
        width = max(min(heading, _CELL_WIDTH), *map(cell_len, cells), 1)
        widths.append(width if table.is_text(len(widths)) else min(width, _CELL_WIDTH))
    while sum(widths[: table.stubs]) + _GAP * table.stubs > _STUBS_WIDTH:
        widths[widths.index(max(widths[: table.stubs]))] -= 1
    for i, column in enumerate(table.columns):
        if column.text and (excess := sum(widths) + _GAP * (len(widths) - 1) - WIDTH) > 0:
            widths[i] = max(widths[i] - excess, min(widths[i], _CELL_WIDTH))
    return widths


def _alignments(table: Table) -> list[str]:
    return ["left" if table.is_text(i) else "right" for i in range(len(table.columns))]


def _terminal_lines(table: Table) -> list[str]:
    widths, lines = _widths(table), []
    if groups := table.groups():  # tabulate cannot span columns, so the group headings are a second table
        remaining = iter(widths)
        spans = [sum(next(remaining) + _GAP for _ in range(span)) - _GAP for _, span in groups]
        rules = [("-" if group else " ") * width for (group, _), width in zip(groups, spans, strict=True)]
        lines = _tabulate([[group for group, _ in groups], rules], spans, ["center"] * len(spans))
    header = [[column.label for column in table.columns], ["-" * width for width in widths]]
    return lines + _tabulate([*header, *map(_star_best, table.display_rows())], widths, _alignments(table))


def _tabulate(rows: list[list[str]], widths: list[int], align: list[str]) -> list[str]:
    """The headings are passed as the first row, because tabulate would widen its `headers` by two spaces."""
    cells = [["\n".join(lines) for lines in map(wrap, row, widths)] for row in rows]
    height = max(cell.count("\n") for cell in cells[0])
    cells[0] = ["\n" * (height - cell.count("\n")) + cell for cell in cells[0]]  # align at the bottom
    text = tabulate(cells, (), "plain", colalign=align, disable_numparse=True, preserve_whitespace=True)
    return text.split("\n")
