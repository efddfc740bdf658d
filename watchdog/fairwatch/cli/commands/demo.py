from pathlib import Path
from typing import Annotated

from typer import Option

from fairwatch.cli import options
from fairwatch.errors import FairwatchError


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
    import asyncio

    from fairwatch.cli.demoing import run_demo, serve_node, serve_replay

    if speed is not None and not (replay and speed > 0):
        raise FairwatchError("--speed is for --replay FILE, and must be above 0.")
    if not (node_only or replay):
        asyncio.run(run_demo(listen, seconds, seed, cheat or [], world or []))
    elif cheat or world:
        flag = "--replay" if replay else "--node-only"
        raise FairwatchError(f"{flag} plays a fixed history. Leave out --cheat and --world.")
    elif replay:
        serve_replay(replay, speed, listen, seconds)
    else:
        asyncio.run(serve_node(listen, seconds, seed))
