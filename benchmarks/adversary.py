"""What each cheat of the simulated casino takes before the warning. All runs are seeded.

python -m benchmarks.adversary [--seeds N] [NAME]…

A name may also be an honest world's, for which the alarms that are not true are counted.
"""

import argparse
from math import inf
from statistics import median

from fairwatch.sim.conduct import CHEATS, HONEST_WORLDS, PROVABLE_CHEATS
from tests.adversary.scenes import BEHAVIOURS, Scene, alarms, most_games

PRECISION = 0.05
# Past the games that the tests allow, so that a late warning shows by how much.
PATIENCE = 2


def first_warning(scene, limit, true=()):
    """Return the books at the first audit that warns, and its checks. Findings never vanish."""

    def raised(games):
        return {each["check"] for each in alarms(scene.audit(games))} - {*true}

    quiet, loud = 0, 16
    while not (checks := raised(loud)):
        if loud >= limit:
            return None, checks
        quiet, loud = loud, min(limit, 3 * loud)
    while loud - quiet > max(1, PRECISION * loud):
        middle = (quiet + loud) // 2
        if found := raised(middle):
            loud, checks = middle, found
        else:
            quiet = middle
    return scene.after(loud).books, checks


def cheat_row(name, seeds):
    limit = PATIENCE * most_games(name)
    runs = [first_warning(Scene(name, seed), limit) for seed in range(seeds)]
    games = [books.games if books else inf for books, _ in runs]
    taken = median(books.taken if books else inf for books, _ in runs)
    share = median(books.taken / books.staked if books else inf for books, _ in runs)
    checks = ", ".join(f"`{each}`" for each in sorted(set().union(*(each for _, each in runs))))
    cells = (
        *("never" if each == inf else f"{each:,.0f}" for each in (median(games), max(games))),
        *(("–", "–") if taken == inf else (f"{taken / 1e9:,.2f}", f"{share:.0%}")),
    )
    return f"| `{name}` | {' | '.join(cells)} | {checks} |"


def world_row(name, seeds):
    reports = (Scene(name, seed).audit(most_games(name)) for seed in range(seeds))
    true = HONEST_WORLDS[name].signals
    accused = sum(any(each["check"] not in true for each in alarms(report)) for report in reports)
    return f"| `{name}` | {accused} of {seeds} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every cheat")
    parser.add_argument("--seeds", type=int, default=7)
    arguments = parser.parse_args()
    names = arguments.names or [*CHEATS, *PROVABLE_CHEATS]
    if unknown := [name for name in names if name not in BEHAVIOURS]:
        parser.error(f"there is no cheat or world called {unknown[0]}")
    if cheats := [name for name in names if name not in HONEST_WORLDS]:
        print("| Cheat | Median games | Most | Taken (10⁹ units) | Of stakes | By |")
        print("|---|---:|---:|---:|---:|---|")
        for name in cheats:
            print(cheat_row(name, arguments.seeds), flush=True)
    if worlds := [name for name in names if name in HONEST_WORLDS]:
        print("\n| World | Runs with a false alarm |\n|---|---:|")
        for name in worlds:
            print(world_row(name, arguments.seeds), flush=True)


if __name__ == "__main__":
    main()
