"""Infer a configuration from a house's games, and hold it against their true values."""

from fairwatch.config import read_profiles
from fairwatch.init.planning import propose
from tests.support.data import PROGRAM

PROFILE = next(each for each in read_profiles() if each.name == "mycryptocasino")


def played(house, count=60, seed=0, **options):
    return [event for event, _, _ in house.events(house.games(count, seed, **options))]


def infer(events, on_chain=()):
    return propose(PROFILE, PROGRAM, sorted(events, key=lambda each: each.slot), on_chain)


def assert_reads_true_values(proposal, house, games):
    for event, name, game in house.events(games):
        layout = proposal.idl.match(event.payload)
        for field, value in zip(layout.fields, layout.decode(event.payload), strict=True):
            if not field.startswith("unknown_"):
                truth = game.get(f"{name}.{field}", game[field])
                assert field in house.orders[name], (name, field)
                assert value == (house.no_bust if truth is None else truth), (name, field)
