"""My Crypto Casino's Mines. Tiles are 0-24, row by row; bit t of a mask stands for tile t."""

from functools import lru_cache
from hashlib import sha256
from math import perm
from struct import Struct

__all__ = ["board", "multiplier_bps", "payout", "tiles"]

TILES = 25

_TILE_MASKS = tuple(1 << tile for tile in range(TILES))
_WORDS = Struct(">8I")
# The published limit is built on 2**32 - 1, not 2**32.
_WORD_MAX = 0xFFFF_FFFF
_BPS = 10_000


def board(server_seed: bytes, slot_hash: bytes, user: bytes, nonce: int, mines: int) -> int:
    """Return the mask of the mines. The three byte strings are 32 bytes each."""
    _require_mines(mines)
    prefix = server_seed + slot_hash + user + nonce.to_bytes(8, "little") + b"mines"
    deck = [*_TILE_MASKS]
    mask = placed = block = 0
    while True:
        for word in _WORDS.unpack(sha256(prefix + block.to_bytes(8, "little")).digest()):
            left = TILES - placed
            if word < _WORD_MAX - _WORD_MAX % left:
                drawn: int = placed + word % left
                mask |= deck[drawn]
                deck[drawn] = deck[placed]
                placed += 1
                if placed == mines:
                    return mask
        block += 1


@lru_cache(maxsize=1024)
def multiplier_bps(mines: int, safe_tiles: int, edge_bps: int) -> int:
    """Return the multiplier reached after `safe_tiles` safe picks, in basis points."""
    _require_mines(mines)
    if not 0 <= safe_tiles <= TILES - mines:
        raise ValueError(f"a board with {mines} mines does not have {safe_tiles} safe tiles")
    return (_BPS - edge_bps) * perm(TILES, safe_tiles) // perm(TILES - mines, safe_tiles)


def payout(stake: int, multiplier_bps: int, cap: int | None = None) -> int:
    """Return what a win pays."""
    uncapped = stake * multiplier_bps // _BPS
    return uncapped if cap is None else min(uncapped, cap)


def tiles(mask: int) -> list[int]:
    """Return the tiles in a mask, ascending."""
    return [tile for tile in range(mask.bit_length()) if mask >> tile & 1]


def _require_mines(mines: int) -> None:
    if not 1 <= mines < TILES:
        raise ValueError(f"a board has 1 to {TILES - 1} mines, not {mines}")
