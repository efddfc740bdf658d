"""The laws as properties of a seed. Each of the first three returns what breaks it."""

from dataclasses import replace
from random import Random

from fairwatch.sim.conduct import PROVABLE_CHEATS
from tests.adversary.scenes import Scene, alarms, proofs
from tests.support.worlds import draw_world

# Each can take over a tenth of the stakes, and leaves a record that fair play would not.
COSTLY_CHEATS = (
    *("overcharged", "accomplice", "unpaid", "stingy-cap", "emptied-vault", "flooded-logs"),
    *("false-busts", "padded-busts", "played-on", "fresh-winners", "edge-jump"),
)
# An honest upgrade raises these, so they show neither a cheat nor a stranger's doing.
OF_AN_UPGRADE = ("program_upgraded", "rule_unconfirmed")
_OPERATORS_ADDITIONS = (
    {},
    {"unpaid": 1, "stake_exponents": (0, 1)},
    {"swapped_fields": True},
    {"flooded_from": 1},
    {"credits_wins": True},
    {"top_ups": 0.2},
)


def accusations_of_honest_life(seed, games):
    return [each["check"] for each in proofs(Scene(draw_world(seed), seed).audit(games))]


def damage_by_strangers(seed, games):
    """What the same casino has with strangers, and not without."""
    alone, among = (Scene(draw_world(seed, strangers=each), seed) for each in (False, True))
    books = among.after(games).books
    assert 100 * books.strangers_staked < books.staked
    quiet, noisy = alone.audit(games), among.audit(games)
    checks = {each["check"] for each in alarms(noisy)} - {each["check"] for each in alarms(quiet)}
    lost_green = quiet["state"] == "healthy" != noisy["state"]
    return [*checks, *[noisy["state"]] * lost_green]


def proofs_lost_to_the_operator(seed, games):
    """After a provable cheat, only the casino's own accounts play, in one of several ways."""
    world = draw_world(seed, cheats=[name for name in PROVABLE_CHEATS if name != "half-paid"])
    # Until a claim falls due or a new layout is known, there is nothing to prove.
    world = world._replace(after=replace(world.after, credits_wins=False, swapped_fields=False))
    scene = Scene(world, seed)
    before = proofs(scene.audit(games // 4))
    # Unpaid wins and then claimed ones are also the record of a casino that has begun to credit.
    ways = [e for e in _OPERATORS_ADDITIONS if not (world.after.unpaid and "credits_wins" in e)]
    additions = Random(seed).choice(ways)
    scene.simulated.conduct = replace(world.before, robbed_games=1, **additions)
    after = {each["id"]: _harm(each) for each in proofs(scene.audit(games))}
    lost = [each["round"] for each in before if after.get(each["id"], -1) < _harm(each)]
    return lost if before else ["nothing was proved"]


def robbery(seed):
    return Scene(draw_world(seed, strangers=seed % 2 == 1, cheats=COSTLY_CHEATS), seed)


def is_costly(books):
    return 10 * books.taken > books.staked


def _harm(finding):
    amounts = finding["expected"], finding["observed"]
    return (
        abs(int(amounts[0]) - int(amounts[1])) if all(map(str.isdecimal, map(str, amounts))) else 0
    )
