"""Read the instructions of Gamba's that no event announces."""

import re
from collections.abc import Callable, Sequence
from struct import unpack_from

from msgspec import Struct

from fairwatch.audit.game import InputSpec
from fairwatch.chain.inputs import Input, Request
from fairwatch.chain.keys import is_address

_SHA256_HEX = re.compile("[0-9a-fA-F]{64}")
# Stored in links, so it is no text that could be reworded.
NOT_A_HASH = "text that is no SHA-256 in hex"
_ANCHORS_LINE = "Instruction: "
_ARGUMENTS = 8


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
