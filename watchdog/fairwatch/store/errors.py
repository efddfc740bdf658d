"""Tell a database that can recover from one that cannot."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from fairwatch.errors import FairwatchError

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
