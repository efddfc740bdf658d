"""Time each page and API call with a million rounds stored, against ten thousand.

The small store is one simulated day, audited for real. The large one adds copies of that day
before it, under other counters, hashes and signatures, so each player has a hundred times the
history too. Caches are off, and the two stores take turns, so that other load falls on both.
"""

import argparse
import asyncio
import sys
import time
from contextlib import AsyncExitStack, ExitStack, closing
from hashlib import sha256
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import aiohttp
from msgspec.structs import replace

from fairwatch.audit.findings import Finding
from fairwatch.audit.signals.scoring import Reading
from fairwatch.store.database import Database
from fairwatch.store.rounds import StoredRound
from fairwatch.store.schema import signal_evidence
from fairwatch.store.signals import save_readings
from fairwatch.store.tallies import DAY, FIVE_MINUTES
from tests.support.databases import empty_schema
from tests.web.sites import simulate, website

SMALL = 10_000
ROUNDS_PER_FINDING = 300
MOST_RATIO = 2


def build(url, days):
    """Return a round of Mines and one of Crash from the audited day."""
    with closing(Database(url)) as database:
        database.migrate()
        # Twelve players take about 12,000 slots over these rounds.
        simulate(database, int(SMALL * 2.04), players=12, slot_seconds=DAY / 12_000)
        with database.read() as session:
            keys = [each.key for each in session.rounds.page(("", ""), 2 * SMALL)]
            day = [stored for found in session.rounds.under(keys).values() for stored in found]
            finest = signal_evidence.select().where(signal_evidence.c.period == FIVE_MINUTES)
            evidence = session.connection.execute(finest).all()
        day.sort(key=lambda each: each.round.slot)
        for age in reversed(range(days)):
            copies = [earlier(each, age) for each in day] if age else day
            with database.write() as session:
                if age:
                    session.rounds.save([(None, each) for each in copies])
                    save_readings(session, earlier_readings(evidence, age))
                session.findings.report(
                    Finding(check="round_overdue", game=each.round.game, round=each.round.id)
                    for each in copies[::ROUNDS_PER_FINDING]
                )
        if not database.is_sqlite:
            with database.write() as session:
                session.connection.exec_driver_sql("ANALYZE rounds, findings, tallies, signatures")
    print(f"{len(day) * days:,} rounds stored", file=sys.stderr)
    late = [each.round for each in day[-500:] if each.round.verdict == "verified"]
    return [next(each for each in late if each.game == game) for game in ("mines", "crash")]


def earlier(stored, days):
    slots, seconds, round_ = days * 216_000, days * DAY, stored.round
    key = replace(round_.key, counter=round_.counter + days * 10**6)
    moved = replace(
        round_,
        id=key.round_id(),
        counter=key.counter,
        commitment=sha256(key.round_id().encode()).digest(),
        **{name: getattr(round_, name) - seconds for name in ("time", "close_time")},
        **{
            name: getattr(round_, name) - slots
            for name in ("slot", "start_slot", "close_slot", "deadline")
        },
    )
    events = [replace(each, signature=f"{days}{each.signature}") for each in stored.events]
    return StoredRound(moved, events, stored.context, 1)


def earlier_readings(evidence, days):
    return {
        (each.game, each.check_name, each.start_time - days * DAY): Reading(
            each.evidence_log10, each.threshold_log10, each.rounds
        )
        for each in evidence
    }


def paths(mines, crash):
    """Lists ask for no more rows than the small store has."""
    return [
        "/",
        "/rounds",
        f"/rounds/mines/{mines.id}",
        f"/rounds/crash/{crash.id}",
        f"/players/{mines.player}",
        "/findings",
        "/findings?game=mines&status=open",
        "/findings?severity=critical",
        *(f"/charts?window={window}" for window in ("1h", "1d", "7d", "all")),
        *(f"/search?q={each}" for each in (mines.signature, mines.player, crash.id)),
        f"/search?q={mines.commitment.hex()}",
        "/about",
        "/api/v1/summary",
        "/api/v1/findings?limit=25",
        "/api/v1/rounds",
        "/api/v1/rounds?game=crash",
        f"/api/v1/rounds?player={mines.player}",
        f"/api/v1/rounds/mines/{mines.id}",
        f"/api/v1/rounds/mines/{mines.id}/evidence",
        "/api/v1/export/rounds.csv?limit=1000",
        "/api/v1/export/findings.jsonl?limit=25",
        "/feed.atom",
        "/badge.svg",
    ]


async def compare(urls, wanted, repeats):
    """Print a line for each path, and return the worst ratio."""
    worst = 0
    async with AsyncExitStack() as stack:
        for module in ("site", "pages.rendering"):
            stack.enter_context(patch(f"fairwatch.web.{module}.SUMMARY_SECONDS", 0))
        unlimited = {"requests_per_second": 10**6}
        sites = [await stack.enter_async_context(website(url, web=unlimited)) for url in urls]
        client = await stack.enter_async_context(aiohttp.ClientSession(raise_for_status=True))
        # A database server works in another process, where only the wall clock sees it. Other
        # load can only add to that, so the quickest call counts.
        in_process = urls[0].startswith("sqlite")
        clock, typical = (time.process_time, median) if in_process else (time.perf_counter, min)
        print(f"{'':48}{'small ms':>10}{'large ms':>10}{'ratio':>7}")
        for path in wanted:
            seconds = [], []
            for _ in range(repeats):
                for site, taken in zip(sites, seconds, strict=True):
                    began = clock()
                    async with client.get(site.url + path, allow_redirects=False) as response:
                        await response.read()
                    taken.append(clock() - began)
            small, large = map(typical, seconds)
            worst = max(worst, large / small)
            name = path if len(path) < 48 else f"{path[:33]}…{path[-12:]}"
            print(f"{name:48}{small * 1000:10.1f}{large * 1000:10.1f}{large / small:7.2f}")
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1_000_000, help="in the large store")
    parser.add_argument("--repeats", type=int, default=21)
    parser.add_argument("--postgres", metavar="URL", help="a server to use instead of SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="fairwatch-pages-"))
        urls = [
            stack.enter_context(empty_schema(options.postgres))
            if options.postgres
            else f"sqlite:///{folder}/{size}.db"
            for size in ("small", "large")
        ]
        samples = build(urls[0], 1)
        build(urls[1], max(1, options.rounds // SMALL))
        worst = asyncio.run(compare(urls, paths(*samples), options.repeats))
    print(f"The worst ratio is {worst:.2f}; the limit is {MOST_RATIO}.")
    return worst > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
