"""Send transactions, and see them finalized."""

import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from solders.hash import Hash
from solders.instruction import Instruction
from solders.keypair import Keypair
from solders.message import Message, MessageV0
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from validator.rpc import ChainError, Rpc, wait_for

SOL = 10**9

_RESEND_SECONDS = 3
_ATTEMPTS = 3

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Landed:
    signature: str
    slot: int
    error: object
    logs: list[str]
    gains: dict[str, int]
    """The change in each account's lamports."""


def send(
    rpc: Rpc,
    instructions: Sequence[Instruction],
    signers: Sequence[Keypair],
    *,
    may_fail: bool = False,
    versioned: bool = False,
) -> Landed:
    """The first signer pays. It lands once at most, even across a restart of the validator."""
    payer = signers[0].pubkey()
    for _ in range(_ATTEMPTS):
        recent = rpc.call("getLatestBlockhash")["value"]
        blockhash = Hash.from_string(recent["blockhash"])
        if versioned:
            message = MessageV0.try_compile(payer, instructions, [], blockhash)
        else:
            message = Message.new_with_blockhash(instructions, payer, blockhash)
        transaction = VersionedTransaction(message, [*{str(k): k for k in signers}.values()])
        if landed := _deliver(rpc, transaction, recent["lastValidBlockHeight"]):
            if landed.error and not may_fail:
                raise ChainError("\n".join([f"A transaction failed: {landed.error}", *landed.logs]))
            return landed
    raise ChainError(f"A transaction expired {_ATTEMPTS} times before it landed.")


def _deliver(rpc: Rpc, transaction: VersionedTransaction, last_height: int) -> Landed | None:
    """None once it has expired."""
    signature = str(transaction.signatures[0])
    wire = b64encode(bytes(transaction)).decode()

    def attempt() -> Landed | bool:
        expired = rpc.call("getBlockHeight") > last_height
        # A preflight would refuse the transactions that are meant to fail.
        rpc.call("sendTransaction", wire, {"encoding": "base64", "skipPreflight": True})
        resend_at = time.monotonic() + _RESEND_SECONDS
        while time.monotonic() < resend_at:
            time.sleep(0.25)
            if landed := look_up(rpc, signature):
                return landed
        return expired

    outcome = wait_for(attempt, f"transaction {signature}")
    return outcome if isinstance(outcome, Landed) else None


def look_up(rpc: Rpc, signature: str) -> Landed | None:
    found = rpc.call("getTransaction", signature, {"maxSupportedTransactionVersion": 0})
    if found is None:
        return None
    meta, keys = found["meta"], found["transaction"]["message"]["accountKeys"]
    balances = zip(keys, meta["preBalances"], meta["postBalances"], strict=True)
    gains = {key: after - before for key, before, after in balances}
    return Landed(signature, found["slot"], meta["err"], meta["logMessages"], gains)


def airdrop(rpc: Rpc, address: Pubkey, lamports: int) -> None:
    """The faucet sends once, and a validator that has just started can drop that."""

    def arrived() -> bool:
        rpc.call("requestAirdrop", str(address), lamports)
        resend_at = time.monotonic() + _RESEND_SECONDS
        while time.monotonic() < resend_at and not rpc.balance(address):
            time.sleep(0.25)
        return rpc.balance(address) > 0

    wait_for(arrived, "the faucet")


def read_account(rpc: Rpc, address: Pubkey, after: Landed | None = None) -> bytes | None:
    def read() -> dict[str, Any] | None:
        reply = rpc.call("getAccountInfo", str(address), {"encoding": "base64"})
        return reply if after is None or reply["context"]["slot"] >= after.slot else None

    value = wait_for(read, f"account {address}")["value"]
    return value and b64decode(value["data"][0])


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Each transaction waits for finality, so many should wait together."""
    with ThreadPoolExecutor(16) as pool:
        return [*pool.map(work, items)]
