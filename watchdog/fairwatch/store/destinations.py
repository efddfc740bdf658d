"""The destinations that any monitor serves, and the one message on its way to each.

A destination is stored under a name. Its URL is a secret, and never is.
"""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import (
    Connection,
    delete,
    literal,
    select,
    update,
)

from fairwatch.store.schema import alert_queue, deliveries, destinations
from fairwatch.store.sql import insert

T = TypeVar("T")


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
        values = asdict(new) | {"severities": " ".join(new.severities)}
        statement = insert(self._connection.dialect, destinations).values(**values, memory="{}")
        self._connection.execute(
            statement.on_conflict_do_update(index_elements=["name"], set_=values)
        )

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
        values = asdict(delivery)
        statement = insert(self._connection.dialect, deliveries).values(values)
        self._connection.execute(
            statement.on_conflict_do_update(index_elements=["destination"], set_=values)
        )

    def finish_delivery(self, name: str) -> None:
        self._connection.execute(delete(deliveries).where(deliveries.c.destination == name))

    def retry_at_once(self, names: Iterable[str]) -> None:
        mine = deliveries.c.destination.in_([*names])
        self._connection.execute(update(deliveries).where(mine).values(retry_at=0))
