"""Limits on a table's size and on the magnitude of its values. Readers check sizes before allocating."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from fsopt.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 200_000_000  # 1.6 GB as float64
MAX_SHEET_CELLS = 50_000_000  # a workbook's cell takes four times the memory
MAX_BYTES = 4 * 10**9  # of a file or a download, once unpacked
MAX_LINE = 20_000_000  # bytes
# The variance of a squared error is a fourth power, and must neither overflow nor vanish in float64.
MAX_MAGNITUDE = 1e70

_ADVICE = "Save a subset of it and use that."


def check_shape(place: str, rows: int, columns: int, max_cells: int | None = None) -> None:
    max_cells = max_cells or MAX_CELLS
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > max_cells:
        raise InputError(
            f"{place} spans {rows:,} rows and {columns:,} columns. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {max_cells:,} cells. {_ADVICE}"
        )


def check_bytes(place: str, size: int) -> None:
    _check(place, size, MAX_BYTES, "bytes")


def has_extreme_magnitude(X: np.ndarray) -> np.ndarray:
    """For each column, whether its numbers are too large or all too small to compute with."""
    largest = np.fmax(np.fmax.reduce(X, initial=0), -np.fmin.reduce(X, initial=0))
    return (largest > MAX_MAGNITUDE) | ((largest > 0) & (largest < 1 / MAX_MAGNITUDE))


def check_magnitude(place: str, values: np.ndarray) -> None:
    if has_extreme_magnitude(values):
        raise InputError(
            f"{place} reaches {values[np.nanargmax(np.abs(values))]:g}, but a column's largest absolute "
            f"value must lie between {1 / MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}. Change its unit, or take "
            "its logarithm. If that number marks a missing value, list it under `missing`."
        )


def checked_blocks(place: str, file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yield the file's blocks, each with the number of lines so far. Raises once a limit is exceeded."""
    size = lines = separators = line_length = 0
    while block := file.read(2**20):
        line_ends = block.count(b"\n") or block.count(b"\r")
        size, lines = size + len(block), lines + line_ends
        separators += max((block.count(sign) for sign in b",;\t" if sign in block), default=0)
        line_length = 0 if line_ends else line_length + len(block)
        check_bytes(place, size)
        _check(place, lines, MAX_ROWS, "rows")
        _check(place, separators, MAX_CELLS, "cells")
        _check(place, line_length, MAX_LINE, "bytes in one line")
        yield block, lines


def _check(place: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{place} holds more than the limit of {limit:,} {what}. {_ADVICE}")
