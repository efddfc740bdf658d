"""What the program makes unreadable counts against it. What strangers do, and our gaps, do not."""

from base64 import b64encode
from dataclasses import replace
from hashlib import sha256

import pytest

from fairwatch.sim.wire import mines_payload
from tests.support.data import IDL, PROGRAM, audit, casino, checks, load
from tests.support.rounds import ALICE, digest, landed, mines_round
from tests.support.stored import store

STRANGER = "Stranger111111111111111111111111111111111111"
FLOOD = "Program log: " + "x" * 9_900


def games(count):
    """Each by another player, and lost as often as one pick among three mines should be."""
    rounds = (mines_round(digest(n), picks=int(n % 8 > 0), bust=n % 8 == 0) for n in range(count))
    return [event for each in rounds for event in each]


def warnings(report):
    return sorted(each["check"] for each in report["findings"] if each["severity"] != "info")


def with_extra_calls(logs):
    """Among 200 games, every fifth transaction is one more with these logs."""
    events = games(200)
    transactions = landed(*(e for at in range(0, 400, 4) for e in (*events[at : at + 4], b"x")))
    for each in transactions[4::5]:
        each["meta"]["logMessages"] = logs
    return transactions


@pytest.mark.parametrize(
    ("logs", "expected"),
    [
        ([f"Program {PROGRAM} invoke [1]", FLOOD, "Log truncated"], ["unaudited_activity"]),
        ([f"Program {STRANGER} invoke [1]", FLOOD, "Log truncated"], []),
        (
            [
                f"Program {STRANGER} invoke [1]",
                FLOOD,
                f"Program {PROGRAM} invoke [2]",
                "Log truncated",
            ],
            [],
        ),
    ],
    ids=["by the program", "by a stranger", "by a stranger who then calls it"],
)
def test_cut_logs_count_against_the_program_only_if_it_filled_them(logs, expected):
    assert warnings(audit(with_extra_calls(logs), complete=True)) == expected


@pytest.mark.parametrize(
    ("name", "ignored", "expected"),
    [
        ("Deposited", [], ["event_unaudited"]),
        ("MinesSideBet", [], ["event_unaudited", "unaudited_activity"]),
        ("MinesSideBet", ["MinesSideBet"], []),
    ],
)
def test_an_event_that_no_game_audits_is_reported_unless_listed(name, ignored, expected):
    idl = load(IDL)
    idl["events"].append({"name": name, "fields": [{"name": "amount", "type": "u64"}]})
    payload = b64encode(sha256(f"event:{name}".encode()).digest()[:8] + bytes(8)).decode()
    logs = [f"Program {PROGRAM} invoke [1]", f"Program data: {payload}"]
    transactions = with_extra_calls([*logs, f"Program {PROGRAM} success"])
    report = audit(transactions, casino(idl, ignored_events=ignored), complete=True)
    assert checks(report) == expected


def second_version(event):
    """The same layout, under a new number."""
    payload = bytes(event)
    return payload[:8] + b"\x02" + payload[9:]


def test_a_new_version_proves_nothing_until_one_win_has_confirmed_its_layout(database):
    start, settle = mines_round(ALICE)
    short_paid = map(second_version, (start, replace(settle, payout=1)))
    transactions = landed(*short_paid, *map(second_version, games(2)))
    unconfirmed = store(database, transactions[:4])
    assert warnings(unconfirmed) == warnings(audit(transactions[:4])) == ["rule_unconfirmed"]
    assert unconfirmed["rounds"] == {"mines": {"verified": 1, "unverifiable": 1}}
    confirmed = store(database, transactions[4:])
    assert warnings(confirmed) == warnings(audit(transactions)) == ["payout_mismatch"]


def test_wrong_arithmetic_in_the_old_layout_is_proof_beside_an_unconfirmed_one():
    start, settle = mines_round(ALICE)
    upgraded = (mines_payload(each, upgraded=True, renamed=False) for each in games(4))
    report = audit(landed(*upgraded, start, replace(settle, payout=1)))
    assert warnings(report) == ["payout_mismatch", "rule_unconfirmed"]
