"""What we could not see, and which rounds that excuses."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from msgspec.structs import replace

from fairwatch.audit.findings import Finding
from fairwatch.audit.model import Round
from fairwatch.audit.values import Count, English, Joined, Number, Slot, say


class Blindness:
    """The slots that open `info` findings cover."""

    def __init__(self, spots: Iterable[Finding], *, as_known_then: bool = False) -> None:
        """A skipped counter shows only with the next round, so until then it was not known."""
        spans = sorted(
            (last if as_known_then and each.game else each.slot or 0, last)
            for each in spots
            for last in [each.until_slot or each.slot or 0]
        )
        self._firsts = [first for first, _ in spans]
        self._reach = [-1, *accumulate((last for _, last in spans), max)]

    def could_hide_close(self, round_: Round) -> bool:
        """Between the round's start and its time-out."""
        return self._reach[bisect_right(self._firsts, round_.end_slot or 0)] >= round_.slot


def sequence_gap(previous: Round, round_: Round) -> Finding:
    """A counter that skips a number means that we missed something. It accuses nobody."""
    skipped = round_.counter - previous.counter - 1
    return replace(
        gap_before(round_),
        signature=round_.signature,
        slot=previous.slot,
        until_slot=round_.slot,
    ).saying(
        say("gap.skipped", n=Count(skipped)),
        expected=say("gap.number", number=Number(previous.counter + 1)),
        observed=say("gap.number", number=Number(round_.counter)),
    )


def gap_before(round_: Round) -> Finding:
    """The bare finding that a skipped counter before this round would be."""
    player = round_.player or None
    return Finding(check="coverage_gap", game=round_.game, player=player, subject=round_.id)


def transaction_gap(signature: str, slot: int, reason: str = "") -> Finding:
    gap = Finding(check="coverage_gap", subject=signature, signature=signature, slot=slot)
    return gap.saying(say("gap.transaction", reason=English(reason)))


def range_gap(first_slot: int, last_slot: int, reason: str = "") -> Finding:
    return Finding(
        check="coverage_gap", subject=f"from {first_slot}", slot=first_slot, until_slot=last_slot
    ).saying(say("gap.range", first=Slot(first_slot), last=Slot(last_slot), reason=English(reason)))


def mentions_gap(count: int, first_slot: int, last_slot: int, *, waiting: bool) -> Finding:
    fate = say("gap.waiting", n=Count(count)) if waiting else say("gap.dropped", n=Count(count))
    return Finding(
        check="coverage_gap",
        subject="mentions waiting" if waiting else "mentions dropped",
        slot=first_slot,
        until_slot=last_slot,
    ).saying(Joined((say("gap.mentions"), fate)))


def overdue_finding(round_: Round) -> Finding:
    return Finding(
        check="round_overdue",
        game=round_.game,
        round=round_.id,
        signature=round_.signature,
        slot=round_.slot,
    ).saying(
        say("close.left"),
        expected=say("close.by_slot", slot=Slot(round_.deadline or 0)),
        observed=say("close.none"),
    )
