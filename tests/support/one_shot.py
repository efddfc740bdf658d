"""Gamba games and Dice bets, packed and derived apart from the code under test."""

import hmac
import struct
from hashlib import sha256

from fairwatch.chain.idl import load_idl
from fairwatch.config import CASINOS
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.rules import Rules
from tests.support.data import IDL, PROGRAM, load
from tests.support.rounds import ALICE, digest

FEES = (100, 90, 180, 10)
DICE_RULES = {
    "range": [1, 100],
    "win": "under",
    "win_if_flagged": "over",
    "formula": {
        "hash": "sha256",
        "inputs": ["tag", "slothash", "user", "nonce", "target:u16"],
        "tag": "dice",
        "input_byte_order": "little",
        "digest_bytes": 4,
        "digest_byte_order": "big",
    },
    "payout": {"edge_bps": 200, "rounding": "once"},
}


def gamba_casino():
    return Casino(PROGRAM, Layouts({0: load_idl(CASINOS / "gamba" / "idl.json")}), Rules())


def gamba_seed(user, nonce):
    return digest("gamba", user, nonce).hex()


def gamba_game(
    nonce, user=ALICE, *, seed=None, client_seed="mine", bet=(5_000, 15_000, 10_000), **changes
):
    """`changes` are added to the result index, the multiplier or the payout, or replace a text."""

    def text(value):
        return struct.pack("<I", len(value.encode())) + value.encode()

    seed, wager = seed or gamba_seed(user, nonce), 1_000_001
    mac = hmac.new(seed.encode(), f"{client_seed}-{nonce}".encode(), sha256).hexdigest()
    index = (int(mac[:5], 16) + changes.get("index", 0)) % len(bet)
    multiplier = bet[index] + changes.get("multiplier", 0)
    payout = wager * multiplier // 10_000 + changes.get("payout", 0)
    following = changes.get("next_hash") or sha256(gamba_seed(user, nonce + 1).encode()).hexdigest()
    return b"".join(
        [
            bytes.fromhex("3f6d8055e53fa7b0") + user + bytes(96),
            struct.pack(
                "<8QI5Q", *FEES, wager, 0, wager, payout, multiplier, 0, payout, 0, 0, nonce
            ),
            text(client_seed),
            struct.pack(f"<QI{len(bet)}I2Q", index, len(bet), *bet, 0, 0),
            text(seed) + text(following) + text(changes.get("metadata", "0:flip")),
        ]
    )


def dice_idl():
    kinds = {"user": "pubkey", "nonce": "u64", "slothash": {"array": ["u8", 32]}, "amount": "u64"}
    kinds |= {"target": "u16", "is_over": "bool", "roll": "u16", "payout": "u64"}
    idl = load(IDL)
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    idl["events"].append({"name": "DiceBetSettled", "fields": fields})
    return idl


def dice_bet(nonce, user=ALICE, *, slot_hash=None, target=51, over=False, roll=None, overpaid=0):
    slot_hash = slot_hash or digest("dice", user, nonce)
    hashed = sha256(b"dice" + slot_hash + user + struct.pack("<QH", nonce, target)).hexdigest()
    roll = 1 + int(hashed[:8], 16) % 100 if roll is None else roll
    chances = 100 - target if over else target - 1
    payout = 1_000_000 * 98 // chances if (roll > target if over else roll < target) else 0
    fields = struct.pack(
        "<32sQ32sQH?HQ", user, nonce, slot_hash, 1_000_000, target, over, roll, payout + overpaid
    )
    return sha256(b"event:DiceBetSettled").digest()[:8] + fields
