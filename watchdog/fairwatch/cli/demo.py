"""`fairwatch demo`: a simulated node, and the unmodified service pointed at it."""

import asyncio
import socket
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from fairwatch.cli import options
from fairwatch.cli.logs import configure_logs
from fairwatch.cli.options import BAD_INPUT
from fairwatch.cli.terminal import Problems, describe_finding
from fairwatch.config import load_casino, load_settings
from fairwatch.config.settings import DEFAULT_LISTEN, Settings
from fairwatch.engine.casino import Casino
from fairwatch.errors import FairwatchError
from fairwatch.roles import open_database, serve, stop_on_signals
from fairwatch.sim import practice
from fairwatch.sim.conduct import CHEATS, HONEST_WORLDS, PROVABLE_CHEATS
from fairwatch.sim.node import Node
from fairwatch.sim.replay import Recording
from fairwatch.store.database import Database
from fairwatch.store.summary import read_summary
from fairwatch.text.wording import visible
from fairwatch.web.server import bind, url_of

_FAULTS = {
    20: "board_mismatch",
    60: "payout_mismatch",
    100: "crash_point_mismatch",
    160: "seed_reuse",
}
_PAYMENTS = {"mines": {kind: {"tokens": ["SOL"]} for kind in ("settle", "cancel")}}
_STATUS_SECONDS = 3
NODE_LISTEN = "127.0.0.1:8779"
_PROGRAMS_SHOWN = 5


def demo(
    cheat: Annotated[
        list[str] | None,
        Option(
            "--cheat",
            metavar="NAME",
            help="Cheat in a way that the chain accepts: voids, abandon, false-busts, "
            "targeted-busts, timed-crash, timed-mines, padded-busts, lightly-padded, played-on, "
            "puppets, insider, private-edge, private-cap, edge-jump, low-cap, endless-timeout, "
            "whales-voided, junk-excuse, cut-logs, no-start, skipped-counter, other-names, "
            "second-program, unknown-cap, unknown-timeout, unknown-cancel, "
            "stingy-cap, emptied-vault, drained-vault, timed-by-pot, large-played-on, "
            "fresh-winners, best-voided, flooded-logs, covered-up, half-paid, overcharged, "
            "accomplice or unpaid. "
            "Repeatable.",
        ),
    ] = None,
    world: Annotated[
        list[str] | None,
        Option(
            "--world",
            metavar="NAME",
            help="Something honest that looks suspicious: habits, whale, walks-away, congestion, "
            "outage, short-slots, winners-wait, slow-winners, dust, timid, long-shots, "
            "noisy-strangers, upgrade, busy-upgrade, crash-edge, "
            "rakeback, late-rakeback, jackpots, free-bets, wrapped-bank, tokens, claims, "
            "deposits, top-ups, better-edge, rising-cap, swapped-fields, open-dust, "
            "refunded-dust, cheap-long-shots, failures, filled-logs, harmless-events, reopened or "
            "gifts. "
            "Repeatable.",
        ),
    ] = None,
    node_only: Annotated[
        bool,
        Option(
            "--node-only",
            help="Serve only a simulated node, on 127.0.0.1:8779, to practise other commands on.",
        ),
    ] = False,
    replay: Annotated[
        list[Path] | None,
        Option(
            "--replay",
            metavar="FILE",
            help="Serve only a node, which holds these saved transactions. Repeatable.",
        ),
    ] = None,
    speed: Annotated[
        float | None,
        Option(
            "--speed",
            metavar="N",
            help="Replay N times as fast as it happened, from the first request on; "
            "1 is its own time. Default: all at once.",
        ),
    ] = None,
    listen: options.Listen = None,
    seconds: Annotated[
        float | None,
        Option("--seconds", metavar="N", min=0, help="Stop after this long. Default: at Ctrl-C."),
    ] = None,
    seed: Annotated[int, Option("--seed", metavar="N", help="Picks the simulated history.")] = 1,
) -> None:
    """Watch a simulated casino, and see its faults being caught."""
    if speed is not None and not (replay and speed > 0):
        raise FairwatchError("--speed is for --replay FILE, and must be above 0.")
    if not (node_only or replay):
        asyncio.run(_run_demo(listen, seconds, seed, cheat or [], world or []))
    elif cheat or world:
        flag = "--replay" if replay else "--node-only"
        raise FairwatchError(f"{flag} plays a fixed history. Leave out --cheat and --world.")
    elif replay:
        _serve_replay(replay, speed, listen, seconds)
    else:
        asyncio.run(_serve_node(listen, seconds, seed))


async def _run_demo(
    listen: str | None, seconds: float | None, seed: int, cheats: list[str], worlds: list[str]
) -> None:
    cheating = practice.behaviours_named(cheats, CHEATS | PROVABLE_CHEATS, "cheat")
    oddities = practice.behaviours_named(worlds, HONEST_WORLDS, "world")
    stop = _stop_after(seconds)
    simulated, archive = practice.play_the_past(seed, cheating + oddities)
    chain = archive.chain
    with TemporaryDirectory(prefix="fairwatch-demo-") as folder, _listen(listen) as listener:
        async with Node(archive) as node:
            # Built directly, so that no variable can point the demo at a real node or webhook.
            settings = Settings.model_validate(
                {
                    "program": chain.program,
                    "idl": practice.write_idl(simulated.conduct, folder),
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
                + "".join(f"It also {cheat.story}.\n" for cheat in cheating)
                + "".join(f"Meanwhile, {oddity.story}.\n" for oddity in oddities)
                + "\n"
                f"  Dashboard  {url_of(listener)}/\n  Metrics    {url_of(listener)}/metrics\n\n"
                "Press Ctrl-C to stop.\n",
                flush=True,
            )
            with closing(open_database(settings, casino)) as database:
                async with asyncio.TaskGroup() as group:
                    play = group.create_task(practice.play_live(simulated, archive, _FAULTS))
                    narration = group.create_task(_narrate(casino, database))
                    await serve(settings, casino, stop, listener)
                    play.cancel()
                    narration.cancel()


async def _serve_node(listen: str | None, seconds: float | None, seed: int) -> None:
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
                play = group.create_task(practice.play_live(simulated, archive, {}))
                await stop.wait()
                play.cancel()


def _serve_replay(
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


def _listen(listen: str | None) -> socket.socket:
    if listen:
        return bind(load_settings(listen=listen).listen or DEFAULT_LISTEN)
    try:
        return bind(DEFAULT_LISTEN)
    except FairwatchError:
        return bind("127.0.0.1:0")


async def _narrate(casino: Casino, database: Database) -> None:
    told: dict[str, bool] = {}
    status_due = time.monotonic() + 1
    while True:
        await asyncio.sleep(0.5)
        with database.read() as session:
            findings, summary = session.findings.page(limit=100), read_summary(session)
        for finding in (stored.finding for stored in reversed(findings)):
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
