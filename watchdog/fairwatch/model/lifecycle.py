"""Commit, start, close: how one key's events divide into rounds, and the checks on their order.

A counter restarts when an account is closed and reopened, so a key can stand for several rounds,
any of whose events we may have missed. Seeds and slot hashes say which events belong together;
slots decide only where those cannot.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from hashlib import sha256

from fairwatch.chain.events import Event
from fairwatch.model.game import Bound
from fairwatch.model.rounds import Round
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Identifier, Name, Slot, say

NO_START = say("missing.start")
NO_COMMITMENT = say("missing.commitment")
ONE_CLOSE = say("close.one")
# A close that lands before its own start is paired with it across at most this many rounds.
_LOOK_AHEAD = 2

# A reopened account counts from 0 or from 1, so those two may honestly come twice in a row.
_HIGHEST_FIRST_NONCE = 1
# Entropy that returns after more reopenings than this makes a new round, whose checks show it.
_LOOK_BACK = 3


class _Life:
    """One round being assembled. Events' data have `commitment`, `slot_hash` or `seed`."""

    __slots__ = ("closes", "first", "starts")

    def __init__(self, first: Bound) -> None:
        self.first = first
        self.starts: list[Bound] = []
        self.closes: list[Bound] = []

    @property
    def commitment(self) -> bytes | None:
        if commitment := getattr(self.first.data, "commitment", None):
            return bytes(commitment)
        return next(filter(None, map(_implied_commitment, self.closes)), None)

    def saw(self, event: Bound) -> bool:
        """Whether any of the round's events carries the same slot hash as this one."""
        slot_hash = getattr(event.data, "slot_hash", None)
        return slot_hash is not None and any(
            getattr(each.data, "slot_hash", None) == slot_hash for each in self.events()
        )

    def closed_before(self, event: Bound) -> bool:
        return any(close.event.slot < event.event.slot for close in self.closes)

    def events(self) -> list[Bound]:
        rest = (each for each in (*self.starts, *self.closes) if each is not self.first)
        return [self.first, *rest]


def split_rounds(events: list[Bound], stages: tuple[str, ...]) -> list[list[Bound]]:
    """`stages` names the kinds before the close: the commitment's, then any separate start's."""
    if _is_one_plain_round(events, stages):
        return [events]
    lives = [_Life(each) for each in events if each.kind == stages[0]]
    closes = [each for each in events if each.kind not in stages]
    by_commitment = defaultdict(list)
    for life in lives:
        by_commitment[life.commitment].append(life)
    # A seed that names its round goes first. The other closes take what is left, in order.
    implied = [(_implied_commitment(each), each) for each in closes]
    for commitment, close in sorted(implied, key=lambda each: each[0] not in by_commitment):
        named = by_commitment[commitment] if commitment else []
        life = _life_of_close(lives, close, named) or _begin(lives, close)
        nameless = life.commitment is None
        life.closes.append(close)
        if nameless and commitment:
            insort(named, life, key=_first_slot)
    for start in (each for each in events if each.kind in stages[1:]):
        life = _life_of_start(lives, start) or _begin(lives, start)
        life.starts.append(start)
    order = {id(each): place for place, each in enumerate(events)}
    for life in lives:
        life.closes.sort(key=lambda each: order[id(each)])
    return [life.events() for life in lives]


def check_commitment(sheet: Sheet, commit: Bound | None, reveal: Bound) -> None:
    if commit is None:
        sheet.lack("commitment_mismatch", NO_COMMITMENT)
    else:
        revealed = sha256(reveal.data.seed).digest()
        sheet.compare("commitment_mismatch", reveal.event, commit.data.commitment, revealed)


def check_single_close(sheet: Sheet, closes: list[Bound]) -> None:
    if len(closes) == 1:
        sheet.compare("double_close", None, ONE_CLOSE, ONE_CLOSE)
    else:
        first, second = closes[:2]
        observed = say(
            "close.two",
            first=Name(first.kind, "event"),
            signature=Identifier(first.event.signature),
            second=Name(second.kind, "event"),
        )
        sheet.require("double_close", second.event, False, ONE_CLOSE, observed)


def check_close_follows(sheet: Sheet, opening: Bound, close: Bound) -> None:
    began, ended = opening.event.slot, close.event.slot
    if ended < began or sheet.keeps_passes:
        slots = say("order.close_from", slot=Slot(began)), say("order.slot", slot=Slot(ended))
        sheet.require("order_violation", close.event, ended >= began, *slots)


def _is_one_plain_round(events: list[Bound], stages: tuple[str, ...]) -> bool:
    """Each stage once and in order, and at most one close."""
    for position, event in enumerate(events):
        if position == len(stages):
            return position == len(events) - 1 and event.kind not in stages
        if event.kind != stages[position]:
            return False
    return True


def _life_of_close(lives: list[_Life], close: Bound, named: list[_Life]) -> _Life | None:
    """`named` holds the rounds whose commitment is that of the close's seed."""
    slot = close.event.slot
    if earlier := [life for life in named if _first_slot(life) <= slot]:
        # Only a reused seed names several rounds.
        return _current([life for life in earlier if life.saw(close)] or earlier, close)
    count = bisect_right(lives, slot, key=_first_slot)
    for life in lives[count : count + _LOOK_AHEAD]:
        if life in named and not life.closes:
            return life
    if not count:
        return None
    life = _current(lives[max(0, bisect_left(lives, slot, key=_first_slot) - 1) : count], close)
    if hasattr(close.data, "seed") and life.closes and not life.saw(close):
        return None  # Another seed and another slot hash: a later game, whose start we missed.
    return life


def _life_of_start(lives: list[_Life], start: Bound) -> _Life | None:
    if matching := [life for life in lives if life.saw(start)]:
        return next((life for life in matching if not life.starts), matching[-1])
    begun = [life for life in lives if life.first.event.slot <= start.event.slot]
    if begun and not (begun[-1].starts and begun[-1].closed_before(start)):
        return begun[-1]
    # A start before its commitment, unless that round turns out to have a start of its own.
    return next((life for life in lives[len(begun) :][:1] if not life.starts), None)


def _current(begun: list[_Life], close: Bound) -> _Life:
    """The round that was live. One that began in the close's own slot may have begun after it."""
    candidates = begun[max(0, bisect_left(begun, close.event.slot, key=_first_slot) - 1) :]
    unclosed = [life for life in candidates if not life.closes]
    refund = getattr(close.data, "refund", None)
    repaid = [life for life in unclosed if getattr(life.first.data, "stake", None) == refund]
    return (repaid or unclosed or begun[-1:])[0]


def _begin(lives: list[_Life], first: Bound) -> _Life:
    life = _Life(first)
    insort(lives, life, key=_first_slot)
    return life


def _first_slot(life: _Life) -> int:
    return life.first.event.slot


def _implied_commitment(close: Bound) -> bytes | None:
    seed = getattr(close.data, "seed", None)
    return None if seed is None else sha256(seed).digest()


def split_by(events: list[Bound], identity: Callable[[Bound], Hashable]) -> list[list[Bound]]:
    """Events under one key are of one round if they share its entropy, and otherwise of two."""
    if len(events) == 1:
        return [events]
    rounds: list[list[Bound]] = []
    for event in events:
        recent = (each for each in rounds[-_LOOK_BACK:] if identity(each[0]) == identity(event))
        if own := next(recent, None):
            own.append(event)
        else:
            rounds.append([event])
    return rounds


def replayed_round(round_: Round, before: Sequence[Round]) -> str | None:
    """The id of the round just before, if this one plays its nonce again with no restart."""
    if before and before[0].counter == round_.counter > _HIGHEST_FIRST_NONCE:
        return before[0].id
    return None


def close(round_: Round, events: list[Bound], replayed: str | None, sheet: Sheet) -> None:
    round_.close_slot, round_.close_time = round_.slot, round_.time
    if replayed and len(events) == 1:
        observed = say("close.replayed", round=Identifier(replayed))
        sheet.require("double_close", events[0].event, False, ONE_CLOSE, observed)
    else:
        check_single_close(sheet, events)


def distinct(events: list[Bound]) -> list[Bound]:
    """One of each event, in chain order. Of two versions, the better informed one counts."""
    if len(events) == 1:
        return events
    if len(events) == 2:
        first, second = events[0].event, events[1].event
        if first.slot < second.slot and first.signature != second.signature:
            return events
    chosen: dict[tuple[str, int], Bound] = {}
    for bound in events:
        identity = bound.event.signature, bound.event.position
        rival = chosen.get(identity)
        if rival is None or _preference(bound.event) < _preference(rival.event):
            chosen[identity] = bound
    return sorted(chosen.values(), key=_event_order)


def _preference(event: Event) -> tuple[bool, bool, int, bytes]:
    # A notification has no time, and may be of a simulation or of an earlier, abandoned attempt.
    return event.time is None, event.index is None, -event.slot, event.payload


def _event_order(bound: Bound) -> tuple[int, int, str, int]:
    event = bound.event
    return event.slot, -1 if event.index is None else event.index, event.signature, event.position
