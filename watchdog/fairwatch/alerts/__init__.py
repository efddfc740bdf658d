"""Deliver the outbox at least once: a router, a courier for each destination, and a heartbeat."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

import aiohttp
import structlog
from pydantic import SecretStr

from fairwatch.alerts.courier import Courier
from fairwatch.alerts.messages import STALL, Composer, Position, Stall, StallDetector
from fairwatch.alerts.metrics import Attempts, Undelivered
from fairwatch.alerts.routing import STAGE, build_destinations, enrol, renew, route
from fairwatch.alerts.sending import call, http_session
from fairwatch.clock import steady_time
from fairwatch.config.settings import AlertSettings
from fairwatch.service.runtime import Runtime
from fairwatch.store.alerts import Outbox
from fairwatch.store.database import Session

log = structlog.get_logger()

_WATCH_SECONDS = 5

# Polled: what releases a critical finding is its second reading, perhaps in another process.
_LOOK_SECONDS = 0.2
_UNHURRIED_LOOK_SECONDS = 2


class Watch:
    def __init__(
        self, runtime: Runtime, settings: AlertSettings, couriers: Sequence[Courier]
    ) -> None:
        self._runtime = runtime
        self._settings = settings
        self._couriers = couriers
        self._patience = settings.stall_seconds
        self._interval = min(_WATCH_SECONDS, self._patience / 4)
        self._detector = self._new_detector()
        self._position = Position(0, 0)
        self._written_at = steady_time()

    async def run(self) -> None:
        """Each turn writes, which proves the database: a full one can still be read."""
        while True:
            position = await self._runtime.read(STAGE, _position)
            self._forgive_outage()
            stall = self._detector.observe(position, steady_time())
            if stall and stall.cause == "audit_behind":
                self._runtime.health.fail("audit", "behind the chain, and not catching up")
            else:
                self._runtime.health.recover("audit")
            keeps_up = self._detector.keeps_up(position, steady_time())
            forgotten = await self._runtime.write(STAGE, partial(self._record, stall, keeps_up))
            self._forgive_outage()
            self._position, self._written_at = position, steady_time()
            for name in forgotten:
                log.info("forgot a destination that is no longer configured", destination=name)
            await asyncio.sleep(self._interval)

    async def report_database_outages(self, courier: Courier, composer: Composer) -> None:
        while True:
            await asyncio.sleep(self._interval)
            last_write = self._written_at
            if steady_time() - last_write > self._patience:
                stall = Stall.of("database", last_write)
                await courier.deliver_unstored(composer.stall("firing", stall))
                while self._written_at == last_write:  # noqa: ASYNC110
                    await asyncio.sleep(self._interval)
                await courier.deliver_unstored(composer.stall("resolved", stall))

    async def beat(self, session: aiohttp.ClientSession, url: str, attempts: Attempts) -> None:
        period, failing = self._settings.heartbeat_seconds, False
        while True:
            # The position is the last one that was written, so it ages while the database is down.
            if not self._detector.keeps_up(self._position, steady_time()):
                await asyncio.sleep(min(period, self._interval))
                continue
            outcome = await call(session, "GET", url)
            attempts.count_heartbeat(outcome)
            if outcome.failure and not failing:
                log.warning("cannot call the heartbeat URL", reason=outcome.failure)
            failing = bool(outcome.failure)
            again = max(min(period, _WATCH_SECONDS), outcome.retry_after or 0)
            await asyncio.sleep(again if failing else period)

    def _new_detector(self) -> StallDetector:
        return StallDetector(self._patience, self._settings.max_lag_slots, steady_time())

    def _forgive_outage(self) -> None:
        """Nothing could move while the database was away, and that was reported as such."""
        if steady_time() - self._written_at > self._patience:
            self._detector = self._new_detector()

    def _record(self, stall: Stall | None, keeps_up: bool, session: Session) -> list[str]:
        forgotten = renew(session, [courier.destination for courier in self._couriers])
        # A stall lasts until the audit keeps up again, so that it cannot flap.
        if keeps_up:
            session.state.forget(STALL)
        elif stall and session.state.get(STALL, Stall) is None:
            session.state.put(STALL, stall)
        return forgotten


def _position(session: Session) -> Position:
    audited, checkpoint = session.coverage.audited_slot(), session.coverage.checkpoint()
    if checkpoint is None or not checkpoint.chain_slot:
        return Position(0, 0)
    audited = max(audited, checkpoint.first_slot - 1)
    unfinished = session.backlog.first_unfinished_slot()
    held_up = unfinished is not None and unfinished <= audited + 1
    backlog = session.backlog
    backfill = (
        (backlog.unlisted_slots(checkpoint.chain_slot), backlog.size()[1]) if held_up else None
    )
    # A time in the future was written before our clock stepped back, and is no sign of life.
    seen_at = steady_time() - abs(time.time() - checkpoint.chain_seen_at)
    return Position(seen_at, checkpoint.chain_slot - audited, backfill)


async def deliver_alerts(
    runtime: Runtime, webhooks: Sequence[SecretStr], settings: AlertSettings, composer: Composer
) -> None:
    async with http_session() as session, asyncio.TaskGroup() as group:
        destinations = await asyncio.to_thread(build_destinations, webhooks, settings, session)
        names = [destination.name for destination in destinations]
        attempts = Attempts(runtime.registry, names)
        runtime.registry.register(Undelivered(runtime.database, names))
        for destination in destinations:
            facts = {"setting": destination.origin, "severities": sorted(destination.severities)}
            log.info("sending alerts", destination=destination.name, **facts)
        await runtime.write(STAGE, partial(enrol, ours=destinations))
        couriers = [Courier(runtime, target, composer, attempts) for target in destinations]
        watch = Watch(runtime, settings, couriers)
        group.create_task(_run_router(runtime, couriers))
        group.create_task(watch.run())
        for courier in couriers:
            group.create_task(courier.run())
            if courier.destination.stalls:
                group.create_task(watch.report_database_outages(courier, composer))
        if settings.heartbeat_url:
            url = settings.heartbeat_url.get_secret_value()
            group.create_task(watch.beat(session, url, attempts))


async def _run_router(runtime: Runtime, couriers: Sequence[Courier]) -> None:
    """Runs even with no destination, or the outbox would grow for ever."""
    while True:
        if await runtime.read(STAGE, lambda session: Outbox(session.connection).has_released()):
            await runtime.write(STAGE, route)
            for courier in couriers:
                courier.doorbell.ring()
        else:
            await runtime.findings_reread.wait(
                _LOOK_SECONDS if couriers else _UNHURRIED_LOOK_SECONDS
            )
        runtime.health.beat(STAGE)
