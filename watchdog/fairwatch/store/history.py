"""Questions about many rounds, and our own record of slot hashes."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    ClauseElement,
    Connection,
    Executable,
    bindparam,
    exists,
    false,
    func,
    literal_column,
    select,
    tuple_,
    update,
)

from fairwatch.model.rounds import RecordedHash, Round
from fairwatch.store.rounds import counter_column, unpack_round
from fairwatch.store.schema import rounds, slot_hashes
from fairwatch.store.sql import InList, insert_new, select_among

_ROUNDS = select(rounds.c.summary)
_SERIES_ORDER = (rounds.c.slot, rounds.c.counter, rounds.c.id)
_PLACE = tuple_(*(bindparam(each.name, type_=each.type) for each in _SERIES_ORDER))
_SERIES = _ROUNDS.where(
    rounds.c.player == bindparam("player"), rounds.c.game == bindparam("game")
).limit(bindparam("count"))
_BEFORE = _SERIES.where(
    rounds.c.slot <= bindparam("slot"), tuple_(*_SERIES_ORDER) < _PLACE
).order_by(*(column.desc() for column in _SERIES_ORDER))
_AFTER = _SERIES.where(
    rounds.c.slot >= bindparam("slot"), tuple_(*_SERIES_ORDER) > _PLACE
).order_by(*_SERIES_ORDER)
_ONE = _ROUNDS.where(rounds.c.game == bindparam("game"), rounds.c.id == bindparam("id"))
_HASHES = select(slot_hashes).where(
    slot_hashes.c.slot.between(bindparam("first"), bindparam("last"))
)


class StoredHistory:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, game: str, round_id: str) -> Round | None:
        return next(iter(self.rounds(_ONE, game=game, id=round_id)), None)

    def before(self, round_: Round, count: int) -> list[Round]:
        return self._neighbours(_BEFORE, round_, count)

    def after(self, round_: Round, count: int) -> list[Round]:
        return self._neighbours(_AFTER, round_, count)

    def recorded_hashes(self, first: int, last: int) -> dict[int, RecordedHash]:
        rows = self._connection.execute(_HASHES, {"first": first, "last": last})
        return {row.slot: RecordedHash(*row) for row in rows if row.parent_hash}

    def recorded_at(self, slots: Iterable[int]) -> dict[int, RecordedHash]:
        rows = select_among(self._connection, _hashes_at, slots)
        return {row[0]: RecordedHash(*row) for row in rows if row[2]}

    def record_hashes(self, records: Iterable[RecordedHash]) -> None:
        rows = [(each.slot, each.parent_slot, each.parent_hash) for each in records]
        insert_new(self._connection, slot_hashes, sorted(rows))

    def forget_hash(self, slot: int) -> None:
        """The row stays, empty, so that the next reading does not record the same hash again."""
        self._connection.execute(
            update(slot_hashes).where(slot_hashes.c.slot == slot).values(parent_hash=b"")
        )

    def shared(self, commitments: Iterable[bytes]) -> set[bytes]:
        """Those of the commitments that more than one round has."""
        return {each for (each,) in select_among(self._connection, _shared_among, commitments)}

    def started_between(self, first: int, last: int) -> list[Round]:
        return self.rounds(_ROUNDS.where(rounds.c.start_slot.between(first, last)))

    def ended_between(self, first: int, last: int) -> list[Round]:
        return self.rounds(_ROUNDS.where(rounds.c.end_slot.between(first, last)))

    def begun_between(self, game: str, first: int, last: int) -> list[Round]:
        # Joining the name to nothing keeps the database to the index by slot.
        within = rounds.c.slot.between(first, last), rounds.c.game.concat("") == game
        return self.rounds(_ROUNDS.where(*within)) if first <= last else []

    def open_slots(self, game: str, after: int, now: int, limit: int) -> list[int]:
        """When a game's earliest rounds began that are neither closed nor timed out."""
        unclosed = rounds.c.closed == false(), rounds.c.slot > after, rounds.c.end_slot + 0 > now
        query = select(rounds.c.slot).where(*unclosed, rounds.c.game.concat("") == game)
        return [*self._connection.scalars(query.order_by(rounds.c.slot).limit(limit))]

    def any_before(self, slot: int) -> bool:
        return bool(self._connection.scalar(select(exists().where(rounds.c.slot < slot))))

    def stride(self, first: int, last: int, most: int) -> int:
        """Return the slot up to which about `most` rounds begin or end, from `first` on."""
        for column in (rounds.c.slot, rounds.c.end_slot):
            query = select(column).where(column.between(first, last)).order_by(column)
            beyond = self._connection.scalar(query.offset(most).limit(1))
            last = last if beyond is None else beyond
        return last

    def _neighbours(self, query: Executable, round_: Round, count: int) -> list[Round]:
        return self.rounds(
            query,
            player=round_.player,
            game=round_.game,
            slot=round_.slot,
            counter=counter_column(round_.counter),
            id=round_.id,
            count=count,
        )

    def rounds(self, query: Executable, **parameters: Any) -> list[Round]:
        return [*map(unpack_round, self._connection.scalars(query, parameters).all())]


def _shared_among(commitments: InList) -> ClauseElement:
    query = select(rounds.c.commitment).where(rounds.c.commitment.in_(commitments))
    return query.group_by(rounds.c.commitment).having(func.count() > literal_column("1"))


def _hashes_at(slots: InList) -> ClauseElement:
    return select(slot_hashes).where(slot_hashes.c.slot.in_(slots))
