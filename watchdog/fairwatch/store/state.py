"""Small named values, as JSON: checkpoints, cursors and the like."""

from typing import TypeVar

import msgspec
from sqlalchemy import Connection, delete, select

from fairwatch.store.schema import state
from fairwatch.store.sql import insert

T = TypeVar("T")


class State:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, name: str, kind: type[T]) -> T | None:
        text = self._connection.scalar(select(state.c.value).where(state.c.name == name))
        return None if text is None else msgspec.json.decode(text, type=kind)

    def put(self, name: str, value: object) -> None:
        text = msgspec.json.encode(value).decode()
        statement = insert(self._connection.dialect, state).values(name=name, value=text)
        self._connection.execute(
            statement.on_conflict_do_update(index_elements=["name"], set_={"value": text})
        )

    def forget(self, name: str) -> None:
        self._connection.execute(delete(state).where(state.c.name == name))
