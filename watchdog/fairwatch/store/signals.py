"""The signals' state, the history of their evidence, and what is known of each start."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import (
    ClauseElement,
    Connection,
    Dialect,
    Select,
    bindparam,
    delete,
    func,
    select,
    update,
)

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.storage import RoundRef
from fairwatch.engine.tallies import sample_contribution
from fairwatch.model.acceptance import announceable
from fairwatch.model.findings import Citation, Facts, Finding
from fairwatch.model.rounds import Round
from fairwatch.signals.episodes import Scope, scope_of
from fairwatch.signals.likelihoods import CHECKS
from fairwatch.signals.scoring import Reading, TrailPoint, reading
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.state import (
    PlayerKey,
    PlayerState,
    StartSample,
    TimelineState,
    can_be_sampled,
)
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import cite
from fairwatch.store.rounds import unpack_round
from fairwatch.store.schema import (
    rounds,
    signal_evidence,
    signal_players,
    signal_trails,
    slot_hashes,
    starts,
    unaudited,
)
from fairwatch.store.sql import (
    InList,
    chunks,
    execute_many,
    insert,
    insert_new,
    select_among,
    upsert,
)
from fairwatch.store.tallies import DAY, FIVE_MINUTES, HOUR

# The queue is refilled as it empties, so the sample is as large as the RPC budget allows.
_QUEUE_LENGTH = 8
_LOOKED_AT = 4 * _QUEUE_LENGTH

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(StartSample).decode

MOST_POINTS = 30

_columns = signal_trails.c
_POINTS = select(*(_columns[name] for name in TrailPoint._fields)).where(
    _columns.game == bindparam("game"),
    _columns.check_name == bindparam("check"),
    _columns.player == bindparam("player"),
    _columns.tier == bindparam("tier"),
    _columns.slot.between(bindparam("first"), bindparam("last")),
)
_EARLIEST = _POINTS.order_by(_columns.slot, _columns.batch).limit(MOST_POINTS + 1)
_LATEST = _POINTS.order_by(_columns.slot.desc(), _columns.batch.desc()).limit(1)
_unpack_player = msgspec.msgpack.Decoder(PlayerState).decode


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
    insert_new(connection, starts, rows[: _QUEUE_LENGTH - queued])


def next_to_measure(session: Session) -> RoundRef | None:
    query = select(starts.c.game, starts.c.round).where(starts.c.pending.is_(True))
    row = session.connection.execute(query.order_by(starts.c.slot).limit(1)).first()
    return None if row is None else (row.game, row.round)


def save_measurement(
    session: Session, chosen: RoundRef, round_: Round | None, sample: StartSample
) -> None:
    """Of two subscribers that measured one start, the first counts."""
    still_pending = update(starts).where(
        starts.c.game == chosen[0], starts.c.round == chosen[1], starts.c.pending.is_(True)
    )
    saved = session.connection.execute(still_pending.values(pending=False, body=_pack(sample)))
    if saved.rowcount and round_:
        session.tallies.add(round_.game, round_.time, sample_contribution(sample))


def chosen_between(session: Session, first: int, last: int) -> set[RoundRef]:
    query = select(starts.c.game, starts.c.round).where(starts.c.slot.between(first, last))
    return {(game, round_id) for game, round_id in session.connection.execute(query)}


def late_among(session: Session, begun: Iterable[Round]) -> set[RoundRef]:
    query = select(starts.c.game, starts.c.round, starts.c.body)
    return {
        (game, round_id)
        for slots in chunks({each.start_slot for each in begun if each.start_slot is not None})
        for game, round_id, body in session.connection.execute(
            query.where(starts.c.slot.in_(slots))
        )
        if _unpack(body).first_passed_slot is not None
    }


def start_sample(session: Session, game: str, round_id: str) -> StartSample | None:
    """None unless the round's start was measured, or was late."""
    body = session.connection.scalar(
        select(starts.c.body).where(
            starts.c.game == game, starts.c.round == round_id, starts.c.pending.is_(False)
        )
    )
    return None if body is None else _unpack(body)


def save_late(session: Session, late: Mapping[tuple[str, str, int], StartSample]) -> None:
    """Take samples by game, round and start slot."""
    rows = [(*key, False, _pack(late[key])) for key in sorted(late)]
    upsert(session.connection, starts, rows, "body")


def recorded_span(session: Session) -> range:
    """From the first to the last slot whose hash we have."""
    ends = (select(end(slot_hashes.c.slot)).scalar_subquery() for end in (func.min, func.max))
    first, last = session.connection.execute(select(*ends)).one()
    return range(0) if first is None else range(first, last + 1)


def save_trails(connection: Connection, points: Iterable[tuple[Scope, TrailPoint]]) -> None:
    insert_new(connection, signal_trails, [(*scope, *point) for scope, point in points])


def trail_of(connection: Connection, finding: Finding) -> list[TrailPoint]:
    """Oldest first. A long trail is sampled at even steps, and at its peak."""
    if finding.slot is None or finding.until_slot is None:
        return []
    scope = scope_of(finding)
    # Once it is over, its fall is shown for as long as its rise took.
    end = 2 * finding.until_slot - finding.slot if finding.resolved else MAX_SLOT

    def points(query: Select[Any], last: int) -> list[TrailPoint]:
        bounds = scope._asdict() | {"first": finding.slot, "last": min(last, MAX_SLOT)}
        return [*map(TrailPoint._make, connection.execute(query, bounds))]

    earliest = points(_EARLIEST, end)
    if len(earliest) <= MOST_POINTS:
        return earliest
    first, (latest,) = earliest[0], points(_LATEST, end)
    steps = MOST_POINTS - 2
    probes = [first.slot + (latest.slot - first.slot) * step // steps for step in range(1, steps)]
    sampled = (point for slot in {*probes, finding.until_slot} for point in points(_LATEST, slot))
    return sorted({first, latest, *sampled})


class SignalEvidence(Struct, frozen=True):
    """A whole game's evidence for one check. Players and tiers have tests of their own."""

    game: str
    check: str
    evidence_log10: float
    threshold_log10: float
    rounds: int


class _Saved(Struct):
    timeline: TimelineState
    current: list[SignalEvidence]


def current_evidence(session: Session) -> list[SignalEvidence]:
    """One for each game and check that has seen a round."""
    saved = session.state.get("signals", _Saved)
    return saved.current if saved else []


def load_timeline(session: Session) -> TimelineState:
    saved = session.state.get("signals", _Saved)
    return saved.timeline if saved else TimelineState()


def save_timeline(session: Session, state: TimelineState, settings: SignalSettings) -> None:
    current = [
        SignalEvidence(name, check, *reading(signal, settings))
        for name, game in sorted(state.games.items())
        for check, signal in sorted(game.signals.items())
        if name and signal.rounds and check in CHECKS
    ]
    session.state.put("signals", _Saved(state, current))


def restore_usual_terms(session: Session, accepted: Finding, settings: SignalSettings) -> None:
    """Go back to the terms that this change replaced, unless others have followed it."""
    state, facts = load_timeline(session), accepted.facts or Facts()
    change, game = announceable(accepted), state.games.get(accepted.game or "")
    watch = game.terms.get(change.term or "") if change and game else None
    if change and watch and facts.expected and str(watch.usual) == change.value:
        watch.usual = msgspec.structs.astuple(facts.expected)[0]
        save_timeline(session, state, settings)


def load_players(session: Session, keys: Collection[PlayerKey]) -> dict[PlayerKey, PlayerState]:
    states = {}
    for game in {game for game, _ in keys}:
        players = sorted(player for its_game, player in keys if its_game == game)
        for player, state in select_among(session.connection, _states_of, players, game):
            states[game, player] = _unpack_player(state)
    return states


def save_players(session: Session, players: Mapping[PlayerKey, PlayerState]) -> None:
    rows = [(*key, _pack(players[key])) for key in sorted(players)]
    upsert(session.connection, signal_players, rows)


def save_readings(session: Session, readings: Mapping[tuple[str, str, int], Reading]) -> None:
    highest: dict[tuple[Any, ...], Reading] = {}
    for (game, check, time), each in readings.items():
        for period in (FIVE_MINUTES, HOUR, DAY):
            key = period, time - time % period, game, check
            highest[key] = max(each, highest.get(key, each))
    rows = [(*key, *each) for key, each in sorted(highest.items())]
    execute_many(session.connection, _keep_highest, rows)


def save_unaudited(
    session: Session, transactions: Iterable[tuple[int, str]], answered: Iterable[tuple[int, str]]
) -> None:
    insert_new(session.connection, unaudited, sorted({*transactions}))
    for chunk in chunks(sorted(answered)):
        within = unaudited.c.slot.between(chunk[0][0], chunk[-1][0])
        named = unaudited.c.signature.in_([signature for _, signature in chunk])
        session.connection.execute(delete(unaudited).where(within, named))


def take_unaudited(session: Session, first: int, last: int) -> list[int]:
    """Their slots, in order. Any before `first` are repeats of those that were counted."""
    taken = delete(unaudited).where(unaudited.c.slot <= last).returning(*unaudited.c)
    counted = [row for row in session.connection.execute(taken) if row.slot >= first]
    cite(session.connection, (Citation("unaudited_activity", "", *row) for row in counted))
    return sorted(row.slot for row in counted)


def _states_of(players: InList) -> ClauseElement:
    columns = signal_players.c
    query = select(columns.player, columns.state)
    return query.where(columns.game == bindparam("game"), columns.player.in_(players))


def _keep_highest(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, signal_evidence)
    new = statement.excluded
    return statement.on_conflict_do_update(
        index_elements=signal_evidence.primary_key,
        set_={each.name: new[each.name] for each in signal_evidence.c if not each.primary_key},
        where=new.evidence_log10 >= signal_evidence.c.evidence_log10,
    )
