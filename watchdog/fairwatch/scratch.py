"""A temporary database, for what an audit of large files cannot keep in memory."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fairwatch.errors import FairwatchError

MOST_IN_MEMORY = 80_000
"""Transactions. Up to here an audit is fastest in memory, and takes under 500 MB."""

# Nothing here outlives the process, so nothing need survive a crash.
_SETTINGS = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -49152;"


class Scratch:
    def __init__(self, schema: str) -> None:
        # With no name, SQLite unlinks the file at once, so that not even a kill leaves it behind.
        self._connection = sqlite3.connect("", check_same_thread=False)
        with _room():
            self._connection.executescript(_SETTINGS + schema)

    def read(self, query: str, *values: object) -> Iterator[Any]:
        with _room():
            yield from self._connection.execute(query, values)

    def write(self, statement: str, rows: Iterable[Sequence[object]] = ((),)) -> None:
        with _room():
            self._connection.executemany(statement, rows)

    def index(self, table: str, column: str) -> None:
        with _room():
            self._connection.execute(f"CREATE INDEX {table}_{column} ON {table} ({column})")

    def close(self) -> None:
        self._connection.close()


@contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise FairwatchError(
            f"An input this large is audited in a temporary file, which failed: {error}. "
            "Set TMPDIR to a folder with twice the input's size free."
        ) from None
