"""Running totals, for all time and by period, so that no page has to count rounds."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import ClauseElement, Connection, Dialect, func, select

from fairwatch.store.schema import tallies
from fairwatch.store.sql import execute_many, insert

ALL_TIME, FIVE_MINUTES, HOUR, DAY = 0, 300, 3600, 86_400

Totals = dict[str, dict[str, float]]
"""By game, then by tally name. What belongs to no game is under the empty name."""


class Tallies:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stored: Totals | None = None
        self._changes: defaultdict[tuple[str, int | None], defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )

    def add(
        self, game: str, time: int | None, amounts: Iterable[tuple[str, float]], sign: int = 1
    ) -> None:
        """With no time, the amounts count towards all time only."""
        changes = self._changes[game, None if time is None else time - time % FIVE_MINUTES]
        for name, amount in amounts:
            changes[name] += sign * amount

    def total(self, game: str, name: str) -> float:
        """For all time, with what this transaction has added."""
        if self._stored is None:
            self._stored = self.totals()
        added = sum(each.get(name, 0) for (of, _), each in self._changes.items() if of == game)
        return self._stored.get(game, {}).get(name, 0) + added

    def names(self, game: str, prefix: str) -> set[str]:
        """Those that begin so, and whose total is above zero."""
        self.total(game, prefix)
        known = [
            *(self._stored or {}).get(game, ()),
            *(name for each in self._changes.values() for name in each),
        ]
        return {name for name in {*known} if name.startswith(prefix) and self.total(game, name) > 0}

    def flush(self) -> None:
        """Written last and in order: every writer needs these rows, and holds them until commit."""
        rows: defaultdict[tuple[int, int, str, str], float] = defaultdict(float)
        for (game, time), changes in self._changes.items():
            periods = [(ALL_TIME, 0)]
            if time is not None:
                periods += [(period, time - time % period) for period in (FIVE_MINUTES, HOUR, DAY)]
            for name, change in changes.items():
                for period, start_time in periods:
                    rows[period, start_time, game, name] += change
        self._changes.clear()
        self._stored = None
        changed = [(*key, change) for key, change in sorted(rows.items()) if change]
        execute_many(self._connection, _increment, changed)

    def totals(self, period: int = ALL_TIME, since: int = 0) -> Totals:
        """Sum the periods of this length that begin at or after `since`."""
        query = (
            select(tallies.c.game, tallies.c.name, func.sum(tallies.c.value))
            .where(tallies.c.period == period, tallies.c.start_time >= since)
            .group_by(tallies.c.game, tallies.c.name)
        )
        totals: Totals = {}
        for game, name, value in self._connection.execute(query):
            totals.setdefault(game, {})[name] = value
        return totals

    def by_day(self, name: str, times: range) -> dict[int, int]:
        """A count over all games, by the start of each day that has any."""
        query = (
            select(tallies.c.start_time, func.sum(tallies.c.value))
            .where(tallies.c.period == DAY, tallies.c.name == name)
            .where(tallies.c.start_time >= times.start, tallies.c.start_time < times.stop)
            .group_by(tallies.c.start_time)
        )
        return {start: int(count) for start, count in self._connection.execute(query) if count}

    def latest_time(self) -> int | None:
        """When the newest five minutes with any play began."""
        query = select(func.max(tallies.c.start_time)).where(tallies.c.period == FIVE_MINUTES)
        latest: int | None = self._connection.scalar(query)
        return latest


def _increment(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, tallies)
    return statement.on_conflict_do_update(
        index_elements=tallies.primary_key,
        set_={"value": tallies.c.value + statement.excluded.value},
    )
