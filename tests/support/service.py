"""Run the real service, in this process or as the installed command, and talk to it over HTTP."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from fairwatch.config import load_casino, load_settings
from fairwatch.roles import serve
from fairwatch.web.server import bind, url_of
from scripts.servers import free_port
from tests.support.data import IDL

COMMAND = [sys.executable, "-m", "fairwatch"]
# Only how long a failing test waits: nothing here is timed.
PATIENCE_SECONDS = 90


def fairwatch(*arguments, env=None, **options):
    """Run a command to its end."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


async def demo_until(awaited, *flags):
    """Run the demo until it has printed each text. Return those unseen, and its exit status."""
    demo = await asyncio.create_subprocess_exec(
        *COMMAND, "demo", "--listen", "127.0.0.1:0", *flags, stdout=asyncio.subprocess.PIPE
    )
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while awaited and (line := (await demo.stdout.readline()).decode()):
                awaited = {text for text in awaited if text not in line}
    finally:
        demo.terminate()
        await demo.communicate()
    return awaited, demo.returncode


async def eventually(probe, accept=bool, seconds=PATIENCE_SECONDS):
    """Return the first value of `probe`, plain or async, that is accepted."""
    deadline, value = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        with suppress(aiohttp.ClientError):
            value = probe()
            value = await value if asyncio.iscoroutine(value) else value
            if accept(value):
                return value
        await asyncio.sleep(0.05)
    raise AssertionError(f"never got there; last saw {str(value)[:3000]}")


class Client:
    def __init__(self, url):
        self.url = url

    async def request(self, path, **options):
        async with aiohttp.request("GET", self.url + path, **options) as response:
            await response.read()
            return response

    async def json(self, path):
        async with aiohttp.request("GET", self.url + path, raise_for_status=True) as response:
            return await response.json()

    async def status(self, path):
        return (await self.request(path)).status

    async def coverage(self):
        return (await self.json("/api/v1/summary"))["coverage"]

    async def findings(self):
        findings, cursor = [], ""
        while cursor is not None:
            page = await self.json(f"/api/v1/findings?limit=1000&cursor={cursor}")
            findings, cursor = findings + page["findings"], page["next"]
        return findings

    async def report(self):
        rounds = (await self.json("/api/v1/summary"))["rounds"]
        return {"rounds": rounds, "findings": await self.findings()}

    async def metrics(self):
        """Samples by name and label values, the latter in the order of the labels' names."""
        text = await (await self.request("/metrics")).text()
        return {
            (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    async def ready(self):
        await eventually(lambda: self.status("/readyz"), lambda status: status == 200)

    async def audited(self, slot, seconds=PATIENCE_SECONDS):
        """Wait until the audit has passed the slot, and return its report."""
        await eventually(self.coverage, lambda each: each["audited_slot"] >= slot, seconds)
        return await self.report()


@asynccontextmanager
async def watching(*nodes, db, config=None, **overrides):
    """The service in this event loop. Keywords are settings."""
    defaults = {"rpc": [node.url for node in nodes], "rpc_rate": 5000}
    settings = load_settings(
        config, db=db, **defaults | ({} if config else {"idl": IDL}) | overrides
    )
    stop = asyncio.Event()
    with bind("127.0.0.1:0") as listener:
        client = Client(url_of(listener))
        service = asyncio.create_task(serve(settings, load_casino(settings), stop, listener))
        try:
            yield client
        finally:
            stop.set()
            await service


class Process(Client):
    """`fairwatch run` as a child process that can be killed and started again."""

    def __init__(self, log_path, *arguments, env=None, **popen):
        port = free_port()
        super().__init__(f"http://127.0.0.1:{port}")
        self.log_path = log_path
        self.arguments = [*COMMAND, "run", "--listen", f"127.0.0.1:{port}", *map(str, arguments)]
        self.options = {"env": {**os.environ, **(env or {})}, **popen}
        self.child = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self.log_path.read_text()

    def start(self):
        with self.log_path.open("a") as log:
            self.child = subprocess.Popen(self.arguments, stdout=log, stderr=log, **self.options)

    def kill(self):
        self.child.kill()
        self.child.wait()

    async def terminate(self):
        self.child.terminate()
        return await asyncio.to_thread(self.child.wait, PATIENCE_SECONDS)
