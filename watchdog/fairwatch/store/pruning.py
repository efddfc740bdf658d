"""Drop the detail of old verified rounds. Totals, findings, commitments and reports stay."""

from msgspec.structs import replace
from sqlalchemy import delete

from fairwatch.engine.casino import Casino
from fairwatch.engine.storage import StoredRound
from fairwatch.model.rounds import NO_CONTEXT, Remains
from fairwatch.reports.compiler import money_of
from fairwatch.reports.digest import fingerprint
from fairwatch.store.database import Session
from fairwatch.store.schema import slot_hashes, starts

_ROUNDS_AT_ONCE = 2000
# A round that is kept may have begun this long before the last one pruned had ended.
_MARGIN_SLOTS = 50_000


def prune_step(session: Session, casino: Casino, before_time: int) -> tuple[int, bool]:
    """Prune a bounded number of rounds closed before that time. Return it, and if more wait."""
    session.lock("monitor")
    first = session.coverage.pruned_slot() + 1
    progress = session.coverage.monitor_progress()
    weighed = min([progress.timeline_slot, *progress.weighed.values()])
    last = session.history.stride(first, weighed, _ROUNDS_AT_ONCE)
    ended = session.history.ended_between(first, last)
    recent = [each.end_slot or 0 for each in ended if (each.close_time or 0) >= before_time]
    last = min(recent, default=last + 1) - 1
    if last < first:
        return 0, False
    old = [each for each in ended if each.close_time is not None and (each.end_slot or 0) <= last]
    session.lock_lanes(each.key for each in old)
    # A round whose seed was used again is the proof of that.
    shared = session.history.shared(each.commitment for each in old if each.commitment)
    stored = [
        each
        for each in session.rounds.among((e.game, e.id) for e in old if e.id == e.key.round_id())
        if each.generations == 1
        and each.round.verdict == "verified"
        and each.round.commitment not in shared
    ]
    # Removed and added again, because SQLite cannot reuse the room that a shrunken row leaves.
    session.rounds.save([(each, None) for each in stored])
    session.rounds.save([(None, _outline(casino, each)) for each in stored])
    session.coverage.save_pruned_slot(last)
    execute = session.connection.execute
    execute(delete(slot_hashes).where(slot_hashes.c.slot < last - _MARGIN_SLOTS))
    execute(delete(starts).where(starts.c.slot < last - _MARGIN_SLOTS, ~starts.c.pending))
    session.ledger.prune(last - _MARGIN_SLOTS)
    return len(stored), not recent


def starts_kept_from(session: Session) -> int:
    """The slot before which nothing says any longer whether a start was late."""
    return session.coverage.pruned_slot() - _MARGIN_SLOTS


def _outline(casino: Casino, stored: StoredRound) -> StoredRound:
    round_, own = stored.round, fingerprint(casino, stored)
    if stored.events and own:
        remains = Remains(own, round_.play.steps if round_.play else None)
        round_ = replace(round_, money=money_of(casino, stored), remains=remains)
    play = replace(round_.play, steps=None) if round_.play else None
    return StoredRound(replace(round_, slot_hash=None, play=play), NO_CONTEXT, [], 1)
