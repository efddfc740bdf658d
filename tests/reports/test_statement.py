"""Money, harm and the digest, against amounts that the tests work out for themselves."""

import csv
import io
from dataclasses import replace
from hashlib import sha256, shake_256
from random import Random

import pytest
from msgspec.structs import replace as changed

from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import Money, Round
from fairwatch.model.values import Amount, Multiplier
from fairwatch.reports.sums import harm_in
from fairwatch.sim import wire
from fairwatch.text.language import LANGUAGES
from fairwatch.web.reports import harm_csv, report_html
from tests.ledger import shapes
from tests.ledger.test_check import paying
from tests.reports.support import MARCH_1, agreed, lacks, of_files, statement_of, timed
from tests.support import data
from tests.support import gamba_calls as calls
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl, gamba_casino, gamba_game
from tests.support.rounds import ALICE, BOB, landed, mines_round, new_chain, round_id, signature

SOL = "So11111111111111111111111111111111111111112"
USDC = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
START, SETTLE = mines_round()
# Two safe tiles among three mines pay the published 12,792 basis points.
WINNINGS = 1_279_200
SPARE_TILES = [t for t in range(25) if not (SETTLE.mines_mask | SETTLE.revealed_mask) >> t & 1]
LOST = {"is_win": False, "payout": 0, "multiplier_bps": 0}


def shortfalls(report):
    return [each["shortfall"] for each in report["harm"]], len(report["harm_unmeasured"])


def test_amounts_are_exact_past_what_a_float_or_64_bits_hold():
    stake = 2**63 + 1
    played = [mines_round(nonce=n, stake=stake, max_payout=2**64 - 1) for n in range(3)]
    void = mines_round(BOB, stake=2**53 + 1)[0], wire.MinesCancelled(BOB, 0, 2**53 + 1)
    (money,) = of_files(landed(*(e for each in (*played, void) for e in each)))["money"]
    assert (money["staked"], money["paid"], money["refunded"]) == (
        str(3 * stake + 2**53 + 1),
        str(3 * (stake * 12_792 // 10_000)),
        str(2**53 + 1),
    )
    assert (money["actual_return"], money["expected_return"]) == (pytest.approx(1.2792), 0.985)


def test_each_token_has_its_own_money_and_harm():
    def game(nonce, mint, **changes):
        payload = gamba_game(nonce, bet=(20_000,), **changes)
        return payload[:72] + mint + payload[104:]

    games = game(0, from_base58(USDC)), game(1, BOB, payout=-777), game(2, from_base58(USDC))
    statement = statement_of(landed(*games), gamba_casino())
    report = statement.to_json()
    assert {each["token"]: (each["staked"], each["paid"]) for each in report["money"]} == {
        USDC: ("2000002", "4000004"),
        to_base58(BOB): ("1000001", "1999225"),
    }
    assert [(each["token"], each["shortfall"]) for each in report["harm"]] == [
        (to_base58(BOB), "777")
    ]
    assert "4.000004\N{NO-BREAK SPACE}USDC" in report_html(statement, LANGUAGES["en"])


@pytest.mark.parametrize(
    ("close", "expected"),
    [
        (replace(SETTLE, payout=WINNINGS - 777), (["777"], 0)),
        (replace(SETTLE, payout=WINNINGS + 1), ([], 0)),
        (replace(SETTLE, multiplier_bps=12_000, payout=1_200_000), (["79200"], 0)),
        (replace(SETTLE, multiplier_bps=12_000, payout=1_100_000), (["179200"], 0)),
        (replace(SETTLE, multiplier_bps=12_000), ([], 0)),
        (replace(SETTLE, multiplier_bps=20_000, payout=1_500_000), ([], 0)),
        (replace(SETTLE, bust_tile=SPARE_TILES[0], **LOST), ([], 1)),
        (
            replace(SETTLE, mines_mask=1 << SPARE_TILES[0], bust_tile=SPARE_TILES[0], **LOST),
            ([], 1),
        ),
        (wire.MinesCancelled(ALICE, 0, 999_990), (["10"], 0)),
        (wire.MinesCancelled(ALICE, 0, 1_000_010), ([], 0)),
    ],
    ids=[
        "paid short",
        "overpaid",
        "low multiplier",
        "low multiplier and less still",
        "low multiplier and the right payout",
        "high multiplier and more than was due",
        "bust on no mine",
        "bust on a false board",
        "refunded short",
        "refunded too much",
    ],
)
def test_harm_is_what_is_proved_missing(close, expected):
    report = of_files(landed(START, close))
    assert report["rounds"] == {"mines": {"mismatch": 1}}
    assert shortfalls(report) == expected


def test_a_false_roll_costs_what_the_true_one_pays():
    casino = data.casino(dice_idl(), dice=DICE_RULES)
    # Every roll but 100 wins 98/99 of the stake, and every roll but 1 loses.
    robbed, favoured = dice_bet(0, target=100, roll=100), dice_bet(1, target=2, roll=1)
    report = of_files(landed(robbed, favoured), casino)
    assert report["rounds"] == {"dice": {"mismatch": 2}}
    assert shortfalls(report) == (["989898"], 0)


def test_a_round_belongs_to_the_utc_day_on_which_it_closed():
    events = (*mines_round(stake=1000), *mines_round(nonce=1, stake=10), mines_round(nonce=2)[0])
    history = timed(landed(*events), [MARCH_1 - 9, MARCH_1 - 1, MARCH_1 - 1, MARCH_1, MARCH_1])
    february, march = of_files(history, last="2026-02"), of_files(history, None, "2026-03-01")
    assert [each["money"][0]["staked"] for each in (february, march)] == ["1000", "10"]
    assert march["rounds"] == {"mines": {"verified": 1}}
    assert (march["scope"]["open_rounds"], february["scope"]["open_rounds"]) == (1, 0)
    whole = of_files(history)
    assert whole["rounds"] == data.audit(history)["rounds"]
    assert [each["digest"] for each in whole["days"]] == [february["digest"], march["digest"]]
    timeless = of_files(timed(history, [None] * 5), last="2026-03")
    assert (timeless["rounds"], lacks(timeless)) == ({}, {"undated"})


def test_the_digest_follows_its_published_recipe():
    history = landed(START, SETTLE)
    payloads = [data.reading(each).events[0].payload for each in history]
    parts = sorted(
        sha256(f"{signature(each)} {each['slot']} ".encode() + payload).digest()
        for each, payload in zip(history, payloads, strict=True)
    )
    factor = int.from_bytes(shake_256(sha256(b"".join(parts)).digest()[:16]).digest(384))
    prime = 2**3072 - 1_103_717
    assert pow(3, prime - 1, prime) == 1
    assert of_files(history)["digest"] == sha256((factor % prime).to_bytes(384)).hexdigest()


def test_the_digest_rests_on_the_rounds_and_nothing_else():
    history = data.history()
    report = of_files(history)
    muddled = [each | {"blockTime": 5, "transactionIndex": None} for each in history] * 2
    Random(0).shuffle(muddled)
    assert agreed(of_files(muddled)) == agreed(report)
    one, other = (of_files(landed(START, replace(SETTLE, payout=n))) for n in (1, 2))
    assert (
        len({report["digest"], of_files(history[:-1])["digest"], one["digest"], other["digest"]})
        == 4
    )


def test_text_stays_text_in_the_csv_and_the_page():
    statement = statement_of(landed(START, replace(SETTLE, payout=1)), name="<script>x</script>")
    assert statement.harm[0].round == round_id(ALICE, 0)
    statement.harm[0] = changed(statement.harm[0], player="=1+1", round="\t@x")
    (row,) = csv.DictReader(io.StringIO(harm_csv(statement)))
    assert (row["player"], row["round"], row["shortfall"]) == ("'=1+1", "'\t@x", "1279199")
    for language in LANGUAGES.values():
        page = report_html(statement, language)
        assert not any(each in page for each in ("<script", "src=", "http://", "https://"))


def test_a_list_that_is_cut_short_keeps_its_totals_and_says_so():
    rounds = (mines_round(nonce=n) for n in range(3))
    events = (e for start, settle in rounds for e in (start, replace(settle, payout=WINNINGS - 5)))
    report = of_files(landed(*events), most_listed=1)
    assert (len(report["harm"]), report["harm_totals"][0]["shortfall"]) == (1, "15")
    assert "cut" in lacks(report)


def test_a_short_payment_is_harm_and_its_record_is_not_in_the_digest():
    chain, played = new_chain(), shapes.game()
    history = [
        shapes.begun(played, chain),
        shapes.in_sol(played, played.settle.payout - 500).land(chain),
    ]
    checked = of_files(history)
    del history[1]["meta"]["preBalances"]
    unchecked = of_files(history)
    assert [(each["shortfall"], each["token"]) for each in checked["harm"]] == [("500", SOL)]
    assert (unchecked["harm"], unchecked["digest"]) == ([], checked["digest"])


def test_a_wrong_figure_is_no_harm_if_the_right_amount_was_paid():
    chain, played = new_chain(), shapes.game()
    due = played.settle.payout
    played = replace(played, settle=replace(played.settle, payout=5))
    history = [shapes.begun(played, chain), shapes.in_sol(played, due).land(chain)]
    report = of_files(history, paying())
    assert (report["rounds"], shortfalls(report)) == ({"mines": {"mismatch": 1}}, ([], 0))


def test_the_scope_gives_a_cap_its_token_and_misses_no_payment_of_a_loss():
    scope = statement_of(landed(*mines_round(bust=True, max_payout=7)), paying()).scope
    assert Amount(7, SOL) in [each.value for each in scope.terms]
    assert [each.check for each in scope.not_run] == ["slot_hash_mismatch"]


def test_calls_that_only_one_auditor_fetched_are_not_in_the_digest():
    history = calls.played(calls.commit(), calls.bet(), calls.settle(0))
    whole, bare = (of_files(each, gamba_casino()) for each in (history, history[-1:]))
    assert whole["rounds"] != bare["rounds"]
    assert (whole["digest"], whole["money"]) == (bare["digest"], bare["money"])


@pytest.mark.parametrize(("payout", "shortfall"), [(1900, 100), (1950, None)])
def test_with_no_due_a_wrong_multiplier_is_priced_only_if_the_payout_follows_it(payout, shortfall):
    facts = {"expected": Multiplier(20_000), "observed": Multiplier(19_000)}
    wrong = Finding(check="multiplier_mismatch").saying(**facts)
    round_ = Round("flip", "1", "", 1, "", 0, None, None)
    assert harm_in(round_, Money(1000, payout), [wrong]).shortfall == shortfall
