from typing import Annotated

from typer import Argument, Option, Typer

from fairwatch.cli import options

findings = Typer(
    help="Work through the store's findings. What you write is public, and cannot be removed.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_IDS = "Findings' ids. The first few characters are enough."
_Ids = Annotated[list[str] | None, Argument(metavar="ID", help=_IDS, show_default=False)]


@findings.command("list")
def list_(
    ids: Annotated[
        list[str] | None, Argument(metavar="ID", help="Only these, with their history.")
    ] = None,
    unacknowledged: Annotated[
        bool, Option("--unacknowledged", help="Only those that await an acknowledgement.")
    ] = False,
    severity: Annotated[
        str | None, Option("--severity", metavar="NAME", help="critical, warning or info.")
    ] = None,
    check: Annotated[
        str | None, Option("--check", metavar="NAME", help="Such as board_mismatch.")
    ] = None,
    status: Annotated[
        str | None,
        Option(
            "--status",
            metavar="NAME",
            help="open, resolved, withdrawn or all. Default: open and resolved.",
        ),
    ] = None,
    limit: Annotated[
        int | None,
        Option("--limit", metavar="N", min=1, help="Default: 100, and all with --json."),
    ] = None,
    config: options.Config = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """List findings, newest first, with their ids and what has been done about them."""
    from fairwatch.cli.finding_list import finding_filter, list_findings
    from fairwatch.config import load_settings

    wanted = finding_filter(severity, check, status)
    settings = load_settings(config, db=db)
    list_findings(settings, ids, wanted, limit, unacknowledged=unacknowledged, as_json=as_json)


@findings.command()
def acknowledge(
    ids: _Ids = None,
    reason: options.Reason = None,
    by: options.By = None,
    check: Annotated[
        str | None,
        Option("--check", metavar="NAME", help="In place of ids: all that are open of this check."),
    ] = None,
    config: options.Config = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Record that findings have been dealt with, and why.

    Their Prometheus alerts end, and the next finding fires again. They stay public, and no status
    or verdict changes. --reason is required.
    """
    from fairwatch.cli.handling import remark_on
    from fairwatch.config import load_settings

    settings = load_settings(config, db=db)
    remark_on(settings, "acknowledged", ids or [], by, reason, check=check, as_json=as_json)


@findings.command()
def note(
    ids: _Ids = None,
    reason: options.Reason = None,
    by: options.By = None,
    config: options.Config = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Add a public note to findings. Their alerts go on.

    Give the text with --note, or in quotes after the ids.
    """
    from fairwatch.cli.handling import remark_on
    from fairwatch.config import load_settings

    remark_on(load_settings(config, db=db), "noted", ids or [], by, reason, as_json=as_json)


@findings.command()
def accept(
    finding: Annotated[
        str | None, Argument(metavar="ID", help="The finding that reports the change.")
    ] = None,
    term: Annotated[
        str | None,
        Option("--term", metavar="GAME.TERM=N", help="In place of an id: the announced value."),
    ] = None,
    upgrade: Annotated[
        bool, Option("--upgrade", help="In place of an id: an upgrade of the program.")
    ] = False,
    code_hash: Annotated[
        str | None,
        Option(
            "--code-hash",
            metavar="HEX",
            help="The upgrade's code. Default: any that lands within about a day of the slot.",
        ),
    ] = None,
    from_slot: Annotated[
        int | None,
        Option(
            "--from-slot",
            metavar="N",
            min=0,
            max=2**63 - 1,
            help="The announced slot. Default, with an id: the finding's.",
        ),
    ] = None,
    reason: options.Reason = None,
    by: options.By = None,
    config: options.Config = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Accept announced terms or an upgrade from a slot, on the public record.

    The one finding that reports the change is resolved, now or when it comes. Earlier findings,
    terms that only some players had, and verdicts stay as they are. --reason is required.
    """
    from fairwatch.cli.accepting import accept_change, announced_by_flags
    from fairwatch.config import load_settings

    settings = load_settings(config, db=db)
    change = announced_by_flags(settings, finding, term, code_hash, upgrade=upgrade)
    accept_change(settings, change, from_slot, by, reason, as_json=as_json)
