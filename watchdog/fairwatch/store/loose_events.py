"""The program's events that belong to no round as the IDL stands. A better IDL may place them."""

from collections.abc import Iterable

import msgspec
from sqlalchemy import ClauseElement, Connection, Dialect, bindparam, delete, select, tuple_

from fairwatch.chain.events import Event
from fairwatch.store.schema import loose_events
from fairwatch.store.sql import execute_many, insert

_IDENTITY = (loose_events.c.signature, loose_events.c.position)
_unpack = msgspec.msgpack.Decoder(Event).decode


class LooseEvents:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def keep(self, events: Iterable[Event]) -> None:
        rows = [(each.signature, each.position, msgspec.msgpack.encode(each)) for each in events]
        execute_many(self._connection, _insert, sorted(rows))

    def remove(self, events: Iterable[Event]) -> None:
        execute_many(self._connection, _delete, [(e.signature, e.position) for e in events])

    def of(self, signature: str) -> list[Event]:
        query = select(loose_events.c.event).where(loose_events.c.signature == signature)
        return [*map(_unpack, self._connection.scalars(query))]

    def page(self, after: tuple[str, int], limit: int) -> list[Event]:
        query = select(loose_events.c.event).where(tuple_(*_IDENTITY) > after)
        return [*map(_unpack, self._connection.scalars(query.order_by(*_IDENTITY).limit(limit)))]


def _insert(dialect: Dialect) -> ClauseElement:
    return insert(dialect, loose_events).on_conflict_do_nothing()


def _delete(_dialect: Dialect) -> ClauseElement:
    return delete(loose_events).where(*(each == bindparam(each.name) for each in _IDENTITY))
