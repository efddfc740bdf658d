"""Hand the outbox to the destinations.

Destinations are registered in the database, so monitors with different settings, as during a
rolling update, lose nothing for each other.
"""

from collections.abc import Sequence

from fairwatch.alerts.destinations import Destination
from fairwatch.audit.findings import Finding
from fairwatch.clock import steady_time
from fairwatch.store.alert_queue import AlertQueue, Change, Outbox
from fairwatch.store.destinations import Destinations, Registration
from fairwatch.store.session import Session

STAGE = "alerts"
FORGET_AFTER_SECONDS = 7 * 86_400

_BATCH = 1000
# About a minute.
_LIVE_SLOTS = 150
# Destinations seen this close to the last one were in the same configuration.
_SEEN_TOGETHER_SECONDS = 60


def enrol(session: Session, ours: Sequence[Destination]) -> None:
    """At start-up. A new URL in the place of an old one is owed what the old one was."""
    session.lock(STAGE)
    table = Destinations(session.connection)
    known, names = table.all(), {each.name for each in ours}
    lately = max((each.seen_at for each in known), default=0) - _SEEN_TOGETHER_SECONDS
    gone = [each for each in known if each.name not in names and each.seen_at >= lately]
    for new in map(_registration, ours):
        table.register(new)
        alike = [each for each in gone if each.kind == new.kind]
        if alike and all(each.name != new.name for each in known):
            closest = max(alike, key=lambda each: each.severities == new.severities)
            table.inherit(new, closest.name)
            gone.remove(closest)
    table.retry_at_once(names)


def renew(session: Session, ours: Sequence[Destination]) -> list[str]:
    """Keep our destinations registered. Remove and return those that nobody serves any more."""
    session.lock(STAGE)
    table = Destinations(session.connection)
    for each in ours:
        table.register(_registration(each))
    long_ago = steady_time() - FORGET_AFTER_SECONDS
    abandoned = [each.name for each in table.all() if each.seen_at < long_ago]
    for name in abandoned:
        table.remove(name)
    return abandoned


def route(session: Session) -> None:
    """Do a bounded piece of the work."""
    session.lock(STAGE)
    changes = Outbox(session.connection).take(_BATCH)
    live_from = _live_from(session)
    behind = is_catching_up(session)
    for destination in Destinations(session.connection).all():
        queue = AlertQueue(session.connection, destination.name)
        stages = queue.stages(each.stored.finding.id for each in changes)
        moved, dropped = [], []
        for change in changes:
            finding = change.stored.finding
            old = stages.get(finding.id)
            new = _next_stage(old, change, finding.severity in destination.severities)
            if new and new != old:
                moved.append((finding, new, _is_live(finding, live_from, behind)))
            elif old and not new:
                dropped.append(finding.id)
        queue.put(moved, steady_time())
        queue.forget(dropped)


def is_catching_up(session: Session) -> bool:
    return session.coverage.audited_slot() < _live_from(session)


def _live_from(session: Session) -> int:
    checkpoint = session.coverage.checkpoint()
    return (checkpoint.chain_slot if checkpoint else 0) - _LIVE_SLOTS


def _is_live(finding: Finding, live_from: int, behind: bool) -> bool:
    if finding.slot is not None and finding.slot >= live_from:
        return True
    # A warning can be news about old slots, as when a round is overdue. A mismatch cannot.
    return not behind and finding.severity != "critical"


def _next_stage(stage: str | None, change: Change, wanted: bool) -> str | None:
    status = change.stored.status
    if stage in ("heard", "resolved"):
        return "heard" if status == "open" else "resolved"
    # What happened and has stopped is still told. What does not hold never is.
    if status == "withdrawn":
        return None
    return "firing" if stage or (change.began and wanted) else None


def _registration(destination: Destination) -> Registration:
    severities = sorted(destination.severities)
    return Registration(destination.name, destination.kind, severities, steady_time())
