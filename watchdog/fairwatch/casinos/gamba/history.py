"""Divide a wallet's history into games. Only a settlement has a nonce, and a bet has no event."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from struct import unpack_from
from typing import NamedTuple

from msgspec import Struct

from fairwatch.chain.inputs import Input, Request
from fairwatch.chain.keys import address_of, is_address
from fairwatch.games import gamba
from fairwatch.model import lifecycle
from fairwatch.model.game import Bound, InputSpec

_SHA256_HEX = re.compile("[0-9a-fA-F]{64}")
# Stored in links, so it is no text that could be reworded.
NOT_A_HASH = "text that is no SHA-256 in hex"
_ANCHORS_LINE = "Instruction: "
_ARGUMENTS = 8

# No operator could be blamed for a bet that the player replaced as soon as this.
_REPLACED_WITHIN_SLOTS = 10
# A player who resets the account sooner than this has not given the operator time to settle.
PATIENCE_SLOTS = 300
_USUAL_ORDER = {"commit": 0, "bet": 1, "claim": 2, "closure": 2}
ENDINGS = ("claim", "closure")


class Call(Struct, gc=False):
    account: str
    """The wallet. A first commitment names only the wallet's Game account."""


class Commit(Call, gc=False):
    next_seed_hash: str


class Bet(Call, gc=False):
    wager: int
    bet: list[int]
    client_seed: str
    token_mint: str


def published_hash(text: str) -> str:
    return text.lower() if _SHA256_HEX.fullmatch(text) else NOT_A_HASH


def _account(given: Input, place: int) -> str:
    accounts = given.accounts or []
    if len(accounts) <= place or not is_address(accounts[place]):
        raise ValueError("it lacks an account")
    return accounts[place]


def _text(data: bytes, at: int) -> str:
    (size,) = unpack_from("<I", data, at)
    try:
        return bytes(unpack_from(f"{size}s", data, at + 4)[0]).decode()
    except UnicodeDecodeError:
        raise ValueError("a text is not UTF-8") from None


def _read_bet(given: Input) -> Bet | None:
    """A bet with no outcomes has no result, so nobody could settle it."""
    data = given.data or b""
    wager, count = unpack_from("<QI", data, _ARGUMENTS)
    bet = [*unpack_from(f"<{count}I", data, _ARGUMENTS + 12)]
    seed = _text(data, _ARGUMENTS + 12 + 4 * count)
    return Bet(_account(given, 0), wager, bet, seed, _account(given, 4)) if bet else None


def _read_commit(given: Input) -> Commit:
    return Commit(_account(given, 0), published_hash(_text(given.data or b"", _ARGUMENTS)))


def _read_wallet(given: Input) -> Call:
    return Call(_account(given, 0))


def _spec(
    name: str, discriminator: str, read: Callable[[Input], Call | None], accounts: int = 1
) -> InputSpec:
    def may_be(text: Sequence[str]) -> bool:
        named = [each.lower() for each in text if each.startswith(_ANCHORS_LINE)]
        return not named or (_ANCHORS_LINE + name).lower() in named

    prefix = bytes.fromhex(discriminator)
    request = Request("call", prefix, may_be=may_be, beside_events=True, first_accounts=accounts)
    return InputSpec(name, request, read, required=False)


INPUTS = {
    "bet": _spec("PlayGame", "2558cf552a907ac5", _read_bet, accounts=5),
    "commit": _spec("RngProvideHashedSeed", "ee9a198fbf1319e0", _read_commit),
    "claim": _spec("PlayerClaim", "bcdced1fb512552d", _read_wallet),
    "closure": _spec("PlayerClose", "1a9b3db3359d501e", _read_wallet),
}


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
    by_seed = lifecycle.split_by(settles, lambda each: each.data.rng_seed) if settles else []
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
