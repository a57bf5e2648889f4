"""`fsopt datasets`: list, inspect and download data sets."""

import json
from typing import TYPE_CHECKING, Any

import click

from fsopt.errors import InputError, suggestion

if TYPE_CHECKING:
    from fsopt.data.source import Source


@click.group()
def datasets() -> None:
    """List, inspect and download data sets."""


@datasets.command(name="list")
def list_sets() -> None:
    """List the bundled sets, and those already downloaded."""
    from tabulate import tabulate

    from fsopt.data.catalog import BUNDLED
    from fsopt.data.download import downloaded, downloads

    rows = [(name, about.rows, about.features, about.classes) for name, about in BUNDLED.items()]
    click.echo(tabulate(rows, headers=("name", "rows", "features", "classes")))
    if cached := downloaded():
        click.echo(f"\nDownloaded to {downloads()}:")
        click.echo(tabulate(cached.items(), tablefmt="plain", disable_numparse=True))


@datasets.command()
@click.argument("source")
@click.option("--target", metavar="COLUMN", help="The column to predict, by name or number.")
@click.option("--set", "settings", metavar="KEY=VALUE", multiple=True, help="A dataset setting: sheet=2.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(source: str, target: str | None, settings: tuple[str, ...], as_json: bool) -> None:
    """Say how SOURCE is read: a file, a bundled set, uci:ID or openml:ID."""
    from fsopt.data.source import load
    from fsopt.data.summary import describe, facts

    dataset = load(_source(source, _parsed(settings) | ({} if target is None else {"target": target})))
    click.echo(json.dumps(facts(dataset), indent=2) if as_json else "\n".join(describe(dataset)))


@datasets.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def fetch(names: tuple[str, ...]) -> None:
    """Download uci:ID or openml:ID sets, so that they work offline."""
    from fsopt.data import download
    from fsopt.data.catalog import BUNDLED

    for name in [str(_source({"name": name}, {}).name) for name in names]:
        click.echo(f"{name}: {'bundled with fsopt' if name in BUNDLED else download.fetch(name)}")


def _parsed(settings: tuple[str, ...]) -> dict[str, Any]:
    import yaml

    parsed = {}
    for setting in settings:
        key, _, value = setting.partition("=")
        parsed[key] = yaml.load(value, yaml.BaseLoader) if value.startswith("[") else value
    return parsed


def _source(origin: object, settings: dict[str, Any]) -> "Source":
    from pydantic import ValidationError

    from fsopt.data.source import Source

    if unknown := [key for key in settings if key not in Source.model_fields]:
        raise InputError(f"There is no setting {unknown[0]!r}. {suggestion(unknown[0], Source.model_fields)}")
    try:
        return Source.model_validate(Source.model_validate(origin).model_dump() | settings)
    except ValidationError as error:
        first = error.errors()[0]
        key = "".join(f"{key}: " for key in first["loc"][:1])
        raise InputError(key + first["msg"].removeprefix("Value error, ")) from None
