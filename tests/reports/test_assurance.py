"""The bounds cover the true size of a cheat, and are tight enough to be of use."""

from math import comb
from random import Random

import pytest
from msgspec.structs import replace

from fairwatch.casinos import steps_of
from fairwatch.model.rounds import Play
from fairwatch.signals.bounds import Returns, Trials, hit_bound, return_bound
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.timeline import Timeline
from fairwatch.text.plain import assurance_json
from tests.reports.support import of_files
from tests.reports.worlds import bounds_of
from tests.signals.worlds import World
from tests.support import data


def test_ten_thousand_honest_games_bound_false_busts_under_one_percent():
    assert 0.004 < bounds_of(World(seed=1).rounds(10_000))["loss_rate"].at_most < 0.01


def test_a_real_cheat_is_not_ruled_out():
    bounds = bounds_of(World(seed=2, false_busts=0.05, voids=0.02).rounds(4000))
    assert 0.05 < bounds["loss_rate"].at_most < 0.08
    assert 0.02 < bounds["void_rate"].at_most < 0.04


@pytest.mark.parametrize(("fair", "size"), [(0.5, 0.5), (0, 0.1)])
def test_the_exact_chance_of_ever_ruling_out_the_truth_is_under_five_percent(fair, size):
    """Follows every path of 150 coin tosses, reading the bound after each tenth."""
    chance, alive, wrong = fair + size * (1 - fair), {0: 1.0}, 0
    for trials in range(10, 151, 10):
        reached = dict.fromkeys(range(trials + 1), 0)
        for hits, weight in alive.items():
            for more in range(11):
                reached[hits + more] += (
                    weight * comb(10, more) * chance**more * (1 - chance) ** (10 - more)
                )
        for hits in [*reached]:
            if hits > chance * trials:
                break
            if hit_bound(Trials(trials, trials, hits, fair * trials)) < size:
                wrong += reached.pop(hits)
        alive = reached
    assert 0 < wrong < 0.05


def test_padding_the_record_with_safe_picks_earns_no_assurance():
    fair, padded, absurd = (hit_bound(Trials(9000, 30_000, n, 4500)) for n in (4500, 4400, 3000))
    assert (padded, absurd) == (fair, 1)


def test_returns_are_bounded_whatever_the_unit():
    random = Random(3)
    payouts = [2.0 * (random.random() < 0.4) for _ in range(5000)]
    for unit in (1, 1e9, 1e18):
        paid = sum(payouts) * unit
        assert 0.2 < return_bound(Returns(5000, paid, 2 * unit * paid, 5000 * unit)) < 0.28


def test_every_game_and_signal_says_why_it_has_no_bound():
    listed = {(e["game"], e["check"]): e for e in of_files(data.history())["assurance"]}
    assert len(listed) == 16
    few = listed["mines", "loss_rate"]
    assert (few["at_most"], few["confidence"], few["status"]) == (None, 0.95, "too_few_rounds")
    assert "too few rounds (66 " in few["message"]
    assert listed["crash", "loss_rate"]["status"] == "not_applicable"


@pytest.mark.parametrize("favoured_half", [0, 0.5])
def test_chosen_draws_are_bounded_whichever_end_they_favour(favoured_half):
    rounds = World(seed=4, crash_share=1).rounds(3000)
    for each in rounds[::5]:
        each.play.draw = favoured_half + each.play.draw % 0.5
    assert 0.2 < bounds_of(rounds)["result_bias"].at_most < 0.3


def jackpots():
    """The draw waits for a friend's ticket in 39% of rounds. The friend's place is random."""
    random, rounds = Random(5), World(seed=5, crash_share=1).rounds(300)
    for each in rounds:
        friend, draw = random.random(), random.random()
        if random.random() < 0.39:
            draw = (friend + draw / 10) % 1
        each.start_delay, each.play = None, Play(draw=draw, undirected=True)
    return rounds


@pytest.mark.parametrize("player", ["", "one who bet on either end"])
def test_even_draws_bound_neither_timing_nor_favourites(player):
    bounds = bounds_of([replace(each, player=player) for each in jackpots()])
    assert {check for check, each in bounds.items() if each.at_most} == {"void_rate", "result_bias"}
    assert bounds["result_bias"].at_most < 0.39
    assert "says nothing of who won" in assurance_json(bounds["result_bias"])["message"]


@pytest.mark.parametrize(
    ("crash_share", "fed"),
    [
        (0, {"void_rate", "loss_rate", "board_targeting", "lucky_player", "return_shortfall"}),
        (1, {"void_rate", "result_bias", "start_timing"}),
    ],
)
def test_a_game_has_bounds_for_the_tests_that_its_rounds_feed(crash_share, fed):
    rounds = World(seed=6, players=20, crash_share=crash_share).rounds(300)
    timeline = Timeline(SignalSettings(), steps_of)
    timeline.advance(rounds)
    assert {check for check, each in bounds_of(rounds).items() if each.at_most} == fed
    assert fed <= timeline.state.games[rounds[0].game].signals.keys()


def test_a_bound_on_draws_that_were_not_verified_says_so():
    rounds = [replace(e, player="one") for e in World(seed=7, crash_share=1).rounds(300)]
    for verdict, declared in (("verified", False), ("unverifiable", True)):
        bounds = bounds_of([replace(each, verdict=verdict) for each in rounds])
        for check in ("result_bias", "start_timing", "lucky_player"):
            assert ("as declared" in assurance_json(bounds[check])["message"]) == declared
