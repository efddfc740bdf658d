"""Layouts are worked out from events alone, and nothing is guessed."""

from random import Random

import pytest
from msgspec.structs import replace

from fairwatch.chain.events import Event
from fairwatch.text.plain import report_json
from tests.init.layouts import (
    CANCEL,
    FAULTS,
    SETTLE,
    START,
    discriminator,
    integer,
    plain_house,
    random_house,
)
from tests.init.proposals import assert_reads_true_values, infer, played


def faults(proposal, events):
    """Without the signals, which so many cancels and changing terms set off."""
    findings = proposal.trial(events).report.findings
    checks = (each.check for each in findings if each.severity != "warning")
    return sorted(check for check in checks if check != "terms_improved")


def cut_by_an_unknown_cap(proposal, house, games):
    known = {*proposal.layouts["start"].placed, *proposal.rules.get("mines", {})}
    if "max_payout" in known or "payout" not in proposal.layouts["settle"].placed:
        return 0
    return sum(each["payout"] == house.cap and not each["fate"] for each in games)


@pytest.mark.parametrize("seed", range(200))
def test_no_field_of_a_random_layout_is_misplaced(seed):
    house = random_house(seed)
    planted = Random(seed).sample(FAULTS, 3)
    games = [*house.games(60, seed, faults=planted)]
    events = [event for event, _, _ in house.events(games)]
    proposal = infer(events)
    assert proposal.layouts.keys() == {"start", "settle", "cancel"}, proposal.warnings
    assert_reads_true_values(proposal, house, games)
    trial = proposal.trial(events)
    assert trial.count("verified") >= 54 - cut_by_an_unknown_cap(proposal, house, games)
    if "payout" not in proposal.layouts["settle"].placed:
        assert house.round_stakes, "only round stakes beside zero bytes can fit twice"
        planted = [each for each in planted if each != "payout"]
    assert set(faults(proposal, events)) == {f"{each}_mismatch" for each in planted}

    larger = [*house.games(12, seed + 1000, large=True, cancels=1)]
    assert_reads_true_values(proposal, house, larger)
    later = [event for event, _, _ in house.events(larger)]
    cut = cut_by_an_unknown_cap(proposal, house, larger)
    counts = [*map(proposal.trial(later).count, ("verified", "unverifiable", "void"))]
    assert (counts, faults(proposal, later)) == ([11 - cut, cut, 1], [])


def test_a_small_number_beside_zero_bytes_is_left_out():
    house = plain_house(round_stakes=True)
    house.orders[START].insert(house.orders[START].index("amount"), "zero")
    house.orders[SETTLE].insert(house.orders[SETTLE].index("payout"), "zero")
    proposal = infer(events := played(house))
    assert proposal.layouts["settle"].left_out == {"payout": "2 offsets fit"}
    assert "amount" not in proposal.layouts["start"].placed
    assert proposal.trial(events).count("verified") == 57


def test_a_constant_does_not_pass_for_the_mine_count():
    house = plain_house(mine_counts=(3,))
    house.orders[START][house.orders[START].index("mines_count")] = "three"
    house.orders[SETTLE].append("three")
    proposal = infer(played(house))
    assert proposal.rules["mines"]["events"]["settle"]["absent"] == ["mines_count"]
    house.mine_counts = (1, 5)
    assert proposal.trial(played(house, seed=1)).report.rounds["mines"]["verified"] == 57


def test_an_essential_field_that_fits_twice_is_not_guessed():
    house = plain_house()
    house.orders[SETTLE].append("user")
    proposal = infer(played(house))
    assert proposal.mines_unread
    assert "for user in MinesGameSettled, 2 offsets fit" in proposal.warnings[0]
    assert SETTLE not in proposal.idl.events


@pytest.mark.parametrize("count", [1, 9])
def test_too_few_rounds(count):
    proposal = infer(played(plain_house(), count, cancels=0))
    assert f"too few rounds: the sample has {count} started" in proposal.warnings[0]
    assert (proposal.origin, proposal.mines_unread) == ("published", True)
    assert "ignored_events" not in proposal.rules


def test_wins_alone_cannot_show_that_the_bust_tile_is_optional():
    house = plain_house()
    wins = [each for each in house.games(80, cancels=0) if each["is_win"]]
    proposal = infer([event for event, _, _ in house.events(wins)])
    assert "3 wins and 3 losses" in proposal.warnings[0]


def test_another_board_formula_is_said_to_be_so():
    house = plain_house()
    games = [each | {"slothash": each["slothash"][::-1]} for each in house.games(30)]
    proposal = infer([event for event, _, _ in house.events(games)])
    assert "derive a board by the published formula" in proposal.warnings[0]


def test_an_edge_and_a_cap_that_no_event_holds_go_into_the_configuration():
    house = plain_house(edges=(275,), cap=300_000_000)
    del house.orders[START][-2:]
    proposal = infer(played(house, 120, faults=["multiplier"] * 4))
    assert proposal.rules["mines"] == {"edge_bps": 275, "max_payout": 300_000_000}


def test_one_short_win_is_no_cap():
    house = plain_house()
    house.orders[START].remove("max_payout")
    games = [*house.games(60)]
    max(games, key=lambda each: each["payout"] * (each["fate"] is None))["payout"] -= 1
    events = [event for event, _, _ in house.events(games)]
    proposal = infer(events)
    assert "max_payout" not in proposal.rules.get("mines", {})
    assert faults(proposal, events + played(house, 12, 1, large=True)) == []


def test_an_edge_that_changed_and_is_in_no_event_accuses_nobody():
    house = plain_house()
    house.orders[START].remove("edge_bps")
    before = [*house.games(100)]
    house.edges = (200,)
    after = [each | {"number": 100 + each["number"]} for each in house.games(15, 1, cancels=0)]
    events = [event for event, _, _ in house.events(before + after)]
    proposal = infer(events)
    assert proposal.rules["mines"]["events"]["settle"]["absent"] == ["multiplier_bps"]
    assert faults(proposal, events) == []


def test_a_later_version_of_the_same_length_accuses_nobody():
    house = plain_house()
    for name in (START, SETTLE):
        house.orders[name].insert(0, "version")
    proposal = infer(played(house))
    house.orders[SETTLE][-2:] = ["payout", "is_win"]
    upgraded = [
        replace(each, payload=each.payload[:8] + b"\x02" + each.payload[9:])
        for each in played(house, 20, 1, cancels=0)
    ]
    assert "mismatch" not in proposal.trial(upgraded).report.rounds["mines"]


def test_a_field_appended_by_an_upgrade_does_no_harm():
    house = plain_house()
    events = [
        replace(each, payload=each.payload + bytes(range(7)) * (each.slot > 1080))
        for each in played(house)
    ]
    assert infer(events).trial(events).report.rounds == {"mines": {"verified": 57, "void": 3}}


@pytest.mark.parametrize("changed_at", [1010, 1060, 1110])
def test_fields_moved_by_an_upgrade_accuse_nobody(changed_at):
    house = plain_house(no_bust=255)
    events = [each for each in played(house) if each.slot < changed_at]
    house.orders[SETTLE].insert(house.orders[SETTLE].index("multiplier_bps"), "noise")
    events += [each for each in played(house) if each.slot >= changed_at]
    assert set(faults(infer(events), events)) <= {"event_undecodable"}


@pytest.mark.parametrize("prefix", [b"\x07", b"\xca\xfe", discriminator("Refunded")])
def test_the_cancel_is_found_among_look_alikes(prefix):
    house = plain_house(cancel_prefix=prefix)
    games = [*house.games(60)]
    events = [event for event, _, _ in house.events(games)]
    for game in games:
        named = game["user"] + integer(game["nonce"], 8) + integer(game["amount"], 8)
        slot = 1000 + 2 * game["number"]
        events.append(Event(f"s{slot}", slot, 0, 1, None, discriminator("BetPlaced") + named))
    proposal = infer(events)
    assert proposal.idl.events[CANCEL].discriminator == prefix
    assert proposal.rules["ignored_events"] == [discriminator("BetPlaced").hex()]
    assert report_json(proposal.trial(events).report) == {
        "rounds": {"mines": {"verified": 57, "void": 3}},
        "findings": [],
    }


def test_a_deposit_that_names_a_live_game_is_no_cancel_and_is_not_ignored():
    house = plain_house(first_nonce=7)
    games = [*house.games(40, cancels=0)]
    *events, last = [event for event, _, _ in house.events(games)]
    payload = discriminator("Deposited") + games[-1]["user"] + integer(games[-1]["nonce"], 8)
    proposal = infer([*events, replace(last, payload=payload)])
    assert "cancel" not in proposal.layouts
    assert "ignored_events" not in proposal.rules
    assert any("No cancel" in each for each in proposal.warnings)


def test_a_second_kind_of_cancel_is_never_ignored():
    house = plain_house()
    events = played(house, 80, cancels=22)
    for each in [each for each in events if each.payload.startswith(house.cancel_prefix)][:10]:
        events[events.index(each)] = replace(each, payload=b"timedout" + each.payload[8:])
    assert faults(infer(events), events) == ["event_undecodable"] * 10
