"""What a config means: its datasets, and which algorithm runs on each with which settings."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from fsopt.algorithms.registry import ALGORITHMS, Algorithm, find_algorithm
from fsopt.config.document import COMMAND_LINE, Document
from fsopt.config.entries import first_line, read_entries, read_layer, restrict
from fsopt.config.layers import (
    Given,
    Layer,
    as_layer,
    fields,
    keys_of,
    only,
    refuse_unknown,
    validate,
    values,
    without,
)
from fsopt.data.source import Source
from fsopt.errors import InputError, suggestion
from fsopt.experiment import code
from fsopt.experiment.record import Protocol
from fsopt.scoring.settings import AnyCase, Names, OneOrMany, Settings

MAX_JOBS = 500_000
MAX_ENTRIES = 20_000  # algorithm entries, sweeps spelt out, times datasets


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Run(_Keys):
    """The keys of the run as a whole."""

    name: str = Field("run", min_length=1, max_length=200)
    seed: int = Field(0, ge=0, lt=2**32)
    tables: Annotated[tuple[Annotated[str, AnyCase], ...], OneOrMany] = ()
    published: Annotated[str | None, AnyCase] = None
    baseline: str | None = None


class Folds(_Keys):
    """A dataset's outer folds."""

    folds: int = Field(10, ge=2)
    repeats: int = Field(1, ge=1, le=1000)
    splits: Path | None = None


class _Protocols(_Keys):
    protocol: Annotated[tuple[Annotated[Protocol, AnyCase], ...], OneOrMany] = Field(
        ("nested",), min_length=1
    )


class _Naming(_Keys):
    """The keys of an algorithm entry that are not the algorithm's settings."""

    name: str
    label: str | None = None
    title: str | None = None
    dataset: Names = ()
    sweep: dict[str, Annotated[list[Any], OneOrMany, Field(min_length=1)]] = {}


@dataclass(frozen=True)
class DatasetEntry:
    """A dataset entry."""

    source: Source
    folds: Folds
    layer: Layer  # every key that applies to it
    line: int


@dataclass(frozen=True)
class Method:
    """One algorithm entry on one dataset under one protocol."""

    dataset: str
    label: str
    title: str
    name: str  # in the registry, or an import path
    algorithm: Algorithm
    protocol: Protocol
    settings: Settings
    given: dict[str, Any]  # the settings that the config sets
    swept: dict[str, Any]
    layer: Layer
    line: int


@dataclass(frozen=True)
class Config:
    """A config's valid parts. The errors of the others are in its Document."""

    run: Run
    tables: dict[str, DatasetEntry]  # by label
    methods: list[Method]
    resolved: dict[str, Any]  # an equal config that needs no overrides and no working folder


_OWN = ("name", "path", "label")  # keys of a Source that only its own entry can set
_READING = [key for key in keys_of(Source) if key not in _OWN]
_PER_DATASET = [*keys_of(Folds), "protocol", *_READING]
_TOP = ["algorithm", "dataset", *keys_of(Run), *_PER_DATASET]
_COMMON = [
    key for key in _TOP if key not in ("algorithm", "dataset", "name", "protocol")
]  # to all algorithms


def interpret(
    document: Document, tables: Collection[str] | None = None, published: Collection[str] | None = None
) -> Config:
    """Check a config against the registry and, if given, the valid names of `tables` and `published`."""
    code.look_in(document.folder)
    if document.overrides:
        code.look_in(Path.cwd())
    top, overrides = (
        read_layer(document, document.values, 0),
        read_layer(document, document.overrides, COMMAND_LINE),
    )
    datasets = read_entries(document, "dataset", top, overrides)
    entries = read_entries(document, "algorithm", top, overrides, spared=_COMMON)
    listed = len(entries)
    if "dataset" in overrides:
        entries = [entry for entry in entries if restrict(entry, datasets)]
    algorithms = [_algorithm(document, entry) for entry in entries]
    taken = [key for algorithm in algorithms if algorithm for key in keys_of(algorithm.settings)]
    narrowed = len(entries) < listed or "algorithm" in overrides
    if narrowed or None in algorithms or not algorithms:
        # Keys meant for an algorithm that was left out or misspelt are no mistakes of their own.
        spare = {key for algorithm in ALGORITHMS.values() for key in keys_of(algorithm.settings)} - {*taken}
        top, datasets = without(top, spare), [without(entry, spare) for entry in datasets]
    problem = "no listed algorithm takes the key {}."
    refuse_unknown(document, top | overrides, dict.fromkeys([*_TOP, *taken]), problem)
    for entry in datasets:
        refuse_unknown(document, entry, dict.fromkeys([*_OWN, *_PER_DATASET, *taken]), problem)

    stem = {"name": Given(document.path.stem, 0)} if document.path else {}
    top = without(stem | top | overrides, ("algorithm", "dataset"))
    run = validate(document, Run, top, 0) or Run()
    for key, valid in (("tables", tables), ("published", published)):
        for name, line in top[key].items() if key in top and valid is not None else ():
            if name is not None and valid is not None and str(name).lower() not in valid:
                document.complain(line, f"{key}: unknown name {name!r}. {suggestion(str(name), valid)}")

    shared = without(top, keys_of(Run))
    found = _tables(document, datasets, shared)
    known = [(entry, algorithm) for entry, algorithm in zip(entries, algorithms, strict=True) if algorithm]
    methods = _methods(document, known, found, shared, complete=len(found) == len(datasets))
    labels = dict.fromkeys(method.label for method in methods)
    if run.baseline is not None and run.baseline not in labels:
        if narrowed and "baseline" not in overrides:
            run, top = run.model_copy(update={"baseline": None}), without(top, ["baseline"])
        elif labels:
            message = (
                f"baseline: no algorithm is called {run.baseline!r}. {suggestion(str(run.baseline), labels)}"
            )
            document.complain(top["baseline"].line, message)
    resolved = values(top) | {"dataset": [*map(values, datasets)], "algorithm": [*map(values, entries)]}
    return Config(run, found, methods, json.loads(json.dumps(resolved, default=str)))


def _algorithm(document: Document, entry: Layer) -> Algorithm | None:
    if "name" not in entry:
        document.complain(
            first_line(entry), "an algorithm entry needs `name`, as in {name: pso_svm, wa: 0.9}."
        )
        return None
    name, line = entry["name"]
    try:
        return find_algorithm(str(name))
    except InputError as error:
        document.complain(line, str(error))
    except Exception as error:  # raised by the user's own module as it is imported
        document.complain(line, f"cannot import algorithm {name!r}: {code.cause(error)}")
    return None


def _tables(document: Document, datasets: list[Layer], shared: Layer) -> dict[str, DatasetEntry]:
    tables: dict[str, DatasetEntry] = {}
    for entry in datasets:
        layer, line = without(shared, _OWN) | entry, first_line(entry)
        source, folds = validate(document, Source, layer, line), validate(document, Folds, layer, line)
        if source and source.title in tables:
            document.complain(line, f"two datasets are called {source.title!r}. Give one a `label`.")
        elif source:
            tables[source.title] = DatasetEntry(source, folds or Folds(), without(layer, _OWN), line)
    return tables


def _methods(
    document: Document,
    entries: list[tuple[Layer, Algorithm]],
    tables: dict[str, DatasetEntry],
    shared: Layer,
    complete: bool,
) -> list[Method]:
    """Each entry on each of its datasets. `complete` is whether every dataset entry was valid."""
    methods: dict[tuple[str, str, str], Method] = {}
    labels, count = {label.lower(): label for label in tables}, 0
    for entry, algorithm in entries:
        line, keys = first_line(entry), list(keys_of(algorithm.settings))
        problem = f"algorithm {entry['name'].value} takes no key {{}}."
        for key, given in only(without(entry, keys), _COMMON).items():
            document.complain(given.line, f"{key} is the same for all algorithms: set it at the top level.")
        refuse_unknown(document, without(entry, _COMMON), [*keys_of(_Naming), "protocol", *keys], problem)
        if not (naming := validate(document, _Naming, entry, line)):
            continue
        for name in naming.dataset:
            if name.lower() not in labels and complete:
                message = f"dataset: {name!r} is not among the config's datasets. {suggestion(name, tables)}"
                document.complain(entry["dataset"].line, message)
        if naming.sweep:
            refuse_unknown(document, as_layer(document, *entry["sweep"]), keys, problem)
        wanted = {labels.get(name.lower()) for name in naming.dataset} or tables
        layers = {label: table.layer for label, table in tables.items() if label in wanted} or {"": shared}
        count += len(layers) * prod(map(len, naming.sweep.values()))
        if count > MAX_ENTRIES:
            limit = f"the limit of {MAX_ENTRIES:,} pairs of algorithm entry and dataset"
            document.complain(line, f"the config is past {limit}. Shorten its sweeps, or split it.")
            document.raise_errors()
        for dataset, layer in layers.items():
            for method in _swept(document, naming, algorithm, dataset, without(layer, _COMMON) | entry, line):
                if methods.setdefault((dataset, method.label, method.protocol), method) is not method:
                    document.complain(
                        line, f"two algorithms are called {method.label!r}. Give one a `label`."
                    )
    order = {label: i for i, label in enumerate(tables)}
    return sorted((m for m in methods.values() if m.dataset in order), key=lambda m: order[m.dataset])


def _swept(
    document: Document, naming: _Naming, algorithm: Algorithm, dataset: str, layer: Layer, line: int
) -> Iterator[Method]:
    """An entry's methods on one dataset: one for each protocol and combination of swept values."""
    name = next((key for key, known in ALGORITHMS.items() if known is algorithm), naming.name)
    label = naming.label or (name if name in ALGORITHMS else algorithm.title)
    title = naming.title or (algorithm.title if label == name else label)
    protocols = validate(document, _Protocols, layer, line) or _Protocols()
    for combination in product(*naming.sweep.values()):
        swept = dict(zip(naming.sweep, combination, strict=True))
        whole = layer | {key: Given(value, layer["sweep"].line) for key, value in swept.items()}
        try:
            settings = validate(document, algorithm.settings, whole, line)
        except Exception as error:  # raised by the user's own estimator or settings
            document.complain(line, f"{label}: {code.cause(error)}")
            return
        suffix = "".join(f" {key}={_as_text(value)}" for key, value in swept.items())
        names, given = (dataset, label + suffix, title + suffix, name), fields(algorithm.settings, whole)
        for protocol in dict.fromkeys(protocols.protocol) if settings else ():
            assert settings is not None
            yield Method(*names, algorithm, protocol, settings, given, swept, whole, line)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
