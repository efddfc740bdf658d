"""Run the timeline on the store, within the monitor's transaction."""

from collections.abc import Collection, Container, Iterable, Mapping
from functools import cached_property

import msgspec
from msgspec.structs import replace

from fairwatch.audit.acceptance import with_announced
from fairwatch.audit.casino import Casino
from fairwatch.audit.findings import Finding
from fairwatch.audit.model import CONFIRMS, Round, series_order
from fairwatch.audit.signals.order import MOST_CREDIT, PATIENCE_SLOTS
from fairwatch.audit.signals.records import (
    KEPT_SLOTS,
    PassedOver,
    Records,
    StartSample,
    can_be_sampled,
    replay,
)
from fairwatch.audit.signals.state import PlayerKey, PlayerState
from fairwatch.audit.signals.timeline import Timeline
from fairwatch.store import signals, starts
from fairwatch.store.coverage import Review
from fairwatch.store.session import Session

# The SlotHashes sysvar forgets a slot after this many blocks, so waiting longer is no use.
_HASH_PATIENCE_SLOTS = 512
ROUNDS_AT_ONCE = 2500


class SignalStep:
    """Takes the slots after `progress.timeline_slot` up to `now`, and whatever was waiting."""

    def __init__(self, session: Session, casino: Casino, progress: Review, now: int) -> None:
        self.weighed = {game: progress.weighed_slot(game) for game in casino.games}
        self.more = False
        self._session = session
        self._casino = casino
        self._first, self._now = progress.timeline_slot + 1, now
        self._records = _StoredRecords(session, casino, now)
        state = signals.load_timeline(session)
        self._before = msgspec.json.encode(state)
        self._timeline = Timeline(casino.rules.signals, state, self._records)

    def observe(self, begun: list[Round]) -> None:
        session, first, now = self._session, self._first, self._now
        if first <= now:
            if self._casino.rules.signals.sample_rate:
                starts.choose(session, first, now)
            accepted = session.findings.acceptances.newest_first()
            terms = {
                name: [with_announced(name, term, accepted) for term in game.terms]
                for name, game in self._casino.games.items()
            }
            self._timeline.observe(begun, signals.take_unaudited(session, first, now), terms, now)

    def take_late(self, ended_by: int, open_since: float) -> list[Round]:
        queue, late = self._session.late_rounds, []
        for game, slot in self.weighed.items():
            late += queue.take(game, slot, ended_by, open_since, ROUNDS_AT_ONCE)
        self.more |= len(late) >= ROUNDS_AT_ONCE
        return late

    def weigh(self, begun: list[Round], late: list[Round]) -> None:
        session, timeline = self._session, self._timeline
        timeline.advance(late)
        for game in self.weighed:
            self._weigh_in_order(game, begun)
        if timeline.players or msgspec.json.encode(timeline.state) != self._before:
            signals.save_timeline(session, timeline.state, self._casino.rules.signals)
            signals.save_players(session, timeline.players)
            signals.save_readings(session, timeline.scorer.readings)
            starts.save_late(session, self._records.late)
            session.findings.report(timeline.scorer.findings.values())

    def _weigh_in_order(self, game: str, begun: list[Round]) -> None:
        history, after, now = self._session.history, self.weighed[game], self._now
        if after >= now:
            return
        # No use loading rounds beyond one that is certain to be waited for.
        unended = history.open_slots(game, after, now, int(MOST_CREDIT) + 1)
        awaited = [slot for slot in unended if slot + PATIENCE_SLOTS > now] or unended[
            int(MOST_CREDIT) :
        ]
        through = limit = min([now, *awaited])
        if after + 1 < self._first:
            older = min(limit, self._first - 1)
            if (stride := history.stride(after + 1, older, 2 * ROUNDS_AT_ONCE)) < older:
                through = stride
        rounds = history.begun_between(game, after + 1, min(through, self._first - 1))
        rounds += (each for each in begun if each.game == game and after < each.slot <= through)
        rounds.sort(key=series_order)
        taken = self.weighed[game] = self._timeline.take(game, rounds, through, now)
        self._session.late_rounds.discard(game, [each for each in rounds if each.slot <= taken])
        self.more |= taken == through < limit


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

    def rounds_called(self, game: str, ids: Collection[str]) -> Iterable[Round]:
        return [each.round for each in self._session.rounds.among((game, each) for each in ids)]

    def confirmations(self, game: str) -> set[str]:
        return self._session.tallies.names(game, CONFIRMS)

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
