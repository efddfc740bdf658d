"""Work that is known and not yet done. It lives on disk, so it is bounded and survives a kill."""

from collections.abc import Collection, Iterable
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Table,
    bindparam,
    delete,
    exists,
    func,
    select,
    update,
)

from fairwatch.clock import steady_time
from fairwatch.model.rounds import Round
from fairwatch.rpc.listing import Cursor, Listed
from fairwatch.store.rounds import unpack_round
from fairwatch.store.schema import deferred, inbox, late_rounds, pending, rounds, spans
from fairwatch.store.sql import delete_rows, insert, insert_new

_ITS_ROUND = (rounds.c.id == late_rounds.c.id) & (rounds.c.game == late_rounds.c.game)
_QUEUED = select(late_rounds.c.id).where(late_rounds.c.game == bindparam("game"))

# Values of `retry_at` that tell no time. See `subscriber.stakes`.
HELD, LAPSED, _INSISTED = 1e18, 1.0, 2.0


class Retry(Struct, frozen=True):
    failures: int = 0
    retry_at: float = 0
    gap_since: float | None = None
    """Set once the work has failed often enough to be shown as a gap."""


class Span(Struct, frozen=True):
    """Slots yet to be listed, newest first. `cursor` says how far down the listing has come."""

    first_slot: int
    last_slot: int
    anchored: bool = False
    """A transaction is known to lie in `first_slot`, so a whole listing must show it."""
    cursor: Cursor | None = None
    retry: Retry = Retry()
    of_list: str = ""
    """The followed address, unless it is the first."""


class Pending(Struct, frozen=True):
    listed: Listed
    retry: Retry


class Backlog:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add_span(self, span: Span) -> None:
        row = {"first_slot": span.first_slot, "last_slot": span.last_slot, **_progress(span)}
        statement = insert(self._connection.dialect, spans).on_conflict_do_nothing()
        self._connection.execute(statement, row | {"of_list": span.of_list})

    def update_span(self, span: Span, rest: Span) -> bool:
        """Return False if another subscriber has finished the span meanwhile."""
        if rest.last_slot == span.last_slot:
            statement = update(spans).where(_is(span))
            return bool(self._connection.execute(statement, _progress(rest)).rowcount)
        if existed := self.remove_span(span):
            self.add_span(rest)
        return existed

    def remove_span(self, span: Span) -> bool:
        return bool(self._connection.execute(delete(spans).where(_is(span))).rowcount)

    def due_span(self) -> Span | None:
        query = select(spans).where(spans.c.retry_at <= steady_time()).order_by(spans.c.first_slot)
        row = self._connection.execute(query.limit(1)).first()
        if row is None:
            return None
        cursor = row.cursor and msgspec.json.decode(row.cursor, type=Cursor)
        retry = Retry(row.failures, row.retry_at, row.gap_since)
        return Span(row.first_slot, row.last_slot, row.anchored, cursor, retry, row.of_list)

    def add_pending(self, entries: Iterable[Listed], due_at: float = 0) -> None:
        rows = [
            (each.signature, each.slot, each.transaction_index, each.block_time, 0, due_at, None)
            for each in entries
        ]
        insert_new(self._connection, pending, sorted(rows, key=lambda row: row[0]))

    def update_pending(self, signature: str, retry: Retry) -> bool:
        """Return False if another subscriber has fetched the transaction meanwhile."""
        statement = update(pending).where(pending.c.signature == signature)
        return bool(self._connection.execute(statement, msgspec.structs.asdict(retry)).rowcount)

    def remove_pending(self, signatures: Iterable[str]) -> None:
        delete_rows(self._connection, pending, [(each,) for each in sorted(signatures)])

    def due_pending(self, limit: int, first_slot: int = 0) -> list[Pending]:
        """Oldest first, so that starts come before their closes and the audited slot moves."""
        due = (pending.c.retry_at <= steady_time()) & (pending.c.slot >= first_slot)
        query = select(pending).where(due).order_by(pending.c.slot)
        return [*map(_pending, self._connection.execute(query.limit(limit)))]

    def newest_pending(self, limit: int, outside: Iterable[range]) -> list[Pending]:
        """But for the lapsed, among which the newer would bury the older."""
        clear = (~pending.c.slot.between(each.start, each.stop - 1) for each in outside)
        due = (pending.c.retry_at <= steady_time()) & (pending.c.retry_at != LAPSED)
        query = select(pending).where(due, *clear).order_by(pending.c.slot.desc())
        return [*map(_pending, self._connection.execute(query.limit(limit)))]

    def release(self, last_slot: int, retry_at: float = 0) -> None:
        held = (pending.c.retry_at == HELD) & (pending.c.slot <= last_slot)
        self._connection.execute(update(pending).where(held).values(retry_at=retry_at))

    def insist_on(self, signatures: Collection[str]) -> None:
        """These are due at once, and are not passed over."""
        untried = pending.c.signature.in_(signatures) & (pending.c.failures == 0)
        self._connection.execute(update(pending).where(untried).values(retry_at=_INSISTED))

    def pass_over(self, slots: range) -> int:
        """One that is shown as a gap stays, so that its gap can end."""
        within = pending.c.slot.between(slots.start, slots.stop - 1)
        unwanted = pending.c.gap_since.is_(None) & (pending.c.retry_at != _INSISTED)
        return self._connection.execute(delete(pending).where(within, unwanted)).rowcount

    def defer(self, entries: Iterable[Listed]) -> None:
        rows = [
            (each.signature, each.slot, each.transaction_index, each.block_time) for each in entries
        ]
        insert_new(self._connection, deferred, rows)

    def deferred(self, limit: int) -> list[Listed]:
        rows = self._connection.execute(select(deferred).order_by(deferred.c.slot).limit(limit))
        return [*map(_listed, rows)]

    def remove_deferred(self, signatures: Iterable[str]) -> None:
        self._connection.execute(delete(deferred).where(deferred.c.signature.in_([*signatures])))

    def deferred_extent(self) -> tuple[int, int, int]:
        """How many there are, and their first and last slot."""
        query = select(func.count(), func.min(deferred.c.slot), func.max(deferred.c.slot))
        count, first, last = self._connection.execute(query).one()
        return count, first or 0, last or 0

    def first_unfinished_slot(self, gaps_since: float | None = None) -> int | None:
        """The earliest slot with work left. Gaps count only if they are as recent as is given."""
        slots: list[int] = []
        for table, slot in ((spans, spans.c.first_slot), (pending, pending.c.slot)):
            query = select(slot).where(_is_awaited(table, gaps_since)).order_by(slot).limit(1)
            slots += self._connection.scalars(query)
        return min(slots, default=None)

    def has_work_between(self, first: int, last: int, gaps_since: float) -> bool:
        overlapping = (spans.c.first_slot <= last) & (spans.c.last_slot >= first)
        return any(
            self._connection.scalar(select(exists().where(within, _is_awaited(table, gaps_since))))
            for table, within in (
                (spans, overlapping),
                (pending, pending.c.slot.between(first, last)),
            )
        )

    def unlisted_slots(self, tip: int) -> int:
        """How far the listing has yet to walk, down from the tip or from its cursors."""
        query = select(spans.c.first_slot, spans.c.cursor).where(spans.c.gap_since.is_(None))
        return sum(
            (msgspec.json.decode(cursor, type=Cursor).slot if cursor else tip) - first + 1
            for first, cursor in self._connection.execute(query)
        )

    def size(self) -> tuple[int, int]:
        """How many spans are yet to be listed, and how many transactions to be fetched."""
        counts = (select(func.count()).where(each.c.retry_at != HELD) for each in (spans, pending))
        unlisted, unfetched = (self._connection.scalar(query) or 0 for query in counts)
        return unlisted, unfetched


def _pending(row: Row[Any]) -> Pending:
    return Pending(_listed(row), Retry(row.failures, row.retry_at, row.gap_since))


def _listed(row: Row[Any]) -> Listed:
    return Listed(row.signature, row.slot, None, row.block_time, row.block_index)


def _is_awaited(table: Table, gaps_since: float | None) -> ColumnElement[bool]:
    no_gap = table.c.gap_since.is_(None)
    return no_gap if gaps_since is None else no_gap | (table.c.gap_since >= gaps_since)


def _is(span: Span) -> ColumnElement[bool]:
    slots = (spans.c.first_slot == span.first_slot) & (spans.c.last_slot == span.last_slot)
    return slots & (spans.c.of_list == span.of_list)


def _progress(span: Span) -> dict[str, object]:
    cursor = span.cursor and msgspec.json.encode(span.cursor).decode()
    return {"anchored": span.anchored, "cursor": cursor, **msgspec.structs.asdict(span.retry)}


class Arrival(Struct, array_like=True):
    game: str
    id: str


class Note(Struct, omit_defaults=True):
    overdue_from: int | None = None
    """From this slot on, what we could not see has changed, and so has what is overdue."""
    filling: bool = False
    """A gap is being filled, so more events of those slots may be on the bus."""
    # Verifiers of database revision 0001 left their review to the monitor, in these.
    arrivals: list[Arrival] = []
    withdrawn_commitments: list[bytes] = []
    recorded_slots: tuple[int, int] | None = None


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def put(self, note: Note) -> None:
        self._connection.execute(inbox.insert(), {"body": msgspec.msgpack.encode(note)})

    def take(self, limit: int) -> list[Note]:
        rows = self._connection.execute(select(inbox).order_by(inbox.c.seq).limit(limit)).all()
        if rows:
            self._connection.execute(delete(inbox).where(inbox.c.seq.in_(row.seq for row in rows)))
        return [msgspec.msgpack.decode(row.body, type=Note) for row in rows]


class LateRounds:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, late: Iterable[Round]) -> None:
        rows = sorted((each.id, each.game, steady_time()) for each in late)
        insert_new(self._connection, late_rounds, rows)

    def discard(self, game: str, taken: Collection[Round]) -> None:
        """These were in time for their turn after all."""
        if taken and (queued := {*self._connection.scalars(_QUEUED, {"game": game})}):
            rows = [(each.id, game) for each in taken if each.id in queued]
            delete_rows(self._connection, late_rounds, rows)

    def take(
        self, game: str, begun_by: int, ended_by: int, open_since: float, limit: int
    ) -> list[Round]:
        """One that is open may just have its close on the way, so it waits a moment."""
        waited = rounds.c.closed | (late_rounds.c.queued_at <= open_since)
        query = (
            select(rounds.c.summary)
            .select_from(late_rounds.join(rounds, _ITS_ROUND))
            .where(late_rounds.c.game == game, waited)
            # The sums keep the database to the short table.
            .where(rounds.c.slot + 0 <= begun_by, rounds.c.end_slot + 0 <= ended_by)
            .order_by(rounds.c.slot + 0)
        )
        taken = [*map(unpack_round, self._connection.scalars(query.limit(limit)).all())]
        delete_rows(self._connection, late_rounds, [(each.id, each.game) for each in taken])
        return taken
