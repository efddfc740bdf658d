"""More cheating withdraws no proof, and an amount in the player's favour is no fault."""

from random import Random

import pytest

from fairwatch.engine.confirmation import RuleHistory
from fairwatch.engine.core import Engine
from fairwatch.engine.storage import MemoryStorage
from fairwatch.service.monitor.reaudit import reaudit
from fairwatch.verify import stored as evidence
from fairwatch.verify.rederivation import rederive_evidence
from tests.described import programs
from tests.described.programs import MINT, OTHER, played
from tests.described.test_shipped import audited, edited, honest, verdicts
from tests.support.data import checks, outline, parsed
from tests.support.stored import store, stored_report


def robbed(later_short):
    """Sixty fair games, five wins paid short, and then so many more."""
    short = dict.fromkeys(range(60, 65 + later_short), "payout")
    return played(programs.anchor_dice, 65 + later_short, short)


def proofs(report):
    return {each["id"] for each in report["findings"] if each["severity"] == "critical"}


def test_paying_more_games_short_withdraws_no_proof():
    before, after = proofs(audited(robbed(0))), proofs(audited(robbed(260)))
    assert (len(before), len(after)) == (5, 265)
    assert before < after


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_the_order_of_arrival_does_not_change_what_is_confirmed(database, order):
    ledger = robbed(30)
    arriving = ledger.transactions[:: -1 if order == "newest first" else 1]
    if order == "shuffled":
        Random(1).shuffle(arriving)
    report = store(database, arriving, ledger.casino, batch_size=16)
    assert len(proofs(report)) == 35
    assert proofs(report) == proofs(audited(ledger))


def test_matches_that_only_arrive_first_confirm_nothing_for_good():
    ledger = played(programs.anchor_dice, 120, dict.fromkeys(range(60), "payout"))
    storage = MemoryStorage()
    engine = Engine(ledger.casino, storage)
    for half in (ledger.transactions[120:], ledger.transactions[:120]):
        readings = (ledger.casino.reader.transaction(parsed(each)) for each in half)
        engine.add(event for each in readings for event in each.events)
    assert {each.check for each in storage.findings.values()} == {"rule_unconfirmed"}


def test_a_database_from_before_rules_had_a_history_keeps_its_proofs(database, monkeypatch):
    ledger = robbed(30)
    before = proofs(store(database, ledger.transactions[:130], ledger.casino))
    with database.write() as session:
        assert session.state.get("rule histories:anchor_dice", dict)
        session.state.forget("rule histories:anchor_dice")
    assert len(before) == 5
    assert before < proofs(store(database, ledger.transactions[130:], ledger.casino))
    monkeypatch.setattr(evidence, "_NEWEST_FOR_A_RULE", 0)
    monkeypatch.setattr(evidence, "_NEARBY_ROUNDS", 0)
    with database.read() as session:
        accused = session.findings.page(id=min(before))[0].finding
        stored = session.rounds.get(accused.game, accused.round)
        file = evidence.gather_evidence(session, ledger.casino, stored)
    assert rederive_evidence(file, ledger.casino)[0].round.verdict == "mismatch"


def test_a_wrong_rule_for_a_coin_is_hardly_ever_confirmed_for_good():
    random = Random(0)
    runs = ({slot: random.choice((2, -6)) for slot in range(100)} for _ in range(2000))
    assert sum(RuleHistory().after("coin", each).confirmed_slot is not None for each in runs) <= 1


def test_a_long_history_is_summed_and_a_change_in_that_part_is_not_guessed_at():
    history = RuleHistory().after("coin", {slot: (2, -2)[slot % 2] for slot in range(2000)})
    assert len(history.steps) < 600
    assert history.after("coin", {3000: 29, 3001: 1}).confirmed_slot == 3001
    assert history.after("coin", {0: 30}) is None


def test_a_rule_that_was_corrected_does_not_inherit_a_confirmation(database, tmp_path):
    ledger = robbed(0)
    store(database, ledger.transactions, ledger.casino)
    other = programs.Ledger(edited(tmp_path, "anchor_dice", "9850", "9900")).casino
    assert len(reaudit(database, other, lambda _: None).withdrawn) == 5
    assert not proofs(stored_report(database, other))


@pytest.mark.parametrize(
    ("program", "gift"),
    [
        (programs.degen_roulette, "rakeback"),
        (programs.degen_roulette, "jackpot"),
        (programs.anchor_dice, "bonus"),
    ],
)
def test_a_surplus_is_one_note_for_the_game_and_its_rounds_are_verified(database, program, gift):
    ledger = played(program, 40, dict.fromkeys(range(0, 40, 2), gift))
    report = audited(ledger)
    found = [each for each in report["findings"] if each["check"] != "void_rate"]
    assert [(e["check"], e["severity"], e["round"]) for e in found] == [
        ("payment_surplus", "info", None)
    ]
    assert verdicts(report).keys() <= {honest(program), "void"}
    stored = store(database, ledger.transactions, ledger.casino, batch_size=7)
    assert outline(stored) == outline(report)


def test_rakeback_on_most_games_hides_no_short_payment():
    faults = {n: "rakeback" for n in range(60) if n % 3} | {30: "payment"}
    found = checks(audited(played(programs.degen_roulette, 60, faults)))
    assert {*found} - {"void_rate"} == {"payment_mismatch", "payment_surplus"}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('declared = "start.stake"\nequals = "min(start.stake, 10000038)"', "payment_mismatch"),
        ('declared = "start.stake"\nequals = "max(start.stake, 10000001)"', "payment_surplus"),
        (
            'declared = "start.stake"\nequals = "min(start.stake, 10000038)"\ntaken = false',
            "payment_surplus",
        ),
    ],
)
def test_more_taken_is_a_fault_and_less_taken_is_not(tmp_path, rule, expected):
    added = f'[rules.taken]\ncheck = "payment_mismatch"\n{rule}\n\n[round]'
    description = edited(tmp_path, "degen_roulette", "[round]", added)
    report = audited(played(programs.degen_roulette, 40, description=description))
    assert {*checks(report)} - {"void_rate"} == {expected}


def test_a_higher_fee_is_no_surplus(tmp_path):
    description = edited(tmp_path, "timba", 'at_most = "pot // 10"', 'equals = "pot // 100"')
    report = audited(played(programs.timba, 10, description=description))
    assert {*checks(report)} == {"rule_unconfirmed"}


def test_repeating_a_moment_after_the_close_withdraws_no_proof():
    ledger = played(programs.spinx, 30, {29: "payout"})
    before = proofs(audited(ledger))
    accounts = [programs.key("joiner", 29), OTHER, OTHER, MINT, programs.key("pool", 29)]
    ledger.send("join_coinflip", bytes(49), accounts)
    assert len(before) == 1
    assert proofs(audited(ledger)) == before
