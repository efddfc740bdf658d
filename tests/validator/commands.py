"""The `fairwatch` command, pointed at a casino on the validator."""

import json

import psutil

from tests.support.data import IDL
from tests.support.service import Process, eventually, fairwatch

RPC_RATE = ("--rpc-rate", 50)


def known_layouts(casino):
    """The flags that stand in for `init`: the program emits the sample IDL's events."""
    return "--idl", IDL, "--program", casino.program.address


def ask(command, validator, *flags):
    """Return the exit status and the JSON."""
    result = fairwatch(command, *flags, "--rpc", validator.url, *RPC_RATE, "--json")
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


class Watchdog(Process):
    def __init__(self, folder, validator, *flags, url=None):
        node = ("--rpc", url or validator.url, "--ws", validator.ws_url, *RPC_RATE)
        super().__init__(folder / "run.log", "--db", f"sqlite:///{folder}/run.db", *node, *flags)
        self._validator = validator

    def websockets(self):
        """The local address of each, which a new connection does not share."""
        remote = "127.0.0.1", self._validator.port + 1
        connections = psutil.Process(self.child.pid).net_connections()
        return [each.laddr for each in connections if each.raddr == remote]

    async def subscribed(self):
        await self.ready()
        await eventually(self.metrics, lambda each: each["fairwatch_log_streams_connected",] == 1)

    async def caught_up(self):
        """Return its report once it has audited all that is finalized now."""
        return await self.audited(self._validator.rpc.slot())

    async def round(self, round_):
        return await self.json(f"/api/v1/rounds/{round_.game}/{round_.id}")

    async def finding(self, check):
        """Wait for the check's one finding."""

        async def listed():
            return [each for each in await self.findings() if each["check"] == check]

        (finding,) = await eventually(listed)
        return finding
