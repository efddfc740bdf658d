"""The command line's entry point."""

import os
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

from fairwatch import __version__
from fairwatch.cli import commands
from fairwatch.cli.options import BAD_INPUT, INTERNAL_ERROR
from fairwatch.errors import FairwatchError, InternalError

# Rich's tracebacks would print local variables, RPC keys among them.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# Each module under `commands` defines a function, or a group of commands, of its own name.
for _module in iter_modules(commands.__path__):
    _command = getattr(import_module(f"{commands.__name__}.{_module.name}"), _module.name)
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_module.name)
    else:
        app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fairwatch {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """A watchdog for provably-fair casinos on Solana.

    Exit status: 0 checked and clean, 1 a warning or critical finding, 2 bad usage, configuration
    or input, 3 nothing could be checked.
    """


def main() -> None:
    try:
        app(prog_name="fairwatch")
    except FairwatchError as error:
        print(f"fairwatch: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except InternalError:
        sys.exit(INTERNAL_ERROR)
    except BrokenPipeError:
        # The reader has gone, as with `| head`. This keeps Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        from fairwatch.audit.games import blame_plugin

        if (explained := blame_plugin(error)) is None:
            raise
        print(f"fairwatch: {explained}", file=sys.stderr)
        sys.exit(BAD_INPUT)
