"""Rounds with their raw events, and the events that belong to no round yet.

Together they are all that is needed to judge again, under a better IDL or after a late arrival.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import replace
from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Dialect,
    bindparam,
    select,
    tuple_,
    update,
)

from fairwatch.chain.events import Event
from fairwatch.engine.storage import RoundRef, StoredRound, Summary
from fairwatch.engine.tallies import contribution
from fairwatch.model.rounds import NO_CONTEXT, Context, Round, RoundKey
from fairwatch.store.round_days import RoundDays, filed_time
from fairwatch.store.schema import SEAT, aliases, loose_events, rounds, signatures, watches
from fairwatch.store.sql import InList, delete_rows, execute_many, insert_new, select_among, upsert
from fairwatch.store.tallies import Tallies

_pack = msgspec.msgpack.Encoder().encode
unpack_round = msgspec.msgpack.Decoder(Round).decode
_unpack_events = msgspec.msgpack.Decoder(list[Event]).decode
_unpack_context = msgspec.msgpack.Decoder(Context).decode

_STORED = select(rounds.c.summary, rounds.c.events, rounds.c.context, rounds.c.generations)
# What a close changes. Leaving the other columns alone spares their indexes.
_PROGRESS = ("end_slot", "closed", "verdict", "generations", "context", "summary", "events")
_FAULTED = ("mismatch", "unverifiable")

_IDENTITY = (loose_events.c.signature, loose_events.c.position)
_unpack_event = msgspec.msgpack.Decoder(Event).decode


class Rounds:
    def __init__(self, connection: Connection, tallies: Tallies) -> None:
        self._connection = connection
        self._tallies = tallies
        self.days = RoundDays(connection)
        self.moved: list[Round] = []
        """In this transaction: those whose time changed, and that may have findings."""

    def get(self, game: str, round_id: str) -> StoredRound | None:
        return next(self.among([(game, round_id)]), None)

    def with_signature(self, signature: str) -> list[StoredRound]:
        slots = select(signatures.c.round_slot).where(
            signatures.c.checksum == checksum_of(signature)
        )
        return [
            stored
            for stored in self.where(rounds.c.slot.in_(slots))
            if any(each.signature == signature for each in stored.events)
            or stored.round.signature == signature
        ]

    def page(self, after: tuple[str, str], limit: int) -> list[Round]:
        """Walk all rounds by id and game."""
        query = (
            select(rounds.c.summary)
            .where(tuple_(rounds.c.id, rounds.c.game) > after)
            .order_by(rounds.c.id, rounds.c.game)
            .limit(limit)
        )
        return [unpack_round(summary) for summary in self._connection.scalars(query)]

    def save(self, changes: Collection[tuple[StoredRound | None, StoredRound | None]]) -> None:
        """Take each round as it was and as it is now; None where it did not or does not exist."""
        whole, progressed, removed = [], [], []
        indexed: set[tuple[int, int]] = set()
        seated: list[tuple[Any, ...]] = []
        unseated: list[tuple[Any, ...]] = []
        for old, new in changes:
            if (old and old.round.seats) or (new and new.round.seats):
                before, after = _seats(old), _seats(new)
                unseated += before - after
                seated += ((*each, 0, 0, "") for each in after - before)
            if old:
                self._tally(old.round, -1)
            if new is None:
                removed += [(old.round.id, old.round.game)] if old else []
                continue
            round_ = new.round
            self._tally(round_, 1)
            if old and round_.verdict in _FAULTED and filed_time(old.round) != filed_time(round_):
                self.moved.append(round_)
            placed = _placement(round_)
            if old and _placement(old.round) == placed:
                progressed.append((*_progress(new), round_.game, round_.id))
                fresh: Sequence[Event] = [each for each in new.events if each not in old.events]
            else:
                whole.append((round_.id, round_.game, *placed, *_progress(new)))
                fresh = new.events
            indexed.update((checksum_of(event.signature), round_.slot) for event in fresh)
        delete_rows(self._connection, rounds, removed)
        upsert(self._connection, rounds, whole)
        execute_many(self._connection, _update_progress, progressed)
        insert_new(self._connection, signatures, sorted(indexed))
        delete_rows(self._connection, watches, sorted(unseated))
        insert_new(self._connection, watches, sorted(seated))

    def _tally(self, round_: Round, sign: int) -> None:
        self._tallies.add(round_.game, filed_time(round_), contribution(round_), sign)
        self.days.add(round_, sign)

    def among(self, ids: Iterable[RoundRef]) -> Iterator[StoredRound]:
        by_game = defaultdict(list)
        for game, round_id in ids:
            by_game[game].append(round_id)
        for game, round_ids in by_game.items():
            yield from starmap(_stored, select_among(self._connection, _with_ids, round_ids, game))

    def where(self, condition: ColumnElement[bool]) -> list[StoredRound]:
        return [_stored(*row) for row in self._connection.execute(_STORED.where(condition))]


def counter_column(counter: int) -> int:
    """The column only orders rounds within a slot. The summary holds the exact counter."""
    return min(counter, 2**63 - 1)


def unpack_summary(summary: bytes, context: bytes | None) -> Summary:
    return Summary(unpack_round(summary), _unpack_context(context) if context else NO_CONTEXT)


def _stored(summary: bytes, events: bytes, context: bytes | None, generations: int) -> StoredRound:
    round_, own = unpack_round(summary), _unpack_events(events)
    if own:
        own[0] = replace(own[0], signature=round_.signature)
    return StoredRound(
        round_, _unpack_context(context) if context else NO_CONTEXT, own, generations
    )


def _seats(stored: StoredRound | None) -> set[tuple[str, str, str]]:
    rounds = [stored.round] if stored else []
    return {(SEAT + seat.wallet, each.game, each.id) for each in rounds for seat in each.seats}


def _placement(round_: Round) -> tuple[Any, ...]:
    return (
        round_.player,
        counter_column(round_.counter),
        round_.slot,
        -1 if round_.index is None else round_.index,
        round_.commitment,
        round_.start_slot,
    )


def _progress(stored: StoredRound) -> tuple[Any, ...]:
    round_, events = stored.round, stored.events
    if events:
        # The summary has the first event's signature, which is a sixteenth of the whole round.
        events = [replace(events[0], signature=""), *events[1:]]
    return (
        round_.end_slot,
        round_.close_slot is not None,
        round_.verdict,
        stored.generations,
        None if stored.context == NO_CONTEXT else _pack(stored.context),
        _pack(round_),
        _pack(events),
    )


def checksum_of(signature: str) -> int:
    return crc32(signature.encode())


def _with_ids(ids: InList) -> ClauseElement:
    return _STORED.where(rounds.c.game == bindparam("game"), rounds.c.id.in_(ids))


def _update_progress(_dialect: Dialect) -> ClauseElement:
    own = rounds.c.game == bindparam("its_game"), rounds.c.id == bindparam("its_id")
    return update(rounds).values({name: bindparam(name) for name in _PROGRESS}).where(*own)


class LooseEvents:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def keep(self, events: Iterable[Event]) -> None:
        rows = [(each.signature, each.position, _pack(each), None, None) for each in events]
        insert_new(self._connection, loose_events, sorted(rows))

    def keep_waiting(self, inputs: Iterable[tuple[RoundKey, Event]]) -> None:
        rows = [
            (each.signature, each.position, _pack(each), _name(key.game, key.player), each.slot)
            for key, each in inputs
        ]
        insert_new(self._connection, loose_events, sorted(rows))

    def waiting(self, series: Iterable[tuple[str, str]], from_slot: int) -> list[Event]:
        rows = select_among(self._connection, _waiting, starmap(_name, series), from_slot)
        return [_unpack_event(each) for (each,) in rows]

    def waiting_between(self, first: int, last: int) -> list[Event]:
        """Those that name an alias whose owner is known."""
        query = select(loose_events.c.event).where(
            loose_events.c.slot.between(first, last), loose_events.c.series == aliases.c.series
        )
        return [*map(_unpack_event, self._connection.scalars(query))]

    def owners(self, series: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
        names = {_name(*each): each for each in series}
        return {names[name]: e for name, e in select_among(self._connection, _owners, names)}

    def keep_owners(self, owners: Mapping[tuple[str, str], str]) -> None:
        rows = [(_name(*series), player) for series, player in owners.items()]
        insert_new(self._connection, aliases, sorted(rows))

    def remove(self, events: Iterable[Event]) -> None:
        delete_rows(self._connection, loose_events, [(e.signature, e.position) for e in events])

    def of(self, signature: str) -> list[Event]:
        query = select(loose_events.c.event).where(loose_events.c.signature == signature)
        return [*map(_unpack_event, self._connection.scalars(query))]

    def page(self, after: tuple[str, int], limit: int) -> list[Event]:
        query = select(loose_events.c.event).where(tuple_(*_IDENTITY) > after)
        return [
            *map(_unpack_event, self._connection.scalars(query.order_by(*_IDENTITY).limit(limit)))
        ]


def _name(game: str, player: str) -> str:
    return f"{game} {player}"


def _waiting(series: InList) -> ClauseElement:
    wanted = loose_events.c.slot >= bindparam("from_slot"), loose_events.c.series.in_(series)
    return select(loose_events.c.event).where(*wanted)


def _owners(series: InList) -> ClauseElement:
    return select(aliases).where(aliases.c.series.in_(series))
