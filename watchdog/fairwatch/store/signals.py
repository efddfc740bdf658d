"""The signals' state, the history of their evidence, and what is known of each start."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ClauseElement, Dialect, bindparam, select

from fairwatch.audit.model import Round
from fairwatch.audit.signals.records import StartSample
from fairwatch.audit.signals.scoring import Reading, reading
from fairwatch.audit.signals.settings import SignalSettings
from fairwatch.audit.signals.state import PlayerKey, PlayerState, TimelineState
from fairwatch.store import starts
from fairwatch.store.schema import signal_evidence, signal_players
from fairwatch.store.session import Session
from fairwatch.store.sql import InList, execute_many, insert, select_among
from fairwatch.store.tallies import DAY, FIVE_MINUTES, HOUR

_pack = msgspec.msgpack.Encoder().encode
_unpack_player = msgspec.msgpack.Decoder(PlayerState).decode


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


def start_sample(session: Session, round_: Round) -> StartSample | None:
    """None unless the round's start was measured, or was late."""
    return starts.get(session, round_.game, round_.id)


def load_timeline(session: Session) -> TimelineState:
    saved = session.state.get("signals", _Saved)
    return saved.timeline if saved else TimelineState()


def save_timeline(session: Session, state: TimelineState, settings: SignalSettings) -> None:
    current = [
        SignalEvidence(name, check, *reading(signal, settings))
        for name, game in sorted(state.games.items())
        for check, signal in sorted(game.signals.items())
    ]
    session.state.put("signals", _Saved(state, current))


def load_players(session: Session, keys: Collection[PlayerKey]) -> dict[PlayerKey, PlayerState]:
    states = {}
    for game in {game for game, _ in keys}:
        players = sorted(player for its_game, player in keys if its_game == game)
        for player, state in select_among(session.connection, _states_of, players, game):
            states[game, player] = _unpack_player(state)
    return states


def save_players(session: Session, players: Mapping[PlayerKey, PlayerState]) -> None:
    rows = [(*key, _pack(players[key])) for key in sorted(players)]
    execute_many(session.connection, _upsert_player, rows)


def save_readings(session: Session, readings: Mapping[tuple[str, str, int], Reading]) -> None:
    highest: dict[tuple[Any, ...], Reading] = {}
    for (game, check, time), each in readings.items():
        for period in (FIVE_MINUTES, HOUR, DAY):
            key = period, time - time % period, game, check
            highest[key] = max(each, highest.get(key, each))
    rows = [(*key, *each) for key, each in sorted(highest.items())]
    execute_many(session.connection, _keep_highest, rows)


def _states_of(players: InList) -> ClauseElement:
    columns = signal_players.c
    query = select(columns.player, columns.state)
    return query.where(columns.game == bindparam("game"), columns.player.in_(players))


def _upsert_player(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, signal_players)
    return statement.on_conflict_do_update(
        index_elements=signal_players.primary_key, set_={"state": statement.excluded.state}
    )


def _keep_highest(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, signal_evidence)
    new = statement.excluded
    return statement.on_conflict_do_update(
        index_elements=signal_evidence.primary_key,
        set_={each.name: new[each.name] for each in signal_evidence.c if not each.primary_key},
        where=new.evidence_log10 >= signal_evidence.c.evidence_log10,
    )
