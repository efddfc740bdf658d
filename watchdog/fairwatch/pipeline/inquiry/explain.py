"""Lay out the checks behind one stored verdict. The cost does not grow with the history."""

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.audit.casino import Casino
from fairwatch.audit.engine.core import explain
from fairwatch.audit.engine.storage import StoredRound
from fairwatch.audit.explanation import Alternative, NamedEvent, alternatives, named_events
from fairwatch.audit.model import Context, RecordedHash, Round
from fairwatch.audit.sheet import Check
from fairwatch.audit.values import Value, say
from fairwatch.store.findings import StoredFinding
from fairwatch.store.session import Session
from fairwatch.store.signals import start_sample

# An address, a 64-bit counter and a generation fit with room to spare.
MAX_ID_LENGTH = 100
NEIGHBOURING_SLOTS = 4
MAX_SLOTS_PASSED_OVER = 150


class Explanation(Struct, frozen=True):
    round: Round
    context: Context
    """`recorded` is our record of the start slot's hash, whether or not it matched."""
    findings: list[StoredFinding]
    pruned: bool = False
    """The events are no longer kept, so the lists below are empty."""
    events: list[NamedEvent] = []
    checks: list[Check] = []
    missing: Value | None = None
    """Why the round cannot be verified."""
    alternatives: list[Alternative] = []
    """The start slot, those around it and those passed over, where we recorded the hash."""


def explain_round(session: Session, casino: Casino, game: str, round_id: str) -> Explanation | None:
    """Takes any text as the game and the id."""
    stored = find_round(session, casino, game, round_id)
    if stored is None:
        return None
    round_ = stored.round
    first_passed = first_passed_slot(session, round_)
    records = recorded_around(session, stored, first_passed)
    recorded = next((each for each in records if each.slot == round_.start_slot), None)
    findings = session.findings.of_rounds(game, [round_id])
    if stored.pruned:
        return Explanation(
            round_, replace(stored.context, recorded=recorded), findings, pruned=True
        )
    judgement = explain(casino, stored, recorded)
    accused = {each.finding.check for each in findings} - {"round_overdue"}
    # There is one verdict, the stored one. Checks are shown only if they lead to it.
    if judgement is None or {each.name for each in judgement.sheet.failures} != accused:
        return Explanation(round_, stored.context, findings, missing=say("missing.layouts"))
    return Explanation(
        round_,
        judgement.context,
        findings,
        events=named_events(casino, judgement.events),
        checks=judgement.sheet.checks,
        missing=judgement.sheet.missing,
        alternatives=alternatives(casino, judgement, records, first_passed),
    )


def find_round(session: Session, casino: Casino, game: str, round_id: str) -> StoredRound | None:
    # PostgreSQL refuses a NUL, and neither driver takes half of a surrogate pair.
    plausible = len(round_id) <= MAX_ID_LENGTH and round_id.isascii() and round_id.isprintable()
    return session.rounds.get(game, round_id) if plausible and game in casino.games else None


def first_passed_slot(session: Session, round_: Round) -> int | None:
    """Where the start would usually have landed, if it was late."""
    sample = start_sample(session, round_)
    return sample.first_passed_slot if sample else None


def slots_around(round_: Round, first_passed: int | None = None) -> range:
    """The start's slot, a few on each side, and those passed over."""
    start = round_.start_slot
    if start is None:
        return range(0)
    first = max(first_passed or start, start - MAX_SLOTS_PASSED_OVER)
    return range(min(first, start - NEIGHBOURING_SLOTS), start + NEIGHBOURING_SLOTS + 1)


def recorded_around(
    session: Session, stored: StoredRound, first_passed: int | None
) -> list[RecordedHash]:
    slots = slots_around(stored.round, first_passed)
    records = session.history.recorded_hashes(slots[0], slots[-1]) if slots else {}
    # A record that contradicts the round is kept with it, even once the others are gone.
    if contradicting := stored.context.recorded:
        records.setdefault(contradicting.slot, contradicting)
    return [records[each] for each in sorted(records)]
