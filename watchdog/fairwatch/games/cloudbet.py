"""Cloudbet's Mines, in each of the four ways in which its description can be read."""

from collections.abc import Iterator
from hashlib import sha3_256, shake_256
from itertools import count
from typing import Literal

from fairwatch.games import _common
from fairwatch.games._common import TILES, WORD_RANGE, require

__all__ = ["READINGS", "Reading", "commitment", "game_hash", "mines", "words"]

Reading = Literal["xof", "next32", "next4", "repeat"]
READINGS: tuple[Reading, ...] = ("xof", "next32", "next4", "repeat")

# Reached only by `repeat`, which would offer a rejected word for ever.
_MAX_REJECTIONS = 64


def commitment(server_seed: str) -> str:
    """Return the hash shown before play."""
    return sha3_256(server_seed.encode()).hexdigest()


def game_hash(server_seed: str, client_seed: str, nonce: int) -> str:
    """Return the hex text from which a board's random words are made."""
    return sha3_256(f"{server_seed}:{client_seed}:{nonce}".encode()).hexdigest()


def words(game_hash: str, reading: Reading) -> Iterator[int]:
    """Yield a board's random words without end."""
    if reading not in READINGS:
        raise ValueError(f"the reading must be one of {', '.join(READINGS)}")
    absorbed = game_hash.encode()
    for block in count():
        if reading == "xof":
            data = shake_256(absorbed).digest(32 * (block + 1))[-32:]
        elif reading == "repeat":
            data = shake_256(absorbed).digest(4)
        else:
            data = shake_256(absorbed + b"next" * block).digest(32 if reading == "next32" else 4)
        yield from _common.words(data)


def mines(
    server_seed: str, client_seed: str, nonce: int, mines: int, reading: Reading
) -> list[int] | None:
    """Return the mines in the order drawn, or None if this reading would never finish."""
    require("mines", mines, 1, TILES - 1)
    stream = words(game_hash(server_seed, client_seed, nonce), reading)
    left, drawn = list(range(TILES)), list[int]()
    for _ in range(mines + _MAX_REJECTIONS):
        word = next(stream)
        if word < WORD_RANGE // len(left) * len(left):
            drawn.append(left.pop(word % len(left)))
            if len(drawn) == mines:
                return drawn
    return None
