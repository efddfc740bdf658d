"""A private copy of a database, on which work can be tried while the service goes on."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory

from sqlalchemy import MetaData, insert, select

from fairwatch.store.database import Database

_ROWS_AT_ONCE = 2000


@contextmanager
def scratch_copy(original: Database, progress: Callable[[int], None]) -> Iterator[Database]:
    """The original is only read, as of one moment. Even its schema is updated in the copy alone."""
    with (
        TemporaryDirectory(prefix="fairwatch-") as folder,
        closing(Database(f"sqlite:///{folder}/copy.db")) as copy,
    ):
        if revision := original.revision():
            copy.migrate(revision)
            _copy_rows(original, copy, progress)
        copy.migrate()
        yield copy


def _copy_rows(original: Database, copy: Database, progress: Callable[[int], None]) -> None:
    schema, copied = MetaData(), 0
    with copy.read() as target:
        schema.reflect(target.connection, only=lambda name, _: name != "alembic_version")
    with original.read() as source:
        for table in schema.tables.values():
            query = select(table).execution_options(yield_per=_ROWS_AT_ONCE)
            for rows in source.connection.execute(query).mappings().partitions():
                with copy.write() as target:
                    target.connection.execute(insert(table), [*map(dict, rows)])
                progress(copied := copied + len(rows))
