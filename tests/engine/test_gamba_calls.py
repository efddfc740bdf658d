"""Bets, first commitments and closures, which name no nonce."""

import json
from base64 import b64decode
from hashlib import sha256

import msgspec
import pytest

from fairwatch.chain.transaction import Notification
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit
from fairwatch.rpc.listing import Listed
from fairwatch.rpc.stream import Heard
from fairwatch.text.plain import report_json
from fairwatch.verify.rederivation import rederive_evidence
from fairwatch.verify.stored import gather_evidence
from tests.support.calls import Call, transaction
from tests.support.data import PROGRAM, audit, checks, load, outline, shared
from tests.support.gamba_calls import bet, claim, close, commit, played, settle
from tests.support.one_shot import gamba_casino
from tests.support.rounds import ALICE, BOB, digest, round_id, signature
from tests.support.stored import store

CASINO = gamba_casino()
FIRST = [commit(), bet(), settle(0)]
OVERDUE, TERMS, LINK = "round_overdue", "terms_mismatch", "commitment_mismatch"
# By name: the history, its verdicts by their initials, and Alice's findings.
CASES = {
    "a first bet": ([*FIRST, bet(routed=True), settle(1)], "vv", []),
    "a commitment after the bet": ([bet(), commit(), settle(0)], "u", []),
    "a reopened account": (
        [*FIRST, close(), commit(seed="new"), bet(), settle(0, seed="new")],
        "vv",
        [],
    ),
    "a closure after which the nonce goes on": (
        [*FIRST, close(), commit(seed="new"), bet(), settle(1, seed="new")],
        "vv",
        [],
    ),
    "another first seed, and no link has held": (
        [commit(), bet(), settle(0, seed="other")],
        "u",
        [("rule_unconfirmed", 0)],
    ),
    "a commitment swapped after the bet": (
        [commit(), bet(), commit(seed="b"), settle(0, seed="b"), commit(BOB), settle(0, BOB)],
        "mv",
        [(LINK, 0)],
    ),
    "a new commitment in place of a link": (
        [*FIRST, commit(seed="other"), bet(), settle(1, seed="other")],
        "vm",
        [(LINK, 1)],
    ),
    "a commitment before a gap": ([commit(), 50, bet(), settle(7)], "u", []),
    "another wager": ([*FIRST, bet(wager=5), settle(1)], "vm", [(TERMS, 1)]),
    "other odds": ([*FIRST, bet(odds=(1, 2, 3)), settle(1)], "vm", [(TERMS, 1)]),
    "another client seed": ([*FIRST, bet(seed="<b>"), settle(1)], "vm", [(TERMS, 1)]),
    "a bet before a gap": (
        [*FIRST, bet(wager=5), 50, settle(3)],
        "vou",
        [("coverage_gap", None)],
    ),
    "a bet that we missed, after one that was given up on": (
        [*FIRST, bet(wager=500_000), 400, settle(1)],
        "vov",
        [(OVERDUE, 1)],
    ),
    "never settled": ([*FIRST, bet()], "vo", [(OVERDUE, 1)]),
    "given up on, and played again": (
        [*FIRST, bet(), 400, claim(), bet(), settle(1)],
        "vov",
        [(OVERDUE, 1)],
    ),
    "a broken link behind an abandoned bet": (
        [*FIRST, bet(), 400, bet(), settle(1, seed="other")],
        "vom",
        [(LINK, "1~2"), (OVERDUE, 1)],
    ),
    "closed at once": ([*FIRST, bet(), close()], "vu", []),
    "reset at once": ([*FIRST, bet(wager=5), claim(), bet(), settle(1)], "vuv", []),
    "replaced at once": ([*FIRST, bet(wager=5), bet(), settle(1)], "vv", []),
    "a bet with no outcomes": ([*FIRST, bet(odds=())], "v", []),
    "the next bet in a settlement's slot": (
        [commit(), bet(), 20, [settle(0), bet()], 20, [settle(1), bet(wager=5)], close()],
        "vvu",
        [],
    ),
}
VERDICTS = {"v": "verified", "u": "unverifiable", "m": "mismatch", "o": "open"}
END = 400_020_000


@pytest.mark.parametrize("name", CASES)
def test_offline_and_stored_backwards_and_in_evidence(database, name):
    steps, initials, findings = CASES[name]
    expected = (
        {"gamba": {VERDICTS[each]: initials.count(each) for each in initials}},
        [(check, "gamba", "" if at is None else round_id(ALICE, at)) for check, at in findings],
    )
    history = played(*steps)
    assert outline(audit(history, CASINO, complete=True, last_slot=END)) == expected
    for each in history:
        del each["transactionIndex"]
    store(database, history[::-1], CASINO, batch_size=1, up_to=0)
    assert outline(store(database, [], CASINO, up_to=END)) == expected
    with database.read() as session:
        for round_ in session.rounds.page(("", ""), 10):
            evidence = gather_evidence(session, CASINO, session.rounds.get("gamba", round_.id))
            own = Casino(PROGRAM, evidence.compile_layouts(), evidence.compile_rules())
            again, faults = rederive_evidence(evidence, own)
            assert (again.round.verdict, faults) == (round_.verdict, [])


@pytest.mark.parametrize(("ending", "expected"), [([], {"void_rate", OVERDUE}), ([close], set())])
def test_withheld_bets_are_voids_and_withdrawn_ones_are_not(ending, expected):
    steps = []
    for number in range(120):
        user = digest(number)
        ends = [settle(0, user)] if number % 4 else [each(user) for each in ending]
        steps += commit(user), bet(user), *ends
    report = audit(played(*steps), CASINO, complete=True, last_slot=END)
    assert {*checks(report)} == expected


@pytest.mark.parametrize(("seed", "expected"), [(None, []), ("other", ["unaudited_activity"])])
def test_first_seeds_that_keep_missing_at_nonce_one_are_a_warning(seed, expected):
    users = map(digest, range(40))
    steps = ((commit(e, 1, seed=seed), bet(e), settle(1, e)) for e in users)
    assert checks(audit(played(*(each for own in steps for each in own)), CASINO)) == expected


REOPENED = [
    close(),
    commit(seed="new"),
    bet(),
    settle(0, seed="new", next_hash=sha256(b"b").hexdigest()),
]


@pytest.mark.parametrize(
    "steps",
    [
        [*FIRST, bet(), bet(), settle(2), *REOPENED, settle(1, seed="b")],
        [*FIRST, bet(), settle(1), close(), commit(seed="new"), bet(), settle(1, seed="b")],
    ],
    ids=["a settlement, and the bet of its namesake", "the first game after it"],
)
def test_what_we_miss_around_a_reopening_accuses_nobody(steps):
    assert "mismatch" not in audit(played(*steps), CASINO)["rounds"]["gamba"]


def notified(each):
    value = {"signature": signature(each), "err": None, "logs": each["meta"]["logMessages"]}
    return msgspec.convert({"context": {"slot": each["slot"]}, "value": value}, Notification)


def test_logs_alone_give_no_new_finding_and_only_the_calls_asked_for_are_fetched():
    deposit = Call(PROGRAM, b"deposit", [], ["Instruction: PoolDeposit"])
    history = played(*FIRST, deposit, bet(), settle(1))
    offline, heard = OfflineAudit(CASINO), Heard(CASINO.reader)
    for each in map(notified, history):
        offline.add(CASINO.reader.notification(each))
        heard.add(each)
    report = report_json(offline.close(complete=True, last_slot=END))
    assert outline(report) == ({"gamba": {"verified": 1, "unverifiable": 1}}, [])
    hints = (heard.take(Listed(signature(each), each["slot"])) for each in history)
    assert [each.payloads is None for each in hints] == [True, True, False, False, True, False]


def test_calls_encoded_by_gambas_own_client():
    sample = load(shared("gamba", "vectors.json"))
    program, calls = sample["program_id"], []
    for each in sample["vectors"]:
        if "rng_provide_hashed_seed_data_hex" in each:
            data = bytes.fromhex(each["rng_provide_hashed_seed_data_hex"])
            calls.append(Call(program, data, [each["game_address"]]))
        play = each["play_game"]
        calls.append(Call(program, bytes.fromhex(play["data_hex"]), play["accounts"]))
        calls.append(Call(program, b"", [], events=[b64decode(each["event_base64"])]))
    history = [transaction(slot, 0, call) for slot, call in enumerate(calls, 1)]
    casino = load_casino(load_settings(profile="gamba"))
    first = sum("rng_provide_hashed_seed_data_hex" in each for each in sample["vectors"])
    report = audit(history, casino, complete=True, last_slot=END)
    assert outline(report) == ({"gamba": {"verified": 25 + first, "unverifiable": 5 - first}}, [])
    assert first


def test_a_client_seed_reaches_no_finding():
    assert "<b>" not in json.dumps(audit(played(*CASES["another client seed"][0]), CASINO))


def test_settling_an_older_bet_does_not_excuse_a_nonce_that_was_played_again():
    replayed = [*FIRST, settle(1), settle(2), bet(wager=5), settle(2, seed="other"), bet()]
    for steps in (replayed, [*replayed, settle(3)]):
        assert "double_close" in checks(audit(played(*steps), CASINO))
