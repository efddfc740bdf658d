"""Memory, speed and disk of `run` over a long history of many players."""

import argparse
import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import honest_casino, live_run

PARTS = 10


def blocks_of(casino, transactions):
    while transactions > 0:
        block = casino.step()
        transactions -= len(block)
        yield block


def peak_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


async def soak(folder, rounds, players):
    casino = honest_casino(players, money=True)
    speeds = []
    async with live_run(folder, casino.chain) as run:
        print("tenth  per CPU second  resident MB")
        for part in range(1, PARTS + 1):
            began = run.cpu_seconds()
            sent = await run.feed(blocks_of(casino, 2 * rounds // PARTS))
            speeds.append(sent / (run.cpu_seconds() - began))
            print(
                f"{part:>5}{speeds[-1]:>16,.0f}{run.process.memory_info().rss / 1e6:>13.0f}",
                flush=True,
            )
        report = await run.service.report()
        peak = peak_bytes(run.process.pid)
        await run.service.terminate()
    stored = sum(count for verdicts in report["rounds"].values() for count in verdicts.values())
    with closing(sqlite3.connect(folder / "run.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    print(f"{stored:,} rounds, {len(report['findings'])} findings")
    print(f"peak memory {peak / 1e6:.0f} MB")
    print(f"last tenth at {speeds[-1] / speeds[0]:.2f} of the first tenth's speed")
    print(f"{(folder / 'run.db').stat().st_size / stored:,.0f} bytes of disk per round")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2_000_000)
    parser.add_argument("--players", type=int, default=100_000)
    with TemporaryDirectory() as folder:
        asyncio.run(soak(Path(folder), **vars(parser.parse_args())))


if __name__ == "__main__":
    main()
