"""Watch the program's code and upgrade authority."""

from functools import partial

from msgspec import Struct

from fairwatch.audit.findings import Finding
from fairwatch.audit.values import Count, Hash, Identifier, Value, say
from fairwatch.chain.accounts import (
    PROGRAM_HEADER_BYTES,
    UPGRADEABLE_LOADER,
    Account,
    ProgramHeader,
    code_hash,
    fetch_account,
    program_data_address,
    program_header,
)
from fairwatch.chain.fetch import transaction_params
from fairwatch.chain.keys import from_base58
from fairwatch.chain.listing import list_page
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.chain.transaction import Transaction
from fairwatch.pipeline.monitor.role import STAGE
from fairwatch.pipeline.runtime import Runtime, repeat
from fairwatch.store.session import Session

_LOOK_SECONDS = 10
# Anyone can mention the account, so the transactions read on one look are limited.
_MAX_TRANSACTIONS = 8
_UPGRADE = (3,)
_SET_AUTHORITY = (4, 7)


class ProgramState(Struct, frozen=True):
    read_at_slot: int
    deployed_slot: int
    code_hash: str
    authority: str | None


class _LoaderCall(Struct, frozen=True):
    signature: str
    slot: int
    tag: int
    accounts: list[str]


async def watch_program(runtime: Runtime, rpc: Rpc) -> None:
    address: str | None = None

    async def look() -> None:
        nonlocal address
        if address is None:
            program = await fetch_account(rpc, runtime.casino.program, length=64)
            if program is None:
                raise RpcError("the program does not exist on this cluster; check --program")
            address = program_data_address(program) or ""
        if address:
            await _look(runtime, rpc, address)

    await repeat(look, _LOOK_SECONDS, "cannot watch the program for upgrades")


async def _look(runtime: Runtime, rpc: Rpc, address: str) -> None:
    before = await runtime.read(STAGE, lambda session: session.state.get("program", ProgramState))
    now = await _read_state(rpc, address, before)
    # A lagging node shows the past, which must not read as a change back.
    if before and (
        now.read_at_slot < before.read_at_slot or now.deployed_slot < before.deployed_slot
    ):
        return
    findings = []
    if before:
        calls = await _loader_calls(rpc, address, before.read_at_slot + 1, now.read_at_slot)
        findings = [*_code_changes(before, now, calls), *_authority_changes(before, now, calls)]
    await runtime.write(STAGE, partial(_save, before, now, findings))


async def _read_state(rpc: Rpc, address: str, before: ProgramState | None) -> ProgramState:
    """The code can be megabytes long, so it is read only if the header has changed."""
    if before:
        account, header = await _read_account(rpc, address, PROGRAM_HEADER_BYTES)
        if header.deployed_slot == before.deployed_slot:
            return ProgramState(
                account.slot, header.deployed_slot, before.code_hash, header.authority
            )
    account, header = await _read_account(rpc, address, None)
    return ProgramState(
        account.slot, header.deployed_slot, code_hash(account.data), header.authority
    )


async def _read_account(
    rpc: Rpc, address: str, length: int | None
) -> tuple[Account, ProgramHeader]:
    account = await fetch_account(rpc, address, length=length)
    if account is None or (header := program_header(account.data)) is None:
        raise RpcError("the program's code account is missing; it may have been closed")
    return account, header


async def _loader_calls(rpc: Rpc, address: str, first: int, last: int) -> list[_LoaderCall]:
    """Oldest first. These name the transaction, and show a change that was undone in time."""
    calls = []
    try:
        entries = (await list_page(rpc, address, first, limit=100)).entries
        landed = [each for each in entries if each.err is None and each.slot <= last]
        for listed in reversed(landed[:_MAX_TRANSACTIONS]):
            params = transaction_params(listed.signature)
            for call in (await rpc.call("getTransaction", params, Transaction)).calls():
                if call.program == UPGRADEABLE_LOADER and call.accounts[:1] == [address]:
                    tag = int.from_bytes(from_base58(call.data)[:4], "little")
                    calls.append(_LoaderCall(listed.signature, listed.slot, tag, call.accounts))
    except RpcError as error:
        if error.outage:
            raise
    except ValueError:
        pass  # The comparison of the accounts stands without the transactions.
    return calls


def _code_changes(
    before: ProgramState, now: ProgramState, calls: list[_LoaderCall]
) -> list[Finding]:
    upgrades = [call for call in calls if call.tag in _UPGRADE]
    if now.code_hash != before.code_hash:
        detail = say("program.upgraded")
    elif len(upgrades) > 1:
        detail = say("program.redeployed", n=Count(len(upgrades)))
    else:
        return []
    finding = Finding(
        check="program_upgraded",
        subject=f"{now.deployed_slot} {now.code_hash}",
        signature=upgrades[-1].signature if upgrades else None,
        slot=upgrades[-1].slot if upgrades else now.deployed_slot,
    ).saying(detail, expected=Hash(before.code_hash), observed=Hash(now.code_hash))
    return [finding]


def _authority_changes(
    before: ProgramState, now: ProgramState, calls: list[_LoaderCall]
) -> list[Finding]:
    # The accounts are the code, the old authority and the new one.
    handovers = [
        call
        for call in calls
        if call.tag in _SET_AUTHORITY and call.accounts[2:3] != call.accounts[1:2]
    ]
    if now.authority == before.authority and len(handovers) < 2:
        return []
    slot = handovers[-1].slot if handovers else now.read_at_slot
    finding = Finding(
        check="authority_changed",
        subject=f"{slot} {now.authority}",
        signature=handovers[-1].signature if handovers else None,
        slot=slot,
    ).saying(
        say("program.changed_back") if now.authority == before.authority else None,
        expected=_authority(before),
        observed=_authority(now),
    )
    return [finding]


def _authority(state: ProgramState) -> Value:
    return Identifier(state.authority) if state.authority else say("program.no_authority")


def _save(
    before: ProgramState | None, now: ProgramState, findings: list[Finding], session: Session
) -> None:
    session.lock("program")
    # Otherwise another monitor has just looked, and has reported what there was.
    if session.state.get("program", ProgramState) == before:
        session.state.put("program", now)
        session.findings.report(findings)
