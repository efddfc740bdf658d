"""Transactions that were audited from their logs, and whose balances the ledger still wants."""

from collections.abc import Collection, Iterable
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple, get_args

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Dialect,
    bindparam,
    delete,
    func,
    select,
    update,
)

from fairwatch.clock import steady_time
from fairwatch.ledger.entries import Entry, Unfetched
from fairwatch.rpc.listing import Listed
from fairwatch.store.schema import wanted
from fairwatch.store.sql import execute_many, insert_new

Kind = Literal["declared", "undeclared", "call", "failed"]
"""A round's whose events do or do not give its money, any other call, and one that failed."""
Turn = Literal["largest", "any_size", "undeclared", "call", "failed"]

_FIRST = itemgetter(0)
_UNSENT = wanted.c.sent_slot.is_(None)
_LARGEST_FIRST = wanted.c.size.desc(), wanted.c.draw


class Wanted(NamedTuple):
    listed: Listed
    kind: Kind
    round: str
    stakes: int
    wins: int
    draw: float
    """Its place in a secret order, which a round's transactions share."""


class WantedBalances:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, new: Collection[Wanted]) -> None:
        now = steady_time()
        rows = [
            (
                *_place(listed),
                kind,
                round_,
                *map(float, (stakes, wins, stakes + wins, draw, now, 0)),
            )
            for listed, kind, round_, stakes, wins, draw in new
        ]
        insert_new(self._connection, wanted, [(*row, None) for row in sorted(rows, key=_FIRST)])
        # Only its start shows whose a win is, so the start is worth as much.
        wins = [(float(each.wins), each.round, float(each.wins)) for each in new if each.wins]
        execute_many(self._connection, _enlarge, wins)

    def is_empty(self) -> bool:
        return self._connection.scalar(select(wanted.c.slot).limit(1)) is None

    def due(self, turn: Turn, limit: int) -> list[Listed]:
        kind = "declared" if turn in ("largest", "any_size") else turn
        query = (
            select(wanted.c.signature, wanted.c.slot, wanted.c.block_time, wanted.c.block_index)
            .where(wanted.c.kind == kind, _UNSENT, wanted.c.retry_at <= steady_time())
            .order_by(*_LARGEST_FIRST if turn == "largest" else [wanted.c.draw])
        )
        rows = self._connection.execute(query.limit(limit))
        return [Listed(signature, slot, None, time, index) for signature, slot, time, index in rows]

    def oldest_failed(self, limit: int) -> list[Listed]:
        """Those that have not been tried."""
        untried = wanted.c.kind == "failed", _UNSENT, wanted.c.retry_at == 0
        rows = self._connection.execute(
            select(wanted).where(*untried).order_by(wanted.c.slot).limit(limit)
        )
        return [Listed(e.signature, e.slot, True, e.block_time, e.block_index) for e in rows]

    def note_sent(self, signatures: Iterable[str], listed_slot: int) -> None:
        """The bus keeps its order, so they are stored once any later slot is verified."""
        self._set(signatures, sent_slot=listed_slot)

    def put_off(self, signatures: Iterable[str]) -> None:
        """For as long again as each has waited."""
        self._set(signatures, retry_at=2 * steady_time() + 1 - wanted.c.queued_at)

    def first_awaited_slot(self, verified_slot: int) -> int | None:
        """One that failed moved no money, so the bank does not wait for it."""
        awaited = _UNSENT | (wanted.c.sent_slot >= verified_slot)
        query = select(wanted.c.slot).where(awaited, wanted.c.kind != "failed")
        slot: int | None = self._connection.scalar(query.order_by(wanted.c.slot).limit(1))
        return slot

    def give_up(self, queued_before: float, most: int, verified_slot: int) -> list[Entry]:
        """Keep the `most` of each kind. Return entries that stand in for the rest."""
        execute = self._connection.execute
        execute(delete(wanted).where(wanted.c.sent_slot < verified_slot))
        dropped: ColumnElement[bool] = wanted.c.queued_at < queued_before
        if (self._connection.scalar(select(func.count()).select_from(wanted)) or 0) > most:
            for kind in get_args(Kind):
                own = select(wanted.c.signature).where(wanted.c.kind == kind, _UNSENT)
                dropped |= wanted.c.signature.in_(own.order_by(*_LARGEST_FIRST).offset(most))
        rows = execute(delete(wanted).where(_UNSENT, dropped).returning(wanted))
        landed = sorted((e for e in rows if e.kind != "failed"), key=lambda each: each.slot)
        entries = []
        for slot, group in groupby(landed, lambda each: each.slot):
            own_rows = [*group]
            unfetched = Unfetched(
                stakes=sum(int(each.stakes) for each in own_rows),
                wins=sum(int(each.wins) for each in own_rows),
                calls=sum(each.kind == "call" for each in own_rows),
                undeclared=any(each.kind == "undeclared" for each in own_rows),
            )
            name = f"unfetched {own_rows[0].signature}"
            entries.append(Entry(name, slot, None, None, [], [], unfetched=unfetched))
        return entries

    def _set(self, signatures: Iterable[str], **values: object) -> None:
        if named := [*signatures]:
            self._connection.execute(
                update(wanted).where(wanted.c.signature.in_(named)).values(values)
            )


def _place(listed: Listed) -> tuple[str, int, int | None, int | None]:
    return listed.signature, listed.slot, listed.transaction_index, listed.block_time


def _enlarge(_dialect: Dialect) -> ClauseElement:
    smaller = wanted.c.round == bindparam("a"), wanted.c.size < bindparam("b")
    return update(wanted).where(*smaller).values(size=bindparam("c"))
