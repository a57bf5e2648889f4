"""Fast, honest feature selection."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `fsopt --help` does not wait for scikit-learn.
_PUBLIC = {
    "FeatureSelector": "fsopt.selector",
    "InputError": "fsopt.errors",
    "Problem": "fsopt.scoring.problem",
    "Selection": "fsopt.scoring.problem",
    "Settings": "fsopt.scoring.settings",
    "open_selection": "fsopt.saved.folder",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'fsopt' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
