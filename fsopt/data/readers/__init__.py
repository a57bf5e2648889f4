"""Read a file's cells, whatever its format. The content decides the format, not the extension."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from fsopt.data.catalog import BUNDLED
from fsopt.data.limits import check_bytes, checked_blocks
from fsopt.data.read_options import ReadOptions
from fsopt.data.readers.excel import read_excel
from fsopt.data.readers.matrices import read_mat, read_parquet
from fsopt.data.readers.text import read_text
from fsopt.data.table import RawTable, format_list
from fsopt.errors import InputError, suggestion

_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_file(
    path: Path,
    options: ReadOptions,
    expected: Collection[str] = (),
    place: str = "",
    only: Collection[str] = (),
) -> RawTable:
    """The table in a file. `expected` are names to look for in its header; `place` names it in messages.

    If `only` some columns are needed, a format that is stored by column leaves the others empty.
    """
    place, path = place or str(path), path.expanduser()
    try:
        if not path.exists():
            raise InputError(f"There is no file {place}. {_suggest_file(path)}".strip())
        with _decompress(path, place) as plain:
            start = _magic_bytes(plain)
            if start.startswith((_ZIP, _OLD_EXCEL)):
                return read_excel(plain, place, options, expected)
            if start.startswith(b"PAR1") and b"\x15" in start:
                return read_parquet(plain, place, options, set(only))
            if (start.startswith(b"MATLAB ") and b"MAT-file" in start) or path.suffix.lower() == ".mat":
                return read_mat(plain, place, options)
            return read_text(plain, place, options, expected)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or incomplete ({error})"
        raise InputError(f"Cannot read {place}: {reason}.") from None


def _suggest_file(path: Path) -> str:
    siblings = [file.name for file in path.parent.glob("*") if file.suffix.lower() == path.suffix.lower()]
    names = siblings if path.suffix else [*BUNDLED]
    return suggestion(path.name, names) if names else ""


def _magic_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


@contextmanager
def _decompress(path: Path, place: str) -> Iterator[Path]:
    """Yield the path itself, or a temporary plain copy if the file is compressed or is a pipe."""
    if (content := _open_compressed(path, place)) is None:
        check_bytes(place, path.stat().st_size)
        yield path
        return
    with content, TemporaryDirectory() as folder:
        with (plain := Path(folder, "table")).open("wb") as out:
            out.writelines(block for block, _ in checked_blocks(place, content))
        yield plain


def _open_compressed(path: Path, place: str) -> IO[bytes] | None:
    if path.is_fifo():
        return path.open("rb")
    start = _magic_bytes(path)
    if opener := next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), None):
        return opener(path)
    if not start.startswith(_ZIP):
        return None
    with zipfile.ZipFile(path) as archive:  # a member that is open outlives it
        check_bytes(place, sum(member.file_size for member in archive.infolist()))
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if "[Content_Types].xml" in names or "mimetype" in names:
            return None  # a workbook
        if len(names) != 1:
            raise InputError(f"{place} holds several files: {format_list(names)}. Unpack it and name one.")
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or an unsupported compression method
            raise InputError(f"Cannot unpack {place}: {error}. Unpack it and name the file.") from None
