"""Rounds that were stored after the signals may have passed their slot. Each is weighed once."""

from collections.abc import Iterable

from sqlalchemy import ClauseElement, Connection, Dialect, bindparam, delete, select

from fairwatch.audit.model import Round
from fairwatch.clock import steady_time
from fairwatch.store.rounds import unpack_round
from fairwatch.store.schema import late_rounds, rounds
from fairwatch.store.sql import execute_many, insert

_ITS_ROUND = (rounds.c.id == late_rounds.c.id) & (rounds.c.game == late_rounds.c.game)


class LateRounds:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, late: Iterable[Round]) -> None:
        rows = sorted((each.id, each.game, steady_time()) for each in late)
        execute_many(self._connection, _insert, rows)

    def among_ended(self, first: int, last: int) -> set[tuple[str, str]]:
        """The games and ids of those that ended in these slots."""
        query = select(late_rounds.c.game, late_rounds.c.id).join(rounds, _ITS_ROUND)
        within = (rounds.c.end_slot + 0).between(first, last)  # Keeps to the short table.
        return {(game, id_) for game, id_ in self._connection.execute(query.where(within))}

    def take(self, by_slot: int, open_since: float, limit: int) -> list[Round]:
        """Those that ended by a slot. One that is open may just have its close on the way."""
        waited = rounds.c.closed | (late_rounds.c.queued_at <= open_since)
        query = (
            select(rounds.c.summary)
            .select_from(late_rounds.join(rounds, _ITS_ROUND))
            .where(rounds.c.end_slot + 0 <= by_slot, waited)
            .order_by(rounds.c.end_slot + 0)
        )
        taken = [*map(unpack_round, self._connection.scalars(query.limit(limit)).all())]
        execute_many(self._connection, _delete, [(each.id, each.game) for each in taken])
        return taken


def _insert(dialect: Dialect) -> ClauseElement:
    return insert(dialect, late_rounds).on_conflict_do_nothing()


def _delete(_dialect: Dialect) -> ClauseElement:
    columns = late_rounds.c
    return delete(late_rounds).where(columns.id == bindparam("a"), columns.game == bindparam("b"))
