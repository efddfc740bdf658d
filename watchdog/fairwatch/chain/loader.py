"""The upgradeable loader's calls, and the upgrade of a program that a transaction shows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from fairwatch.chain.balances import FIRST_PAYMENT
from fairwatch.chain.events import Event
from fairwatch.chain.inputs import Input
from fairwatch.chain.logs import TRUNCATED, data_of
from fairwatch.chain.transaction import Call, MalformedTransactionError, Notification, Transaction

UPGRADEABLE_LOADER = "BPFLoaderUpgradeab1e11111111111111111111111"
DEPLOY, UPGRADE, SET_AUTHORITY, CLOSE, EXTEND, SET_AUTHORITY_CHECKED = range(2, 8)

UPGRADE_POSITION = FIRST_PAYMENT - 1
"""An upgrade travels as an input in this position, which nothing that a program emits can have."""
_PAYLOAD = msgspec.json.encode(Input(kind="upgrade", program=UPGRADEABLE_LOADER))


class LoaderCall(Struct, frozen=True):
    signature: str
    slot: int
    tag: int
    accounts: list[str]


class _Accounts(Struct, rename="camel"):
    program_data_account: str
    program_account: str


class _Parsed(Struct):
    type: str
    info: _Accounts


def loader_calls_in(transaction: Transaction) -> Iterator[LoaderCall]:
    """Of the calls that a node has parsed, only upgrades."""
    for call in transaction.calls():
        if call.program == UPGRADEABLE_LOADER and (read := _read(call)):
            yield LoaderCall(transaction.signature, transaction.slot, *read)


def _read(call: Call) -> tuple[int, list[str]] | None:
    if not call.data:
        with suppress(ValueError, RecursionError):
            if (parsed := msgspec.json.decode(call.parsed, type=_Parsed)).type == "upgrade":
                return UPGRADE, [parsed.info.program_data_account, parsed.info.program_account]
        return None
    tag = int.from_bytes(data_of(call)[:4], "little")
    # A deployment names its payer first. Any other call names the account that it changes.
    return tag, call.accounts[1:] if tag == DEPLOY else call.accounts


def upgrade_in(transaction: Transaction, logs: Sequence[str], program: str) -> list[Event]:
    """For one that succeeded, so that the loader has checked the authority's signature.

    The program must be the call's second account. Anyone can name it among the others.
    """
    log = "".join(logs)
    if log and UPGRADEABLE_LOADER not in log and TRUNCATED not in log:
        return []
    # A stranger's transaction must not stop the audit by being unreadable.
    with suppress(MalformedTransactionError):
        for call in loader_calls_in(transaction):
            if (call.tag, call.accounts[1:2]) == (UPGRADE, [program]):
                place = call.signature, call.slot, transaction.transaction_index
                return [Event(*place, UPGRADE_POSITION, transaction.block_time, _PAYLOAD)]
    return []


def upgrade_notified(notification: Notification, program: str) -> list[Event]:
    """Only the runtime can write a line that does not begin with `Program`."""
    value, slot = notification.value, notification.context.slot
    if f"Upgraded program {program}" not in (value.logs or ()):
        return []
    return [Event(value.signature, slot, None, UPGRADE_POSITION, None, _PAYLOAD)]
