"""What the monitor has yet to review.

An entry becomes visible together with the rounds that it names. So of two rounds stored at the
same moment by two workers, the one reviewed second always sees the other.
"""

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select

from fairwatch.store.schema import inbox
from fairwatch.store.sql import chunks


class Arrival(Struct, array_like=True, gc=False):
    """Enough of a new or changed round to tell, without loading it, that it needs no review."""

    game: str
    id: str
    slot: int
    commitment: bytes | None
    start_slot: int | None
    slot_hash: bytes | None
    entangled: bool
    """It has or had a link or a context, so it needs review in any case."""


class Changes(Struct, gc=False):
    arrivals: list[Arrival] = []
    withdrawn_commitments: list[bytes] = []
    recorded_slots: tuple[int, int] | None = None


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def put(self, changes: Changes) -> None:
        if changes.arrivals or changes.withdrawn_commitments or changes.recorded_slots:
            self._connection.execute(insert(inbox), {"body": msgspec.msgpack.encode(changes)})

    def take(self, limit: int | None) -> list[Changes]:
        rows = self._connection.execute(select(inbox).order_by(inbox.c.seq).limit(limit)).all()
        for taken in chunks(row.seq for row in rows):
            self._connection.execute(delete(inbox).where(inbox.c.seq.in_(taken)))
        return [msgspec.msgpack.decode(row.body, type=Changes) for row in rows]
