"""Stake's own games. Seeds are text, and are never hex-decoded."""

import hmac
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from hashlib import sha256
from itertools import count

from fairwatch.games import _common
from fairwatch.games._common import DECK, TILES, WORD_RANGE, fair_mines_multiplier, require

__all__ = [
    "CRASH_SALT",
    "blackjack",
    "commitment",
    "crash",
    "crash_digest",
    "dice",
    "dice_multiplier",
    "digest",
    "keno",
    "limbo",
    "mines",
    "mines_multiplier",
    "plinko",
]

RETURN = Fraction(99, 100)

CRASH_CHAIN_END = "78a9757d3be42b74a3f70239078ad9317125fe9ee630d5bdada46de963e56752"
CRASH_CHAIN_LENGTH = 10_000_000
# The hash of Bitcoin block 584,500.
CRASH_SALT = "0000000000000000001b34dc6a1e86083f95500b096231436e9b25cbdd0075c4"


def commitment(server_seed: str) -> str:
    """Return the hash shown before play. For Crash, that is the previous round's hash."""
    return sha256(server_seed.encode()).hexdigest()


def digest(server_seed: str, client_seed: str, nonce: int, block: int) -> bytes:
    """Return one block of a bet's random bytes: eight draws' worth."""
    return hmac.digest(server_seed.encode(), f"{client_seed}:{nonce}:{block}".encode(), "sha256")


def dice(server_seed: str, client_seed: str, nonce: int) -> Decimal:
    """Return the roll, from 0.00 to 100.00."""
    return Decimal(_below(_words(server_seed, client_seed, nonce), 10_001)).scaleb(-2)


def dice_multiplier(target: Decimal, *, over: bool) -> Fraction:
    """Return what a winning roll multiplies the stake by."""
    if not 0 < target < 100:
        raise ValueError("the target must be above 0 and below 100")
    return 100 * RETURN / (100 - Fraction(target) if over else Fraction(target))


def limbo(server_seed: str, client_seed: str, nonce: int, *, grid: int = 2**24) -> Fraction:
    """Return the exact result. Stake shows it cut to two decimals.

    Real bets since 2024 lie on the default grid. An older verifier uses 10**8.
    """
    drawn = _below(_words(server_seed, client_seed, nonce), grid)
    return max(Fraction(1), RETURN * grid / (drawn + 1))


def mines(server_seed: str, client_seed: str, nonce: int, mines: int) -> list[int]:
    """Return the mines, from 0 to 24, in the order drawn."""
    require("mines", mines, 1, TILES - 1)
    return _take(_words(server_seed, client_seed, nonce), TILES, mines)


def mines_multiplier(mines: int, safe_tiles: int) -> Fraction:
    """Return the multiplier reached after `safe_tiles` safe picks."""
    return RETURN * fair_mines_multiplier(mines, safe_tiles)


def keno(server_seed: str, client_seed: str, nonce: int) -> list[int]:
    """Return the ten numbers, from 0 to 39, in the order drawn. The screen adds one to each."""
    return _take(_words(server_seed, client_seed, nonce), 40, 10)


def plinko(server_seed: str, client_seed: str, nonce: int, rows: int) -> str:
    """Return the ball's path, as an L or an R for each row. The slot is the number of Rs."""
    require("rows", rows, 8, 16)
    words = _words(server_seed, client_seed, nonce)
    return "".join("LR"[_below(words, 2)] for _ in range(rows))


def blackjack(server_seed: str, client_seed: str, nonce: int, cards: int) -> list[str]:
    """Return the first cards dealt, such as `10H` or `QS`."""
    require("cards", cards, 1, 100)
    words = _words(server_seed, client_seed, nonce)
    return [DECK[_below(words, len(DECK))] for _ in range(cards)]


def crash_digest(round_hash: str, salt: str = CRASH_SALT) -> bytes:
    """Return a Crash round's random bytes."""
    return hmac.digest(round_hash.encode(), salt.encode(), "sha256")


def crash(round_hash: str, salt: str = CRASH_SALT) -> Fraction:
    """Return the exact crash point. Stake shows it cut to two decimals."""
    word = _common.words(crash_digest(round_hash, salt))[0]
    return max(Fraction(1), RETURN * WORD_RANGE / (word + 1))


def _words(server_seed: str, client_seed: str, nonce: int) -> Iterator[int]:
    for block in count():
        yield from _common.words(digest(server_seed, client_seed, nonce, block))


def _below(words: Iterator[int], bound: int) -> int:
    return next(words) * bound // WORD_RANGE


def _take(words: Iterator[int], size: int, taken: int) -> list[int]:
    left = list(range(size))
    return [left.pop(_below(words, len(left))) for _ in range(taken)]
