"""What the timeline makes of cheats, and of honest worlds that look like them."""

from itertools import groupby

import pytest
from msgspec.structs import replace

from fairwatch.casinos import steps_of
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import Play, series_order
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.state import Cadence, Records
from fairwatch.signals.timeline import Timeline
from fairwatch.text.plain import message_of
from tests.signals.worlds import SINGLED_OUT, TIMEOUT_SLOTS, World, run

SETTINGS = SignalSettings()


def outline(findings):
    return sorted((each.check, each.player or each.subject, each.resolved) for each in findings)


def findings_of(rounds, settings=SETTINGS, records=None):
    timeline = Timeline(settings, steps_of, records=records)
    timeline.advance(rounds)
    return [*timeline.scorer.findings.values()]


@pytest.mark.parametrize(
    ("world", "cheat", "checks"),
    [
        ({}, {"voids": 0.05}, {"void_rate"}),
        ({"players": 20}, {"false_busts": 0.06}, {"loss_rate"}),
        ({"players": 20, "habits": True}, {"timed_mines": 0.4}, {"board_targeting", "loss_rate"}),
        ({"crash_share": 1}, {"timed_crash": 0.4}, {"result_bias", "start_timing"}),
    ],
)
def test_a_cheat_fires_once_resolves_and_fires_again(world, cheat, checks):
    world = World(1, **world)
    honest, timeline = {name: getattr(world, name) for name in cheat}, world.timeline()
    assert run(world, timeline, 2000) == []
    began = world.slot
    vars(world).update(cheat)
    first = run(world, timeline, 4000)
    assert outline(first) == [(check, "all, episode 1", False) for check in sorted(checks)]
    assert all(abs(each.slot - began) < 600 for each in first)
    vars(world).update(honest)
    resolved = [(check, "all, episode 1", True) for check in checks]
    assert outline(run(world, timeline, 4000)) == sorted(resolved)
    vars(world).update(cheat)
    again = [(check, "all, episode 2", False) for check in checks]
    assert outline(run(world, timeline, 3000)) == sorted(resolved + again)


def test_a_victim_is_named_and_the_signal_ends_when_they_leave():
    world = World(2, players=100, targeted_busts=0.3)
    timeline = world.timeline(SignalSettings(idle_slots=3000))
    assert outline(run(world, timeline, 12_000)) == [("loss_rate", SINGLED_OUT, False)]
    timeline.advance(each for each in world.rounds(3100) if each.player != SINGLED_OUT)
    assert outline(timeline.scorer.findings.values()) == [("loss_rate", SINGLED_OUT, True)]


def test_a_cheat_on_high_stakes_names_their_tier_and_no_other():
    findings = findings_of(World(3, false_busts=0.08, cheated_stakes_from=10**8).rounds(6000))
    tiers = {each.subject for each in findings} - {"all, episode 1"}
    assert tiers == {"stakes from 100,000,000 to under 1,000,000,000, episode 1"}


@pytest.mark.parametrize("players", [3, 10, 1000])
def test_an_outage_is_one_incident(players):
    world = World(4, players=players, voids=0)
    timeline = world.timeline()
    for world.voids, slots in ((0, 1013), (1, 1500), (0, 12_000)):
        findings = run(world, timeline, slots)
    assert outline(findings) == [("void_rate", "all, episode 1", True)]
    assert "1,500 cancelled by the operator" in message_of(findings[0])


@pytest.mark.parametrize("share", [0.05, 1])
def test_a_player_who_lets_wins_time_out_is_reported_and_frames_nobody(share):
    world = World(5, players=20, walks_away=True, whale_share=share, habits=True)
    timeline = world.timeline()
    assert run(world, timeline, TIMEOUT_SLOTS - 10) == []
    findings = run(world, timeline, 4000)
    assert {each.check for each in findings} == {"void_rate"}
    assert [each.player for each in findings if each.player] == [SINGLED_OUT]


@pytest.mark.parametrize("players", [300, 100_000])
def test_a_crowd_that_leaves_its_wins_open_is_no_evidence_of_false_busts(players):
    world = World(5, players=players, abandoned=0.2)
    assert {each.check for each in run(world, world.timeline(), TIMEOUT_SLOTS + 5000)} == {
        "void_rate"
    }


def abandoned_rounds():
    return World(6, abandoned=0.1, players=5000).rounds(1000)


def test_an_abandoned_round_counts_alike_whatever_close_comes_later():
    rounds = abandoned_rounds()
    expected = findings_of(rounds)
    assert "left until the time-out" in message_of(
        next(e for e in expected if e.check == "void_rate")
    )
    for verdict in ("verified", "void", "mismatch"):
        closed = [
            replace(each, close_slot=each.deadline + 50, verdict=verdict)
            if each.close_slot is None
            else each
            for each in rounds
        ]
        assert findings_of(closed) == expected


@pytest.mark.parametrize(("gap_slot", "fires"), [(5000, False), (10, True), (50_000, True)])
def test_a_close_that_we_may_have_missed_is_no_abandonment(gap_slot, fires):
    class Blind(Records):
        def blind_spots(self, from_slot):
            return [Finding(check="logs_truncated", slot=gap_slot)]

    checks = {each.check for each in findings_of(abandoned_rounds(), records=Blind())}
    assert ("void_rate" in checks) == fires


def test_rounds_with_a_mismatch_feed_nothing():
    rounds = World(7, false_busts=0.5, voids=0.01, crash_share=0.3, timed_crash=1).rounds(1000)
    assert len(findings_of(rounds)) >= 3
    assert findings_of([replace(each, verdict="mismatch") for each in rounds]) == []


@pytest.mark.parametrize("undirected", [False, True])
def test_high_draws_count_only_where_the_house_side_is_unknown(undirected):
    rounds = [
        replace(each, play=Play(draw=each.play.draw**0.5, undirected=undirected))
        for each in World(8, crash_share=1).rounds(500)
    ]
    assert [each.check for each in findings_of(rounds)] == ["result_bias"] * undirected


def test_recorded_hashes_sharpen_the_evidence():
    def evidence(recorded):
        world = World(9, crash_share=1, timed_crash=0.2, hashes_recorded=recorded)
        timeline = world.timeline()
        run(world, timeline, 5000)
        return timeline.state.games["crash"].signals["start_timing"].overall.level

    assert evidence(True) > 1.3 * evidence(False) > 0


def test_how_the_slots_are_cut_changes_nothing():
    world = World(10, players=30, crash_share=0.2, timed_crash=0.5, targeted_busts=0.5, voids=0.02)
    rounds = [each for each in world.rounds(5000) if each.game == "mines"]
    whole, cut = Timeline(SETTINGS, steps_of), Timeline(SETTINGS, steps_of)
    whole.advance(rounds[::-1])
    for _, group in groupby(rounds, lambda each: each.slot // 7):
        cut.advance(group)
    assert len(whole.scorer.findings) >= 2
    assert (cut.scorer.findings, cut.state) == (whole.scorer.findings, whole.state)


@pytest.mark.parametrize("slots", [1, 170])
def test_a_finished_history_can_be_reviewed_in_chunks(slots):
    world = World(12, players=30, crash_share=0.2, timed_crash=0.5, false_busts=0.2)
    rounds = world.rounds(600)
    world.slow_winners = True
    rounds = sorted(rounds + world.rounds(900), key=series_order)
    terms = {"mines": (), "crash": ()}
    whole, cut = Timeline(SETTINGS, steps_of), Timeline(SETTINGS, steps_of)
    whole.review(rounds, [], terms, world.slot, world.slot)
    passed = set()
    for number, group in groupby(rounds, lambda each: each.slot // slots):
        cut.review([*group], [], terms, (number + 1) * slots - 1, world.slot)
        passed.update(cut.state.games["mines"].queue.passed)
    cut.review([], [], terms, world.slot, world.slot)
    assert len(passed) > 8 and len(whole.scorer.findings) >= 2
    assert (cut.scorer.findings, cut.state) == (whole.scorer.findings, whole.state)
    assert cut.players == whole.players


def test_the_settings_move_the_line():
    rounds = World(11, voids=0.02).rounds(1000)
    assert outline(findings_of(rounds)) == [("void_rate", "all, episode 1", False)]
    assert findings_of(rounds, SignalSettings(allowed_void_share=0.03)) == []
    assert findings_of(rounds, SignalSettings(false_alarm_budget=1e-12)) == []


@pytest.mark.parametrize(
    ("delays", "seconds", "anomalies"),
    [
        ([15, 60, 15, 16, 40, 15], 0.4, 2),
        ([30, 31, 30, 30, 32, 30] * 8, 0.2, 0),
        ([30, 31, 30, 30, 32, 30] * 8, 0.4, 1),
        ([8, 9, 8, 8] * 10, 0.8, 0),
    ],
)
def test_shorter_slots_are_no_anomaly_and_a_new_cadence_is_one(delays, seconds, anomalies):
    cadence = Cadence()
    assert not any(cadence.learn(delay, 0.4) for delay in [15, 15, 16, 15, 18] * 8)
    assert sum(cadence.learn(delay, seconds) for delay in delays) == anomalies
    assert (cadence.lateness(min(delays)), cadence.lateness(min(delays) + 2)) == (0, 2)
