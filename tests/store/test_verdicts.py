"""The store must reach the offline audit's verdicts, however events are batched and repeated."""

from random import Random

import pytest

from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.ledger.payments import is_payment
from tests.engine.scenarios import SCENARIOS, SETTLE, START
from tests.support.data import EXPECTED, audit, casino, checks, history, outline
from tests.support.rounds import landed, mines_round, signature
from tests.support.stored import store


@pytest.mark.parametrize("order", ["forwards", "backwards", "shuffled"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_one_transaction_at_a_time(database, name, order):
    scenario = SCENARIOS[name]
    transactions = scenario.transactions()[:: -1 if order == "backwards" else 1]
    if order == "shuffled":
        transactions = Random(name).sample(transactions * 2, 2 * len(transactions))
    report = store(database, transactions, casino(**scenario.rules), batch_size=1)
    assert outline(report) == scenario.expected()


@pytest.mark.parametrize("batch_size", [7, 1000])
def test_the_sample_history_gives_the_offline_findings_to_the_letter(database, batch_size):
    transactions = history() * 2
    Random(batch_size).shuffle(transactions)
    report = store(database, transactions, batch_size=batch_size)
    assert outline(report) == outline(EXPECTED)
    stored = {each["id"]: each for each in report["findings"]}
    for finding in audit(history())["findings"]:
        assert finding.items() <= stored[finding["id"]].items()


def test_a_close_becomes_verified_when_its_start_arrives(database):
    start, settle = landed(START, SETTLE)
    assert store(database, [settle])["rounds"] == {"mines": {"unverifiable": 1}}
    assert store(database, [start])["rounds"] == {"mines": {"verified": 1}}


def test_a_skipped_nonce_is_withdrawn_when_its_round_arrives(database):
    transactions = landed(*(event for nonce in range(3) for event in mines_round(nonce=nonce)))
    assert checks(store(database, transactions[:2] + transactions[4:])) == ["coverage_gap"]
    assert checks(store(database, transactions[2:4])) == []


def test_the_largest_numbers_are_stored(database):
    top = 2**64 - 1
    transactions = landed(*mines_round(nonce=top, stake=top, max_payout=top, timeout_slots=top))
    transactions[1]["slot"] = MAX_SLOT
    assert outline(store(database, transactions)) == ({"mines": {"verified": 1}}, [])


def test_raw_events_are_kept_even_if_undecodable(database):
    transactions = landed(START, b"no event of ours")
    assert checks(store(database, transactions * 2)) == ["event_undecodable"]
    with database.read() as session:
        (stored,) = session.rounds.with_signature(signature(transactions[0]))
        loose = session.loose_events.of(signature(transactions[1]))
    emitted = [event.payload for event in stored.events + loose if not is_payment(event)]
    assert emitted == [bytes(START), b"no event of ours"]
