"""Put a process together from its roles, and run it until it is told to stop."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import structlog
from prometheus_client import ProcessCollector

from fairwatch import __version__
from fairwatch.casinos import blame_plugin
from fairwatch.cli.wiring.alerts import public_url_of, run_alerts
from fairwatch.cli.wiring.bus import open_bus, refuse_impossible_roles
from fairwatch.cli.wiring.http import open_http
from fairwatch.config.settings import DEFAULT_LISTEN, Settings
from fairwatch.engine.casino import Casino
from fairwatch.engine.tokens import Tokens
from fairwatch.errors import FairwatchError, InternalError
from fairwatch.rpc import Rpc, connect
from fairwatch.rpc.stream import stream_url
from fairwatch.service import identity
from fairwatch.service.bus import Consumer, Publisher, run_verifier
from fairwatch.service.monitor import catch_up, learn_mints, run_monitor, run_retention
from fairwatch.service.monitor.program_watch import watch_program
from fairwatch.service.monitor.rereading import run_rereading
from fairwatch.service.runtime import Runtime
from fairwatch.service.subscriber import run_subscriber
from fairwatch.store.database import Database
from fairwatch.web.metrics import ProcessMetrics, StoreMetrics
from fairwatch.web.server import bind, url_of

log = structlog.get_logger()

# Under Kubernetes' 30 seconds of grace. Whatever is left is done again after the next start.
DRAIN_SECONDS = 15
_CLOSE_SECONDS = 5

Job = Coroutine[Any, Any, None]


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,))):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def open_database(settings: Settings, casino: Casino) -> Database:
    database = Database(settings.db.get_secret_value())
    database.migrate()
    with database.write() as session:
        identity.claim_for_program(session, casino)
    return database


async def serve(
    settings: Settings, casino: Casino, stop: asyncio.Event, listener: socket.socket | None = None
) -> None:
    refuse_impossible_roles(settings)
    settings.tokens.refuse_other_games(casino.games)
    async with AsyncExitStack() as stack:
        # Several workers may share a host, so only the web role takes a port without being asked.
        if listener is None and (settings.listen or "web" in settings.role):
            listener = stack.enter_context(bind(settings.listen or DEFAULT_LISTEN))
        database = await asyncio.to_thread(open_database, settings, casino)
        stack.callback(database.close)
        runtime = Runtime(casino, database)
        runtime.health.fail("service", "starting")
        await runtime.read("service", partial(identity.warn_of_changed_rules, casino=casino))
        rpc = None
        if settings.rpc and {"subscriber", "monitor"} & {*settings.role}:
            # The roles keep what failed in their queues, and try it again from there.
            connection = connect(
                settings.rpc_urls, settings.rpc_rate, settings.rpc_budget, attempts=1
            )
            rpc = await stack.enter_async_context(connection)
        _register_metrics(settings, runtime, rpc)
        await stack.enter_async_context(open_http(settings, runtime, listener))
        log.info(
            "started",
            version=__version__,
            program=casino.program,
            games=list(casino.games),
            roles=settings.role,
            url=listener and url_of(listener),
        )
        await _until(stop, _connect_and_run(settings, runtime, rpc, stop))
    log.info("stopped")


def _register_metrics(settings: Settings, runtime: Runtime, rpc: Rpc | None) -> None:
    ProcessCollector(registry=runtime.registry)
    runtime.registry.register(ProcessMetrics(runtime.health, rpc, runtime.casino.program))
    if "web" in settings.role:
        stored = StoreMetrics(runtime.database, runtime.casino, public_url_of(settings))
        runtime.registry.register(stored)


async def _connect_and_run(
    settings: Settings, runtime: Runtime, rpc: Rpc | None, stop: asyncio.Event
) -> None:
    if rpc:
        rpc.genesis_hash = await runtime.read("service", identity.known_cluster)
        await rpc.check_clusters()
    async with open_bus(settings, runtime) as bus:
        await _run_roles(settings, runtime, rpc, bus, stop)


async def _run_roles(
    settings: Settings,
    runtime: Runtime,
    rpc: Rpc | None,
    bus: tuple[Publisher, Consumer],
    stop: asyncio.Event,
) -> None:
    roles = settings.role
    publisher, consumer = bus
    # Intake stops first. The rest goes on until what was taken in is stored and reviewed.
    intake: list[Job] = [identity.remember_cluster(runtime, rpc), rpc.budget.watch()] if rpc else []
    rest: list[Job] = []
    drains: list[Callable[[], Awaitable[None]]] = []
    if "subscriber" in roles and rpc:
        streams = [url.get_secret_value() for url in settings.ws] or [
            *map(stream_url, settings.rpc_urls)
        ]
        intake.append(run_subscriber(runtime, rpc, streams, publisher, settings.from_slot))
    if "verifier" in roles:
        rest.append(run_verifier(runtime, consumer))
        drains.append(consumer.drain)
    if "monitor" in roles:
        rest += [run_monitor(runtime), run_rereading(runtime, rpc), run_alerts(settings, runtime)]
        drains.append(partial(catch_up, runtime))
        if settings.retention_days:
            intake.append(run_retention(runtime, settings.retention_days))
        if rpc:
            tokens = Tokens.of(runtime.casino, settings.tokens)
            intake += [watch_program(runtime, rpc), learn_mints(runtime, rpc, tokens)]
        else:
            log.warning("without --rpc, findings are not read again and upgrades are not watched")
    async with asyncio.TaskGroup() as group:
        intake_tasks, rest_tasks = ([*map(group.create_task, jobs)] for jobs in (intake, rest))
        await asyncio.sleep(0)
        runtime.health.recover("service")
        await stop.wait()
        log.info("draining")
        runtime.health.fail("service", "stopping")
        for task in intake_tasks:
            task.cancel()
        for drain in drains:
            await drain()
        for task in rest_tasks:
            task.cancel()


async def _until(stop: asyncio.Event, job: Job) -> None:
    """Run the job, and give it a limited time to end once `stop` is set."""
    task, stopping = asyncio.create_task(job), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([task, stopping], return_when=asyncio.FIRST_COMPLETED)
        if not (await asyncio.wait([task], timeout=DRAIN_SECONDS))[0]:
            log.warning("stopping before the drain ended; the rest is done at the next start")
            task.cancel()
            await asyncio.wait([task], timeout=_CLOSE_SECONDS)
        elif error := task.exception():
            cause = _first_of(error)
            if isinstance(cause, FairwatchError):
                raise cause
            if isinstance(cause, Exception) and (blamed := blame_plugin(cause)):
                raise blamed
            # Logged, not raised, so that the traceback is cleared of secrets like any other line.
            log.critical("stopping on an error in fairwatch itself", exc_info=error)
            raise InternalError
    finally:
        task.cancel()
        stopping.cancel()


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
