"""A seeded chain of blocks, and the archive of it that several simulated nodes can serve."""

import struct
from base64 import b64encode
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256, sha512
from operator import attrgetter
from typing import Any, NamedTuple, SupportsBytes

import msgspec
from msgspec import Raw, Struct
from solders.pubkey import Pubkey

from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.chain.loader import UPGRADEABLE_LOADER
from fairwatch.rpc.accounts import SLOT_HASHES

Json = dict[str, Any]

FIRST_SLOT = 400_000_000
SLOT_HASHES_KEPT = 512
_SKIPPED_OF_256 = 8

_SLOT = attrgetter("slot")
_NUMBER = attrgetter("number")
_SLOT_HASH = struct.Struct("<Q32s")
_SYSVAR_OWNER = "Sysvar1111111111111111111111111111111111111"

SUBSCRIPTION = 1


class Block(NamedTuple):
    slot: int
    parent_slot: int
    bank_hash: bytes
    blockhash: str
    time: int


def program_logs(
    program: str, payloads: Sequence[SupportsBytes], *, failed: bool = False
) -> list[str]:
    return [
        f"Program {program} invoke [1]",
        *(f"Program data: {b64encode(bytes(payload)).decode()}" for payload in payloads),
        f"Program {program} consumed 21000 of 200000 compute units",
        f"Program {program} {'failed: custom program error: 0x1770' if failed else 'success'}",
    ]


class Chain:
    """`slot` is the block being built. About one slot in thirty is skipped."""

    def __init__(
        self,
        seed: int = 0,
        *,
        program: str | None = None,
        slot_seconds: float = 0.4,
        first_time: float = 1_790_000_000,
        blocks_kept: int = 4096,
    ) -> None:
        self.seed = seed
        self.program = program or to_base58(self._digest("program", 0))
        self.operator = to_base58(self._digest("operator", 0))
        self.program_data = _program_data_address(self.program)
        self.upgraded_at: int | None = None
        self.lamports: dict[str, int] = {}
        self.units: dict[str, int] = {}
        """By token account."""
        self.slot_seconds = slot_seconds
        self.first_slot = self.slot = FIRST_SLOT
        self.time = first_time
        self.blocks: deque[Block] = deque(maxlen=blocks_kept)
        self.blocks.append(self._block(FIRST_SLOT - 1, FIRST_SLOT - 2))
        self._building: list[Json] = []

    @property
    def parent_hash(self) -> bytes:
        """The newest entry of SlotHashes, as a transaction in the current slot sees it."""
        return self.blocks[-1].bank_hash

    def send(
        self,
        *payloads: SupportsBytes,
        failed: bool = False,
        accounts: Sequence[str] = (),
        blockhash: str | None = None,
    ) -> Json:
        """Put a call of the program that emits these events into the current block."""
        index = len(self._building)
        error = {"InstructionError": [0, {"Custom": 6000}]} if failed else None
        call = {"programIdIndex": 1, "accounts": [*range(2, 2 + len(accounts))], "data": "1"}
        transaction = {
            "slot": self.slot,
            "blockTime": int(self.time),
            "transactionIndex": index,
            "version": "legacy",
            "transaction": {
                "signatures": [
                    to_base58(sha512(f"{self.seed} {self.slot} {index}".encode()).digest())
                ],
                "message": {
                    "header": {
                        "numRequiredSignatures": 1,
                        "numReadonlySignedAccounts": 0,
                        "numReadonlyUnsignedAccounts": 1,
                    },
                    "accountKeys": [self.operator, self.program, *accounts],
                    "recentBlockhash": blockhash or self.blocks[-1].blockhash,
                    "instructions": [call],
                },
            },
            "meta": {
                "err": error,
                "fee": 5000,
                "preBalances": [1_000_000_000, 1],
                "postBalances": [999_995_000, 1],
                "innerInstructions": [],
                "logMessages": program_logs(self.program, payloads, failed=failed),
                "preTokenBalances": [],
                "postTokenBalances": [],
                "rewards": [],
                "loadedAddresses": {"writable": [], "readonly": []},
            },
        }
        self._building.append(transaction)
        return transaction

    def seal(self, blocks: int = 1) -> list[Json]:
        """Finish the current block, and any empty ones after it. Return its transactions."""
        sealed, self._building = self._building, []
        for _ in range(blocks):
            self.blocks.append(self._block(self.slot, self.blocks[-1].slot))
            skipped = self._digest("skip", self.slot)[0] < _SKIPPED_OF_256
            self.slot += 1 + skipped
            self.time += self.slot_seconds * (1 + skipped)
        return sealed

    def _block(self, slot: int, parent_slot: int) -> Block:
        blockhash = to_base58(self._digest("block", slot))
        return Block(slot, parent_slot, self._digest("bank", slot), blockhash, int(self.time))

    def _digest(self, purpose: str, slot: int) -> bytes:
        return sha256(f"{self.seed} {purpose} {slot}".encode()).digest()


class Entry(Struct, gc=False):
    """A transaction, already encoded in each form in which it is served."""

    number: int
    signature: str
    slot: int
    addresses: list[str]
    listed: Raw
    transaction: Raw
    frame: bytes
    failed: bool


def notification(signature: str, slot: int, error: object, logs: list[str] | None) -> bytes:
    result = {
        "context": {"slot": slot},
        "value": {"signature": signature, "err": error, "logs": logs},
    }
    params = {"result": result, "subscription": SUBSCRIPTION}
    return msgspec.json.encode({"jsonrpc": "2.0", "method": "logsNotification", "params": params})


def _addresses(transaction: Json) -> list[str]:
    """A node lists a transaction under each of its accounts, those from lookup tables too."""
    keys = transaction["transaction"]["message"]["accountKeys"]
    loaded = (transaction["meta"].get("loadedAddresses") or {}).values()
    named = [key if isinstance(key, str) else key["pubkey"] for key in keys]
    return [*dict.fromkeys([*named, *(key for keys in loaded for key in keys)])]


def _program_data_address(program: str) -> str:
    loader = Pubkey.from_string(UPGRADEABLE_LOADER)
    return str(Pubkey.find_program_address([from_base58(program)], loader)[0])


class Archive:
    def __init__(self, chain: Chain, *, keep: int | None = None, slot_hashes: bool = True) -> None:
        """Turn `slot_hashes` off to serve transactions that did not come from this chain."""
        self.chain = chain
        self.genesis_hash = to_base58(sha256(f"genesis {chain.seed}".encode()).digest())
        self.first_available_slot = 0
        self.by_signature: dict[str, Entry] = {}
        self.accounts: dict[str, tuple[str, bytes]] = {}
        """By address: the owner and the data."""
        self.listeners: list[Callable[[list[Entry]], None]] = []
        self.program_data = chain.program_data
        self.slot = chain.blocks[-1].slot
        self._keep = keep
        self._slot_hashes = slot_hashes
        self._count = 0
        self._upgraded_at: int | None = None
        self._entries: deque[Entry] = deque()
        self._by_address: dict[str, list[Entry]] = {}
        pointer = struct.pack("<I32s", 2, from_base58(self.program_data))
        self.accounts[chain.program] = UPGRADEABLE_LOADER, pointer
        self.deploy(b"\x7fELF the first release", chain.operator, chain.first_slot - 1)

    def deploy(self, code: bytes, authority: str | None, slot: int | None = None) -> None:
        key = from_base58(authority or self.chain.operator)
        header = struct.pack(
            "<IQ?32s", 3, self.slot if slot is None else slot, bool(authority), key
        )
        self.accounts[self.program_data] = UPGRADEABLE_LOADER, header + code

    def add(self, transactions: Iterable[Json], *, announce: bool = True) -> None:
        """Finalize transactions, given in chain order, and every sealed block."""
        if self._upgraded_at != self.chain.upgraded_at:
            self._upgraded_at = self.chain.upgraded_at
            self.deploy(b"\x7fELF the second release", self.chain.operator, self._upgraded_at)
        entries = [
            self._entry(each["transaction"]["signatures"][0], each, _addresses(each))
            for each in transactions
        ]
        self._finalize(entries, self.chain.blocks[-1].slot, announce=announce)

    def _finalize(self, entries: list[Entry], slot: int, *, announce: bool = True) -> None:
        for entry in entries:
            self.by_signature[entry.signature] = entry
            for address in entry.addresses:
                self._by_address.setdefault(address, []).append(entry)
        self._entries += entries
        self.slot = max(self.slot, slot, *(each.slot for each in entries[-1:]))
        if self._keep and len(self._entries) > 2 * self._keep:
            self.prune(self._entries[-self._keep].slot)
        for listener in self.listeners if announce else ():
            listener(entries)

    def prune(self, first_slot: int) -> None:
        self.first_available_slot = first_slot
        while self._entries and self._entries[0].slot < first_slot:
            del self.by_signature[self._entries.popleft().signature]
        for entries in self._by_address.values():
            del entries[: bisect_left(entries, first_slot, key=_SLOT)]

    def signatures(self, address: str, tip: int, before: Entry | None, limit: int) -> list[Entry]:
        entries = self._by_address.get(address, [])
        end = bisect_right(entries, tip, key=_SLOT)
        if before:
            end = min(end, bisect_left(entries, before.number, key=_NUMBER))
        return entries[max(0, end - limit) : end][::-1]

    def account(self, address: str, tip: int) -> tuple[str, bytes] | None:
        if address != SLOT_HASHES or not self._slot_hashes:
            return self.accounts.get(address)
        newest = [block for block in reversed(self.chain.blocks) if block.slot < tip][
            :SLOT_HASHES_KEPT
        ]
        entries = b"".join(_SLOT_HASH.pack(each.slot, each.bank_hash) for each in newest)
        padded = entries.ljust(SLOT_HASHES_KEPT * _SLOT_HASH.size, b"\0")
        return _SYSVAR_OWNER, struct.pack("<Q", len(newest)) + padded

    def block(self, slot: int) -> Block | None:
        blocks = self.chain.blocks
        position = bisect_left(blocks, slot, key=_SLOT)
        return (
            blocks[position] if position < len(blocks) and blocks[position].slot == slot else None
        )

    def _entry(self, signature: str, transaction: Json, addresses: list[str]) -> Entry:
        slot = transaction["slot"]
        meta = transaction["meta"] or {"err": None, "logMessages": None}
        listed = {
            "signature": signature,
            "slot": slot,
            "err": meta["err"],
            "memo": None,
            "blockTime": transaction.get("blockTime"),
            "confirmationStatus": "finalized",
        }
        if "transactionIndex" in transaction:
            listed["transactionIndex"] = transaction["transactionIndex"]
        self._count += 1
        return Entry(
            self._count,
            signature,
            slot,
            addresses,
            Raw(msgspec.json.encode(listed)),
            Raw(msgspec.json.encode(transaction)),
            notification(signature, slot, meta["err"], meta["logMessages"]),
            meta["err"] is not None,
        )
