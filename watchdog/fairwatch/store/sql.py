"""The little that differs between SQLite and PostgreSQL, and the fast path for bulk writes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import ClauseElement, Connection, Dialect, Table
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
Statement = Callable[[Dialect], ClauseElement]

# Well under both databases' limits on the parameters of one statement.
_MAX_IN_LIST = 500


def insert(dialect: Dialect, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)


def execute_many(connection: Connection, statement: Statement, rows: list[tuple[Any, ...]]) -> None:
    """Hand tuples, in the order of the statement's parameters, straight to the driver.

    SQLAlchemy's handling of each row would cost more than judging the round did.
    """
    if rows:
        connection.exec_driver_sql(_compiled(statement, connection.dialect), rows)


def chunks(values: Iterable[T], size: int = _MAX_IN_LIST) -> Iterator[Sequence[T]]:
    remaining = iter(values)
    while chunk := list(islice(remaining, size)):
        yield chunk


@cache
def _compiled(statement: Statement, dialect: Dialect) -> str:
    return str(statement(dialect).compile(dialect=dialect))
