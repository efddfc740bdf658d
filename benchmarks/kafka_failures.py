"""Put three verifiers through each failure, and compare the result with the embedded run's."""

import argparse
import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.servers import Kafka, Postgres
from tests.support.fleet import (
    FAILURES,
    Fleet,
    cheating_history,
    embedded_outcome,
    outcome,
    running_fleet,
)

PIECES = 25


def compare(failures, fleet, expected):
    found = outcome(fleet.url)
    differing = [name for name in expected if found[name] != expected[name]]
    names = ", ".join(each.__name__.replace("_", " ") for each in failures)
    verdict = f"DIFFERENT {', '.join(differing)}" if differing else "identical"
    counts = f"{len(found['rounds'])} rounds, {len(found['findings'])} findings"
    print(f"{names}: {counts}, {verdict}", flush=True)
    return not differing


async def run(folder, transactions, players, together):
    history, planted = cheating_history(transactions, PIECES, players)
    print(f"{sum(map(len, history))} transactions, {len(planted)} planted faults", flush=True)
    expected, agreed = await embedded_outcome(folder, history), []
    with Kafka() as kafka, Postgres() as postgres:
        for failures in [FAILURES] if together else [[each] for each in FAILURES]:
            async with running_fleet(folder, kafka, postgres, history) as fleet:
                for failure in failures:
                    await fleet.feeder.feed(PIECES // (2 * len(failures)))
                    await failure(fleet)
                await fleet.feeder.finish()
                agreed.append(compare(failures, fleet, expected))
                if FAILURES[-1] in failures:
                    await fleet.replay_from_zero()
                    agreed.append(compare([Fleet.replay_from_zero], fleet, expected))
    return all(agreed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=100_000)
    parser.add_argument("--players", type=int, default=1000)
    parser.add_argument("--together", action="store_true", help="one run, not one a failure")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(run(Path(folder), **vars(options))))


if __name__ == "__main__":
    main()
