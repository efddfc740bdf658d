"""How `audit` grows with its input, what a healthy stream asks of a node, and start-up."""

import asyncio
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import honest_casino, live_run, measure, measure_audit, write_history
from tests.support.service import COMMAND

SMALL, LARGE = 50_000, 500_000
STREAM_SECONDS, TRANSACTIONS_PER_SECOND = 60, 100


def growth(folder):
    results = []
    for transactions in (SMALL, LARGE):
        write_history(path := folder / "history.jsonl", transactions)
        results.append(measure_audit(path))
    (small, few), (large, many) = results
    slower = large.cpu_seconds / small.cpu_seconds
    per_round = (large.peak_bytes - small.peak_bytes) / (many - few)
    print(f"audit on {many / few:.1f} times the input: {slower:.1f} times the time")
    print(f"audit's memory per closed round: {per_round:,.0f} bytes")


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
    start_up()
    with TemporaryDirectory() as folder:
        growth(Path(folder))
        asyncio.run(requests(Path(folder)))


if __name__ == "__main__":
    main()
