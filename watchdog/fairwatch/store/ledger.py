"""The ledger's entries, the postings that await the bank, and the bank's books.

All are JSON, since a sum of amounts can pass 64 bits.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    ClauseElement,
    Connection,
    Dialect,
    Row,
    Select,
    bindparam,
    delete,
    false,
    func,
    select,
    true,
    update,
)

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.storage import Changes
from fairwatch.ledger.bank import Bank
from fairwatch.ledger.bank_state import Account, BankState, Flow, FlowKind, Posted
from fairwatch.ledger.entries import Entry, Holding, chain_place
from fairwatch.ledger.figures import FLOW_KINDS
from fairwatch.store.progress import State
from fairwatch.store.schema import accounts, flows, ledger, postings
from fairwatch.store.sql import InList, Rows, execute_many, insert, insert_new, select_among, upsert

_ENTRIES_AT_ONCE = 10_000
_STATE, _PRUNED = "bank", "ledger_pruned"

_encode = msgspec.json.Encoder().encode
_decode_entry = msgspec.json.Decoder(Entry).decode
_decode_posted = msgspec.json.Decoder(Posted).decode
_decode_account = msgspec.json.Decoder(Account).decode


class FlowFilter(NamedTuple):
    kinds: Collection[FlowKind] = FLOW_KINDS
    token: str | None = None
    from_slot: int = 0
    to_slot: int = MAX_SLOT


class StoredLedger:
    def __init__(self, connection: Connection, state: State) -> None:
        self._connection = connection
        self._state = state

    def add(self, changes: Changes) -> None:
        """A round that is judged again takes back what it posted, so a replay posts nothing."""
        insert_new(self._connection, ledger, _rows(e for e in changes.entries if not e.game))
        of_rounds = _rows(e for e in changes.entries if e.game)
        upsert(self._connection, ledger, of_rounds, "taken", "body")
        posted = []
        for old, new in changes.rounds:
            was, now = (each.round.postings if each else () for each in (old, new))
            if was != now and (stored := new or old):
                ref = stored.round.game, stored.round.id
                posted += [Posted(*ref, each, -1) for each in was if each not in now]
                posted += [Posted(*ref, each) for each in now if each not in was]
        bodies = [(each.slot, _encode(each).decode()) for each in posted]
        execute_many(self._connection, _insert_posting, bodies)

    def take(self, up_to: int) -> tuple[list[Entry], list[Posted], int]:
        """Those not yet booked, as far as one step goes, and the last slot that it covers."""
        execute, waiting = self._connection.execute, ledger.c.booked == false()
        edge = select(ledger.c.slot).where(waiting, ledger.c.slot <= up_to).order_by(ledger.c.slot)
        last = self._connection.scalar(edge.offset(_ENTRIES_AT_ONCE).limit(1)) or up_to
        booking = update(ledger).where(waiting, ledger.c.slot <= last).values(booked=True)
        entries = map(_decode_entry, execute(booking.returning(ledger.c.body)).scalars())
        unposted = postings.c.booked == false(), postings.c.slot <= last
        posting = update(postings).where(*unposted).values(booked=True)
        posted = sorted(
            execute(posting.returning(postings.c.slot, postings.c.seq, postings.c.body))
        )
        return sorted(entries, key=chain_place), _netted(e.body for e in posted), last

    def booked_after(self, slot: int) -> tuple[list[Entry], list[Posted], int]:
        """As `take`, but of what has been booked, and it changes nothing."""
        scalars, done = self._connection.scalars, (ledger.c.booked == true(), ledger.c.slot > slot)
        edge = select(ledger.c.slot).where(*done).order_by(ledger.c.slot).offset(_ENTRIES_AT_ONCE)
        last = self._connection.scalar(edge.limit(1)) or max(slot, self.books().booked_slot)
        entries = scalars(select(ledger.c.body).where(*done, ledger.c.slot <= last))
        ordered = sorted(map(_decode_entry, entries), key=chain_place)
        within = postings.c.booked == true(), postings.c.slot.between(slot + 1, last)
        posted = select(postings.c.body).where(*within).order_by(postings.c.slot, postings.c.seq)
        return ordered, _netted(scalars(posted)), last

    def is_pruned(self) -> bool:
        return bool(self._state.get(_PRUNED, bool))

    def replace_books(self, bank: Bank) -> None:
        self._connection.execute(delete(accounts))
        if (first := bank.state.first_slot) is not None:
            self._connection.execute(delete(flows).where(flows.c.slot >= first))
        self.save(bank)

    def books(self) -> BankState:
        return self._state.get(_STATE, BankState) or BankState()

    def accounts(self, wanted: Collection[Holding]) -> dict[Holding, Account]:
        rows = select_among(self._connection, _accounts_of, {wallet for wallet, _ in wanted})
        return {(e[0], e[1]): _decode_account(e[2]) for e in rows if (e[0], e[1]) in wanted}

    def save(self, bank: Bank) -> None:
        self._state.put(_STATE, bank.state)
        rows = [(*holding, _encode(own).decode()) for holding, own in sorted(bank.accounts.items())]
        upsert(self._connection, accounts, rows)
        moved = [(*flow[:-1], str(flow.amount)) for flow in bank.flows]
        execute_many(self._connection, _insert_flow, moved)

    def flows_page(
        self, wanted: FlowFilter, before: str | None, limit: int
    ) -> tuple[list[Flow], str | None]:
        """Newest first, and the `before` of the next page, which is a slot and a row's number."""
        query = _flows_within(wanted)
        if before:
            slot, seq = map(int, before.split("."))
            query = query.where(flows.c.slot <= slot, (flows.c.slot < slot) | (flows.c.seq < seq))
        query = query.order_by(flows.c.slot.desc(), flows.c.seq.desc()).limit(limit + 1)
        # One kind at a time, since the indexes are in order only within a kind.
        found = (self._connection.execute(query.where(flows.c.kind == e)) for e in wanted.kinds)
        rows = sorted((row for own in found for row in own), key=lambda e: (-e.slot, -e.seq))
        last = rows[limit - 1] if len(rows) > limit else None
        return [*map(_flow, rows[:limit])], f"{last.slot}.{last.seq}" if last else None

    def count_flows(self, wanted: FlowFilter, most: int) -> int:
        matching = _flows_within(wanted).where(flows.c.kind.in_(wanted.kinds)).limit(most)
        return self._connection.scalar(select(func.count()).select_from(matching.subquery())) or 0

    def flow_numbers(self, times: range) -> range:
        """The rows among which are all those of these times, and those that have none."""
        wanted = flows.c.time.between(times[0], times[-1]) | flows.c.time.is_(None)
        ends = select(func.min(flows.c.seq), func.max(flows.c.seq)).where(wanted)
        first, last = self._connection.execute(ends).one()
        return range(0) if first is None else range(first, last + 1)

    def flows_numbered(self, numbers: range) -> list[Flow]:
        query = select(flows).where(flows.c.seq.between(numbers[0], numbers[-1]))
        return [*map(_flow, self._connection.execute(query))]

    def taken_between(self, first: int, last: int) -> int:
        # Naming both values lets the index serve.
        within = ledger.c.booked.in_([false(), true()]), ledger.c.slot.between(first, last)
        return int(self._connection.scalar(select(func.sum(ledger.c.taken)).where(*within)) or 0)

    def prune(self, before_slot: int) -> None:
        """The books' totals and accounts stay, and so do the flows, which reports add up."""
        for table in (ledger, postings):
            old = table.c.booked == true(), table.c.slot < before_slot
            if self._connection.execute(delete(table).where(*old)).rowcount:
                self._state.put(_PRUNED, True)


def _rows(entries: Iterable[Entry]) -> Rows:
    latest = sorted({each.signature: each for each in entries}.items())
    return [(signature, e.slot, False, float(e.taken), _encode(e)) for signature, e in latest]


def _flows_within(wanted: FlowFilter) -> Select[Any]:
    query = select(flows).where(flows.c.slot.between(wanted.from_slot, wanted.to_slot))
    return query.where(flows.c.token == wanted.token) if wanted.token else query


def _flow(row: Row[Any]) -> Flow:
    return Flow._make((*row[1:-1], int(row.amount)))


def _netted(bodies: Iterable[str]) -> list[Posted]:
    """What was posted and taken back, as a round's balances came in, teaches the bank nothing."""
    signs: Counter[Posted] = Counter()
    for each in map(_decode_posted, bodies):
        signs[Posted(each.game, each.round, each.posting)] += each.sign
    return [Posted(e.game, e.round, e.posting, sign) for e, sign in signs.items() if sign]


def _insert_posting(dialect: Dialect) -> ClauseElement:
    return insert(dialect, postings).inline().values(_bound(("slot", "body")))


def _insert_flow(dialect: Dialect) -> ClauseElement:
    return insert(dialect, flows).inline().values(_bound(flows.c.keys()[1:]))


def _bound(names: Iterable[str]) -> dict[str, object]:
    return {name: bindparam(name) for name in names}


def _accounts_of(wallets: InList) -> ClauseElement:
    return select(accounts).where(accounts.c.wallet.in_(wallets))
