"""Keccak-256, which Solana programs can call and `hashlib` lacks: SHA3-256 with other padding."""

from functools import reduce
from operator import xor

_RATE_BYTES = 136
_LANE_MASK = 2**64 - 1


def keccak256(message: bytes, padding: int = 0x01) -> bytes:
    padded = bytearray(message + bytes([padding]) + bytes(-(len(message) + 1) % _RATE_BYTES))
    padded[-1] |= 0x80
    lanes = [0] * 25
    for block in range(0, len(padded), _RATE_BYTES):
        for lane, start in enumerate(range(block, block + _RATE_BYTES, 8)):
            lanes[lane] ^= int.from_bytes(padded[start : start + 8], "little")
        lanes = _permute(lanes)
    return b"".join(lane.to_bytes(8, "little") for lane in lanes[:4])


def _permute(lanes: list[int]) -> list[int]:
    """Keccak-f[1600], by the steps of FIPS 202. Lane (x, y) is at x + 5y."""
    register = 1
    for _ in range(24):
        parity = [reduce(xor, lanes[x::5]) for x in range(5)]
        lanes = [
            lane ^ parity[(at - 1) % 5] ^ _rotate(parity[(at + 1) % 5], 1)
            for at, lane in enumerate(lanes)
        ]
        moved, x, y = lanes[:], 1, 0
        for step in range(1, 25):
            moved[y + 5 * ((2 * x + 3 * y) % 5)] = _rotate(lanes[x + 5 * y], step * (step + 1) // 2)
            x, y = y, (2 * x + 3 * y) % 5
        rows = [moved[start : start + 5] for start in range(0, 25, 5)]
        lanes = [row[x] ^ ~row[(x + 1) % 5] & row[(x + 2) % 5] for row in rows for x in range(5)]
        for bit in range(7):
            lanes[0] ^= (register & 1) << 2**bit - 1
            register = (register << 1 ^ (register >> 7) * 0x71) & 0xFF
    return lanes


def _rotate(lane: int, bits: int) -> int:
    bits %= 64
    return (lane << bits | lane >> 64 - bits) & _LANE_MASK
