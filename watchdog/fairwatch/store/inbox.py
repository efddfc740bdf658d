"""Notes for the monitor, each of which becomes visible with the change that it is about."""

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select

from fairwatch.store.schema import inbox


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
        self._connection.execute(insert(inbox), {"body": msgspec.msgpack.encode(note)})

    def take(self, limit: int) -> list[Note]:
        rows = self._connection.execute(select(inbox).order_by(inbox.c.seq).limit(limit)).all()
        if rows:
            self._connection.execute(delete(inbox).where(inbox.c.seq.in_(row.seq for row in rows)))
        return [msgspec.msgpack.decode(row.body, type=Note) for row in rows]
