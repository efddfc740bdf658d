"""ORE's draw: one of 25 squares, from a chain of seeds and a slot hash."""

from struct import unpack

from Crypto.Hash import keccak

__all__ = [
    "SQUARES",
    "fallback_hash",
    "hits_motherlode",
    "previous_seed",
    "rng",
    "square",
    "value",
]

SQUARES = 25
_BETTER_ODDS_FROM_ROUND = 335_000


def previous_seed(seed: bytes) -> bytes:
    """Return the seed of the round before, which was the commitment to this one."""
    return _keccak(seed)


def value(slot_hash: bytes, seed: bytes, samples: int) -> bytes:
    """`samples` is the number of draws that the chain of seeds has left."""
    return _keccak(slot_hash + seed + samples.to_bytes(8, "little"))


def fallback_hash(end_slot: int) -> bytes:
    """Return what stands in for a slot hash that is not on record. Anyone can know it early."""
    return _keccak(end_slot.to_bytes(8, "little"))


def rng(value: bytes) -> int:
    """Fold a value's 32 bytes into the number that decides the round."""
    first, second, third, fourth = unpack("<4Q", value)
    return int(first ^ second ^ third ^ fourth)


def square(rng: int) -> int:
    """Return the winning square, from 0."""
    return rng % SQUARES


def hits_motherlode(rng: int, round_id: int) -> bool:
    """Return whether the winners also share the pool of tokens that grows each round."""
    return int(f"{rng:064b}"[::-1], 2) % motherlode_odds(round_id) == 0


def motherlode_odds(round_id: int) -> int:
    """Return N, where one draw in N hits the motherlode."""
    return 500 if round_id >= _BETTER_ODDS_FROM_ROUND else 625


def _keccak(data: bytes) -> bytes:
    return keccak.new(data=data, digest_bits=256).digest()
