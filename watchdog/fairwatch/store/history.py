"""Questions about many rounds, and our own record of slot hashes. Serves as a `History`."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Dialect,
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

from fairwatch.audit.model import RecordedHash, Round
from fairwatch.audit.tallies import CONFIRMS_RULES
from fairwatch.store.rounds import counter_column, unpack_round
from fairwatch.store.schema import findings, rounds, slot_hashes
from fairwatch.store.sql import InList, execute_many, insert, select_among
from fairwatch.store.tallies import Tallies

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
_EARLIEST = (
    _ROUNDS.where(rounds.c.commitment == bindparam("commitment"))
    .order_by(rounds.c.slot, rounds.c.block_index, rounds.c.counter, rounds.c.id)
    .limit(2)
)
_HASHES = select(slot_hashes).where(
    slot_hashes.c.slot.between(bindparam("first"), bindparam("last"))
)


class StoredHistory:
    def __init__(self, connection: Connection, tallies: Tallies) -> None:
        self._connection = connection
        self._tallies = tallies
        self._confirmed_games: set[str] | None = None

    def get(self, game: str, round_id: str) -> Round | None:
        return next(iter(self._rounds(_ONE, game=game, id=round_id)), None)

    def before(self, round_: Round, count: int) -> list[Round]:
        return self._neighbours(_BEFORE, round_, count)

    def after(self, round_: Round, count: int) -> list[Round]:
        return self._neighbours(_AFTER, round_, count)

    def earliest_with(self, commitment: bytes) -> list[Round]:
        return self._rounds(_EARLIEST, commitment=commitment)

    def recorded_hash(self, slot: int) -> RecordedHash | None:
        return self.recorded_hashes(slot, slot).get(slot)

    def rules_confirmed(self, game: str) -> bool:
        if self._confirmed_games is None:
            totals = self._tallies.totals().items()
            self._confirmed_games = {name for name, of in totals if of.get(CONFIRMS_RULES)}
        return game in self._confirmed_games or self._tallies.unflushed(game, CONFIRMS_RULES) > 0

    def recorded_hashes(self, first: int, last: int) -> dict[int, RecordedHash]:
        rows = self._connection.execute(_HASHES, {"first": first, "last": last})
        return {row.slot: RecordedHash(*row) for row in rows if row.parent_hash}

    def recorded_at(self, slots: Iterable[int]) -> dict[int, bytes]:
        """The hash that a transaction in each slot saw, for the slots that we have."""
        rows = select_among(self._connection, _hashes_at, slots)
        return {slot: parent_hash for slot, parent_hash in rows if parent_hash}

    def record_hashes(self, records: Iterable[RecordedHash]) -> None:
        rows = [(each.slot, each.parent_slot, each.parent_hash) for each in records]
        execute_many(self._connection, _record_hash, sorted(rows))

    def forget_hash(self, slot: int) -> None:
        """The row stays, empty, so that the next reading does not record the same hash again."""
        self._connection.execute(
            update(slot_hashes).where(slot_hashes.c.slot == slot).values(parent_hash=b"")
        )

    def shared(self, commitments: Iterable[bytes]) -> set[bytes]:
        """Those of the commitments that more than one round has."""
        return {each for (each,) in select_among(self._connection, _shared_among, commitments)}

    def amended_with(self, commitment: bytes) -> list[Round]:
        """The rounds with this commitment whose verdict rests on a context."""
        condition = (rounds.c.commitment == commitment) & rounds.c.context.is_not(None)
        return self._rounds(_ROUNDS.where(condition))

    def amended_between(self, first: int, last: int) -> list[Round]:
        condition = rounds.c.slot.between(first, last) & rounds.c.context.is_not(None)
        return self._rounds(_ROUNDS.where(condition))

    def started_between(self, first: int, last: int) -> list[Round]:
        return self._rounds(_ROUNDS.where(rounds.c.start_slot.between(first, last)))

    def ended_between(self, first: int, last: int) -> list[Round]:
        return self._rounds(_ROUNDS.where(rounds.c.end_slot.between(first, last)))

    def any_before(self, slot: int) -> bool:
        return bool(self._connection.scalar(select(exists().where(rounds.c.slot < slot))))

    def stride(self, first: int, last: int, most: int) -> int:
        """Return the slot up to which about `most` rounds begin or end, from `first` on."""
        for column in (rounds.c.slot, rounds.c.end_slot):
            query = select(column).where(column.between(first, last)).order_by(column)
            beyond = self._connection.scalar(query.offset(most).limit(1))
            last = last if beyond is None else beyond
        return last

    def skipping_between(self, first: int, last: int) -> list[Round]:
        """The rounds whose counter is more than one above their predecessor's."""
        earlier = rounds.alias("earlier")
        previous_counter = (
            select(earlier.c.counter)
            .where(earlier.c.player == rounds.c.player, earlier.c.game == rounds.c.game)
            .where(earlier.c.slot <= rounds.c.slot)
            .where((earlier.c.slot < rounds.c.slot) | (earlier.c.counter < rounds.c.counter))
            .order_by(earlier.c.slot.desc(), earlier.c.counter.desc())
            .limit(1)
            .scalar_subquery()
        )
        skips = previous_counter < rounds.c.counter - 1
        return self._rounds(_ROUNDS.where(rounds.c.slot.between(first, last), skips))

    def newly_overdue(self, after_slot: int, by_slot: int, limit: int) -> list[Round]:
        """Open rounds begun after one slot, timed out by another, and not yet reported."""
        reported = exists().where(
            findings.c.round == rounds.c.id,
            findings.c.game == rounds.c.game,
            findings.c.check_name.concat("") == "round_overdue",  # Keeps to the index by round.
            findings.c.status == "open",
        )
        timed_out: ColumnElement[bool] = rounds.c.end_slot + 0 <= by_slot  # Keeps to the open ones.
        unclosed = (rounds.c.closed == false()) & (rounds.c.slot > after_slot)
        return self._rounds(_ROUNDS.where(unclosed, timed_out, ~reported).limit(limit))

    def _neighbours(self, query: Executable, round_: Round, count: int) -> list[Round]:
        return self._rounds(
            query,
            player=round_.player,
            game=round_.game,
            slot=round_.slot,
            counter=counter_column(round_.counter),
            id=round_.id,
            count=count,
        )

    def _rounds(self, query: Executable, **parameters: Any) -> list[Round]:
        return [*map(unpack_round, self._connection.scalars(query, parameters).all())]


def _shared_among(commitments: InList) -> ClauseElement:
    query = select(rounds.c.commitment).where(rounds.c.commitment.in_(commitments))
    return query.group_by(rounds.c.commitment).having(func.count() > literal_column("1"))


def _hashes_at(slots: InList) -> ClauseElement:
    columns = slot_hashes.c
    return select(columns.slot, columns.parent_hash).where(columns.slot.in_(slots))


def _record_hash(dialect: Dialect) -> ClauseElement:
    return insert(dialect, slot_hashes).on_conflict_do_nothing()
