"""The little that differs between SQLite and PostgreSQL, and the fast path for bulk writes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import BindParameter, ClauseElement, Connection, Dialect, Table, bindparam
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
Statement = Callable[[Dialect], ClauseElement]
InList = list[BindParameter[Any]]
Lookup = Callable[[InList], ClauseElement]

# Well under both databases' limits on the parameters of one statement.
_MAX_IN_LIST = 512


def insert(dialect: Dialect, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)


def execute_many(connection: Connection, statement: Statement, rows: list[tuple[Any, ...]]) -> None:
    """Hand tuples, in the order of the statement's parameters, straight to the driver.

    SQLAlchemy's handling of each row would cost more than judging the round did.
    """
    if rows:
        connection.exec_driver_sql(_compiled(statement, connection.dialect), rows)


def select_among(
    connection: Connection, lookup: Lookup, values: Iterable[Any], *leading: Any
) -> Iterator[Sequence[Any]]:
    """Look up many values, past SQLAlchemy as in `execute_many`.

    `lookup` is given the parameters of its IN list, and `leading` fills any that come before them.
    """
    for chunk in chunks(values):
        # Padded to a power of two, so that few statements have to be prepared.
        size = 1 << (len(chunk) - 1).bit_length()
        parameters = (*leading, *chunk, *[chunk[0]] * (size - len(chunk)))
        query = _compiled_lookup(lookup, connection.dialect, size)
        yield from connection.exec_driver_sql(query, parameters).all()


def chunks(values: Iterable[T], size: int = _MAX_IN_LIST) -> Iterator[Sequence[T]]:
    remaining = iter(values)
    while chunk := list(islice(remaining, size)):
        yield chunk


@cache
def _compiled(statement: Statement, dialect: Dialect) -> str:
    return str(statement(dialect).compile(dialect=dialect))


@cache
def _compiled_lookup(lookup: Lookup, dialect: Dialect, size: int) -> str:
    listed: InList = [bindparam(f"value{each}") for each in range(size)]
    return str(lookup(listed).compile(dialect=dialect))
