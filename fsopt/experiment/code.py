"""Tracks the code that a result depends on: fsopt, its libraries, and the user's modules."""

import ast
import hashlib
import importlib
import platform
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import cloudpickle

from fsopt import __version__, folders
from fsopt.algorithms.registry import BRIDGES
from fsopt.errors import InputError
from fsopt.hashing import digest
from fsopt.learners.registry import LEARNERS

_COMPUTING = ("algorithms", "data", "experiment", "learners", "scoring")  # the packages that affect results
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "pandas")
OBJECTS = "objects"  # stands among the versions for the functions and estimators passed as objects
_IMPORT_PATH = re.compile(r"[^\W\d]\w*([.:]\w+)+")


@cache
def versions() -> dict[str, str]:
    """The versions of Python, fsopt and the libraries, and a hash of the source that affects results."""
    files = [file for name in _COMPUTING for file in sorted((folders.PACKAGE / name).rglob("*.py"))]
    sources = [file.read_text(encoding="utf-8") for file in (*files, folders.PACKAGE / "jit.py")]
    core = {"python": platform.python_version(), "fsopt": __version__, "fsopt code": digest(sources)}
    return core | {name: version(name) for name in _LIBRARIES}


def fingerprint() -> dict[str, str]:
    """The versions that must match for two results to be interchangeable."""
    return {name: number for name, number in versions().items() if name != "python"}


def add_import_path(folder: Path) -> None:
    """Make a folder's modules importable. Installed modules of the same name take precedence."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def referenced_code(values: Any) -> tuple[dict[str, bytes], dict[str, str]]:
    """The code that a config's import paths refer to. It must have been imported already.

    Returns the sources of the user's modules by relative file name, and the versions of installed packages.
    The latter include a hash of any functions and estimators that were passed as objects.
    """
    sources: dict[str, bytes] = {}
    leaves = list(_leaves(values))
    objects = [leaf for leaf in leaves if callable(leaf) or hasattr(leaf, "fit")]
    installed = {OBJECTS: hashlib.sha256(cloudpickle.dumps(objects)).hexdigest()} if objects else {}
    texts = [leaf for leaf in leaves if isinstance(leaf, str)]
    names = {text.partition(":")[0].strip().lower() for text in texts}
    packages = {*names.intersection(BRIDGES), *(LEARNERS[name].package for name in names & LEARNERS.keys())}
    for path in filter(_IMPORT_PATH.fullmatch, texts):
        top = re.split("[.:]", path)[0]
        if top == "fsopt" or top in sys.stdlib_module_names or not (module := sys.modules.get(top)):
            continue
        root = Path(next(iter(getattr(module, "__path__", ())), None) or module.__file__ or "").parent
        if root.name in ("site-packages", "dist-packages"):
            packages.add(top)
        else:
            _collect_sources(root, path.replace(":", "."), sources, packages)
    found = {name: _version(name) for name in sorted(filter(None, packages)) if name not in versions()}
    return sources, installed | {name: number for name, number in found.items() if number}


def _version(package: str) -> str:
    """The version of an installed package; empty for the standard library, or if it states none."""
    if package in sys.stdlib_module_names or package == "sklearn":  # that one is among `_LIBRARIES`
        return ""
    with suppress(PackageNotFoundError):
        return version(package)
    return str(getattr(sys.modules.get(package), "__version__", ""))


def describe_error(error: BaseException) -> str:
    """A short description of an error, with the line of the user's code that led to it, if any."""
    if isinstance(error, InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    others = (str(folders.PACKAGE), sys.prefix, sys.base_prefix, "<")
    frames_to_name = [frame for frame in frames if not frame.filename.startswith(others)] or frames
    place = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in frames_to_name[-1:])
    return f"{type(error).__name__}: {str(error).strip()[:1000]}{place}"


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _collect_sources(root: Path, dotted: str, sources: dict[str, bytes], packages: set[Any]) -> None:
    """Add to `sources` the files under `root` that importing this name would run, and their imports.

    What is imported from elsewhere is added to `packages`.
    """
    parts = dotted.split(".")
    if not ((root / parts[0]).is_dir() or (root / f"{parts[0]}.py").is_file()):
        packages.add(parts[0])
    stems = ["/".join(parts[: i + 1]) for i in range(len(parts)) if parts[0] != "fsopt"]
    for name in [stem + ending for stem in stems for ending in (".py", "/__init__.py")]:
        if name in sources or not (root / name).is_file():
            continue
        sources[name] = (root / name).read_bytes()
        for node in ast.walk(ast.parse(sources[name])):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, module = getattr(node, "level", 0), getattr(node, "module", None)
                base = (name.split("/")[:-level] if level else []) + ([module] if module else [])
                for alias in node.names:
                    _collect_sources(root, ".".join([*base, alias.name]), sources, packages)
