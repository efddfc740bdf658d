"""Findings about what we could not see or read, and the rounds that those excuse."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from msgspec.structs import replace

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import (
    CUT_SHORT,
    INPUTS_UNSEEN,
    NO_LOGS,
    OVERSIZED,
    SELF_CALLS_UNSEEN,
    BlindSpot,
    Event,
)
from fairwatch.model.findings import Facts, Finding
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS, BLOCK, Round, Watch
from fairwatch.model.values import Count, English, Hash, Identifier, Joined, Number, Slot, say

_LAYOUT = "layout"
_Scope = tuple[str, ...]
_OURS: _Scope = ()
_ANY_CUT: _Scope = ("",)
_UNSIGNED: _Scope = ("", "", "")

# A blind spot's reason crosses the bus as a sentence.
_BLIND_SPOTS = {
    CUT_SHORT: say("unreadable.cut_short"),
    NO_LOGS: say("unreadable.no_logs"),
    SELF_CALLS_UNSEEN: say("unreadable.self_calls"),
    INPUTS_UNSEEN: say("unreadable.inputs"),
    OVERSIZED: say("unreadable.oversized"),
}


class Blindness:
    """What may excuse a round: our own gaps, and a log cut in what its own player signed.

    What the program itself made unreadable never does.
    """

    def __init__(self, spots: Iterable[Finding]) -> None:
        spans: defaultdict[_Scope, list[tuple[int, int]]] = defaultdict(list)
        for each in spots:
            for scope in _scopes_of(each) if each.slot is not None else ():
                spans[scope].append((each.slot or 0, each.until_slot or each.slot or 0))
        self._spans = {}
        for scope, own in spans.items():
            firsts, lasts = zip(*sorted(own), strict=True)
            self._spans[scope] = firsts, [-1, *accumulate(lasts, max)]

    def covers(
        self,
        round_: Round,
        first: int,
        last: int,
        *,
        shared: bool = False,
        unsigned: bool = False,
        skips: bool = False,
    ) -> bool:
        """Whether we could have missed one of this player's events in these slots.

        In a `shared` round, anyone may have a part. Cut logs whose signers we do not know, and the
        player's own skipped counters, count only on request.
        """
        scopes = [_OURS, (round_.game,), _cut_by(round_.player)]
        scopes += [_ANY_CUT] * shared + [_UNSIGNED] * unsigned
        scopes += [(round_.game, round_.player)] * skips
        found = filter(None, map(self._spans.get, scopes))
        return any(reach[bisect_right(firsts, last)] >= first for firsts, reach in found)

    def own_cut(self, round_: Round, first: int, last: int) -> int | None:
        """The earliest of these slots in which the round's player signed a cut transaction."""
        slots, _ = self._spans.get(_cut_by(round_.player), ((), ()))
        at = bisect_left(slots, first)
        return slots[at] if at < len(slots) and slots[at] <= last else None


def is_blind_spot(finding: Finding) -> bool:
    return (finding.severity == "info" and not finding.round) or (
        finding.check,
        finding.subject,
    ) == (
        "rule_unconfirmed",
        _LAYOUT,
    )


def _scopes_of(spot: Finding) -> list[_Scope]:
    if spot.check == "rule_unconfirmed":
        return [(spot.game or "",)]
    if spot.check == "coverage_gap":
        return [(spot.game, spot.player or "") if spot.game else _OURS]
    if spot.check != "logs_truncated" or spot.cause == "program":
        return []
    if not (spot.cause or spot.players):
        return [_OURS]
    return [_ANY_CUT, *([*map(_cut_by, spot.players)] or [_UNSIGNED])]


def _cut_by(player: str) -> _Scope:
    return *_ANY_CUT, player


def layout_doubt(game: str, first_slot: int = 0, last_slot: int = 0, rounds: float = 0) -> Finding:
    """One for all of a game's rounds that fail under a layout which is not confirmed."""
    return Finding(
        check="rule_unconfirmed",
        game=game,
        subject=_LAYOUT,
        slot=first_slot,
        until_slot=last_slot,
        extent=rounds or None,
    ).saying(say("history.layout", slot=Slot(first_slot)))


def upgrade_finding(slot: int, signature: str | None) -> Finding:
    """Named by its slot, which a transaction shows as well as the program's account does."""
    return Finding(
        check="program_upgraded", subject=str(slot), signature=signature, slot=slot
    ).saying(say("program.upgraded"))


def of_program(finding: Finding, program: str) -> Finding:
    """A finding about the code of a further program, which must not pass for the main one's."""
    facts, which = finding.facts or Facts(), say("program.which", program=Identifier(program))
    return replace(finding, subject=f"{finding.subject} {program}".lstrip()).saying(
        Joined((which, facts.detail)) if facts.detail else which,
        expected=facts.expected,
        observed=facts.observed,
    )


def surplus_finding(game: str) -> Finding:
    """One for all of a game's rounds that have a `surplus`."""
    return Finding(check="payment_surplus", game=game).saying(say("payment.surpluses"))


def predictable_finding(game: str) -> Finding:
    """One for all of a game's rounds that are `predictable`."""
    return Finding(check="draw_predictable", game=game).saying(say("described.draw.predictable"))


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


def watch_gap(game: str, round_id: str, watch: Watch, reason: str) -> Finding:
    """It has no slot, since it hides nothing of the casino's own and so excuses nothing."""
    name, why = Identifier(round_id), English(reason)
    subject = f"oracle of {round_id}"
    detail = say("gap.oracle", round=name, account=Identifier(watch.follow), reason=why)
    if watch.follow == BLOCK:
        subject = f"order of {round_id} in {watch.first_slot}"
        detail = say("gap.slot_order", round=name, slot=Slot(watch.first_slot), reason=why)
    return Finding(check="coverage_gap", game=game, subject=subject).saying(detail)


def range_gap(first_slot: int, last_slot: int, reason: str = "", of_list: str = "") -> Finding:
    subject, reason = (
        f"from {first_slot} {of_list}".rstrip(),
        f"{reason} ({of_list})" if of_list else reason,
    )
    return Finding(
        check="coverage_gap", subject=subject, slot=first_slot, until_slot=last_slot
    ).saying(say("gap.range", first=Slot(first_slot), last=Slot(last_slot), reason=English(reason)))


def order_gap(slot: int) -> Finding:
    gap = Finding(check="coverage_gap", subject=f"order in {slot}", slot=slot, until_slot=slot)
    return gap.saying(say("gap.order", slot=Slot(slot)))


def mentions_gap(count: int, first_slot: int, last_slot: int, *, waiting: bool) -> Finding:
    fate = say("gap.waiting", n=Count(count)) if waiting else say("gap.dropped", n=Count(count))
    return Finding(
        check="coverage_gap",
        subject="mentions waiting" if waiting else "mentions dropped",
        slot=first_slot,
        until_slot=last_slot,
    ).saying(Joined((say("gap.mentions"), fate)))


def overdue_finding(round_: Round, dust: bool = False) -> Finding:
    assumed = say("close.assumed", n=Count(ASSUMED_TIMEOUT_SLOTS))
    return Finding(
        check="dust_overdue" if dust else "round_overdue",
        game=round_.game,
        round=round_.id,
        signature=round_.signature,
        slot=round_.slot,
    ).saying(
        Joined((say("close.left"), assumed)) if round_.deadline_assumed else say("close.left"),
        expected=say("close.by_slot", slot=Slot(round_.deadline or 0)),
        observed=say("close.none"),
    )


def undecodable_finding(event: Event, error: UndecodableError, *, has_idl: bool = True) -> Finding:
    return Finding(
        check="event_undecodable",
        subject=f"{event.signature}:{event.position}",
        signature=event.signature,
        slot=event.slot,
    ).saying(
        say(
            "unreadable.cause" if has_idl else "unreadable.cause_described",
            cause=English(str(error)),
        ),
        observed=say(
            "unreadable.bytes", n=Count(len(event.payload)), beginning=Hash(event.payload[:8].hex())
        ),
    )


def unaudited_finding(name: str) -> Finding:
    detail = say("unreadable.unaudited", name=Identifier(name))
    return Finding(check="event_unaudited", subject=name).saying(detail, observed=Identifier(name))


def blind_spot_id(signature: str) -> str:
    return blind_spot_finding(BlindSpot(signature, 0, CUT_SHORT)).id


def blind_spot_finding(spot: BlindSpot) -> Finding:
    return Finding(
        check="logs_truncated",
        subject=spot.signature,
        signature=spot.signature,
        slot=spot.slot,
        cause=spot.cause,
        players=spot.players,
        events_seen=spot.events_seen,
    ).saying(_BLIND_SPOTS.get(spot.reason) or English(spot.reason))
