"""The `fsopt` command. Commands import what they need when they run, so that `--help` is instant."""

import pkgutil
from typing import Any

import click

from fsopt import __version__
from fsopt.errors import InputError

_COMMANDS = {
    "select": "select:select",
    "apply": "select:apply",
    "diff": "select:diff",
    "init": "init:init",
    "run": "run:run",
    "report": "report:report",
    "check": "report:check",
    "datasets": "datasets:datasets",
    "algorithms": "algorithms:algorithms",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"fsopt.cli.{_COMMANDS[cmd_name]}") if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (InputError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="fsopt")
def main() -> None:
    """Fast, honest feature selection."""
