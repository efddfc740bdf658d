"""In which slots each day's rounds lie, so that a list by date needs no index of every round."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import ClauseElement, Connection, Dialect, Integer, bindparam, case, func, select

from fairwatch.model.rounds import Round
from fairwatch.store.schema import round_days
from fairwatch.store.sql import execute_many, insert
from fairwatch.store.tallies import DAY

_NO_DAY = -1

_columns = round_days.c
_FIRST_DAY = bindparam("first", type_=Integer)
# Rounds that began before the period can lie far back, so each such day has a span of its own.
_BEGAN = case((_columns.began < _FIRST_DAY, _columns.began), else_=_FIRST_DAY).label("since")
_ROWS = (
    select(round_days, _BEGAN)
    .where(_columns.day.between(_FIRST_DAY, bindparam("last")), _columns.rounds > 0)
    .subquery()
)
_SPANS = select(
    _ROWS.c.game,
    _ROWS.c.verdict,
    func.min(_ROWS.c.first_slot),
    func.max(_ROWS.c.last_slot),
    func.sum(_ROWS.c.rounds),
).group_by(_ROWS.c.game, _ROWS.c.verdict, _ROWS.c.since)


class Span(NamedTuple):
    """These slots hold so many of the period's rounds, and perhaps others."""

    game: str
    verdict: str
    first_slot: int
    last_slot: int
    rounds: int


def filed_time(round_: Round) -> int | None:
    """A round belongs to the moment of its close, and until then to that of its start."""
    return round_.time if round_.close_time is None else round_.close_time


def day_of(time: int | None) -> int:
    """Days are counted from 1970, in UTC."""
    return _NO_DAY if time is None else time // DAY


class RoundDays:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._changes: dict[tuple[int, str, str, int], list[int]] = {}

    def add(self, round_: Round, sign: int) -> None:
        """A span never shrinks. It is passed over once it counts no round."""
        slot = round_.slot
        key = day_of(filed_time(round_)), round_.game, round_.verdict, day_of(round_.time)
        if (change := self._changes.get(key)) is None:
            self._changes[key] = [sign, slot, slot]
            return
        change[0] += sign
        if slot > change[2]:
            change[2] = slot
        elif slot < change[1]:
            change[1] = slot

    def flush(self) -> None:
        """Written last and in order, like the tallies."""
        rows = [(*key, *change) for key, change in sorted(self._changes.items())]
        self._changes.clear()
        execute_many(self._connection, _widen, rows)

    def spans(self, days: range) -> Iterator[Span]:
        rows = self._connection.execute(_SPANS, {"first": days[0], "last": days[-1]})
        return (Span._make((*row[:-1], int(row[-1]))) for row in rows.all())


def _widen(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, round_days)
    old, new = _columns, statement.excluded
    least, greatest = (
        (func.min, func.max) if dialect.name == "sqlite" else (func.least, func.greatest)
    )
    return statement.on_conflict_do_update(
        index_elements=round_days.primary_key,
        set_={
            "rounds": old.rounds + new.rounds,
            "first_slot": least(old.first_slot, new.first_slot),
            "last_slot": greatest(old.last_slot, new.last_slot),
        },
    )
