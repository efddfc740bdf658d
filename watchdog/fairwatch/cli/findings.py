"""`fairwatch findings`: list them, and record what was done about them."""

import json
import re
import time
from collections.abc import Collection
from itertools import islice
from typing import Annotated, Literal, get_args

from typer import Argument, Option, Typer

from fairwatch.cli import options
from fairwatch.cli.database import (
    ID_PREFIX,
    current_database,
    every_finding,
    finding_called,
    readable_findings,
    with_history,
    write_patiently,
)
from fairwatch.cli.record import (
    author,
    describe_acceptance,
    describe_stored,
    public_reason,
)
from fairwatch.config import load_settings
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from fairwatch.model.acceptance import Acceptance, Announced, Revocation, announceable
from fairwatch.model.findings import SEVERITIES, SEVERITY_OF, Status
from fairwatch.service.monitor import STAGE
from fairwatch.store.database import Session
from fairwatch.store.finding_history import Entry, acceptance_json
from fairwatch.store.finding_lists import FindingFilter
from fairwatch.store.findings import STANDING, StoredFinding
from fairwatch.store.signals import restore_usual_terms

findings = Typer(
    help="Work through the store's findings. What you write is public, and cannot be removed.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
_IDS = "Findings' ids. The first few characters are enough."
_Ids = Annotated[list[str] | None, Argument(metavar="ID", help=_IDS, show_default=False)]
_SHOWN = 100
_STATUSES: tuple[Status, ...] = get_args(Status)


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
    wanted = _finding_filter(severity, check, status)
    settings = load_settings(config, db=db)
    most = limit or (None if as_json or ids else _SHOWN)
    with readable_findings(settings) as database, database.read() as session:
        matching = (
            iter([finding_called(session, prefix) for prefix in ids])
            if ids
            else every_finding(session, wanted)
        )
        kept = (
            stored for stored in matching if stored.awaits_acknowledgement or not unacknowledged
        )
        found, more = [*islice(kept, most and min(most, 2**62))], next(kept, None) is not None
        acceptances = session.findings.acceptances.newest_first()
        if as_json:
            accepted = [acceptance_json(acceptance) for acceptance in acceptances]
            body = {"findings": with_history(session, found), "more": more, "acceptances": accepted}
            sections = [json.dumps(body, indent=2)]
        elif ids:
            sections = [
                describe_stored(stored, session.findings.history.of(stored.finding.id))
                for stored in found
            ]
        else:
            sections = [describe_stored(stored, stored.triage.entries) for stored in found]
            sections += (
                describe_acceptance(acceptance)
                for acceptance in acceptances
                if acceptance.revoked or not acceptance.finding
            )
            sections.append(_conclusion(found, more=more))
    print("\n\n".join(sections))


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
    settings = load_settings(config, db=db)
    _remark_on(settings, "acknowledged", ids or [], by, reason, check=check, as_json=as_json)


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
    _remark_on(load_settings(config, db=db), "noted", ids or [], by, reason, as_json=as_json)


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
    settings = load_settings(config, db=db)
    change = _announced_by_flags(settings, finding, term, code_hash, upgrade=upgrade)
    signed = time.time(), author(by), public_reason(reason)

    def write(session: Session) -> Acceptance:
        # The monitor may be raising the very finding.
        session.lock(STAGE)
        session.lock("program")
        if isinstance(change, str):
            stored = finding_called(session, change)
            slot = (stored.finding.slot or 0) if from_slot is None else from_slot
            acceptance = Acceptance(_change_in(stored, slot), slot, *signed)
            candidates = [stored]
        elif from_slot is None:
            raise FairwatchError("Give the slot that the casino announced, with --from-slot N.")
        else:
            acceptance = Acceptance(change, from_slot, *signed)
            candidates = session.findings.page(statuses=["open"], check_name=change.check)
        session.findings.accept(acceptance, [candidate.finding for candidate in candidates])
        return session.findings.acceptances.newest_first()[0]

    with current_database(settings) as database:
        accepted = write_patiently(database, write)
    _print_acceptance(accepted, as_json=as_json)


@findings.command()
def revoke(
    finding: Annotated[str | None, Argument(metavar="ID", help="The accepted finding.")] = None,
    number: Annotated[
        int | None, Option("--number", metavar="N", help="In place of an id: the acceptance's.")
    ] = None,
    reason: options.Reason = None,
    by: options.By = None,
    config: options.Config = None,
    db: options.Db = None,
    as_json: options.Json = False,
) -> None:
    """Take an acceptance back, on the public record.

    Its finding is open and alerts again, and its terms are no longer the usual ones. One that
    awaits its change no longer applies. --reason is required.
    """
    settings = load_settings(config, db=db)
    if (finding is None) == (number is None):
        raise FairwatchError("Give one of: an accepted finding's id, or --number N.")
    revocation = Revocation(time.time(), author(by), public_reason(reason))

    def write(session: Session) -> Acceptance:
        session.lock(STAGE)
        session.lock("program")
        named = finding and finding_called(session, finding).finding.id
        for each in session.findings.acceptances.newest_first():
            if not each.revoked and (each.finding == named if named else each.number == number):
                if each.finding:
                    accepted = finding_called(session, each.finding).finding
                    restore_usual_terms(session, accepted, settings.rules().signals)
                return session.findings.revoke(each, revocation)
        raise FairwatchError("No such acceptance stands. See `fairwatch findings list`.")

    with current_database(settings) as database:
        _print_acceptance(write_patiently(database, write), as_json=as_json)


def _print_acceptance(acceptance: Acceptance, *, as_json: bool) -> None:
    shown = acceptance_json(acceptance)
    print(json.dumps(shown, indent=2) if as_json else describe_acceptance(acceptance))


def _remark_on(
    settings: Settings,
    kind: Literal["acknowledged", "noted"],
    ids: list[str],
    by: str | None,
    reason: str | None,
    *,
    check: str | None = None,
    as_json: bool,
) -> None:
    """All of the findings get the entry, or none does."""
    if kind == "noted" and reason is None and len(ids) > 1 and not ID_PREFIX.fullmatch(ids[-1]):
        *ids, reason = ids
    if bool(ids) == bool(check):
        other_way = ", or else --check NAME" if kind == "acknowledged" else ""
        raise FairwatchError(f"Give the ids that `fairwatch findings list` shows{other_way}.")
    entry = Entry(kind, time.time(), author(by), public_reason(reason))
    of_check = _finding_filter(None, check, None)

    def write(session: Session) -> list[StoredFinding]:
        if check:
            chosen = [
                stored
                for stored in every_finding(session, of_check)
                if stored.awaits_acknowledgement
            ]
        else:
            chosen = [finding_called(session, prefix) for prefix in ids]
        remarked = session.findings.remark({stored.finding.id for stored in chosen}, entry)
        for stored in remarked:
            if kind == "acknowledged" and stored.status == "withdrawn":
                raise FairwatchError(
                    f"{stored.finding.id} is withdrawn, so it needs no acknowledgement. Nothing "
                    "was recorded. `fairwatch findings note` can still add to it."
                )
        return remarked

    with current_database(settings) as database:
        remarked = write_patiently(database, write)
        if as_json:
            with database.read() as session:
                print(json.dumps({"findings": with_history(session, remarked)}, indent=2))
            return
    for finding in (stored.finding for stored in remarked):
        about = (finding.id, finding.check, finding.game, finding.round or finding.player)
        print(kind.capitalize(), *filter(None, about))
    if not remarked:
        print(f"No finding of {check} is unacknowledged.")


def _finding_filter(severity: str | None, check: str | None, status: str | None) -> FindingFilter:
    choices: dict[str, tuple[str | None, Collection[str]]] = {
        "--severity": (severity, SEVERITIES),
        "--check": (check, SEVERITY_OF),
        "--status": (status, (*_STATUSES, "all")),
    }
    for flag, (value, known) in choices.items():
        if value is not None and value not in known:
            raise FairwatchError(f"{flag} must be one of: {', '.join(known)}.")
    statuses = [name for name in _STATUSES if status in (name, "all")] or STANDING
    return FindingFilter(severity=severity, check=check, statuses=statuses)


def _conclusion(found: list[StoredFinding], *, more: bool) -> str:
    if not found:
        return "No finding matches."
    waiting = sum(stored.awaits_acknowledgement for stored in found)
    rest = " There are more: raise --limit, or filter." if more else ""
    return f"Listed: {len(found):,}, of which {waiting:,} unacknowledged.{rest}"


def _announced_by_flags(
    settings: Settings,
    finding_id: str | None,
    term: str | None,
    code_hash: str | None,
    *,
    upgrade: bool,
) -> Announced | str:
    """The change, or the id of the finding that reports it."""
    given = finding_id is not None, term is not None, upgrade or code_hash is not None
    if sum(given) != 1:
        raise FairwatchError("Give one of: a finding's id, --term GAME.TERM=N, or --upgrade.")
    if finding_id is not None:
        return finding_id
    if term is None:
        if code_hash is not None and not re.fullmatch("[0-9a-fA-F]{64}", code_hash):
            raise FairwatchError("--code-hash must be a SHA-256, as 64 hex digits.")
        return Announced("program_upgraded", code_hash and code_hash.lower())
    known = {
        f"{game.name}.{declared.name}": (game.name, declared.name)
        for game in settings.rules().games()
        for declared in game.terms
    }
    name, _, value = term.partition("=")
    if name not in known or not re.fullmatch("[0-9]{1,20}", value):
        raise FairwatchError(
            "--term must be a name, `=` and a whole number. "
            f"This casino's rounds declare: {', '.join(known) or 'no terms'}."
        )
    return Announced("terms_changed", str(int(value)), *known[name])


def _change_in(stored: StoredFinding, from_slot: int) -> Announced:
    finding = stored.finding
    if (change := announceable(finding)) is None:
        raise FairwatchError(
            f"No announcement explains this {finding.check}. Only new terms for everyone, an "
            "upgrade or a new authority can be accepted. Use `fairwatch findings acknowledge`."
        )
    if stored.status != "open":
        raise FairwatchError(f"{finding.id} is {stored.status} already.")
    if (finding.slot or 0) < from_slot:
        raise FairwatchError(
            f"The change came in slot {finding.slot}, before slot {from_slot}, so accepting it "
            "from there does not cover it. Use `fairwatch findings acknowledge`."
        )
    return change
