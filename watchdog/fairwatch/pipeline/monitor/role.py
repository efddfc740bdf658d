"""The monitor role's work on the store: what needs more than one round, or the passing of slots.

Each step holds a lock and keeps its place in the database, so two monitors simply take turns.
"""

import asyncio
from functools import partial

from msgspec.structs import replace

from fairwatch.audit.amounts import WRAPPED_SOL
from fairwatch.audit.casino import Casino
from fairwatch.audit.engine.core import Engine
from fairwatch.chain.listing import INDEX_TRAIL_SLOTS
from fairwatch.clock import steady_time
from fairwatch.pipeline.monitor.signals import ROUNDS_AT_ONCE, SignalStep
from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.coverage import Review
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.inbox import Note
from fairwatch.store.mints import note_mints
from fairwatch.store.session import Session

STAGE = "monitor"

_LOOK_SECONDS = 0.25
_NOTES_AT_ONCE = 32
# Most gaps heal within seconds. The timeline waits this long for one, and then goes on without.
GAP_PATIENCE_SECONDS = 600
_HEALED_GAP_SECONDS = 10
_CAUGHT_UP_SLOTS = 150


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
    saved = session.coverage.review()
    notes = session.inbox.take(_NOTES_AT_ONCE)
    progress = _take_notes(session, engine, notes, saved or Review())
    settled, first = _settled_slot(session, verified), progress.timeline_slot + 1
    reached = progress.timeline_slot
    if settled > reached:
        reached = session.history.stride(first, settled, ROUNDS_AT_ONCE)
    begun = engine.settle(first, reached) if first <= reached else []
    signals = SignalStep(session, casino, progress, reached)
    signals.observe(begun)
    late = signals.take_late(min(settled, reached), steady_time() - _HEALED_GAP_SECONDS)
    engine.review(late)
    signals.weigh(begun, late)
    mints = {each.money.token or WRAPPED_SOL for each in (*begun, *late) if each.money}
    note_mints(session, mints - {WRAPPED_SOL})
    more = reached < settled or signals.more or len(notes) == _NOTES_AT_ONCE
    progress = replace(
        progress,
        slot=min(*signals.weighed.values(), verified) if more else verified,
        timeline_slot=reached,
        weighed=signals.weighed,
    )
    due = progress.overdue_slot < settled and progress.overdue_after <= steady_time()
    if due and not more and _caught_up(session, settled):
        engine.check_overdue(progress.overdue_slot + 1, settled)
        progress = replace(progress, overdue_slot=settled)
    if progress != saved:
        session.coverage.save_review(progress)
    return more


def _take_notes(session: Session, engine: Engine, notes: list[Note], progress: Review) -> Review:
    for note in notes:
        if (slot := note.overdue_from) is not None and slot <= progress.overdue_slot:
            progress = replace(progress, overdue_slot=max(0, slot - 1))
            if note.filling and progress.overdue_after < steady_time() - _HEALED_GAP_SECONDS:
                progress = replace(progress, overdue_after=steady_time() + _HEALED_GAP_SECONDS)
        arrived = session.rounds.among((each.game, each.id) for each in note.arrivals)
        sharers = SqlStorage(session).sharers(note.withdrawn_commitments, every=True)
        engine.review(each.round for each in (*arrived, *sharers))
        if note.recorded_slots:
            engine.review(session.history.started_between(*note.recorded_slots))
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
