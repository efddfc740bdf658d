"""`init` learns the rule from a node, and `run` holds the casino to it."""

import asyncio
import json
import tomllib
from functools import partial

import pytest

from fairwatch.config import read_profiles
from fairwatch.init import Wishes, discover
from fairwatch.init.sampling import parse_reference
from fairwatch.rpc import connect
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.node import Node
from tests.ledger import shapes
from tests.ledger.ledger import MINT, OPERATOR, VAULT, Ledger, key
from tests.ledger.shapes import begun, game, history, in_sol, in_tokens
from tests.support.data import PROGRAM
from tests.support.rounds import new_chain, signature
from tests.support.service import eventually, fairwatch, watching
from tests.verify.support import verify

RULES = {"mines": {"settle": {"tokens": ["SOL"]}}}


@pytest.fixture
async def node():
    async with Node(Archive(new_chain(), slot_hashes=False)) as running:
        yield running


async def learn(node, transactions):
    """Return the proposal, and the rounds that it accuses in the sample."""
    node.archive.add(transactions)
    reference = parse_reference(signature(transactions[1]))
    wishes = Wishes(read_profiles(), assume_layout=True)
    async with connect([node.url], 5000) as rpc:
        found = await discover(rpc, reference, wishes, lambda *_: None)
    findings = found.proposal.trial(found.events).report.findings
    return found.proposal, [each.round for each in findings if each.severity == "critical"]


@pytest.mark.parametrize(
    ("shape", "account", "rule"),
    [
        (shapes.with_tip, "wallet", {"tokens": ["SOL"]}),
        (shapes.closing, "derived", {"tokens": ["SOL"], "wallet_seed": "player"}),
        (shapes.routed, "seat", {"tokens": ["SOL"], "place": 2, "user_place": 3}),
        (partial(in_tokens, fee=100, opened=True), "wallet", {"tokens": [MINT]}),
        (in_tokens, "seat", {"tokens": [MINT], "place": 2, "user_place": 3}),
    ],
)
async def test_the_rule_is_learnt_despite_short_payments(node, shape, account, rule):
    transactions, wronged = history(node.archive.chain, shape, account, short=(2, 9))
    proposal, accused = await learn(node, transactions)
    assert proposal.rules["payments"] == {"mines": {"settle": rule}}
    assert accused == wronged


def into_a_pool(played, paid):
    return in_sol(played, 0, then=lambda ledger: ledger.credit(VAULT, key("escrow"), paid))


@pytest.mark.parametrize("shape", [lambda played, _: in_sol(played, 0), into_a_pool])
async def test_winnings_that_are_only_credited_give_no_rule(node, shape):
    proposal, accused = await learn(node, history(node.archive.chain, shape, "seat")[0])
    assert ("payments" in proposal.rules, accused) == (False, [])


@pytest.mark.parametrize(("games", "stated"), [(60, True), (16, False)])
async def test_the_operator_and_the_bank_are_written_only_if_sure(node, games, stated):
    proposal, _ = await learn(node, history(node.archive.chain, in_sol, games=games)[0])
    ledger = {"operators": [OPERATOR], "bank": [VAULT]}
    assert proposal.rules.get("ledger") == (ledger if stated else None)
    said = " ".join(proposal.established if stated else proposal.assumed)
    assert f"{OPERATOR} signed" in said
    assert f"{VAULT} took or paid 100% of the SOL" in said


async def test_one_win_that_is_claimed_later_shows_that_credit_is_in_use(node):
    chain, played, claim = node.archive.chain, game(9), Ledger()
    transactions = [*history(chain, in_sol)[0], begun(played, chain), in_sol(played, 0).land(chain)]
    with claim.call(PROGRAM, VAULT, played.wallet):
        claim.credit(VAULT, played.wallet, played.settle.payout)
    proposal, accused = await learn(node, [*transactions, claim.land(chain)])
    assert ("payments" in proposal.rules, accused) == (False, [])


async def test_events_written_as_text_are_noticed(node):
    transactions, wronged = history(node.archive.chain, in_sol, short=(3,))
    text = json.dumps(transactions).replace("Program data: ", "Program log: ")
    proposal, accused = await learn(node, json.loads(text))
    assert (proposal.rules["text_events"], accused) == (True, wronged)


async def play(node, service, *amounts):
    """While the stream is up: a win for each share that is paid, and then a loss."""
    await eventually(service.metrics, lambda each: each["fairwatch_log_streams_connected",])
    chain, games = node.archive.chain, [game(20 + each) for each in range(len(amounts))]
    for played, share in zip([*games, game(19, bust=True)], [*amounts, 0], strict=True):
        paid = int(played.settle.payout * share)
        node.archive.add([begun(played, chain), in_sol(played, paid).land(chain)])
    return games


async def payment_of(service, played):
    seen = await service.json(f"/api/v1/rounds/mines/{played.id}")
    [check] = (each for each in seen["checks"] if each["check"] == "payment_mismatch")
    return seen["verdict"], check["status"]


async def test_init_then_run_then_verify(node, tmp_path, sqlite_url):
    transactions, wronged = history(node.archive.chain, in_sol, short=(4,))
    node.archive.add(transactions)
    flags = "--rpc", node.url, "--rpc-rate", 5000
    result = await asyncio.to_thread(
        fairwatch, "init", signature(transactions[0]), *flags, "--out", tmp_path
    )
    assert "payment_mismatch (1)" in result.stdout
    config = tmp_path / "fairwatch.toml"
    written = tomllib.loads(config.read_text())
    assert written["payments"]["mines"]["settle"]["tokens"] == ["SOL"]
    assert written["ledger"]["operators"] == [OPERATOR]
    async with watching(node, db=sqlite_url, config=config, from_slot=FIRST_SLOT) as service:
        await service.audited(node.archive.slot)
        paid, halved = await play(node, service, 1, 0.5)
        findings = await eventually(service.findings, lambda each: len(each) > len(wronged))
        found = {e["round"] for e in findings if e["check"] == "payment_mismatch"}
        assert found == {*wronged, halved.id}
        await eventually(lambda: payment_of(service, paid), ("verified", "passed").__eq__)
        page = await (await service.request(f"/rounds/mines/{halved.id}")).text()
        assert "The money that moved is not the amount that was declared." in page
        evidence = await service.json(f"/api/v1/rounds/mines/{halved.id}/evidence")
    (path := tmp_path / "evidence.json").write_text(json.dumps(evidence))
    for more in ((), flags):
        result = await verify(path, "--json", *more)
        explained = json.loads(result.stdout)
        assert [each["check"] for each in explained["findings"]] == ["payment_mismatch"]
        assert (result.returncode, explained["evidence_discredited"]) == (1, False)


@pytest.mark.parametrize(("budget", "status", "fetched"), [(None, "passed", 6), (1, "not_run", 0)])
async def test_balances_are_fetched_only_within_the_budget(
    node, sqlite_url, monkeypatch, budget, status, fetched
):
    monkeypatch.setattr("fairwatch.service.subscriber.follower._SLOWEST_POLL_SECONDS", 0.4)
    settings = {"payments": RULES, "rpc_budget": budget, "signals": {"sample_rate": 0}}
    async with watching(node, db=sqlite_url, **settings) as service:
        await service.audited(node.archive.slot)
        before = node.requests["getTransaction"]
        played, _ = await play(node, service, 1, 1)
        report = await service.audited(node.archive.slot)
        assert report == {"rounds": {"mines": {"verified": 3}}, "findings": []}
        await eventually(lambda: payment_of(service, played), ("verified", status).__eq__)
        await eventually(lambda: node.requests["getTransaction"] - before == fetched)


async def test_a_payment_that_the_node_withholds_is_no_gap_and_is_checked_later(node, sqlite_url):
    async with watching(node, db=sqlite_url, payments=RULES) as service:
        await service.audited(node.archive.slot)
        node.intercept = lambda method, _, true: None if method == "getTransaction" else true()
        [played] = await play(node, service, 0.5)
        report = await service.audited(node.archive.slot)
        assert report["rounds"]["mines"] == {"verified": 2}
        assert await payment_of(service, played) == ("verified", "not_run")
        assert await service.findings() == []
        node.intercept = None
        assert [each["check"] for each in await eventually(service.findings)] == [
            "payment_mismatch"
        ]
