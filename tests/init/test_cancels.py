"""Cancels are found from few of them, and nothing that may be play is ever ignored."""

from itertools import permutations
from random import Random

import pytest

from fairwatch.chain.events import Event
from fairwatch.chain.idl import Idl
from fairwatch.chain.keys import from_base58
from tests.init.layouts import CANCEL, START, discriminator, integer, plain_house
from tests.init.proposals import assert_reads_true_values, infer

FIELDS = ["version", "token", "nonce", "refund", "time", "user"]
WRAPPED_SOL = from_base58("So11111111111111111111111111111111111111112")


def house_with(fields, **changes):
    house = plain_house(cancel_prefix=discriminator("Refunded"), **changes)
    house.orders[CANCEL] = [*fields]
    house.orders[START].insert(0, "version")
    return house


def with_cancels(house, nonces, token=WRAPPED_SOL):
    """Each cancelled game is a new player's."""
    games = [each | {"token": token} for each in house.games(30, cancels=len(nonces))]
    for game, nonce in zip((g for g in games if g["fate"]), nonces, strict=True):
        game.update(user=Random(game["number"]).randbytes(32), nonce=nonce)
    return games


def events_of(house, games):
    return [event for event, _, _ in house.events(games)]


def extra(name, bodies, slot=5000):
    return [
        Event(f"{name}{number}", slot + number, 0, 0, None, discriminator(name) + body)
        for number, body in enumerate(bodies)
    ]


@pytest.mark.parametrize(
    ("nonces", "token"),
    [
        ([0, 0, 0, 0], WRAPPED_SOL),
        ([0, 0, 0, 2], bytes(32)),
        ([0], WRAPPED_SOL),
        ([7], bytes(32)),
    ],
    ids=["all first", "one later", "one first", "one"],
)
@pytest.mark.parametrize("fields", [FIELDS, *Random(0).sample([*permutations(FIELDS)], 5)])
def test_a_few_cancels_with_their_fields_in_any_order(fields, nonces, token):
    house = house_with(fields)
    proposal = infer(events_of(house, with_cancels(house, nonces, token)))
    assert proposal.layouts["cancel"].placed.keys() == {"user", "nonce", "refund"}
    later = [each | {"token": token} for each in house.games(6, 1, large=True)]
    assert_reads_true_values(proposal, house, later)


def test_a_version_before_zeros_is_not_taken_for_the_nonce():
    house = house_with(FIELDS)
    proposal = infer(events_of(house, with_cancels(house, [1] * 4, bytes(32))))
    assert proposal.layouts["cancel"]["nonce"].offset == 8 + 1 + 32


def test_a_nonce_that_cannot_be_told_from_zeros_is_not_guessed_and_not_ignored():
    house = house_with(FIELDS)
    proposal = infer(events_of(house, with_cancels(house, [0] * 4, bytes(32))))
    assert "cancel" not in proposal.layouts
    assert "ignored_events" not in proposal.rules
    assert any(f"{house.cancel_prefix.hex()} (4 seen)" in each for each in proposal.warnings)


def test_a_player_who_is_sometimes_also_the_caller():
    house = house_with(["caller", "user", "nonce", "refund"])
    games = [each | {"caller": b"\x09" * 32} for each in house.games(30)]
    own = next(each for each in games if each["fate"])
    own["caller"] = own["user"]
    assert infer(events_of(house, games)).layouts["cancel"]["user"].offset == 40


def earlier_cancels(games):
    return [
        game["user"] + integer(40 + number, 8) + integer(10**8, 8)
        for number, game in enumerate(games[:12])
    ]


def test_cancels_of_games_from_before_the_sample_do_not_outvote_the_rest():
    house = house_with(["user", "nonce", "refund"], first_nonce=60)
    games = [*house.games(30, cancels=2)]
    proposal = infer(events_of(house, games) + extra("Refunded", earlier_cancels(games)))
    assert proposal.idl.events[CANCEL].discriminator == house.cancel_prefix


def test_a_counter_that_restarts_does_not_hide_a_cancel():
    house = house_with(["user", "nonce", "refund"])
    games = [*house.games(30, cancels=0)]
    again = [
        each | {"number": 100 + each["number"], "fate": "cancel", "commit_hash": bytes([n]) * 32}
        for n, each in enumerate(games[-2:])
    ]
    assert "cancel" in infer(events_of(house, games + again)).layouts


@pytest.mark.parametrize(
    ("bodies", "harmless"),
    [
        (lambda games: [g["user"] + integer(g["amount"], 8) for g in games], True),
        (lambda games: [integer(g["amount"], 8) + WRAPPED_SOL for g in games[:12]], True),
        (earlier_cancels, False),
        (lambda games: [g["user"] + Random(g["number"]).randbytes(32) for g in games], False),
        (lambda games: [Random(n).randbytes(32).hex().encode() for n in range(12)], False),
        (lambda games: [g["user"] + games[0]["commit_hash"] for g in games], False),
    ],
    ids=["deposits", "fees", "earlier games", "seeds", "seeds as text", "a commitment"],
)
def test_only_what_is_no_part_of_a_game_is_ignored(bodies, harmless):
    house = plain_house(first_nonce=60)
    games = [*house.games(30, cancels=0)]
    proposal = infer(events_of(house, games) + extra("Other", bodies(games)))
    expected = [discriminator("Other").hex()] if harmless else None
    assert proposal.rules.get("ignored_events") == expected


def test_one_event_that_names_an_open_round_keeps_its_whole_kind_in_sight():
    house = plain_house(first_nonce=60)
    games = [*house.games(30, cancels=0)]
    games[-1]["user"] = b"\x09" * 32
    *events, _unsettled = events_of(house, games)
    named = extra("Other", [each["user"] + integer(each["nonce"], 8) for each in games])
    assert "ignored_events" in infer(events + named[:-1]).rules
    assert "ignored_events" not in infer(events + named).rules


def test_an_idls_own_events_are_ignored_unless_they_sound_like_play():
    house = plain_house()
    games = [*house.games(30, cancels=0)]
    events = events_of(house, games)
    document = infer(events).idl.document
    fields = [{"name": "user", "type": "pubkey"}, {"name": "amount", "type": "u64"}]
    for name in ("Deposited", "StakeRefunded"):
        document["events"].append({"name": name, "fields": fields})
        events += extra(name, [each["user"] + integer(each["amount"], 8) for each in games])
    proposal = infer(events, [Idl(document)])
    assert proposal.origin == "on_chain"
    assert proposal.rules["ignored_events"] == [discriminator("Deposited").hex()]
