"""Time each page, filter and API call with two million rounds stored, against ten thousand.

The small store is one simulated day, audited for real. The large one adds copies of that day
before it, under other counters and hashes, so each player has two hundred times the history too.
The copies keep no events, like pruned rounds. They are awkward for filters: Crash, mismatches and
voids are rare in them, and one round of each closes only on the last day.
Caches are off, and the two stores take turns, so that other load falls on both.
"""

import argparse
import asyncio
import re
import sys
import time
from contextlib import AsyncExitStack, ExitStack, closing
from itertools import combinations, cycle, islice, product
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import aiohttp
from msgspec.structs import replace

from fairwatch.engine.storage import StoredRound
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import NO_CONTEXT, RoundKey, chain_order
from fairwatch.signals.episodes import Scope
from fairwatch.signals.scoring import Reading, TrailPoint
from fairwatch.store.database import Database
from fairwatch.store.schema import metadata, signal_evidence
from fairwatch.store.signals import save_readings, save_trails
from fairwatch.store.tallies import DAY, FIVE_MINUTES
from tests.support.data import PROGRAM
from tests.support.databases import empty_schema
from tests.web.sites import simulate, website

SMALL = 10_000
ROUNDS_PER_FINDING = 300
SLOTS_A_DAY = 216_000
MIDNIGHT, LAST_DAY = 1_790_035_200, "2026-09-22"
MOST_RATIO = 2


def build(url, days):
    """Return a round of Mines and one of Crash from the audited day, and a signal's id."""
    with closing(Database(url)) as database:
        database.migrate()
        # Twelve players take about 12,000 slots over these rounds.
        pace = {"slot_seconds": DAY / 13_000, "first_time": MIDNIGHT}
        simulate(database, int(SMALL * 2.04), players=12, **pace)
        with database.write() as session:
            day = sorted(session.rounds.page(("", ""), 2 * SMALL), key=chain_order)
            finest = signal_evidence.select().where(signal_evidence.c.period == FIVE_MINUTES)
            evidence = session.connection.execute(finest).all()
            for verdict, first in (("mismatch", 1), ("void", 2)):
                for each in session.rounds.among((e.game, e.id) for e in day[first:-500:30]):
                    marked = replace(each, round=replace(each.round, verdict=verdict))
                    session.rounds.save([(each, marked)])
        mines = [each for each in day if each.game == "mines"]
        for age in reversed(range(days)):
            copies = earlier_day(day, mines, age) if age else day
            with database.write() as session:
                if age:
                    session.rounds.save([(None, StoredRound(e, NO_CONTEXT, [], 1)) for e in copies])
                    save_readings(session, earlier_readings(evidence, age))
                session.findings.report(
                    Finding(check="round_overdue", game=each.game, round=each.id)
                    for each in copies[::ROUNDS_PER_FINDING]
                )
        span = {"slot": day[0].slot - (days - 1) * SLOTS_A_DAY, "until_slot": day[-1].slot}
        signal = Finding(check="void_rate", game="mines", **span)
        with database.write() as session:
            session.findings.report([signal])
            slots = range(signal.slot, signal.until_slot, len(range(*span.values())) // 400 // days)
            trail = (TrailPoint(slot, n, None, n / 10, 5) for n, slot in enumerate(slots))
            save_trails(session.connection, ((Scope("mines", "void_rate"), e) for e in trail))
            if not database.is_sqlite:
                session.connection.exec_driver_sql(f"ANALYZE {', '.join(metadata.tables)}")
    print(f"{len(day) * days:,} rounds stored", file=sys.stderr)
    late = [each for each in day[-500:] if each.verdict == "verified"]
    return *(next(e for e in late if e.game == game) for game in ("mines", "crash")), signal.id


def earlier_day(day, mines, age):
    crash = next(each for each in day if each.game == "crash")
    models = [crash, *islice(cycle(mines), len(day) - 1)]
    copies = [earlier(each, age, number) for number, each in enumerate(models)]
    copies[100].verdict, copies[200].verdict = "mismatch", "void"
    copies[300].close_slot, copies[300].close_time = day[-1].slot, MIDNIGHT
    return copies


def earlier(round_, days, number):
    slots, seconds, counter = days * SLOTS_A_DAY, days * DAY, days * 10**6 + number
    its_id = RoundKey(round_.game, round_.player, counter).round_id()
    return replace(
        round_,
        id=its_id,
        counter=counter,
        verdict="verified",
        # In order, so that filling the store does not rewrite all of this index each day.
        commitment=(2**64 - counter).to_bytes(32, "big"),
        time=round_.time - seconds,
        close_time=round_.close_time - seconds,
        slot=round_.slot - slots,
        start_slot=round_.start_slot - slots,
        close_slot=round_.close_slot - slots,
        deadline=round_.deadline - slots,
    )


def earlier_readings(evidence, days):
    return {
        (each.game, each.check_name, each.start_time - days * DAY): Reading(
            each.evidence_log10, each.threshold_log10, each.rounds
        )
        for each in evidence
    }


def filters(player, slot):
    """Each filter of rounds alone, and with each of the others."""
    dates = [f"from={LAST_DAY}&to={LAST_DAY}", "from=2020-01-01", f"to={LAST_DAY}"]
    verdicts = [f"verdict={each}" for each in ("verified", "mismatch", "void", "open")]
    kinds = ["game=mines", "game=crash"], verdicts, [f"player={player}"], dates
    pairs = (pair for some, others in combinations(kinds, 2) for pair in product(some, others))
    return [
        *(each for kind in kinds for each in kind),
        *map("&".join, pairs),
        "&".join(each[0] for each in kinds),
        f"from_slot=0&to_slot={slot}",
    ]


def paths(mines, crash, signal):
    """Lists ask for no more rows than the small store has."""
    return [
        *(f"/rounds?{each}" for each in filters(mines.player, mines.slot)),
        f"/findings?from={LAST_DAY}&to={LAST_DAY}",
        "/findings?from=2020-01-01&game=mines",
        f"/findings?player={mines.player}&severity=critical",
        f"/findings/{signal}",
        f"/search?q={PROGRAM}",
        f"/api/v1/rounds?verdict=mismatch&from={LAST_DAY}",
        f"/api/v1/export/rounds.csv?limit=250&verdict=verified&from={LAST_DAY}",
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
        print(f"{'':68}{'small ms':>10}{'large ms':>10}{'ratio':>7}")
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
            name = re.sub("[0-9A-Za-z]{24,}", "…", path)[:67]
            print(f"{name:68}{small * 1000:10.1f}{large * 1000:10.1f}{large / small:7.2f}")
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2_000_000, help="in the large store")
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
        began = time.process_time()
        build(urls[1], max(1, options.rounds // SMALL))
        print(f"Filling took {time.process_time() - began:.0f} s of CPU.", file=sys.stderr)
        worst = asyncio.run(compare(urls, paths(*samples), options.repeats))
    print(f"The worst ratio is {worst:.2f}; the limit is {MOST_RATIO}.")
    return worst > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
