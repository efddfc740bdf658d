"""Rounds with many players: the order of their bets, their wallets, and who was paid."""

import json
from base64 import b64decode
from bisect import bisect_right
from collections import Counter, defaultdict
from hashlib import sha256
from itertools import accumulate, chain, permutations, product
from pathlib import Path
from random import Random
from struct import pack, unpack

import pytest

from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.engine.offline import OfflineAudit
from fairwatch.rpc import connect
from fairwatch.service.range_audit import audit_range
from fairwatch.signals.likelihoods import luck_ratio, pot_outcome
from fairwatch.signals.mixtures import mixtures_for
from fairwatch.signals.settings import SignalSettings
from fairwatch.sim.chain import Archive, Chain
from fairwatch.sim.node import METHOD_NOT_FOUND, Node, NodeError
from fairwatch.text.plain import report_json
from fairwatch.verify.evidence import parse_evidence
from fairwatch.verify.on_chain import find_rounds
from fairwatch.verify.rederivation import rederive_evidence
from fairwatch.verify.verification import _compile
from tests.described import programs
from tests.described.programs import HOUSE, OTHER, VAULT, Ledger, key
from tests.described.test_draws import FIRST_SLOT, RECORDINGS
from tests.described.test_shipped import audited, parsed, verdicts
from tests.reports.support import of_files
from tests.support.data import checks, outline
from tests.support.service import eventually, watching
from tests.support.stored import store
from tests.web.sites import website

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
    gains = {} if paid_to == VAULT else {paid_to or named or winner: prize, VAULT: -prize}
    send(ledger, "draw", pack("<Q32sQ", n, named or winner, prize), HOUSE, gains)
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
    ledger, asked, refusal = pots(22, tied=range(16, 22)), [], None
    play(ledger, 22, {WALLETS[0]: 10**9, WALLETS[1]: 1}, tied=True)
    assert verdicts(audited(ledger))["unverifiable"] > 1
    archive = Archive(Chain(program=ledger.casino.program), slot_hashes=False)
    archive.add(ledger.transactions)
    archive.slot += 100

    def with_blocks(method, params, usual):
        if method != "getBlock":
            return usual()
        if refusal:
            raise refusal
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
            text = json.dumps(await client.json("/api/v1/rounds/pot/16/evidence"))
            evidence = parse_evidence(text.encode(), "file")
            rederived, faults = rederive_evidence(evidence, _compile(evidence))
            assert (rederived.round.verdict, faults) == ("verified", [])
        refusal = NodeError(METHOD_NOT_FOUND, "Method not found")
        ranged = await audit_range(rpc, ledger.casino, FIRST_SLOT, None, lambda *_: None)
        assert outline(report_json(ranged.report)) == outline(audited(ledger))
        refusal = NodeError(-32001, "Block cleaned up")
        ranged = await audit_range(rpc, ledger.casino, FIRST_SLOT, None, lambda *_: None)
        assert {*checks(report_json(ranged.report))} == {"coverage_gap", "draw_predictable"}


def reported(ledger, **options):
    return of_files(ledger.transactions, ledger.casino, **options)


def wronged():
    """Pots 16 to 19 cheat their winners, each in its own way. Give the harm by round."""
    ledger, harm = pots(16), {}
    for n in range(16, 20):
        bets = stakes(n)
        pot, winner = sum(bets.values()), winner_in(bets, ledger.slot + len(bets) + 3)
        loser = next(each for each in bets if each != winner)
        fault, lost, check = [
            ({"named": loser}, pot, "result_mismatch"),
            ({"paid_to": HOUSE}, pot, "payment_mismatch"),
            ({"paid_to": VAULT}, pot, "payment_mismatch"),
            ({"short": 7}, 7, "payout_mismatch"),
        ][n - 16]
        harm[str(n)] = play(ledger, n, bets, **fault), str(lost), [check]
    play(ledger, 20, stakes(20))
    return ledger, harm


def test_a_wrong_or_unpaid_pot_is_harm_to_its_winner_alone():
    ledger, harm = wronged()
    found = reported(ledger)["harm"]
    assert {e["round"]: (e["player"], e["shortfall"], e["checks"]) for e in found} == harm
    winner = harm["16"][0]
    own = reported(ledger, player=winner)
    assert [e["round"] for e in own["harm"]] == [n for n, e in harm.items() if e[0] == winner]
    staked = {str(n): stakes(n).get(from_base58(winner)) for n in range(21)}
    listed = {e["round"]: int(e["staked"]) for e in own["player_rounds"]}
    assert listed == {n: stake for n, stake in staked.items() if stake}


def test_a_short_claim_is_harm_to_its_claimant():
    ledger = programs.played(programs.ox_roulette, 12, {11: "payout"})
    (harm,) = reported(ledger)["harm"]
    own = {e["transaction"]["signatures"][0]: e for e in ledger.transactions}[harm["signature"]]
    claimed = b64decode(own["meta"]["logMessages"][1].split()[-1])
    assert (harm["player"], harm["shortfall"]) == (to_base58(claimed[16:48]), "1")


async def test_a_bettor_is_found_and_has_a_page(database, database_url):
    ledger, harm = wronged()
    store(database, ledger.transactions[:3], ledger.casino)
    store(database, ledger.transactions[3:], ledger.casino)
    wallet = harm["16"][0]
    own = {str(n) for n in range(21) if from_base58(wallet) in stakes(n)}
    async with website(database_url, ledger.casino) as site:
        for query in (wallet, f"{wallet[:4]}…{wallet[-4:]}"):
            response = await site.request(f"/search?q={query}")
            assert response.url.path == f"/players/{wallet}"
        assert "Pots lost" in await response.text()
        for verdict, expected in (("", own), ("&verdict=mismatch", own & harm.keys())):
            listed = await site.json(f"/api/v1/rounds?player={wallet}{verdict}")
            assert {each["round"] for each in listed["rounds"]} == expected
        found = (await site.json(f"/api/v1/findings?player={wallet}"))["findings"]
        assert {each["round"] for each in found} == own & harm.keys()
        page = await (await site.request("/rounds/pot/16")).text()
        assert all(f"/players/{to_base58(each)}" in page for each in stakes(16))
        assert "Winner by the rules" in page
        assert await site.status(f"/players/{to_base58(OTHER)}") == 404


def test_each_recorded_hand_has_its_player_though_its_callback_names_nobody():
    ledger = recorded("blackjack_magicblock", "blackjack_v2.toml")
    offline, antes = OfflineAudit(ledger.casino), Counter()
    for each in ledger.transactions:
        offline.add(ledger.casino.reader.transaction(parsed(each)))
        if "Program log: Instruction: AnteBlackjack" in each["meta"]["logMessages"]:
            antes[each["transaction"]["message"]["accountKeys"][0]] += 1
    offline.close()
    assert Counter(e.wallet for each in offline.stored_rounds() for e in each.round.seats) == antes
    assert antes.total() == 85


@pytest.mark.parametrize("timed", [False, True])
def test_draws_that_are_timed_for_a_friend_name_that_wallet(timed):
    ledger, friend = pots(0), WALLETS[0]
    for n in range(200):
        favoured = timed and friend in stakes(n) and n % 5 < 2
        play(ledger, n, stakes(n), friend=friend if favoured else None)
    report = audited(ledger)
    assert verdicts(report) == {"verified": 200}
    warned = [(e["check"], e["player"]) for e in report["findings"] if e["severity"] != "info"]
    assert warned == [("lucky_player", to_base58(friend))] * timed


@pytest.mark.parametrize("share", [1e-9, 0.01, 1 / 3, 0.5, 0.999, 1])
def test_a_fair_pot_never_feeds_the_evidence(share):
    for cheat in mixtures_for(SignalSettings(), None).personal["lucky_player"].cheats:
        won, lost = (luck_ratio(None, pot_outcome(share, each), cheat) for each in (True, False))
        assert share * won + (1 - share) * lost <= 1 + 1e-12


def flips(tmp_path, rules, diverted, *, house=HOUSE, padded=False):
    """Forty wins, which the house settles. Those that are `diverted` go to its own wallet."""
    (description := tmp_path / "flip.toml").write_text(FLIP + rules)
    ledger = Ledger(description)
    for n in range(40):
        player, stake = WALLETS[n % 6], 10**7 + n
        send(ledger, "bet", pack("<QQ", n, stake), player, {player: -stake, VAULT: stake})
        ledger.slot += 1 - ledger.slot % 2
        gains = {player: 0, VAULT: -2 * stake} | {house if n in diverted else player: 2 * stake}
        send(ledger, "settle", pack("<Q?Q", n, True, 2 * stake), HOUSE, gains)
        if padded and n in diverted:
            programs.call(ledger, (to_base58(OTHER), b"", [player]), joins=True)
    return audited(ledger)


FLIP = """
version = 1
name = "flip"
program = "3ZWSJaUx6mC23yPEWbceBKNWMe1d9tC9HeEmpxXkgxhw"
[moments.bet]
role = "bet"
instruction = "bet"
fields = ["number: u64", "stake: u64"]
accounts = ["player"]
player = "player"
round = "number"
[moments.settle]
role = "settle"
instruction = "settle"
fields = ["number: u64", "won: bool", "payout: u64"]
accounts = ["player", "vault"]
balances = true
player = "player"
round = "number"
[round]
stake = "bet.stake"
payout = "settle.payout"
"""
DRAWN = """
[rules.side]
check = "outcome_mismatch"
declared = "settle.won"
equals = "settle.tx_slot % 2 == 0"
"""
VAULT_MEASURED = """
[rules.payment]
check = "payment_mismatch"
declared = "-settle.sol_gain.vault"
equals = "settle.payout"
"""


@pytest.mark.parametrize(
    ("rules", "options"),
    [
        (DRAWN, {}),
        (DRAWN + VAULT_MEASURED, {}),
        (VAULT_MEASURED, {}),
        (DRAWN, {"house": OTHER}),
        (DRAWN, {"padded": True}),
    ],
    ids=["no rule", "vault measured", "draw unchecked", "not its signer", "padded"],
)
def test_a_win_that_goes_to_the_houses_wallet_is_proof(tmp_path, rules, options):
    assert {*checks(flips(tmp_path, rules, ()))} <= {"draw_predictable"}
    report = flips(tmp_path, rules, range(7, 39, 2), **options)
    proofs = [each for each in report["findings"] if each["severity"] == "critical"]
    assert {each["check"] for each in proofs} == {"payment_mismatch"}
    assert sorted(int(each["round"].partition(":")[2]) for each in proofs) == [*range(7, 39, 2)]


def test_a_house_that_takes_every_win_has_no_round_verified(tmp_path):
    report = flips(tmp_path, DRAWN + VAULT_MEASURED, range(40))
    assert verdicts(report) == {"unverifiable": 40}
    doubts = [each for each in report["findings"] if each["check"] == "rule_unconfirmed"]
    assert doubts and all(to_base58(HOUSE) in each["message"] for each in doubts)
