"""One verifier against two on a full topic, and a verifier's own CPU against embedded `run`."""

import argparse
import asyncio
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg
from aiokafka.errors import KafkaError

from benchmarks.harness import honest_casino, live_run
from scripts.servers import Kafka, Postgres
from tests.support.fleet import PATIENCE_SECONDS, running_fleet
from tests.support.service import eventually

PIECE_TRANSACTIONS = 4000


def cpu_seconds(*pids):
    """With their children, living or not: PostgreSQL forks for each connection."""
    total = 0
    for parent in map(psutil.Process, pids):
        for process in (parent, *parent.children()):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


def in_pieces(blocks):
    pieces = [[]]
    for block in blocks:
        if block and len(pieces[-1]) >= PIECE_TRANSACTIONS:
            pieces.append([])
        pieces[-1] += block
    return pieces


async def embedded_seconds(folder, transactions, players):
    casino = honest_casino(players)
    async with live_run(folder, casino.chain) as run:
        began = run.cpu_seconds()
        await run.feed(casino.play(transactions))
        return run.cpu_seconds() - began


async def drain_seconds(folder, kafka, postgres, history, verifiers):
    """Fill the topic, then time the verifiers alone. A lock holds them until all have joined."""
    async with running_fleet(folder, kafka, postgres, history, verifiers=0) as fleet:
        subscriber = fleet.subscriber.child.pid
        began = cpu_seconds(subscriber)
        await fleet.feeder.feed(len(history))
        await eventually(fleet.front.coverage, lambda each: not each["unfetched_transactions"])
        seconds = {"subscriber": cpu_seconds(subscriber) - began}
        await asyncio.gather(fleet.subscriber.terminate(), fleet.front.terminate())
        ends = await fleet.topic.ends()
        with psycopg.connect(fleet.url) as holder:
            holder.execute("LOCK TABLE offsets")
            fleet.verifiers += [fleet.start("verifier") for _ in range(verifiers)]
            await joined(fleet, verifiers)
            parts = {
                "verifiers": [each.child.pid for each in fleet.verifiers],
                "PostgreSQL": [postgres.pid],
                "Kafka": [kafka.pid],
            }
            before = {name: cpu_seconds(*pids) for name, pids in parts.items()}
        began = time.monotonic()
        with psycopg.connect(fleet.url, autocommit=True) as spy:
            await eventually(
                lambda: spy.execute("SELECT sum(next_offset) FROM offsets").fetchone()[0],
                lambda stored: stored >= sum(ends.values()),
                PATIENCE_SECONDS,
            )
        seconds["wall"] = time.monotonic() - began
        return seconds | {name: cpu_seconds(*pids) - before[name] for name, pids in parts.items()}


async def joined(fleet, count):
    async def members():
        try:
            async with fleet.topic.admin() as admin:
                (reply,) = await admin.describe_consumer_groups([fleet.topic.group])
        except KafkaError:
            return 0
        group = reply.to_object()["groups"][0]
        return len(group["members"]) if group["state"] == "Stable" else 0

    await eventually(members, lambda found: found == count)


async def run(folder, transactions, players):
    history = in_pieces(honest_casino(players).play(transactions))
    count = sum(map(len, history))
    embedded = await embedded_seconds(folder, transactions, players)
    print(f"{count} transactions. Embedded run: {count / embedded:,.0f} a CPU second", flush=True)
    with Kafka() as kafka, Postgres() as postgres:
        for verifiers in (1, 2):
            seconds = await drain_seconds(folder, kafka, postgres, history, verifiers)
            wall, own = seconds.pop("wall"), seconds["verifiers"]
            spent = ", ".join(f"{name} {each:.1f}" for name, each in seconds.items())
            print(
                f"{verifiers} verifier(s): {count / wall:,.0f} a second; {count / own:,.0f} a CPU "
                f"second of their own, {embedded / own:.2f} times embedded. CPU seconds: {spent}",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=100_000)
    parser.add_argument("--players", type=int, default=1000)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        asyncio.run(run(Path(folder), options.transactions, options.players))


if __name__ == "__main__":
    main()
