"""Reads a YAML config into plain values, and collects its errors with their line numbers."""

import json
import re
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from fsopt import folders
from fsopt.errors import InputError, suggestion

MAX_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_VALUES = 100_000  # with aliases expanded
MAX_CHARACTERS = 5_000_000  # with aliases expanded
_ERRORS_SHOWN = 40

Place = tuple[Any, ...]  # the keys and indices that lead to a value, such as ("algorithm", 0, "name")
OVERRIDES: Place = ("--set",)  # the place that the overrides are under
_COMMAND_LINE = -1  # their line number; 0 means that there is no line
_TOO_DEEP = f"the config is nested past the limit of {MAX_DEPTH} levels."

# The values of these keys are names, so `007`, `1e5` and `true` stay strings.
_NAMES = {"name", "label", "title", "path", "dataset", "keep", "drop", "target", "positive"}
_NAMES |= {"ignore", "include", "categorical", "group", "time", "missing", "not_missing"}
_NAMES |= {"splits", "test", "weight", "baseline", "sheet", "bundles"}
_BY_COLUMN = {"costs", "bundles"}  # the keys nested in these are column or bundle names
_PARAMETERS = {"learner", "evaluate_with", "tune"}  # the keys nested in these are estimator parameters


@dataclass
class Document:
    """A parsed config that is not yet validated. `Document({...})` makes one from plain values."""

    values: dict[str, Any]
    overrides: dict[str, Any] = field(default_factory=dict)  # from --set
    path: Path | None = None
    lines: dict[Place, int] = field(default_factory=lambda: {(): 0, OVERRIDES: _COMMAND_LINE})
    errors: dict[tuple[int, str], None] = field(default_factory=dict)  # an ordered set of (line, message)

    @property
    def folder(self) -> Path:
        """The folder that relative paths are resolved against."""
        return (self.path.parent if self.path else Path()).resolve()

    def add_error(self, place: Place, message: str) -> None:
        """Add an error at the line of this place, or of its nearest parent that has one."""
        while place not in self.lines:
            place = place[:-1]
        self.errors[self.lines[place], message] = None

    def raise_errors(self) -> None:
        errors = sorted(self.errors, key=lambda error: error[0])
        lines = [self._location(line) + text for line, text in errors]
        if len(lines) == 1:
            raise InputError(lines[0])
        if lines:
            shown = lines[:_ERRORS_SHOWN] + ["..."] * (len(lines) > _ERRORS_SHOWN)
            raise InputError("\n  ".join([f"{len(lines)} things need fixing.", *shown]))

    def _location(self, line: int) -> str:
        if line == _COMMAND_LINE:
            return "--set: "
        if self.path is None:
            return ""
        return f"{self.path}, line {line}: " if line else f"{self.path}: "


def read_config(config: str | PathLike[str], overrides: Iterable[str] = ()) -> Document:
    """Read a config file, or the shipped config of that name, and `KEY=VALUE` overrides."""
    document = Document({}, parse_overrides(overrides), path := _find(Path(config)))
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is too large for a config: the limit is {MAX_BYTES:,} bytes.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        fix = "Save it as UTF-8 or, if it is a table, give it to `fsopt select`."
        raise InputError(f"{path} is not UTF-8 text. {fix}") from None
    # YAML forbids tabs and no-break spaces between tokens, so replace them, except inside quotes.
    text = re.sub(r"(?m)^[^'\"\n]+", lambda match: match[0].expandtabs(2).replace("\xa0", " "), text)
    document.values = _Reader(document).read(text)
    if not isinstance(document.values, dict):
        raise InputError(
            f"{path} is not a config, which has lines such as `algorithm: pso_svm`. `fsopt init` writes one; "
            "`fsopt select` takes a table."
        )
    return document


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings, with values typed as in a config. For a repeated key, the last wins.

    `KEY: VALUE` is accepted too, because error messages write settings that way.
    """
    values, document = {}, Document({})
    for assignment in assignments:
        key, *value = re.split("=|: ", assignment, maxsplit=1)
        if not (normalize_key(key) and value):
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as iterations=50.")
        key, text = normalize_key(key), value[0].strip(" ")
        is_yaml = text.startswith(("[", "{", '"', "'"))
        values[key] = _Reader(document, OVERRIDES).read(text, key) if is_yaml else _scalar(text, key)
    document.raise_errors()
    return values


def normalize_key(key: str) -> str:
    """Normalise a key's case and separators: `Swarm-Size` becomes `swarm_size`."""
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def _find(path: Path) -> Path:
    shipped = {file.stem: file for file in sorted(folders.shipped_folder("configs").rglob("*.yaml"))}
    for local in (path, Path(f"{path}.yaml"), Path(f"{path}.yml")):
        if local.exists() and not local.is_dir():
            return local
    if path.stem in shipped and path.parent.parts in ((), ("configs",)):
        return shipped[path.stem]
    names = [*map(str, sorted(path.parent.glob("*.y*ml"))), *shipped]
    raise InputError(f"there is no config {str(path)!r}. {suggestion(str(path), names)}")


def _scalar(text: str, key: str | None) -> Any:
    """Convert an unquoted value much as YAML 1.2 does: `1e-3` is a number and `no` is a string."""
    if text in ("", "~", "null") or (key not in _NAMES and text in ("Null", "NULL", "None")):
        return None
    if key in _NAMES:
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?\d(_?\d){0,99}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return float(text)
    return text


class _Reader:
    """Converts YAML nodes to values, within the size limits. It never constructs objects from tags."""

    def __init__(self, document: Document, root: Place = ()) -> None:
        self._document, self._root = document, root
        self._values = self._characters = 0

    def read(self, text: str, key: str = "") -> Any:
        try:
            node = yaml.compose(text, yaml.BaseLoader)
            return node and self._value(node, key, self._root)
        except yaml.MarkedYAMLError as error:
            mark = error.context_mark
            start = f" ({error.context} from line {mark.line + 1})" if mark else ""
            self._fail(error.problem_mark, f"not valid YAML: {error.problem}{start}.")
        except yaml.reader.ReaderError as error:
            self._fail(None, f"not valid YAML: {error.reason} (character {error.position + 1}).")
        except RecursionError:
            self._fail(None, _TOO_DEEP)

    def _value(self, node: yaml.Node, key: str | None, place: Place) -> Any:
        """`key` is the config key that the node belongs to, or None among a learner's parameters."""
        self._document.lines.setdefault(place, self._line(node.start_mark))
        self._values += 1
        self._characters += len(node.value)
        if len(place) > MAX_DEPTH:
            self._fail(node.start_mark, _TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values and {MAX_CHARACTERS:,} characters"
            self._fail(node.start_mark, f"with aliases expanded, the config is past the limit of {limit}.")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _scalar(node.value, key)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, key, (*place, i)) for i, item in enumerate(node.value)]
        return self._mapping(node, None if key in _PARAMETERS else key, place)

    def _mapping(self, node: yaml.Node, key: str | None, place: Place) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        seen, inherited = set(), list[dict[str, Any]]()
        for name_node, value_node in node.value:
            if not isinstance(name := name_node.value, str):
                self._fail(name_node.start_mark, "a key must be a plain name.")
            self._characters += len(name)
            self._document.lines[*place, name] = self._line(name_node.start_mark)
            as_typed = key is None or key in _BY_COLUMN or name == "<<"
            normalized = name if as_typed else normalize_key(name)
            value = self._value(value_node, key if as_typed else normalized, (*place, name))
            if name == "<<" and all(isinstance(part, dict) for part in as_list(value)):
                inherited += as_list(value)
                continue
            if normalized in seen:
                fix = "Remove one; for several values, use a list or `sweep`."
                self._document.add_error((*place, name), f"duplicate key {name!r}. {fix}")
            seen.add(normalized)
            mapping[name] = value
        return dict(ChainMap(mapping, *inherited))

    def _line(self, mark: Any) -> int:
        return _COMMAND_LINE if self._root == OVERRIDES else mark.line + 1 if mark else 0

    def _fail(self, mark: Any, message: str) -> None:
        self._document.errors[self._line(mark), message] = None
        self._document.raise_errors()


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
