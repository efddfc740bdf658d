"""The monitor role's work on the store: what needs more than one round, or the passing of slots.

Each step holds a lock and keeps its place in the database, so two monitors simply take turns.
"""

import asyncio
import time
from functools import partial

from fairwatch.audit.casino import Casino
from fairwatch.audit.review import overdue_finding, sequence_gap
from fairwatch.chain.listing import INDEX_TRAIL_SLOTS
from fairwatch.clock import steady_time
from fairwatch.pipeline.monitor.reviewing import review_changes, review_rounds
from fairwatch.pipeline.monitor.signals import advance_signals
from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.coverage import Review
from fairwatch.store.session import Session

STAGE = "monitor"

_LOOK_SECONDS = 0.25
_INBOX_ENTRIES = 4
_TIMELINE_ROUNDS = 2500
# Most gaps heal within seconds. The timeline waits this long for one, and then goes on without.
GAP_PATIENCE_SECONDS = 600
_HEALED_GAP_SECONDS = 10
# During a backfill, a round's late close may simply not have been fetched yet.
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
    # Read before the inbox: whatever this slot covers is then in the inbox, or already reviewed.
    verified = session.coverage.verified_slot()
    changes = session.inbox.take(_INBOX_ENTRIES)
    review_changes(session, casino, changes)
    if len(changes) == _INBOX_ENTRIES:
        return True
    saved = session.coverage.review()
    before = saved or Review()
    settled = _settled_slot(session, verified)
    first, reached = before.timeline_slot + 1, before.timeline_slot
    if settled > reached:
        reached = session.history.stride(first, settled, _TIMELINE_ROUNDS)
        _review_slots(session, casino, first, reached)
    ended = session.history.ended_between(first, reached) if first <= reached else []
    # Asked afterwards, since a round and its place in this queue become visible together.
    queued = session.late_rounds.among_ended(first, reached) if ended else ()
    open_since = steady_time() - _HEALED_GAP_SECONDS
    late = session.late_rounds.take(min(settled, reached), open_since, _TIMELINE_ROUNDS)
    ended = [each for each in ended if (each.game, each.id) not in queued] + late
    advance_signals(session, casino, first, reached, ended)
    more = reached < settled or len(late) == _TIMELINE_ROUNDS
    after = Review(min(reached, verified) if more else verified, reached)
    if after != saved:
        session.coverage.save_review(after)
    if (after != saved or late) and not more:
        _report_overdue(session, settled)
    return more


def _settled_slot(session: Session, verified: int) -> int:
    """Up to this slot nothing more is expected, so a round that is still open was left open."""
    unfinished = session.backlog.first_unfinished_slot(steady_time() - GAP_PATIENCE_SECONDS)
    settled = verified if unfinished is None else min(verified, unfinished - 1)
    if checkpoint := session.coverage.checkpoint():
        # A node writes its list in order, so only a listed transaction proves how far that is.
        proven = checkpoint.resume_slot - (not checkpoint.anchored)
        settled = min(settled, max(proven, checkpoint.listed_slot - INDEX_TRAIL_SLOTS))
    return settled


def _review_slots(session: Session, casino: Casino, first: int, last: int) -> None:
    history = session.history
    # Whether a reuse is consecutive can depend on rounds that had not arrived at first.
    review_rounds(session, casino, history.amended_between(first, last))
    gaps = (sequence_gap(each, history) for each in history.skipping_between(first, last))
    session.findings.report(filter(None, gaps))


def _report_overdue(session: Session, settled: int) -> None:
    checkpoint = session.coverage.checkpoint()
    if checkpoint and checkpoint.listed_slot - settled <= _CAUGHT_UP_SLOTS:
        blind_until = session.findings.blind_until(time.time() - _HEALED_GAP_SECONDS)
        overdue = session.history.newly_overdue(blind_until, settled, _TIMELINE_ROUNDS)
        # A verifier may be closing one of them at this moment.
        session.lock_lanes(each.key for each in overdue)
        current = (session.history.get(each.game, each.id) for each in overdue)
        session.findings.report(
            overdue_finding(each) for each in current if each and each.close_slot is None
        )
