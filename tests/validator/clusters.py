"""The same small history on the validator and on the simulated node, and plain ways to ask."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp

from fairwatch.sim.chain import Archive, Chain
from fairwatch.sim.wire import CrashPrepared
from validator.instructions import Action, Quirk, Request


class Sent(NamedTuple):
    signature: str
    slot: int


class History(NamedTuple):
    """In the order in which they landed. `pruned` and all before it are gone from the node."""

    pruned: Sent
    legacy: Sent
    failed: Sent
    versioned: Sent


@dataclass
class Cluster:
    url: str
    ws_url: str
    program: str
    history: History
    send: Callable[[], Awaitable[Sent]]
    """Land one more transaction."""
    streams_blocks: bool = False

    async def post(self, body):
        async with aiohttp.request("POST", self.url, json=body, raise_for_status=True) as response:
            return await response.json()

    async def result(self, method, *params):
        reply = await self.post(request(method, *params))
        assert reply.keys() == {"jsonrpc", "id", "result"}, reply
        return reply["result"]

    async def error(self, method, *params):
        reply = await self.post(request(method, *params))
        assert reply.keys() == {"jsonrpc", "id", "error"}, reply
        return reply["error"]

    async def listed(self, **options):
        entries = await self.result("getSignaturesForAddress", self.program, options)
        return [Sent(each["signature"], each["slot"]) for each in entries]


def request(method, *params, number=7):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def write_history(sender):
    pruned = sender.send()
    sender.prune()
    return History(pruned, sender.send(), sender.send(failed=True), sender.send(versioned=True))


class RealSender:
    def __init__(self, validator, casino):
        self.prune = validator.prune
        self._casino = casino
        self._players = casino.new_players(8)

    def send(self, *, failed=False, versioned=False):
        call = Request(Action.CRASH_PREPARE, quirks=Quirk.FAIL if failed else Quirk.NONE)
        landed = self._casino.act(self._players.pop(), call, versioned=versioned)
        self._casino.rpc.pass_slot(landed.slot)
        return Sent(landed.signature, landed.slot)


class SimulatedSender:
    def __init__(self):
        self.archive = Archive(Chain())

    def prune(self):
        self.archive.prune(self.archive.slot)

    def send(self, *, failed=False, versioned=False):
        chain = self.archive.chain
        transaction = chain.send(CrashPrepared(1, bytes(32)), failed=failed)
        if versioned:
            transaction["version"] = 0
        self.archive.add(chain.seal(2))
        return Sent(transaction["transaction"]["signatures"][0], transaction["slot"])
