"""What the off-chain casinos' games have in common."""

from fractions import Fraction
from math import comb
from struct import unpack

WORD_RANGE = 2**32
TILES = 25

_RANKS = ("2", "3", "4", "5", "6", "7", "8", "9", "10", "J", "Q", "K", "A")
DECK = tuple(rank + suit for rank in _RANKS for suit in "DHSC")


def words(data: bytes) -> tuple[int, ...]:
    """Read bytes as unsigned big-endian integers of four bytes each."""
    return unpack(f">{len(data) // 4}I", data)


def fair_mines_multiplier(mines: int, safe_tiles: int) -> Fraction:
    """One over the chance of opening `safe_tiles` tiles and meeting no mine."""
    require("mines", mines, 1, TILES - 1)
    require("safe tiles", safe_tiles, 0, TILES - mines)
    return Fraction(comb(TILES, safe_tiles), comb(TILES - mines, safe_tiles))


def require(name: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise ValueError(f"the number of {name} must be from {least} to {most}")
