"""Open the database, keep its schema current, and hand out transactions."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, OperationalError

from fairwatch.errors import FairwatchError
from fairwatch.store.errors import translated_errors
from fairwatch.store.postgresql import postgresql_engine
from fairwatch.store.session import Session

_USAGE = "Use sqlite:///fairwatch.db or postgresql://user:password@host/database."
_SCRIPTS = str(Path(__file__).parent / "migrations")
_BUSY_SECONDS = 5
_SQLITE_CACHE_KIB = 24 * 1024
# Alembic keeps the connection in a global, so two threads would alter each other's database.
_MIGRATING = threading.Lock()


class Database:
    def __init__(self, url: str) -> None:
        parsed = _parse(url)
        self.is_sqlite = parsed.get_backend_name() == "sqlite"
        if self.is_sqlite:
            # One writing connection keeps one warm page cache; readers need little.
            self._writer = _sqlite_engine(parsed, _SQLITE_CACHE_KIB)
            self._reader = _sqlite_engine(parsed, 2048)
            event.listen(self._writer, "connect", _use_write_ahead_log)
        else:
            # The schema refuses the writes of code that is older than itself.
            settings = {"fairwatch.revision": _latest_revision()}
            # A writer must see what was committed while it waited for a lock. A reader sees one
            # moment, as on SQLite.
            self._writer = postgresql_engine(parsed, "READ COMMITTED", settings)
            self._reader = postgresql_engine(parsed, "REPEATABLE READ", settings)
        self._turn: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )

    def exists(self) -> bool:
        """Asked before connecting, which would create a SQLite file."""
        return not self.is_sqlite or Path(self._writer.url.database or "").is_file()

    def revision(self) -> str | None:
        """That of its schema, or None if no fairwatch has used it. One unknown to us is refused."""
        with self.read() as session:
            return _revision_of(session.connection)

    def is_current(self) -> bool:
        return self.revision() == _latest_revision()

    def migrate(self, revision: str = "head") -> None:
        """Safe to call from several processes at once: one migrates and the rest find it done.

        An earlier release that went on writing would leave out what it does not know. PostgreSQL
        refuses its writes from then on. SQLite cannot, so nobody else may have the file open.
        """
        config = Config()
        config.set_main_option("script_location", _SCRIPTS.replace("%", "%%"))
        alone = self.is_sqlite and self.revision() not in (None, _latest_revision())
        with _MIGRATING, self._alone() if alone else nullcontext(), self.write() as session:
            session.lock("schema")
            _revision_of(session.connection)
            config.attributes["connection"] = session.connection
            command.upgrade(config, revision)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """The pool's one connection takes the file's lock, and keeps it until it is closed."""
        self.close()
        try:
            with translated_errors(), self._writer.connect() as connection:
                connection.exec_driver_sql("PRAGMA locking_mode = EXCLUSIVE")
                # While we wait, a running service can open no further connection.
                connection.exec_driver_sql("PRAGMA busy_timeout = 1000")
                try:
                    connection.exec_driver_sql("BEGIN EXCLUSIVE")
                except OperationalError as error:
                    if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                        raise
                    raise FairwatchError(
                        "The database must be migrated, but another process has it open, perhaps "
                        "an earlier fairwatch. Nothing was changed. Stop that, and run this again."
                    ) from None
            yield
        finally:
            self.close()

    @contextmanager
    def read(self) -> Iterator[Session]:
        with translated_errors(), self._reader.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield Session(connection)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """All that is written in the block becomes durable together, or none of it does."""
        with translated_errors(), self._turn, self._writer.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            session = Session(connection)
            yield session
            session.flush()

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()


@cache
def _revisions() -> list[str]:
    """Newest first."""
    return [each.revision for each in ScriptDirectory(_SCRIPTS).walk_revisions()]


def _latest_revision() -> str:
    return _revisions()[0]


def _revision_of(connection: Connection) -> str | None:
    found = MigrationContext.configure(connection).get_current_heads()
    if not {*found} <= {*_revisions()}:
        raise FairwatchError(
            "The database was written by a newer fairwatch, or by another program. "
            "Upgrade fairwatch, or choose another with --db."
        )
    return max(found, default=None)


def _parse(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise FairwatchError(f"The database URL is malformed. {_USAGE}") from None
    backend = parsed.get_backend_name()
    if backend in ("postgresql", "postgres"):
        return parsed.set(drivername="postgresql+psycopg")
    if backend != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise FairwatchError(f"The database must be a SQLite file or PostgreSQL. {_USAGE}")
    folder = Path(parsed.database or "").parent
    if not folder.is_dir():
        raise FairwatchError(f"The database's folder {folder} does not exist. Create it first.")
    return parsed.set(drivername="sqlite")


def _use_write_ahead_log(connection: sqlite3.Connection, _record: object) -> None:
    """This is recorded in the file, so a command that only reads must not ask for it."""
    connection.execute("PRAGMA journal_mode = WAL")


def _sqlite_engine(url: URL, cache_kib: int) -> Engine:
    # Each length of an IN list is a statement of its own, and a large one.
    options = {"timeout": _BUSY_SECONDS, "isolation_level": None, "cached_statements": 48}
    engine = create_engine(url, connect_args=options, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        # A checkpoint or a Kafka offset is saved on the word of a commit, so it must be on disk.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA cache_size = -{cache_kib}")
        # Index pages are rewritten batch after batch; a longer log copies each back less often.
        connection.execute("PRAGMA wal_autocheckpoint = 16384")
        connection.execute("PRAGMA journal_size_limit = 134217728")

    return engine
