"""Starts that were chosen to be measured, and the slots that late starts passed over."""

from collections.abc import Iterable, Mapping

import msgspec
from msgspec import Struct
from sqlalchemy import (
    ClauseElement,
    Dialect,
    func,
    select,
    update,
)

from fairwatch.audit.model import Round
from fairwatch.audit.signals.records import StartSample, can_be_sampled
from fairwatch.audit.tallies import sample_contribution
from fairwatch.store.rounds import unpack_round
from fairwatch.store.schema import rounds, slot_hashes, starts
from fairwatch.store.session import Session
from fairwatch.store.sql import chunks, execute_many, insert

# The queue is refilled as it empties, so the sample is as large as the RPC budget allows.
_QUEUE_LENGTH = 8
_LOOKED_AT = 4 * _QUEUE_LENGTH

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(StartSample).decode


class Chosen(Struct, frozen=True):
    game: str
    round: str


def choose(session: Session, first: int, last: int) -> None:
    """Queue the earliest starts in a range. Nothing that happened after a start bears on it."""
    connection = session.connection
    queued = connection.scalar(select(func.count()).where(starts.c.pending.is_(True))) or 0
    if queued >= _QUEUE_LENGTH:
        return
    query = (
        select(rounds.c.summary)
        .where(rounds.c.start_slot.between(first, last))
        .order_by(rounds.c.start_slot, rounds.c.block_index, rounds.c.id)
        .limit(_LOOKED_AT)
    )
    candidates = filter(can_be_sampled, map(unpack_round, connection.scalars(query).all()))
    rows = [(each.game, each.id, each.slot, True, _pack(StartSample())) for each in candidates]
    execute_many(connection, _insert_new, rows[: _QUEUE_LENGTH - queued])


def next_to_measure(session: Session) -> Chosen | None:
    query = select(starts.c.game, starts.c.round).where(starts.c.pending.is_(True))
    row = session.connection.execute(query.order_by(starts.c.slot).limit(1)).first()
    return None if row is None else Chosen(*row)


def save_measurement(
    session: Session, chosen: Chosen, round_: Round | None, sample: StartSample
) -> None:
    """Of two subscribers that measured one start, the first counts."""
    still_pending = update(starts).where(
        starts.c.game == chosen.game, starts.c.round == chosen.round, starts.c.pending.is_(True)
    )
    saved = session.connection.execute(still_pending.values(pending=False, body=_pack(sample)))
    if saved.rowcount and round_:
        session.tallies.add(round_.game, round_.time, sample_contribution(sample))


def chosen_between(session: Session, first: int, last: int) -> set[tuple[str, str]]:
    query = select(starts.c.game, starts.c.round).where(starts.c.slot.between(first, last))
    return {(game, round_id) for game, round_id in session.connection.execute(query)}


def late_among(session: Session, begun: Iterable[Round]) -> set[tuple[str, str]]:
    query = select(starts.c.game, starts.c.round, starts.c.body)
    return {
        (game, round_id)
        for slots in chunks({each.start_slot for each in begun if each.start_slot is not None})
        for game, round_id, body in session.connection.execute(
            query.where(starts.c.slot.in_(slots))
        )
        if _unpack(body).first_passed_slot is not None
    }


def get(session: Session, game: str, round_id: str) -> StartSample | None:
    body = session.connection.scalar(
        select(starts.c.body).where(
            starts.c.game == game, starts.c.round == round_id, starts.c.pending.is_(False)
        )
    )
    return None if body is None else _unpack(body)


def save_late(session: Session, late: Mapping[tuple[str, str, int], StartSample]) -> None:
    """Take samples by game, round and start slot."""
    rows = [(*key, False, _pack(late[key])) for key in sorted(late)]
    execute_many(session.connection, _replace_body, rows)


def recorded_span(session: Session) -> range:
    """From the first to the last slot whose hash we have."""
    ends = (select(end(slot_hashes.c.slot)).scalar_subquery() for end in (func.min, func.max))
    first, last = session.connection.execute(select(*ends)).one()
    return range(0) if first is None else range(first, last + 1)


def _insert_new(dialect: Dialect) -> ClauseElement:
    return insert(dialect, starts).on_conflict_do_nothing()


def _replace_body(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, starts)
    return statement.on_conflict_do_update(
        index_elements=starts.primary_key, set_={"body": statement.excluded.body}
    )
