"""Before a critical finding is announced, read its transactions again.

A notification can be of a simulation, and a node can be wrong. Where the second reading differs,
it replaces the first and the round is judged again.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Literal

import structlog
from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.balances import FIRST_PAYMENT
from fairwatch.chain.events import Event, Reading
from fairwatch.chain.reader import Reader
from fairwatch.clock import steady_time
from fairwatch.engine.casino import Casino
from fairwatch.engine.core import Engine
from fairwatch.engine.storage import StoredRound
from fairwatch.model.coverage import blind_spot_finding, blind_spot_id
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import RecordedHash, Round
from fairwatch.rpc import Rpc
from fairwatch.rpc.accounts import read_slot_hashes
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import Listed
from fairwatch.rpc.pacing import backoff
from fairwatch.rpc.program import ProgramState, read_header
from fairwatch.rpc.transactions import fetch_again
from fairwatch.service.monitor import GAP_PATIENCE_SECONDS, STAGE
from fairwatch.service.monitor.program_watch import Watched
from fairwatch.service.runtime import Runtime
from fairwatch.store.database import Session
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.finding_history import Entry
from fairwatch.store.findings import StoredFinding
from fairwatch.verify.rederivation import key_of

log = structlog.get_logger()

# About a minute. Silence would be worse than an alert that says it could not be read again.
MAX_FAILURES = 9
_LOOK_SECONDS = 0.25
_MAX_AT_ONCE = 16
_POSTPONE_SECONDS = 2
_SHORTEST_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 15, 90


class _Case(Struct):
    stored: StoredFinding
    events: dict[str, Event]
    """One from each transaction that the finding rests on, by signature."""
    recorded: RecordedHash | None
    premature: bool


async def run_rereading(runtime: Runtime, rpc: Rpc | None) -> None:
    at_once = int(min(max(1, rpc.rate / 4), _MAX_AT_ONCE)) if rpc else _MAX_AT_ONCE
    while True:
        cases = await runtime.read(STAGE, partial(_cases, casino=runtime.casino, limit=at_once))
        if not cases:
            await runtime.findings_changed.wait(_LOOK_SECONDS)
            continue
        if early := [case.stored.finding.id for case in cases if case.premature]:
            await runtime.write(STAGE, partial(_postpone, early))
            continue
        if rpc and (waiting := await _awaiting_upgrade(runtime, rpc, cases)):
            await runtime.write(STAGE, partial(_postpone, waiting))
            continue
        readings = await _read_again(runtime.casino.reader, rpc, cases) if rpc else {}
        hashes = await _hashes_again(rpc, cases) if rpc else {}
        patient = rpc is not None
        await runtime.write(
            STAGE, partial(_conclude, runtime.casino, cases, readings, hashes, patient)
        )
        runtime.findings_reread.ring()


def _cases(session: Session, casino: Casino, limit: int) -> list[_Case]:
    cases = []
    for stored in session.findings.awaiting_reread(limit):
        finding = stored.finding
        accused = session.rounds.get(finding.game or "", finding.round or "")
        events = [*accused.events] if accused else []
        reuse = accused.context.reuse if accused else None
        if reuse and (earlier := session.rounds.get(reuse.game, reuse.round)):
            events += earlier.events[:1]
        if accused and accused.round.link:
            for neighbour in session.history.before(accused.round, 1):
                previous = session.rounds.get(neighbour.game, neighbour.id)
                events += previous.events if previous else []
        by_signature = {event.signature: event for event in events}
        recorded = accused.context.recorded if accused else None
        early = _is_premature(session, finding, accused) or _awaits_oracle(session, stored)
        early = early or (
            accused is not None and _may_be_explained(session, casino, stored, accused.round)
        )
        cases.append(_Case(stored, by_signature, recorded, early))
    return cases


def _is_premature(session: Session, finding: Finding, accused: StoredRound | None) -> bool:
    """Two closes are two rounds if a second start lies between them, and it may be on its way."""
    if finding.check != "double_close" or accused is None or finding.slot is None:
        return False
    gaps_since = steady_time() - GAP_PATIENCE_SECONDS
    return session.backlog.has_work_between(accused.round.close_slot or 0, finding.slot, gaps_since)


def _awaits_oracle(session: Session, stored: StoredFinding) -> bool:
    finding, waited = stored.finding, abs(time.time() - stored.raised_at)
    fresh = finding.check == "entropy_mismatch" and waited < _LONGEST_HOLD_SECONDS
    return fresh and session.asides.awaits_following((finding.game or "", finding.round or ""))


def _may_be_explained(
    session: Session, casino: Casino, stored: StoredFinding, round_: Round
) -> bool:
    """The next few rounds can show that a rule has changed. Each is given twice this one's time."""
    game = casino.games.get(round_.game)
    if game is None or not round_.link:
        return False
    after = session.history.after(round_, game.reach)
    length = (round_.close_time or 0) - (round_.time or round_.close_time or 0)
    closed = sum(each.close_slot is not None for each in after)
    allowed = min(max(2 * length, _SHORTEST_HOLD_SECONDS), _LONGEST_HOLD_SECONDS) * (closed + 1)
    return abs(time.time() - stored.raised_at) < allowed and game.could_be_explained(
        stored.finding.check, round_, after
    )


async def _awaiting_upgrade(runtime: Runtime, rpc: Rpc, cases: list[_Case]) -> list[str]:
    """If there is new code that the program's watch has yet to report, it may explain them."""
    known = await runtime.read(STAGE, partial(_program_states, Watched.all_of(runtime.casino)))
    now = time.time()
    fresh = [e.stored for e in cases if abs(now - e.stored.raised_at) < _LONGEST_HOLD_SECONDS]
    for program, state in known.items() if fresh else ():
        with suppress(RpcError):
            # It only postpones, so nothing rests on the cluster.
            async with rpc.batch(check=False):
                header = await read_header(rpc, program)
            if header and header.deployed_slot > state.deployed_slot:
                return [each.finding.id for each in fresh]
    return []


def _program_states(programs: list[Watched], session: Session) -> dict[str, ProgramState]:
    states = {e.program: session.state.get(e.key("program"), ProgramState) for e in programs}
    return {program: state for program, state in states.items() if state}


def _postpone(finding_ids: list[str], session: Session) -> None:
    for finding_id in finding_ids:
        session.findings.postpone_reread(finding_id, steady_time() + _POSTPONE_SECONDS)


async def _read_again(reader: Reader, rpc: Rpc, cases: list[_Case]) -> dict[str, Reading]:
    async def read(event: Event) -> Reading | None:
        listed = Listed(event.signature, event.slot, None, event.time, event.index)
        try:
            return await fetch_again(rpc, reader, listed)
        except RpcError as error:
            log.debug("cannot re-read a transaction", signature=event.signature, reason=str(error))
            return None

    wanted = {signature: event for case in cases for signature, event in case.events.items()}
    readings = await asyncio.gather(*map(read, wanted.values()))
    return {name: reading for name, reading in zip(wanted, readings, strict=True) if reading}


async def _hashes_again(rpc: Rpc, cases: list[_Case]) -> dict[int, RecordedHash]:
    if not any(case.recorded for case in cases):
        return {}
    try:
        return {each.slot: each for each in await read_slot_hashes(rpc, second_opinion=True)}
    except RpcError:
        return {}


def _conclude(
    casino: Casino,
    cases: list[_Case],
    readings: dict[str, Reading],
    hashes: dict[int, RecordedHash],
    patient: bool,
    session: Session,
) -> None:
    session.lock(STAGE)
    session.findings.occasion = Entry("changed", time.time(), cause="second_reading")
    for case in cases:
        agreements = [
            _compare(session, casino, signature, readings.get(signature))
            for signature in case.events
        ]
        if case.stored.finding.check == "slot_hash_mismatch" and not hashes:
            agreements.append(False)
        if case.recorded and hashes.get(case.recorded.slot, case.recorded) != case.recorded:
            _doubt_record(session, casino, case.recorded.slot)
        failures = case.stored.reread_failures + 1
        if all(agreements):
            session.findings.set_reread(case.stored.finding.id, "confirmed")
        elif patient and failures < MAX_FAILURES:
            session.findings.set_reread(
                case.stored.finding.id, "pending", steady_time() + backoff(failures)
            )
        else:
            session.findings.set_reread(case.stored.finding.id, "unavailable")


def _compare(session: Session, casino: Casino, signature: str, theirs: Reading | None) -> bool:
    """Return whether what is stored now rests on the second reading."""
    if theirs is None:
        return False
    holders, loose = session.rounds.with_signature(signature), session.loose_events.of(signature)
    stored = (event for each in holders for event in each.events if event.signature == signature)
    kept = [e for e in theirs.events if not casino.is_superfluous(e) or key_of(casino, e)]
    comparison = compare_readings([*stored, *loose], replace(theirs, events=kept))
    if comparison != "cannot tell" and not (theirs.blind_spot or theirs.incomplete):
        # First, so that what the cut record excused is judged without it.
        session.findings.withdraw([blind_spot_id(signature)])
    if comparison == "differs":
        log.warning("a transaction reads differently now; auditing it again", signature=signature)
        session.loose_events.remove(loose)
        keys = (each.round.key for each in holders)
        Engine(casino, SqlStorage(session)).rejudge(
            keys, theirs.for_engine(), replacing=[signature]
        )
        session.findings.report(map(blind_spot_finding, filter(None, [theirs.blind_spot])))
    return comparison != "cannot tell"


def _doubt_record(session: Session, casino: Casino, slot: int) -> None:
    """Two readings of the sysvar disagree, so neither is evidence."""
    log.warning("endpoints disagree on a slot hash; its check is not run", slot=slot)
    session.history.forget_hash(slot)
    Engine(casino, SqlStorage(session)).recheck(session.history.started_between(slot, slot))


def compare_readings(
    ours: Iterable[Event], theirs: Reading
) -> Literal["same", "differs", "cannot tell"]:
    """Every event counts, in its place: one too many or too few can make a round or break it."""
    stored = {(each.position, each.slot, each.payload) for each in ours}
    read = {(each.position, each.slot, each.payload) for each in theirs.events}
    if stored == read:
        return "same"
    # Nor does a node that keeps no balances.
    if read < stored and all(position >= FIRST_PAYMENT for position, _, _ in stored - read):
        return "cannot tell"
    # A log that ends before ours did contradicts nothing, if it agrees as far as it goes.
    return (
        "cannot tell" if (theirs.blind_spot or theirs.incomplete) and read < stored else "differs"
    )
