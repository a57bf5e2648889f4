"""Where fsopt finds its own files, and how it names the user's."""

import os
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent
_PATH_KEYS = ("path", "splits", "test")  # of a config


def shipped(name: str) -> Path:
    """The `configs` or `datasets` folder: inside an installed package, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def cache() -> Path:
    """The user's cache of downloads and compiled kernels; FSOPT_CACHE moves it."""
    return Path(os.environ.get("FSOPT_CACHE") or user_cache_path("fsopt"))


def shown(path: Path) -> str:
    """A file as stored results name it: from the working folder, so that they tell nothing of the machine."""
    path, here = Path(os.path.abspath(path.expanduser())), Path.cwd()  # noqa: PTH100 (a link keeps its name)
    return path.relative_to(here).as_posix() if here.name and path.is_relative_to(here) else path.name


def names_file(key: str, value: Any) -> bool:
    """Whether a config's key holds a path. `published` may hold a shipped paper's name instead."""
    own_paper = key == "published" and str(value).lower().endswith(".toml")
    return isinstance(value, str | Path) and (key in _PATH_KEYS or own_paper)


def without_places(keys: dict[str, Any]) -> dict[str, Any]:
    """A config's keys, with each file as `shown`."""
    return {key: shown(Path(value)) if names_file(key, value) else value for key, value in keys.items()}
