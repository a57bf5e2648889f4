"""Download data sets from UCI and OpenML, and cache them.

Each cached data set is a folder with the file as it was served (`data`) and its metadata (`about.json`).
The folder is moved into place atomically, once the download is complete.
"""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fsopt.data.limits import check_bytes
from fsopt.data.read_options import ReadOptions
from fsopt.data.readers import read_file
from fsopt.data.table import RawTable
from fsopt.errors import InputError
from fsopt.folders import cache_folder

REMOTE_NAME = re.compile(r"(uci|openml):([0-9]{1,9})")
SERVERS = {"uci": "https://archive.ics.uci.edu", "openml": "https://www.openml.org"}
TIMEOUT = 30  # seconds without a response
ATTEMPTS = 4
FIRST_WAIT = 1.0  # seconds; each later wait is twice as long
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_OPENML_BUSY = re.compile(rb'code"?\s*[:>]\s*"?107\b')  # sent with status 412, like "unknown data set"


@dataclass(frozen=True)
class Metadata:
    title: str
    targets: list[str]
    unused: list[str]  # columns that are neither features nor targets, such as identifiers
    nominal: list[str]
    deactivated: bool = False
    format: int = 1


def download_folder() -> Path:
    return cache_folder() / "datasets"


def downloaded_titles() -> dict[str, str]:
    """The title of each data set in the cache, by name."""
    names = (folder.name.replace("-", ":") for folder in sorted(download_folder().glob("*")))
    return {name: _read_metadata(fetch(name)).title for name in names if REMOTE_NAME.fullmatch(name)}


def read_remote(name: str, options: ReadOptions) -> RawTable:
    """The table of `uci:ID` or `openml:ID`, with the column roles that the server's metadata gives."""
    folder = fetch(name)
    meta = _read_metadata(folder)
    table = read_file(folder / "data", options.model_copy(update={"header": True}), place=name)
    for i in {table.position(column) for column in meta.nominal if column in table}:
        table.columns[i] = table.as_categorical(i)
    table.targets = [target for target in meta.targets if target in table]
    table.unused = {table.position(column) for column in meta.unused if column in table}
    if meta.deactivated:
        table.notes.append(f"OpenML has deactivated {name}, usually for an error. Look for a newer version.")
    return table


def fetch(name: str) -> Path:
    """The folder of `uci:ID` or `openml:ID`, downloaded unless it is in the cache."""
    site, number = name.split(":")
    folder = download_folder() / f"{site}-{number}"
    if folder.is_dir():
        return folder
    server = os.environ.get(f"FSOPT_{site.upper()}_URL", SERVERS[site]).rstrip("/")
    try:
        download_folder().mkdir(parents=True, exist_ok=True)
        temporary = TemporaryDirectory(dir=download_folder(), prefix=".partial-")
    except OSError as error:
        raise InputError(f"Cannot write to the cache: {error}. Set FSOPT_CACHE to another folder.") from None
    try:
        with temporary:
            new = Path(temporary.name) / "set"
            new.mkdir()
            meta = (_from_uci if site == "uci" else _from_openml)(server, number, new / "data")
            (new / "about.json").write_text(json.dumps(asdict(meta)), encoding="ascii")
            new.rename(folder)
    except (OSError, ValueError, LookupError, TypeError) as error:
        if not folder.is_dir():  # otherwise another process has downloaded it meanwhile
            cause = error if isinstance(error, OSError | InputError) else "it sent no data set description"
            raise InputError(
                f"Could not download {name} from {server}: {cause}. Nothing was kept. Check the number and "
                f"your connection, then run `fsopt datasets fetch {name}`; or download the file yourself "
                "and give its path."
            ) from None
    return folder


def _read_metadata(folder: Path) -> Metadata:
    try:
        return Metadata(**json.loads((folder / "about.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InputError(f"The download in {folder} is damaged. Delete that folder and try again.") from None


def _from_uci(server: str, number: str, file: Path) -> Metadata:
    _download(f"{server}/api/dataset?id={number}", file)
    response = json.loads(file.read_bytes())
    if response["status"] != 200:
        raise OSError(response.get("message") or "the server has no such data set")
    data = response["data"]
    url, columns = data["data_url"], data["variables"] or []
    meta = Metadata(
        title=str(data.get("name", "")),
        targets=[c["name"] for c in columns if c["role"] == "Target"],
        unused=[c["name"] for c in columns if c["role"] not in ("Feature", "Target")],
        nominal=[c["name"] for c in columns if c["type"] in ("Categorical", "Binary")],
    )
    if not url:
        raise OSError("UCI offers this data set as an archive only, not as a table")
    length_known, content = _download(url, file), file.read_bytes()
    if content.lstrip()[:1] in (b"", b"<"):  # such as a proxy's sign-in page
        raise OSError("the file holds no table")
    # Some proxies send no length, and UCI has no checksum, so a truncated file could go unnoticed.
    if not length_known and content.count(b"\n") <= (data.get("num_instances") or 0):
        raise OSError("the download was cut off")
    return meta


def _from_openml(server: str, number: str, file: Path) -> Metadata:
    _download(f"{server}/api/v1/json/data/{number}", file)
    data = json.loads(file.read_bytes())["data_set_description"]
    url, checksum = data["url"], data["md5_checksum"]
    unused = _names(data.get("row_id_attribute")) + _names(data.get("ignore_attribute"))
    targets = _names(data.get("default_target_attribute"))
    meta = Metadata(str(data.get("name", "")), targets, unused, [], data.get("status") == "deactivated")
    _download(url, file)
    if hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest() != checksum:
        raise OSError("the file does not match its checksum")
    return meta


def _names(value: Any) -> list[str]:
    """OpenML gives several names as a list, or with commas between them."""
    return value.split(",") if isinstance(value, str) else list(value or [])


def _download(url: str, file: Path) -> bool:
    """Download to `file`, and retry after a ConnectionError. Returns whether truncation would be noticed."""
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    retry, wait = retry_if_exception_type(ConnectionError), wait_exponential(FIRST_WAIT)
    attempts = Retrying(retry=retry, stop=stop_after_attempt(ATTEMPTS), wait=wait, reraise=True)
    return attempts(_transfer, url, file)


def _transfer(url: str, file: Path) -> bool:
    import requests

    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as response, file.open("wb") as out:
            status, blocks = response.status_code, response.iter_content(2**20)
            if status in _TRANSIENT_STATUSES or (status == 412 and _OPENML_BUSY.search(next(blocks, b""))):
                raise ConnectionError(f"the server is busy (status {status}), so try again later")
            if status in (400, 404, 412):
                raise OSError("the server has no such data set")
            response.raise_for_status()
            check_bytes(url, response.raw.length_remaining or 0)
            for block in blocks:
                check_bytes(url, out.tell() + len(block))
                out.write(block)
            return "Content-Length" in response.headers or "Transfer-Encoding" in response.headers
    except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError) as error:
        raise ConnectionError(f"the connection failed or was cut off ({error})") from None
