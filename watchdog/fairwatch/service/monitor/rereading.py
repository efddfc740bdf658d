"""Before a critical finding is announced, read its transactions again.

A notification can be of a simulation, and a node can be wrong. Where the second reading differs,
it replaces the first and the round is judged again. With several nodes, all are asked first, and
none overrules another alone.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from hashlib import sha256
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
from fairwatch.model.findings import DISPUTE_CHECK, Finding
from fairwatch.model.rounds import RecordedHash, Round
from fairwatch.model.values import Hash, Joined, Name, Number, Phrase, say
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
DISPUTE_SECONDS = 600
_LOOK_SECONDS = 0.25
_MAX_AT_ONCE = 16
_POSTPONE_SECONDS = 2
_SHORTEST_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 15, 90

Comparison = Literal["same", "differs", "cannot tell"]


class _Poll(Struct):
    """What each node says of one transaction. A node goes by its place among the endpoints."""

    sides: list[tuple[Reading, list[int]]]
    """Each record with the nodes that give it, the most supported first."""
    silent: list[int]

    @property
    def decision(self) -> Reading | None:
        """A node that does not answer may be the one that dissents, so it is never outvoted."""
        first, second, *_ = (*(len(nodes) for _, nodes in self.sides), 0, 0)
        return self.sides[0][0] if first > second + len(self.silent) else None

    def finding(self, accusation: Finding, event: Event) -> Finding:
        said: list[Phrase] = [
            say("dispute.gives", node=Number(node), record=Hash(_digest(reading)))
            for reading, nodes in self.sides
            for node in nodes
        ]
        said += (say("dispute.silent", node=Number(node)) for node in self.silent)
        return Finding(
            check=DISPUTE_CHECK,
            game=accusation.game,
            round=accusation.round,
            subject=event.signature,
            signature=event.signature,
            slot=event.slot,
        ).saying(
            say("dispute.accusation", check=Name(accusation.check, "check")),
            observed=Joined(tuple(said), "; "),
        )


class _Case(Struct):
    stored: StoredFinding
    events: dict[str, Event]
    """One from each transaction that the finding rests on, by signature."""
    recorded: RecordedHash | None
    premature: bool


class _SecondReading(Struct):
    readings: dict[str, Reading]
    hashes: dict[int, RecordedHash]
    polls: dict[str, _Poll]
    """With `readings`: by signature."""
    patient: bool
    """There is a node, which may yet answer."""


async def run_rereading(runtime: Runtime, rpc: Rpc | None) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(_reread(runtime, rpc))
        if rpc:
            group.create_task(_settle_disputes(runtime, rpc))


async def _reread(runtime: Runtime, rpc: Rpc | None) -> None:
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
        polls = await _poll_differing(runtime, rpc, cases, readings) if rpc else {}
        readings |= {name: poll.decision for name, poll in polls.items() if poll.decision}
        again = _SecondReading(readings, hashes, polls, patient=rpc is not None)
        await runtime.write(STAGE, partial(_conclude, runtime.casino, cases, again))
        runtime.findings_reread.ring()


async def _settle_disputes(runtime: Runtime, rpc: Rpc) -> None:
    """A node may have been added, removed or corrected."""
    while True:
        for finding in await runtime.read(STAGE, _undecided):
            listed = Listed(finding.subject, finding.slot or 0, None, None, None)
            if decision := (await _poll_nodes(rpc, runtime.casino.reader, listed)).decision:
                await runtime.write(STAGE, partial(_decide, runtime.casino, finding, decision))
                runtime.findings_changed.ring()
        await asyncio.sleep(DISPUTE_SECONDS)


def _undecided(session: Session) -> list[Finding]:
    standing = session.findings.page(check_name=DISPUTE_CHECK, statuses=["open"])
    return [each.finding for each in standing if each.awaits_acknowledgement][:_MAX_AT_ONCE]


def _decide(casino: Casino, dispute: Finding, decision: Reading, session: Session) -> None:
    session.lock(STAGE)
    session.findings.occasion = Entry("changed", time.time(), cause="second_reading")
    if _adopt(session, casino, dispute.subject, decision):
        session.findings.withdraw([dispute.id])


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
        try:
            return await fetch_again(rpc, reader, _listed(event))
        except RpcError as error:
            log.debug("cannot re-read a transaction", signature=event.signature, reason=str(error))
            return None

    wanted = {signature: event for case in cases for signature, event in case.events.items()}
    readings = await asyncio.gather(*map(read, wanted.values()))
    return {name: reading for name, reading in zip(wanted, readings, strict=True) if reading}


async def _poll_differing(
    runtime: Runtime, rpc: Rpc, cases: list[_Case], readings: dict[str, Reading]
) -> dict[str, _Poll]:
    def differing(session: Session) -> list[str]:
        own = ((name, _compare(session, runtime.casino, name, e)) for name, e in readings.items())
        return [name for name, comparison in own if comparison == "differs"]

    events = {signature: event for case in cases for signature, event in case.events.items()}
    return {
        name: await _poll_nodes(rpc, runtime.casino.reader, _listed(events[name]))
        for name in (await runtime.read(STAGE, differing) if rpc.endpoint_count > 1 else ())
    }


def _listed(event: Event) -> Listed:
    return Listed(event.signature, event.slot, None, event.time, event.index)


async def _hashes_again(rpc: Rpc, cases: list[_Case]) -> dict[int, RecordedHash]:
    if not any(case.recorded for case in cases):
        return {}
    try:
        return {each.slot: each for each in await read_slot_hashes(rpc, second_opinion=True)}
    except RpcError:
        return {}


def _conclude(casino: Casino, cases: list[_Case], again: _SecondReading, session: Session) -> None:
    readings, hashes = again.readings, again.hashes
    session.lock(STAGE)
    session.findings.occasion = Entry("changed", time.time(), cause="second_reading")
    for case in cases:
        agreements = [
            _adopt(session, casino, signature, readings.get(signature)) for signature in case.events
        ]
        _report_disputes(session, case, again.polls)
        if case.stored.finding.check == "slot_hash_mismatch" and not hashes:
            agreements.append(False)
        if case.recorded and hashes.get(case.recorded.slot, case.recorded) != case.recorded:
            _doubt_record(session, casino, case.recorded.slot)
        failures = case.stored.reread_failures + 1
        if all(agreements):
            session.findings.set_reread(case.stored.finding.id, "confirmed")
        elif again.patient and failures < MAX_FAILURES:
            session.findings.set_reread(
                case.stored.finding.id, "pending", steady_time() + backoff(failures)
            )
        else:
            session.findings.set_reread(case.stored.finding.id, "unavailable")


def _report_disputes(session: Session, case: _Case, polls: dict[str, _Poll]) -> None:
    """Where an accusation fell by a record that the nodes do not agree on."""
    accusation = case.stored.finding
    undecided = [name for name in case.events if name in polls and not polls[name].decision]
    if undecided and not session.findings.page(id=accusation.id):
        session.findings.report(
            polls[name].finding(accusation, case.events[name]) for name in undecided
        )


def _compare(session: Session, casino: Casino, signature: str, theirs: Reading) -> Comparison:
    holders, loose = session.rounds.with_signature(signature), session.loose_events.of(signature)
    stored = (event for each in holders for event in each.events if event.signature == signature)
    kept = [e for e in theirs.events if not casino.is_superfluous(e) or key_of(casino, e)]
    return compare_readings([*stored, *loose], replace(theirs, events=kept))


def _adopt(session: Session, casino: Casino, signature: str, theirs: Reading | None) -> bool:
    """Return whether what is stored now rests on the second reading."""
    if theirs is None:
        return False
    comparison = _compare(session, casino, signature, theirs)
    if comparison != "cannot tell" and not (theirs.blind_spot or theirs.incomplete):
        # First, so that what the cut record excused is judged without it.
        session.findings.withdraw([blind_spot_id(signature)])
    if comparison == "differs":
        log.warning("a transaction reads differently now; auditing it again", signature=signature)
        session.loose_events.remove(session.loose_events.of(signature))
        keys = (each.round.key for each in session.rounds.with_signature(signature))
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


async def _poll_nodes(rpc: Rpc, reader: Reader, listed: Listed) -> _Poll:
    async def ask(node: int) -> Reading | None:
        try:
            return await fetch_again(rpc, reader, listed, only=node)
        except RpcError:
            return None

    nodes = range(1, rpc.endpoint_count + 1)
    answers = dict(zip(nodes, await asyncio.gather(*map(ask, nodes)), strict=True))
    given = [(node, reading) for node, reading in answers.items() if reading]
    poll = _Poll([], [node for node, reading in answers.items() if not reading])
    for node, reading in sorted(given, key=lambda answer: -len(answer[1].events)):
        verdicts = [(compare_readings(own.events, reading), its) for own, its in poll.sides]
        if side := next((its for verdict, its in verdicts if verdict == "same"), None):
            side.append(node)
        elif any(verdict == "cannot tell" for verdict, _ in verdicts):
            poll.silent.append(node)
        else:
            poll.sides.append((reading, [node]))
    poll.sides.sort(key=lambda side: -len(side[1]))
    return poll


def _digest(reading: Reading) -> str:
    return sha256(b"".join(each.payload for each in reading.events)).hexdigest()


def compare_readings(ours: Iterable[Event], theirs: Reading) -> Comparison:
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
