"""The monitor role's work on the store: what needs more than one round, or the passing of slots."""

import asyncio
import time
from collections.abc import Collection, Container, Iterable, Mapping
from functools import cached_property, partial

import msgspec
import structlog
from msgspec.structs import replace

from fairwatch.casinos import steps_of
from fairwatch.clock import steady_time
from fairwatch.engine.bookkeeping import mark_unread, report_books
from fairwatch.engine.casino import Casino
from fairwatch.engine.context import is_counted_elsewhere
from fairwatch.engine.core import Engine
from fairwatch.engine.tokens import Tokens
from fairwatch.ledger.bank import Bank
from fairwatch.model.acceptance import with_announced
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import CONFIRMS, WRAPPED_SOL, Round, series_order
from fairwatch.rpc import Rpc
from fairwatch.rpc.accounts import SLOT_HASHES_KEPT, mint_decimals
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import INDEX_TRAIL_SLOTS
from fairwatch.service.runtime import Runtime, repeat
from fairwatch.signals.order import MOST_CREDIT, PATIENCE_SLOTS
from fairwatch.signals.state import (
    KEPT_SLOTS,
    PassedOver,
    PlayerKey,
    PlayerState,
    Records,
    StartSample,
    can_be_sampled,
    replay,
)
from fairwatch.signals.timeline import Timeline
from fairwatch.store import signals
from fairwatch.store.database import Session
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.finding_lists import cite
from fairwatch.store.lookups import note_mints, save_decimals, stored_mints
from fairwatch.store.progress import MonitorProgress
from fairwatch.store.pruning import prune_step
from fairwatch.store.queues import Note
from fairwatch.store.tallies import DAY
from fairwatch.verify.finding_rounds import grown_terms

log = structlog.get_logger()

STAGE = "monitor"
ROUNDS_AT_ONCE = 2500
# Most gaps heal within seconds. The timeline waits this long for one, and then goes on without.
GAP_PATIENCE_SECONDS = 600

_LOOK_SECONDS = 0.25
_NOTES_AT_ONCE = 32
_HEALED_GAP_SECONDS = 10
_CAUGHT_UP_SLOTS = 150
_PRUNE_EVERY_SECONDS, _PRUNE_PAUSE_SECONDS = 600, 0.2
_MINTS_SECONDS = 3
_MINTS_PER_LOOK = 2
# A node that lags may not have the account yet.
_ASK_AGAIN_SECONDS = 6 * 3600


async def run_monitor(runtime: Runtime) -> None:
    runtime.health.expect(STAGE)
    while True:
        await catch_up(runtime)
        await runtime.rounds_changed.wait(_LOOK_SECONDS)


async def catch_up(runtime: Runtime) -> None:
    while True:
        more = await runtime.write(STAGE, partial(monitor_step, casino=runtime.casino))
        runtime.health.beat(STAGE)
        if not more:
            return
        await asyncio.sleep(0)


def monitor_step(session: Session, casino: Casino) -> bool:
    """Do a bounded piece of work, and return whether more is waiting."""
    session.lock(STAGE)
    engine, verified = Engine(casino, SqlStorage(session)), session.coverage.verified_slot()
    saved = session.coverage.monitor_progress()
    notes = session.inbox.take(_NOTES_AT_ONCE)
    progress = _take_notes(session, engine, notes, saved)
    settled, first = _settled_slot(session, verified), progress.timeline_slot + 1
    reached = progress.timeline_slot
    if settled > reached:
        reached = session.history.stride(first, settled, ROUNDS_AT_ONCE)
    # Only the books wait for balances that are yet to be fetched.
    awaited = session.wanted.first_awaited_slot(verified)
    bookable = min(settled, reached, settled if awaited is None else awaited - 1)
    booked = _keep_books(session, casino, bookable)
    if booked < bookable:
        reached = max(booked, progress.timeline_slot)
    begun = engine.settle(first, reached) if first <= reached else []
    signals = SignalStep(session, casino, progress, reached)
    signals.observe(begun)
    late = signals.take_late(min(settled, reached), steady_time() - _HEALED_GAP_SECONDS)
    engine.recheck(late)
    signals.weigh(begun, late)
    session.witnesses.follow(casino)
    mints = {each.money.token or WRAPPED_SOL for each in (*begun, *late) if each.money}
    note_mints(session, mints - {WRAPPED_SOL})
    more = booked < bookable or reached < settled or signals.more or len(notes) == _NOTES_AT_ONCE
    progress = replace(
        progress,
        slot=min(*signals.weighed.values(), verified) if more else verified,
        timeline_slot=reached,
        weighed=signals.weighed,
    )
    due = progress.overdue_slot < settled and progress.overdue_after <= steady_time()
    if due and not more and _caught_up(session, settled):
        engine.check_overdue(progress.overdue_slot + 1, settled, signals.state.is_trifling)
        progress = replace(progress, overdue_slot=settled)
    if progress != saved:
        session.coverage.save_monitor_progress(progress)
    return more


def _keep_books(session: Session, casino: Casino, up_to: int) -> int:
    """Return the last slot that is booked."""
    entries, postings, last = session.ledger.take(up_to)
    bank = Bank(casino.rules.ledger, session.ledger.books(), session.ledger.accounts)
    bank.take(mark_unread(SqlStorage(session), entries), postings)
    bank.weigh_debts(last)
    if entries or postings or bank.to_recheck:
        session.ledger.save(bank)
        report_books(casino, SqlStorage(session), bank)
        note_mints(session, bank.state.reserves.keys() - {WRAPPED_SOL})
    return last


def _take_notes(
    session: Session, engine: Engine, notes: list[Note], progress: MonitorProgress
) -> MonitorProgress:
    for note in notes:
        if (slot := note.overdue_from) is not None and slot <= progress.overdue_slot:
            progress = replace(progress, overdue_slot=max(0, slot - 1))
            if note.filling and progress.overdue_after < steady_time() - _HEALED_GAP_SECONDS:
                progress = replace(progress, overdue_after=steady_time() + _HEALED_GAP_SECONDS)
        arrived = session.rounds.among((each.game, each.id) for each in note.arrivals)
        sharers = SqlStorage(session).sharers(note.withdrawn_commitments, every=True)
        engine.recheck(each.round for each in (*arrived, *sharers))
        if note.recorded_slots:
            engine.recheck(session.history.started_between(*note.recorded_slots))
    return progress


def _settled_slot(session: Session, verified: int) -> int:
    """Up to this slot nothing more is expected, so a round that is still open was left open."""
    unfinished = session.backlog.first_unfinished_slot(steady_time() - GAP_PATIENCE_SECONDS)
    settled = verified if unfinished is None else min(verified, unfinished - 1)
    if checkpoint := session.coverage.checkpoint():
        # A node writes its list in order, so only a listed transaction proves how far that is.
        proven = checkpoint.resume_slot - (not checkpoint.anchored)
        settled = min(settled, max(proven, checkpoint.listed_slot - INDEX_TRAIL_SLOTS))
    return settled


def _caught_up(session: Session, settled: int) -> bool:
    """During a backfill, a round's late close may simply not have been fetched yet."""
    checkpoint = session.coverage.checkpoint()
    return checkpoint is None or checkpoint.listed_slot - settled <= _CAUGHT_UP_SLOTS


class SignalStep:
    """Takes the slots after `progress.timeline_slot` up to `now`, and whatever was waiting."""

    def __init__(
        self, session: Session, casino: Casino, progress: MonitorProgress, now: int
    ) -> None:
        self.weighed = {game: progress.weighed_slot(game) for game in casino.games}
        self.more = False
        self._session = session
        self._casino = casino
        self._first, self._now = progress.timeline_slot + 1, now
        self._records = _StoredRecords(session, casino, now)
        self.state = state = signals.load_timeline(session)
        self._before = msgspec.json.encode(state)
        self._timeline = Timeline(casino.rules.signals, steps_of, state, self._records)

    def observe(self, begun: list[Round]) -> None:
        session, first, now = self._session, self._first, self._now
        if first <= now:
            if self._casino.rules.signals.sample_rate:
                signals.choose(session, first, now)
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
            signals.save_trails(session.connection, timeline.scorer.trails)
            cite(session.connection, timeline.hidden)
            signals.save_late(session, self._records.late)
            session.findings.report(timeline.scorer.findings.values())
        if begun:
            session.findings.report(grown_terms(session, self._casino, begun))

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


class ReplayRecords(Records):
    """What the signals need of the store to weigh its rounds again from the beginning."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        return self._session.findings.blind_spots(from_slot)

    def confirmations(self, game: str) -> set[str]:
        return self._session.tallies.names(game, CONFIRMS)


class _StoredRecords(ReplayRecords):
    def __init__(self, session: Session, casino: Casino, slot: int) -> None:
        super().__init__(session)
        self.late: dict[tuple[str, str, int], StartSample] = {}
        self._casino = casino
        self._slot = slot
        self._samples: dict[tuple[str, str], StartSample | None] = {}

    def players(self, keys: Collection[PlayerKey]) -> Mapping[PlayerKey, PlayerState]:
        return signals.load_players(self._session, keys)

    def is_counted_elsewhere(self, round_: Round, previous: int, previous_slot: int) -> bool:
        storage, games = SqlStorage(self._session), self._casino.games
        return is_counted_elsewhere(storage, games, round_, previous, previous_slot)

    def rounds_called(self, game: str, ids: Collection[str]) -> Iterable[Round]:
        return [each.round for each in self._session.rounds.among((game, each) for each in ids)]

    def sampled(self, rounds: Collection[Round]) -> Container[tuple[str, str]]:
        slots = [each.slot for each in rounds if can_be_sampled(each)]
        return signals.chosen_between(self._session, min(slots), max(slots)) if slots else ()

    def sample(self, game: str, round_id: str) -> StartSample | None:
        if (game, round_id) not in self._samples:
            self._samples[game, round_id] = signals.start_sample(self._session, game, round_id)
        return self._samples[game, round_id]

    def pot(self, first_slot: int, last_slot: int) -> int:
        return self._session.ledger.taken_between(first_slot, last_slot)

    def passed_over(self, game: str, round_id: str, slots: range) -> list[PassedOver] | None:
        recorded, kept = self._recorded, slots[-KEPT_SLOTS:]
        if recorded and self._slot - SLOT_HASHES_KEPT < recorded.stop < kept.stop:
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
        return signals.recorded_span(self._session)

    def _replay(self, game: str, round_id: str, slots: range) -> list[PassedOver]:
        hashes = self._session.history.recorded_hashes(slots[0], slots[-1])
        stored = self._session.rounds.get(game, round_id) if hashes else None
        if stored and game in self._casino.games:
            events = self._casino.rebind(stored.round.key, stored.events)
            return replay(self._casino.games[game], events, hashes.values()) if events else []
        return []


async def run_retention(runtime: Runtime, days: int) -> None:
    while True:
        step = partial(prune_step, casino=runtime.casino, before_time=int(time.time()) - days * DAY)
        total, more = 0, True
        while more:
            pruned, more = await runtime.write("retention", step)
            total += pruned
            await asyncio.sleep(_PRUNE_PAUSE_SECONDS)
        if total:
            log.info("pruned the detail of old verified rounds", rounds=total)
        await asyncio.sleep(_PRUNE_EVERY_SECONDS)


async def learn_mints(runtime: Runtime, rpc: Rpc, tokens: Tokens) -> None:
    absent_until: dict[str, float] = {}

    async def look() -> None:
        known = dict.fromkeys(tokens.staked.values()) | await runtime.read(STAGE, stored_mints)
        wanted = [
            mint
            for mint, decimals in known.items()
            if decimals is None
            and mint not in tokens.named
            and absent_until.get(mint, 0) <= time.monotonic()
        ]
        for mint in wanted[:_MINTS_PER_LOOK]:
            async with rpc.batch():
                decimals = await mint_decimals(rpc, mint)
                if decimals != await mint_decimals(rpc, mint, second_opinion=True):
                    raise RpcError("two readings of a mint disagree")
            if decimals is None:
                decimals = runtime.casino.reader.decimals.get(mint)
            if decimals is None:
                absent_until[mint] = time.monotonic() + _ASK_AGAIN_SECONDS
            else:
                await runtime.write(STAGE, partial(save_decimals, mint=mint, decimals=decimals))

    await repeat(look, _MINTS_SECONDS, "cannot read a token's decimals")
