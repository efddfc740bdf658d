"""The time from the node's notification of a false round to its webhook.

`fairwatch run` follows a simulated casino that plays in real time. The clock for a finding starts
when the node announces its transaction, and stops when a receiver has its body. Between them lie
the listing, the audit, the second reading, the outbox and their commits to disk.
"""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from itertools import cycle
from math import ceil
from pathlib import Path

from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from tests.alerts.support import Receiver
from tests.support.data import IDL
from tests.support.rounds import new_chain, signature
from tests.support.service import Process, eventually

TARGET_SECONDS = 1
# A simulated player's two transactions take about 14 slots.
PLAYERS_PER_TRANSACTION_A_SECOND = 2.75
FAULTS = ("board_mismatch", "payout_mismatch", "commitment_mismatch", "multiplier_mismatch")
WARM_UP_SLOTS = 25
# Longer than any simulated round.
COOL_DOWN_SLOTS = 30


async def play(archive, casino, findings, slots_apart):
    """Return when each transaction was announced."""
    announced, faults, began = {}, cycle(FAULTS), time.monotonic()
    planting = range(WARM_UP_SLOTS, WARM_UP_SLOTS + findings * slots_apart, slots_apart)
    for slot in range(planting.stop + COOL_DOWN_SLOTS):
        if slot in planting:
            casino.plant(next(faults))
        block = casino.step()
        await asyncio.sleep(began + slot * casino.chain.slot_seconds - time.monotonic())
        announced.update(dict.fromkeys(map(signature, block), time.time()))
        archive.add(block)
    return announced


def received(receiver):
    """When each finding's transaction was first heard of."""
    return {
        finding["signature"]: request.at
        for request in reversed(receiver.requests)
        for finding in request.json["findings"]
        if finding["check"] in FAULTS
    }


async def measure(folder, options):
    chain = new_chain()
    casino = SimulatedCasino(chain, players=round(options.rate * PLAYERS_PER_TRANSACTION_A_SECOND))
    async with Node(Archive(chain)) as node, Receiver() as receiver:
        flags = ("--idl", IDL, "--db", f"sqlite:///{folder}/run.db", "--webhook", receiver.url)
        rpc = ("--rpc", node.url, *(("--rpc-rate", options.rpc_rate) if options.rpc_rate else ()))
        with Process(folder / "run.log", *flags, *rpc) as service:
            await service.ready()
            await eventually(lambda: node.subscribers)
            announced = await play(node.archive, casino, options.findings, options.slots_apart)
            heard = await eventually(
                lambda: received(receiver), lambda each: len(each) == options.findings
            )
    rate = len(announced) / (max(announced.values()) - min(announced.values()))
    return sorted(at - announced[each] for each, at in heard.items()), rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=100, help="transactions a second")
    parser.add_argument(
        "--rpc-rate", type=float, help="requests a second; by default, fairwatch's own"
    )
    parser.add_argument("--findings", type=int, default=50, help="more than 100 are a flood")
    parser.add_argument("--slots-apart", type=int, default=4, help="between two findings")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        delays, rate = asyncio.run(measure(Path(folder), options))
    p50, p90, p99 = (delays[ceil(share * len(delays)) - 1] for share in (0.5, 0.9, 0.99))
    print(
        f"{len(delays)} findings at {rate:.0f} transactions a second, "
        f"--rpc-rate {options.rpc_rate or 'unset'}, load average {os.getloadavg()[0]:.1f}\n"
        f"p50 {p50:.2f} s, p90 {p90:.2f} s, p99 {p99:.2f} s, slowest {delays[-1]:.2f} s "
        f"(target: p99 under {TARGET_SECONDS} s)"
    )
    return int(p99 >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
