"""Fast, honest feature selection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fsopt.algorithms.plugin import Settings
    from fsopt.api import problem, run, select
    from fsopt.errors import InputError
    from fsopt.saved.folder import open_selection
    from fsopt.scoring.pareto import Candidate
    from fsopt.scoring.problem import Problem, Selection
    from fsopt.selector import FeatureSelector

__version__ = "0.3.0"

# Imported on first use, so that `fsopt --help` does not wait for scikit-learn.
_PUBLIC = {
    "Candidate": "fsopt.scoring.pareto",
    "FeatureSelector": "fsopt.selector",
    "InputError": "fsopt.errors",
    "Problem": "fsopt.scoring.problem",
    "Selection": "fsopt.scoring.problem",
    "Settings": "fsopt.algorithms.plugin",
    "open_selection": "fsopt.saved.folder",
    "problem": "fsopt.api",
    "run": "fsopt.api",
    "select": "fsopt.api",
}
__all__ = [
    "Candidate",
    "FeatureSelector",
    "InputError",
    "Problem",
    "Selection",
    "Settings",
    "open_selection",
    "problem",
    "run",
    "select",
]


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'fsopt' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
