"""The outbox, and what each destination has yet to hear of each finding.

A row's `stage` is `firing` (its beginning is to be told), `heard` (it was told and stands) or
`resolved` (its end is to be told). Only `heard` leads to `resolved`, so an end neither overtakes
its beginning nor reaches anyone who never heard of it.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    delete,
    func,
    select,
    update,
)

from fairwatch.audit.findings import Finding, Severity
from fairwatch.store.findings import Reread, Status, StoredFinding, stored_finding
from fairwatch.store.schema import alert_queue, findings, outbox
from fairwatch.store.sql import chunks, insert

AlertStatus = Literal["firing", "resolved"]

_queue = alert_queue.c

_NOT_HELD = findings.c.reread.is_distinct_from("pending")
_RELEASED = (
    select(outbox.c.seq.label("entry"), outbox.c.status.label("change"))
    .join(findings, findings.c.id == outbox.c.finding_id)
    .where(_NOT_HELD)
)
# A finding can change again while it waits. It is then passed over, and left to the outbox.
_STILL_TRUE: dict[AlertStatus, ColumnElement[bool]] = {
    "firing": (findings.c.status != "withdrawn") & _NOT_HELD,
    "resolved": findings.c.status != "open",
}


class Change(Struct):
    stored: StoredFinding
    """As it is now, however often it has changed."""
    began: bool = False


class Waiting(Struct, frozen=True):
    status: AlertStatus
    severity: Severity
    check: str
    live: bool
    count: int
    oldest: float
    newest: float


class Count(Struct, frozen=True):
    check: str
    severity: Severity
    game: str | None
    status: Status
    reread: Reread | None
    count: int


class Outbox:
    """Entries stay while their finding awaits its second reading, and hold up no others."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def has_released(self) -> bool:
        return self._connection.scalar(_RELEASED.limit(1)) is not None

    def held(self, up_to: int) -> int:
        pending = select(findings.c.seq).where(findings.c.reread == "pending").limit(up_to)
        return len(self._connection.execute(pending).all())

    def take(self, limit: int) -> list[Change]:
        """Entries are deleted, not tailed: on PostgreSQL they can commit out of order."""
        query = _RELEASED.add_columns(findings).order_by(outbox.c.seq).limit(limit)
        rows = self._connection.execute(query).all()
        changes: dict[str, Change] = {}
        for row in rows:
            change = changes.setdefault(row.id, Change(stored_finding(row)))
            change.began |= row.change == "firing"
        for chunk in chunks(row.entry for row in rows):
            self._connection.execute(delete(outbox).where(outbox.c.seq.in_(chunk)))
        return [*changes.values()]


class AlertQueue:
    """One destination's rows. Whoever writes them holds the lock `alerts`."""

    def __init__(self, connection: Connection, destination: str) -> None:
        self._connection = connection
        self._destination = destination
        self._mine = _queue.destination == destination

    def stages(self, ids: Iterable[str]) -> dict[str, str]:
        query = select(_queue.finding_id, _queue.stage).where(self._mine)
        return {
            row.finding_id: row.stage
            for chunk in chunks(ids)
            for row in self._connection.execute(query.where(_queue.finding_id.in_(chunk)))
        }

    def put(self, entries: Sequence[tuple[Finding, str, bool]], now: float) -> None:
        """Each entry is a finding, its stage, and whether it is live."""
        rows = [
            {
                "destination": self._destination,
                "finding_id": finding.id,
                "stage": stage,
                "check_name": finding.check,
                "severity": finding.severity,
                "live": live,
                "since": now,
            }
            for finding, stage, live in entries
        ]
        statement = insert(self._connection.dialect, alert_queue)
        changed = {name: statement.excluded[name] for name in ("stage", "live", "since")}
        key = ["destination", "finding_id"]
        if rows:
            self._connection.execute(
                statement.on_conflict_do_update(index_elements=key, set_=changed), rows
            )

    def forget(self, ids: Iterable[str]) -> None:
        for chunk in chunks(ids):
            self._connection.execute(
                delete(alert_queue).where(self._mine, _queue.finding_id.in_(chunk))
            )

    def waiting(self) -> list[Waiting]:
        kind = (_queue.stage, _queue.severity, _queue.check_name, _queue.live)
        query = select(*kind, func.count(), func.min(_queue.since), func.max(_queue.since))
        query = query.where(self._mine, _queue.stage.in_([*_STILL_TRUE])).group_by(*kind)
        return [Waiting(*row) for row in self._connection.execute(query)]

    def take(
        self, status: AlertStatus, listed: int, now: float
    ) -> tuple[list[Count], list[StoredFinding]]:
        """Move on all that waits with this status. Return its counts, and the first few in full."""
        run, same = self._connection.execute, findings.c.id == _queue.finding_id
        # Marked first, so that what is counted is what is moved on, whatever commits meanwhile.
        true = select(findings.c.seq).where(same, _STILL_TRUE[status]).exists()
        due = self._mine & (_queue.stage == status)
        run(update(alert_queue).where(due, true).values(stage="taken"))
        taken = self._mine & (_queue.stage == "taken")
        its = findings.c
        kind = (its.check_name, its.severity, its.game, its.status, its.reread)
        counting = select(*kind, func.count()).where(taken, same).group_by(*kind)
        counts = [Count(*row) for row in run(counting)]
        # The gravest first, and live findings before a backfill's.
        order = (_queue.severity != "critical", _queue.severity != "warning", _queue.live.desc())
        listing = select(findings).where(taken, same).order_by(*order, findings.c.seq)
        first = [stored_finding(row) for row in run(listing.limit(listed))]
        if status == "resolved":
            run(delete(alert_queue).where(taken))
            run(update(alert_queue).where(due).values(stage="heard"))
        else:
            run(delete(alert_queue).where(due))
            over = select(findings.c.seq).where(same, findings.c.status != "open").exists()
            run(update(alert_queue).where(taken, over).values(stage="resolved", since=now))
            run(update(alert_queue).where(taken).values(stage="heard"))
        return counts, first
