"""Events that belong to no round yet. A better IDL may place them, or a round that comes later."""

from collections.abc import Iterable, Mapping
from itertools import starmap

import msgspec
from sqlalchemy import ClauseElement, Connection, Dialect, bindparam, delete, select, tuple_

from fairwatch.audit.model import RoundKey
from fairwatch.chain.events import Event
from fairwatch.store.schema import aliases, loose_events
from fairwatch.store.sql import InList, execute_many, insert, select_among

_IDENTITY = (loose_events.c.signature, loose_events.c.position)
_pack = msgspec.msgpack.encode
_unpack = msgspec.msgpack.Decoder(Event).decode


class LooseEvents:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def keep(self, events: Iterable[Event]) -> None:
        rows = [(each.signature, each.position, _pack(each), None, None) for each in events]
        execute_many(self._connection, _insert, sorted(rows))

    def keep_waiting(self, inputs: Iterable[tuple[RoundKey, Event]]) -> None:
        rows = [
            (each.signature, each.position, _pack(each), _name(key.game, key.player), each.slot)
            for key, each in inputs
        ]
        execute_many(self._connection, _insert, sorted(rows))

    def waiting(self, series: Iterable[tuple[str, str]], from_slot: int) -> list[Event]:
        rows = select_among(self._connection, _waiting, starmap(_name, series), from_slot)
        return [_unpack(each) for (each,) in rows]

    def waiting_between(self, first: int, last: int) -> list[Event]:
        """Those that name an alias whose owner is known."""
        query = select(loose_events.c.event).where(
            loose_events.c.slot.between(first, last), loose_events.c.series == aliases.c.series
        )
        return [*map(_unpack, self._connection.scalars(query))]

    def owners(self, series: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
        names = {_name(*each): each for each in series}
        return {names[name]: e for name, e in select_among(self._connection, _owners, names)}

    def keep_owners(self, owners: Mapping[tuple[str, str], str]) -> None:
        rows = [(_name(*series), player) for series, player in owners.items()]
        execute_many(self._connection, _insert_alias, sorted(rows))

    def remove(self, events: Iterable[Event]) -> None:
        execute_many(self._connection, _delete, [(e.signature, e.position) for e in events])

    def of(self, signature: str) -> list[Event]:
        query = select(loose_events.c.event).where(loose_events.c.signature == signature)
        return [*map(_unpack, self._connection.scalars(query))]

    def page(self, after: tuple[str, int], limit: int) -> list[Event]:
        query = select(loose_events.c.event).where(tuple_(*_IDENTITY) > after)
        return [*map(_unpack, self._connection.scalars(query.order_by(*_IDENTITY).limit(limit)))]


def _name(game: str, player: str) -> str:
    return f"{game} {player}"


def _waiting(series: InList) -> ClauseElement:
    wanted = loose_events.c.slot >= bindparam("from_slot"), loose_events.c.series.in_(series)
    return select(loose_events.c.event).where(*wanted)


def _owners(series: InList) -> ClauseElement:
    return select(aliases).where(aliases.c.series.in_(series))


def _insert_alias(dialect: Dialect) -> ClauseElement:
    return insert(dialect, aliases).on_conflict_do_nothing()


def _insert(dialect: Dialect) -> ClauseElement:
    return insert(dialect, loose_events).on_conflict_do_nothing()


def _delete(_dialect: Dialect) -> ClauseElement:
    return delete(loose_events).where(*(each == bindparam(each.name) for each in _IDENTITY))
