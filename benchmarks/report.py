"""The time and memory of a report on a month in SQLite, against one on a day of it.

python -m benchmarks.report [--rounds N]

The store is filled directly, with events of the real size that nobody has to hash or judge.
While each report runs, this process keeps committing to the store, as the audit would.
"""

import argparse
import json
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from fairwatch.chain.events import Event
from fairwatch.engine.storage import StoredRound
from fairwatch.model.rounds import NO_CONTEXT
from fairwatch.store.database import Database
from tests.reports.support import DAY, MARCH_1
from tests.reports.worlds import money_of
from tests.signals.worlds import World
from tests.support.data import IDL
from tests.support.service import COMMAND

BATCH = 20_000


def fill(database, count):
    """Return the sum of the stakes."""
    world, staked = World(), 0
    for done in range(0, count, BATCH):
        changes = []
        for number, round_ in enumerate(world.rounds(min(BATCH, count - done)), done):
            round_.time = round_.close_time = MARCH_1 + number * 31 * DAY // count
            round_.signature, round_.money = f"{number:088}", money_of(round_)
            round_.terms = 150, 2 * 10**9, 9000
            staked += round_.money.stake
            events = [
                Event(round_.signature, slot, 0, 0, round_.time, bytes(size))
                for slot, size in ((round_.slot, 139), (round_.close_slot, 140))
            ]
            changes.append((None, StoredRound(round_, NO_CONTEXT, events, 1)))
        with database.write() as session:
            session.rounds.save(changes)
    return staked


def report(database, url, period, folder):
    """Print a row, and return the report."""
    flags = "--db", url, "--idl", IDL, "--from", period, "--to", period, "--json"
    output, began = folder / "report.json", time.monotonic()
    peak, cpu, commits = 0, 0, []
    with (
        output.open("w") as file,
        psutil.Popen([*COMMAND, "report", *map(str, flags)], stdout=file) as child,
    ):
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak, cpu = max(peak, child.memory_info().rss), sum(child.cpu_times()[:2])
            asked = time.monotonic()
            with database.write() as session:
                session.state.put("benchmark", asked)
            commits.append(1000 * (time.monotonic() - asked))
            time.sleep(0.05)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    made = json.loads(output.read_text())
    rounds = sum(each["rounds"] for each in made["days"])
    cells = f"{rounds:,}", f"{cpu:.1f}", f"{time.monotonic() - began:.1f}", f"{peak / 2**20:.0f}"
    print(
        f"| {period} | {' | '.join(cells)} | {median(commits):.0f}; {max(commits):.0f} |",
        flush=True,
    )
    return made


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1_000_000)
    count = parser.parse_args().rounds
    with (
        TemporaryDirectory() as name,
        closing(Database(url := f"sqlite:///{name}/run.db")) as store,
    ):
        store.migrate()
        staked = fill(store, count)
        print("| Period | Rounds | CPU s | Wall s | Peak MiB | Commit ms: median; slowest |")
        print("|---|---:|---:|---:|---:|---:|")
        report(store, url, "2026-03-16", Path(name))
        (money,) = report(store, url, "2026-03", Path(name))["money"]
    if (money["rounds"], money["staked"]) != (count, str(staked)):
        raise SystemExit("The month's report does not hold what was stored.")


if __name__ == "__main__":
    main()
