"""The work of `fairwatch demo`: a simulated node, and the unmodified service pointed at it."""

import asyncio
import json
import socket
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fairwatch.cli.logs import configure_logs
from fairwatch.cli.options import BAD_INPUT
from fairwatch.cli.report import describe_finding
from fairwatch.cli.service import open_database, serve, stop_on_signals
from fairwatch.cli.terminal import Problems
from fairwatch.config import CASINOS, load_casino, load_settings
from fairwatch.config.settings import DEFAULT_LISTEN, Settings
from fairwatch.engine.casino import Casino
from fairwatch.errors import FairwatchError
from fairwatch.sim import practice
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import Archive, Chain
from fairwatch.sim.conduct import CHEATS, HONEST_WORLDS, PROVABLE_CHEATS, Behaviour, Conduct
from fairwatch.sim.node import Node
from fairwatch.sim.replay import Recording
from fairwatch.sim.wire import idl_for
from fairwatch.store.database import Database
from fairwatch.store.summary import read_summary
from fairwatch.text.wording import visible
from fairwatch.web.server import bind, url_of

# Four times the pace of the real cluster, so that there is something to see at once.
_SLOT_SECONDS = 0.05
_FAULTS = {
    20: "board_mismatch",
    60: "payout_mismatch",
    100: "crash_point_mismatch",
    160: "seed_reuse",
}
_PAYMENTS = {"mines": {kind: {"tokens": ["SOL"]} for kind in ("settle", "cancel")}}
_STATUS_SECONDS = 3
NODE_LISTEN = "127.0.0.1:8779"
# Earlier play, by few players on a slow clock, gives the charts some hours to draw.
_PAST_SLOTS, _PAST_SLOT_SECONDS, _PAST_PLAYERS = 1800, 10, 8
_LIVE_PLAYERS = 40
_OUTAGE_SLOTS = 60
_PROGRAMS_SHOWN = 5


async def run_demo(
    listen: str | None, seconds: float | None, seed: int, cheats: list[str], worlds: list[str]
) -> None:
    cheating = _named(cheats, CHEATS | PROVABLE_CHEATS, "cheat")
    oddities = _named(worlds, HONEST_WORLDS, "world")
    stop = _stop_after(seconds)
    began = time.time() - _PAST_SLOTS * _PAST_SLOT_SECONDS
    chain = Chain(seed, slot_seconds=_PAST_SLOT_SECONDS, first_time=began)
    archive = Archive(chain, keep=50_000)
    simulated = _play_the_past(archive, cheating + oddities)
    with TemporaryDirectory(prefix="fairwatch-demo-") as folder, _listen(listen) as listener:
        async with Node(archive) as node:
            # Built directly, so that no variable can point the demo at a real node or webhook.
            settings = Settings.model_validate(
                {
                    "program": chain.program,
                    "idl": _write_idl(simulated.conduct, folder),
                    "payments": _PAYMENTS if simulated.conduct.moves_money else {},
                    "rpc": [node.url],
                    "rpc_rate": 5000,
                    "signals": {"sample_rate": 40},
                    "from_slot": chain.first_slot,
                    "db": f"sqlite:///{folder}/demo.db",
                    "web": {"title": "Simulated casino"},
                    "tokens": {"staked": {"mines": "SOL", "crash": "SOL"}},
                    "log_level": "critical",
                }
            )
            configure_logs(settings)
            casino = load_casino(settings)
            print(
                "A simulated casino is playing Mines and Crash behind a Solana node on loopback.\n"
                f"It will plant {len(_FAULTS)} faults, and fairwatch is not told where.\n"
                + "".join(f"It also {each.story}.\n" for each in cheating)
                + "".join(f"Meanwhile, {each.story}.\n" for each in oddities)
                + "\n"
                f"  Dashboard  {url_of(listener)}/\n  Metrics    {url_of(listener)}/metrics\n\n"
                "Press Ctrl-C to stop.\n",
                flush=True,
            )
            with closing(open_database(settings, casino)) as database:
                async with asyncio.TaskGroup() as group:
                    play = group.create_task(_play(simulated, archive, _FAULTS))
                    narration = group.create_task(_narrate(casino, database))
                    await serve(settings, casino, stop, listener)
                    play.cancel()
                    narration.cancel()


async def serve_node(listen: str | None, seconds: float | None, seed: int) -> None:
    """The node alone, so that the user's own commands have something to read."""
    stop = _stop_after(seconds)
    simulated, archive = practice.play_march(seed, time.time())
    with _listen_as_node(listen) as listener:
        async with Node(archive, listener=listener):
            print(
                f"A simulated casino {practice.STORY}.\n"
                "A simulated Solana node serves its transactions.\n\n"
                f"  RPC  {url_of(listener)}\n\n"
                "Press Ctrl-C to stop.",
                flush=True,
            )
            async with asyncio.TaskGroup() as group:
                play = group.create_task(_play(simulated, archive, {}))
                await stop.wait()
                play.cancel()


def serve_replay(
    paths: list[Path], speed: float | None, listen: str | None, seconds: float | None
) -> None:
    """A node that holds saved transactions, and nothing else."""
    problems = Problems()
    recording = Recording(paths, problems.report)

    async def play(node: Node, speed: float) -> None:
        while not node.requests:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        await recording.play(speed)
        print("The replay is over. The node stays at its last slot.", flush=True)

    async def serve_until_stopped(listener: socket.socket) -> None:
        stop = _stop_after(seconds)
        async with Node(recording, listener=listener) as node, asyncio.TaskGroup() as group:
            node.intercept = recording.answer
            print(_replay_notice(recording, url_of(listener), speed), flush=True)
            playing = group.create_task(play(node, speed)) if speed else None
            await stop.wait()
            if playing:
                playing.cancel()

    if not speed:
        recording.reach(recording.last_slot)
    with _listen_as_node(listen) as listener:
        asyncio.run(serve_until_stopped(listener))
    if problems.count:
        raise SystemExit(BAD_INPUT)


def _replay_notice(recording: Recording, url: str, speed: float | None) -> str:
    first = recording.first_available_slot
    pace = "all at once"
    if speed:
        pace = f"over {recording.seconds / speed:,.0f} seconds from the first request"
    programs = recording.programs.most_common(_PROGRAMS_SHOWN)
    return (
        f"A node replays {recording.size:,} saved transactions, of slots {first} to "
        f"{recording.last_slot}, {pace}.\n"
        "It has no accounts or blocks, so expect warnings that the program and the slot hashes\n"
        "cannot be read. What the files lack never happened, so a round can look overdue.\n\n"
        f"  RPC  {url}\n\n"
        "The programs that most of them call:\n\n"
        + "".join(f"  {visible(program):<44}  {count:,}\n" for program, count in programs)
        + "\nTo follow it, add your casino's --description, --idl or --config to this:\n\n"
        f"  fairwatch run --rpc {url} --rpc-rate 1000 --from-slot {first} "
        f"--db sqlite:///rehearsal-{recording.genesis_hash[:8]}.db\n\n"
        "Press Ctrl-C to stop."
    )


def _listen_as_node(listen: str | None) -> socket.socket:
    return bind(load_settings(listen=listen or NODE_LISTEN).listen or NODE_LISTEN)


def _stop_after(seconds: float | None) -> asyncio.Event:
    stop = stop_on_signals()
    if seconds is not None:
        asyncio.get_running_loop().call_later(seconds, stop.set)
    return stop


def _named(names: list[str], known: dict[str, Behaviour], kind: str) -> list[Behaviour]:
    """A signal's name stands for the first behaviour that raises it."""
    by_signal = {check: each for each in reversed(known.values()) for check in each.signals}
    chosen = []
    for name in dict.fromkeys(names):
        if not (behaviour := known.get(name.replace("_", "-")) or by_signal.get(name)):
            listed = "".join(f"\n  {key:<16} {each.story}" for key, each in known.items())
            raise FairwatchError(f"There is no {kind} called {name!a}. Choose from:{listed}")
        chosen.append(behaviour)
    return chosen


def _play_the_past(archive: Archive, behaviours: list[Behaviour]) -> SimulatedCasino:
    """Its first half is plain. An outage ends within it, and anything else goes on."""
    chain = archive.chain
    casino = SimulatedCasino(chain, players=_PAST_PLAYERS)

    def play_until(age: int) -> None:
        while chain.slot - chain.first_slot < age:
            archive.add(casino.step())

    for behaviour in behaviours:
        casino.conduct = behaviour.prepared(casino.conduct)
    play_until(_PAST_SLOTS // 2)
    for behaviour in behaviours:
        casino.conduct = behaviour.applied_to(casino.conduct)
    if casino.conduct.upgraded:
        archive.deploy(b"\x7fELF the second release", chain.operator)
    speed = 2 if casino.conduct.short_slots else 1
    chain.slot_seconds /= speed
    play_until(_PAST_SLOTS // 2 + _OUTAGE_SLOTS)
    casino.conduct = replace(casino.conduct, outage=False)
    play_until(_PAST_SLOTS // 2 * (1 + speed))
    chain.slot_seconds = _SLOT_SECONDS / speed
    casino.admit(_LIVE_PLAYERS - _PAST_PLAYERS)
    return casino


def _write_idl(conduct: Conduct, folder: str) -> Path:
    usual = json.loads((CASINOS / "mycryptocasino" / "assumed.json").read_bytes())
    path = Path(folder, "idl.json")
    path.write_text(json.dumps(idl_for(conduct, usual)))
    return path


def _listen(listen: str | None) -> socket.socket:
    if listen:
        return bind(load_settings(listen=listen).listen or DEFAULT_LISTEN)
    try:
        return bind(DEFAULT_LISTEN)
    except FairwatchError:
        return bind("127.0.0.1:0")


async def _play(casino: SimulatedCasino, archive: Archive, planned: dict[int, str]) -> None:
    began = time.monotonic()
    chain = casino.chain
    faults, first_slot = dict(planned), chain.slot
    while True:
        age = chain.slot - first_slot
        for due in [each for each in faults if each <= age]:
            casino.plant(faults.pop(due))
        archive.add(casino.step())
        await asyncio.sleep(began + (age + 1) * chain.slot_seconds - time.monotonic())


async def _narrate(casino: Casino, database: Database) -> None:
    told: dict[str, bool] = {}
    status_due = time.monotonic() + 1
    while True:
        await asyncio.sleep(0.5)
        with database.read() as session:
            findings, summary = session.findings.page(limit=100), read_summary(session)
        for finding in (each.finding for each in reversed(findings)):
            if finding.id not in told:
                print(f"\n{describe_finding(finding)}\n", flush=True)
            elif finding.resolved and not told[finding.id]:
                print(f"\nResolved: {finding.check} {finding.game}\n", flush=True)
            told[finding.id] = finding.resolved
        if time.monotonic() >= status_due and (rounds := summary.rounds(casino.games)):
            status_due = time.monotonic() + _STATUS_SECONDS
            games = (
                f"{game}: " + ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
                for game, counts in rounds.items()
            )
            print(f"slot {summary.coverage.audited_slot}  {'  |  '.join(games)}", flush=True)
