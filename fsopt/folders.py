"""Where fsopt finds its own files."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent


def shipped(name: str) -> Path:
    """The `configs` or `datasets` folder: inside an installed package, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def cache() -> Path:
    """The user's cache of downloads and compiled kernels; FSOPT_CACHE moves it."""
    return Path(os.environ.get("FSOPT_CACHE") or user_cache_path("fsopt"))
