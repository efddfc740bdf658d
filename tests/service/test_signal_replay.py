"""A reaudit withdraws the signals' warnings that today's rules do not support, and no others."""

import pytest

from fairwatch.service.monitor.reaudit import reaudit
from fairwatch.sim import wire
from tests.support.data import casino, checks
from tests.support.rounds import digest, fair_round, landed, new_chain
from tests.support.stored import store, stored_report

TOLERANT = {"signals": {"allowed_void_share": 0.3}}


def games(chain, numbers):
    """One in five is cancelled."""
    events = []
    for number in numbers:
        start, settle = fair_round(digest(number))
        cancel = wire.MinesCancelled(start.user, start.nonce, 1_000_000)
        events += start, settle if number % 5 else cancel
    return landed(*events, chain=chain)


@pytest.fixture
def chain(database, monkeypatch):
    monkeypatch.setattr("fairwatch.service.monitor.reaudit._ROUNDS_AT_ONCE", 30)
    chain = new_chain()
    assert checks(store(database, games(chain, range(100)))) == ["void_rate"]
    return chain


def test_a_warning_that_the_rules_still_support_stands(database, chain):
    assert not reaudit(database, casino(), lambda _: None).withdrawn
    assert checks(stored_report(database, casino())) == ["void_rate"]


def test_one_that_they_do_not_is_withdrawn_with_the_reason_and_stays_so(database, chain):
    outcome = reaudit(database, casino(**TOLERANT), lambda _: None, reason="A known outage")
    assert [each.check for each in outcome.withdrawn.values()] == ["void_rate"]
    assert not checks(store(database, games(chain, range(100, 140)), casino(**TOLERANT)))
    with database.read() as session:
        [withdrawal] = (e.triage.withdrawal for e in session.findings.page(statuses=["withdrawn"]))
    assert (withdrawal.cause, withdrawal.reason) == ("reaudit", "A known outage")


def test_pruned_rounds_cannot_show_a_warning_to_be_wrong(database, chain):
    with database.write() as session:
        session.state.put("pruned_slot", 1)
    assert not reaudit(database, casino(**TOLERANT), lambda _: None).withdrawn
