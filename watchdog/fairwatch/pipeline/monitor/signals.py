"""Run the timeline on the store, within the monitor's transaction."""

from collections.abc import Collection, Container, Iterable, Mapping
from functools import cached_property

from msgspec.structs import replace

from fairwatch.audit.casino import Casino
from fairwatch.audit.findings import Finding
from fairwatch.audit.model import Round
from fairwatch.audit.signals.records import (
    KEPT_SLOTS,
    PassedOver,
    Records,
    StartSample,
    can_be_sampled,
    replay,
)
from fairwatch.audit.signals.state import PlayerKey, PlayerState
from fairwatch.audit.timeline import Timeline
from fairwatch.store import signals, starts
from fairwatch.store.session import Session

# The SlotHashes sysvar forgets a slot after this many blocks, so waiting longer is no use.
_HASH_PATIENCE_SLOTS = 512


def advance_signals(
    session: Session, casino: Casino, first: int, last: int, ended: list[Round]
) -> None:
    """Weigh these rounds and the starts that were waiting. The slots are the newly settled ones."""
    settings = casino.rules.signals
    if first <= last and settings.sample_rate:
        starts.choose(session, first, last)
    state = signals.load_timeline(session)
    waiting = [len(game.starts) for game in state.games.values()]
    if not ended and not any(waiting):
        return
    records = _StoredRecords(session, casino, last)
    timeline = Timeline(settings, state, records)
    timeline.advance(ended)
    # A start that has been measured but still waits for hashes is measured again next time.
    if ended or waiting != [len(game.starts) for game in state.games.values()]:
        signals.save_timeline(session, state, settings)
        signals.save_players(session, timeline.players)
        signals.save_readings(session, timeline.scorer.readings)
        starts.save_late(session, records.late)
        session.findings.report(timeline.scorer.findings.values())


class _StoredRecords(Records):
    def __init__(self, session: Session, casino: Casino, slot: int) -> None:
        self.late: dict[tuple[str, str, int], StartSample] = {}
        self._session = session
        self._casino = casino
        self._slot = slot
        self._samples: dict[tuple[str, str], StartSample | None] = {}

    def players(self, keys: Collection[PlayerKey]) -> Mapping[PlayerKey, PlayerState]:
        return signals.load_players(self._session, keys)

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        return self._session.findings.blind_spots(from_slot)

    def sampled(self, rounds: Collection[Round]) -> Container[tuple[str, str]]:
        slots = [each.slot for each in rounds if can_be_sampled(each)]
        return starts.chosen_between(self._session, min(slots), max(slots)) if slots else ()

    def sample(self, game: str, round_id: str) -> StartSample | None:
        if (game, round_id) not in self._samples:
            self._samples[game, round_id] = starts.get(self._session, game, round_id)
        return self._samples[game, round_id]

    def passed_over(self, game: str, round_id: str, slots: range) -> list[PassedOver] | None:
        recorded, kept = self._recorded, slots[-KEPT_SLOTS:]
        if recorded and self._slot - _HASH_PATIENCE_SLOTS < recorded.stop < kept.stop:
            return None
        overlaps = kept.start < recorded.stop and recorded.start < kept.stop
        passed = self._replay(game, round_id, kept) if overlaps else []
        sample = self._samples.get((game, round_id)) or StartSample()
        self.late[game, round_id, slots.stop] = replace(
            sample, first_passed_slot=slots.start, passed_over=passed
        )
        return passed

    @cached_property
    def _recorded(self) -> range:
        return starts.recorded_span(self._session)

    def _replay(self, game: str, round_id: str, slots: range) -> list[PassedOver]:
        hashes = self._session.history.recorded_hashes(slots[0], slots[-1])
        stored = self._session.rounds.get(game, round_id) if hashes else None
        if stored and game in self._casino.games:
            events = self._casino.rebind(stored.round.key, stored.events)
            return replay(self._casino.games[game], events, hashes.values()) if events else []
        return []
