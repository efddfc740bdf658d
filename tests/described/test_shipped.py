"""Each shipped description against its program's own logic, and when a rule may accuse."""

import json
from base64 import b64encode
from random import Random

import pytest

from fairwatch.casinos.described.schema import SHIPPED
from fairwatch.engine.core import Engine
from fairwatch.engine.offline import OfflineAudit
from fairwatch.engine.storage import MemoryStorage
from fairwatch.text.plain import report_json
from tests.described import programs
from tests.described.programs import FAULTS, Ledger, played
from tests.support.data import checks, outline, parsed
from tests.support.stored import store

CLOSED = b64encode(programs.event("BetsClosed")[:6]).decode()


def audited(ledger, transactions=None, **closing):
    offline = OfflineAudit(ledger.casino, ledger.records)
    for each in transactions or ledger.transactions:
        offline.add(ledger.casino.reader.transaction(parsed(each)))
    return report_json(offline.close(**closing))


def verdicts(report):
    return next(iter(report["rounds"].values()))


def honest(program):
    """Anchor Dice's roll is the house's word."""
    return "unverifiable" if program is programs.anchor_dice else "verified"


def with_faults(program, count=60):
    faults = FAULTS[program].split()
    ledger = played(program, count, dict(zip(range(1, 60, 5), faults, strict=False)))
    return ledger, sorted(e if e == "seed_reuse" else f"{e}_mismatch" for e in faults)


def edited(tmp_path, name, old, new):
    text = (SHIPPED / f"{name}.toml").read_text()
    assert old in text
    (tmp_path / "game.toml").write_text(text.replace(old, new))
    return tmp_path / "game.toml"


def test_every_shipped_description_is_played_here_and_says_what_it_was_tested_on():
    assert {each.stem for each in SHIPPED.iterdir()} == {each.__name__ for each in FAULTS}
    assert all("\ntested_on = " in each.read_text() for each in SHIPPED.iterdir())


@pytest.mark.parametrize("program", FAULTS)
def test_honest_rounds_are_verified_and_each_fault_gives_one_finding(program):
    ledger, expected = with_faults(program)
    report = audited(ledger)
    notes = ["draw_predictable"] * (program is programs.ox_roulette)
    assert sorted(each for each in checks(report) if each != "void_rate") == notes + expected
    assert verdicts(report).keys() <= {honest(program), "void", "mismatch"}
    assert verdicts(report)["mismatch"] == len(expected)


@pytest.mark.parametrize(
    "program", [programs.degen_roulette, programs.fabel_flip, programs.xone_mines]
)
def test_the_order_of_arrival_changes_no_verdict(program):
    ledger, expected = with_faults(program)
    storage = MemoryStorage(ledger.records)
    engine = Engine(ledger.casino, storage)
    for each in Random(1).sample(ledger.transactions, len(ledger.transactions)):
        engine.add(ledger.casino.reader.transaction(parsed(each)).events)
    assert sorted(each.check for each in storage.findings.values()) == expected


@pytest.mark.parametrize("program", [programs.anchor_dice, programs.xone_mines])
def test_the_service_raises_an_early_doubt_to_proof_as_the_audit_does(database, program):
    ledger = played(program, 32, {0: FAULTS[program].split()[0]})
    report = store(database, ledger.transactions, ledger.casino, batch_size=9)
    assert outline(report) == outline(audited(ledger))
    assert [each["severity"] for each in report["findings"]] == ["critical"]


def test_a_rule_that_has_not_held_accuses_nobody_though_others_have():
    report = audited(played(programs.degen_roulette, 4, {3: "refund"}))
    assert checks(report) == ["rule_unconfirmed"]
    assert verdicts(report) == {"verified": 3, "unverifiable": 1}


def test_losses_that_pay_nothing_do_not_confirm_a_payout(tmp_path):
    wrong = edited(tmp_path, "anchor_dice", "9850", "9900")
    report = audited(played(programs.anchor_dice, description=wrong))
    assert {*checks(report)} == {"rule_unconfirmed"}
    assert len(checks(report)) < verdicts(report)["unverifiable"] - 5


@pytest.mark.parametrize(
    ("program", "right", "wrong"),
    [
        (programs.fabel_flip, "from_le", "from_be"),
        (programs.degen_roulette, "seed[0]", "seed[1]"),
        (programs.spinx, "random % 2 ==", "random // 2 % 2 =="),
        (programs.degen_roulette, '"start.seed_hash if', '"start.player if'),
    ],
)
def test_a_wrong_rule_that_holds_by_chance_is_never_confirmed(tmp_path, program, right, wrong):
    description = edited(tmp_path, program.__name__, right, wrong)
    report = audited(played(program, 150, description=description))
    assert "rule_unconfirmed" in checks(report)
    assert "mismatch" not in verdicts(report)


def test_without_our_record_of_the_slot_hash_a_round_is_unverifiable():
    ledger = played(programs.fabel_flip, 5)
    ledger.records.pop()
    assert verdicts(audited(ledger)) == {"verified": 4, "unverifiable": 1}


def test_a_round_waits_for_the_seed_that_it_shares():
    assert verdicts(audited(played(programs.xone_mines, 6))) == {"verified": 5, "unverifiable": 2}


def test_a_player_who_cuts_the_log_of_a_bet_cannot_frame_the_casino():
    ledger = played(programs.ox_roulette, 10)
    spin = 1 + max(at for at, e in enumerate(ledger.transactions) if CLOSED in str(e))
    for each in ledger.transactions[spin - 17 : spin - 2]:
        each["meta"]["logMessages"] = ["Log truncated"]
    report = audited(ledger)
    assert "rule_unconfirmed" in checks(report)
    assert verdicts(report) == {"verified": 9, "unverifiable": 1}


def test_money_that_another_instruction_could_move_accuses_nobody():
    ledger = played(programs.anchor_dice, 20, {19: "payout"})
    assert checks(audited(ledger)) == ["payout_mismatch"]
    instructions = ledger.transactions[-1]["transaction"]["message"]["instructions"]
    instructions.append({"programIdIndex": 0, "accounts": [0, 1], "data": "3Bxs"})
    report = audited(ledger)
    assert (checks(report), verdicts(report)) == ([], {"unverifiable": 20})


@pytest.mark.parametrize(("first", "last", "expected"), [(1, 2, 4), (0, 3, 2)])
def test_nothing_is_alleged_from_the_order_within_a_slot(first, last, expected):
    ledger = Ledger("degen_roulette")
    for n in (0, 2, 6, 8):
        programs.degen_roulette(ledger, n, None)
    for each in ledger.transactions[first : last + 1]:
        each["slot"] = ledger.transactions[first]["slot"]
    report = audited(ledger, ledger.transactions[::-1])
    assert (checks(report), verdicts(report)["verified"]) == ([], expected)


def test_a_close_that_may_be_of_a_round_that_we_missed_accuses_nobody():
    ledger = played(programs.degen_roulette, 4)
    ledger.transactions[1]["slot"] = ledger.transactions[4]["slot"]
    assert "mismatch" not in verdicts(audited(ledger, ledger.transactions[1:]))


def test_a_second_close_is_found_where_keys_are_not_reused():
    ledger = played(programs.spinx, 6)
    again = json.loads(json.dumps(ledger.transactions[-1]))
    again["transaction"]["signatures"], again["slot"] = ["again"], again["slot"] + 1
    assert checks(audited(ledger, [*ledger.transactions, again])) == ["double_close"]


def test_results_that_the_house_chooses_raise_a_signal_and_fair_ones_do_not():
    def outcome(keeps):
        ledger = Ledger("anchor_dice")
        for n in range(500):
            programs.anchor_dice(ledger, n, None)
            if not keeps(ledger.transactions[-1]["meta"]["postBalances"][1] < 10**15, n):
                del ledger.transactions[-2:]
        return checks(audited(ledger))

    assert outcome(lambda won, n: True) == []
    assert "result_bias" in outcome(lambda won, n: not won or n % 8 == 0)


def test_a_bet_that_is_never_resolved_is_overdue():
    ledger = played(programs.anchor_dice, 3)
    del ledger.transactions[1]
    assert checks(audited(ledger, complete=True, last_slot=5000)) == ["round_overdue"]


def test_a_round_keeps_its_exact_amounts_and_what_was_due():
    ledger = played(programs.degen_roulette, 17, {16: "payout"})
    offline = OfflineAudit(ledger.casino)
    for each in ledger.transactions:
        offline.add(ledger.casino.reader.transaction(parsed(each)))
    offline.close()
    (money,) = (each.money for each in offline.rounds() if each.verdict == "mismatch")
    assert (money.stake, money.payout, money.due) == (10_000_016, 14_500_022, 14_500_023)
    assert sum(e.money.refund or 0 for e in offline.rounds()) == 30_000_027
