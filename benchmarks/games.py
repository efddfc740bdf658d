"""What Gamba costs and a description cost beside Mines, and an account reopened for every game."""

import argparse
import asyncio
import json
from contextlib import closing
from itertools import islice
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

import msgspec

from benchmarks.harness import honest_casino, live_run, measure
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.offline import OfflineAudit
from fairwatch.model.sheet import BriefSheet
from fairwatch.store.database import Database
from tests.support.data import IDL, PROGRAM, parsed
from tests.support.data import casino as test_casino
from tests.support.one_shot import gamba_game
from tests.support.rounds import digest, landed, mines_round, new_chain
from tests.support.service import COMMAND
from tests.support.stored import store

FLAGS = {"mines": ("--idl", IDL), "gamba": ("--profile", "gamba", "--program", PROGRAM)}
BLOCK_TRANSACTIONS = 140
# A coin, a die and a short Plinko board, each of which returns its stake on average.
BETS = ((20_000, 0), (*[25_000] * 40, *[0] * 60), (50_000, 20_000, *[5_000] * 6, 0, 0))


def gamba_blocks(chain, transactions, players):
    random, nonces = Random(1), [0] * players
    for _ in range(transactions // BLOCK_TRANSACTIONS):
        for _ in range(BLOCK_TRANSACTIONS):
            player = random.randrange(players)
            chain.send(gamba_game(nonces[player], digest(player), bet=random.choice(BETS)))
            nonces[player] += 1
        yield chain.seal()


def history(game, transactions, players):
    if game == "gamba":
        return (chain := new_chain()), gamba_blocks(chain, transactions, players)
    casino = honest_casino(players)
    return casino.chain, casino.play(transactions)


def audit_speed(folder, game, transactions, players):
    path = folder / f"{game}{players}.jsonl"
    if not path.exists():
        blocks = history(game, transactions, players)[1]
        path.write_bytes(b"".join(map(msgspec.json.Encoder().encode_lines, blocks)))
    usage = measure(*COMMAND, "audit", path, *FLAGS[game], "--json")
    assert json.loads(usage.output)["rounds"][game]["verified"] > transactions / 3
    return path.read_bytes().count(b"\n") / usage.cpu_seconds


async def run_speed(game, transactions, players):
    chain, blocks = history(game, transactions, players)
    with TemporaryDirectory() as folder:
        async with live_run(Path(folder), chain, FLAGS[game]) as run:
            began = run.cpu_seconds()
            sent = await run.feed(blocks)
            return sent / (run.cpu_seconds() - began)


def described_cost(transactions, passes):
    """Mines as a description against Mines built in: in judging, and from transaction to report."""
    blocks = history("mines", transactions, 1000)[1]
    read = [parsed(msgspec.to_builtins(each)) for block in blocks for each in block]
    described = load_casino(load_settings(description=str(Path(__file__).with_name("mines.toml"))))
    seconds = {}
    for audited in (test_casino(), described) * passes:
        began, offline = process_time(), OfflineAudit(audited)
        for each in read:
            offline.add(audited.reader.transaction(each))
        offline.close()
        whole = process_time() - began
        rounds = [e for e in offline.stored_rounds() if e.round.game.endswith("mines")]
        rounds = [e for e in rounds if e.round.verdict == "verified"]
        assert len(rounds) > transactions / 3
        bound = [(e.round.key, audited.rebind(e.round.key, e.events)) for e in rounds]
        began = process_time()
        for key, events in bound:
            audited.judge(key, events, new_sheet=BriefSheet)
        seconds.setdefault(audited, []).append((process_time() - began, whole))
    built_in, as_described = ([*map(min, zip(*each, strict=True))] for each in seconds.values())
    return [one / other for one, other in zip(as_described, built_in, strict=True)]


def reopening(folder, games=2200, measured=200):
    """The cost of the games after the first 2,000, against that of the first ones."""
    rounds = (mines_round(seed=digest(number)) for number in range(games))
    transactions, seconds = iter(landed(*(each for events in rounds for each in events))), []
    with closing(Database(f"sqlite:///{folder}/reopening.db")) as database:
        database.migrate()
        for count, batch in ((measured, 1), (games - 2 * measured, 100), (measured, 1)):
            began = process_time()
            store(database, [*islice(transactions, 2 * count)], batch_size=batch)
            seconds.append(process_time() - began)
    return seconds[-1] / seconds[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=60_000)
    parser.add_argument("--passes", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        speeds = {
            "audit": lambda *workload: audit_speed(Path(name), *workload),
            "run": lambda *workload: asyncio.run(run_speed(*workload)),
        }
        for command, speed in speeds.items():
            for players in (20, 1000):
                ratios = [
                    speed("gamba", options.transactions, players)
                    / speed("mines", options.transactions, 1000)
                    for _ in range(options.passes)
                ]
                print(f"{command}: Gamba with {players} players, of Mines: {median(ratios):.2f}")
        judging, whole = described_cost(options.transactions // 4, options.passes)
        print(f"Mines described, of built in: {judging:.1f} to judge, {whole:.1f} in all")
        print(f"a reopened account after 2,000 games, of its first: {reopening(name):.2f}")


if __name__ == "__main__":
    main()
