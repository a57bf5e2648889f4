"""`fsopt algorithms`."""

import json
from pathlib import Path
from typing import Any

import click

from fsopt.errors import InputError


@click.command()
@click.argument("name", required=False)
def algorithms(name: str | None) -> None:
    """List the algorithms, or the settings of one with their defaults."""
    from fsopt.algorithms.registry import ALGORITHMS, BRIDGES, find_algorithm
    from fsopt.experiment.code import add_import_path
    from fsopt.report.tables.formats import grid
    from fsopt.scoring.settings import Settings

    if name is None:
        listed = [(key, candidate.kind, candidate.summary) for key, candidate in ALGORITHMS.items()]
        for lib in BRIDGES:
            listed.append((f"{lib}:NAME", "search", f"An optimiser of the library {lib}; see below."))
        click.echo(grid(["Name", "Kind", "What it is"], listed, texts=3))
        for library in BRIDGES:
            click.echo("\n" + click.wrap_text(_list_optimisers(library), 100))
        click.echo("\n`fsopt algorithms NAME` shows the settings of one.")
        return
    add_import_path(Path.cwd())
    algorithm = find_algorithm(name)
    click.echo(click.wrap_text(f"{algorithm.title}: {algorithm.summary}", 100))
    rows = {key: (key, *_describe(algorithm.settings, key)) for key in algorithm.settings.model_fields}
    specific = [row for key, row in rows.items() if key not in Settings.model_fields]
    common = [rows[key] for key in Settings.model_fields]
    for heading, part in (("Settings of this algorithm", specific), ("Settings of every algorithm", common)):
        if part:
            click.echo(f"\n{heading}\n")
            click.echo(grid(["Key", "Default", "What it is"], part, texts=3))


def _list_optimisers(library: str) -> str:
    """List a library's optimisers with their aliases, or say how to install it."""
    from fsopt.algorithms.bridges.bridge import optimisers

    try:
        known = optimisers(library)
    except InputError as error:
        return str(error)
    names = ("=".join(name for name in known if known[name] is cls) for cls in dict.fromkeys(known.values()))
    return f"{library}: {', '.join(names)}"


def _describe(settings: Any, key: str) -> tuple[str, str]:
    """A setting's default in config syntax, and its description, which may come from a base class."""
    from pydantic_core import to_jsonable_python

    field = settings.model_fields[key]
    inherited = (getattr(parent, "model_fields", {}).get(key) for parent in settings.__mro__)
    description = next((base.description for base in inherited if base and base.description), "")
    if field.is_required():
        return "(required)", description
    default = field.get_default(call_default_factory=True)
    default = to_jsonable_python(default, exclude_none=True, fallback=repr)
    if isinstance(default, dict) and "params" in default:  # a learner
        params = default.pop("params")
        default = default | params if params else default.get("name", default)
    return "unset" if default in (None, []) else json.dumps(default).replace('"', ""), description
