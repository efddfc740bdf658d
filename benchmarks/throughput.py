"""Transactions per CPU second: fairwatch beside a bare loop and the decoders that it replaces."""

import argparse
import asyncio
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import honest_casino, live_run, measure, measure_audit, write_history
from tests.support.data import IDL, ROOT

PEERS = Path(__file__).parent / "peers"
INSTALLED = ROOT / ".cache" / "peers"
# Of the runs on the file, the quickest is the least disturbed.
TRIES = 3
OFFICIAL, BARE = "official Anchor client", "bare Python loop"


def install_peers():
    if not (INSTALLED / "node_modules" / "@anchor-lang" / "core").exists():
        subprocess.run(
            ["npm", "install", "--silent", "--prefix", INSTALLED, "@anchor-lang/core@1.2.0"],
            check=True,
        )
    if not (INSTALLED / "anchorpy" / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", INSTALLED / "anchorpy"], check=True)
        subprocess.run(
            [INSTALLED / "anchorpy/bin/pip", "install", "--quiet", "anchorpy==0.21.0"], check=True
        )
        (INSTALLED / "anchorpy" / "installed").touch()


def peer_seconds(path, transactions):
    """A peer's start-up is left out of its time. fairwatch's `audit` pays for its own."""
    environment = {**os.environ, "NODE_PATH": str(INSTALLED / "node_modules")}
    commands = {
        BARE: (sys.executable, PEERS / "bare_loop.py"),
        OFFICIAL: ("node", PEERS / "official.cjs"),
        "anchorpy": (INSTALLED / "anchorpy/bin/python", PEERS / "with_anchorpy.py"),
    }
    for name, command in commands.items():
        outputs = [
            measure(*command, IDL, path, env=environment).output.split() for _ in range(TRIES)
        ]
        assert all(int(events) == transactions for events, _ in outputs), f"{name} missed events"
        yield name, min(float(seconds) for _, seconds in outputs)


async def run_seconds(folder, transactions, players):
    casino = honest_casino(players)
    async with live_run(folder, casino.chain) as run:
        began = run.cpu_seconds()
        await run.feed(casino.play(transactions))
        return run.cpu_seconds() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=100_000)
    parser.add_argument("--players", type=int, default=1000)
    options = parser.parse_args()
    install_peers()
    with TemporaryDirectory() as name:
        path = Path(name) / "history.jsonl"
        count = write_history(path, options.transactions, options.players)
        seconds = dict(peer_seconds(path, count))
        seconds["fairwatch audit"] = min(
            measure_audit(path, "--jobs", 1)[0].cpu_seconds for _ in range(TRIES)
        )
        seconds["fairwatch run"] = asyncio.run(
            run_seconds(path.parent, options.transactions, options.players)
        )
    print(f"{count:,} transactions of {options.players:,} players")
    print(f"{'':24}{'per CPU second':>16}{'of official':>13}{'of bare':>9}")
    for name, spent in seconds.items():
        ratios = f"{seconds[OFFICIAL] / spent:>13.2f}{seconds[BARE] / spent:>9.2f}"
        print(f"{name:24}{count / spent:>16,.0f}{ratios}")


if __name__ == "__main__":
    main()
