"""How far each partition of a Kafka topic is stored, written with what it covers.

A consumer group's offsets cannot tell this: they outlive a database that is replaced or restored.
"""

from collections.abc import Mapping

from sqlalchemy import (
    ClauseElement,
    Connection,
    Dialect,
    delete,
    select,
)

from fairwatch.store.schema import offsets
from fairwatch.store.sql import execute_many, insert

Place = tuple[str, int]
"""A topic and one of its partitions."""


class Offsets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def of(self, topic: str) -> dict[int, int]:
        """By partition: the first offset that is not stored."""
        rows = self._connection.execute(select(offsets).where(offsets.c.topic == topic))
        return {row.partition: row.next_offset for row in rows}

    def advance(self, reached: Mapping[Place, int]) -> None:
        rows = [(*place, offset) for place, offset in sorted(reached.items())]
        execute_many(self._connection, _advance, rows)

    def reset(self, reached: Mapping[Place, int]) -> None:
        for topic, partition in sorted(reached):
            same = (offsets.c.topic == topic) & (offsets.c.partition == partition)
            self._connection.execute(delete(offsets).where(same))
        self.advance(reached)

    def clear(self) -> None:
        self._connection.execute(delete(offsets))


def _advance(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, offsets)
    return statement.on_conflict_do_update(
        index_elements=offsets.primary_key,
        set_={"next_offset": statement.excluded.next_offset},
        where=offsets.c.next_offset < statement.excluded.next_offset,
    )
