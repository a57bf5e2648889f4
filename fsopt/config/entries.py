"""Reads a config's algorithm and dataset entries as layers of keys, and applies the overrides."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from fsopt import folders
from fsopt.config.document import OVERRIDES, Document, Place
from fsopt.config.layers import Layer, Located, as_layer, values, without
from fsopt.data.source import name_or_path


def read_layer(document: Document, mapping: dict[str, Any], parent: Place) -> Layer:
    """Convert a mapping to a layer, making paths absolute."""
    layer = as_layer(mapping, parent)
    for key, (value, place) in layer.items():
        if folders.is_path_setting(key, value):
            folder = Path.cwd() if place[:1] == OVERRIDES else document.folder
            path = Path(str(value).replace("\\", "/"))
            layer[key] = Located(str(path.expanduser() if path.parts[:1] == ("~",) else folder / path), place)
    return layer


def read_entries(
    document: Document, kind: str, top: Layer, overrides: Layer, exempt: Collection[str] = ()
) -> list[Layer]:
    """The entries under `algorithm` or `dataset`. Overridden keys are removed, except those in `exempt`."""
    entries = _expand_entries(document, kind, top[kind]) if kind in top else []
    if kind in overrides:
        # An override that is only a name selects the config's entries of that name, with their settings.
        wanted, listed, entries = _expand_entries(document, kind, overrides[kind]), entries, []
        for entry in wanted:
            entries += [e for e in listed if len(entry) == 1 and _label(e) == _label(entry)] or [entry]
    elif kind not in top:
        example = "pso_svm" if kind == "algorithm" else "sonar"
        document.add_error((), f"the key {kind!r} is missing. Add a line such as `{kind}: {example}`.")
    overridden = without(overrides, ["name", "dataset", *exempt])
    for entry in entries:
        if "sweep" in entry and isinstance(entry["sweep"].value, dict):
            swept = without(as_layer(*entry["sweep"]), overridden)
            entry["sweep"] = Located(values(swept), entry["sweep"].place)
    return [without(entry, overridden) for entry in entries]


def _expand_entries(document: Document, kind: str, listed: Located) -> list[Layer]:
    """Convert each entry to a layer. A bare name or path is short for a mapping with that one key."""
    entries = []
    for value, place in listed.items() or [listed]:
        if isinstance(value, str | Path) and kind == "dataset":
            value = name_or_path(value)
        elif isinstance(value, str) or callable(value):
            value = {"name": value}
        if isinstance(value, dict) and value:
            entries.append(read_layer(document, value, place))
        elif hasattr(value, "shape"):
            document.add_error(place, f"{kind}: save the table and give its path, or use `fsopt.select`.")
        else:
            got = "nothing" if value in (None, [], {}) else repr(value)[:50]
            document.add_error(place, f"{kind}: expected a name or a mapping with `name`; got {got}.")
    return entries


def first_place(entry: Layer) -> Place:
    return next((given.place for given in entry.values()), ())


def _label(entry: Layer) -> str:
    """The lower-case label of an entry that has not been validated yet."""
    given = values(entry)
    return str(given.get("label") or given.get("name") or Path(str(given.get("path"))).stem).lower()


def restrict(entry: Layer, datasets: list[Layer]) -> bool:
    """Restrict an algorithm entry's `dataset` list to these datasets, in place. False if none remain."""
    if "dataset" not in entry:
        return True
    labels = {_label(dataset) for dataset in datasets}
    kept = [name for name, _ in entry["dataset"].items() if str(name).lower() in labels]
    entry["dataset"] = Located(kept, entry["dataset"].place)
    return bool(kept)
