"""Casinos drawn at random from the behaviours that move money."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from fairwatch.sim.conduct import CHEATS, HONEST_LIFE, PROVABLE_CHEATS, STRANGERS, Conduct


class World(NamedTuple):
    names: list[str]
    players: int
    before: Conduct
    """From the first game."""
    after: Conduct


def draw_world(seed: int, *, strangers: bool = False, cheats: Sequence[str] = ()) -> World:
    """Mix in one or two of `cheats`. A seed gives the same honest life, whatever else is asked."""
    random, rows = Random(f"world {seed}"), HONEST_LIFE | STRANGERS | CHEATS | PROVABLE_CHEATS
    players, size = random.randint(4, 24), random.uniform(0.5, 1.5)
    before = Conduct(moves_money=True, timeout_slots=100, derived_users=random.random() < 0.5)
    before = replace(before, stake_exponents=(random.randint(5, 7), 9))
    names = random.sample([*HONEST_LIFE], random.randint(1, 6))
    tricks = random.sample([*STRANGERS], random.randint(1, 4))
    names += tricks * strangers + random.sample(cheats, min(len(cheats), random.randint(1, 2)))
    for name in names:
        before = rows[name].prepared(before)
    after = before
    for row in map(rows.__getitem__, names):
        sized = {k: min(1.0, v * size) for k, v in row.changes.items() if isinstance(v, float)}
        after = row._replace(changes=row.changes | sized).applied_to(after)
    return World(names, players, before, after)
