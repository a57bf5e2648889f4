"""The locations of fsopt's data files and cache, and how paths are written in stored results."""

import os
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent
_PATH_KEYS = ("path", "splits", "test")  # the config keys whose values are paths


def shipped_folder(name: str) -> Path:
    """The `configs` or `datasets` folder: inside an installed package, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def cache_folder() -> Path:
    """The folder that caches downloads and compiled Numba kernels. FSOPT_CACHE overrides it."""
    return Path(os.environ.get("FSOPT_CACHE") or user_cache_path("fsopt"))


def display_path(path: Path) -> str:
    """The path from the working folder, or else the file name, so that results reveal no private folders."""
    path, cwd = Path(os.path.abspath(path.expanduser())), Path.cwd()  # noqa: PTH100 (keeps symlinks)
    return path.relative_to(cwd).as_posix() if cwd.name and path.is_relative_to(cwd) else path.name


def is_path_setting(key: str, value: Any) -> bool:
    """Whether this config entry is a path. `published` is either a TOML file or a bundled paper's name."""
    is_paper_file = key == "published" and str(value).lower().endswith(".toml")
    return isinstance(value, str | Path) and (key in _PATH_KEYS or is_paper_file)


def with_display_paths(keys: dict[str, Any]) -> dict[str, Any]:
    """The config entries, with each path shortened by `display_path`."""
    return {
        key: display_path(Path(value)) if is_path_setting(key, value) else value
        for key, value in keys.items()
    }
