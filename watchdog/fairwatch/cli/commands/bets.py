from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch.cli import options


def bets(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="Stake archives, Duel captures, or flat records in JSON, JSON Lines or CSV.",
        ),
    ],
    seeds: Annotated[
        list[Path] | None,
        Option("--seeds", metavar="FILE", help="Revealed server seeds, one a line; repeatable."),
    ] = None,
    scheme: Annotated[
        str | None,
        Option("--scheme", metavar="NAME", help="The scheme of flat records that name none."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Audit a bet history from an off-chain casino."""
    from fairwatch.bets import audit_files
    from fairwatch.cli.bets_report import exit_status, print_report, showing_progress

    with showing_progress() as progress:
        report = audit_files(files, seed_files=seeds or (), scheme=scheme, progress=progress)
    print_report(report, as_json=as_json)
    raise Exit(exit_status(report))
