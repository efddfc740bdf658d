"""The browser's judge against Python's, in the games that read instructions."""

import pytest

from tests.engine import test_gamba_calls, test_ore
from tests.support import chromium
from tests.support.gamba_calls import bet, claim, close, commit, played, settle
from tests.support.ore import ore_casino, ore_round
from tests.support.stored import store
from tests.web.sites import website

pytestmark = chromium.MARKS


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


def ore_history():
    faults = [each for fault, _ in test_ore.CASES.values() for each in ({}, fault)]
    return [each for number, fault in enumerate(faults) for each in ore_round(number, **fault)]


def gamba_history():
    steps = [commit(), bet(), settle(0), bet(wager=5), settle(1), bet(), claim(), bet(), settle(2)]
    steps += bet(), 400, bet(), settle(3, seed="other"), close()
    return played(*steps, commit(seed="new"), bet(), settle(0, seed="swapped"))


@pytest.mark.parametrize(
    ("casino", "history", "provable"),
    [
        (ore_casino(), ore_history, {"commitment", "result", "entropy", "payment"}),
        (test_gamba_calls.CASINO, gamba_history, {"commitment", "terms"}),
    ],
    ids=["ore", "gamba"],
)
async def test_over_every_kind_of_fault(page, database, database_url, casino, history, provable):
    store(database, history(), casino)
    async with website(database_url, casino) as site:
        rounds = await chromium.judge_every_round(page, site)
    assert [each for each in rounds if each.disagreements()] == []
    assert {each.conclusion for each in rounds if each.verdict == "verified"} == {"passed"}
    failed = {check for e in rounds for check, status in e.browser.items() if status == "failed"}
    assert failed == {f"{each}_mismatch" for each in provable}
