"""Fetch one transaction: its events, and how long it could have been held before it landed.

A signature names its transaction on every cluster, so fetching one needs no check of the cluster.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from fairwatch.chain.balances import SYSTEM
from fairwatch.chain.events import NO_LOGS, Reading
from fairwatch.chain.keys import from_base58
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import Call, MalformedTransactionError, Slot, Transaction
from fairwatch.rpc import Rpc, query
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import Listed

Keep = Callable[[bytes, Transaction], None]
"""Is given a result as the node wrote it, and as it was read."""

T = TypeVar("T")

# Under a lower ceiling, one version 1 transaction fails the call for ever.
_ANY_VERSION = {"encoding": "json", "maxSupportedTransactionVersion": 1}
WHOLE = {"transactionDetails": "full", **_ANY_VERSION}
BLOCK_OPTIONS = {"commitment": "finalized", "rewards": False, "maxSupportedTransactionVersion": 1}

_ADVANCE_NONCE = (4).to_bytes(4, "little")

# A blockhash expires after 150 blocks, and some slots have no block.
_MAX_AGE_SLOTS = 180
_SKIPPED_SLOT = (-32007, -32009)
_KEPT_BLOCKS = 4096
_ATTEMPTS_LISTED = 10


class Fetched(Struct):
    reading: Reading
    transaction: Transaction
    result: bytes


@query(check=False)
async def fetch_transaction(rpc: Rpc, signature: str) -> Transaction:
    """Raise RpcError unless a node gives the very transaction."""
    return (await _ask(rpc, signature, second_opinion=False, verbatim=False))[0]


@contextmanager
def well_formed() -> Iterator[None]:
    """Parts of a transaction are parsed on demand. If one is malformed, the node is at fault."""
    try:
        yield
    except MalformedTransactionError as error:
        raise RpcError(f"getTransaction failed: {error}") from None


@query(check=False)
async def fetch_reading(
    rpc: Rpc, reader: Reader, listed: Listed, keep: Keep | None = None, had: Fetched | None = None
) -> Reading:
    """Raise RpcError unless a node gives the very transaction with its logs, or it is `had`."""
    best = had or await _fetch(rpc, reader, listed, second_opinion=False, verbatim=bool(keep))
    if best.reading.blind_spot and rpc.endpoint_count > 1:
        # Another node may keep logs, or longer ones.
        with suppress(RpcError):
            other = await _fetch(rpc, reader, listed, second_opinion=True, verbatim=bool(keep))
            if other.reading.blind_spot is None or not _has_logs(best.reading):
                best = other
    if not _has_logs(best.reading):
        raise RpcError("getTransaction failed: the node kept no log of it")
    if keep:
        with well_formed():
            keep(best.result, best.transaction)
    return best.reading


async def fetch_again(
    rpc: Rpc, reader: Reader, listed: Listed, *, only: int | None = None
) -> Reading:
    """By default from the endpoint after the one in use. It may lack its logs."""
    transaction, _ = await _ask(rpc, listed.signature, True, verbatim=False, only=only)
    return read_listed(reader, listed, transaction, b"").reading


def _has_logs(reading: Reading) -> bool:
    return reading.blind_spot is None or reading.blind_spot.reason != NO_LOGS


async def _fetch(
    rpc: Rpc, reader: Reader, listed: Listed, *, second_opinion: bool, verbatim: bool
) -> Fetched:
    transaction, result = await _ask(rpc, listed.signature, second_opinion, verbatim=verbatim)
    return read_listed(reader, listed, transaction, result)


def read_listed(reader: Reader, listed: Listed, transaction: Transaction, result: bytes) -> Fetched:
    if transaction.block_time is None:
        transaction = replace(transaction, block_time=listed.block_time)
    if transaction.transaction_index is None:
        transaction = replace(transaction, transaction_index=listed.transaction_index)
    with well_formed():
        return Fetched(reader.transaction(transaction), transaction, result)


async def _ask(
    rpc: Rpc, signature: str, second_opinion: bool, *, verbatim: bool, only: int | None = None
) -> tuple[Transaction, bytes]:
    options = {"commitment": "finalized", **_ANY_VERSION}
    request, result = ("getTransaction", [signature, options]), b""
    if verbatim:
        result = bytes(await rpc.call(*request, Raw, second_opinion=second_opinion))
        try:
            transaction = msgspec.json.decode(result, type=Transaction)
        except (ValueError, RecursionError):
            rpc.rotate()
            raise RpcError("getTransaction failed: the result is malformed") from None
    elif only:
        transaction, _ = await rpc.call_traced(*request, Transaction, only=only)
    else:
        transaction = await rpc.call(*request, Transaction, second_opinion=second_opinion)
    with well_formed():
        if transaction.signature != signature:
            raise RpcError("getTransaction failed: the node gave another transaction")
    return transaction, result


class _Block(Struct, rename="camel"):
    blockhash: str
    previous_blockhash: str
    parent_slot: Slot


class Signing(Struct, frozen=True):
    age: int | None
    """Slots since the block of its recent blockhash; None if no block has that hash."""
    durable_nonce: bool


class SigningProbe:
    """No method maps a blockhash to its slot, so blocks are read, nearest the last age first."""

    def __init__(self, rpc: Rpc, pace: Callable[[], Awaitable[None]]) -> None:
        self._rpc = rpc
        self._pace = pace
        self._hashes: dict[int, str | None] = {}
        self._last_age = 1

    async def signing(self, signature: str, slot: int) -> Signing:
        """Raise RpcError if the node cannot say."""
        # First, so that a node without getBlock is asked for nothing else.
        await self._read_block(slot)
        await self._pace()
        transaction = await fetch_transaction(self._rpc, signature)
        with well_formed():
            first = next(transaction.calls(), None)
            blockhash = transaction.message().recent_blockhash
        if first and _advances_nonce(first):
            return Signing(None, durable_nonce=True)
        return Signing(await self._age(blockhash, slot) if blockhash else None, False)

    async def failures_before(self, address: str, signature: str, slot: int) -> list[int]:
        """The slots of the failed transactions that directly precede this one on an account."""
        options = {"commitment": "finalized", "before": signature, "limit": _ATTEMPTS_LISTED}
        earlier = await self._call("getSignaturesForAddress", [address, options], list[Listed])
        failed = takewhile(lambda entry: entry.err is not None, earlier[:_ATTEMPTS_LISTED])
        return [entry.slot for entry in failed if 0 <= slot - entry.slot <= _MAX_AGE_SLOTS]

    async def _age(self, blockhash: str, slot: int) -> int | None:
        ages = range(1, min(_MAX_AGE_SLOTS, slot) + 1)
        for age in sorted(ages, key=lambda age: abs(age - self._last_age)):
            # A block also names its parent, so the next one up answers for two slots.
            if age < self._last_age and slot - age not in self._hashes:
                await self._read_block(slot - age + 1)
            await self._read_block(slot - age)
            if self._hashes.get(slot - age) == blockhash:
                self._last_age = age
                return age
        return None

    async def _read_block(self, slot: int) -> None:
        if slot in self._hashes:
            return
        options = BLOCK_OPTIONS | {"transactionDetails": "none"}
        try:
            block = await self._call("getBlock", [slot, options], _Block)
        except RpcError as error:
            if error.code not in _SKIPPED_SLOT:
                raise
            self._hashes[slot] = None
        else:
            skipped = range(max(block.parent_slot + 1, slot - _MAX_AGE_SLOTS), slot)
            self._hashes |= dict.fromkeys(skipped)
            self._hashes |= {block.parent_slot: block.previous_blockhash, slot: block.blockhash}
        while len(self._hashes) > _KEPT_BLOCKS:
            del self._hashes[next(iter(self._hashes))]

    async def _call(self, method: str, params: list[Any], kind: type[T]) -> T:
        await self._pace()
        return await self._rpc.call(method, params, kind)


def _advances_nonce(call: Call) -> bool:
    """The runtime reads the tag and ignores any bytes after it."""
    try:
        return call.program == SYSTEM and from_base58(call.data).startswith(_ADVANCE_NONCE)
    except ValueError:
        return False
