"""A seeded chain of blocks, and transactions in the shape that `getTransaction` gives."""

from base64 import b64encode
from collections import deque
from collections.abc import Sequence
from hashlib import sha256, sha512
from typing import Any, NamedTuple, SupportsBytes

from fairwatch.chain.keys import to_base58

Json = dict[str, Any]

FIRST_SLOT = 400_000_000
SLOT_HASHES_KEPT = 512
_SKIPPED_OF_256 = 8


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
