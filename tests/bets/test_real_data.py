"""Real bets and other verifiers' vectors, which stay outside the project."""

import hmac
from copy import deepcopy
from decimal import Decimal
from functools import reduce
from operator import getitem

import pytest

from fairwatch.bets import audit_files, audit_records, derive
from tests.bets.records import UNCONFIRMED, accusations, judged, verdicts
from tests.support.data import load, shared


def changed(value):
    """The least change that a value's type allows."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    if isinstance(value, float):
        return value * 1.0001 + 1e-9
    if isinstance(value, list):
        other = "AS" if value[0] != "AS" else "2D"
        if isinstance(value[0], int):
            other = min(set(range(1, 41)) - set(value))
        return [other, *value[1:]]
    if len(value) < 32 and value.replace(".", "").isdigit():
        return f"{Decimal(value) + Decimal(1).scaleb(max(-10, Decimal(value).as_tuple()[2])):f}"
    return {"L": "R", "R": "L", "1": "2"}.get(value[0], "1") + value[1:]


def tampered(record, *path):
    copy = deepcopy(record)
    holder = reduce(getitem, path[:-1], copy)
    holder[path[-1]] = changed(holder[path[-1]])
    return copy


@pytest.fixture(scope="module")
def vectors():
    return load(shared("bets", "vectors.json"))


def test_each_vector_with_a_commitment_is_verified_and_none_is_accused(vectors):
    report = audit_files([shared("bets", "vectors.json")])
    committed = sum(each["commitment"] is not None for each in vectors)
    assert verdicts(report) == {"verified": committed, "unverifiable": len(vectors) - committed}
    assert (accusations(report), report.hints, report.unreadable) == ([], [], [])
    assert {each.check for each in report.findings} == {"nonce_gap"}


def test_derive_gives_each_vectors_outcome(vectors):
    for each in vectors:
        sizes = {"mines", "rows", "cards", "drand_signature"} & each["params"].keys()
        inputs = (each[name] for name in ("scheme", "server_seed", "client_seed", "nonce"))
        derived = derive(*inputs, **{name: each["params"][name] for name in sizes}).outcome
        outcome = each["outcome"] if isinstance(each["outcome"], list) else [each["outcome"]]
        assert derived == " ".join(map(str, outcome))


@pytest.mark.parametrize("field", ["outcome", "server_seed", "commitment", "payout", "nonce"])
def test_no_tampered_vector_is_verified(vectors, field):
    crash = [each for each in vectors if each["scheme"] == "stake-crash"]
    verified = []
    # Each wrong hash of Stake's Crash costs a walk down the chain, so one stands for them all.
    for each in [crash[0], *(each for each in vectors if each not in crash)]:
        paths = [(field,)] if each.get(field) is not None else []
        if field == "payout":
            paths = [("params", name) for name in each["params"] if name.endswith(("won", field))]
        for path in paths:
            if "verified" in verdicts(audit_records([tampered(each, *path)])):
                verified.append(each)
    # Another nonce gives the same Plinko slot about one time in five, and that bet is as honest.
    by_chance = [each for each in verified if (each["scheme"], field) == ("duel-plinko", "nonce")]
    assert verified == by_chance
    assert len(by_chance) < 5


@pytest.mark.parametrize(
    ("game", "fields"),
    [
        ("dice", ["result", "amount_won", "is_win", "multiplier", "target", "nonce"]),
        ("limbo", ["result", "amount_won", "is_win", "target", "nonce", "server_seed_hashed"]),
        ("mines", ["mines_positions", "amount_won", "multiplier", "mines_count"]),
        ("keno", ["drawn_numbers", "amount_won", "multiplier", "amount_currency"]),
        ("crash", ["crashPoint", "serverSeed", "serverSeedHash", "amountWon", "isWin"]),
    ],
)
def test_duel_captures_are_verified_until_tampered_with(game, fields):
    capture = load(shared("bets", f"duel-{game}.json"))
    key, side = ("rounds", "result") if game == "crash" else ("bets", "response")
    report = audit_records([capture])
    assert (verdicts(report), accusations(report)) == ({"verified": len(capture[key])}, [])
    for bet in capture[key]:
        for field in fields:
            report = audit_records([capture | {key: [tampered(bet, side, field)]}])
            assert verdicts(report).keys() <= {"mismatch", "unverifiable"}, field


def test_the_stake_archive_is_verified_until_tampered_with():
    path, seeds = shared("bets", "stake-archive.json"), shared("bets", "stake-seeds.txt")
    report = audit_files([path], seed_files=[seeds])
    assert (verdicts(report), accusations(report)) == ({"verified": 36, "unverifiable": 8}, [])
    assert (report.skipped, [*report.unrevealed.values()]) == ({"third-party": 3}, [8])
    for entry in load(path):
        states = [name for name in entry["data"] if name.startswith("state")]
        for state in states:
            result = (state, "_mines" if state == "stateMines" else "result")
            for field in [result, ("payout",), ("payoutMultiplier",), ("nonce",), ("clientSeed",)]:
                forged = tampered(entry, "data", *field)
                report = audit_records([forged], seeds=seeds.read_text().split())
                assert "verified" not in verdicts(report), field


def test_a_later_crash_hash_verifies_archived_bets(vectors):
    rounds = [each for each in vectors if each["scheme"] == "stake-crash"][:7]

    def bet(each, **changes):
        won = float(each["outcome"]) >= 2
        data = {"type": "crash", "seed": each["client_seed"], "cashoutAt": 2, "amount": 3}
        data |= {"id": each["outcome"].replace(".", ""), "seedNumber": each["params"]["round"]}
        data |= {"result": "autocashout" if won else "busted", "payoutMultiplier": 2 * won}
        return {"data": data | {"payout": 6 * won} | changes}

    robbed = bet(rounds[3], result="busted", payout=0, payoutMultiplier=0)
    left_early = bet(rounds[1], result="stopped", payout=3.9, payoutMultiplier=1.2999999523)
    bets = [*map(bet, rounds), robbed, left_early]
    report = audit_records(bets, seeds=[rounds[5]["server_seed"]])
    assert verdicts(report) == {"verified": 7, "mismatch": 1, "unverifiable": 1}
    assert (accusations(report), report.hints) == (["outcome_mismatch"], [])

    for target, left_at in ((2, 0), (2, 0.5), (1.05, 1.3)):
        odd = {"cashoutAt": target, "payout": 3 * left_at, "payoutMultiplier": left_at}
        records = [bet(rounds[1], result="stopped", **odd)]
        assert judged(*records, seeds=[rounds[1]["server_seed"]]) == UNCONFIRMED


def test_the_published_crash_chain_takes_no_other_salt(vectors):
    real = next(each for each in vectors if each["scheme"] == "stake-crash")
    word = int(hmac.new(real["server_seed"].encode(), b"other", "sha256").hexdigest()[:8], 16)
    forged = real | {"client_seed": "other", "outcome": max(1, 0.99 * 2**32 / (word + 1))}
    report = audit_records([forged])
    assert verdicts(report) == {"unverifiable": 1}
    assert real["client_seed"] in report.hints[0]
