"""The time-out, the cap and the edge are read where the sample proves them, or named as assumed."""

import pytest
from msgspec.structs import replace

from tests.init.layouts import CANCEL, SETTLE, START, plain_house
from tests.init.proposals import assert_reads_true_values, infer, played


def sample(timeout, wait, field="timeout_slots"):
    """Each start also holds a fee of 500, and each cancel comes `wait` slots after its start."""
    house = plain_house()
    house.orders[START] += ["fee", field]
    games = [
        each | {"fee": 500, "timeout_slots": timeout, "ends": 1000 + 2 * each["number"] + timeout}
        for each in house.games(40)
    ]
    events = [
        replace(event, slot=event.slot + (wait - 1) * (name == CANCEL))
        for event, name, _ in house.events(games)
    ]
    return house, games, events


@pytest.mark.parametrize(("timeout", "wait"), [(1500, 1503), (300, 300), (6400, 7000), (9000, 1)])
def test_a_time_out_that_a_cancel_waited_for_or_that_is_the_usual_one(timeout, wait):
    house, games, events = sample(timeout, wait)
    proposal = infer(events)
    assert "timeout_slots" in proposal.layouts["start"].placed
    assert_reads_true_values(proposal, house, games)
    assert not any("Mines' time-out" in each for each in proposal.assumed)


def test_a_time_out_that_nothing_bears_out_is_only_suggested():
    proposal = infer(sample(1500, 1)[2])
    assert "timeout_slots" not in proposal.layouts["start"].placed
    said = "Mines' time-out: 9,000 slots. The starts hold 500 and 1,500, which may be it."
    assert any(each.startswith(said) for each in proposal.assumed)


def test_a_deadline_in_the_start_gives_the_time_out():
    assert infer(sample(1234, 1, "ends")[2]).rules["mines"] == {"timeout_slots": 1234}


def test_a_cap_that_no_win_reached_is_only_suggested():
    proposal = infer(played(plain_house(cap=500 * 10**9)))
    assert "max_payout" not in proposal.layouts["start"].placed
    assert "cap: none" in proposal.assumed[0]
    assert "The starts hold 500,000,000,000," in proposal.assumed[0]


def test_an_edge_of_one_byte_that_varies():
    house = plain_house(edges=(100, 150, 200), widths={"edge_bps": 1}, cap=2**40 + 17)
    assert infer(played(house)).layouts["start"].types()["edge_bps"] == "u8"


@pytest.mark.parametrize(("edge", "accepted"), [(300, 300), (150, None), (100, None)])
def test_an_edge_above_the_published_one_is_accepted_with_a_warning(edge, accepted):
    proposal = infer(played(plain_house(edges=(edge,))))
    assert proposal.rules.get("mines", {}).get("edge_bps") == accepted
    assert any("above the 150 bps" in each for each in proposal.warnings) == bool(accepted)


def test_an_edge_that_one_busy_player_gets_is_not_accepted():
    house = plain_house()
    games = [*house.games(30)]
    house.edges = (900,)
    # This seed plays every game as one player.
    private = [each | {"number": 50 + each["number"]} for each in house.games(60, 2)]
    assert len({each["user"] for each in private}) == 1
    proposal = infer([event for event, _, _ in house.events(games + private)])
    assert "edge_bps" in proposal.layouts["start"].placed
    assert "edge_bps" not in proposal.rules.get("mines", {})


def test_a_layout_covers_an_unknown_tail():
    house = plain_house(no_bust=255)
    for name in (START, SETTLE, CANCEL):
        house.orders[name] += ["noise", "mint"]
    proposal = infer(events := played(house))
    for event in events:
        layout = proposal.idl.match(event.payload)
        sizes = [codec.min_size for codec in layout.fields.values()]
        assert 8 + sum(sizes) == len(event.payload)
