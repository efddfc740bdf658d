"""Open the database, keep its schema current, and hand out transactions."""

import re
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zlib import crc32

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    MetaData,
    create_engine,
    event,
    insert,
    make_url,
    select,
    text,
)
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.pool import ConnectionPoolEntry

from fairwatch.errors import FairwatchError
from fairwatch.model import findings
from fairwatch.model.rounds import RoundKey
from fairwatch.store.asides import Asides
from fairwatch.store.finding_times import date_findings, follow_rounds
from fairwatch.store.findings import Findings
from fairwatch.store.history import StoredHistory
from fairwatch.store.ledger import StoredLedger
from fairwatch.store.progress import Coverage, State
from fairwatch.store.queues import Backlog, Inbox, LateRounds, Note
from fairwatch.store.rounds import LooseEvents, Rounds
from fairwatch.store.sql import translated_errors
from fairwatch.store.tallies import Tallies
from fairwatch.store.wanted import WantedBalances
from fairwatch.store.witnesses import Witnesses

# Divisible by most partition counts, so that the lanes spread evenly over them.
LANES = 120

_NAMED_LOCKS, _LANE_LOCKS = 0x66770001, 0x66770002
# These locks span the whole database, in which another schema may hold another casino's store.
_TAKE_LOCKS = (
    "SELECT pg_advisory_xact_lock(%s # hashtext(current_schema()), number) "
    "FROM unnest(%s::int[]) AS number"
)

# Keep-alives turn a vanished server into an error, where a query would wait for hours.
_CLIENT_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "tcp_user_timeout": "60000",
    "application_name": "fairwatch",
}
# Otherwise a worker whose host vanished would keep its locks, and stop the rest, for hours.
_SERVER_DEFAULTS = {"idle_in_transaction_session_timeout": "2min"}
# In `options`, a setting is `-c name=value` or `--name=value`, and a backslash escapes a space.
_SETTING = re.compile(r"(?<!\S)(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")
_APPLY = "SELECT set_config(name, value, %s) FROM unnest(%s::text[], %s::text[]) AS s(name, value)"

_USAGE = "Use sqlite:///fairwatch.db or postgresql://user:password@host/database."
_SCRIPTS = str(Path(__file__).parent / "migrations")
# Revision 0007 imports the module by this name, and a released migration is never edited.
sys.modules["fairwatch.audit.findings"] = findings
_BUSY_SECONDS = 5
_SQLITE_CACHE_KIB = 24 * 1024
# Alembic keeps the connection in a global, so two threads would alter each other's database.
_MIGRATING = threading.Lock()


_ROWS_AT_ONCE = 2000


def lane_of(key: RoundKey) -> int:
    """Rounds in one lane are written by one transaction at a time, and share a partition."""
    return crc32((key.player or key.game).encode()) % LANES


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.state = State(connection)
        self.ledger = StoredLedger(connection, self.state)
        self.wanted = WantedBalances(connection)
        self.tallies = Tallies(connection)
        self.findings = Findings(connection, self.tallies)
        self.rounds = Rounds(connection, self.tallies)
        self.witnesses = Witnesses(connection, self.state, self.rounds, self.findings)
        self.history = StoredHistory(connection)
        self.loose_events = LooseEvents(connection)
        self.asides = Asides(connection)
        self.inbox = Inbox(connection)
        self.backlog = Backlog(connection)
        self.coverage = Coverage(connection, self.state, self.lock)
        self.late_rounds = LateRounds(connection)

    def flush(self) -> None:
        """The last step before a commit."""
        if (changed := self.findings.blindness_changed_at) is not None:
            healed = any(e.severity == "info" and e.weighs for e in self.findings.ended)
            self.inbox.put(Note(overdue_from=changed, filling=healed))
        self.findings.history.flush()
        # Only now are both the findings and their rounds stored.
        follow_rounds(self.connection, self.rounds.moved)
        date_findings(self.connection, self.findings.undated)
        self.rounds.days.flush()
        self.tallies.flush()

    def lock(self, name: str) -> None:
        """Wait for whoever else holds this name, and hold it until the transaction ends."""
        self._advisory_locks(_NAMED_LOCKS, [crc32(name.encode()) >> 1])

    def lock_lanes(self, keys: Iterable[RoundKey]) -> None:
        self._advisory_locks(_LANE_LOCKS, map(lane_of, keys))

    def _advisory_locks(self, space: int, numbers: Iterable[int]) -> None:
        # SQLite has one writer at a time already. Sorting avoids deadlocks.
        if self.connection.dialect.name == "postgresql":
            self.connection.exec_driver_sql(_TAKE_LOCKS, (space, sorted(set(numbers))))


def postgresql_engine(url: URL, isolation: str, settings: Mapping[str, str]) -> Engine:
    url, asked = _without_settings(url)
    wanted = {**_SERVER_DEFAULTS, **asked, **settings}
    names, values = [*wanted], [*wanted.values()]
    engine = create_engine(
        url.set(query={**_CLIENT_DEFAULTS, **url.query}),
        paramstyle="format",
        isolation_level=isolation,
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect", insert=True)
    def configure_connection(connection: Any, entry: ConnectionPoolEntry) -> None:
        # A pooler greets us with a process id of its own making, to route cancellations by.
        (serving,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        entry.info["pooled"] = serving != connection.info.backend_pid
        if entry.info["pooled"]:
            connection.prepare_threshold = None
        else:
            connection.execute(_APPLY, (False, names, values))
        connection.commit()

    @event.listens_for(engine, "begin")
    def configure_transaction(connection: Connection) -> None:
        if connection.info["pooled"]:
            connection.exec_driver_sql(_APPLY, (True, names, values))

    return engine


def _without_settings(url: URL) -> tuple[URL, dict[str, str]]:
    """PgBouncer refuses `options`, or is set to drop them, so we apply their settings ourselves.

    Anything else in them is for a proxy, such as the name of an endpoint, and is passed on.
    """
    options = " ".join(url.normalized_query.get("options", ()))
    settings = {
        name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value)
        for name, value in _SETTING.findall(options)
    }
    url, rest = url.difference_update_query(["options"]), _SETTING.sub("", options).strip()
    return url.update_query_dict({"options": rest} if rest else {}), settings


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


@contextmanager
def scratch_copy(
    original: Database, progress: Callable[[int], None], only: Mapping[str, str] | None = None
) -> Iterator[Database]:
    """The original is only read, as of one moment. Even its schema is updated in the copy alone.

    With `only`, just the tables that it names are copied, each where its SQL condition holds.
    """
    with (
        TemporaryDirectory(prefix="fairwatch-") as folder,
        closing(Database(f"sqlite:///{folder}/copy.db")) as copy,
    ):
        if revision := original.revision():
            copy.migrate(revision)
            copy_rows(original, copy, progress, only)
        copy.migrate()
        yield copy


def copy_rows(
    original: Database,
    copy: Database,
    progress: Callable[[int], None],
    only: Mapping[str, str] | None = None,
) -> None:
    schema, copied = MetaData(), 0
    with copy.read() as target:
        schema.reflect(target.connection, only=lambda name, _: name != "alembic_version")
    with original.read() as source:
        for name, table in schema.tables.items():
            wanted = text("true" if only is None else only.get(name, "false"))
            query = select(table).where(wanted).execution_options(yield_per=_ROWS_AT_ONCE)
            for rows in source.connection.execute(query).mappings().partitions():
                with copy.write() as target:
                    target.connection.execute(insert(table), [*map(dict, rows)])
                progress(copied := copied + len(rows))
