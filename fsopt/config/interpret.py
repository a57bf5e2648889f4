"""Validates a config and expands it into datasets and the methods to run on each."""

import json
from collections.abc import Collection, Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from fsopt import folders
from fsopt.algorithms.registry import ALGORITHMS, Algorithm, find_algorithm
from fsopt.config.document import OVERRIDES, Document, Place
from fsopt.config.entries import first_place, read_entries, read_layer, restrict
from fsopt.config.layers import (
    IDENTITY_KEYS,
    READING_KEYS,
    Layer,
    Located,
    as_layer,
    fields,
    keys_of,
    only,
    place_of_key,
    report_unknown,
    validate,
    values,
    without,
)
from fsopt.data.source import Source
from fsopt.errors import InputError, suggestion
from fsopt.experiment import code
from fsopt.experiment.definition import DatasetEntry, Design, Experiment, Keys, Method, Options
from fsopt.experiment.job import to_jsonable
from fsopt.experiment.plan import Plan, PlanError, make_plan
from fsopt.experiment.record import Protocol
from fsopt.scoring.settings import AnyCase, Names, OneOrMany

MAX_ENTRIES = 20_000  # algorithm entries, with sweeps expanded, times datasets
_Protocol = Annotated[Protocol, AnyCase]
# For error messages, where each dataset or method is defined: every key that applies to it, and its place.
_Places = dict[str | Method, tuple[Layer, Place]]


class _Protocols(Keys):
    protocol: Annotated[tuple[_Protocol, ...], OneOrMany] = Field(("nested",), min_length=1)


class _Naming(Keys):
    """The keys of an algorithm entry that are not the algorithm's settings."""

    name: Any  # a name, or the algorithm's function
    label: str | None = None
    title: str | None = None
    dataset: Names = ()
    sweep: dict[str, Annotated[list[Any], OneOrMany, Field(min_length=1)]] = Field(default_factory=dict)


_PER_DATASET = [*keys_of(Design), "protocol", *READING_KEYS]
_TOP = ["algorithm", "dataset", *keys_of(Options), *_PER_DATASET]
# The keys that are the same for all algorithms.
_COMMON = [key for key in _TOP if key not in ("algorithm", "dataset", "name", "protocol")]


def plan_config(document: Document, **choices: Collection[str]) -> Plan:
    """Build the config's plan, or raise one InputError that lists every error with its line.

    `choices` holds the valid values of the keys `tables` and `published`.
    """
    experiment, places = interpret(document, **choices)
    try:
        plan = make_plan(experiment)
    except PlanError as error:
        for fault in error.faults:
            document.add_error(place_of_key(fault.keys, *places[fault.place]), fault.message)
    if not (experiment.methods or document.errors):
        document.add_error((), "no algorithm entry runs on these datasets.")
    document.raise_errors()
    return plan


def interpret(document: Document, **choices: Collection[str]) -> tuple[Experiment, _Places]:
    """Return the valid part of the experiment and its locations. Errors are added to `document`."""
    code.add_import_path(document.folder)
    if document.overrides:
        code.add_import_path(Path.cwd())
    top = read_layer(document, document.values, ())
    overrides = read_layer(document, document.overrides, OVERRIDES)
    datasets = read_entries(document, "dataset", top, overrides)
    entries = read_entries(document, "algorithm", top, overrides, exempt=_COMMON)
    listed = len(entries)
    if "dataset" in overrides:
        entries = [entry for entry in entries if restrict(entry, datasets)]
    algorithms = [_find_algorithm(document, entry) for entry in entries]
    accepted = [key for algorithm in algorithms if algorithm for key in keys_of(algorithm.settings)]
    filtered = len(entries) < listed or "algorithm" in overrides
    if filtered or None in algorithms or not algorithms:
        # Do not report keys that belong to an algorithm that was filtered out or misspelt.
        unused = {key for one in ALGORITHMS.values() for key in keys_of(one.settings) if key not in accepted}
        top, datasets = without(top, unused), [without(entry, unused) for entry in datasets]
    template = "no listed algorithm takes the key {}."
    report_unknown(document, top | overrides, dict.fromkeys([*_TOP, *accepted]), template)
    for entry in datasets:
        report_unknown(document, entry, dict.fromkeys([*IDENTITY_KEYS, *_PER_DATASET, *accepted]), template)

    stem = {"name": Located(document.path.stem, ())} if document.path else {}
    top = without(stem | top | overrides, ("algorithm", "dataset"))
    options = validate(document, Options, top, ()) or Options()
    for key, given in only(top, choices).items():
        hint = " For your own numbers, give the path of a .toml file." if key == "published" else ""
        for name, place in given.items():
            if not (name is None or folders.is_path_setting(key, name) or str(name).lower() in choices[key]):
                message = f"{key}: unknown name {name!r}. {suggestion(str(name), choices[key])}{hint}"
                document.add_error(place, message)

    shared, places = without(top, keys_of(Options)), _Places()
    by_label = _read_datasets(document, datasets, shared, places)
    known = [(entry, algorithm) for entry, algorithm in zip(entries, algorithms, strict=True) if algorithm]
    layers = {label: places[label][0] for label in by_label}
    methods = _read_methods(document, known, layers, shared, places, complete=len(by_label) == len(datasets))
    labels = dict.fromkeys(method.label for method in methods)
    if options.baseline is not None and options.baseline not in labels:
        if filtered and "baseline" not in overrides:
            options, top = options.model_copy(update={"baseline": None}), without(top, ["baseline"])
        elif labels:
            hint = suggestion(str(options.baseline), labels)
            message = f"baseline: no algorithm is called {options.baseline!r}. {hint}"
            document.add_error(top["baseline"].place, message)
    config = folders.with_display_paths(values(top))
    config["dataset"] = [folders.with_display_paths(values(entry)) for entry in datasets]
    config["algorithm"] = [values(entry) for entry in entries]
    return Experiment(options, by_label, methods, to_jsonable(config)), places


def _find_algorithm(document: Document, entry: Layer) -> Algorithm | None:
    if "name" not in entry:
        message = "an algorithm entry needs `name`, as in {name: pso_svm, wa: 0.9}."
        document.add_error(first_place(entry), message)
        return None
    name, place = entry["name"]
    try:
        return find_algorithm(name)
    except InputError as error:
        document.add_error(place, str(error))
    except Exception as error:  # a plug-in module may raise anything on import
        document.add_error(place, f"cannot import algorithm {name!r}: {code.describe_error(error)}")
    return None


def _read_datasets(
    document: Document, entries: list[Layer], shared: Layer, places: _Places
) -> dict[str, DatasetEntry]:
    """The valid dataset entries, by label. Adds their locations to `places`."""
    datasets: dict[str, DatasetEntry] = {}
    for entry in entries:
        layer, place = without(shared, IDENTITY_KEYS) | entry, first_place(entry)
        source, design = validate(document, Source, layer, place), validate(document, Design, layer, place)
        if source and source.title in datasets:
            document.add_error(place, f"two datasets are called {source.title!r}. Give one a `label`.")
        elif source:
            datasets[source.title] = DatasetEntry(source, design or Design())
            places[source.title] = without(layer, IDENTITY_KEYS), place
    return datasets


def _read_methods(
    document: Document,
    entries: list[tuple[Layer, Algorithm]],
    tables: dict[str, Layer],
    shared: Layer,
    places: _Places,
    complete: bool,
) -> list[Method]:
    """Pair entries with their datasets and add to `places`. `complete` means that no dataset was invalid."""
    methods: dict[tuple[str, str, str], Method] = {}
    labels, count = {label.lower(): label for label in tables}, 0
    for entry, algorithm in entries:
        place, keys = first_place(entry), list(keys_of(algorithm.settings))
        template = f"algorithm {entry['name'].value} takes no key {{}}."
        for key, given in only(without(entry, keys), _COMMON).items():
            document.add_error(given.place, f"{key} is the same for all algorithms: set it at the top level.")
        report_unknown(document, without(entry, _COMMON), [*keys_of(_Naming), "protocol", *keys], template)
        if not (naming := validate(document, _Naming, entry, place)):
            continue
        for name in naming.dataset:
            if name.lower() not in labels and complete:
                message = f"dataset: {name!r} is not among the config's datasets. {suggestion(name, tables)}"
                document.add_error(entry["dataset"].place, message)
        if naming.sweep:
            report_unknown(document, as_layer(*entry["sweep"]), keys, template)
        wanted = {labels.get(name.lower()) for name in naming.dataset} or tables
        layers = {label: layer for label, layer in tables.items() if label in wanted} or {"": shared}
        count += len(layers) * prod(map(len, naming.sweep.values()))
        if count > MAX_ENTRIES:
            limit = f"the limit of {MAX_ENTRIES:,} pairs of algorithm entry and dataset"
            document.add_error(place, f"the config is past {limit}. Shorten its sweeps, or split it.")
            document.raise_errors()
        for dataset, layer in layers.items():
            inherited = without(layer, _COMMON) | entry
            for method, merged in _expand_sweep(document, naming, algorithm, dataset, inherited, place):
                places[method] = merged, place
                if methods.setdefault(method.entry, method) is not method:
                    message = f"two algorithms are called {method.label!r}. Give one a `label`."
                    document.add_error(place, message)
    order = {label: i for i, label in enumerate(tables)}
    return sorted((m for m in methods.values() if m.dataset in order), key=lambda m: order[m.dataset])


def _expand_sweep(
    document: Document, naming: _Naming, algorithm: Algorithm, dataset: str, layer: Layer, place: Place
) -> Iterator[tuple[Method, Layer]]:
    """An entry's methods on one dataset: one for each protocol and combination of swept values."""
    label = naming.label or algorithm.label
    title = naming.title or (algorithm.title if label == algorithm.label else label)
    protocols = validate(document, _Protocols, layer, place) or _Protocols()
    for combination in product(*naming.sweep.values()):
        swept = dict(zip(naming.sweep, combination, strict=True))
        merged = layer | {key: Located(value, layer["sweep"].place) for key, value in swept.items()}
        try:
            settings = validate(document, algorithm.settings, merged, place)
        except Exception as error:  # from an external estimator or a plug-in's settings
            document.add_error(place, f"{label}: {code.describe_error(error)}")
            return
        suffix = "".join(f" {key}={_as_text(value)}" for key, value in swept.items())
        given = fields(algorithm.settings, merged)
        for protocol in dict.fromkeys(protocols.protocol) if settings else ():
            yield Method(dataset, label + suffix, title + suffix, algorithm, protocol, given, swept), merged


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
