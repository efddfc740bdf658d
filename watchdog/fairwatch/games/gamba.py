"""Gamba's one game: a draw from a list of equally likely multipliers."""

import hmac
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import accumulate

__all__ = ["payout", "result_index", "result_rank", "seed_hash"]

NUMBERS = 2**20
"""A draw is one of so many, and its remainder picks the outcome."""
_BPS = 10_000


def seed_hash(rng_seed: str) -> bytes:
    """Return what the wallet's previous game should have published, as hex, for this seed."""
    return sha256(rng_seed.encode()).digest()


def result_index(rng_seed: str, client_seed: str, nonce: int, outcomes: int) -> int:
    """Return the position in the bet's list of multipliers that the game lands on."""
    if outcomes < 1:
        raise ValueError("a bet has at least one outcome")
    return _split_digest(rng_seed, client_seed, nonce)[0] % outcomes


def result_rank(rng_seed: str, client_seed: str, nonce: int, bet: Sequence[int]) -> float:
    """Return how good the draw was for the player: exactly uniform on [0, 1), worst first."""
    number, spare = _split_digest(rng_seed, client_seed, nonce)
    drawn = number % len(bet)
    below = _chances_below(tuple(bet))[drawn]
    return (below + number // len(bet) + spare) / NUMBERS


def payout(wager: int, multiplier_bps: int) -> int:
    """Rounded down, as Gamba's client does. The program's own rounding is not published."""
    return wager * multiplier_bps // _BPS


@lru_cache(maxsize=256)
def _chances_below(bet: tuple[int, ...]) -> dict[int, int]:
    """By outcome: how many of the numbers give a worse one. Players repeat a few bets."""
    # The remainder makes the first few outcomes very slightly likelier than the others.
    each, extra = divmod(NUMBERS, len(bet))
    worst_first = sorted(range(len(bet)), key=bet.__getitem__)
    chances = (each + (index < extra) for index in worst_first)
    return dict(zip(worst_first, accumulate(chances, initial=0), strict=False))


@lru_cache(maxsize=1)
def _split_digest(rng_seed: str, client_seed: str, nonce: int) -> tuple[int, float]:
    """The first five hex digits, and a fraction from bits that the game does not use."""
    digest = hmac.digest(rng_seed.encode(), f"{client_seed}-{nonce}".encode(), "sha256")
    return int.from_bytes(digest[:3]) >> 4, int.from_bytes(digest[-4:]) / 2**32
