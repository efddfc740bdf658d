"""The casino program's requests and accounts, as program/table.h lays them out."""

import struct
from enum import IntEnum, IntFlag
from typing import NamedTuple

HOUSE_BYTES = 40
SEAT = struct.Struct("<32s32s32s32s6Q")

Action = IntEnum(
    "Action",
    "OPEN_SEAT MINES_START MINES_SETTLE MINES_CANCEL CRASH_PREPARE CRASH_START CRASH_FINALIZE "
    "WITHDRAW",
    start=0,
)


class Cheat(IntEnum):
    HONEST = 0
    BOARD = 1
    """Move a mine under the player's last pick."""
    PAYOUT = 2
    """Announce and send nine tenths of a win."""
    PAYMENT = 3
    """Announce the whole win, and send half."""
    REFUND = 4
    """Cancel, and give back nine tenths."""
    SEED = 5
    """Reveal another seed than the one committed to."""
    SLOT_HASH = 6
    """Capture a hash that no slot had."""
    CRASH_POINT = 7
    """Announce another crash point than the one derived."""
    OVERCHARGE = 8
    """Take a twentieth more than the stake that the start declares."""


class Quirk(IntFlag):
    NONE = 0
    FAIL = 1
    """Fail after the event is emitted."""
    FLOOD = 2
    """Fill the log before the event."""
    SELF_CALL = 4
    """Emit as Anchor's emit_cpi! does."""
    RAKEBACK = 8
    """Send a hundredth of the stake at the close, on top of any win. No event declares it."""


class Request(NamedTuple):
    action: Action
    secret: bytes = bytes(32)
    amount: int = 0
    cash_out_bps: int = 0
    earlier_picks: int = 0
    last_pick: int = 0
    mines_count: int = 0
    cheat: Cheat = Cheat.HONEST
    quirks: Quirk = Quirk.NONE

    @property
    def takes_stake(self) -> bool:
        return self.action in (Action.MINES_START, Action.CRASH_START)

    def __bytes__(self) -> bytes:
        action, *arguments, cheat, quirks = self
        return struct.pack("<32sQQIBBBBB7x", *arguments, action, cheat, quirks)


class Seat(NamedTuple):
    slot_hash: bytes
    commitment: bytes
    wallet: bytes
    house: bytes
    phase: int
    mines_games: int
    round_id: int
    stake: int
    mines_count: int
    cash_out_bps: int
