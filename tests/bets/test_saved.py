"""Shapes and spellings seen in real histories, each with its right result."""

import json
from decimal import Decimal
from math import floor

import pytest

from fairwatch.bets import audit_files, audit_records, derive
from fairwatch.games import duel
from tests.bets.records import (
    CLIENT,
    DUEL_HASH,
    SEED,
    UNVERIFIABLE,
    VERIFIED,
    accusations,
    entry,
    flat_dice,
    judged,
    mismatch,
    stake_taken,
    verdicts,
)
from tests.bets.test_judging import cloudbet, sixproclub
from tests.support.data import ROOT

SAVED = ROOT / "tests" / "data" / "saved"
BOARD = stake_taken(1, 25, 3)
SAFE = [tile for tile in range(25) if tile not in BOARD]


@pytest.mark.parametrize(
    "name",
    ["stake-mines-batch.json", "duel-blackjack.json", "keno-as-on-screen.csv", "limbo-cent.csv"],
)
def test_each_sample_is_verified(name):
    report = audit_files([SAVED / name], seed_files=[SAVED / "seeds.txt"])
    assert (verdicts(report), report.findings, report.unreadable) == ({"verified": 1}, [], [])
    assert any("1 to 40" in each for each in report.hints) == name.startswith("keno")


def test_a_move_of_several_tiles_is_a_loss_only_if_it_holds_a_mine():
    def batch(opened, multiplier):
        rounds = [{"field": each} for each in opened]
        return entry("mines", 1, {"_mines": BOARD, "minesCount": 3, "rounds": rounds}, multiplier)

    assert judged(batch([SAFE[0], *BOARD, SAFE[1]], 0)) == VERIFIED
    assert judged(batch([SAFE[0], *BOARD], 1.125)) == mismatch("multiplier_mismatch")
    assert judged(batch(SAFE[:4], 0)) == mismatch("multiplier_mismatch")


def test_duels_lost_move_of_several_tiles_may_declare_any_multiplier_and_pays_nothing():
    board = duel.mines(bytes.fromhex(SEED), CLIENT, 1, 3)
    safe = [tile for tile in range(25) if tile not in board]
    changes = {"scheme": "duel-mines", "commitment": DUEL_HASH, "outcome": board, "payout": 0}
    bet = flat_dice(1, opened=[safe[0], board[0], safe[1]], multiplier="1.135227", **changes)
    assert judged(bet) == VERIFIED
    assert judged(bet | {"payout": 1}) == mismatch("payout_mismatch")


def test_stakes_board_may_be_named_as_its_api_names_it():
    state = {"mines": BOARD, "minesCount": 3, "rounds": [{"field": BOARD[0]}]}
    assert judged(entry("mines", 1, state, 0)) == VERIFIED


def test_a_client_seed_copied_from_a_page_accuses_nobody():
    assert judged(flat_dice(1, "a b", client_seed="a\u00a0b")) == UNVERIFIABLE


def test_transactions_are_sent_to_the_right_command():
    assert "`fairwatch audit`" in audit_files([SAVED / "control.jsonl"]).unreadable[0]


def test_tiles_after_the_first_mine_are_no_steps_at_6proclub():
    bet = sixproclub("mines", outcome=[3, 4], opened=[0, 3, 1, 4], payout=0)
    rates = audit_records([bet]).win_rates["6proclub-mines"]
    assert (rates["steps"], rates["won"]) == (2, 1)


def test_a_finished_hand_is_judged_wherever_the_capture_holds_it():
    capture = json.loads((SAVED / "duel-blackjack.json").read_text())
    [bet], seeds = capture["bets"], [capture["seeds"][0]["seed"]["serverSeed"]]
    assert judged({"response": {"data": bet["final"]}}, seeds=seeds) == VERIFIED
    assert judged(bet | {"final": None}, seeds=seeds) == VERIFIED
    bet["final"]["blackjack"]["dealer"]["hands"][0]["cards"][1]["rank"] = "A"
    assert judged(bet, seeds=seeds) == mismatch("result_mismatch")


def test_a_person_may_count_from_one_but_an_archive_may_not():
    def mines(board, **more):
        return flat_dice(1, scheme="stake-mines", outcome=[each + 1 for each in board]) | more

    won = {"amount": 8, "payout": 9}
    assert judged(mines(BOARD[::-1], opened=[SAFE[-1] + 1], **won)) == VERIFIED
    assert judged(mines(BOARD, opened=[0], **won)) == UNVERIFIABLE
    assert judged(mines(BOARD, opened=[25], server_seed=None, **won), seeds=()) == UNVERIFIABLE
    assert judged(cloudbet(5) | {"outcome": [n + 1 for n in cloudbet(5)["outcome"]]}) == VERIFIED
    lone = audit_records([mines(BOARD[:1], mines=1)])
    assert accusations(lone) == ["board_mismatch"]
    assert "counted the tiles from 1" in lone.findings[0].message
    shifted = {"drawnNumbers": [each + 1 for each in stake_taken(3, 40, 10)]}
    assert judged(entry("keno", 3, shifted, 0), seeds=[SEED]) == mismatch("result_mismatch")


@pytest.mark.parametrize(
    ("cents", "verdict"), [(26, "mismatch"), (27, "verified"), (28, "verified"), (29, "mismatch")]
)
def test_a_result_on_the_edge_of_a_cent(cents, verdict):
    assert floor(2**24 / 3 * 0.99 * 100) == 553648127, "as a browser has it"
    commitment = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    shown = {"commitment": commitment, "outcome": str(Decimal(f"5536481.{cents}"))}
    report = derive("stake-limbo", "abc", "lucky", 109878, **shown).report
    assert verdicts(report) == {verdict: 1}


@pytest.mark.parametrize("form", ["[{}]", "{}\n"])
def test_a_python_repr_is_named(tmp_path, form):
    (path := tmp_path / "bets").write_text(form.format(flat_dice(1)))
    assert "as Python printed it" in audit_files([path]).unreadable[0]
