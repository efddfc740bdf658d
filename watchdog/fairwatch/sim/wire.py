"""The simulated casino's events, packed by hand, so that no decoder checks its own work."""

import struct
from dataclasses import dataclass
from functools import cache
from hashlib import sha256

_VERSION = b"\x01"


@cache
def _header(name: str) -> bytes:
    return sha256(f"event:{name}".encode()).digest()[:8] + _VERSION


@dataclass(slots=True)
class MinesStarted:
    user: bytes
    nonce: int
    amount: int
    mines_count: int
    commit_hash: bytes
    slothash: bytes
    edge_bps: int = 150
    max_payout: int = 2_000_000_000
    timeout_slots: int = 9000

    def __bytes__(self) -> bytes:
        terms = (self.edge_bps, self.max_payout, self.timeout_slots)
        game = (self.user, self.nonce, self.amount, self.mines_count)
        fields = struct.pack("<32sQQB32s32sHQQ", *game, self.commit_hash, self.slothash, *terms)
        return _header("MinesGameStarted") + fields


@dataclass(slots=True)
class MinesSettled:
    user: bytes
    nonce: int
    server_seed: bytes
    slothash: bytes
    mines_count: int
    mines_mask: int
    revealed_mask: int
    bust_tile: int | None
    multiplier_bps: int
    is_win: bool
    payout: int

    def __bytes__(self) -> bytes:
        inputs = (self.user, self.nonce, self.server_seed, self.slothash, self.mines_count)
        return b"".join(
            (
                _header("MinesGameSettled"),
                struct.pack("<32sQ32s32sBII", *inputs, self.mines_mask, self.revealed_mask),
                b"\0" if self.bust_tile is None else bytes((1, self.bust_tile)),
                struct.pack("<Q?Q", self.multiplier_bps, self.is_win, self.payout),
            )
        )


@dataclass(slots=True)
class MinesCancelled:
    user: bytes
    nonce: int
    refund: int

    def __bytes__(self) -> bytes:
        fields = struct.pack("<32sQQ", self.user, self.nonce, self.refund)
        return _header("MinesGameCancelled") + fields


@dataclass(slots=True)
class CrashPrepared:
    round_id: int
    commit_hash: bytes

    def __bytes__(self) -> bytes:
        fields = struct.pack("<Q32sQQ", self.round_id, self.commit_hash, 10**11, 10**10)
        return _header("CrashRoundPrepared") + fields


@dataclass(slots=True)
class CrashStarted:
    round_id: int
    blockhash: bytes

    def __bytes__(self) -> bytes:
        return _header("CrashGameStarted") + struct.pack("<Q32s", self.round_id, self.blockhash)


@dataclass(slots=True)
class CrashFinalized:
    round_id: int
    local_e: bytes
    crash_point_bps: int
    blockhash: bytes

    def __bytes__(self) -> bytes:
        values = (self.round_id, self.local_e, self.crash_point_bps, self.blockhash)
        return _header("CrashRoundFinalized") + struct.pack("<Q32sQ32s", *values)


MinesEvent = MinesStarted | MinesSettled | MinesCancelled

MINES_NAMES = {
    MinesStarted: "MinesGameStarted",
    MinesSettled: "MinesGameSettled",
    MinesCancelled: "MinesGameCancelled",
}
JUNK = _header("MinesGameSettled") + b"junk"


def mines_payload(event: MinesEvent, *, upgraded: bool, renamed: bool) -> bytes:
    """An upgrade makes the version 2, and inserts a fee of nothing before a settle's payout."""
    payload = bytes(event)
    if renamed:
        payload = _header(MINES_NAMES[type(event)] + "V2") + payload[9:]
    if upgraded:
        fee = bytes(8 * isinstance(event, MinesSettled))
        payload = payload[:8] + b"\x02" + payload[9:-8] + fee + payload[-8:]
    return payload
