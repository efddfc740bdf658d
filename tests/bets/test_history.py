from decimal import Decimal

import pytest

from fairwatch.bets import audit_records
from tests.bets.records import (
    CLIENT,
    DUEL_HASH,
    SEED,
    STAKE_HASH,
    UNVERIFIABLE,
    VERIFIED,
    accusations,
    dice_entry,
    entry,
    flat_dice,
    judged,
    mines_entry,
    mismatch,
    stake_roll,
    verdicts,
)


def test_duplicate_downloads_count_once_and_a_finished_copy_replaces_an_open_one():
    slot = {"data": {"id": "s", "type": "softswiss"}}
    day = [dice_entry(1), dice_entry(2), slot]
    report = audit_records([dice_entry(2, active=True), *day, *day], seeds=[SEED])
    assert (verdicts(report), report.findings) == ({"verified": 2}, [])
    assert (report.duplicates, report.skipped) == (4, {"third-party": 1})


def test_a_forged_copy_does_not_hide_behind_the_real_one():
    both = judged(dice_entry(1), dice_entry(1, payout=9))
    assert both == ({"verified": 1, "mismatch": 1}, ["payout_mismatch"])


def test_gaps_are_innocent_and_games_we_skip_leave_none():
    tower = entry("Dragon Tower", 11, {}, 0)
    report = audit_records([*map(dice_entry, (10, 12, 14, 18)), tower], seeds=[SEED])
    [gap] = report.findings
    assert (gap.check, gap.severity, verdicts(report)) == ("nonce_gap", "info", {"verified": 4})
    assert gap.message.endswith("lacks 13, 15-17.")


def test_two_bets_on_one_nonce_are_a_fault_even_across_games():
    both = judged(mines_entry(1), dice_entry(1, id="another"))
    assert both == ({"verified": 1, "mismatch": 1}, ["nonce_repeat"])


def test_flat_records_without_ids_may_share_a_nonce():
    report = audit_records([flat_dice(1), flat_dice(1, amount=0, payout=0)])
    assert verdicts(report) == {"verified": 2}
    assert [(each.check, each.severity) for each in report.findings] == [("nonce_shared", "info")]


def test_returns_are_kept_apart_by_currency():
    bets = [dice_entry(nonce, currency="btc" if nonce else "sol") for nonce in range(21)]
    btc, sol = audit_records(bets).returns
    wins = sum(stake_roll(nonce) > 50.5 for nonce in range(1, 21))
    assert (btc.currency, btc.staked, btc.paid, btc.expected) == ("btc", 10, wins, Decimal("9.9"))
    assert (sol.currency, sol.bets) == ("sol", 1)


@pytest.mark.parametrize(
    ("seed", "says"),
    [(STAKE_HASH, "hash was pasted"), (CLIENT, "client seed"), ("f" * 64, "no commitment")],
)
def test_a_seed_that_opens_nothing_is_a_hint_and_no_accusation(seed, says):
    report = audit_records([dice_entry(1)], seeds=[seed])
    assert (verdicts(report), report.findings) == UNVERIFIABLE
    assert says in report.hints[0]
    assert report.unrevealed == {STAKE_HASH: 1}


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"server_seed": STAKE_HASH}, "hash was pasted"),
        ({"server_seed": CLIENT, "client_seed": SEED}, "client seed are swapped"),
        ({"server_seed": STAKE_HASH, "commitment": SEED}, "its hash are swapped"),
        ({"commitment": DUEL_HASH}, "Check the scheme"),
        ({"client_seed": CLIENT.upper()}, "lower case"),
        ({"client": "myLuck", "client_seed": "MyLuck"}, "small first letter"),
        ({"server_seed": SEED[:-1] + "O"}, "64 hex digits"),
        ({"client_seed": ""}, "client seed is empty"),
        ({"server_seed": f"“{SEED}\u200b”."}, "what copying added"),
        ({"client_seed": "1.23457E+15"}, "spreadsheet"),
        ({"client_seed": CLIENT.encode().decode("cp1252")}, "encoding"),
    ],
)
def test_the_usual_mistakes_are_explained(changes, says):
    report = audit_records([flat_dice(1, **changes)])
    assert (verdicts(report), report.findings) == UNVERIFIABLE
    assert says in report.hints[0]


def test_an_amount_that_a_spreadsheet_rounded_is_no_accusation():
    won = flat_dice(1, target=1, amount="0.123456789012")
    assert judged(won | {"payout": "0.123456789012"}) == VERIFIED
    assert judged(won | {"payout": "0.12345679"}) == UNVERIFIABLE
    assert judged(won | {"payout": "0.12"}) == mismatch("payout_mismatch")


def test_a_client_seed_is_never_trimmed():
    report = audit_records([flat_dice(1, client="seed", client_seed="seed ")])
    assert (verdicts(report), report.findings) == UNVERIFIABLE
    assert "spaces around it" in report.hints[0]


def test_a_nonce_off_by_one_is_explained_and_still_a_mismatch():
    report = audit_records([flat_dice(4) | {"nonce": 5}])
    assert accusations(report) == ["result_mismatch"]
    assert "Nonce 4 gives this result" in report.findings[0].message


def test_a_record_that_pairs_a_seed_with_another_commitment_is_a_mismatch():
    assert judged(flat_dice(1, server_seed=SEED[::-1])) == mismatch("commitment_mismatch")


def test_without_a_commitment_a_right_result_is_not_enough():
    assert judged(flat_dice(1, commitment=None)) == UNVERIFIABLE
    assert judged(flat_dice(1, commitment=None, outcome="0.01")) == UNVERIFIABLE


def test_an_archived_bet_is_known_by_its_seeds_whatever_its_type():
    assert judged(dice_entry(1, type="original")) == VERIFIED


def test_stakes_lookup_of_one_bet():
    bet = dice_entry(1)["data"]
    bet |= {"game": "dice", "state": bet["stateDice"], "clientSeed": {"seed": CLIENT}}
    bet |= {"serverSeed": {"seed": SEED, "seedHash": STAKE_HASH}}
    assert judged({"data": {"bet": {"iid": "house:1", "bet": bet}}}, seeds=()) == VERIFIED
