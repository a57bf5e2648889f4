"""Read Excel workbooks with calamine."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fsopt.data.layout import extract_table
from fsopt.data.limits import MAX_SHEET_CELLS, check_shape
from fsopt.data.parsing import clean_text, number_to_text
from fsopt.data.read_options import ReadOptions
from fsopt.data.table import RawTable, Row, format_list
from fsopt.errors import InputError, suggestion

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')


def read_excel(path: Path, place: str, options: ReadOptions, expected: Collection[str]) -> RawTable:
    if zipfile.is_zipfile(path):
        _check_extent(path, place)
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheet = _choose_sheet(book, place, options.sheet, expected)
    except CalamineError as error:
        fix = "Save it again, without a password, or as CSV."
        raise InputError(f"Cannot read {place} as a workbook ({error}). {fix}") from None
    table = extract_table(place, _rows(sheet), options, expected)
    if len(book.sheet_names) > 1:
        table.notes.insert(0, f"Read the sheet {sheet.name!r}.")
    return table


def _check_extent(path: Path, place: str) -> None:
    """Reject a sheet that is huge because of a stray cell in a far corner, as Ctrl+Down can leave.

    calamine allocates the full grid before it reports the size, and aborts the process if that fails.
    """
    with zipfile.ZipFile(path) as archive:
        if {"mimetype", "xl/workbook.bin"} & set(archive.namelist()):  # size unknown before loading
            raise InputError(f"{place} is an OpenDocument or .xlsb file. Save it as .xlsx or CSV.")
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            rows, columns, block = 0, 0, b""
            with archive.open(name) as xml:
                while more := xml.read(2**22):
                    block = block[-200:] + more  # a tag may lie across two reads
                    if cells := _FILLED_CELL.findall(block):
                        letters = max({cell[0] for cell in cells}, key=lambda text: (len(text), text))
                        column = sum((char - 64) * 26**i for i, char in enumerate(letters[::-1]))
                        rows, columns = max(rows, int(cells[-1][1])), max(columns, column)
                        check_shape(f"A sheet of {place}", rows, columns, MAX_SHEET_CELLS)


def _choose_sheet(
    book: CalamineWorkbook, place: str, wanted: str | None, expected: Collection[str]
) -> CalamineSheet:
    """The sheet of that name or number; else the only one with a table, or with the expected names."""
    names = book.sheet_names
    if wanted is not None:
        by_key = {str(i): name for i, name in enumerate(names, 1)}
        by_key |= {clean_text(name).casefold(): name for name in names}
        if (name := by_key.get(clean_text(wanted).casefold())) is None:
            raise InputError(f"{place} has no sheet {wanted!r}. {suggestion(wanted, names)}")
        return book.get_sheet_by_name(name, load_merged_cells=True)
    sheets = [
        book.get_sheet_by_name(metadata.name, load_merged_cells=True)
        for metadata in book.sheets_metadata
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
    ]
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        raise InputError(f"{place} is empty.")
    sheets = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets
    sheets = [sheet for sheet in sheets if _contains_names(sheet, expected)] or sheets
    if len(sheets) > 1:
        raise InputError(
            f"{place} has several sheets with a table: {format_list(repr(sheet.name) for sheet in sheets)}. "
            f"Choose one, as in `sheet: {sheets[0].name}`."
        )
    return sheets[0]


def _contains_names(sheet: CalamineSheet, names: Collection[str]) -> bool:
    found = {clean_text(cell).casefold() for _, cells in islice(_rows(sheet), 10) for cell in cells}
    return any(clean_text(name).casefold() in found for name in names)


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """The rows as text. A vertically merged cell is repeated in each of its rows."""
    if sheet.start is None:
        return
    merges = defaultdict(list)  # by first row: the column, and the last row
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merges[top].append((left - sheet.start[1], bottom))
    carried: list[tuple[int, int, str]] = []
    for i, cells in enumerate(sheet.iter_rows()):
        texts = [_cell_text(cell) for cell in cells]
        carried += [(j, bottom, texts[j]) for j, bottom in merges.get(i, ()) if 0 <= j < len(texts)]
        carried = [merge for merge in carried if merge[1] >= i]
        for j, _, text in carried:
            texts[j] = text
        yield i + 1, texts


def _cell_text(cell: object) -> str:
    if isinstance(cell, timedelta):
        return number_to_text(cell / timedelta(hours=1))
    return number_to_text(cell) if isinstance(cell, float) else str(cell)
