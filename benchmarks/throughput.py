"""Transactions per CPU second: fairwatch beside a bare loop and the decoders that it replaces."""

import argparse
import asyncio
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.harness import honest_casino, live_run, measure, measure_audit, write_history
from tests.support.data import IDL, ROOT

PEERS = Path(__file__).parent / "peers"
INSTALLED = ROOT / ".cache" / "peers"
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
        events, seconds = measure(*command, IDL, path, env=environment).output.split()
        assert int(events) == transactions, f"{name} missed events"
        yield name, float(seconds)


async def run_seconds(transactions, players, money):
    casino = honest_casino(players, money=money)
    with TemporaryDirectory() as folder:
        async with live_run(Path(folder), casino.chain) as run:
            began = run.cpu_seconds()
            await run.feed(casino.play(transactions))
            return run.cpu_seconds() - began


def one_pass(path, count, options):
    """A shared host's speed drifts, so contenders take turns and are compared within a pass."""
    seconds = dict(peer_seconds(path, count))
    seconds["fairwatch audit"] = measure_audit(path)[0].cpu_seconds
    seconds["fairwatch run"] = asyncio.run(
        run_seconds(options.transactions, options.players, options.money)
    )
    return seconds


def ratio(passes, name, peer):
    ratios = [each[peer] / each[name] for each in passes]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=100_000)
    parser.add_argument("--players", type=int, default=1000)
    parser.add_argument("--passes", type=int, default=7)
    parser.add_argument("--money", action="store_true", help="the transactions move money")
    options = parser.parse_args()
    install_peers()
    with TemporaryDirectory() as name:
        path = Path(name) / "history.jsonl"
        count = write_history(path, options.transactions, options.players, money=options.money)
        passes = [one_pass(path, count, options) for _ in range(options.passes)]
    print(f"{count:,} transactions of {options.players:,} players, median of {len(passes)} passes")
    print(f"{'':24}{'per CPU second':>16}{'of official':>22}{'of bare':>22}")
    for name in passes[0]:
        rate = count / median(each[name] for each in passes)
        ratios = f"{ratio(passes, name, OFFICIAL):>22}{ratio(passes, name, BARE):>22}"
        print(f"{name:24}{rate:>16,.0f}{ratios}")


if __name__ == "__main__":
    main()
