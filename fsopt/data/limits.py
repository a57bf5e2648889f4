"""The largest tables that fsopt reads. Readers check them before they spend the memory."""

from fsopt.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 200_000_000  # 1.6 GB as float64
MAX_BYTES = 4 * 10**9  # of a file or a download, once unpacked
MAX_LINE = 20_000_000  # characters


def check_shape(place: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{place} spans {rows:,} rows and {columns:,} columns. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Save a part of it and use that."
        )


def check_bytes(place: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{place} holds more than the limit of {MAX_BYTES:,} bytes. Save a part of it and use that."
        )
