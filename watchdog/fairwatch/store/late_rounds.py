"""Rounds that were stored after the signals may have passed their slot. Each is weighed once."""

from collections.abc import Collection, Iterable

from sqlalchemy import ClauseElement, Connection, Dialect, bindparam, delete, select

from fairwatch.audit.model import Round
from fairwatch.clock import steady_time
from fairwatch.store.rounds import unpack_round
from fairwatch.store.schema import late_rounds, rounds
from fairwatch.store.sql import execute_many, insert

_ITS_ROUND = (rounds.c.id == late_rounds.c.id) & (rounds.c.game == late_rounds.c.game)
_QUEUED = select(late_rounds.c.id).where(late_rounds.c.game == bindparam("game"))


class LateRounds:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, late: Iterable[Round]) -> None:
        rows = sorted((each.id, each.game, steady_time()) for each in late)
        execute_many(self._connection, _insert, rows)

    def discard(self, game: str, taken: Collection[Round]) -> None:
        """These were in time for their turn after all."""
        if taken and (queued := {*self._connection.scalars(_QUEUED, {"game": game})}):
            rows = [(each.id, game) for each in taken if each.id in queued]
            execute_many(self._connection, _delete, rows)

    def take(
        self, game: str, begun_by: int, ended_by: int, open_since: float, limit: int
    ) -> list[Round]:
        """One that is open may just have its close on the way, so it waits a moment."""
        waited = rounds.c.closed | (late_rounds.c.queued_at <= open_since)
        query = (
            select(rounds.c.summary)
            .select_from(late_rounds.join(rounds, _ITS_ROUND))
            .where(late_rounds.c.game == game, waited)
            # The sums keep the database to the short table.
            .where(rounds.c.slot + 0 <= begun_by, rounds.c.end_slot + 0 <= ended_by)
            .order_by(rounds.c.slot + 0)
        )
        taken = [*map(unpack_round, self._connection.scalars(query.limit(limit)).all())]
        execute_many(self._connection, _delete, [(each.id, each.game) for each in taken])
        return taken


def _insert(dialect: Dialect) -> ClauseElement:
    return insert(dialect, late_rounds).on_conflict_do_nothing()


def _delete(_dialect: Dialect) -> ClauseElement:
    columns = late_rounds.c
    return delete(late_rounds).where(columns.id == bindparam("a"), columns.game == bindparam("b"))
