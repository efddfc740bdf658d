"""The command line's entry point."""

import os
import signal
import sys
from typing import Annotated

import typer

from fairwatch import __version__
from fairwatch.cli.commands import (
    alerts,
    audit,
    bets,
    decode,
    demo,
    derive,
    findings,
    init,
    reaudit,
    report,
    run,
    trying,
    verify,
)
from fairwatch.cli.options import BAD_INPUT, INTERNAL_ERROR
from fairwatch.errors import FairwatchError, InternalError

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)

# Rich's tracebacks would print local variables, RPC keys among them.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(audit.audit)
app.command()(bets.bets)
app.command()(report.compare)
app.command()(decode.decode)
app.command()(demo.demo)
app.command()(derive.derive)
app.command()(init.init)
app.command()(run.migrate)
app.command()(reaudit.reaudit)
app.command()(report.report)
app.command()(run.run)
app.command("try")(trying.try_description)
app.command()(verify.verify)
app.add_typer(alerts.alerts, name="alerts")
app.add_typer(findings.findings, name="findings")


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
    for each in _ENDING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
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
