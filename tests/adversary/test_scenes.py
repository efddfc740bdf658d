"""A casino that knows the checks is caught, and an honest one that looks guilty is not."""

import pytest

from fairwatch.sim.conduct import CHEATS, HONEST_WORLDS, PROVABLE_CHEATS
from tests.adversary.scenes import BEHAVIOURS, Scene, alarms, most_games, moves_money, proofs
from tests.support.service import demo_until
from tests.support.stored import store


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_raises_its_warning_in_time_and_proves_nothing(name):
    raised = alarms(Scene(name).audit(most_games(name)))
    # Where money moves, a cheat shows in several ways, and none is the surest.
    expected = CHEATS[name].signals[: None if moves_money(name) else 1]
    assert {*expected} & {each["check"] for each in raised}
    assert {each["severity"] for each in raised} == {"warning"}


@pytest.mark.parametrize("name", PROVABLE_CHEATS)
def test_a_cheat_with_the_money_is_proved(name):
    proved = proofs(Scene(name).audit(most_games(name)))
    assert {each["check"] for each in proved} == {*PROVABLE_CHEATS[name].signals}


def test_the_houses_own_fair_games_do_not_bring_green_back():
    assert Scene("covered-up").audit(1000)["state"] == "suspicion"


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("insider", "lucky_player"),
        ("private-edge", "terms_changed"),
        ("private-cap", "terms_changed"),
    ],
)
def test_a_warning_about_one_player_names_that_player_alone(name, check):
    scene = Scene(name)
    named = [each.get("player") for each in alarms(scene.audit(600)) if each["check"] == check]
    assert named == [scene.simulated.players[0].address]


def test_a_change_of_terms_for_everyone_is_one_warning():
    raised = alarms(Scene("edge-jump").audit(600))
    assert [each.get("player") for each in raised if each["check"] == "terms_changed"] == [None]


@pytest.mark.parametrize("name", HONEST_WORLDS)
def test_an_honest_world_raises_only_what_is_true(name):
    report = Scene(name).audit(most_games(name))
    raised = {(each["check"], each["severity"]) for each in alarms(report)}
    # A game that its player has left is overdue until somebody cancels it.
    left = {("round_overdue", "warning")} if name == "walks-away" else set()
    if name == "swapped-fields":
        left = {("program_upgraded", "warning")}
    assert raised - left == {(check, "warning") for check in HONEST_WORLDS[name].signals}


@pytest.mark.parametrize("name", ["upgrade", "crash-edge"])
def test_an_honest_change_of_the_rules_is_one_warning(name):
    report = Scene(name).audit(600)
    assert [each["check"] for each in alarms(report)] == ["rule_unconfirmed"]
    assert not any("mismatch" in verdicts for verdicts in report["rounds"].values())


@pytest.mark.parametrize(
    "name",
    [
        "lightly-padded",
        "private-edge",
        "cut-logs",
        "other-names",
        "winners-wait",
        "upgrade",
        "skipped-counter",
        "low-cap",
        "busy-upgrade",
    ],
)
def test_the_store_finds_what_the_offline_audit_finds(database, name):
    scene = Scene(name)
    expected, last = scene.audit(600), scene.after(600).slot
    for first in range(scene.transactions[0]["slot"], last + 1, 250):
        up_to = min(last, first + 249)
        part = [each for each in scene.transactions if first <= each["slot"] <= up_to]
        stored = store(database, part[::-1], scene.casino, up_to=up_to)

    def outline(report):
        return report["rounds"], sorted((each["check"], each["id"]) for each in alarms(report))

    assert outline(stored) == outline(expected)
    assert {*BEHAVIOURS[name].signals[:1]} <= {each["check"] for each in alarms(stored)}


async def test_the_demo_notices_a_game_that_moved_to_other_events():
    awaited = {"WARNING unaudited_activity"}
    assert await demo_until(awaited, "--cheat", "other-names") == (set(), 0)
