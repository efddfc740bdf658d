"""The roles as separate processes on private servers, and the failures that they must survive."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, closing
from functools import partial
from hashlib import sha256

import psycopg
from sqlalchemy import select

from fairwatch.sim.casino import CRASH_FAULTS, MINES_FAULTS, SimulatedCasino
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from fairwatch.store.database import Database
from fairwatch.store.schema import rounds
from tests.support import data
from tests.support.buses import Topic
from tests.support.databases import empty_schema
from tests.support.rounds import new_chain
from tests.support.service import Process, eventually
from tests.support.stored import stored_report

# Which slot hashes get recorded depends on timing, so the node here serves none.
FAULTS = [each for each in (*MINES_FAULTS, *CRASH_FAULTS) if each != "slot_hash_mismatch"]
PATIENCE_SECONDS = 600


def cheating_history(transactions, pieces, players):
    """Return the history in pieces of whole blocks, and the faults that are planted in it."""
    casino = SimulatedCasino(new_chain(), players=players)
    history, size = [[]], transactions // pieces
    for block in casino.play(transactions):
        if not history[-1] and block and len(history) <= pieces:
            for fault in FAULTS[(len(history) - 1) % 2 :: 2]:
                casino.plant(fault)
        history[-1] += block
        if len(history[-1]) >= size:
            history.append([])
    return [piece for piece in history if piece], casino.planted


def outcome(url):
    """All that two audits of one history must agree on: totals, findings, and every round."""
    with closing(Database(url)) as database:
        report = stored_report(database, data.casino())
        with database.read() as session:
            rows = session.connection.execute(select(rounds.c.summary, rounds.c.events))
            digests = {sha256(summary + events).digest() for summary, events in rows}
    by_the_clock = dict.fromkeys(("raised_at", "ended_at", "reread"))
    findings = {each["id"]: each | by_the_clock for each in report["findings"]}
    return {"totals": report["rounds"], "findings": findings, "rounds": digests}


class Feeder:
    """Finalizes a history on a node, a piece at a time."""

    def __init__(self, node, history, web):
        self.node = node
        self.left = [*history]
        self.web = web

    def announce(self):
        if self.left:
            self.node.archive.add(self.left.pop(0))

    async def feed(self, pieces):
        """Each piece waits for the subscriber, so that its notifications do not pile up."""
        for _ in self.left[:pieces]:
            self.announce()
            await self._reach("chain_slot")

    async def finish(self):
        await self.feed(len(self.left))
        await self.catch_up()

    async def catch_up(self):
        await self._reach("audited_slot")

    async def _reach(self, name):
        slot = self.node.archive.slot
        await eventually(self.web.coverage, lambda each: each[name] >= slot, PATIENCE_SECONDS)


def empty_node():
    return Node(Archive(new_chain(), slot_hashes=False))


def following(node):
    return "--rpc", node.url, "--rpc-rate", 5000


async def embedded_outcome(folder, history):
    url = f"sqlite:///{folder}/embedded.db"
    async with empty_node() as node:
        flags = ("--idl", data.IDL, "--db", url, *following(node))
        with Process(folder / "embedded.log", *flags) as service:
            await service.ready()
            await Feeder(node, history, service).finish()
    return outcome(url)


async def readiness(service):
    return await (await service.request("/readyz")).text()


class Fleet:
    def __init__(self, folder, kafka, postgres, url, processes):
        self.folder = folder
        self.kafka = kafka
        self.postgres = postgres
        self.url = url
        self.topic = Topic(kafka.address, partitions=12)
        self.verifiers = []
        self.feeder = self.subscriber = self.front = None
        self._processes = processes
        self._started = 0

    def start(self, *roles, flags=()):
        self._started += 1
        name = f"{roles[0]}-{self._started}"
        flags = (*flags, "--idl", data.IDL, "--db", f"{self.url}&application_name={name}")
        flags += tuple(part for role in roles for part in ("--role", role))
        log = self.folder / f"{self.topic.name}-{name}.log"
        process = Process(log, *flags, env=self.topic.variables())
        process.name = name
        return self._processes.enter_context(process)

    async def add_verifiers(self, count):
        self.verifiers += [self.start("verifier") for _ in range(count)]
        await self.balanced()

    async def balanced(self):
        async def shares():
            metrics = [await each.metrics() for each in self.verifiers]
            return [each.get(("fairwatch_kafka_assigned_partitions",), 0) for each in metrics]

        await eventually(shares, lambda each: all(each) and sum(each) == self.topic.partitions)

    async def kill_a_verifier_mid_batch(self):
        """It dies with a batch's rounds written and not committed, and another takes its place."""
        victim = self.verifiers.pop(0)
        waiting = (
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE application_name = %s AND wait_event_type = 'Lock' "
            "AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'signatures'::regclass)"
        )
        with psycopg.connect(self.url) as holder, psycopg.connect(self.url, autocommit=True) as spy:
            # Each batch with events comes to this table after it has written their rounds.
            holder.execute("LOCK TABLE signatures IN EXCLUSIVE MODE")
            self.feeder.announce()
            await eventually(lambda: spy.execute(waiting, [victim.name]).fetchone()[0])
            victim.kill()
        await self.feeder.feed(1)
        await self.add_verifiers(1)

    async def add_a_verifier(self):
        """Pieces arrive from the moment at which it is about to join."""
        self.verifiers.append(self.start("verifier"))
        await eventually(lambda: "started" in self.verifiers[-1].log)
        await self.feeder.feed(3)
        await self.balanced()

    async def restart_the_broker(self):
        await self._restart(self.kafka, "broker")

    async def restart_postgresql(self):
        await self._restart(self.postgres, "database")

    async def replay_from_zero(self):
        count = len(self.verifiers)
        assert await asyncio.gather(*(each.terminate() for each in self.verifiers)) == [0] * count
        self.verifiers = []
        ends = await self.topic.ends()
        await self.topic.commit(dict.fromkeys(ends, 0))
        events = sum(each.key is not None for each in await self.topic.read())
        await self.add_verifiers(count)

        async def replayed():
            metrics = [await each.metrics() for each in self.verifiers]
            return sum(each["fairwatch_verifier_events_total",] for each in metrics)

        await eventually(replayed, lambda seen: seen >= events > 0, PATIENCE_SECONDS)
        await eventually(self.topic.committed, lambda at: all(at[n] >= ends[n] for n in ends))

    async def _restart(self, server, part):
        """Crash it with messages in flight, and bring it back once the roles have told of that."""
        await self.feeder.feed(1)
        await asyncio.to_thread(server.stop)
        self.feeder.announce()

        # An idle verifier keeps in touch with the broker, but not with the database.
        for process in (self.subscriber, *(self.verifiers if server is self.kafka else ())):
            await eventually(partial(readiness, process), lambda text: part in text)
        await asyncio.to_thread(server.start)
        for process in (self.subscriber, *self.verifiers):
            await process.ready()


FAILURES = [
    Fleet.kill_a_verifier_mid_batch,
    Fleet.add_a_verifier,
    Fleet.restart_the_broker,
    Fleet.restart_postgresql,
]


@asynccontextmanager
async def running_fleet(folder, kafka, postgres, history, verifiers=3):
    """Everything starts at once, on an empty database and with no topic."""
    async with empty_node() as node:
        with empty_schema(postgres.address) as url, ExitStack() as processes:
            fleet = Fleet(folder, kafka, postgres, url, processes)
            fleet.subscriber = fleet.start("subscriber", flags=following(node))
            fleet.front = fleet.start("monitor", "web")
            fleet.feeder = Feeder(node, history, fleet.front)
            if verifiers:
                await fleet.add_verifiers(verifiers)
            await fleet.subscriber.ready()
            await fleet.front.ready()
            yield fleet
            everyone = (fleet.subscriber, fleet.front, *fleet.verifiers)
            assert [each.log for each in everyone if "Traceback" in each.log] == []
            assert not any(each.child.poll() for each in everyone)
