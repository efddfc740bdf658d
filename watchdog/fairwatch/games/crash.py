"""My Crypto Casino's Crash."""

from hashlib import sha256

__all__ = ["DRAW_RANGE", "draw", "fitting_edges", "point_bps"]

DEFAULT_EDGE_BPS = 150
KNOWN_EDGES_BPS = (100, 150)
DRAW_RANGE = 2**32

_DRAW_CAP = DRAW_RANGE - 1000
_BPS = 10_000


def draw(slot_hash: bytes, server_seed: bytes) -> int:
    """Return X, the round's random number below `DRAW_RANGE`. A low one crashes early."""
    return min(int.from_bytes(sha256(slot_hash + server_seed).digest()[:4], "big"), _DRAW_CAP)


def point_bps(draw: int, edge_bps: int) -> int:
    """Return the crash point for a draw, in basis points."""
    return max(_BPS, (_BPS - edge_bps) * DRAW_RANGE // (DRAW_RANGE - draw))


def fitting_edges(draw: int, point_bps: int) -> range:
    """Return every edge, in basis points, under which the draw gives this crash point.

    At most one edge fits a point above 1.00x. Many fit 1.00x itself, which is a floor.
    """
    if point_bps < _BPS:
        return range(0)
    remainder = DRAW_RANGE - draw
    most_kept = ((point_bps + 1) * remainder - 1) // DRAW_RANGE
    least_kept = 1 if point_bps == _BPS else -(-point_bps * remainder // DRAW_RANGE)
    return range(max(0, _BPS - most_kept), _BPS - least_kept + 1)
