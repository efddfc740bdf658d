"""Measure what no event tells: the SlotHashes sysvar, and how long sampled starts were held.

No node keeps the sysvar's history, so what is missed stays unchecked.
"""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial

import structlog
from aiolimiter import AsyncLimiter
from msgspec.structs import replace

from fairwatch.engine.casino import Casino
from fairwatch.engine.core import Engine
from fairwatch.engine.storage import RoundRef
from fairwatch.model.rounds import RecordedHash, Round
from fairwatch.rpc import Rpc
from fairwatch.rpc.accounts import SLOT_HASHES_KEPT, read_slot_hashes
from fairwatch.rpc.endpoint import METHOD_NOT_FOUND, NODE_BEHIND, RpcError
from fairwatch.rpc.pacing import backoff, evenly
from fairwatch.rpc.transactions import SigningProbe
from fairwatch.service.runtime import Runtime
from fairwatch.service.subscriber.feed import STAGE, Feed
from fairwatch.signals.state import StartSample
from fairwatch.store import signals
from fairwatch.store.database import Session
from fairwatch.store.engine_storage import SqlStorage

log = structlog.get_logger()

# The sysvar holds about 100 seconds of the shortest slots, so two such reads can fail.
_READ_SECONDS = 30
# How long rounds are held back for a node that is only down or behind.
_PATIENCE_SECONDS = 30
_RETRY_SECONDS = 2

_SHARE_OF_RATE = 0.1
# An empty queue is looked at again after the time of this many requests.
_LOOK_REQUESTS = 20
_LONGEST_REST_SECONDS = 3600
_WARN_AT_FAILURE = 5
_CALM_SECONDS, _SHORT_QUEUE = 5, 10


class HashRecorder:
    """Reads before rounds are published, so that none is verified with that check pending."""

    def __init__(self, runtime: Runtime, rpc: Rpc) -> None:
        self._runtime = runtime
        self._rpc = rpc
        self._due_at = -math.inf
        self._failing_since: float | None = None
        self._warned = False

    async def read(self, tip: int, newest_slot: int) -> list[RecordedHash]:
        """Raise RpcError if the transactions up to `newest_slot` should wait for another try."""
        now, awaited = time.monotonic(), 0 < newest_slot > tip - SLOT_HASHES_KEPT
        if not awaited and now < self._due_at:
            return []
        try:
            records = await read_slot_hashes(self._rpc, node_slot=newest_slot * awaited)
        except RpcError as error:
            self._failing_since = self._failing_since or now
            failing_for = now - self._failing_since
            passing = error.outage or error.code == NODE_BEHIND
            if awaited and passing and failing_for < _PATIENCE_SECONDS:
                raise
            if not self._warned:
                log.warning("cannot read slot hashes; their check is not run", reason=str(error))
            self._warned = True
            self._due_at = now + min(_READ_SECONDS, _RETRY_SECONDS + failing_for)
            return []
        self._due_at, self._failing_since, self._warned = now + _READ_SECONDS, None, False
        return records

    async def store(self, records: list[RecordedHash]) -> None:
        if records:
            await self._runtime.write(STAGE, partial(_store, self._runtime.casino, records))


def _store(casino: Casino, records: list[RecordedHash], session: Session) -> None:
    known = session.history.recorded_at(each.slot for each in records)
    if new := [each for each in records if each.slot not in known]:
        session.history.record_hashes(new)
        started = session.history.started_between(new[0].slot, new[-1].slot)
        Engine(casino, SqlStorage(session)).recheck(started)


async def sample_starts(feed: Feed) -> None:
    runtime, rpc = feed.runtime, feed.rpc
    rate = min(runtime.casino.rules.signals.sample_rate, _SHARE_OF_RATE * rpc.rate)
    if not rate:
        return
    probe = SigningProbe(rpc, partial(_wait_for_turn, feed, evenly(rate)))
    failures = 0
    while True:
        chosen, round_ = await runtime.read(STAGE, _next)
        if chosen is None:
            await asyncio.sleep(min(1, _LOOK_REQUESTS / rate))
            continue
        sample, rest = StartSample(), 0.0
        try:
            async with rpc.batch():
                measured = await _measure(probe, round_) if round_ else sample
            sample = measured
            failures = 0
        except RpcError as error:
            failures += 1
            lacking = error.code == METHOD_NOT_FOUND
            rest = _LONGEST_REST_SECONDS if lacking else backoff(failures, 1, _LONGEST_REST_SECONDS)
            if lacking or failures == _WARN_AT_FAILURE:
                log.warning("cannot measure starts; their timing is not tested", reason=str(error))
        save = partial(signals.save_measurement, chosen=chosen, round_=round_, sample=sample)
        await runtime.write(STAGE, save)
        await asyncio.sleep(rest)


async def _wait_for_turn(feed: Feed, limiter: AsyncLimiter) -> None:
    """This is optional work, so it stands back while rounds are failing or queueing."""
    await limiter.acquire()
    while True:
        _, waiting = await feed.runtime.read(STAGE, lambda session: session.backlog.size())
        calm = time.monotonic() - feed.failed_at > _CALM_SECONDS and waiting <= _SHORT_QUEUE
        if calm and feed.rpc.budget.grant("start_timing"):
            return
        await asyncio.sleep(1)


def _next(session: Session) -> tuple[RoundRef | None, Round | None]:
    chosen = signals.next_to_measure(session)
    return chosen, session.history.get(*chosen) if chosen else None


async def _measure(probe: SigningProbe, round_: Round) -> StartSample:
    signing = await probe.signing(round_.signature, round_.slot)
    sample = StartSample(signing.age, signing.durable_nonce)
    if round_.player:
        with suppress(RpcError):
            failed = await probe.failures_before(round_.player, round_.signature, round_.slot)
            first = min(failed, default=None)
            sample = replace(sample, failed_attempts=len(failed), first_failed_slot=first)
    return sample
