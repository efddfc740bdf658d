import json
from base64 import b64encode
from copy import deepcopy

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairwatch.chain.events import EMIT_CPI_TAG, NO_LOGS, SELF_CALLS_UNSEEN, read_notification
from fairwatch.chain.keys import event_authority, to_base58
from fairwatch.chain.logs import scan_logs
from fairwatch.chain.transaction import MalformedTransactionError, NotificationParams
from tests.support.data import DATA, PROGRAM, load, reading
from tests.support.rounds import new_chain

OTHER = to_base58(b"o" * 32)
ENTER, LEAVE = f"Program {PROGRAM} invoke [1]", f"Program {PROGRAM} success"


def data_line(payload):
    return f"Program data: {b64encode(payload).decode()}"


def with_self_calls(*payloads, logged=(), **call):
    transaction = new_chain().send(accounts=[event_authority(PROGRAM), OTHER])
    inner = {"programIdIndex": 1, "accounts": [2], "stackHeight": 2}
    calls = [{**inner, "data": to_base58(EMIT_CPI_TAG + each), **call} for each in payloads]
    frames = [f"Program {PROGRAM} invoke [2]", LEAVE] * len(payloads)
    transaction["meta"]["innerInstructions"] = [{"index": 0, "instructions": calls}]
    transaction["meta"]["logMessages"] = [ENTER, *map(data_line, logged), *frames, LEAVE]
    return transaction


def payloads(transaction):
    return [event.payload for event in reading(transaction).events]


@pytest.mark.parametrize("case", load(DATA / "runtime-logs.json"), ids=lambda case: case["name"])
def test_logs_of_the_real_runtime(case):
    params = msgspec.json.decode(json.dumps(case["frame"]["params"]), type=NotificationParams)
    found = read_notification(params.result, case["program"])
    round_ids = [int.from_bytes(event.payload[9:17], "little") for event in found.events]
    assert round_ids == case["accepted_round_ids"]
    assert (found.blind_spot is not None) == case["truncated"]


def test_an_authentic_self_call_is_an_event():
    assert payloads(with_self_calls(b"one", b"two")) == [b"one", b"two"]


def test_an_event_sent_both_ways_counts_once_and_two_equal_ones_stay_two():
    assert payloads(with_self_calls(b"one", b"one", logged=[b"one", b"one"])) == [b"one", b"one"]
    assert payloads(with_self_calls(b"one", b"one", logged=[b"one"])) == [b"one", b"one"]


@pytest.mark.parametrize(
    "forgery",
    [
        {"data": to_base58(b"12345678one")},
        {"accounts": [3]},
        {"accounts": []},
        {"programIdIndex": 3},
    ],
    ids=["wrong tag", "wrong authority", "no authority", "another program"],
)
def test_a_forged_self_call_is_no_event(forgery):
    assert payloads(with_self_calls(b"one", **forgery)) == []


def test_a_tagged_call_from_another_program_is_no_event():
    transaction = with_self_calls(b"one", stackHeight=3)
    go_between = {"programIdIndex": 3, "accounts": [], "data": "", "stackHeight": 2}
    transaction["meta"]["innerInstructions"][0]["instructions"].insert(0, go_between)
    assert payloads(transaction) == []


def test_a_self_call_that_cannot_be_authenticated_or_seen_is_a_blind_spot():
    unseen = with_self_calls(b"one")
    unseen["meta"]["innerInstructions"] = None
    for transaction in (with_self_calls(b"one", stackHeight=None), unseen):
        found = reading(transaction)
        assert (found.events, found.blind_spot.reason) == ([], SELF_CALLS_UNSEEN)


def test_self_calls_survive_truncation():
    transaction = with_self_calls(b"one")
    transaction["meta"]["logMessages"] = [ENTER, "Log truncated"]
    assert payloads(transaction) == [b"one"]


def test_truncation_hides_nothing_if_the_program_never_ran():
    ours = new_chain().send(accounts=[OTHER])
    ours["meta"]["logMessages"] = ["Log truncated"]
    bystander = deepcopy(ours)
    bystander["transaction"]["message"]["instructions"][0]["programIdIndex"] = 2
    assert reading(ours).blind_spot is not None
    assert reading(bystander).blind_spot is None


@pytest.mark.parametrize("logs", [None, []])
def test_absent_logs_are_unknown_and_not_empty(logs):
    transaction = new_chain().send(b"one")
    transaction["meta"] |= {"logMessages": logs, "innerInstructions": None}
    assert reading(transaction).blind_spot.reason == NO_LOGS


def test_a_log_whose_calls_are_garbled_is_a_blind_spot():
    transaction = new_chain().send(b"one")
    logs = transaction["meta"]["logMessages"]
    logs[:] = [line.replace(" ", "\N{NO-BREAK SPACE}") for line in logs]
    assert reading(transaction).blind_spot is not None


def test_an_account_index_out_of_range_is_malformed():
    with pytest.raises(MalformedTransactionError):
        reading(with_self_calls(b"one", accounts=[99]))


LINES = st.one_of(
    st.text(),
    st.text().map("Program data: {}".format),
    st.builds("Program {} invoke [{}]".format, st.just(OTHER), st.integers(0, 3)),
    st.sampled_from([f"Program {OTHER} success", LEAVE, "Log truncated", data_line(b"event")]),
    st.text().map(lambda text: f"Program log: {text}\n{ENTER}"),
)


@given(st.lists(LINES))
def test_nothing_is_attributed_to_a_program_that_was_never_invoked(lines):
    assert scan_logs(lines, PROGRAM).payloads == ()


@given(st.lists(LINES))
def test_arbitrary_lines_never_take_back_an_earlier_event(lines):
    assert scan_logs([ENTER, data_line(b"first"), *lines], PROGRAM).payloads[0] == b"first"


def test_an_event_whose_line_an_editor_changed_does_not_vanish():
    line, leave = data_line(b"first"), f"Program {PROGRAM} success"
    assert scan_logs([ENTER, line, "Program log: café", leave], PROGRAM).complete
    assert not scan_logs(
        [ENTER, line.replace(" ", "\N{NO-BREAK SPACE}", 1), leave], PROGRAM
    ).complete
