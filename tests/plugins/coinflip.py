"""Rounds of the example game, packed and derived apart from its code."""

import struct
from hashlib import sha256
from itertools import count

from tests.support.data import ROOT
from tests.support.rounds import ALICE, digest

EXAMPLE = ROOT / "examples" / "coinflip"
CONFIG = EXAMPLE / "fairwatch.toml"
ROUNDS = EXAMPLE / "rounds.jsonl"


def flip(nonce, user=ALICE, *, wins=None, wrong_face=False, short=0):
    """Return the two events. With `wins`, the casino tries seeds until it gets that outcome."""
    slot_hash, call = digest("slot", user, nonce), nonce % 2
    for attempt in count():
        seed = digest("coin", user, nonce, attempt)
        face = sha256(seed + slot_hash).digest()[0] >> 7
        if wins in (None, face == call):
            break
    face ^= wrong_face
    payout = (1_960_000 if face == call else 0) - short
    called = struct.pack(
        "<32sQ32s32sBQ", user, nonce, sha256(seed).digest(), slot_hash, call, 10**6
    )
    return (
        sha256(b"event:CoinCalled").digest()[:8] + called,
        sha256(b"event:CoinLanded").digest()[:8]
        + struct.pack("<32sQ32sBQ", user, nonce, seed, face, payout),
    )
