"""One database transaction, and the queries that can run in it."""

from collections.abc import Iterable
from zlib import crc32

from sqlalchemy import Connection

from fairwatch.audit.model import RoundKey
from fairwatch.store.backlog import Backlog
from fairwatch.store.coverage import Coverage
from fairwatch.store.findings import Findings
from fairwatch.store.history import StoredHistory
from fairwatch.store.inbox import Inbox, Note
from fairwatch.store.late_rounds import LateRounds
from fairwatch.store.loose_events import LooseEvents
from fairwatch.store.rounds import Rounds
from fairwatch.store.state import State
from fairwatch.store.tallies import Tallies

# Divisible by most partition counts, so that the lanes spread evenly over them.
LANES = 120

_NAMED_LOCKS, _LANE_LOCKS = 0x66770001, 0x66770002


def lane_of(key: RoundKey) -> int:
    """Rounds in one lane are written by one transaction at a time, and share a partition."""
    return crc32((key.player or key.game).encode()) % LANES


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.state = State(connection)
        self.tallies = Tallies(connection)
        self.findings = Findings(connection, self.tallies)
        self.rounds = Rounds(connection, self.tallies)
        self.history = StoredHistory(connection)
        self.loose_events = LooseEvents(connection)
        self.inbox = Inbox(connection)
        self.backlog = Backlog(connection)
        self.coverage = Coverage(connection, self.state, self.lock)
        self.late_rounds = LateRounds(connection)

    def flush(self) -> None:
        """The last step before a commit."""
        if (changed := self.findings.blindness_changed_at) is not None:
            healed = any(each.severity == "info" for each in self.findings.ended)
            self.inbox.put(Note(overdue_from=changed, filling=healed))
        self.findings.history.flush()
        self.tallies.flush()

    def lock(self, name: str) -> None:
        """Wait for whoever else holds this name, and hold it until the transaction ends."""
        self._advisory_locks(_NAMED_LOCKS, [crc32(name.encode()) >> 1])

    def lock_lanes(self, keys: Iterable[RoundKey]) -> None:
        self._advisory_locks(_LANE_LOCKS, map(lane_of, keys))

    def _advisory_locks(self, space: int, numbers: Iterable[int]) -> None:
        # SQLite has one writer at a time already. Sorting avoids deadlocks.
        if self.connection.dialect.name == "postgresql":
            self.connection.exec_driver_sql(
                "SELECT pg_advisory_xact_lock(%s, number) FROM unnest(%s::int[]) AS number",
                (space, sorted(set(numbers))),
            )
