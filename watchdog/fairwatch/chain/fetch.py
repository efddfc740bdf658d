"""Fetch one transaction and read the program's events from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from fairwatch.chain.events import NO_LOGS, Reading
from fairwatch.chain.listing import Listed
from fairwatch.chain.reader import Reader
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.chain.transaction import MalformedTransactionError, Transaction

Keep = Callable[[bytes, Transaction], None]
"""Is given a result as the node wrote it, and as it was read."""

_decode = msgspec.json.Decoder(Transaction).decode


class _Fetched(Struct):
    reading: Reading
    transaction: Transaction
    result: bytes


async def fetch_transaction(
    rpc: Rpc, signature: str, *, second_opinion: bool = False
) -> Transaction:
    """Raise RpcError unless a node gives the very transaction."""
    return (await _ask(rpc, signature, second_opinion, verbatim=False))[0]


async def _ask(
    rpc: Rpc, signature: str, second_opinion: bool, *, verbatim: bool
) -> tuple[Transaction, bytes]:
    # Under a lower ceiling, one version 1 transaction fails the call for ever.
    options = {"commitment": "finalized", "encoding": "json", "maxSupportedTransactionVersion": 1}
    request, result = ("getTransaction", [signature, options]), b""
    if verbatim:
        result = bytes(await rpc.call(*request, Raw, second_opinion=second_opinion))
        try:
            transaction = _decode(result)
        except (ValueError, RecursionError):
            rpc.rotate()
            raise RpcError("getTransaction failed: the result is malformed") from None
    else:
        transaction = await rpc.call(*request, Transaction, second_opinion=second_opinion)
    with well_formed():
        if transaction.signature != signature:
            raise RpcError("getTransaction failed: the node gave another transaction")
    return transaction, result


@contextmanager
def well_formed() -> Iterator[None]:
    """Parts of a transaction are parsed on demand. If one is malformed, the node is at fault."""
    try:
        yield
    except MalformedTransactionError as error:
        raise RpcError(f"getTransaction failed: {error}") from None


async def fetch_reading(
    rpc: Rpc, reader: Reader, listed: Listed, keep: Keep | None = None
) -> Reading:
    """Raise RpcError unless a node gives the very transaction, with its logs."""
    best = await _fetch(rpc, reader, listed, second_opinion=False, verbatim=bool(keep))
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


def _has_logs(reading: Reading) -> bool:
    return reading.blind_spot is None or reading.blind_spot.reason != NO_LOGS


async def fetch_once(
    rpc: Rpc, reader: Reader, listed: Listed, *, second_opinion: bool = False
) -> Reading:
    fetched = await _fetch(rpc, reader, listed, second_opinion=second_opinion, verbatim=False)
    return fetched.reading


async def _fetch(
    rpc: Rpc, reader: Reader, listed: Listed, *, second_opinion: bool, verbatim: bool
) -> _Fetched:
    transaction, result = await _ask(rpc, listed.signature, second_opinion, verbatim=verbatim)
    if transaction.block_time is None:
        transaction = replace(transaction, block_time=listed.block_time)
    if transaction.transaction_index is None:
        transaction = replace(transaction, transaction_index=listed.transaction_index)
    with well_formed():
        return _Fetched(reader.transaction(transaction), transaction, result)
