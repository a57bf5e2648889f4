"""The data sets that ship with fsopt. datasets/README.md has their credits."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from fsopt.errors import InputError
from fsopt.folders import shipped_folder


@dataclass(frozen=True)
class BundledDataset:
    title: str
    rows: int
    features: int
    classes: int
    positive: str | None = None
    nominal: bool = False


BUNDLED = {
    "pima": BundledDataset("Pima", 768, 8, 2, positive="1"),
    "heart": BundledDataset("Heart", 270, 13, 2, positive="2"),
    "ionosphere": BundledDataset("Ionosphere", 351, 34, 2, positive="b"),
    "sonar": BundledDataset("Sonar", 208, 60, 2, positive="M"),
    "iris": BundledDataset("Iris", 150, 4, 3),
    "vehicle": BundledDataset("Vehicle", 846, 18, 4),
    "wine": BundledDataset("Wine", 178, 13, 3),
    "soybean": BundledDataset("Soybean", 80, 35, 4, nominal=True),
}


def bundled_file(name: str) -> Path:
    """The file of a bundled data set, verified against its checksum."""
    path = shipped_folder("datasets") / f"{name}.csv"
    expected = (path.parent / "SHA256SUMS").read_text(encoding="ascii")
    # Git on Windows may check text files out with CRLF line endings.
    content = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""
    if f"{hashlib.sha256(content).hexdigest()}  {path.name}" not in expected:
        raise InputError(f"{path} is missing or has been changed. Reinstall fsopt to restore it.")
    return path
