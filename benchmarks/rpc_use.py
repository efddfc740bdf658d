"""What fairwatch asks of a node: under a free plan's budget, and at the public endpoint's limit."""

import argparse
import asyncio
import json
import time
from collections import defaultdict, deque
from contextlib import closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import web
from sqlalchemy import text

from benchmarks.harness import honest_casino, measure
from fairwatch.rpc.pacing import MONTH_SECONDS
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import FIRST_SLOT, Archive, Chain
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.node import BULK_METHODS, INVALID_PARAMS, Node, NodeError, Trouble
from fairwatch.store.database import Database
from tests.support.data import IDL
from tests.support.ore import ORE, ROUND_SLOTS, rounds_on
from tests.support.rounds import new_chain, signature
from tests.support.service import COMMAND, Process, eventually

SLOT_SECONDS = 0.2
# A player sends two transactions in about 14 slots, and Crash adds some.
PLAYERS_FOR_FIVE_A_SECOND = 7
PUBLIC_LIMIT, PUBLIC_WINDOW_SECONDS = 10, 10
# As a third party recorded them in October 2026.
ORE_STAKES, ORE_ROUND_SECONDS = 260, 63


async def follow(folder, seconds, *, busy, budget, bulk=()):
    chain = new_chain(slot_seconds=SLOT_SECONDS)
    casino, archive = SimulatedCasino(chain, players=PLAYERS_FOR_FIVE_A_SECOND), Archive(chain)
    name = f"{'busy' if busy else 'idle'}, budget {budget or 'none'}, {'whole' if bulk else 'logs'}"
    casino.conduct = Conduct(moves_money=True)
    async with Node(archive, bulk=bulk) as node:
        flags = (
            "--idl",
            IDL,
            "--db",
            f"sqlite:///{folder}/{busy}{budget}{len(bulk)}.db",
            "--rpc",
            node.url,
        )
        limit = {"FAIRWATCH_RPC_BUDGET": str(budget)} if budget else {}
        with Process(folder / "run.log", *flags, env=limit) as service:
            await eventually(lambda: node.subscribers)
            await service.audited(archive.slot)
            began, first_slot, sent, behind = time.monotonic(), chain.slot, 0, 0
            node.requests.clear()
            for step in count():
                if time.monotonic() - began > seconds:
                    break
                block = casino.step() if busy else chain.seal()
                archive.add(block)
                sent += len(block)
                if step % 5 == 0:
                    audited = (await service.coverage())["audited_slot"]
                    behind = max(behind, archive.slot - audited)
                due = began + (chain.slot - first_slot) * SLOT_SECONDS
                await asyncio.sleep(due - time.monotonic())
            projected = (await service.metrics())["fairwatch_rpc_projected_monthly_requests",]
            unchecked = unread(f"sqlite:///{folder}/{busy}{budget}{len(bulk)}.db")
    monthly = node.requests.total() / seconds * MONTH_SECONDS
    print(
        f"{name}: {sent / seconds:.1f} transactions a second, {monthly:,.0f} requests a month "
        f"(its own projection {projected:,.0f}), at most {behind} slots behind"
        + (f", balances of {1 - unchecked / sent:.0%}" if busy else "")
    )


async def follow_ore(folder, seconds, *, stream):
    """With no setting. Whole rounds are counted, after one in which the service starts."""
    chain, counted = Chain(program=ORE), max(1, round(seconds / ORE_ROUND_SECONDS))
    past, *rounds = rounds_on(chain, counted + 3, ORE_STAKES)
    while chain.slot <= past[-1]["slot"]:
        chain.seal()
    archive, first_slot, behind = Archive(chain), chain.slot, 0
    archive.add(past)
    coming = deque(each for own in rounds for each in own)
    async with Node(archive, Trouble(dropped=not stream)) as node:
        flags = ("--profile", "ore", "--db", f"sqlite:///{folder}/ore{stream}.db")
        with Process(folder / "run.log", *flags, "--rpc", node.url) as service:
            await service.ready()
            began = time.monotonic()
            for number in range(counted + 1):
                if number == 1:
                    node.requests.clear()
                while (age := chain.slot - first_slot) < (number + 1.4) * ROUND_SLOTS:
                    due = sum(each["slot"] <= chain.slot for each in coming)
                    chain.seal()
                    archive.add([coming.popleft() for _ in range(due)])
                    if age % 5 == 0:
                        audited = (await service.coverage())["audited_slot"]
                        behind = max(behind, archive.slot - max(audited, first_slot))
                    then = began + age * ORE_ROUND_SECONDS / ROUND_SLOTS
                    await asyncio.sleep(then - time.monotonic())
            requests, report = node.requests.copy(), await service.report()
    monthly = requests.total() / (counted * ORE_ROUND_SECONDS) * MONTH_SECONDS
    print(
        f"ORE, {'live' if stream else 'silent'} stream: {monthly:,.0f} requests a month, at "
        f"most {behind} slots behind; of {counted + 1} closes, {report}; {dict(requests)}"
    )


def unread(url):
    """Transactions whose balances are still awaited. None is given up within five minutes."""
    with closing(Database(url)) as database, database.read() as session:
        return session.connection.scalar(
            text("SELECT count(*) FROM wanted WHERE sent_slot IS NULL")
        )


async def backfill(folder, command, transactions=10_000):
    """From a node whose pages of whole transactions are the short ones, of 100."""
    casino = honest_casino(100, money=True)
    archive = Archive(casino.chain)
    for block in casino.play(transactions):
        archive.add(block)

    def short_pages(method, params, truth):
        if method == BULK_METHODS[0] and params[1]["limit"] > 100:
            raise NodeError(INVALID_PARAMS)
        return truth()

    async with Node(archive, bulk=BULK_METHODS) as node:
        node.intercept = short_pages
        flags = ("--idl", IDL, "--rpc", node.url, "--from-slot", FIRST_SLOT)
        if command == "audit":
            await asyncio.to_thread(measure, *COMMAND, "audit", *flags)
        else:
            with Process(folder / "run.log", *flags, "--db", f"sqlite:///{folder}/old.db") as run:
                await run.audited(archive.slot, seconds=300)
    share = node.requests.total() / len(archive.by_signature)
    print(f"{command} of history: {share:.4f} requests a transaction, {dict(node.requests)}")


async def initialise(folder):
    casino = SimulatedCasino(new_chain(slot_seconds=SLOT_SECONDS))
    archive, played = Archive(casino.chain), []
    for block in casino.play(1500):
        archive.add(block)
        played += block
    recent, throttled = defaultdict(deque), count()

    def public_limit(method, _params, truth):
        """Limits are stated only in a refusal, which is the harder case."""
        times = recent[method]
        while times and times[0] < time.monotonic() - PUBLIC_WINDOW_SECONDS:
            times.popleft()
        if method in ("getTransaction", "getSignaturesForAddress") and len(times) >= PUBLIC_LIMIT:
            next(throttled)
            headers = {"Retry-After": "10", "x-ratelimit-method-limit": str(PUBLIC_LIMIT)}
            return web.Response(status=429, headers=headers)
        times.append(time.monotonic())
        return truth()

    async with Node(archive) as node:
        node.intercept, began = public_limit, time.monotonic()
        flags = (signature(played[-1]), "--rpc", node.url, "--out", folder / "casino", "--json")
        child = await asyncio.create_subprocess_exec(
            *COMMAND, "init", *flags, stdout=asyncio.subprocess.PIPE
        )
        outcome = json.loads((await child.communicate())[0])
    print(
        f"init at the public limit: {time.monotonic() - began:.0f} s, {outcome['transactions']} "
        f"transactions, {next(throttled)} refusals, {outcome['sample']['rounds']}"
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300)
    seconds = parser.parse_args().seconds
    with TemporaryDirectory() as name:
        runs = (
            follow(Path(name), seconds, busy=busy, budget=budget)
            for busy in (False, True)
            for budget in (None, 1_000_000)
        )
        whole = follow(Path(name), seconds, busy=True, budget=1_000_000, bulk=["blockSubscribe"])
        ore = (follow_ore(Path(name), seconds, stream=each) for each in (True, False))
        await asyncio.gather(*runs, whole, *ore, initialise(Path(name)))
        for command in ("audit", "run"):
            await backfill(Path(name), command)


if __name__ == "__main__":
    asyncio.run(main())
