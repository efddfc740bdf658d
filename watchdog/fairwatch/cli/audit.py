"""`fairwatch audit`."""

import gc
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from fairwatch.chain.files import Unreadable, read_files
from fairwatch.chain.reader import SLOTLESS_HINT, TEXT_EVENTS_HINT
from fairwatch.cli import options
from fairwatch.cli.options import CLEAN, NOTHING_CHECKED
from fairwatch.cli.outputs import check_outputs
from fairwatch.cli.terminal import Problems, counting, exit_status, paint, print_report, warn
from fairwatch.config import load_casino, load_settings_and_files
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit, Report, report_order
from fairwatch.engine.tokens import Tokens
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import chain_order
from fairwatch.reports.conclusion import Conclusion, conclude_report
from fairwatch.text.plain import plain

if TYPE_CHECKING:
    from fairwatch.cli.witness import WitnessFiles
    from fairwatch.service.range_audit import RangeAudit

_PROGRESS_RECORDS = 4096


def audit(
    *,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE...", help="Saved transactions, in any order.")
    ] = None,
    casino_flags: options.CasinoFlags,
    as_json: options.Json = False,
    complete: Annotated[
        bool,
        Option(
            "--complete",
            help="The files leave nothing out, so a round can be overdue. "
            "With --rpc: exit 3 unless the whole range was seen.",
        ),
    ] = False,
    slots: options.RangeFlags,
    witnesses: options.Witnesses = None,
) -> None:
    """Audit saved transactions, or a range of slots, and exit.

    Give either files, or --rpc with --from-slot.
    """
    if files and slots.given:
        raise FairwatchError("Give either files, or --rpc with a range of slots, but not both.")
    settings, named = load_settings_and_files(**vars(casino_flags), **slots.settings())
    if not files and (not settings.rpc or settings.from_slot is None):
        raise FairwatchError("Nothing to audit. Give files, or --rpc URL with --from-slot N.")
    check_outputs({"--save": slots.save}, [*named, *(witnesses or ())])
    casino, given = load_casino(settings), read_witnesses(witnesses)
    tokens = Tokens.of(casino, settings.tokens)
    if files:
        offline, report, unreadable = audit_files(casino, files, complete=complete)
        _add_witnessed(given, offline, report)
        conclusion = conclude_report(report, ["gaps"] if unreadable else [])
        print_report(
            report,
            conclusion,
            tokens,
            as_json=as_json,
            program=casino.program,
            unreadable=unreadable,
        )
        if not as_json and not conclusion.checked:
            _explain_unverifiable(offline)
        raise Exit(exit_status(conclusion, unreadable))
    from fairwatch.cli.node import audit_slots

    audited = audit_slots(casino, settings, slots)
    _add_witnessed(given, audited.offline, audited.report)
    conclusion = conclude_report(
        audited.report, ["period"] if audited.to_slot < (slots.to_slot or 0) else []
    )
    _print_range_report(audited, conclusion, tokens, casino.program, as_json=as_json)
    status = exit_status(conclusion)
    if complete and status == CLEAN and {*conclusion.caveats} - {"unjudged"}:
        warn("fairwatch: --complete was given, and part of the range could not be seen.")
        status = NOTHING_CHECKED
    raise Exit(status)


def audit_files(
    casino: Casino, paths: list[Path], *, complete: bool
) -> tuple[OfflineAudit, Report, int]:
    """Return the audit, its report, and how many records could not be read."""
    # Nothing forms a cycle, so collecting only costs time.
    gc.disable()
    offline, problems = OfflineAudit(casino), Problems()
    with counting("records read") as read, counting("transactions audited") as progress:
        for count, found in enumerate(read_files(paths, casino.reader, read), 1):
            if isinstance(found, Unreadable):
                problems.report(found)
            else:
                offline.add(found)
            if not count % _PROGRESS_RECORDS:
                progress(count)
    if casino.reader.slotless:
        warn(f"fairwatch: {SLOTLESS_HINT}")
    if casino.reader.saw_text_event:
        warn(f"fairwatch: {TEXT_EVENTS_HINT}")
    report = offline.close(complete=complete and not problems.count)
    gc.freeze()  # Python collects once more as it exits.
    return offline, report, problems.count


def read_witnesses(paths: list[Path] | None) -> "WitnessFiles | None":
    if not paths:
        return None
    from fairwatch.cli.witness import WitnessFiles

    return WitnessFiles(paths)


def _add_witnessed(given: "WitnessFiles | None", offline: OfflineAudit, report: Report) -> None:
    if given:
        hearing = given.hear_offline(offline)
        report.findings = sorted([*report.findings, *hearing.findings], key=report_order)
        report.witnessed = [*hearing.bounds()]


def _explain_unverifiable(offline: OfflineAudit) -> None:
    """For an audit that verified nothing: what its first closed round lacks, and what held."""
    first = min(
        (round_ for round_ in offline.rounds() if round_.verdict == "unverifiable"),
        key=chain_order,
        default=None,
    )
    if not (judged := first and offline.explain(first.game, first.id)):
        return
    round_, sheet = judged.round, judged.sheet
    warn(f"{round_.game} round {round_.id} is unverifiable. {plain(sheet.missing) or ''}".rstrip())
    for check in (check for check in sheet.checks if check.status == "passed"):
        warn(f"  held: {check.name}  {plain(check.facts().observed) or ''}".rstrip())


def _print_range_report(
    audited: "RangeAudit", conclusion: Conclusion, tokens: Tokens, program: str, *, as_json: bool
) -> None:
    coverage = {
        "share_seen": round(audited.share_seen, 6),
        "unlisted_slots": audited.unlisted_slots,
        "unread_transactions": audited.unread_transactions,
    }
    slots = {
        "from_slot": audited.from_slot,
        "to_slot": audited.to_slot,
        "deployed_slot": audited.deployed_slot,
    }
    extra = {"program": program, "unreadable": 0, "coverage": coverage, **slots}
    print_report(audited.report, conclusion, tokens, as_json=as_json, **extra)
    if as_json:
        return
    span = f"slots {audited.from_slot} to {audited.to_slot}"
    if audited.unlisted_slots:
        share = f"{math.floor(audited.share_seen * 100)}%"
        missing = f"{audited.unlisted_slots:,} slots could not be listed"
        print(paint("warning", f"Only {share} of {span} was seen: {missing}."))
    else:
        print(f"All of {span} were listed.")
    if audited.unread_transactions:
        print(paint("warning", f"Listed transactions not read: {audited.unread_transactions:,}."))
    if audited.deployed_slot:
        print(f"The program was last deployed in slot {audited.deployed_slot}, inside this range.")
