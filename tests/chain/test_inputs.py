"""Calls, lines of text and balances are attributed as strictly as events."""

from base64 import b64encode

import msgspec
import pytest

from fairwatch.chain.balances import Balances, Change, balances_of
from fairwatch.chain.events import FIRST_INPUT, INPUTS_UNSEEN
from fairwatch.chain.inputs import Request, read_input
from fairwatch.chain.keys import to_base58
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import Notification
from tests.support.data import IDL, PROGRAM, audit, casino, parsed, write_lines
from tests.support.rounds import landed, mines_round
from tests.support.service import fairwatch

WALLET, VAULT, ROUTER, MINT = (to_base58(bytes([n]) * 32) for n in range(1, 5))
TOKEN_2022 = "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb"
BET = Request("call", b"\x07", frozenset({"text"}), may_be=lambda text: "deposit" not in text)
ROLLED = Request("line", b"rolled ")


def routed(*, own=("rolled 4",), cut=False):
    """A router logs a roll of its own, and then places a bet."""
    logs = [
        f"Program {ROUTER} invoke [1]",
        "Program log: rolled 6",
        f"Program {PROGRAM} invoke [2]",
        *(f"Program log: {line}" for line in own),
        f"Program {PROGRAM} success",
        "Program log: rolled 5",
        f"Program {ROUTER} success",
    ]
    inner = {"programIdIndex": 3, "accounts": [0, 1], "data": to_base58(b"\x07bet")}
    return {
        "slot": 9,
        "transaction": {
            "signatures": ["5ig"],
            "message": {
                "accountKeys": [WALLET, VAULT, ROUTER],
                "instructions": [{"programIdIndex": 2, "data": to_base58(b"\x07forged")}],
            },
        },
        "meta": {
            "err": None,
            "fee": 5000,
            "logMessages": [*logs[:3], "Log truncated"] if cut else logs,
            "innerInstructions": [{"index": 0, "instructions": [inner | {"stackHeight": 2}]}],
            "loadedAddresses": {"writable": [], "readonly": [PROGRAM]},
            "preBalances": [1_000_000, 7, 1, 1],
            "postBalances": [995_100, 7, 1, 1],
            "preTokenBalances": [],
            "postTokenBalances": [
                {
                    "accountIndex": 1,
                    "mint": MINT,
                    "owner": WALLET,
                    "programId": TOKEN_2022,
                    "uiTokenAmount": {"amount": str(2**63 + 1)},
                }
            ],
        },
    }


def reader(**requests):
    return Reader(PROGRAM, requests=requests, events=False)


def heard(transaction):
    value = {"signature": "5ig", "err": None, "logs": transaction["meta"]["logMessages"]}
    return msgspec.convert({"context": {"slot": 9}, "value": value}, Notification)


def inputs(reading):
    return [read_input(each.payload) for each in reading.events]


def test_an_inner_call_comes_with_its_own_data_accounts_and_text():
    reading = reader(bet=BET).transaction(parsed(routed()))
    [bet] = inputs(reading)
    assert (bet.data, bet.accounts, bet.text) == (b"\x07bet", [WALLET, VAULT], ["rolled 4"])
    assert reading.blind_spot is None


def test_a_line_counts_only_while_the_program_is_atop_the_stack_and_needs_no_fetch():
    fetched = reader(roll=ROLLED).transaction(parsed(routed()))
    notified = reader(roll=ROLLED).notification(heard(routed()))
    assert [each.line for each in inputs(fetched)] == ["rolled 4"]
    assert (notified.events, notified.blind_spot) == (fetched.events, None)


def test_a_log_alone_is_a_blind_spot_unless_its_text_rules_the_call_out():
    assert reader(bet=BET).notification(heard(routed())).blind_spot.reason == INPUTS_UNSEEN
    assert reader(bet=BET).notification(heard(routed(own=["deposit"]))).blind_spot is None


@pytest.mark.parametrize(("asked", "found"), [(BET, 0), (ROLLED, 0), (Request("call", b"\x07"), 1)])
def test_a_cut_log_hides_text_and_no_call(asked, found):
    reading = reader(asked=asked).transaction(parsed(routed(cut=True)))
    assert (len(reading.events), reading.blind_spot is None) == (found, bool(found))


def test_a_record_without_inner_instructions_is_a_blind_spot():
    transaction = routed()
    transaction["meta"]["innerInstructions"] = None
    reading = reader(bet=BET).transaction(parsed(transaction))
    assert (reading.events, reading.blind_spot.reason) == ([], INPUTS_UNSEEN)


def test_a_failed_transaction_gives_no_input():
    transaction = routed()
    transaction["meta"]["err"] = {"InstructionError": [0, "Custom"]}
    assert reader(bet=BET).transaction(parsed(transaction)).events == []


def test_another_programs_call_counts_only_with_the_named_account():
    def found(account):
        request = Request("call", b"\x07", program=PROGRAM, account=account)
        return len(Reader(ROUTER, requests={"bet": request}).transaction(parsed(routed())).events)

    assert (found(VAULT), found(MINT)) == (1, 0)


def test_balances_leave_out_the_fee_and_are_exact_in_a_new_token_account():
    balances = balances_of(parsed(routed()))
    token = Change(VAULT, 0, 2**63 + 1, MINT, WALLET, TOKEN_2022)
    assert balances == Balances(WALLET, 5000, [Change(WALLET, 1_000_000, 995_100), token])
    assert (balances.gain(WALLET), balances.gain(WALLET, MINT)) == (100, 2**63 + 1)


def test_a_program_cannot_emit_an_input():
    [real] = reader(bet=BET).transaction(parsed(routed())).events
    assert real.position >= FIRST_INPUT
    assert [each["check"] for each in audit(landed(real.payload))["findings"]] == [
        "event_undecodable"
    ]


def as_text(transactions):
    for each in transactions:
        logs = each["meta"]["logMessages"]
        logs[1:2] = logs[1].replace("data:", "log:"), f"Program log: {b64encode(b'text').decode()}"
    return transactions


def test_events_written_as_text_are_read_on_request_and_otherwise_hinted_at(tmp_path):
    transactions = as_text(landed(*mines_round()))
    report = audit(transactions, casino(text_events=True))
    assert report == {"rounds": {"mines": {"verified": 1}}, "findings": []}
    result = fairwatch("audit", write_lines(tmp_path / "old.jsonl", transactions), "--idl", IDL)
    assert (result.returncode, "text_events = true" in result.stderr) == (3, True)
