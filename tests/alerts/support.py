"""Receivers on loopback, and alert delivery on a database with no node behind it."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from email import message_from_bytes, policy

from aiohttp import web
from aiosmtpd.controller import Controller

from fairwatch.config import load_settings
from fairwatch.model.findings import Facts, Finding, typed
from fairwatch.roles import run_alerts
from fairwatch.service.runtime import Runtime
from fairwatch.store.progress import Checkpoint, MonitorProgress
from tests.support import data
from tests.support.service import eventually, free_port

TIP = 1_000_000


@dataclass
class Request:
    at: float
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Records every request. `reply` may be set to a function that returns another response."""

    def __init__(self, port=0):
        self.port = port
        self.requests = []
        self.reply = None

    async def __aenter__(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}/hook"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def messages(self):
        """The accepted ones."""
        return [each.json for each in self.requests if each.status == 200]

    def rounds(self, status="firing"):
        told = (each for each in self.messages if each["status"] == status)
        return [finding["round"] for each in told for finding in each["findings"]]

    async def got(self, count):
        return await eventually(lambda: self.messages, lambda each: len(each) >= count)

    async def _serve(self, request):
        body = await request.read()
        seen = Request(time.time(), request.path, dict(request.headers), body, 0)
        self.requests.append(seen)
        response = self.reply(seen) if self.reply else None
        response = await response if asyncio.iscoroutine(response) else response
        response = web.Response(text="ok") if response is None else response
        seen.status = response.status
        return response


def refuse(status, **options):
    return lambda _request: web.Response(status=status, **options)


class Mailbox:
    def __init__(self):
        self.port = free_port()
        self.url = f"mailto://127.0.0.1:{self.port}?from=watch@example.org&to=oncall@example.org"
        self.mails = []

    @contextmanager
    def open(self):
        server = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=60)
        server.start()
        try:
            yield self
        finally:
            server.stop()

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


def finding(number, check="round_overdue", expected=None, observed=None, detail=None, **fields):
    defaults = {"game": "crash", "round": str(number), "signature": f"sig{number}", "slot": TIP}
    facts = Facts(*(typed(each, check) for each in (expected, observed, detail)))
    return Finding(check=check, facts=facts, **defaults | fields)


def report(database, *findings, reread=None):
    with database.write() as session:
        session.findings.report(findings)
        for each in findings if reread else ():
            session.findings.set_reread(each.id, reread)


def withdraw(database, *findings):
    with database.write() as session:
        session.findings.withdraw(each.id for each in findings)


def stand_at(database, audited=TIP, chain=TIP):
    with database.write() as session:
        session.coverage.save_checkpoint(Checkpoint(0, chain, chain, True, chain, time.time()))
        session.coverage.advance({0: audited}, 1)
        session.coverage.save_monitor_progress(MonitorProgress(audited, audited))


def rows(database, table):
    with database.read() as session:
        return session.connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()


def samples(runtime, name):
    families = runtime.registry.collect()
    return {
        tuple(each.labels.values()): each.value
        for family in families
        for each in family.samples
        if each.name == name
    }


@asynccontextmanager
async def alerting(database, *webhooks, **alerts):
    """Keywords are keys of the `[alerts]` table."""
    settings = load_settings(
        webhook=[*webhooks], alerts=alerts, public_url="https://audit.example/watch/"
    )
    runtime = Runtime(data.casino(), database)
    task = asyncio.create_task(run_alerts(settings, runtime))
    try:
        await eventually(lambda: task.done() or "alerts" in runtime.health.progress_at)
        yield runtime
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
