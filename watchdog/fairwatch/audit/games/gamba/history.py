"""Divide a wallet's history into games. Only a settlement carries a nonce.

A wallet has one bet pending at most, so the calls between two settlements belong to the later one,
or to bets that it left behind.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from fairwatch.audit import one_shot
from fairwatch.audit.game import Bound
from fairwatch.audit.games.gamba.calls import Bet
from fairwatch.chain.keys import address_of
from fairwatch.games import gamba

# No operator could be blamed for a bet that the player replaced as soon as this.
_REPLACED_WITHIN_SLOTS = 10
# A player who resets the account sooner than this has not given the operator time to settle.
PATIENCE_SLOTS = 300
_USUAL_ORDER = {"commit": 0, "bet": 1, "claim": 2, "closure": 2}
ENDINGS = ("claim", "closure")


class _Division(NamedTuple):
    own: list[Bound]
    """The settlement's."""
    left: list[list[Bound]]
    """Each bet that was not settled, with whatever ended it."""
    idle: list[Bound]


def changed_term(bet: Bound, settle: Bound) -> str | None:
    placed: Bet = bet.data
    for name in ("wager", "bet", "client_seed"):
        if getattr(placed, name) != getattr(settle.data, name):
            return name
    mint = settle.data.token_mint
    return "token_mint" if mint and address_of(mint) != placed.token_mint else None


def is_before(one: Bound, other: Bound) -> bool:
    """Whether we know that it is."""
    first, second = one.event, other.event
    if first.slot != second.slot or first.index is None or second.index is None:
        return first.slot < second.slot
    return first.index < second.index


def place(events: list[Bound], previous: int | None) -> Iterator[tuple[Bound, int | None]]:
    for calls, settle in _segments(events):
        nonce = settle.data.nonce if settle else None
        bets = sum(each.kind == "bet" for each in calls)
        closed = [each for each in calls if each.kind == "closure"]
        # With more nonces than bets, we missed a game, and its bet could be the one that we hold.
        whole = previous is None or nonce is None or closed or 0 < nonce - previous <= bets
        own, left, idle = _divide(calls, settle, strict=bool(whole))
        yield from ((each, nonce) for each in own)
        yield from ((each, None) for each in idle)
        for number, group in enumerate(left):
            reopened = any(calls.index(each) < calls.index(group[0]) for each in closed)
            counter = 0 if previous is None or reopened else previous + 1
            if nonce is not None and not closed:
                back = max(0, nonce - len(left) + number)
                if previous is None:
                    counter = back
                elif nonce > previous:
                    counter = min(counter + number, nonce)
            yield from ((each, counter) for each in group)
        previous = nonce


def split(events: list[Bound]) -> list[list[Bound]]:
    """Each round's list begins with its bet, or else with its settlement."""
    settles = [each for each in events if each.kind == "settle"]
    by_seed = one_shot.split_by(settles, lambda each: each.data.rng_seed) if settles else []
    if len(settles) == len(events):
        return by_seed
    closes = {id(each[0]): each for each in by_seed}
    rounds: list[list[Bound]] = []
    spare: list[Bound] = []
    for calls, settle in _segments([e for e in events if e.kind != "settle" or id(e) in closes]):
        own, left, idle = _divide(calls, settle, strict=True)
        spare += idle
        if settle:
            left.append([*closes[id(settle)], *own])
        earlier = len(rounds)
        for group in left:
            if rounds[earlier:] and _is_replaced(rounds[-1], group):
                group = [*rounds.pop(), *group]
            rounds.append(sorted(group, key=lambda each: each.kind != "bet"))
    # These are on their way to another round, and must not be lost meanwhile.
    return [*rounds, spare] if spare else rounds


def _is_replaced(earlier: list[Bound], later: list[Bound]) -> bool:
    bets = (each.event.slot for each in later if each.kind == "bet")
    soon = any(each - earlier[-1].event.slot <= _REPLACED_WITHIN_SLOTS for each in bets)
    return soon and earlier[-1].kind == "bet"


def _divide(calls: list[Bound], settle: Bound | None, *, strict: bool) -> _Division:
    """Unless `strict`, a bet on other terms is not taken for the settlement's."""
    start = max((at for at, each in enumerate(calls) if each.kind == "closure"), default=-1)
    own: list[Bound] = []
    if settle:
        bets = [each for each in calls[start + 1 :] if each.kind == "bet"]
        earlier = [each for each in bets if is_before(each, settle)]
        fitting = [each for each in earlier if not changed_term(each, settle)]
        unordered = [each for each in bets if not is_before(each, settle)]
        # An older one may have been given up on, for a bet that we missed. It stays open.
        recent = [e for e in earlier if settle.event.slot - e.event.slot <= PATIENCE_SLOTS]
        chosen = (fitting or (recent if strict and not unordered else []))[-1:] + unordered
        own = [e for e in calls[start + 1 :] if e.kind == "commit" or e in chosen]
    left: list[list[Bound]] = []
    idle: list[Bound] = []
    pending, taken = False, {*map(id, own)}
    for at, each in enumerate(calls):
        if id(each) in taken:
            pending = pending and each.kind != "bet"
        elif each.kind == "bet":
            left.append([each])
            pending = True
        elif (pending and each.kind == "claim") or (
            # It also keeps the bet from the game that has its nonce after the reopening.
            each.kind == "closure" and left and left[-1][-1].kind != "closure"
        ):
            left[-1].append(each)
            pending = False
        elif settle and at == start:
            own.insert(0, each)
        else:
            idle.append(each)
    return _Division(own, left, idle)


def _segments(events: list[Bound]) -> Iterator[tuple[list[Bound], Bound | None]]:
    """Each settlement with the calls since the one before, and then the calls after the last."""
    calls: list[Bound] = []
    for _, in_slot in groupby(events, lambda each: each.event.slot):
        for each in _in_order([*in_slot]):
            if each.kind == "settle":
                yield calls, each
                calls = []
            else:
                calls.append(each)
    if calls:
        yield calls, None


def _in_order(events: list[Bound]) -> list[Bound]:
    """Of one slot. Where their order is not known, take the one that accuses nobody."""
    if len(events) == 1:
        return events
    settles = sorted((e for e in events if e.kind == "settle"), key=lambda each: each.data.nonce)
    ranks: dict[str, int] = {}
    for each in events:
        rank = _USUAL_ORDER.get(each.kind, 0)
        ranks[each.event.signature] = min(rank, ranks.get(each.event.signature, rank))
    known = all(each.event.index is not None for each in events)

    def order(each: Bound) -> tuple[int | None, int, bool, int, str, int]:
        event = each.event
        turn = next((at for at, settle in enumerate(settles) if _fits(each, settle)), len(settles))
        within = ranks[event.signature], event.signature, event.position
        return event.index if known else 0, turn, each.kind == "settle", *within

    return sorted(events, key=order)


def _fits(each: Bound, settle: Bound) -> bool:
    if each.kind == "commit":
        return bool(each.data.next_seed_hash == gamba.seed_hash(settle.data.rng_seed).hex())
    return each is settle or (each.kind == "bet" and not changed_term(each, settle))
