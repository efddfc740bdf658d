from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch.cli import options


def try_description(
    description: Annotated[
        str, Argument(metavar="DESCRIPTION", help="A TOML file, or the name of a shipped one.")
    ],
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Saved transactions, in any order.")
    ] = None,
    program: options.Program = None,
    round_id: Annotated[
        str | None,
        Option("--round", metavar="ID", help="Show this round's steps. Default: a few examples."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Try a game's description on saved transactions.

    Shows each step of some rounds, and how often each rule held. With no files, it only looks for
    mistakes in the description.
    """
    from fairwatch.cli.trying import try_on_files
    from fairwatch.config import load_casino, load_settings

    casino = load_casino(load_settings(description=description, program=program))
    raise Exit(try_on_files(casino, files or [], round_id, as_json=as_json))
