"""The `fsopt` command. Commands import what they need when they run, so that `--help` is instant."""

import io
import os
import pkgutil
import re
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, TextIO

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
_INTERRUPTED = 130  # the shell's exit code for Ctrl-C

# Control characters other than tab and newline, and the Unicode marks that override text direction.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(1), metavar="N", help="Worker processes.  [default: all cores]"
)
cluster_option = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")


class _Printable:
    """An output stream that escapes control characters, so a table's text cannot control the terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        if isinstance(stream, io.TextIOWrapper):
            # Windows encodes redirected output in a legacy code page, which cannot represent most scripts.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="replace")

    def write(self, text: str) -> int:
        self._stream.write(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":  # click would write to it and bypass the escaping
            raise AttributeError(name)
        return getattr(self._stream, name)


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        with redirect_stdout(_Printable(sys.stdout)), redirect_stderr(_Printable(sys.stderr)):
            return super().main(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"fsopt.cli.{_COMMANDS[cmd_name]}") if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits quietly
        except (InputError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            resumes = ctx.invoked_subcommand in ("run", "select")
            advice = " Finished jobs are kept: run the same command again to resume."
            click.echo("Stopped." + advice * resumes, err=True)
            ctx.exit(_INTERRUPTED)


def with_target(keys: dict[str, Any], targets: tuple[str, ...]) -> dict[str, Any]:
    """Merge `--target` into the `--set` keys. Several targets are passed on, to be refused by name."""
    if not targets:
        return keys
    named = list(dict.fromkeys([*targets, str(keys.get("target", targets[0]))]))
    return keys | {"target": named if len(named) > 1 else named[0]}


def shell_quote(path: str, windows: bool = os.name == "nt") -> str:
    """Quote a path for the user's shell, making sure that it cannot be mistaken for an option."""
    path = f".{os.sep}{path}" if path.startswith("-") else path
    if not windows:
        return shlex.quote(path)
    if re.fullmatch(r"[\w./\\:-]+", path):
        return path
    # Double quotes work in cmd and PowerShell, but PowerShell expands $ and ` in them, and cmd %NAME%.
    return "'{}'".format(path.replace("'", "''")) if re.search(r"[$`]|%.*%", path) else f'"{path}"'


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="fsopt")
def main() -> None:
    """Fast, honest feature selection."""
