"""`fsopt datasets`: list, inspect and download data sets."""

import json

import click

from fsopt.cli import with_target


@click.group()
def datasets() -> None:
    """List, inspect and download data sets."""


@datasets.command(name="list")
def list_sets() -> None:
    """List the bundled sets, and those already downloaded."""
    from fsopt.data.catalog import BUNDLED
    from fsopt.data.download import download_folder, downloaded_titles
    from fsopt.report.tables.formats import grid

    rows = [(name, about.rows, about.features, about.classes) for name, about in BUNDLED.items()]
    click.echo(grid(["name", "rows", "features", "classes"], rows))
    if cached := downloaded_titles():
        click.echo(f"\nDownloaded to {download_folder()}:")
        click.echo(grid(["name", "title"], cached.items(), texts=2))


@datasets.command()
@click.argument("source")
@click.option("--target", metavar="COLUMN", multiple=True, help="The column to predict, by name or number.")
@click.option("--set", "settings", metavar="KEY=VALUE", multiple=True, help="A dataset setting: sheet=2.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(source: str, target: tuple[str, ...], settings: tuple[str, ...], as_json: bool) -> None:
    """Show how SOURCE is read. It is a file, a bundled set, uci:ID or openml:ID."""
    from fsopt.config.document import parse_overrides
    from fsopt.config.layers import parse_keys
    from fsopt.data.source import Source, load, name_or_path
    from fsopt.data.summary import dataset_summary, describe

    given = name_or_path(source) | with_target(parse_overrides(settings), target)
    dataset = load(parse_keys(Source, given))
    click.echo(json.dumps(dataset_summary(dataset), indent=2) if as_json else "\n".join(describe(dataset)))


@datasets.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def fetch(names: tuple[str, ...]) -> None:
    """Download uci:ID or openml:ID sets, so that they work offline."""
    from fsopt.config.layers import parse_keys
    from fsopt.data import download
    from fsopt.data.catalog import BUNDLED
    from fsopt.data.source import Source

    for name in [str(parse_keys(Source, {"name": name}).name) for name in names]:
        click.echo(f"{name}: {'bundled with fsopt' if name in BUNDLED else download.fetch(name)}")
