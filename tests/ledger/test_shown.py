"""The bank and the checked share on every surface, against what the simulator really moved."""

import html
import json
import re
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import pytest
from pydantic import TypeAdapter

from fairwatch.config import load_casino, load_settings
from fairwatch.ledger.figures import FLOW_KINDS
from fairwatch.model.rounds import WRAPPED_SOL
from fairwatch.sim.bank import ACCOMPLICE, SOL
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.runtime import address
from fairwatch.store.summary import read_summary
from fairwatch.text import shapes
from fairwatch.web.api import models
from fairwatch.web.metrics import StoreMetrics
from tests.alerts.conftest import sqlite_database
from tests.reports.support import DAY, MARCH_1, of_files, of_store, timed
from tests.support import data
from tests.support.chromium import MARKS, assert_usable
from tests.support.rounds import new_chain
from tests.support.service import fairwatch
from tests.support.stored import store, upgraded
from tests.web.sites import simulate, website

__all__ = ["sqlite_database"]

KIND_OF_CALL = {
    "top_up": "top_up",
    "withdraw_bank": "operator_withdrawal",
    "deposit": "deposit",
    "withdraw": "withdrawal",
    "migrate": "unexplained",
}
BUSY = {"deposits": 0.05, "top_ups": 0.03, "drained": 0.02}


class MinesOnly(SimulatedCasino):
    """While Crash takes bets, no balance tells a deposit from one."""

    def _run_crash(self):
        return iter(())


class World:
    """Notes each movement as the simulator makes it. Its conduct changes after a plain start."""

    def __init__(self, transactions=700, before=None, **changes):
        self.moved, self.open_stakes = [], {}
        simulated = MinesOnly(new_chain(), players=8)
        simulated.conduct = Conduct(moves_money=True, **before or {})
        self.bank, self.transactions = simulated.bank, []
        self._watch(self.bank)
        while len(self.transactions) < 200:
            self.transactions += simulated.step()
        simulated.conduct = replace(simulated.conduct, **changes)
        while len(self.transactions) < 200 + transactions:
            self.transactions += simulated.step()

    def _watch(self, bank):
        pay, start, settle, refund = bank.pay, bank.start, bank.settle, bank.refund

        def paying(signer, name, wallet, gain, token=SOL):
            if (paid := pay(signer, name, wallet, gain, token)) and gain:
                self.moved.append((bank.chain.slot, KIND_OF_CALL[name], abs(gain)))
            return paid

        def starting(game, *more, **named):
            start(game, *more, **named)
            self.open_stakes[id(game)] = game

        def closing(close):
            def closed(game, *more, **named):
                close(game, *more, **named)
                self.open_stakes.pop(id(game), None)

            return closed

        bank.pay, bank.start = paying, starting
        bank.settle, bank.refund = closing(settle), closing(refund)

    @property
    def holds(self):
        return self.bank.chain.lamports[self.bank.vault]

    def sums(self, slots=range(2**62)):
        sums = Counter()
        for slot, kind, amount in self.moved:
            sums[kind] += amount * (slot in slots)
        return {kind: str(sums[kind]) for kind in FLOW_KINDS}


@pytest.fixture(scope="module")
def busy():
    world = World(**BUSY)
    assert {kind for _, kind, _ in world.moved} >= {"top_up", "deposit", "unexplained"}
    return world


def run(folder, command, transactions, *flags):
    history = data.write_lines(folder / "history.jsonl", transactions)
    return fairwatch(command, history, "--idl", data.IDL, *flags).stdout


def in_sol(lamports):
    return f"{lamports // 10**9:,}.{lamports % 10**9:09}".rstrip("0").rstrip(".") + "\xa0SOL"


async def page_of(site, path):
    response = await site.request(path)
    assert response.status == 200
    return html.unescape(await response.text())


def test_an_audit_shows_what_the_simulator_moved_and_who_did(busy, tmp_path):
    audit = json.loads(run(tmp_path, "audit", busy.transactions, "--json"))
    bank = TypeAdapter(shapes.Bank).validate_python(audit["bank"])
    [sol] = bank["tokens"]
    assert (sol["token"], sol["holds"], sol["moved"]) == (WRAPPED_SOL, str(busy.holds), busy.sums())
    assert bank["operator"] == {"source": "worked_out", "addresses": [busy.bank.operator]}
    assert bank["accounts"] == {"source": "worked_out", "addresses": [busy.bank.vault]}
    assert audit["money_checked"]["mines"] == {"stakes": 1, "payouts": 1}
    page = tmp_path / "report.html"
    printed = [run(tmp_path, "audit", busy.transactions)]
    printed += run(tmp_path, "report", busy.transactions, "--html", page), page.read_text()
    for each in printed:
        assert in_sol(busy.holds) in each
        assert in_sol(int(busy.sums()["unexplained"])) in each
        assert "100.0% of stakes, 100.0% of payouts" in each


def test_the_bank_owes_open_stakes_and_unclaimed_wins():
    world = World(300, {"credits_wins": True})
    owed = sum(game.charged for game in world.open_stakes.values()) + world.bank._credited.total()
    report = of_files(world.transactions)
    assert int(report["bank"]["tokens"][0]["owes"]) == owed > 0
    assert report["money_checked"]["mines"]["stakes"] == 1
    assert report["money_checked"]["mines"]["payouts"] < 0.5


def test_a_configured_operator_is_said_to_be_so_and_answers_for_its_wallet(busy):
    operators = sorted([busy.bank.operator, ACCOMPLICE])
    casino = load_casino(load_settings(idl=data.IDL, ledger={"operators": operators}))
    bank = of_files(busy.transactions, casino)["bank"]
    assert bank["operator"] == {"source": "configured", "addresses": operators}
    assert bank["tokens"][0]["moved"]["unexplained"] == "0"


def test_a_transaction_that_is_missing_shows_as_unseen(busy):
    drains = [each for each in busy.transactions if "Migrate" in str(each["meta"]["logMessages"])]
    amount = next(amount for _, kind, amount in busy.moved if kind == "unexplained")
    moved = of_files([e for e in busy.transactions if e is not drains[0]])["bank"]["tokens"][0]
    assert (moved["moved"]["unseen_out"], moved["moved"]["unseen_in"]) == (str(amount), "0")


def test_the_checked_share_is_by_amount(busy):
    """The first half comes as logs alone, with no balances."""
    middle = busy.transactions[len(busy.transactions) // 2]["slot"]
    whole = of_files(busy.transactions)
    logs = [
        each | {"meta": {"err": None, "logMessages": each["meta"]["logMessages"]}}
        if each["slot"] < middle
        else each
        for each in busy.transactions
    ]
    early = of_files([each for each in busy.transactions if each["slot"] < middle])
    paid_early, paid = (
        sum(int(e["paid"]) + int(e["refunded"]) for e in report["money"])
        for report in (early, whole)
    )
    checked = of_files(logs)["money_checked"]["mines"]
    assert checked["payouts"] == pytest.approx(1 - paid_early / paid, abs=1e-6)
    assert 0.1 < checked["stakes"] < 0.9


def test_a_period_has_its_own_movements_from_files_and_the_store(busy, database):
    slots = [each["slot"] for each in busy.transactions]
    edges = [0, slots[400], slots[650], 2**62]
    times = (MARCH_1 + DAY * sum(slot >= edge for edge in edges[1:]) for slot in slots)
    transactions = timed(busy.transactions, times)
    store(database, transactions, batch_size=200)
    for number in range(3):
        day = str(date(2026, 3, 1) + timedelta(number))
        filed, stored = of_files(transactions, None, day, day), of_store(database, None, day, day)
        assert filed["bank"]["tokens"][0]["moved"] == busy.sums(range(*edges[number:][:2]))
        assert (stored["bank"], stored["money_checked"]) == (filed["bank"], filed["money_checked"])
    assert of_store(database)["bank"] == of_files(transactions)["bank"]


async def test_the_service_shows_the_same_and_lists_each_movement(busy, database, database_url):
    store(database, busy.transactions)
    async with website(database_url) as site:
        bank = await site.json("/api/v1/bank")
        assert bank == of_files(busy.transactions)["bank"]
        summary = await site.json("/api/v1/summary")
        assert summary["money_checked"]["mines"] == {"stakes": 1, "payouts": 1}
        for kind in ("", "unexplained"):
            listed, cursor = [], ""
            while cursor is not None:
                page = await site.json(f"/api/v1/bank/movements?{kind=!s}&limit=7&cursor={cursor}")
                TypeAdapter(models.MovementPage).validate_python(page)
                listed, cursor = listed + page["movements"], page["next"]
            found = [(each["slot"], each["kind"], int(each["amount"])) for each in listed]
            assert sorted(found) == sorted(each for each in busy.moved if kind in ("", each[1]))
            assert [each[0] for each in found] == sorted((e[0] for e in found), reverse=True)
        other = await site.json(f"/api/v1/bank/movements?token={address('no mint')}")
        assert other == {"movements": [], "next": None}
        for bad in ("kind=gift", "cursor=1", "token=x", "from_slot=2&to_slot=1", "game=mines"):
            assert await site.status(f"/api/v1/bank/movements?{bad}") == 422
            assert await site.status(f"/bank?{bad}") == 422
        assert in_sol(busy.holds) in await page_of(site, "/bank")
        assert busy.bank.vault in await page_of(site, "/?lang=es")
    samples = metrics_of(database)
    assert samples["fairwatch_bank_holds_units", WRAPPED_SOL] == busy.holds
    assert samples["fairwatch_money_checked_ratio", "mines", "payouts"] == 1
    for kind, amount in busy.sums().items():
        assert samples["fairwatch_bank_moved_units_total", WRAPPED_SOL, kind] == int(amount)


def metrics_of(database):
    families = StoreMetrics(database, data.casino()).collect()
    return {(e.name, *e.labels.values()): e.value for family in families for e in family.samples}


def test_many_tokens_make_few_labels(sqlite_database):
    world = World(100)
    store(sqlite_database, world.transactions)
    with sqlite_database.write() as session:
        books = session.ledger.books()
        books.reserves |= {address("mint", n): books.reserves[WRAPPED_SOL] for n in range(50)}
        session.state.put("bank", books)
    assert sum(key[0] == "fairwatch_bank_holds_units" for key in metrics_of(sqlite_database)) == 8


@pytest.mark.parametrize(
    ("check", "kind", "conduct"),
    [
        ("unexplained_outflow", "unexplained", {"drained": 0.02}),
        ("bank_short", "operator_withdrawal", {"emptied": True, "before": {"credits_wins": True}}),
    ],
)
async def test_a_finding_leads_to_its_movements(sqlite_database, sqlite_url, check, kind, conduct):
    world = World(400, **conduct)
    store(sqlite_database, world.transactions)
    async with website(sqlite_url) as site:
        finding = next(each for each in await site.findings() if each["check"] == check)
        amounts = [e[2] for e in world.moved if e[1] == kind and e[0] <= finding["until_slot"]]
        page = await page_of(site, f"/findings/{finding['id']}")
        assert in_sol(max(amounts)) in page
        assert in_sol(amounts[-1]) in await page_of(
            site, re.search(r'href="(/bank\?[^"#]+)', page)[1]
        )


async def test_unpaid_winnings_lead_to_the_wins(sqlite_database, sqlite_url):
    store(sqlite_database, World(300, {"unpaid": 1.0}).transactions)
    async with website(sqlite_url) as site:
        [finding] = (each for each in await site.findings() if each["check"] == "winnings_unpaid")
        rounds = (await site.json(f"/api/v1/findings/{finding['id']}/rounds"))["rounds"]
        assert len(rounds) >= 20
        assert all(int(each["play"]["payout"] or each["play"]["refund"]) for each in rounds)
        assert "We saw no such movement" in await page_of(site, f"/findings/{finding['id']}")


async def test_an_unknown_bank_is_said_to_be_so_with_no_zeros(sqlite_database, sqlite_url):
    simulate(sqlite_database, 60)
    async with website(sqlite_url) as site:
        bank = await site.json("/api/v1/bank")
        assert (bank["status"] != "known", bank["tokens"]) == (True, [])
        for path in ("/", "/bank"):
            page = await page_of(site, path)
            assert "The bank is unknown" in page
            assert "Owes players" not in page
    samples = metrics_of(sqlite_database)
    assert samples["fairwatch_bank_known",] == 0
    assert not any("_units" in name for name, *_ in samples)


def test_the_upgrade_counts_the_rounds_that_are_stored(busy, database, tmp_path):
    store(database, busy.transactions[:300])
    with upgraded(database, tmp_path) as session:
        assert read_summary(session).checked(["mines"]) == {"mines": (1, 1)}


@MARKS[0]
@MARKS[1]
async def test_the_pages_are_usable_on_a_phone(page, busy, sqlite_database, sqlite_url):
    store(sqlite_database, busy.transactions)
    async with website(sqlite_url) as site:
        finding = next(e for e in await site.findings() if e["check"] == "unexplained_outflow")
        for path in ("/", "/bank?lang=es", f"/findings/{finding['id']}"):
            await page.goto(site.url + path)
            await assert_usable(page)
