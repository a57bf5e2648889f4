"""Reads a YAML config into plain values that carry their line numbers, and collects its errors."""

import json
import re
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

COMMAND_LINE = -1  # the line number of a value from --set; 0 means that there is no line

# The values of these keys are names, so `007`, `1e5` and `true` stay strings.
_NAMES = {"name", "label", "title", "path", "dataset", "datasets", "keep", "drop", "target", "positive"}
_NAMES |= {"ignore", "include", "categorical", "group", "time", "missing", "not_missing"}
_NAMES |= {"splits", "test", "weight", "baseline", "sheet", "bundles"}
_BY_COLUMN = {"costs", "bundles"}  # the keys nested in these are column or bundle names
_PARAMETERS = {"learner", "evaluate_with", "tune"}  # the keys nested in these are estimator parameters


class Section(dict[str, Any]):
    """A mapping with the line of each key."""

    lines: dict[str, int]


class Items(list[Any]):
    """A list with the line of each item."""

    lines: dict[int, int]


@dataclass
class Document:
    """A parsed config that is not yet validated. `Document({...})` makes one from plain values."""

    values: dict[str, Any]
    overrides: dict[str, Any] = field(default_factory=dict)  # from --set
    path: Path | None = None
    errors: dict[tuple[int, str], None] = field(default_factory=dict)  # an ordered set of (line, message)

    @property
    def folder(self) -> Path:
        """The folder that relative paths are resolved against."""
        return (self.path.parent if self.path else Path()).resolve()

    def add_error(self, line: int, message: str) -> None:
        self.errors[line, message] = None

    def raise_errors(self) -> None:
        errors = sorted(self.errors, key=lambda error: error[0])
        lines = [self._location(line) + text for line, text in errors]
        if len(lines) == 1:
            raise InputError(lines[0])
        if lines:
            shown = lines[:_ERRORS_SHOWN] + ["..."] * (len(lines) > _ERRORS_SHOWN)
            raise InputError("\n  ".join([f"{len(lines)} things need fixing.", *shown]))

    def _location(self, line: int) -> str:
        if line == COMMAND_LINE:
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
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8 or, if it is a table, "
            "give it to `fsopt select`."
        ) from None
    # YAML forbids tabs and no-break spaces between tokens, so replace them, except inside quotes.
    text = re.sub(r"(?m)^[^'\"\n]+", lambda match: match[0].expandtabs(2).replace("\xa0", " "), text)
    document.values = _Reader(text, document).read()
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
        values[key] = _Reader(text, document, COMMAND_LINE).read(key) if is_yaml else _scalar(text, key)
    document.raise_errors()
    return values


def normalize_key(key: str) -> str:
    """Normalise a key's case and separators: `Swarm-Size` becomes `swarm_size`."""
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def line_of(value: Any, steps: Iterable[Any], line: int) -> int:
    """The line of the nested item that the keys and indices in `steps` lead to, or of its nearest parent."""
    for step in steps:
        if step not in getattr(value, "lines", ()):
            break
        value, line = value[step], value.lines[step]
    return line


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


class _Reader(yaml.BaseLoader):
    """Converts YAML nodes to values, within the size limits. It never constructs objects from tags."""

    def __init__(self, text: str, document: Document, line: int = 0) -> None:
        self._text, self._document, self._fixed_line = text, document, line
        self._depth = self._values = self._characters = 0

    def read(self, key: str = "") -> Any:
        try:
            super().__init__(self._text)
            node = self.get_single_node()
            return node and self._value(node, key, 0)
        except yaml.MarkedYAMLError as error:
            mark = error.context_mark
            start = f" ({error.context} from line {mark.line + 1})" if mark else ""
            self._fail(error.problem_mark, f"not valid YAML: {error.problem}{start}.")
        except yaml.reader.ReaderError as error:
            self._fail(None, f"not valid YAML: {error.reason} (character {error.position + 1}).")

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        self._check_depth(self._depth, self.peek_event())
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def _value(self, node: yaml.Node, key: str | None, depth: int) -> Any:
        """`key` is the config key that the node belongs to, or None among a learner's parameters."""
        self._check_depth(depth, node)
        self._values += 1
        self._characters += len(node.value)
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values and {MAX_CHARACTERS:,} characters"
            self._fail(node.start_mark, f"with aliases expanded, the config is past the limit of {limit}.")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _scalar(node.value, key)
        if isinstance(node, yaml.SequenceNode):
            items = Items(self._value(item, key, depth + 1) for item in node.value)
            items.lines = {i: self._line(item.start_mark) for i, item in enumerate(node.value)}
            return items
        return self._section(node, None if key in _PARAMETERS else key, depth)

    def _section(self, node: yaml.Node, key: str | None, depth: int) -> Section:
        section, inherited = Section(), []
        section.lines = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, self._line(name_node.start_mark)
            if not isinstance(name, str):
                self._fail(name_node.start_mark, "a key must be a plain name.")
            self._characters += len(name)
            child_key = key if key is None or key in _BY_COLUMN or name == "<<" else normalize_key(name)
            value = self._value(value_node, child_key, depth + 1)
            if name == "<<" and all(isinstance(part, Section) for part in as_list(value)):
                inherited += as_list(value)
                continue
            if name in section:
                self._document.add_error(line, duplicate_key_message(name, section.lines[name]))
            section[name], section.lines[name] = value, line
        for part in inherited:
            for name in [name for name in part if name not in section]:
                section[name], section.lines[name] = part[name], part.lines[name]
        return section

    def _check_depth(self, depth: int, node: Any) -> None:
        if depth > MAX_DEPTH:
            self._fail(node.start_mark, f"the config is nested past the limit of {MAX_DEPTH} levels.")

    def _line(self, mark: Any) -> int:
        return self._fixed_line or (mark.line + 1 if mark else 0)

    def _fail(self, mark: Any, message: str) -> None:
        self._document.add_error(self._line(mark), message)
        self._document.raise_errors()


def duplicate_key_message(key: str, first_line: int) -> str:
    first = f" (first on line {first_line})" if first_line > 0 else ""
    return f"duplicate key {key!r}{first}. Remove one; for several values, use a list or `sweep`."


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
