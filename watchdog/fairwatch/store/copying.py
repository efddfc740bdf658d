"""A private copy of a database, on which work can be tried while the service goes on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from tempfile import TemporaryDirectory

from sqlalchemy import MetaData, insert, select, text

from fairwatch.store.database import Database

_ROWS_AT_ONCE = 2000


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
