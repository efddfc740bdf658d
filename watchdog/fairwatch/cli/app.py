"""The command line's entry point."""

import os
import signal
import sys
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_group

from fairwatch import __version__
from fairwatch.cli.options import BAD_INPUT, INTERNAL_ERROR, with_flag_groups
from fairwatch.errors import FairwatchError, InternalError

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
# `--help` lists the commands from here, so that it imports none of them.
SUMMARIES = {
    "audit": "Audit saved transactions, or a range of slots, and exit.",
    "bets": "Audit a bet history from an off-chain casino.",
    "compare": "Name the rounds in which two reports differ. Exit 1 if any do.",
    "decode": "Print the events that a program emitted. Works with any Anchor IDL.",
    "demo": "Watch a simulated casino, and see its faults being caught.",
    "derive": "Show how one round or off-chain bet follows from its seeds.",
    "init": "Write a configuration from one of the casino's transactions.",
    "migrate": "Migrate the database of an earlier release, as `run` does.",
    "reaudit": "Judge the stored rounds again after a correction.",
    "report": "Report on a period: money, harm, what is ruled out, and a digest.",
    "run": "Follow the program, audit every round, and serve the results.",
    "try": "Try a game's description on saved transactions.",
    "verify": "Explain one round step by step.",
    "alerts": "Check where alerts go.",
    "findings": "Work through the store's findings.",
    "witness": "Put games whose true picks are known on the store's public record.",
}
# Any other command has the name of its module.
_PLACES = {"alerts": "run:alerts", "migrate": "reaudit:migrate", "try": "try_:try_description"}


class _LazyGroup(TyperGroup):
    """Lists every command, and imports only the one that is run."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        for name, summary in SUMMARIES.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in SUMMARIES:
            command = resolve_name("fairwatch.cli." + _PLACES.get(name, f"{name}:{name}"))
            parent = typer.Typer(rich_markup_mode=None)
            if isinstance(command, typer.Typer):
                parent.add_typer(command, name=name)
            else:
                parent.command(name)(with_flag_groups(command))
            self.add_command(get_group(parent).commands[name])
        return super().resolve_command(ctx, args)


# Rich's tracebacks would print local variables, RPC keys among them.
app = typer.Typer(
    cls=_LazyGroup,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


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


def _unwind(number: int, _frame: object) -> None:
    """End as Ctrl-C does, so that temporary files go. A second signal must not cut that short."""
    for ending in _ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> None:
    for number in _ENDING_SIGNALS:
        # `nohup` asks for one to be ignored.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)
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
        from fairwatch.casinos import blame_plugin

        if (explained := blame_plugin(error)) is None:
            raise
        print(f"fairwatch: {explained}", file=sys.stderr)
        sys.exit(BAD_INPUT)
