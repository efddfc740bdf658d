"""What the benchmarks of speed and memory share."""

import asyncio
import json
import os
import subprocess
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import msgspec
import psutil

from fairwatch.chain.keys import to_base58
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import Archive
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.node import Node
from tests.support.data import IDL
from tests.support.rounds import new_chain
from tests.support.service import COMMAND, Process, eventually

# The node stays this far ahead of the audit at most, as a chain does of a service that keeps up.
LEAD_TRANSACTIONS = 8000
MOST_AT_ONCE = 1000


@dataclass
class Usage:
    output: str
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int


class Crowd(SimulatedCasino):
    """Many players, of whom a thousand at most are playing at any moment."""

    def __init__(self, chain, players):
        self._idle, self._newcomers = [], max(0, players - MOST_AT_ONCE)
        super().__init__(chain, players=min(players, MOST_AT_ONCE))

    def _run_player(self, player):
        while not self._closing:
            yield from self._play_mines(player)
            self._idle.append(player)
            yield self._random.randint(1, 4)
            if self._newcomers:
                self._newcomers -= 1
                address = to_base58(user := self._random.randbytes(32))
                player = replace(player, user=user, address=address, wallet=address)
            else:
                seat = self._random.randrange(len(self._idle))
                player, self._idle[seat] = self._idle[seat], self._idle[-1]
                self._idle.pop()


def honest_casino(players, *, money=False):
    casino = Crowd(new_chain(), players)
    casino.conduct = Conduct(moves_money=money, crash_bets=0)
    return casino


def write_history(path, transactions, players=1000, *, money=False):
    """Return how many transactions were written."""
    written = 0
    with path.open("wb") as file:
        for block in honest_casino(players, money=money).play(transactions):
            file.write(msgspec.json.Encoder().encode_lines(block))
            written += len(block)
    return written


def measure(*command, **options):
    """Run a command to its end. Its start-up and its children count."""
    began = time.monotonic()
    with subprocess.Popen(
        [*map(str, command)], stdout=subprocess.PIPE, text=True, **options
    ) as child:
        output = child.stdout.read()
        _pid, _status, usage = os.wait4(child.pid, 0)
    return Usage(
        output, usage.ru_utime + usage.ru_stime, time.monotonic() - began, usage.ru_maxrss * 1024
    )


def measure_audit(path, *flags):
    """Return the usage, and how many rounds were judged."""
    usage = measure(
        *COMMAND, "audit", path, "--idl", IDL, "--json", *flags, stderr=subprocess.DEVNULL
    )
    return usage, honest_rounds(json.loads(usage.output))


def honest_rounds(report):
    """How many there are. A finding means that the workload is not the honest one it should be."""
    assert not report["findings"], report["findings"][0]
    return sum(count for verdicts in report["rounds"].values() for count in verdicts.values())


class LiveRun:
    """`fairwatch run` on SQLite, in its own process, behind a node in this one."""

    def __init__(self, node, service):
        self.node = node
        self.service = service
        self.process = psutil.Process(service.child.pid)

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    async def feed(self, blocks):
        """Announce the blocks as fast as they are audited, and return the transactions sent."""
        archive, sent, in_flight = self.node.archive, 0, []
        for block in blocks:
            archive.add(block)
            sent += len(block)
            in_flight.append((archive.slot, sent))
            await asyncio.sleep(0)
            while len(in_flight) > 2 and sent - in_flight[0][1] > LEAD_TRANSACTIONS:
                await asyncio.sleep(0.25)
                audited = (await self.service.coverage())["audited_slot"]
                in_flight = [each for each in in_flight if each[0] > audited]
        await self.service.audited(archive.slot, seconds=600)
        return sent


@asynccontextmanager
async def live_run(folder, chain, casino_flags=("--idl", IDL)):
    async with Node(Archive(chain, keep=4 * LEAD_TRANSACTIONS)) as node:
        flags = (
            *casino_flags,
            "--db",
            f"sqlite:///{folder}/run.db",
            "--rpc",
            node.url,
            "--rpc-rate",
            100,
        )
        with Process(folder / "run.log", *flags) as service:
            await service.ready()
            await eventually(lambda: node.subscribers)
            yield LiveRun(node, service)
