import json
from random import Random

import pytest

from fairwatch.chain.files import read_files
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit
from fairwatch.games import ore
from fairwatch.model.rounds import RecordedHash
from fairwatch.text.plain import plain, report_json
from fairwatch.verify.rederivation import rederive_evidence
from fairwatch.verify.stored import gather_evidence
from tests.support.calls import Call, transaction
from tests.support.data import audit, checks, outline, parsed, shared, write_lines
from tests.support.ore import (
    COLLECTOR,
    CRANK,
    ENTROPY,
    FIRST_ID,
    FIRST_SLOT,
    ORE,
    STRANGER,
    is_motherlode,
    ore_casino,
    ore_round,
    ore_run,
    round_account,
)
from tests.support.rounds import digest
from tests.support.service import fairwatch
from tests.support.stored import store

RESULT, ENTROPY_CHECK, PREDICTABLE = "result_mismatch", "entropy_mismatch", "entropy_predictable"
# By name: what is done to the fourth of seven rounds, and its verdict or its one finding.
CASES = {
    "nothing": ({}, "verified"),
    "a skipped end slot": ({"fallback": 1, "apart": True, "delay": 512}, "verified"),
    "a gift to the Treasury": ({"gift": 5}, "verified"),
    "a Treasury that spends": ({"paid": -5, "beside": [Call(ORE, b"\x0e", [])]}, "verified"),
    "winnings passed on": ({"paid": 5, "beside": [Call(ORE, b"\2", [])]}, "verified"),
    "a motherlode": ({"want": is_motherlode}, "verified"),
    "a refund": ({"refunded": 1, "value": b"\xff" * 32}, "void"),
    "another seed": ({"seed": digest("other")}, "commitment_mismatch"),
    "another square": ({"square": 1}, RESULT),
    "another rng": ({"rng": 25}, RESULT),
    "another value": ({"value": digest("value")}, RESULT),
    "another count of samples": ({"samples": 1}, RESULT),
    "a false motherlode": ({"motherlode": 9}, RESULT),
    "a withheld motherlode": ({"want": is_motherlode, "motherlode": 0}, RESULT),
    "one withheld with no miner": ({"want": is_motherlode, "motherlode": 0, "miners": 0}, RESULT),
    "no winner, by the old rule": (
        {"want": is_motherlode, "motherlode": 0, "miners": 0, "minted": 0},
        "verified",
    ),
    "an empty pool": ({"want": is_motherlode, "motherlode": 0, "minted": 10**11}, "verified"),
    "another slot hash": ({"logged_hash": digest("hash"), "apart": True}, ENTROPY_CHECK),
    "another slot's hash": ({"sampled_slot": 5, "apart": True}, ENTROPY_CHECK),
    "a short payment": ({"paid": -1, "beside": [Call(ORE, b"\2", [])]}, "payment_mismatch"),
    "too much vaulted": ({"paid": 1}, "payment_mismatch"),
    "a sample in the end slot": ({"fallback": 1, "apart": True, "delay": 0}, PREDICTABLE),
    "a late sample": ({"fallback": 1, "delay": 478}, PREDICTABLE),
}


@pytest.mark.parametrize("name", CASES)
def test_one_fault_gives_one_finding_in_any_order_and_in_evidence(database, name):
    fault, outcome = CASES[name]
    history, casino = ore_run(7, 3, **fault), ore_casino()
    found = [] if outcome in ("verified", "void") else [(outcome, "ore", str(FIRST_ID + 3))]
    verdict = "unverifiable" if outcome == PREDICTABLE else "mismatch" if found else outcome
    verdicts = {"unverifiable": 1, "verified": 5}
    verdicts[verdict] = verdicts.get(verdict, 0) + 1
    assert outline(audit(history, casino, complete=True)) == ({"ore": verdicts}, found)
    Random(name).shuffle(history)
    report = store(database, history, ore_casino(), batch_size=1)
    assert outline(report) == ({"ore": verdicts}, found)
    with database.read() as session:
        evidence = gather_evidence(session, casino, session.rounds.get("ore", str(FIRST_ID + 3)))
    own = Casino(ORE, evidence.compile_layouts(), evidence.compile_rules())
    again, faults = rederive_evidence(evidence, own)
    assert (again.round.verdict, len(again.findings), faults) == (verdict, len(found), [])


def test_the_real_round_and_the_real_transactions_that_close_none():
    casino = load_casino(load_settings(profile="ore"))
    offline = OfflineAudit(casino)
    for name in ("reset-52697.json", "other.jsonl"):
        for reading in read_files([shared("ore", name)], casino.reader):
            offline.add(reading)
    assert outline(report_json(offline.close(complete=True))) == ({"ore": {"unverifiable": 1}}, [])
    judged = {each.name: each for each in offline.explain("ore", "52697").sheet.checks}
    result, payment = judged[RESULT], judged["payment_mismatch"]
    assert (result.status, str(result.expected)) == ("passed", "24")
    assert "987259" in plain(result.detail)
    assert "5880749758223403949" in plain(result.detail)
    assert (payment.status, str(payment.observed)) == ("passed", "1449011930")
    assert judged[ENTROPY_CHECK].status == "passed"


def test_fields_are_named_as_the_source_of_their_day_meant_them():
    def fields(*arguments):
        printed = fairwatch("decode", *arguments, "--profile", "ore", "--json").stdout
        return json.loads(printed.splitlines()[-1])["data"]

    path = shared("ore", "reset-52697.json")
    old = fields(path)
    assert (old["winners"], old["deployed_winning_square"]) == ("506", None)
    assert old["fee_collector"] == COLLECTOR
    assert round_account(52698) in path.read_text()
    casino = ore_casino()
    [close] = ore_round(1)
    new = casino.describe(casino.reader.transaction(parsed(close)).events[1])[1]
    assert (new["total_miners"], new["deployed_winning_square"]) == ("3", "5")
    assert "winners" not in new


@pytest.mark.parametrize(
    ("fault", "parent", "status"),
    [
        ({"slot_hash": digest("true")}, 0, "passed"),
        ({"slot_hash": digest("ground")}, 0, "failed"),
        ({"slot_hash": digest("ground")}, -1, "failed"),
        ({"slot_hash": digest("ground")}, None, "not_run"),
        ({"fallback": 1}, -1, "passed"),
        ({"fallback": 1}, 0, "failed"),
        ({"fallback": 1}, None, "not_run"),
        # Anyone can sample too early or too late, and then the stand-in is the program's due.
        ({"fallback": 1, "apart": True, "delay": 0}, 0, None),
        ({"fallback": 1, "apart": True, "delay": 513}, 0, None),
    ],
)
def test_our_own_record_checks_what_entropy_logs(fault, parent, status):
    end = FIRST_SLOT + 1150
    records = [] if parent is None else [RecordedHash(end + 1, end + parent, digest("true"))]
    offline = OfflineAudit(casino := ore_casino(), records)
    for each in ore_run(2, 1, **fault):
        offline.add(casino.reader.transaction(parsed(each)))
    found = checks(report_json(offline.close(complete=True)))
    judged = {e.name: e.status for e in offline.explain("ore", str(FIRST_ID + 1)).sheet.checks}
    assert judged.get("slot_hash_mismatch") == status
    assert ("slot_hash_mismatch" in found) == (status == "failed")


def test_a_feigned_skip_is_stored_and_shows_again_in_evidence(database):
    end, casino = FIRST_SLOT + 1150, ore_casino()
    with database.write() as session:
        session.history.record_hashes([RecordedHash(end + 1, end, digest("true"))])
    assert checks(store(database, ore_run(3, 1, fallback=1), casino)) == ["slot_hash_mismatch"]
    with database.read() as session:
        evidence = gather_evidence(session, casino, session.rounds.get("ore", str(FIRST_ID + 1)))
    again, faults = rederive_evidence(evidence, casino)
    assert (again.round.verdict, faults) == ("mismatch", [])


def test_the_motherlodes_odds_change_at_round_335000():
    reversed_500 = sum(1 << 63 - bit for bit in (2, 4, 5, 6, 7, 8))
    assert [ore.hits_motherlode(reversed_500, each) for each in (334_999, 335_000)] == [False, True]


def test_the_chain_is_followed_across_a_gap_and_a_break_there_proves_nothing():
    def verdicts(**fault):
        report = audit([*ore_run(2), *ore_round(9, **fault)], ore_casino())
        return report["rounds"]["ore"], checks(report)

    assert verdicts() == ({"verified": 2, "unverifiable": 1}, ["coverage_gap"])
    assert verdicts(seed=digest("new")) == ({"verified": 1, "unverifiable": 2}, ["coverage_gap"])


def test_a_forged_value_proves_nothing_alone_and_is_proof_beside_a_later_round():
    forged = ore_round(0, value=digest("value"))
    assert outline(audit(forged, ore_casino())) == ({"ore": {"unverifiable": 1}}, [])
    report = audit(forged + ore_round(1), ore_casino())
    assert outline(report)[1] == [(RESULT, "ore", str(FIRST_ID))]


@pytest.mark.parametrize(("forged", "searches"), [(range(5, 60, 5), 1), (range(60), 4)])
def test_forged_values_do_not_each_cost_a_search(monkeypatch, forged, searches):
    rounds = (ore_round(n, **{"value": digest(n)} if n in forged else {}) for n in range(60))
    history, hashed, value = [e for own in rounds for e in own], [], ore.value
    monkeypatch.setattr(ore, "value", lambda *parts: hashed.append(1) or value(*parts))
    audit(history, ore_casino())
    assert len(hashed) <= 1000 * searches + 300


def test_a_strangers_own_var_frames_nobody_and_a_cut_log_hides_no_early_sample():
    end = FIRST_SLOT + 1150
    framing = ore_round(1, fallback=1, apart=True, delay=0, var=STRANGER)[0]
    honest = ore_run(3, 1, fallback=1)
    assert checks(audit([*honest, framing], ore_casino())) == []
    early = ore_run(3, 1, fallback=1, delay=0)
    early[1]["meta"]["logMessages"] = ["Log truncated"]
    assert early[1]["slot"] == end
    assert checks(audit(early, ore_casino())) == [PREDICTABLE, "logs_truncated"]


def test_text_counts_only_from_the_program_that_is_running():
    [close] = ore_round(1)
    lines = [each.partition(": ")[2] for each in close["meta"]["logMessages"] if "log:" in each]
    forged = transaction(5, 0, Call(CRANK, b"\x09", [], lines, [Call(ENTROPY, b"\4", [])]))
    assert outline(audit([forged], ore_casino())) == ({}, [])


@pytest.mark.parametrize(("every", "expected"), [(4, ["result_bias"]), (1000, [])])
def test_a_favoured_square_shows_wherever_it_lies(every, expected):
    def favoured(rng):
        return rng % 25 == 12

    rounds = (ore_round(n, want=None if n % every else favoured) for n in range(300))
    assert checks(audit([each for [each] in rounds], ore_casino())) == expected


def test_decode_prints_the_sample_and_the_close(tmp_path):
    path = write_lines(tmp_path / "ore.jsonl", ore_round(0, stakes=2))
    printed = fairwatch("decode", path, "--profile", "ore", "--json").stdout.splitlines()
    assert [(each["name"], each["data"]["end_slot"]) for each in map(json.loads, printed)] == [
        ("Sample", str(FIRST_SLOT + 150)),
        ("ResetEvent", str(FIRST_SLOT + 150)),
    ]


def test_a_program_that_forges_every_value_does_not_stay_silent():
    forged = [each for n in range(40) for each in ore_round(n, value=digest(n))]
    assert checks(audit(forged, ore_casino())) == ["unaudited_activity"]


def test_a_lone_round_says_what_it_lacks_and_what_held():
    result = fairwatch("audit", shared("ore", "reset-52697.json"), "--profile", "ore")
    assert result.returncode == 3
    assert "52697 is unverifiable. We did not see the previous round" in result.stderr
    assert "held: result_mismatch  24\n" in result.stderr
