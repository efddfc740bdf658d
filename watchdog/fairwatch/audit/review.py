"""Checks that need more than one round, written once for the store and for the offline audit.

Each is a function of what the history holds, so it gives the same answer whenever it is asked,
in whatever order the rounds arrived.
"""

from collections.abc import Iterator
from typing import Protocol

from msgspec.structs import replace

from fairwatch.audit.findings import Finding
from fairwatch.audit.game import Game
from fairwatch.audit.model import Context, RecordedHash, Reuse, Round, series_order
from fairwatch.audit.values import (
    Count,
    English,
    Number,
    Slot,
    say,
)


class History(Protocol):
    def get(self, game: str, round_id: str) -> Round | None: ...

    def before(self, round_: Round, count: int) -> list[Round]:
        """The same player's previous rounds of this game by `series_order`, nearest first."""

    def after(self, round_: Round, count: int) -> list[Round]: ...

    def earliest_with(self, commitment: bytes) -> list[Round]:
        """The first two rounds with this commitment, by `chain_order`."""

    def recorded_hash(self, slot: int) -> RecordedHash | None: ...

    def rules_confirmed(self, game: str) -> bool: ...


def review(round_: Round, game: Game, history: History) -> Context:
    """Return the context that can change the round's verdict. A matching slot hash cannot."""
    recorded = None if round_.start_slot is None else history.recorded_hash(round_.start_slot)
    note = None
    if round_.link:
        before, after = history.before(round_, game.reach), history.after(round_, game.reach)
        note = game.note(round_, before, after, history.rules_confirmed(game.name))
    return Context(
        _reuse(round_, history),
        recorded if recorded and recorded.parent_hash != round_.slot_hash else None,
        note,
    )


def affected_by(round_: Round, game: Game, history: History) -> Iterator[Round]:
    """Yield the rounds whose review may change now that this one has arrived or changed."""
    yield round_
    sharers = history.earliest_with(round_.commitment) if round_.commitment else []
    if len(sharers) > 1:
        yield from sharers
        yield from history.after(round_, 1)
    if game.reach:
        for neighbour in (*history.before(round_, game.reach), *history.after(round_, game.reach)):
            if neighbour.link:
                yield neighbour


def sequence_gap(round_: Round, history: History) -> Finding | None:
    """A counter that skips a number means that we missed something. It accuses nobody."""
    previous = next(iter(history.before(round_, 1)), None)
    if previous is None or round_.counter <= previous.counter + 1:
        return None
    if history.get(round_.game, replace(round_.key, counter=round_.counter - 1).round_id()):
        return None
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


def _reuse(round_: Round, history: History) -> Reuse | None:
    commitment = round_.commitment
    sharers = history.earliest_with(commitment) if commitment else []
    if commitment is None or len(sharers) < 2:
        return None
    for previous in history.before(round_, 1):
        # A counter that went back has restarted. One that jumped hides a game between the two.
        if previous.commitment == commitment and round_.counter <= previous.counter + 1:
            return Reuse(commitment, previous.game, previous.id, consecutive=True)
    first = sharers[0]
    same_series = (first.game, first.player) == (round_.game, round_.player)
    if same_series and series_order(first) >= series_order(round_):
        return None
    return Reuse(commitment, first.game, first.id, consecutive=False)
