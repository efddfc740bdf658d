"""The little that differs between SQLite and PostgreSQL, and which of their errors can pass."""

import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import BindParameter, ClauseElement, Connection, Dialect, Table, bindparam, delete
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from fairwatch.errors import FairwatchError

T = TypeVar("T")
Statement = Callable[..., ClauseElement]
Rows = list[tuple[Any, ...]]
InList = list[BindParameter[Any]]
Lookup = Callable[[InList], ClauseElement]

# Well under both databases' limits on the parameters of one statement.
_MAX_IN_LIST = 512

_PASSING_SQLITE_CODES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PROTOCOL,
}
# A lost connection, a standby after a failover, an idle time-out, a refused login, a deadlock, a
# lack of resources, a lock, a shutdown and a failing disk.
_PASSING_SQL_STATES = ("08", "25006", "25P03", "28", "40", "53", "55P03", "57", "58")
# Raised by a trigger of ours, whose message gives the remedy.
_SCHEMA_IS_NEWER = "FW001"


def insert(dialect: Dialect, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take an ON CONFLICT clause."""
    return sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)


def insert_new(connection: Connection, table: Table, rows: Rows) -> None:
    """Take whole rows. One whose key is there already is left as it is."""
    execute_many(connection, _inserting, rows, table)


def upsert(connection: Connection, table: Table, rows: Rows, *changing: str) -> None:
    """Take whole rows. One whose key is there already changes in these columns, or else in all."""
    execute_many(connection, _upserting, rows, table, changing)


def delete_rows(connection: Connection, table: Table, keys: Rows) -> None:
    execute_many(connection, _deleting, keys, table)


def _inserting(dialect: Dialect, table: Table) -> ClauseElement:
    return insert(dialect, table).on_conflict_do_nothing()


def _upserting(dialect: Dialect, table: Table, changing: Sequence[str]) -> ClauseElement:
    statement = insert(dialect, table)
    names = changing or [each.name for each in table.c if not each.primary_key]
    new = {name: statement.excluded[name] for name in names}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=new)


def _deleting(_dialect: Dialect, table: Table) -> ClauseElement:
    return delete(table).where(*(each == bindparam(each.name) for each in table.primary_key))


def execute_many(
    connection: Connection, statement: Statement, rows: Rows, *given: Hashable
) -> None:
    """Hand tuples, in the order of the statement's parameters, straight to the driver.

    SQLAlchemy's handling of each row would cost more than judging the round did. `statement` is
    called once, with the dialect and what is `given`.
    """
    if rows:
        connection.exec_driver_sql(_compiled(statement, connection.dialect, *given), rows)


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
def _compiled(statement: Statement, dialect: Dialect, *given: Hashable) -> str:
    return str(statement(dialect, *given).compile(dialect=dialect))


@cache
def _compiled_lookup(lookup: Lookup, dialect: Dialect, size: int) -> str:
    listed: InList = [bindparam(f"value{each}") for each in range(size)]
    return str(lookup(listed).compile(dialect=dialect))


class StoreError(FairwatchError):
    """The transaction left no trace."""


class StoreUnavailableError(StoreError):
    """Locked, full, unreachable or in a conflict. Try it again."""


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        # The driver's own first line names the cause and, unlike the URL, holds no password.
        cause = "The database failed: " + str(error.orig).partition("\n")[0]
        if _can_pass(error):
            raise StoreUnavailableError(cause) from None
        if getattr(error.orig, "sqlstate", None) == _SCHEMA_IS_NEWER:
            raise StoreError(cause) from None
        raise StoreError(
            f"{cause}. Trying again cannot help. If it is damaged or was altered, restore a "
            "backup; otherwise this is a bug in fairwatch, so please report it."
        ) from None
    except PoolTimeoutError:
        raise StoreUnavailableError("The database failed: every connection is busy") from None


def _can_pass(error: DBAPIError) -> bool:
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _PASSING_SQLITE_CODES
    if state := getattr(error.orig, "sqlstate", None):
        return str(state).startswith(_PASSING_SQL_STATES)
    return isinstance(error, OperationalError | InterfaceError)
