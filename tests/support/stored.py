"""Drive the verifier and the monitor on a database, with no node and no event loop."""

from contextlib import closing, contextmanager

from fairwatch.service.bus import Batch, store_batch
from fairwatch.service.monitor import monitor_step
from fairwatch.store.database import Database, copy_rows
from fairwatch.store.summary import read_summary
from tests.support import data

_FORGET_NEW_TOTALS = (
    "DELETE FROM tallies WHERE name = 'returned' OR name LIKE 'checked:%' "
    "OR name LIKE 'with_stake:%' OR name LIKE 'stakes:%' OR name LIKE 'faded:%'"
)


def store(database, transactions, casino=None, *, batch_size=1000, up_to=None):
    """Verify and review the transactions, then mark them complete up to their last slot."""
    casino = casino or data.casino()
    for start in range(0, len(transactions), batch_size):
        readings = [
            casino.reader.transaction(data.parsed(each))
            for each in transactions[start : start + batch_size]
        ]
        events = [event for each in readings for event in each.for_engine()]
        deliver(
            database,
            casino,
            Batch(events, [spot for each in readings for spot in casino.blind_spots(each)]),
        )
    up_to = max((each["slot"] for each in transactions), default=0) if up_to is None else up_to
    deliver(database, casino, Batch(watermarks={0: up_to}))
    return stored_report(database, casino)


def deliver(database, casino, batch):
    with database.write() as session:
        store_batch(session, casino, batch)
    more = True
    while more:
        with database.write() as session:
            more = monitor_step(session, casino)


def stored_report(database, casino):
    with database.read() as session:
        findings = [each.to_json() for each in session.findings.page()]
        return {"rounds": read_summary(session).rounds(casino.games), "findings": findings}


@contextmanager
def upgraded(database, folder, *statements):
    """A copy in the last release's tables, altered as that would have had it, and migrated."""
    with closing(Database(f"sqlite:///{folder}/upgraded.db")) as copy:
        copy.migrate("0007")
        copy_rows(database, copy, lambda _rows: None)
        with copy.write() as session:
            for statement in (_FORGET_NEW_TOTALS, *statements):
                session.connection.exec_driver_sql(statement)
        copy.migrate()
        with copy.write() as session:
            yield session
