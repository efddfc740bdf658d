"""`verify` against a node on loopback."""

import json
from dataclasses import replace

import pytest
from msgspec import structs

from fairwatch import rpc as rpc_module
from fairwatch.chain.balances import FIRST_PAYMENT
from fairwatch.chain.keys import to_base58
from fairwatch.rpc import connect
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node, NodeError, Trouble
from fairwatch.sim.wire import MinesCancelled
from fairwatch.verify.on_chain import confirm_events, find_rounds
from tests.engine.scenarios import under
from tests.support.data import EXPECTED, IDL, audit, casino, history, reading
from tests.support.one_shot import gamba_casino, gamba_game
from tests.support.rounds import (
    ALICE,
    BOB,
    crash_round,
    landed,
    mines_round,
    new_chain,
    round_id,
    signature,
)
from tests.support.stored import store
from tests.verify.support import evidence_of, rewrite, verify

CASINO = casino()
START, SETTLE = mines_round()
NOISE = b"an event of no round"


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(rpc_module, "backoff", lambda *_, **__: 0)


def node_with(transactions, trouble=None):
    archive = Archive(new_chain(), slot_hashes=False)
    archive.add(transactions)
    return Node(archive, trouble)


async def search(node, given, audited=CASINO, most=400):
    async with connect([node.url], 10_000) as rpc:
        return await find_rounds(rpc, audited, given, most, lambda _count: None)


def verdicts(found):
    return [(each.round.verdict, *(f.check for f in each.findings())) for each in found.judgements]


async def test_every_fault_of_the_sample_history_from_the_programs_list_alone():
    signatures = {each["round"]: each["signature"] for each in audit(history())["findings"]}
    async with node_with(history()) as node:
        for expected in EXPECTED["findings"]:
            if expected["check"] != "seed_reuse":
                found = await search(node, signatures[expected["round"]])
                assert verdicts(found) == [("mismatch", expected["check"])]
                assert found.transactions_read < len(history()) / 3


@pytest.mark.parametrize("given", [0, -1])
async def test_the_players_account_leads_past_other_traffic(given):
    chain = new_chain()
    sent = []
    for event in [START, *[NOISE] * 300, SETTLE]:
        chain.send(event, accounts=[] if event is NOISE else [to_base58(ALICE)])
        sent += chain.seal()
    async with node_with(sent) as node:
        assert verdicts(await search(node, signature(sent[given]))) == [("verified",)]
    assert node.requests["getTransaction"] == 2
    assert node.requests.total() <= 7


@pytest.mark.parametrize("given", [0, 1, 2])
async def test_any_transaction_of_a_crash_round_on_a_troubled_node(given):
    prepare, start, finalize = crash_round(3)
    sent = landed(prepare, *[NOISE] * 20, start, *[NOISE] * 20, finalize)
    async with node_with(sent, Trouble(throttled=0.1, null=0.1)) as node:
        assert verdicts(await search(node, signature(sent[21 * given]))) == [("verified",)]


async def test_a_second_close_after_the_given_one_is_seen():
    sent = landed(START, SETTLE, MinesCancelled(ALICE, 0, 1_000_000))
    async with node_with(sent) as node:
        assert verdicts(await search(node, signature(sent[1]))) == [("mismatch", "double_close")]


async def test_a_run_under_another_edge_is_no_mismatch():
    sent = landed(*under(*[300] * 5))
    async with node_with(sent) as node:
        for given in (sent[5], sent[-1]):
            assert verdicts(await search(node, signature(given))) == [("unverifiable",)]


async def test_a_seed_chain_is_followed_back():
    sent = landed(*map(gamba_game, range(3)), *[NOISE] * 9, gamba_game(3, seed="swapped"))
    async with node_with(sent) as node:
        found = await search(node, signature(sent[-1]), gamba_casino())
    assert verdicts(found) == [("mismatch", "commitment_mismatch")]


async def test_the_search_stops_at_its_bound_and_says_so():
    sent = landed(START, *[NOISE] * 60, SETTLE)
    async with node_with(sent) as node:
        found = await search(node, signature(sent[-1]), most=20)
    assert (verdicts(found), node.requests["getTransaction"]) == ([("unverifiable",)], 20)
    assert "--max-transactions" in found.notes[0]


async def test_a_round_far_from_the_tip_is_found_from_its_close(monkeypatch):
    monkeypatch.setattr("fairwatch.verify.on_chain.MAX_PAGES", 1)
    sent = landed(START, SETTLE, *[NOISE] * 1100)
    async with node_with(sent) as node:
        assert verdicts(await search(node, signature(sent[1]))) == [("verified",)]
        found = await search(node, signature(sent[0]))
    assert verdicts(found) == [("open",)]
    assert "signature that closed the round" in found.notes[0]


async def test_a_node_that_will_not_list_leaves_the_round_unverifiable():
    def refuse(method, _params, truth):
        if method == "getSignaturesForAddress":
            raise NodeError(-32011)
        return truth()

    sent = landed(START, SETTLE)
    async with node_with(sent) as node:
        node.intercept = refuse
        found = await search(node, signature(sent[1]))
    assert verdicts(found) == [("unverifiable",)]
    assert "keeps no history" in found.notes[0]


async def test_each_way_in_which_a_claim_can_differ_from_the_chain():
    chain = new_chain()
    both = chain.send(START, SETTLE)
    failed = chain.send(START, failed=True)
    start, settle = reading(both).events
    claims = {
        "confirmed": [[start, settle]],
        "differs": [
            [start],
            [structs.replace(start, slot=start.slot - 1), settle],
            [structs.replace(start, index=7), settle],
            [structs.replace(start, payload=bytes(mines_round(BOB)[0])), settle],
            [structs.replace(start, signature=signature(failed))],
        ],
        "unavailable": [[structs.replace(start, signature="2" * 88)]],
    }
    async with node_with(chain.seal()) as node, connect([node.url], 10_000) as rpc:
        for status, cases in claims.items():
            for events in cases:
                (answer,) = await confirm_events(rpc, CASINO, events)
                assert answer.status == status, events


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_forgery_that_holds_together_is_caught_by_the_chain(database):
    sent = landed(START, replace(SETTLE, payout=SETTLE.payout - 1))
    store(database, sent)
    forged = evidence_of(database, "mines", round_id(ALICE, 0))
    forged["events"] = [each for each in forged["events"] if each["position"] < FIRST_PAYMENT]
    rewrite(forged["events"][1], bytes(SETTLE), with_checksum=True)
    assert (await verify("-", input=json.dumps(forged))).returncode == 0
    async with node_with(sent) as node:
        result = await verify("-", "--rpc", node.url, "--json", input=json.dumps(forged))
    assert result.returncode == 1
    statuses = [each["status"] for each in json.loads(result.stdout)["on_chain"]]
    assert statuses == ["confirmed", "differs"]


async def test_the_command_and_its_statuses():
    wrong = [*mines_round(BOB)]
    wrong[1] = replace(wrong[1], multiplier_bps=1)
    sent = landed(START, SETTLE, *wrong, mines_round(nonce=1)[0], NOISE)
    cases = {0: (0, "Verdict: verified"), 3: (1, "FAILED"), 4: (3, "open"), 5: (3, "Nothing was")}
    async with node_with(sent) as node:
        flags = ["--rpc", f"{node.url}/secret-key", "--rpc-rate", 1000, "--idl", IDL]
        for position, (status, words) in cases.items():
            result = await verify(signature(sent[position]), *flags)
            assert (result.returncode, words in result.stdout) == (status, True), result.stdout
            assert "secret-key" not in result.stdout + result.stderr
