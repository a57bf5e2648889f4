"""Read a file's cells, whatever its format. The content decides the format, not the extension."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from fsopt.data.catalog import BUNDLED
from fsopt.data.limits import check_bytes, checked_blocks
from fsopt.data.readers.excel import read_excel
from fsopt.data.readers.matrices import read_mat, read_parquet
from fsopt.data.readers.text import read_text
from fsopt.data.reading import Reading
from fsopt.data.table import RawTable, listed
from fsopt.errors import InputError, suggestion

_PACKERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_file(path: Path, reading: Reading, expected: Collection[str] = (), place: str = "") -> RawTable:
    """The table in a file. `expected` are names to look for in its header; `place` names it in messages."""
    place, path = place or str(path), path.expanduser()
    try:
        if not path.exists():
            raise InputError(f"There is no file {place}. {_nearest(path)}".strip())
        with _unpacked(path, place) as plain:
            start = _start(plain)
            if start.startswith((_ZIP, _OLD_EXCEL)):
                return read_excel(plain, place, reading, expected)
            if start.startswith(b"PAR1") and b"\x15" in start:
                return read_parquet(plain, place, reading)
            if (start.startswith(b"MATLAB ") and b"MAT-file" in start) or path.suffix.lower() == ".mat":
                return read_mat(plain, place, reading)
            return read_text(plain, place, reading, expected)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or incomplete ({error})"
        raise InputError(f"Cannot read {place}: {reason}.") from None


def _nearest(path: Path) -> str:
    beside = [file.name for file in path.parent.glob("*") if file.suffix.lower() == path.suffix.lower()]
    names = beside if path.suffix else [*BUNDLED]
    return suggestion(path.name, names) if names else ""


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


@contextmanager
def _unpacked(path: Path, place: str) -> Iterator[Path]:
    """The path itself; or a scratch copy of what it holds, if it is compressed or is a pipe."""
    with ExitStack() as stack:
        if (content := _packed_content(path, place, stack)) is None:
            check_bytes(place, path.stat().st_size)
            yield path
            return
        plain = Path(stack.enter_context(TemporaryDirectory())) / "table"
        with plain.open("wb") as out:
            out.writelines(block for block, _ in checked_blocks(place, content))
        yield plain


def _packed_content(path: Path, place: str, stack: ExitStack) -> IO[bytes] | None:
    if path.is_fifo():
        return stack.enter_context(path.open("rb"))
    start = _start(path)
    if opener := next((opener for magic, opener in _PACKERS.items() if start.startswith(magic)), None):
        return stack.enter_context(opener(path))
    if not start.startswith(_ZIP):
        return None
    archive = stack.enter_context(zipfile.ZipFile(path))
    check_bytes(place, sum(member.file_size for member in archive.infolist()))
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if "[Content_Types].xml" in names or "mimetype" in names:
        return None  # a workbook
    if len(names) != 1:
        raise InputError(f"{place} holds several files: {listed(names)}. Unpack it and name one.")
    try:
        return stack.enter_context(archive.open(names[0]))
    except RuntimeError as error:  # a password, or a rare way of packing
        raise InputError(f"Cannot unpack {place}: {error}. Unpack it yourself and name the file.") from None
