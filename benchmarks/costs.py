"""The growth of `audit` and `report`, what a healthy stream asks of a node, and start-up."""

import argparse
import asyncio
import json
import sys
import time
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

from benchmarks.harness import (
    honest_casino,
    honest_rounds,
    live_run,
    measure,
    measure_audit,
    write_history,
)
from tests.support.data import IDL
from tests.support.service import COMMAND

SMALL = 50_000
STREAM_SECONDS, TRANSACTIONS_PER_SECOND = 60, 100


def growth(folder, rounds):
    sizes, usages = [], []
    for transactions in (SMALL, 2 * rounds):
        write_history(path := folder / "history.jsonl", transactions, money=True)
        usage, judged = measure_audit(path)
        print(f"audit of {judged:,} rounds: {_cost(usage)}", flush=True)
        sizes.append(judged)
        usages.append(usage.cpu_seconds)
    more, slower = sizes[1] / sizes[0], usages[1] / usages[0]
    print(f"audit on {more:.1f} times the input: {slower:.1f} times the time", flush=True)
    report = measure(*COMMAND, "report", path, "--idl", IDL, "--json", stderr=DEVNULL)
    print(f"report on {honest_rounds(json.loads(report.output)):,} rounds: {_cost(report)}")


def _cost(usage):
    return f"{usage.cpu_seconds:.1f} CPU seconds, {usage.peak_bytes / 1e6:.0f} MB"


async def requests(folder):
    # A player sends two transactions in about 14 slots of 0.4 seconds.
    casino = honest_casino(players=TRANSACTIONS_PER_SECOND * 28 // 10)
    async with live_run(folder, casino.chain) as run:
        run.node.requests.clear()
        began, sent = time.monotonic(), 0
        while sent < STREAM_SECONDS * TRANSACTIONS_PER_SECOND:
            block = casino.step()
            run.node.archive.add(block)
            sent += len(block)
            await asyncio.sleep(began + sent / TRANSACTIONS_PER_SECOND - time.monotonic())
        await run.service.audited(run.node.archive.slot)
        counts = run.node.requests
        print(f"RPC requests per transaction: {counts.total() / sent:.3f}  {dict(counts)}")


def start_up():
    commands = ([sys.executable, "-c", "import typer"], [*COMMAND, "--help"])
    bare, ours = (min(measure(*command).cpu_seconds for _ in range(10)) for command in commands)
    print(f"--help: {ours / bare:.2f} times a bare import of typer")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=250_000, help="in the large input")
    rounds = parser.parse_args().rounds
    start_up()
    with TemporaryDirectory() as folder:
        growth(Path(folder), rounds)
        asyncio.run(requests(Path(folder)))


if __name__ == "__main__":
    main()
