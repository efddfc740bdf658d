"""Measure the starts that the monitor chose, within a small part of the RPC budget."""

import asyncio
import time
from contextlib import suppress
from functools import partial

import structlog
from aiolimiter import AsyncLimiter
from msgspec.structs import replace

from fairwatch.audit.model import Round
from fairwatch.audit.signals.records import StartSample
from fairwatch.chain.endpoint import METHOD_NOT_FOUND
from fairwatch.chain.pacing import backoff, evenly
from fairwatch.chain.rpc import RpcError
from fairwatch.chain.signing import SigningProbe
from fairwatch.pipeline.subscriber.feed import STAGE, Feed
from fairwatch.store import starts
from fairwatch.store.session import Session

log = structlog.get_logger()

_SHARE_OF_RATE = 0.1
# An empty queue is looked at again after the time of this many requests.
_LOOK_REQUESTS = 20
_LONGEST_REST_SECONDS = 3600
_WARN_AT_FAILURE = 5
_CALM_SECONDS, _SHORT_QUEUE = 5, 10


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
            async with rpc.vouched():
                measured = await _measure(probe, round_) if round_ else sample
            sample = measured
            failures = 0
        except RpcError as error:
            failures += 1
            lacking = error.code == METHOD_NOT_FOUND
            rest = _LONGEST_REST_SECONDS if lacking else backoff(failures, 1, _LONGEST_REST_SECONDS)
            if lacking or failures == _WARN_AT_FAILURE:
                log.warning("cannot measure starts; their timing is not tested", reason=str(error))
        save = partial(starts.save_measurement, chosen=chosen, round_=round_, sample=sample)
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


def _next(session: Session) -> tuple[starts.Chosen | None, Round | None]:
    chosen = starts.next_to_measure(session)
    return chosen, session.history.get(chosen.game, chosen.round) if chosen else None


async def _measure(probe: SigningProbe, round_: Round) -> StartSample:
    signing = await probe.signing(round_.signature, round_.slot)
    sample = StartSample(signing.age, signing.durable_nonce)
    if round_.player:
        with suppress(RpcError):
            failed = await probe.failures_before(round_.player, round_.signature, round_.slot)
            first = min(failed, default=None)
            sample = replace(sample, failed_attempts=len(failed), first_failed_slot=first)
    return sample
