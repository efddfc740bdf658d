"""Put a process together from its roles, and run it until it is told to stop."""

import asyncio
import logging
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from typing import Any

import structlog
from prometheus_client import ProcessCollector

from fairwatch import __version__
from fairwatch.alerts import deliver_alerts
from fairwatch.alerts.messages import Composer
from fairwatch.casinos import blame_plugin
from fairwatch.config.settings import DEFAULT_LISTEN, ROLES, Settings
from fairwatch.engine.casino import Casino
from fairwatch.engine.tokens import Tokens
from fairwatch.errors import FairwatchError, InternalError
from fairwatch.rpc import Rpc, connect
from fairwatch.rpc.pacing import Budget
from fairwatch.rpc.stream import stream_url
from fairwatch.service import identity
from fairwatch.service.bus import Consumer, LocalBus, Publisher, run_verifier
from fairwatch.service.kafka.recovery import leave_topic
from fairwatch.service.monitor import catch_up, learn_mints, run_monitor, run_retention
from fairwatch.service.monitor.program_watch import watch_program
from fairwatch.service.monitor.rereading import run_rereading
from fairwatch.service.runtime import Runtime, keep_spending, resume_spending
from fairwatch.service.subscriber import run_subscriber
from fairwatch.store.database import Database
from fairwatch.web.app import create_app
from fairwatch.web.metrics import ProcessMetrics, StoreMetrics
from fairwatch.web.server import bind, serving, url_of
from fairwatch.web.site import Site

log = structlog.get_logger()
# Under Kubernetes' 30 seconds of grace. Whatever is left is done again after the next start.
DRAIN_SECONDS = 15
_CLOSE_SECONDS = 5
Routine = Coroutine[Any, Any, None]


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
            budget = Budget(settings.rpc_budget, settings.rpc_prices)
            connection = connect(
                settings.rpc_urls,
                settings.rpc_rate,
                budget,
                access=settings.node_access,
                attempts=1,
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
        tokens = Tokens.of(runtime.casino, settings.tokens)
        stored = StoreMetrics(runtime.database, runtime.casino, public_url_of(settings), tokens)
        runtime.registry.register(stored)


async def _connect_and_run(
    settings: Settings, runtime: Runtime, rpc: Rpc | None, stop: asyncio.Event
) -> None:
    if rpc:
        rpc.genesis_hash = await runtime.read("service", identity.known_cluster)
        await resume_spending(runtime, rpc.budget, _spender(settings), stop)
        await rpc.check_clusters()
    async with open_bus(settings, runtime) as bus:
        await _run_roles(settings, runtime, rpc, bus, stop)


def _spender(settings: Settings) -> str:
    """Each process has a budget of its own."""
    return "subscriber_spending" if "subscriber" in settings.role else "monitor_spending"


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
    intake: list[Routine] = []
    if rpc:
        spending = keep_spending(runtime, rpc.budget, _spender(settings))
        intake += [identity.remember_cluster(runtime, rpc), spending]
    rest: list[Routine] = []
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
        intake_tasks, rest_tasks = (
            [*map(group.create_task, routines)] for routines in (intake, rest)
        )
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


async def _until(stop: asyncio.Event, routine: Routine) -> None:
    """Run the routine, and give it a limited time to end once `stop` is set."""
    task, stopping = asyncio.create_task(routine), asyncio.create_task(stop.wait())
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


def refuse_impossible_roles(settings: Settings) -> None:
    if {*settings.role} != {*ROLES}:
        if not settings.kafka:
            raise FairwatchError(
                "Roles in separate processes reach each other through Kafka. "
                "Add --kafka HOST:PORT, or leave out --role to run them all here."
            )
        if settings.db.get_secret_value().startswith("sqlite"):
            raise FairwatchError(
                "Roles in separate processes need one database, and SQLite cannot be shared "
                "across hosts. Add --db postgresql://USER@HOST/DATABASE, or leave out --role to "
                "run them all here."
            )
    if "subscriber" in settings.role and not settings.rpc:
        raise FairwatchError("There is no RPC endpoint to follow. Give one with --rpc URL.")


@asynccontextmanager
async def open_bus(
    settings: Settings, runtime: Runtime
) -> AsyncIterator[tuple[Publisher, Consumer]]:
    """Each end of Kafka connects when it is first used, so the other roles never wait for it."""
    if not settings.kafka:
        await runtime.write("service", leave_topic)
        bus = LocalBus()
        yield bus, bus
        return

    from fairwatch.service.kafka.cluster import Cluster
    from fairwatch.service.kafka.consumer import KafkaConsumer
    from fairwatch.service.kafka.publisher import KafkaPublisher

    # The client reports an outage ten times a second. We report it ourselves.
    chatter = logging.INFO if settings.log_level == "debug" else logging.CRITICAL
    logging.getLogger("aiokafka").setLevel(chatter)
    cluster = Cluster(settings.kafka, settings.broker, runtime.casino.program)
    async with aclosing(KafkaPublisher(cluster, runtime)) as publisher:
        yield publisher, KafkaConsumer(cluster, runtime)


@asynccontextmanager
async def open_http(
    settings: Settings, runtime: Runtime, listener: socket.socket | None
) -> AsyncIterator[None]:
    web = settings.web
    async with AsyncExitStack() as stack:
        site = None
        if "web" in settings.role:
            site = Site(
                runtime.casino,
                runtime.database,
                public_url=settings.public_url,
                own_url=public_url_of(settings),
                explorer_url=settings.explorer_url,
                tokens=Tokens.of(runtime.casino, settings.tokens),
                title=web.title,
            )
            stack.callback(site.close)
        if settings.metrics_listen:
            private = stack.enter_context(bind(settings.metrics_listen, "metrics_listen"))
            app = create_app(runtime, web, site=None, metrics=True)
            await stack.enter_async_context(serving(app, private, web.max_connections))
        if listener:
            app = create_app(runtime, web, site=site, metrics=not settings.metrics_listen)
            await stack.enter_async_context(serving(app, listener, web.max_connections))
        yield


async def run_alerts(settings: Settings, runtime: Runtime) -> None:
    """Runs in every process with the monitor role, until cancelled."""
    composer = composer_for(settings, runtime.casino.program)
    await deliver_alerts(runtime, settings.webhook, settings.alerts, composer)


def composer_for(settings: Settings, program: str | None) -> Composer:
    public_url = public_url_of(settings)
    runbook_url = settings.alerts.runbook_url or f"{public_url}/runbook"
    return Composer(program, public_url, settings.explorer_url, runbook_url)


def public_url_of(settings: Settings) -> str:
    host, _, port = (settings.listen or DEFAULT_LISTEN).rpartition(":")
    if host.strip("[]") in ("", "0.0.0.0", "::"):
        host = socket.gethostname()
    return (settings.public_url or f"http://{host}:{port}").rstrip("/")
