"""The work of `fairwatch demo`: a simulated node, and the unmodified service pointed at it."""

import asyncio
import socket
import time
from contextlib import closing
from tempfile import TemporaryDirectory

from fairwatch.audit.casino import Casino
from fairwatch.cli.logs import configure_logs
from fairwatch.cli.report import describe_finding
from fairwatch.cli.service import open_database, serve, stop_on_signals
from fairwatch.config.loading import PROFILES, load_casino, load_settings
from fairwatch.config.settings import DEFAULT_LISTEN, Settings
from fairwatch.errors import FairwatchError
from fairwatch.sim.archive import Archive
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import Chain
from fairwatch.sim.node import Node
from fairwatch.store.database import Database
from fairwatch.store.summary import read_summary
from fairwatch.web.server import bind, url_of

# Four times the pace of the real cluster, so that there is something to see at once.
_SLOT_SECONDS = 0.05
_FAULTS = {
    20: "board_mismatch",
    60: "payout_mismatch",
    100: "crash_point_mismatch",
    160: "seed_reuse",
}
_STATUS_SECONDS = 3


async def run_demo(listen: str | None, seconds: float | None, seed: int) -> None:
    stop = stop_on_signals()
    if seconds is not None:
        asyncio.get_running_loop().call_later(seconds, stop.set)
    chain = Chain(seed, slot_seconds=_SLOT_SECONDS, first_time=time.time())
    archive = Archive(chain, keep=50_000)
    with TemporaryDirectory(prefix="fairwatch-demo-") as folder, _listen(listen) as listener:
        async with Node(archive) as node:
            # Built directly, so that no variable can point the demo at a real node or webhook.
            settings = Settings.model_validate(
                {
                    "program": chain.program,
                    "idl": PROFILES / "mycryptocasino.assumed.json",
                    "rpc": [node.url],
                    "rpc_rate": 1000,
                    "from_slot": chain.slot,
                    "db": f"sqlite:///{folder}/demo.db",
                    "log_level": "critical",
                }
            )
            configure_logs(settings)
            casino = load_casino(settings)
            print(
                "A simulated casino is playing Mines and Crash behind a Solana node on loopback.\n"
                f"It will plant {len(_FAULTS)} faults, and fairwatch is not told where.\n\n"
                f"  Dashboard  {url_of(listener)}/\n  Metrics    {url_of(listener)}/metrics\n\n"
                "Press Ctrl-C to stop.\n",
                flush=True,
            )
            with closing(open_database(settings, casino)) as database:
                async with asyncio.TaskGroup() as group:
                    play = group.create_task(_play(SimulatedCasino(chain, players=40), archive))
                    narration = group.create_task(_narrate(casino, database))
                    await serve(settings, casino, stop, listener)
                    play.cancel()
                    narration.cancel()


def _listen(listen: str | None) -> socket.socket:
    if listen:
        return bind(load_settings(listen=listen).listen or DEFAULT_LISTEN)
    try:
        return bind(DEFAULT_LISTEN)
    except FairwatchError:
        return bind("127.0.0.1:0")


async def _play(casino: SimulatedCasino, archive: Archive) -> None:
    began = time.monotonic()
    chain = casino.chain
    faults = dict(_FAULTS)
    while True:
        age = chain.slot - chain.first_slot
        for due in [each for each in faults if each <= age]:
            casino.plant(faults.pop(due))
        archive.add(casino.step())
        await asyncio.sleep(began + (age + 1) * _SLOT_SECONDS - time.monotonic())


async def _narrate(casino: Casino, database: Database) -> None:
    told: set[str] = set()
    status_due = time.monotonic() + 1
    while True:
        await asyncio.sleep(0.5)
        with database.read() as session:
            findings, summary = session.findings.page(limit=100), read_summary(session)
        for finding in (each.finding for each in reversed(findings) if each.finding.id not in told):
            told.add(finding.id)
            print(f"\n{describe_finding(finding)}\n", flush=True)
        if time.monotonic() >= status_due and (rounds := summary.rounds(casino.games)):
            status_due = time.monotonic() + _STATUS_SECONDS
            games = (
                f"{game}: " + ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
                for game, counts in rounds.items()
            )
            print(f"slot {summary.coverage.audited_slot}  {'  |  '.join(games)}", flush=True)
