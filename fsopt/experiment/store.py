"""A results folder: its manifest, and one file per finished job."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from fsopt.errors import InputError
from fsopt.experiment.record import FORMAT, Manifest, Record, Results
from fsopt.hashing import digest

_OUTPUT_SUFFIXES = (".csv", ".html", ".json", ".md", ".pdf", ".png", ".svg", ".tex")
INDEX = ".outputs"  # lists the tables and figures that fsopt wrote, so that it replaces only those
_LOCK_WAIT = 1.0  # seconds; the workers of a killed run take a moment to exit and release the lock


class DamagedFileError(InputError):
    """A file in the results folder cannot be parsed."""


def folder_name(name: str) -> str:
    """Make a user's text safe to use as one component of a path."""
    return re.sub(r"[^\w .+=-]", "_", name).strip(" .")[:80] or "run"


def load(folder: str | Path) -> Results:
    """The folder's manifest and the records of its finished jobs, in the manifest's order."""
    folder = Path(folder)
    if not has_only_tables(folder) or (folder / "manifest.json").exists():
        manifest = read_manifest(folder)
        records = [record for key in manifest.jobs if (record := read_record(folder, key))]
        if records or manifest.failures:  # otherwise rebuilding would replace real tables with empty ones
            return Results(manifest, records)
    raise InputError(
        f"{folder} has no job records, so nothing was changed: none has finished yet, or jobs/ was left out, "
        "as in a clone.\nTo compute them, repeat the `fsopt run` of its config. In a clone, `make reproduce` "
        "runs the papers' configs."
    )


def has_only_tables(folder: Path) -> bool:
    """Whether the folder was copied without its records, so that its tables cannot be rebuilt."""
    return (folder / INDEX).exists() and not any(folder.glob("jobs/*.json"))


def read_manifest(folder: Path) -> Manifest:
    path = folder / "manifest.json"
    if not path.is_file():
        raise InputError(f"{folder} is not a results folder: it has no manifest.json.")
    try:
        content = json.loads(path.read_bytes())
        if (version := content["format"]) <= FORMAT:
            return Manifest.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        fix = "Run the config again to rewrite it."
        raise DamagedFileError(f"{path} is damaged or not fsopt's. {fix}") from error
    raise InputError(
        f"{folder} has format {version}, from a newer fsopt; this one reads {FORMAT}. Upgrade fsopt."
    )


def indexed_outputs(folder: Path) -> set[str]:
    """The tables and figures that fsopt last wrote in the folder, by relative path."""
    index = folder / INDEX
    return set(index.read_text(encoding="utf-8", errors="replace").splitlines()) if index.is_file() else set()


def read_record(folder: Path, key: str) -> Record | None:
    """The record of a job, or None if it has not finished."""
    path = folder / "jobs" / f"{key}.json"
    try:
        record = Record.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        record = None
    if record is None or record.key != key:
        raise DamagedFileError(f"{path} is damaged. Run the config again to redo that job.")
    return record


def save_record(folder: Path, record: Record) -> None:
    write(folder / "jobs" / f"{record.key}.json", record.model_dump_json(by_alias=True))


def save_manifest(folder: Path, manifest: Manifest) -> None:
    write(folder / "manifest.json", manifest.model_dump_json(indent=1, by_alias=True) + "\n")


def archive_replaced_manifest(folder: Path, manifest: Manifest) -> bool:
    """Return whether the folder's manifest has jobs that the new one lacks.

    If any of them has finished, the old manifest is copied to `earlier/`, as their tables need it.
    """
    try:
        old = read_manifest(folder)
    except InputError:
        return False
    dropped = set(old.jobs) - set(manifest.jobs)
    if any((folder / "jobs" / f"{key}.json").exists() for key in dropped):
        write(folder / "earlier" / f"{digest(old.jobs)}.json", (folder / "manifest.json").read_bytes())
    return bool(dropped)


def write(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Write a file atomically, as UTF-8 if it is text. An existing file keeps its permissions."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as file:
            if path.exists():  # set permissions before writing, as the content may be private
                with suppress(AttributeError, OSError):  # needs membership of the group; absent on Windows
                    os.chown(temporary, -1, path.stat().st_gid)
                shutil.copymode(path, temporary)
            for part in [content] if isinstance(content, str | bytes) else content:
                file.write(part.encode() if isinstance(part, str) else part)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(
            f"cannot write {path}: {error.strerror or error}. Finished jobs are kept; once that is fixed, "
            "run the same command again to resume."
        ) from error
    finally:
        if temporary.exists():
            temporary.unlink()


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Create or reopen a results folder, and lock it against other runs."""
    check_usable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=_LOCK_WAIT)
    except Timeout:
        fix = "Wait for it, or choose another --out."
        raise InputError(f"{folder} is in use by another run. {fix}") from None
    with lock:
        for leftover in folder.glob("jobs/.*.partial"):
            leftover.unlink()
        yield


def check_usable(folder: Path) -> None:
    """Refuse a folder in which a run could overwrite files that fsopt did not write."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    if (folder / "selection.json").exists():
        raise InputError(f"{folder} holds a selection, which is never overwritten. Choose another --out.")
    if (folder / "manifest.json").exists():
        with suppress(DamagedFileError):
            read_manifest(folder)
            return
    # With no valid manifest, as in a clone, only the files that the index lists are known to be ours.
    listed = indexed_outputs(folder)
    if listed or any(_is_record(path) for path in folder.glob("jobs/*.json")):
        listed |= {"manifest.json", "splits.csv"}
    ours = {folder / name for name in listed}
    append_only = (folder / "jobs", folder / "earlier")  # a run only adds to these
    outputs = (path for path in folder.rglob("*") if path.suffix.lower() in _OUTPUT_SUFFIXES)
    if other := next((path for path in outputs if path not in ours and path.parent not in append_only), None):
        raise InputError(
            f"{folder} is not a results folder, and holds files such as {other.relative_to(folder)} "
            "that a run could overwrite. Give --out a new or empty folder."
        )


def _is_record(path: Path) -> bool:
    with suppress(DamagedFileError):
        return read_record(path.parent.parent, path.stem) is not None
    return False
