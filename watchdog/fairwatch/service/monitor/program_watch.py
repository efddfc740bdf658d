"""Watch the program's code and upgrade authority."""

import asyncio
from functools import partial

import structlog
from msgspec import Struct

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.engine.core import Engine
from fairwatch.model.coverage import of_program
from fairwatch.model.findings import Finding
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.program import (
    ProgramState,
    changes_between,
    changes_within,
    closed,
    code_address,
    loader_calls,
    read_state,
)
from fairwatch.service.monitor import STAGE
from fairwatch.service.runtime import Runtime, repeat
from fairwatch.store.database import Session
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.progress import Checkpoint

log = structlog.get_logger()

_LOOK_SECONDS, _THRIFTY_LOOK_SECONDS = 10, 30
_SHARE_OF_BUDGET = 0.08
# A reading this far ahead of the subscriber's tip had a false slot, and must not bar later ones.
_IMPOSSIBLE_LEAD_SLOTS = 1000


class Watched(Struct, frozen=True):
    program: str
    is_main: bool

    @classmethod
    def all_of(cls, casino: Casino) -> list["Watched"]:
        return [cls(program, program == casino.program) for program in casino.programs.all]

    def key(self, name: str) -> str:
        """Of what the store keeps about it."""
        return name if self.is_main else f"{name} {self.program}"

    def own(self, findings: list[Finding]) -> list[Finding]:
        return findings if self.is_main else [of_program(each, self.program) for each in findings]


class _Stored(Struct):
    state: ProgramState | None
    checkpoint: Checkpoint | None
    audited_slot: int
    reviewed_from: int | None
    """From this slot on, changes to the program have been looked for."""
    is_closed: bool


async def watch_program(runtime: Runtime, rpc: Rpc) -> None:
    async with asyncio.TaskGroup() as tasks:
        for watched in Watched.all_of(runtime.casino):
            tasks.create_task(_watch(runtime, rpc, watched))


async def _watch(runtime: Runtime, rpc: Rpc, watched: Watched) -> None:
    address: str | None = None

    async def look() -> None:
        nonlocal address
        if address is None:
            address = await code_address(rpc, watched.program) or ""
        if address:
            await _look(runtime, rpc, watched, address)
            await _look_back(runtime, rpc, watched, address)

    share = _SHARE_OF_BUDGET / len(runtime.casino.programs.all)
    affordable = rpc.budget.interval(share, "getAccountInfo", "getGenesisHash")
    usual = _LOOK_SECONDS if rpc.rate_is_given else _THRIFTY_LOOK_SECONDS
    await repeat(look, max(usual, affordable), "cannot watch the program for upgrades")


async def _look(runtime: Runtime, rpc: Rpc, watched: Watched, address: str) -> None:
    stored = await runtime.read(STAGE, partial(_stored, watched))
    async with rpc.batch(check=False) as batch:
        before, now = stored.state, await read_state(rpc, address, stored.state)
        if now is None and stored.is_closed:
            return
        if now is None or not now.agrees_with(before):
            again = await read_state(rpc, address, now, second_opinion=True)
            if again is not now and not (again and again.agrees_with(now)):
                raise RpcError("two readings of the program disagree")
            batch.check = True
        since = before.read_at_slot if before else 0
        chain_slot = stored.checkpoint.chain_slot if stored.checkpoint else 0
        if 0 < chain_slot < since - _IMPOSSIBLE_LEAD_SLOTS:
            since = chain_slot
        elif (
            before
            and now
            and (now.read_at_slot < since or now.deployed_slot < before.deployed_slot)
        ):
            return  # A lagging node shows the past, which must not read as a change back.
        findings = []
        if now is None:
            findings = [closed(await loader_calls(rpc, address, since, MAX_SLOT))]
        elif before:
            calls = await loader_calls(rpc, address, since + 1, now.read_at_slot, now.deployed_slot)
            findings = changes_between(before, now, calls)
        batch.check |= bool(findings)
    await runtime.write(
        STAGE, partial(_save, runtime.casino, watched, before, now, watched.own(findings))
    )


async def _look_back(runtime: Runtime, rpc: Rpc, watched: Watched, address: str) -> None:
    """A backfill covers slots from before our first look."""
    stored = await runtime.read(STAGE, partial(_stored, watched))
    now, checkpoint = stored.state, stored.checkpoint
    if now is None or checkpoint is None or checkpoint.first_slot == stored.reviewed_from:
        return
    if stored.audited_slot < min(now.deployed_slot, checkpoint.listed_slot):
        return
    slots = range(checkpoint.first_slot, stored.reviewed_from or now.read_at_slot + 1)
    calls = await loader_calls(rpc, address, slots.start, slots.stop - 1, now.deployed_slot)

    def save(session: Session) -> None:
        session.lock("program")
        played = session.history.any_before(now.deployed_slot)
        findings = watched.own(changes_within(slots, now, calls, played_before=played))
        # One that was read from its transaction lacks the code's hash, and is given it.
        upgrades = (e.finding for e in session.findings.page(check_name="program_upgraded"))
        hashed = {each.subject for each in upgrades if each.facts is None or each.facts.observed}
        new = [e for e in findings if e.check == "program_upgraded" and e.subject not in hashed]
        session.findings.report(new)
        session.findings.report_new([e for e in findings if e.check != "program_upgraded"])
        _reconsider(session, runtime.casino, findings)
        session.state.put(watched.key("program_reviewed_from"), slots.start)

    await runtime.write(STAGE, save)
    if now.deployed_slot in slots:
        log.info("the program was last deployed inside the audited range", slot=now.deployed_slot)


def _reconsider(session: Session, casino: Casino, findings: list[Finding]) -> None:
    if any(each.check == "program_upgraded" for each in findings):
        session.lock(STAGE)
        Engine(casino, SqlStorage(session)).reconsider_code()


def _stored(watched: Watched, session: Session) -> _Stored:
    return _Stored(
        session.state.get(watched.key("program"), ProgramState),
        session.coverage.checkpoint(),
        session.coverage.audited_slot(),
        session.state.get(watched.key("program_reviewed_from"), int),
        bool(session.findings.page(id=watched.own([closed([])])[0].id)),
    )


def _save(
    casino: Casino,
    watched: Watched,
    before: ProgramState | None,
    now: ProgramState | None,
    findings: list[Finding],
    session: Session,
) -> None:
    session.lock("program")
    # Otherwise another monitor has just looked, and has reported what there was.
    if session.state.get(watched.key("program"), ProgramState) == before:
        session.findings.report(findings)
        _reconsider(session, casino, findings)
        if now:
            session.state.put(watched.key("program"), now)
            # A closed program cannot come back, so the nodes were wrong.
            session.findings.withdraw([watched.own([closed([])])[0].id])
