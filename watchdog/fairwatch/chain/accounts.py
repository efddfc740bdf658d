"""Read accounts, among them the SlotHashes sysvar."""

import struct
from base64 import b64decode
from itertools import pairwise
from typing import Any

from msgspec import Struct

from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.chain.transaction import MAX_SLOT, Slot

SLOT_HASHES = "SysvarS1otHashes111111111111111111111111111"
SLOT_HASHES_KEPT = 512
UPGRADEABLE_LOADER = "BPFLoaderUpgradeab1e11111111111111111111111"

_TOKEN_PROGRAMS = (
    "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA",
    "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb",
)
# A mint with extensions is padded to a token account's length, and its type follows that.
_MINT_LENGTH, _DECIMALS_AT, _INITIALISED_AT, _TYPE_AT, _MINT_TYPE = 82, 44, 45, 165, b"\x01"
_SLOT_HASH = struct.Struct("<Q32s")


class Account(Struct, frozen=True):
    data: bytes
    owner: str
    slot: int
    """When it was read."""


class _Context(Struct):
    slot: Slot


class _Value(Struct):
    data: tuple[str, str]
    owner: str = ""


class _AccountInfo(Struct):
    context: _Context
    value: _Value | None


async def fetch_account(
    rpc: Rpc,
    address: str,
    *,
    length: int | None = None,
    node_slot: int | None = None,
    second_opinion: bool = False,
) -> Account | None:
    options: dict[str, Any] = {"commitment": "finalized", "encoding": "base64"}
    if length is not None:
        options["dataSlice"] = {"offset": 0, "length": length}
    if node_slot:
        options["minContextSlot"] = node_slot
    info = await rpc.call(
        "getAccountInfo", [address, options], _AccountInfo, second_opinion=second_opinion
    )
    if info.value is None:
        return None
    try:
        return Account(b64decode(info.value.data[0]), info.value.owner, info.context.slot)
    except ValueError:
        raise RpcError("getAccountInfo failed: the data is not base64") from None


async def mint_decimals(rpc: Rpc, mint: str, *, second_opinion: bool = False) -> int | None:
    """None if there is no mint at this address."""
    account = await fetch_account(rpc, mint, length=_TYPE_AT + 1, second_opinion=second_opinion)
    if account is None or account.owner not in _TOKEN_PROGRAMS:
        return None
    data = account.data
    is_mint = len(data) == _MINT_LENGTH or data[_TYPE_AT : _TYPE_AT + 1] == _MINT_TYPE
    return data[_DECIMALS_AT] if is_mint and data[_INITIALISED_AT] else None


def parents_in(sysvar: bytes) -> list[tuple[int, int, bytes]]:
    """Return (slot, parent slot, parent hash) for each slot whose parent the sysvar proves.

    That is each listed slot but the oldest, and the slot right after any listed one.
    """
    count = int.from_bytes(sysvar[:8], "little")
    body = sysvar[8 : 8 + count * _SLOT_HASH.size]
    entries = [*_SLOT_HASH.iter_unpack(body)] if len(body) == count * _SLOT_HASH.size else []
    if (
        not entries
        or entries[0][0] >= MAX_SLOT
        or any(a <= b for (a, _), (b, _) in pairwise(entries))
    ):
        raise RpcError("getAccountInfo failed: the SlotHashes sysvar is empty or malformed")
    parents = {slot + 1: (slot, slot_hash) for slot, slot_hash in entries}
    parents |= {child: parent for (child, _), parent in pairwise(entries)}
    return [(slot, *parent) for slot, parent in sorted(parents.items())]
