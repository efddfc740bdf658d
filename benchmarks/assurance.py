"""How often a cheat's true size exceeds its bound, and how tight the bound is. Runs are seeded.

python -m benchmarks.assurance [--runs N] [--worlds SECONDS]
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from statistics import median

from fairwatch.signals.bounds import assure
from fairwatch.sim.conduct import CHEATS, PROVABLE_CHEATS
from tests.adversary.scenes import Scene
from tests.reports.support import MARCH_1, of_files, timed
from tests.reports.worlds import Ledger, bounds_of
from tests.signals.worlds import World
from tests.support.worlds import draw_world

LOOKS, ROUNDS_PER_LOOK = 10, 200
HONEST_GAMES = 10_000
WORLD_GAMES, FAIR_RETURN, RETURNS = 400, 0.985, ("mines", "return_shortfall")
# The books add up all games and tokens, and the bound on returns is for Mines in one token.
MINES_CHEATS = [
    name for name in CHEATS | PROVABLE_CHEATS if name not in ("timed-crash", "timed-by-pot")
]


def choose_draws(world, rounds, size):
    for each in rounds:
        if each.play.draw >= 0.5 and world.random.random() < size:
            each.play.draw -= 0.5


def withhold_wins(world, rounds, size):
    for each in rounds:
        if each.play.payout and world.random.random() < size:
            each.play.payout = 0.0


# The world, what is then done to its rounds, and the true size for each check.
SCENES = [
    ({"false_busts": 0.02, "voids": 0.02}, None, {"loss_rate": 0.02, "void_rate": 0.02}),
    ({"false_busts": 0.15}, None, {"loss_rate": 0.15}),
    ({"crash_share": 1}, choose_draws, {"result_bias": 0.2}),
    ({}, withhold_wins, {"return_shortfall": 0.3}),
]


def lowest_bounds(seed, options, tamper, sizes):
    """Return each check's lowest bound over all the looks, and its last."""
    world, ledger, seen = World(seed=seed, **options), Ledger(), {check: [] for check in sizes}
    for _ in range(LOOKS):
        rounds = world.rounds(ROUNDS_PER_LOOK)
        if tamper:
            tamper(world, rounds, *sizes.values())
        for each in assure({"": ledger.add(rounds).observed()}, ()):
            if each.check in sizes:
                seen[each.check].append(each.at_most)
    return {check: (min(bounds), bounds[-1]) for check, bounds in seen.items()}


def in_world(seed):
    """Return the share of their due that real players lost, and the report on those games."""
    world = draw_world(seed, strangers=seed % 2 == 1, cheats=MINES_CHEATS)
    before, after = (replace(each, crash_bets=0, tokens=1) for each in (world.before, world.after))
    scene = Scene(world._replace(before=before, after=after), seed)
    books = scene.after(WORLD_GAMES).books
    # The plain games fall on the day before.
    times = (MARCH_1 - (at < scene.plain_transactions) for at in range(len(scene.transactions)))
    report = of_files(timed(scene.transactions, times), scene.casino, "2026-03")
    return world.names, books.taken / (books.staked * FAIR_RETURN or 1), report


def count_worlds(seconds):
    """Return whether more than one run in twenty gave false comfort."""
    end, counts = time.monotonic() + seconds, Counter()
    while time.monotonic() < end:
        names, lost, report = in_world(counts["runs"])
        counts["runs"] += 1
        (bound,) = (e for e in report["assurance"] if (e["game"], e["check"]) == RETURNS)
        exceeded = bound["at_most"] is not None and lost > bound["at_most"]
        quiet = report["state"] not in ("proof", "suspicion")
        counts.update(quiet=quiet, exceeded=exceeded, wrong=exceeded and quiet)
        if exceeded:
            print(f"{report['state']}: lost {lost:.0%}, bound {bound['at_most']:.0%}: {names}")
    print(
        f"Of {counts['runs']} worlds, {counts['quiet']} had no warning. The loss exceeded the "
        f"bound in {counts['exceeded']}, and with no warning in {counts['wrong']}."
    )
    return counts["wrong"] > 0.05 * counts["runs"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--worlds", type=float, help="Play random worlds instead, for so long.")
    arguments = parser.parse_args()
    if arguments.worlds:
        raise SystemExit(count_worlds(arguments.worlds))
    runs, missed = arguments.runs, False
    print("| Signal | True size | Runs in which it ever exceeded the bound | Median last bound |")
    print("|---|---:|---:|---:|")
    for options, tamper, sizes in SCENES:
        results = [lowest_bounds(seed, options, tamper, sizes) for seed in range(runs)]
        for check, size in sizes.items():
            wrong = sum(each[check][0] < size for each in results)
            last = median(each[check][1] for each in results)
            missed |= wrong > 0.05 * runs
            print(f"| `{check}` | {size:.0%} | {wrong} of {runs} | {last:.1%} |", flush=True)
    honest = [bounds_of(World(seed=seed).rounds(HONEST_GAMES)) for seed in range(runs // 2)]
    print(f"\n| After {HONEST_GAMES:,} honest games | Median bound |\n|---|---:|")
    for check, first in honest[0].items():
        if first.at_most is not None:
            print(f"| `{check}` | {median(each[check].at_most for each in honest):.2%} |")
    busts = [each["loss_rate"].at_most for each in honest]
    print(f"\nFalse busts were bounded under 1% in {sum(e < 0.01 for e in busts)} of {len(busts)}.")
    raise SystemExit(missed or median(busts) >= 0.01)


if __name__ == "__main__":
    main()
