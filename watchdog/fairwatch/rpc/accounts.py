"""Read accounts, among them the SlotHashes sysvar and the IDL that a program publishes."""

import struct
import zlib
from base64 import b64decode
from contextlib import suppress
from itertools import pairwise
from typing import Any

from msgspec import Struct
from solders.pubkey import Pubkey

from fairwatch.chain.balances import TOKEN
from fairwatch.chain.idl import MAX_IDL_BYTES, Idl, parse_idl
from fairwatch.chain.keys import TOKEN_2022, derived_address, from_base58, to_base58
from fairwatch.chain.transaction import MAX_SLOT, Slot
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import RecordedHash
from fairwatch.rpc import Rpc, query
from fairwatch.rpc.endpoint import NODE_BEHIND, RpcError

SLOT_HASHES = "SysvarS1otHashes111111111111111111111111111"
SLOT_HASHES_KEPT = 512
METADATA_PROGRAM = "ProgM6JCCvbYkfKqJYHePx4xxSUSqJp7rh8Lyv7nk7S"

# A mint with extensions is padded to a token account's length, and its type follows that.
_MINT_LENGTH, _DECIMALS_AT, _INITIALISED_AT, _TYPE_AT, _MINT_TYPE = 82, 44, 45, 165, b"\x01"
_SLOT_HASH = struct.Struct("<Q32s")

_SEED = b"idl".ljust(16, b"\0")
_ANCHOR_HEADER = struct.Struct("<40xI")
_METADATA_HEADER = struct.Struct("<B32s33x?16xBBBBI5x")
_POINTER = struct.Struct("<32sII")
_METADATA_KIND = 2
_BASE58, _BASE64 = 2, 3
_JSON = 1
_DIRECT, _URL, _EXTERNAL = range(3)
# Decoding base58 is quadratic.
_MAX_BASE58_CHARACTERS = 20_000
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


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
    if account is None or account.owner not in (TOKEN, TOKEN_2022):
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
    descending = all(newer > older for (newer, _), (older, _) in pairwise(entries))
    if not entries or entries[0][0] >= MAX_SLOT or not descending:
        raise RpcError("getAccountInfo failed: the SlotHashes sysvar is empty or malformed")
    parents = {slot + 1: (slot, slot_hash) for slot, slot_hash in entries}
    parents |= {child: parent for (child, _), parent in pairwise(entries)}
    return [(slot, *parent) for slot, parent in sorted(parents.items())]


async def read_slot_hashes(
    rpc: Rpc, *, node_slot: int | None = None, second_opinion: bool = False
) -> list[RecordedHash]:
    """Oldest first."""
    sysvar = await fetch_account(
        rpc, SLOT_HASHES, node_slot=node_slot, second_opinion=second_opinion
    )
    if sysvar is None:
        raise RpcError("getAccountInfo failed: the node has no SlotHashes sysvar")
    if sysvar.slot < (node_slot or 0):
        raise RpcError("getAccountInfo failed: the node is behind", NODE_BEHIND)
    return [RecordedHash(*parent) for parent in parents_in(sysvar.data)]


class UnusableIdlError(FairwatchError):
    """The program has an IDL account, but it gives us no IDL."""


def anchor_address(program: str) -> str:
    key = Pubkey.from_string(program)
    base, _bump = Pubkey.find_program_address([], key)
    return str(Pubkey.create_with_seed(base, "anchor:idl", key))


def metadata_address(program: str) -> str:
    """The canonical one, which only the upgrade authority can write. Anyone can make others."""
    return derived_address(METADATA_PROGRAM, from_base58(program), _SEED)


async def fetch_anchor_idl(rpc: Rpc, program: str) -> Idl | None:
    source = "The IDL in the program's Anchor account"
    account = await _fetch(rpc, anchor_address(program))
    # Anyone can send lamports to the address, which makes an empty account of another owner.
    if account is None or account.owner != program:
        return None
    (length,) = _unpack(_ANCHOR_HEADER, account.data, source)
    return _parse(_inflate(account.data[_ANCHOR_HEADER.size :][:length], source), source)


async def fetch_metadata_idl(rpc: Rpc, program: str) -> Idl | None:
    source = "The IDL in the program's metadata account"
    account = await _fetch(rpc, metadata_address(program))
    if account is None or account.owner != METADATA_PROGRAM:
        return None
    header = _unpack(_METADATA_HEADER, account.data, source)
    kind, owner, canonical, encoding, compressed, form, origin, length = header
    if (kind, owner, canonical) != (_METADATA_KIND, from_base58(program), True):
        raise UnusableIdlError(f"{source} is unfinished, or not this program's own.")
    if origin == _URL:
        raise UnusableIdlError(
            f"{source} is only a URL, which fairwatch does not follow. If you trust it, download "
            f"the IDL that the account {metadata_address(program)} names, and set `idl` to it."
        )
    if form > _JSON or origin not in (_DIRECT, _EXTERNAL):
        raise UnusableIdlError(f"{source} is not stored as JSON.")
    data = account.data[_METADATA_HEADER.size :][:length]
    if origin == _EXTERNAL:
        address, offset, size = _unpack(_POINTER, data, source)
        if (external := await _fetch(rpc, to_base58(address))) is None:
            raise UnusableIdlError(f"{source} points to an account that does not exist.")
        data = external.data[offset:][: size or None]
    return _parse(_as_text(_inflate(data, source) if compressed else data, encoding), source)


_fetch = query()(fetch_account)


def _unpack(header: struct.Struct, data: bytes, source: str) -> tuple[Any, ...]:
    if len(data) < header.size:
        raise UnusableIdlError(f"{source} is cut short.")
    return header.unpack_from(data)


def _inflate(data: bytes, source: str) -> bytes:
    """Stop just past the limit on an IDL's size, which the parser then reports."""
    try:
        return zlib.decompressobj(_ZLIB_OR_GZIP).decompress(data, MAX_IDL_BYTES + 1)
    except zlib.error:
        raise UnusableIdlError(f"{source} cannot be decompressed.") from None


def _as_text(data: bytes, encoding: int) -> bytes:
    """The encoding says how clients show the bytes, but a writer may have stored that text."""
    with suppress(ValueError):
        if encoding == _BASE64 and not data.lstrip().startswith(b"{"):
            return b64decode(data, validate=True)
        if encoding == _BASE58 and len(data) <= _MAX_BASE58_CHARACTERS:
            return from_base58(data.decode())
    return data


def _parse(text: bytes, source: str) -> Idl:
    try:
        return parse_idl(text, source, may_be_empty=True)
    except FairwatchError as error:
        raise UnusableIdlError(str(error)) from None
