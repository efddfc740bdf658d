"""Rounds with their raw events: all that is needed to judge them again."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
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
    delete,
    select,
    tuple_,
    update,
)

from fairwatch.audit.engine.storage import RoundRef, StoredRound, Summary
from fairwatch.audit.model import NO_CONTEXT, Context, Round
from fairwatch.audit.tallies import contribution
from fairwatch.chain.events import Event
from fairwatch.store.schema import rounds, signatures
from fairwatch.store.sql import InList, execute_many, insert, select_among
from fairwatch.store.tallies import Tallies

_pack = msgspec.msgpack.Encoder().encode
unpack_round = msgspec.msgpack.Decoder(Round).decode
_unpack_events = msgspec.msgpack.Decoder(list[Event]).decode
_unpack_context = msgspec.msgpack.Decoder(Context).decode

_STORED = select(rounds.c.summary, rounds.c.events, rounds.c.context, rounds.c.generations)
# What a close changes. Leaving the other columns alone spares their indexes.
_PROGRESS = ("end_slot", "closed", "verdict", "generations", "context", "summary", "events")


class Rounds:
    def __init__(self, connection: Connection, tallies: Tallies) -> None:
        self._connection = connection
        self._tallies = tallies

    def get(self, game: str, round_id: str) -> StoredRound | None:
        return next(self.among([(game, round_id)]), None)

    def with_signature(self, signature: str) -> list[StoredRound]:
        slots = select(signatures.c.round_slot).where(signatures.c.checksum == _checksum(signature))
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
        for old, new in changes:
            if old:
                self._tally(old.round, -1)
            if new is None:
                removed += [(old.round.game, old.round.id)] if old else []
                continue
            round_ = new.round
            self._tally(round_, 1)
            placed = _placement(round_)
            if old and _placement(old.round) == placed:
                progressed.append((*_progress(new), round_.game, round_.id))
                fresh: Sequence[Event] = [each for each in new.events if each not in old.events]
            else:
                whole.append((round_.id, round_.game, *placed, *_progress(new)))
                fresh = new.events
            indexed.update((_checksum(event.signature), round_.slot) for event in fresh)
        execute_many(self._connection, _delete, removed)
        execute_many(self._connection, _upsert, whole)
        execute_many(self._connection, _update_progress, progressed)
        execute_many(self._connection, _index_signature, sorted(indexed))

    def _tally(self, round_: Round, sign: int) -> None:
        time = round_.time if round_.close_time is None else round_.close_time
        self._tallies.add(round_.game, time, contribution(round_), sign)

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


def _checksum(signature: str) -> int:
    return crc32(signature.encode())


def _with_ids(ids: InList) -> ClauseElement:
    return _STORED.where(rounds.c.game == bindparam("game"), rounds.c.id.in_(ids))


def _this_round() -> ColumnElement[bool]:
    return (rounds.c.game == bindparam("its_game")) & (rounds.c.id == bindparam("its_id"))


def _upsert(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, rounds)
    rest = {each.name: statement.excluded[each.name] for each in rounds.c if not each.primary_key}
    return statement.on_conflict_do_update(index_elements=rounds.primary_key, set_=rest)


def _update_progress(_dialect: Dialect) -> ClauseElement:
    return update(rounds).values({name: bindparam(name) for name in _PROGRESS}).where(_this_round())


def _delete(_dialect: Dialect) -> ClauseElement:
    return delete(rounds).where(_this_round())


def _index_signature(dialect: Dialect) -> ClauseElement:
    return insert(dialect, signatures).on_conflict_do_nothing()
