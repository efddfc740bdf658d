"""Duel's own games. The server seed is bytes: decode the hex text that Duel shows."""

import hmac
from decimal import Decimal
from fractions import Fraction
from hashlib import sha256
from itertools import count

from fairwatch.games._common import DECK, TILES, WORD_RANGE, fair_mines_multiplier, require, words

__all__ = [
    "blackjack",
    "commitment",
    "crash",
    "crash_digest",
    "dice",
    "dice_multiplier",
    "digest",
    "drand_time",
    "draw",
    "keno",
    "limbo",
    "mines",
    "mines_multiplier",
    "plinko",
]

EDGE = Fraction(1, 1000)

# The published limit is built on 2**32 - 1, not 2**32.
_WORD_MAX = WORD_RANGE - 1
_ROLLS = 10_001
_DRAND_GENESIS = 1_692_803_367
_DRAND_PERIOD_SECONDS = 3


def commitment(server_seed: bytes) -> str:
    """Return the hash shown before play."""
    return sha256(server_seed).hexdigest()


def digest(server_seed: bytes, client_seed: str, nonce: int, index: int | None = None) -> bytes:
    """Return the random bytes of draw `index`. Dice and Limbo draw once, with no index."""
    message = f"{client_seed}:{nonce}" if index is None else f"{client_seed}:{nonce}:{index}"
    return hmac.digest(server_seed, message.encode(), "sha256")


def draw(digest: bytes, bound: int) -> int | None:
    """Return a number below `bound` from the first unbiased word, or None if none of eight is."""
    limit = _WORD_MAX - _WORD_MAX % bound
    return next((word % bound for word in words(digest) if word < limit), None)


def dice(server_seed: bytes, client_seed: str, nonce: int) -> Decimal:
    """Return the roll, from 0.00 to 100.00."""
    roll = draw(digest(server_seed, client_seed, nonce), _ROLLS)
    if roll is None:
        raise ValueError("every word was rejected, so these seeds give no roll")
    return Decimal(roll).scaleb(-2)


def dice_multiplier(target: Decimal, *, over: bool, edge: Fraction = EDGE) -> Fraction:
    """Return what a winning roll multiplies the stake by. Under bets are unconfirmed."""
    if not 0 < target < 100:
        raise ValueError("the target must be above 0 and below 100")
    winning_rolls = 100 * (100 - Fraction(target) if over else Fraction(target))
    return (1 - edge) * _ROLLS / winning_rolls


def limbo(server_seed: bytes, client_seed: str, nonce: int) -> Decimal:
    """Return the result, to six decimals. It wins if, less the edge, it reaches the target."""
    word = words(digest(server_seed, client_seed, nonce))[0]
    return Decimal(WORD_RANGE * 10**6 // (word + 1)).scaleb(-6)


def mines(server_seed: bytes, client_seed: str, nonce: int, mines: int) -> list[int]:
    """Return the mines, from 0 to 24, ascending."""
    require("mines", mines, 1, TILES - 1)
    return sorted(_shuffle(server_seed, client_seed, nonce, range(TILES))[:mines])


def mines_multiplier(mines: int, safe_tiles: int, edge: Fraction = EDGE) -> Fraction:
    """Return the multiplier reached after `safe_tiles` safe picks."""
    return (1 - edge) * fair_mines_multiplier(mines, safe_tiles)


def keno(server_seed: bytes, client_seed: str, nonce: int) -> list[int]:
    """Return the ten numbers, from 1 to 40, ascending."""
    return sorted(_shuffle(server_seed, client_seed, nonce, range(1, 41))[:10])


def plinko(server_seed: bytes, client_seed: str, nonce: int, rows: int) -> int:
    """Return the slot, from 0 to `rows`."""
    require("rows", rows, 8, 16)
    return sum(words(digest(server_seed, client_seed, nonce, row))[0] % 2 for row in range(rows))


def blackjack(server_seed: bytes, client_seed: str, nonce: int, cards: int) -> list[str]:
    """Return the first cards dealt, such as `10H` or `QS`."""
    require("cards", cards, 1, 100)
    return [DECK[_draw_at(server_seed, client_seed, nonce, at, len(DECK))] for at in range(cards)]


def crash_digest(server_seed: bytes, drand_signature: bytes) -> bytes:
    """Return a Crash round's random bytes."""
    # Duel reads the raw signature as text, so each byte that is not UTF-8 becomes U+FFFD.
    message = drand_signature.decode(errors="replace") + ":0"
    return hmac.digest(server_seed, message.encode(), "sha256")


def crash(server_seed: bytes, drand_signature: bytes) -> Decimal:
    """Return the crash point, to two decimals."""
    word = words(crash_digest(server_seed, drand_signature))[0]
    return Decimal(max(100, 100 * (1 - EDGE) * WORD_RANGE // (word + 1))).scaleb(-2)


def drand_time(drand_round: int) -> int:
    """Return the Unix time at which drand's quicknet publishes a round."""
    return _DRAND_GENESIS + _DRAND_PERIOD_SECONDS * (drand_round - 1)


def _shuffle(server_seed: bytes, client_seed: str, nonce: int, items: range) -> list[int]:
    deck = list(items)
    for index, last in enumerate(range(len(deck) - 1, 0, -1)):
        other = _draw_at(server_seed, client_seed, nonce, index, last + 1)
        deck[last], deck[other] = deck[other], deck[last]
    return deck


def _draw_at(server_seed: bytes, client_seed: str, nonce: int, index: int, bound: int) -> int:
    draws = (draw(digest(server_seed, client_seed, nonce, at), bound) for at in count(index))
    return next(drawn for drawn in draws if drawn is not None)
