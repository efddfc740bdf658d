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
        named = [line.lower() for line in text if line.startswith(_ANCHORS_LINE)]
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
        bets = sum(call.kind == "bet" for call in calls)
        closed = [call for call in calls if call.kind == "closure"]
        # With more nonces than bets, we missed a game, and its bet could be the one that we hold.
        whole = previous is None or nonce is None or closed or 0 < nonce - previous <= bets
        own, left, idle = _divide(calls, settle, strict=bool(whole))
        yield from ((bound, nonce) for bound in own)
        yield from ((call, None) for call in idle)
        for number, group in enumerate(left):
            reopened = any(calls.index(closure) < calls.index(group[0]) for closure in closed)
            counter = 0 if previous is None or reopened else previous + 1
            if nonce is not None and not closed:
                back = max(0, nonce - len(left) + number)
                if previous is None:
                    counter = back
                elif nonce > previous:
                    counter = min(counter + number, nonce)
            yield from ((call, counter) for call in group)
        previous = nonce


def split(events: list[Bound]) -> list[list[Bound]]:
    """Each round's list begins with its bet, or else with its settlement."""
    settles = [bound for bound in events if bound.kind == "settle"]
    by_seed = lifecycle.split_by(settles, lambda bound: bound.data.rng_seed) if settles else []
    if len(settles) == len(events):
        return by_seed
    closes = {id(group[0]): group for group in by_seed}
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
            rounds.append(sorted(group, key=lambda bound: bound.kind != "bet"))
    # These are on their way to another round, and must not be lost meanwhile.
    return [*rounds, spare] if spare else rounds


def _is_replaced(earlier: list[Bound], later: list[Bound]) -> bool:
    bets = (bound.event.slot for bound in later if bound.kind == "bet")
    soon = any(slot - earlier[-1].event.slot <= _REPLACED_WITHIN_SLOTS for slot in bets)
    return soon and earlier[-1].kind == "bet"


def _divide(calls: list[Bound], settle: Bound | None, *, strict: bool) -> _Division:
    """Unless `strict`, a bet on other terms is not taken for the settlement's."""
    start = max((at for at, call in enumerate(calls) if call.kind == "closure"), default=-1)
    own: list[Bound] = []
    if settle:
        bets = [call for call in calls[start + 1 :] if call.kind == "bet"]
        earlier = [bet for bet in bets if is_before(bet, settle)]
        fitting = [bet for bet in earlier if not changed_term(bet, settle)]
        unordered = [bet for bet in bets if not is_before(bet, settle)]
        # An older one may have been given up on, for a bet that we missed. It stays open.
        recent = [bet for bet in earlier if settle.event.slot - bet.event.slot <= PATIENCE_SLOTS]
        chosen = (fitting or (recent if strict and not unordered else []))[-1:] + unordered
        own = [call for call in calls[start + 1 :] if call.kind == "commit" or call in chosen]
    left: list[list[Bound]] = []
    idle: list[Bound] = []
    pending, taken = False, {*map(id, own)}
    for at, call in enumerate(calls):
        if id(call) in taken:
            pending = pending and call.kind != "bet"
        elif call.kind == "bet":
            left.append([call])
            pending = True
        elif (pending and call.kind == "claim") or (
            # It also keeps the bet from the game that has its nonce after the reopening.
            call.kind == "closure" and left and left[-1][-1].kind != "closure"
        ):
            left[-1].append(call)
            pending = False
        elif settle and at == start:
            own.insert(0, call)
        else:
            idle.append(call)
    return _Division(own, left, idle)


def _segments(events: list[Bound]) -> Iterator[tuple[list[Bound], Bound | None]]:
    """Each settlement with the calls since the one before, and then the calls after the last."""
    calls: list[Bound] = []
    for _, in_slot in groupby(events, lambda bound: bound.event.slot):
        for bound in _in_order([*in_slot]):
            if bound.kind == "settle":
                yield calls, bound
                calls = []
            else:
                calls.append(bound)
    if calls:
        yield calls, None


def _in_order(events: list[Bound]) -> list[Bound]:
    """Of one slot. Where their order is not known, take the one that accuses nobody."""
    if len(events) == 1:
        return events
    settles = sorted((e for e in events if e.kind == "settle"), key=lambda bound: bound.data.nonce)
    ranks: dict[str, int] = {}
    for bound in events:
        rank = _USUAL_ORDER.get(bound.kind, 0)
        ranks[bound.event.signature] = min(rank, ranks.get(bound.event.signature, rank))
    known = all(bound.event.index is not None for bound in events)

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
