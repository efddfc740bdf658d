"""Play a seeded history through a bad node while the service is killed again and again."""

import asyncio
from random import Random

from fairwatch.sim.casino import CRASH_FAULTS, MINES_FAULTS, SimulatedCasino
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node, Trouble
from tests.support.data import IDL, audit
from tests.support.rounds import new_chain
from tests.support.service import Process, eventually

TROUBLE = Trouble(
    dropped=0.1,
    repeated=0.1,
    phantom=0.02,
    socket_hang_up=0.0002,
    throttled=0.02,
    null=0.05,
    http_hang_up=0.002,
    lagging=0.05,
)
# An offline audit has no record of slot hashes, so it cannot find that one.
FAULTS = [each for each in MINES_FAULTS + CRASH_FAULTS if each != "slot_hash_mismatch"]


async def run_chaos(folder, db, *, transactions, kills, seed=1, per_second=500, patience=90):
    """Return the service's report, and the offline audit's."""
    random = Random(seed)
    casino = SimulatedCasino(new_chain(seed), players=max(20, transactions // 500))
    archive, played = Archive(casino.chain), []
    kill_at = sorted(random.sample(range(transactions), kills), reverse=True)
    plant_at = sorted(random.sample(range(transactions // 2), 2 * len(FAULTS)), reverse=True)
    async with Node(archive, TROUBLE) as node:
        flags = (
            "--idl",
            IDL,
            "--db",
            db,
            "--rpc",
            node.url,
            "--rpc-rate",
            5000,
            "--from-slot",
            FIRST_SLOT,
        )
        with Process(folder / "chaos.log", *flags) as service:
            await service.ready()
            for block in casino.play(transactions):
                played += block
                archive.add(block)
                while plant_at and plant_at[-1] <= len(played):
                    casino.plant(FAULTS[len(plant_at) % len(FAULTS)])
                    plant_at.pop()
                if kill_at and kill_at[-1] <= len(played):
                    kill_at.pop()
                    # A kill is worth most while the service is at work, not while Python starts.
                    await eventually(lambda: node.subscribers)
                    await asyncio.sleep(random.random())
                    service.kill()
                    service.start()
                await asyncio.sleep(len(block) / per_second)
            await service.audited(archive.slot, patience)
            await eventually(
                service.coverage, lambda each: not each["unfetched_transactions"], patience
            )
            archive.add(casino.chain.seal())
            return await service.audited(archive.slot, patience), audit(played)


def essentials(report):
    kept = ("id", "check", "round", "signature", "slot", "expected", "observed")
    return report["rounds"], sorted(
        [str(each[name]) for name in kept] for each in report["findings"]
    )
