"""A dice game built from parts. My Crypto Casino's own formula is unknown, so none is assumed."""

import hashlib
from typing import Literal

from Crypto.Hash import keccak

__all__ = ["payout", "roll", "winning_rolls"]

HashName = Literal["sha256", "sha512", "sha3_256", "keccak256"]
ByteOrder = Literal["little", "big"]
WinRule = Literal["under", "at_most", "over", "at_least"]

_BPS = 10_000


def roll(message: bytes, hash_name: HashName, size: int, order: ByteOrder, rolls: range) -> int:
    """Hash the message, read its first `size` bytes as a number, and reduce that modulo `rolls`."""
    if hash_name == "keccak256":
        digest = keccak.new(data=message, digest_bits=256).digest()
    else:
        digest = hashlib.new(hash_name, message).digest()
    return rolls[int.from_bytes(digest[:size], order) % len(rolls)]


def winning_rolls(rule: WinRule, target: int, rolls: range) -> range:
    """Return those of the possible rolls that win a bet on `target`."""
    if rule in ("under", "at_most"):
        return range(rolls.start, min(rolls.stop, target + (rule == "at_most")))
    return range(max(rolls.start, target + (rule == "over")), rolls.stop)


def payout(stake: int, winning: int, possible: int, edge_bps: int, *, via_multiplier: bool) -> int:
    """Return what a win pays. `via_multiplier` first rounds the odds down to basis points."""
    kept = (_BPS - edge_bps) * possible
    return stake * (kept // winning) // _BPS if via_multiplier else stake * kept // (winning * _BPS)
