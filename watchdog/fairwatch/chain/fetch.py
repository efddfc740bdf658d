"""Fetch one transaction and read the program's events from it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from fairwatch.chain.events import NO_LOGS, Reading
from fairwatch.chain.listing import Listed
from fairwatch.chain.reader import Reader
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.chain.transaction import MalformedTransactionError, Transaction


async def fetch_transaction(
    rpc: Rpc, signature: str, *, second_opinion: bool = False
) -> Transaction:
    """Raise RpcError unless a node gives the very transaction."""
    # Under a lower ceiling, one version 1 transaction fails the call for ever.
    options = {"commitment": "finalized", "encoding": "json", "maxSupportedTransactionVersion": 1}
    transaction = await rpc.call(
        "getTransaction", [signature, options], Transaction, second_opinion=second_opinion
    )
    with well_formed():
        if transaction.signature != signature:
            raise RpcError("getTransaction failed: the node gave another transaction")
    return transaction


@contextmanager
def well_formed() -> Iterator[None]:
    """Parts of a transaction are parsed on demand. If one is malformed, the node is at fault."""
    try:
        yield
    except MalformedTransactionError as error:
        raise RpcError(f"getTransaction failed: {error}") from None


async def fetch_reading(rpc: Rpc, reader: Reader, listed: Listed) -> Reading:
    """Raise RpcError unless a node gives the very transaction, with its logs."""
    reading = await fetch_once(rpc, reader, listed)
    if reading.blind_spot and rpc.endpoint_count > 1:
        # Another node may keep logs, or longer ones.
        with suppress(RpcError):
            other = await fetch_once(rpc, reader, listed, second_opinion=True)
            if other.blind_spot is None or not _has_logs(reading):
                reading = other
    if not _has_logs(reading):
        raise RpcError("getTransaction failed: the node kept no log of it")
    return reading


def _has_logs(reading: Reading) -> bool:
    return reading.blind_spot is None or reading.blind_spot.reason != NO_LOGS


async def fetch_once(
    rpc: Rpc, reader: Reader, listed: Listed, *, second_opinion: bool = False
) -> Reading:
    transaction = await fetch_transaction(rpc, listed.signature, second_opinion=second_opinion)
    if transaction.block_time is None:
        transaction = replace(transaction, block_time=listed.block_time)
    if transaction.transaction_index is None:
        transaction = replace(transaction, transaction_index=listed.transaction_index)
    with well_formed():
        return reader.transaction(transaction)
