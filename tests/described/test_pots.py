"""Rounds with many players: the order of their bets, their wallets, and who was paid."""

import json
from bisect import bisect_right
from collections import defaultdict
from hashlib import sha256
from itertools import accumulate, chain, permutations, product
from pathlib import Path
from random import Random
from struct import pack, unpack

import pytest

from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.rpc import connect
from fairwatch.service.range_audit import audit_range
from fairwatch.sim.chain import Archive, Chain
from fairwatch.sim.node import METHOD_NOT_FOUND, Node, NodeError
from fairwatch.text.plain import report_json
from fairwatch.verify.on_chain import find_rounds
from tests.described.programs import HOUSE, OTHER, VAULT, Ledger, key
from tests.described.test_draws import FIRST_SLOT, RECORDINGS
from tests.described.test_shipped import audited, verdicts
from tests.support.data import checks, outline
from tests.support.service import eventually, watching

POT = Path(__file__).parent / "games" / "pot.toml"
WALLETS = [key("wallet", n) for n in range(6)]


def send(ledger, name, data, signer, gains):
    ledger.send(name, data, [*gains])
    message, meta = (
        ledger.transactions[-1]["transaction"]["message"],
        ledger.transactions[-1]["meta"],
    )
    keys = message["accountKeys"]
    keys[0] = to_base58(signer)
    if signer in gains:
        place = keys.index(keys[0], 1)
        keys[place] = to_base58(key("idle"))
        own = message["instructions"][0]["accounts"]
        own[own.index(place)] = 0
    message["header"] = {"numRequiredSignatures": 1}
    meta["preTokenBalances"] = meta["postTokenBalances"] = []
    for account, gain in gains.items():
        meta["postBalances"][keys.index(to_base58(account))] += gain


def holder_of(drawn, bets):
    ends = [*accumulate(stake for _, stake in bets)]
    return bets[bisect_right(ends, drawn % ends[-1])][0]


def winner_in(bets, slot):
    return holder_of(int.from_bytes(sha256(pack("<Q", slot)).digest(), "little"), [*bets.items()])


def play(ledger, n, bets, *, tied=False, friend=None, named=None, paid_to=None, short=0):
    """Return who should win. With a `friend`, the draw waits for a slot that they win."""
    send(ledger, "begin", pack("<Q", n), HOUSE, {})
    for wallet, stake in bets.items():
        send(ledger, "buy", pack("<QQ", n, stake), wallet, {wallet: -stake, VAULT: stake})
        ledger.slot -= tied
    ledger.slot += 1
    while friend and winner_in(bets, ledger.slot + 1) != friend:
        ledger.slot += 1
    winner, prize = winner_in(bets, ledger.slot + 1), sum(bets.values()) - short
    data, gains = (
        pack("<Q32sQ", n, named or winner, prize),
        {paid_to or named or winner: prize, VAULT: -prize},
    )
    send(ledger, "draw", data, HOUSE, gains)
    return to_base58(winner)


def stakes(n, count=4, unit=10**7):
    random = Random(n)
    return {each: random.randrange(unit, 5 * unit) for each in random.sample(WALLETS, count)}


def pots(count, tied=()):
    ledger = Ledger(POT)
    ledger.slot = FIRST_SLOT
    for n in range(count):
        play(ledger, n, stakes(n), tied=n in tied)
    return ledger


def recorded(folder, description):
    if not RECORDINGS.exists():
        pytest.skip("../shared is absent")
    ledger = Ledger(RECORDINGS / folder / description)
    with (RECORDINGS / folder / "transactions.jsonl").open() as lines:
        ledger.transactions = [*map(json.loads, lines)]
    return ledger


def possible_winners(transactions):
    """Of each recorded round, over every order of each slot's deposits."""
    slots = defaultdict(lambda: defaultdict(list))
    for each in transactions:
        message = each["transaction"]["message"]
        data = from_base58(message["instructions"][-1]["data"])
        own, slot = slots[data[8:16]], each["slot"]
        if data[:8] == sha256(b"global:join_game").digest()[:8]:
            own[slot].append((message["accountKeys"][0], unpack("<Q", data[16:])[0]))
        elif data[:8] == sha256(b"global:set_winner").digest()[:8]:
            (drawn,) = unpack("<Q", sha256(pack("<qQ", each["blockTime"], slot)).digest()[:8])
            orders = ([*chain(*order)] for order in product(*map(permutations, own.values())))
            yield {holder_of(drawn, bets) for bets in orders}


def test_the_recorded_jackpot_accuses_nobody_and_is_whole_once_its_order_is_known():
    ledger = recorded("jackpot", "jackpot.toml")
    report = audited(ledger, Random(1).sample(ledger.transactions, len(ledger.transactions)))
    swayed = sum(len(winners) > 1 for winners in possible_winners(ledger.transactions))
    assert checks(report) == ["draw_predictable"]
    assert verdicts(report) == {"verified": 70 - swayed, "unverifiable": swayed}
    placed = [each | {"transactionIndex": n} for n, each in enumerate(ledger.transactions)]
    assert verdicts(audited(ledger, placed)) == {"verified": 70}


@pytest.mark.parametrize(
    ("count", "fault", "proved"),
    [
        (4, {"named": OTHER}, ["result_mismatch"]),
        (12, {"named": OTHER}, []),
        (12, {"short": 1}, ["payout_mismatch"]),
    ],
)
def test_what_fits_no_order_is_still_proof(count, fault, proved):
    ledger = pots(16)
    play(ledger, 16, {key(n): 10**7 + n for n in range(count)}, tied=True, **fault)
    report = audited(ledger)
    assert {*checks(report)} == {*proved, "draw_predictable"}
    assert verdicts(report) == {"verified": 16, "mismatch" if proved else "unverifiable": 1}


def test_a_winner_who_fits_only_some_order_is_not_verified_until_the_order_is_known():
    bets = {WALLETS[0]: 10**7, WALLETS[1]: 10**7}
    outcomes = []
    for named in bets:
        ledger = pots(16)
        winner = play(ledger, 16, bets, tied=True, named=named)
        report = audited(ledger)
        assert checks(report) == ["draw_predictable"]
        assert verdicts(report) == {"verified": 16, "unverifiable": 1}
        placed = [each | {"transactionIndex": n} for n, each in enumerate(ledger.transactions)]
        outcomes.append((winner == to_base58(named), verdicts(audited(ledger, placed))))
    assert dict(outcomes) == {True: {"verified": 17}, False: {"verified": 16, "mismatch": 1}}


async def test_a_node_is_asked_for_the_order_of_the_slots_in_which_it_matters(sqlite_url):
    ledger, asked, keeps_blocks = pots(22, tied=range(16, 22)), [], True
    play(ledger, 22, {WALLETS[0]: 10**9, WALLETS[1]: 1}, tied=True)
    assert verdicts(audited(ledger))["unverifiable"] > 1
    archive = Archive(Chain(program=ledger.casino.program), slot_hashes=False)
    archive.add(ledger.transactions)
    archive.slot += 100

    def with_blocks(method, params, usual):
        if method != "getBlock":
            return usual()
        if not keeps_blocks:
            raise NodeError(METHOD_NOT_FOUND, "Method not found")
        asked.append(params[0])
        own = (each["transaction"] for each in ledger.transactions if each["slot"] == params[0])
        return {"signatures": [each["signatures"][0] for each in own]}

    async with Node(archive) as node, connect([node.url], 5000) as rpc:
        node.intercept = with_blocks
        ranged = await audit_range(rpc, ledger.casino, FIRST_SLOT, None, lambda *_: None)
        expected = report_json(ranged.report)
        assert (verdicts(expected), len(asked)) == ({"verified": 23}, 6)
        for each in ledger.transactions[101:132:6]:
            signature = each["transaction"]["signatures"][0]
            found = await find_rounds(rpc, ledger.casino, signature, 50, lambda _: None)
            assert [each.round.verdict for each in found.judgements] == ["verified"]
        settings = {"description": str(POT), "idl": None, "program": None}
        async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT, **settings) as client:

            async def agrees():
                return outline(await client.audited(ledger.slot)) == outline(expected)

            await eventually(agrees)
        keeps_blocks = False
        ranged = await audit_range(rpc, ledger.casino, FIRST_SLOT, None, lambda *_: None)
        assert {*checks(report_json(ranged.report))} == {"coverage_gap", "draw_predictable"}
