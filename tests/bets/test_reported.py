"""Inputs from public reports, with results that were worked out apart from fairwatch."""

import json
from hashlib import sha256

import pytest
from typer import Typer
from typer.testing import CliRunner

from fairwatch.bets import audit_files, audit_records
from fairwatch.cli.bets import bets, exit_status
from tests.bets.records import (
    CLIENT,
    DUEL_HASH,
    SEED,
    accusations,
    flat_dice,
    judged,
    stake_roll,
    verdicts,
)
from tests.support.data import DATA, load, shared

REPORTED = DATA / "reported"


@pytest.mark.parametrize(
    ("names", "counts", "checks", "skipped", "status"),
    [
        ("other-casino-dice.csv", {"unverifiable": 12}, [], {}, 3),
        ("other-casino-crash.csv", {"unverifiable": 10}, [], {}, 3),
        ("limbo-below-one.csv", {"verified": 3}, [], {}, 0),
        (
            "duel-next-seed-swapped.json",
            {"verified": 2, "unverifiable": 2},
            ["seed_unpromised"],
            {},
            1,
        ),
        ("long-losing-run.csv", {"unverifiable": 523}, ["loss_rate"], {}, 1),
        ("lookup-crash.json lookup-crash-archive.json", {"verified": 1}, [], {}, 0),
        ("lookup-seed.json lookup-seed-archive.json", {"verified": 2}, [], {}, 0),
        ("duel-video-poker.json", {"verified": 2}, [], {"duel-video-poker": 1}, 0),
        ("stake-other-games.json stake-other-games-seeds.txt", {}, [], {"stake-wheel": 1}, 3),
    ],
)
def test_each_report_gets_its_right_result(names, counts, checks, skipped, status):
    report = audit_files(REPORTED / name for name in names.split())
    assert (verdicts(report), [each.check for each in report.findings]) == (counts, checks)
    assert (report.skipped, report.unreadable, exit_status(report)) == (skipped, [], status)
    assert ["another casino's" in each for each in report.hints] == [True] * ("other-c" in names)


@pytest.mark.parametrize(
    ("name", "counts", "skipped"),
    [
        ("duel-keno-wins", {"verified": 4}, []),
        ("duel-video-poker", {}, ["duel-video-poker"]),
        ("duel-castle-roulette", {}, ["duel-castle-roulette"]),
    ],
)
def test_real_captures(name, counts, skipped):
    report = audit_files([shared("reported", "real", f"{name}.json")])
    assert (verdicts(report), [*report.skipped]) == (counts, skipped)
    assert report.findings == report.unreadable == []


def test_a_losing_run_is_not_put_down_to_luck_and_a_failure_shows_its_working(tmp_path):
    (app := Typer()).command()(bets)
    printed = CliRunner().invoke(app, [str(REPORTED / "long-losing-run.csv")]).output
    assert "199 of 523, against 258.9 expected" in printed and "Luck alone" not in printed
    (path := tmp_path / "bet.json").write_text(json.dumps(flat_dice(1, outcome="0.01")))
    assert f"outcome  {stake_roll(1):.2f}" in CliRunner().invoke(app, [str(path)]).output


def test_fair_dice_with_no_seed_raise_nothing():
    report = audit_records(flat_dice(nonce, server_seed=None) for nonce in range(600))
    assert (report.findings, report.win_rates["stake-dice"]["steps"]) == ([], 600)


def test_wrong_results_are_proof_beside_right_ones_under_the_same_seed():
    right = [flat_dice(nonce) for nonce in range(2)]
    wrong = [flat_dice(nonce, outcome="0.01", payout=0) for nonce in range(2, 12)]
    assert judged(*wrong, *right) == ({"verified": 2, "mismatch": 10}, ["result_mismatch"] * 10)
    other = {"server_seed": "abc", "commitment": sha256(b"abc").hexdigest()}
    apart = judged(*right, *(each | other for each in wrong))
    assert apart == ({"verified": 2, "unverifiable": 10}, ["rule_unconfirmed"] * 10)


def test_a_promise_is_broken_only_between_neighbours():
    capture = load(REPORTED / "duel-next-seed-swapped.json")
    first, second, third = capture["seeds"]
    [finding] = audit_records([capture]).findings
    assert finding.expected == first["seed"]["nextServerSeedHash"]
    assert finding.observed == second["seed"]["serverSeedHashed"]
    assert accusations(audit_records([capture | {"seeds": [first, third]}])) == []


def test_an_unknown_game_is_skipped_by_name_and_keeps_its_nonce():
    wheel = flat_dice(2, scheme="stake-wheel", outcome="x")
    report = audit_records([flat_dice(1), wheel, flat_dice(3), flat_dice(4, scheme="stake-dcie")])
    assert (report.skipped, report.findings, len(report.unreadable)) == ({"stake-wheel": 1}, [], 1)
    response = {"result": 7, "nonce": 1, "client_seed": CLIENT, "server_seed_hashed": DUEL_HASH}
    capture = {"meta": {"schema": "duel-beef-capture-v2"}, "bets": [{"response": response}]}
    report = audit_records([capture], seeds=[SEED])
    assert (report.skipped, report.hints, report.unreadable) == ({"duel-beef": 1}, [], [])
