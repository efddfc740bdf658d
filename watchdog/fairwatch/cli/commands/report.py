from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch.cli import options
from fairwatch.errors import FairwatchError

_DATE = "A UTC day such as 2026-03-31, or a month such as 2026-03."


def report(
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Saved transactions, in any order.")
    ] = None,
    first: Annotated[
        str | None, Option("--from", metavar="DATE", help=f"The first day. {_DATE}")
    ] = None,
    last: Annotated[
        str | None, Option("--to", metavar="DATE", help="The last day, which is included.")
    ] = None,
    as_json: options.Json = False,
    html: Annotated[
        Path | None, Option("--html", metavar="FILE", help="Write a self-contained page.")
    ] = None,
    csv: Annotated[
        Path | None, Option("--csv", metavar="FILE", help="Write the proved harm as CSV.")
    ] = None,
    rounds: Annotated[
        Path | None,
        Option("--rounds", metavar="FILE", help="Write each round's fingerprint, for `compare`."),
    ] = None,
    language: Annotated[
        str, Option("--lang", metavar="CODE", help="The language of the page: en or es.")
    ] = "en",
    db: options.Db = None,
    rpc: options.RpcUrls = None,
    rpc_rate: options.RpcRate = None,
    from_slot: options.FromSlot = None,
    to_slot: options.ToSlot = None,
    save: options.Save = None,
    complete: Annotated[
        bool, Option("--complete", help="The files leave nothing out, so a round can be overdue.")
    ] = False,
    config: options.Config = None,
    profile: options.Profile = None,
    description: options.Description = None,
    idl: options.Idl = None,
    program: options.Program = None,
    assume_layout: options.AssumeLayout = False,
) -> None:
    """Report on a period: money, harm, what is ruled out, and a digest.

    Give files, or --rpc with --from or --from-slot, or neither for the service's database. A
    round belongs to the UTC day on which it closed. A FILE of - is standard output.
    """
    from fairwatch.cli import reporting
    from fairwatch.config import load_settings_and_files
    from fairwatch.reports.statement import Period

    ranged = bool(rpc or save) or from_slot is not None or to_slot is not None
    if bool(files) + ranged + bool(db) > 1:
        raise FairwatchError("Give only one of: files, --rpc with a range of slots, and --db.")
    period = Period.between(first, last)
    settings, named = load_settings_and_files(
        config,
        profile=profile,
        description=description,
        idl=idl,
        program=program,
        assume_layout=assume_layout,
        db=db,
        rpc=rpc,
        rpc_rate=rpc_rate,
        from_slot=from_slot,
    )
    if ranged and (not settings.rpc or (settings.from_slot is None and first is None)):
        raise FairwatchError("A range needs --rpc URL, and --from DATE or --from-slot N.")
    outputs = reporting.Outputs(as_json, html, csv, rounds, language)
    outputs.check(save, [*(files or ()), *named])
    with outputs.listing_rounds() as sink:
        job = reporting.Job(settings, period, sink)
        if files:
            statement = job.of_files(files, complete=complete)
        else:
            statement = job.of_range(to_slot, save) if ranged else job.of_store()
    outputs.write(statement, job.tokens)
    raise Exit(job.exit_status(statement))


def compare(
    ours: Annotated[Path, Argument(metavar="FIRST", help="From `report --rounds` or `--json`.")],
    theirs: Annotated[Path, Argument(metavar="SECOND", help="Another of the same kind.")],
    as_json: options.Json = False,
) -> None:
    """Name the rounds in which two reports differ. Exit 1 if any do.

    Two files from `report --rounds` give the rounds; two from `report --json` give the days.
    """
    from fairwatch.cli.comparing import compare_files

    raise Exit(compare_files(ours, theirs, as_json=as_json))
