import json
from base64 import b64decode

import pytest

from fairwatch.sim.chain import Chain
from tests.support.data import audit, load, outline, shared, write_lines
from tests.support.one_shot import gamba_casino, gamba_seed
from tests.support.one_shot import gamba_game as game
from tests.support.rounds import ALICE, BOB, landed, round_id
from tests.support.service import fairwatch
from tests.support.stored import store

RULE = "rule_unconfirmed"
HONEST_BOB = [game(0, BOB), game(1, BOB)]
# By name: the games, how many are verified, unverifiable and mismatched, and Alice's findings.
CASES = {
    "a wallet's first game": ([game(0), game(1), game(2)], (2, 1, 0), []),
    "after a nonce gap": ([game(0), game(2)], (0, 2, 0), [("coverage_gap", None)]),
    "a reopened account": ([game(0), game(1), game(0, seed="new")], (1, 2, 0), []),
    "another index": ([game(0), game(1, index=1)], (0, 1, 1), [("result_mismatch", 1)]),
    "another multiplier": (
        [game(0), game(1, multiplier=1)],
        (0, 1, 1),
        [("multiplier_mismatch", 1)],
    ),
    "a payout rounded up": ([game(0), game(1, payout=1)], (0, 2, 0), [(RULE, 1)]),
    "a payout less two fees": ([game(0), game(1, payout=-190)], (0, 2, 0), [(RULE, 1)]),
    "a short payout": ([game(0), game(1, payout=-5000)], (0, 1, 1), [("payout_mismatch", 1)]),
    "a broken link, and none has held": ([game(0), game(1, seed="other")], (0, 2, 0), [(RULE, 1)]),
    "a broken link, and one has held": (
        [game(0), game(1, seed="other"), *HONEST_BOB],
        (1, 2, 1),
        [("commitment_mismatch", 1)],
    ),
    "a broken link, and one has held in a round with another fault": (
        [game(0), game(1, payout=1), game(2, seed="other")],
        (0, 2, 1),
        [("commitment_mismatch", 2), (RULE, 1)],
    ),
    "a seed used again": (
        [game(0), game(1, BOB), game(5, seed=gamba_seed(BOB, 1))],
        (0, 2, 1),
        [("coverage_gap", None), ("seed_reuse", 5)],
    ),
    "settled twice": ([game(0), game(1), game(1)], (0, 1, 1), [("double_close", 1)]),
    "a nonce played again": (
        [game(4), game(4, seed="other")],
        (0, 1, 1),
        [("double_close", "4~2")],
    ),
}


def expected(counts, findings):
    verdicts = dict(zip(("verified", "unverifiable", "mismatch"), counts, strict=True))
    found = [(check, "gamba", "" if at is None else round_id(ALICE, at)) for check, at in findings]
    return {"gamba": {verdict: count for verdict, count in verdicts.items() if count}}, found


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", CASES)
def test_offline_and_stored_in_either_order(database, name, step):
    games, *outcome = CASES[name]
    transactions = landed(*games)[::step]
    assert outline(audit(transactions, gamba_casino())) == expected(*outcome)
    assert outline(store(database, transactions, gamba_casino(), batch_size=1)) == expected(
        *outcome
    )


def test_no_text_from_the_chain_reaches_a_finding():
    hostile = "<script>@everyone\x00"
    games = [
        game(0, next_hash=hostile),
        game(1, seed=hostile, client_seed=hostile, metadata=hostile, index=1),
    ]
    report = audit(landed(*games, *HONEST_BOB), gamba_casino())
    assert len(report["findings"]) == 2
    assert "script" not in json.dumps(report)


def audit_with_profile(tmp_path, program, payloads):
    path = write_lines(tmp_path / "games.jsonl", landed(*payloads, chain=Chain(program=program)))
    return json.loads(fairwatch("audit", path, "--profile", "gamba", "--json").stdout)


def test_games_encoded_by_gambas_own_client(tmp_path):
    sample = load(shared("gamba", "vectors.json"))
    payloads = [b64decode(each["event_base64"]) for each in sample["vectors"]]
    report = audit_with_profile(tmp_path, sample["program_id"], payloads)
    assert outline(report) == ({"gamba": {"verified": 25, "unverifiable": 5}}, [])


@pytest.mark.parametrize("field", ["payout", "multiplier_bps", "result_index", "rng_seed"])
def test_a_tampered_copy_of_each_of_those_is_not_verified(tmp_path, field):
    sample = load(shared("gamba", "vectors.json"))
    tampered = []
    for vector in sample["vectors"]:
        payload, event = bytearray(b64decode(vector["event_base64"])), vector["event"]
        offsets = {
            "payout": 192,
            "multiplier_bps": 200,
            "result_index": 248 + len(event["client_seed"].encode()),
        }
        payload[offsets.get(field) or payload.index(event["rng_seed"].encode())] ^= 1
        tampered.append(bytes(payload))
    rounds = audit_with_profile(tmp_path, sample["program_id"], tampered)["rounds"]["gamba"]
    assert (sum(rounds.values()), rounds.get("verified")) == (30, None)


def test_the_profile_decodes_as_gambas_own_idl_and_client_do(tmp_path):
    sample = load(shared("gamba", "vectors.json"))
    payloads = [b64decode(each["event_base64"]) for each in sample["vectors"]]
    path = write_lines(
        tmp_path / "games.jsonl", landed(*payloads, chain=Chain(program=sample["program_id"]))
    )
    official = [
        {name: str(value) for name, value in each["event"].items()} for each in sample["vectors"]
    ]
    for flags in (("--profile", "gamba"), ("--idl", shared("gamba", "idl.json"))):
        events = map(json.loads, fairwatch("decode", path, "--json", *flags).stdout.splitlines())
        assert [
            {name: str(value) for name, value in each["data"].items()} for each in events
        ] == official
