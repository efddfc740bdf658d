"""Run the router, a courier for each destination, and the watch on ourselves."""

import asyncio
from collections.abc import Sequence
from functools import partial

import structlog
from pydantic import SecretStr

from fairwatch.alerts.courier import Courier
from fairwatch.alerts.destinations import build_destinations
from fairwatch.alerts.messages import Composer
from fairwatch.alerts.metrics import Attempts, Undelivered
from fairwatch.alerts.routing import STAGE, enrol, route
from fairwatch.alerts.settings import AlertSettings
from fairwatch.alerts.watch import Watch
from fairwatch.alerts.webhook import http_session
from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.alert_queue import Outbox

log = structlog.get_logger()

# Polled: what releases a critical finding is its second reading, perhaps in another process.
_LOOK_SECONDS = 0.2
_UNHURRIED_LOOK_SECONDS = 2


async def deliver_alerts(
    runtime: Runtime, webhooks: Sequence[SecretStr], settings: AlertSettings, composer: Composer
) -> None:
    async with http_session() as session, asyncio.TaskGroup() as group:
        destinations = await asyncio.to_thread(build_destinations, webhooks, settings, session)
        names = [each.name for each in destinations]
        attempts = Attempts(runtime.registry, names)
        runtime.registry.register(Undelivered(runtime.database, names))
        for each in destinations:
            facts = {"setting": each.origin, "severities": sorted(each.severities)}
            log.info("sending alerts", destination=each.name, **facts)
        await runtime.write(STAGE, partial(enrol, ours=destinations))
        couriers = [Courier(runtime, each, composer, attempts) for each in destinations]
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
            await asyncio.sleep(_LOOK_SECONDS if couriers else _UNHURRIED_LOOK_SECONDS)
        runtime.health.beat(STAGE)
