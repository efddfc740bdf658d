from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fairwatch.cli import options
from fairwatch.errors import FairwatchError


def audit(
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Saved transactions, in any order.")
    ] = None,
    config: options.Config = None,
    profile: options.Profile = None,
    description: options.Description = None,
    idl: options.Idl = None,
    program: options.Program = None,
    assume_layout: options.AssumeLayout = False,
    as_json: options.Json = False,
    complete: Annotated[
        bool,
        Option(
            "--complete",
            help="The files leave nothing out, so a round can be overdue. "
            "With --rpc: exit 3 unless the whole range was seen.",
        ),
    ] = False,
    jobs: Annotated[
        int | None,
        Option("--jobs", metavar="N", min=1, hidden=True, help="Accepted, and has no effect."),
    ] = None,
    rpc: options.RpcUrls = None,
    rpc_rate: options.RpcRate = None,
    from_slot: options.FromSlot = None,
    to_slot: options.ToSlot = None,
    save: options.Save = None,
) -> None:
    """Audit saved transactions, or a range of slots, and exit.

    Give either files, or --rpc with --from-slot.
    """
    from fairwatch.cli import auditing
    from fairwatch.cli.outputs import check_outputs
    from fairwatch.cli.report import exit_status, print_range_report, print_report
    from fairwatch.cli.terminal import warn
    from fairwatch.config import load_casino, load_settings_and_files
    from fairwatch.reports.conclusion import conclude_report

    if files and (rpc or save or from_slot is not None or to_slot is not None):
        raise FairwatchError("Give either files, or --rpc with a range of slots, but not both.")
    settings, named = load_settings_and_files(
        config,
        profile=profile,
        description=description,
        idl=idl,
        program=program,
        assume_layout=assume_layout,
        rpc=rpc,
        rpc_rate=rpc_rate,
        from_slot=from_slot,
    )
    if not files and (not settings.rpc or settings.from_slot is None):
        raise FairwatchError("Nothing to audit. Give files, or --rpc URL with --from-slot N.")
    check_outputs({"--save": save}, named)
    casino = load_casino(settings)
    if files:
        offline, report, unreadable = auditing.audit_files(casino, files, complete=complete)
        conclusion = conclude_report(report, ["gaps"] if unreadable else [])
        print_report(
            report, conclusion, as_json=as_json, program=casino.program, unreadable=unreadable
        )
        if not as_json and not conclusion.checked:
            auditing.explain_unverifiable(offline)
        raise Exit(exit_status(conclusion, unreadable))
    audited = auditing.audit_slots(casino, settings, to_slot, save)
    conclusion = conclude_report(
        audited.report, ["period"] if audited.to_slot < (to_slot or 0) else []
    )
    print_range_report(audited, conclusion, casino.program, as_json=as_json)
    status = exit_status(conclusion)
    if complete and status == options.CLEAN and {*conclusion.caveats} - {"unjudged"}:
        warn("fairwatch: --complete was given, and part of the range could not be seen.")
        status = options.NOTHING_CHECKED
    raise Exit(status)
