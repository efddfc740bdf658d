"""A program's code and upgrade authority, and the findings that a change of either raises."""

import struct
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.keys import to_base58
from fairwatch.chain.loader import (
    CLOSE,
    DEPLOY,
    EXTEND,
    SET_AUTHORITY,
    SET_AUTHORITY_CHECKED,
    UPGRADE,
    UPGRADEABLE_LOADER,
    LoaderCall,
    loader_calls_in,
)
from fairwatch.chain.transaction import MAX_SLOT, MalformedTransactionError
from fairwatch.model.coverage import upgrade_finding
from fairwatch.model.findings import Finding
from fairwatch.model.values import Count, Hash, Identifier, Joined, Slot, Value, say
from fairwatch.rpc import Rpc, query
from fairwatch.rpc.accounts import Account, fetch_account
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import list_page
from fairwatch.rpc.transactions import fetch_transaction

_PROGRAM = struct.Struct("<I32s")
_HEADER = struct.Struct("<IQB32s")
_PROGRAM_TAG, _HEADER_TAG = 2, 3
# Anyone can mention the account, so the transactions read on one look are limited.
_MAX_TRANSACTIONS = 8

_MAY_HAVE_CHANGED = say("program.upgraded")


class ProgramState(Struct, frozen=True):
    read_at_slot: int
    deployed_slot: int
    """Changed by an upgrade, but also by an Extend, which anyone may send."""
    code_hash: str
    """Empty where only the header was read."""
    authority: str | None
    """None if the program is immutable."""

    def agrees_with(self, other: "ProgramState | None") -> bool:
        return other is not None and replace(other, read_at_slot=self.read_at_slot) == self


async def code_address(rpc: Rpc, program: str) -> str | None:
    """The account that holds the code. None under an older loader, where nothing can change."""
    account = await fetch_account(rpc, program, length=_PROGRAM.size)
    if account is None:
        raise RpcError("the program does not exist on this cluster; check --program")
    if account.owner != UPGRADEABLE_LOADER or len(account.data) < _PROGRAM.size:
        return None
    tag, address = _PROGRAM.unpack_from(account.data)
    return to_base58(address) if tag == _PROGRAM_TAG else None


async def read_header(rpc: Rpc, program: str) -> ProgramState | None:
    address = await code_address(rpc, program)
    return _state(await fetch_account(rpc, address, length=_HEADER.size), "") if address else None


async def read_state(
    rpc: Rpc, address: str, known: ProgramState | None = None, *, second_opinion: bool = False
) -> ProgramState | None:
    """None if the program is closed. The code can be megabytes, so `known` code is not read."""
    if known:
        header = await fetch_account(
            rpc, address, length=_HEADER.size, second_opinion=second_opinion
        )
        state = _state(header, known.code_hash)
        if state is None or state.deployed_slot == known.deployed_slot:
            return state
    account = await fetch_account(rpc, address, second_opinion=second_opinion)
    # Without the zero padding, which an Extend lengthens.
    code = account.data[_HEADER.size :].rstrip(b"\0") if account else b""
    return _state(account, sha256(code).hexdigest())


@query()
async def loader_calls(
    rpc: Rpc, address: str, first: int, last: int, likeliest: int = 0
) -> list[LoaderCall]:
    """Oldest first, and always those of the `likeliest` slot. They also show an undone change."""
    calls: list[LoaderCall] = []
    try:
        entries = (await list_page(rpc, address, first)).entries
        landed = [entry for entry in entries if entry.err is None and entry.slot <= last]
        chosen = sorted(landed, key=lambda entry: entry.slot != likeliest)[:_MAX_TRANSACTIONS]
        for listed in (entry for entry in reversed(landed) if entry in chosen):
            transaction = await fetch_transaction(rpc, listed.signature)
            calls += (
                call for call in loader_calls_in(transaction) if call.accounts[:1] == [address]
            )
    except RpcError as error:
        if error.outage:
            raise
    except MalformedTransactionError:
        pass  # The comparison of the accounts stands without the transactions.
    return calls


def _state(account: Account | None, code_hash: str) -> ProgramState | None:
    if account is None or len(account.data) < _HEADER.size:
        return None
    tag, slot, mutable, authority = _HEADER.unpack_from(account.data)
    if tag != _HEADER_TAG or slot > MAX_SLOT:
        return None
    # An immutable program keeps its last authority's bytes.
    return ProgramState(account.slot, slot, code_hash, to_base58(authority) if mutable else None)


def changes_between(
    before: ProgramState, now: ProgramState, calls: list[LoaderCall]
) -> list[Finding]:
    """Between two readings of the program, with the loader's calls in between."""
    findings = []
    upgrades, handovers = _upgrades(calls), _handovers(calls)
    if now.code_hash != before.code_hash:
        findings.append(_upgraded(now, upgrades, before.code_hash, _MAY_HAVE_CHANGED))
    elif len(upgrades) > 1:
        detail = say("program.redeployed", n=Count(len(upgrades)))
        findings.append(_upgraded(now, upgrades, before.code_hash, detail))
    if now.authority != before.authority or len(handovers) > 1:
        slot = handovers[-1].slot if handovers else now.read_at_slot
        undone = say("program.changed_back") if now.authority == before.authority else None
        findings.append(_handed_over(slot, handovers, before.authority, now.authority, undone))
    return findings


def changes_within(
    slots: range, now: ProgramState, calls: list[LoaderCall], *, played_before: bool
) -> list[Finding]:
    """In slots that passed before we first read the program, so its earlier code is unknown.

    `played_before` says that the range holds a round from before the last deployment.
    """
    findings = []
    upgrades = _upgrades(calls)
    deploying = (call for call in calls if call.slot == now.deployed_slot)
    explained = any(call.tag in (DEPLOY, EXTEND) for call in deploying)
    if upgrades or (now.deployed_slot in slots and played_before and not explained):
        slot = upgrades[-1].slot if upgrades else now.deployed_slot
        detail = Joined((say("program.in_range", slot=Slot(slot)), _MAY_HAVE_CHANGED))
        findings.append(_upgraded(now, upgrades, None, detail))
    for call in _handovers(calls):
        old, new, *_ = *call.accounts[1:], None, None
        findings.append(_handed_over(call.slot, [call], old, new, None))
    return findings


def closed(calls: list[LoaderCall]) -> Finding:
    closing = next((call for call in calls if call.tag == CLOSE), None)
    return Finding(
        check="program_closed",
        signature=closing.signature if closing else None,
        slot=closing.slot if closing else None,
    ).saying(say("program.closed"))


def _upgrades(calls: list[LoaderCall]) -> list[LoaderCall]:
    return [call for call in calls if call.tag == UPGRADE]


def _handovers(calls: list[LoaderCall]) -> list[LoaderCall]:
    # The accounts are the code, the old authority and the new one.
    settings = (call for call in calls if call.tag in (SET_AUTHORITY, SET_AUTHORITY_CHECKED))
    return [call for call in settings if call.accounts[2:3] != call.accounts[1:2]]


def _upgraded(
    now: ProgramState, upgrades: list[LoaderCall], old_hash: str | None, detail: Value
) -> Finding:
    place = (upgrades[-1].slot, upgrades[-1].signature) if upgrades else (now.deployed_slot, None)
    return upgrade_finding(*place).saying(
        detail, expected=Hash(old_hash) if old_hash else None, observed=Hash(now.code_hash)
    )


def _handed_over(
    slot: int, handovers: list[LoaderCall], old: str | None, new: str | None, detail: Value | None
) -> Finding:
    return Finding(
        check="authority_changed",
        subject=f"{slot} {new}",
        signature=handovers[-1].signature if handovers else None,
        slot=slot,
    ).saying(detail, expected=_authority(old), observed=_authority(new))


def _authority(address: str | None) -> Value:
    return Identifier(address) if address else say("program.no_authority")
