"""Watch the watchdog: report its stalls, and call the heartbeat only while it keeps up."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

import aiohttp
import structlog

from fairwatch.alerts.courier import Courier
from fairwatch.alerts.messages import Composer
from fairwatch.alerts.metrics import Attempts
from fairwatch.alerts.routing import STAGE, renew
from fairwatch.alerts.settings import AlertSettings
from fairwatch.alerts.stalls import STALL, Position, Stall, StallDetector
from fairwatch.alerts.webhook import call
from fairwatch.clock import steady_time
from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.session import Session

log = structlog.get_logger()

_LOOK_SECONDS = 5


class Watch:
    def __init__(
        self, runtime: Runtime, settings: AlertSettings, couriers: Sequence[Courier]
    ) -> None:
        self._runtime = runtime
        self._settings = settings
        self._couriers = couriers
        self._interval = min(_LOOK_SECONDS, settings.stall_seconds / 4)
        self._detector = self._new_detector()
        self._position = Position(0, 0)
        self._written_at = steady_time()

    async def run(self) -> None:
        """Each turn writes, which proves the database: a full one can still be read."""
        while True:
            position = await self._runtime.read(STAGE, _position)
            self._forgive_outage()
            stall = self._detector.observe(position, steady_time())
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
            again = max(min(period, _LOOK_SECONDS), outcome.retry_after or 0)
            await asyncio.sleep(again if failing else period)

    @property
    def _patience(self) -> float:
        return self._settings.stall_seconds

    def _new_detector(self) -> StallDetector:
        return StallDetector(self._patience, self._settings.max_lag_slots, steady_time())

    def _forgive_outage(self) -> None:
        """Nothing could move while the database was away, and that was reported as such."""
        if steady_time() - self._written_at > self._patience:
            self._detector = self._new_detector()

    def _record(self, stall: Stall | None, keeps_up: bool, session: Session) -> list[str]:
        forgotten = renew(session, [each.destination for each in self._couriers])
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
    backfill = (
        session.backlog.size() if unfinished is not None and unfinished <= audited + 1 else None
    )
    # A time in the future was written before our clock stepped back, and is no sign of life.
    seen_at = steady_time() - abs(time.time() - checkpoint.chain_seen_at)
    return Position(seen_at, checkpoint.chain_slot - audited, backfill)
