"""The laws in many worlds drawn at random, and the money taken before a warning. Seeded.

python -m benchmarks.laws [--seeds N] [--games N]

It exits with 1 if a world breaks a law.
"""

import argparse

from benchmarks.adversary import first_warning
from tests.adversary import laws

LAWS = {
    "Honest life is never accused": laws.accusations_of_honest_life,
    "Strangers change nothing": laws.damage_by_strangers,
    "The operator cannot undo a proof": laws.proofs_lost_to_the_operator,
}
# Statistics need more games than proofs do.
PATIENCE = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--games", type=int, default=1500)
    arguments = parser.parse_args()
    seeds, games, failed = range(arguments.seeds), arguments.games, False
    print("| Law | Worlds that break it | Seeds |\n|---|---:|---|")
    for title, law in LAWS.items():
        broken = [seed for seed in seeds if law(seed, games)]
        failed |= bool(broken)
        print(f"| {title} | {len(broken)} of {len(seeds)} | {str(broken)[1:-1]} |", flush=True)
    print("\n| Seed | Cheats | Games | Taken (10⁹ units) | Of stakes | By |")
    print("|---:|---|---:|---:|---:|---|")
    for seed in seeds:
        scene = laws.robbery(seed)
        warned, checks = first_warning(scene, PATIENCE * games, laws.OF_AN_UPGRADE)
        books = warned or scene.after(PATIENCE * games).books
        # After fields are swapped nothing can be judged, and the upgrade's own warnings say so.
        unreadable = scene.world.after.swapped_fields
        failed |= not (warned or unreadable) and laws.is_costly(books)
        cheats = ", ".join(name for name in scene.world.names if name in laws.COSTLY_CHEATS)
        taken = f"{books.taken / 1e9:,.2f} | {books.taken / books.staked:.0%}"
        by = ", ".join(sorted(checks)) or ("the upgrade's alone" if unreadable else "no warning")
        print(f"| {seed} | {cheats} | {books.games:,} | {taken} | {by} |", flush=True)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
