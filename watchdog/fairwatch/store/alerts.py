"""The outbox, what each destination has yet to hear, and the one message on its way to each."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import ColumnElement, Connection, delete, func, literal, select, update

from fairwatch.model.findings import Finding, Reread, Severity, Status
from fairwatch.store.findings import StoredFinding, stored_finding
from fairwatch.store.schema import alert_queue, deliveries, destinations, findings, outbox
from fairwatch.store.sql import chunks, upsert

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

T = TypeVar("T")


class Change(Struct):
    stored: StoredFinding
    """As it is now, however often it has changed."""
    began: bool = False
    ended: bool = False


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
            change.ended |= row.change == "resolved"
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
            (self._destination, finding.id, stage, finding.check, finding.severity, live, now)
            for finding, stage, live in entries
        ]
        upsert(self._connection, alert_queue, rows, "stage", "live", "since")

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

    def heard_checks(self) -> set[str]:
        """Those with a finding whose beginning was told, and whose end was not."""
        query = select(_queue.check_name).where(self._mine, _queue.stage == "heard").distinct()
        return set(self._connection.scalars(query))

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


class Registration(Struct, frozen=True):
    name: str
    kind: str
    severities: Sequence[str]
    seen_at: float
    """When a running monitor last had it in its configuration."""


class Delivery(Struct, frozen=True):
    destination: str
    id: str
    size: int
    """How many findings it tells of; 1 for any other message."""
    created_at: float
    failures: int
    retry_at: float
    """While an attempt is under way, when another monitor may take it for dead."""
    body: bytes


class Destinations:
    """Whoever writes here holds the lock `alerts`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def all(self) -> list[Registration]:
        rows = self._connection.execute(select(destinations).order_by(destinations.c.name))
        return [Registration(r.name, r.kind, r.severities.split(), r.seen_at) for r in rows]

    def register(self, new: Registration) -> None:
        row = new.name, new.kind, " ".join(new.severities), new.seen_at, "{}"
        upsert(self._connection, destinations, [row], "kind", "severities", "seen_at")

    def inherit(self, heir: Registration, name: str) -> None:
        """Copy what another has heard and has yet to. It keeps its own: it may still be served."""
        run = self._connection.execute
        wanted = alert_queue.c.severity.in_(heir.severities)
        for table, conditions in ((alert_queue, [wanted]), (deliveries, [])):
            theirs = select(literal(heir.name), *[*table.c][1:])
            theirs = theirs.where(table.c.destination == name, *conditions)
            run(table.insert().from_select(table.c.keys(), theirs))
        memory = self._connection.scalar(
            select(destinations.c.memory).where(destinations.c.name == name)
        )
        run(update(destinations).where(destinations.c.name == heir.name).values(memory=memory))

    def remove(self, name: str) -> None:
        for column in (alert_queue.c.destination, deliveries.c.destination, destinations.c.name):
            self._connection.execute(delete(column.table).where(column == name))

    def recall(self, name: str, kind: type[T]) -> T:
        text = self._connection.scalar(
            select(destinations.c.memory).where(destinations.c.name == name)
        )
        return msgspec.json.decode(text or "{}", type=kind)

    def remember(self, name: str, memory: object) -> None:
        text = msgspec.json.encode(memory).decode()
        self._connection.execute(
            update(destinations).where(destinations.c.name == name).values(memory=text)
        )

    def delivery(self, name: str) -> Delivery | None:
        query = select(deliveries).where(deliveries.c.destination == name)
        row = self._connection.execute(query).first()
        return Delivery(*row) if row else None

    def save_delivery(self, delivery: Delivery) -> None:
        upsert(self._connection, deliveries, [astuple(delivery)])

    def finish_delivery(self, name: str) -> None:
        self._connection.execute(delete(deliveries).where(deliveries.c.destination == name))

    def retry_at_once(self, names: Iterable[str]) -> None:
        mine = deliveries.c.destination.in_([*names])
        self._connection.execute(update(deliveries).where(mine).values(retry_at=0))
