"""The work of `fairwatch findings list`."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, get_args

from fairwatch.cli.accepting import describe_acceptance
from fairwatch.cli.records import database_as_it_stands, describe_stored, finding_called
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from fairwatch.model.findings import SEVERITIES, SEVERITY_OF
from fairwatch.store.database import Database, Session, scratch_copy
from fairwatch.store.finding_lists import FindingFilter, findings_page
from fairwatch.store.findings import STANDING, Status, StoredFinding

_SHOWN, _PAGE = 100, 500
_STATUSES: tuple[Status, ...] = get_args(Status)


def finding_filter(severity: str | None, check: str | None, status: str | None) -> FindingFilter:
    choices: dict[str, tuple[str | None, Collection[str]]] = {
        "--severity": (severity, SEVERITIES),
        "--check": (check, SEVERITY_OF),
        "--status": (status, (*_STATUSES, "all")),
    }
    for flag, (value, known) in choices.items():
        if value is not None and value not in known:
            raise FairwatchError(f"{flag} must be one of: {', '.join(known)}.")
    statuses = [each for each in _STATUSES if status in (each, "all")] or STANDING
    return FindingFilter(severity=severity, check=check, statuses=statuses)


def list_findings(
    settings: Settings,
    ids: list[str] | None,
    wanted: FindingFilter,
    limit: int | None,
    *,
    unacknowledged: bool,
    as_json: bool,
) -> None:
    most = limit or (None if as_json or ids else _SHOWN)
    with _readable(settings) as database, database.read() as session:
        matching = (
            iter([finding_called(session, each) for each in ids])
            if ids
            else every_finding(session, wanted)
        )
        kept = (each for each in matching if each.awaits_acknowledgement or not unacknowledged)
        found, more = [*islice(kept, most and min(most, 2**62))], next(kept, None) is not None
        acceptances = session.findings.acceptances.newest_first()
        if as_json:
            accepted = [each.to_json() for each in acceptances]
            body = {"findings": with_history(session, found), "more": more, "acceptances": accepted}
            sections = [json.dumps(body, indent=2)]
        elif ids:
            sections = [
                describe_stored(e, session.findings.history.of(e.finding.id)) for e in found
            ]
        else:
            sections = [describe_stored(each, each.handling.entries) for each in found]
            sections += (describe_acceptance(each) for each in acceptances if not each.finding)
            sections.append(_conclusion(found, more=more))
    print("\n\n".join(sections))


@contextmanager
def _readable(settings: Settings) -> Iterator[Database]:
    """An earlier release's findings are migrated in a private copy, without its rounds."""
    with database_as_it_stands(settings) as database:
        if database.is_current():
            yield database
            return
        tables = dict.fromkeys(("findings", "finding_history", "acceptances"), "true")
        tables["tallies"] = "period = 0"
        with scratch_copy(database, lambda _rows: None, tables) as copy:
            yield copy


def every_finding(session: Session, wanted: FindingFilter) -> Iterator[StoredFinding]:
    page, before = findings_page(session, wanted, None, _PAGE)
    yield from page
    while before is not None:
        page, before = findings_page(session, wanted, before, _PAGE)
        yield from page


def with_history(session: Session, found: Sequence[StoredFinding]) -> list[dict[str, Any]]:
    histories = session.findings.history.of_each(each.finding.id for each in found)
    return [
        each.to_json() | {"history": [entry.to_json() for entry in histories[each.finding.id]]}
        for each in found
    ]


def _conclusion(found: list[StoredFinding], *, more: bool) -> str:
    if not found:
        return "No finding matches."
    waiting = sum(each.awaits_acknowledgement for each in found)
    rest = " There are more: raise --limit, or filter." if more else ""
    return f"Listed: {len(found):,}, of which {waiting:,} unacknowledged.{rest}"
