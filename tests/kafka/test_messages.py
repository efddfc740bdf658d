import json
import re
from base64 import b64encode

import pytest

from fairwatch.chain.events import FIRST_INPUT, BlindSpot, Event
from fairwatch.service.kafka.messages import UnreadableError, Writer, read_message
from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.conduct import Conduct
from tests.support import data
from tests.support.rounds import ALICE, mines_round, new_chain, round_id

SIGNATURE = "5" * 88
START = bytes(mines_round(nonce=7)[0])
EVENT = {
    "type": "event",
    "version": 1,
    "program": data.PROGRAM,
    "cluster": None,
    "signature": SIGNATURE,
    "slot": 9,
    "index": None,
    "position": 2,
    "time": 1_790_000_000,
    "payload": b64encode(START).decode(),
}


def written(payload):
    event = Event(SIGNATURE, 9, None, 2, 1_790_000_000, payload)
    return json.loads(Writer(data.casino(), None).event(event)[1])


def test_an_event_carries_its_bytes_and_what_they_mean():
    message = written(START)
    decoded = message.pop("decoded")
    assert message == EVENT
    assert (decoded["game"], decoded["round"]) == ("mines", round_id(ALICE, 7))
    assert decoded["data"]["nonce"] == "7"


def test_a_record_of_balances_goes_to_its_rounds_partition():
    simulated, casino = SimulatedCasino(new_chain()), data.casino()
    simulated.conduct = Conduct(moves_money=True)
    played = (each for block in simulated.play(20) for each in block)
    start = next(each for each in played if "MinesStart" in str(each["meta"]["logMessages"]))
    events = casino.reader.transaction(data.parsed(start)).for_engine()
    (key, _), (records_key, record) = map(Writer(casino, None).event, events)
    assert records_key == key
    assert read_message(record).event() == events[1]


def test_a_verifier_trusts_only_the_payload_and_ignores_new_fields():
    message = EVENT | {"decoded": {"round": "another"}, "added_later": [1]}
    assert read_message(json.dumps(message).encode()).event().payload == START


def test_an_input_has_a_version_that_the_first_release_does_not_read():
    event = Event(SIGNATURE, 9, None, FIRST_INPUT, None, b"{}")
    value = Writer(data.casino(), None).event(event)[1]
    assert json.loads(value).items() >= {"type": "input", "version": 2}.items()
    assert read_message(value).event() == event


def test_an_event_too_large_for_a_broker_becomes_a_blind_spot():
    assert written(bytes(600_000))["type"] == "event"
    assert written(bytes(700_000))["type"] == "blind_spot"


def test_the_documented_examples_have_the_fields_that_are_written():
    page = (data.ROOT / "docs" / "interfaces.md").read_text().partition("## Kafka messages")[2]
    examples = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    writer = Writer(data.casino(), None)
    spot = writer.blind_spot(BlindSpot(SIGNATURE, 9, "Cut short."))[1]
    ours = [written(START), json.loads(spot), json.loads(writer.mark(9, 12, "epoch"))]
    assert [[*json.loads(each)] for each in examples] == [[*each] for each in ours]
    event = read_message(examples[0].encode()).event()
    assert json.loads(writer.event(event)[1])["decoded"] == json.loads(examples[0])["decoded"]


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (None, "not a JSON object"),
        (b"\xff\xfe", "not a JSON object"),
        (b'{"type": "event", "decoded": ' + b"[" * 100_000, "not a JSON object"),
        (b'{"type": "event", "version": 1, "program": "\xff"}', "missing or out of range"),
        (EVENT | {"version": 2}, "version 2"),
        (EVENT | {"type": "input", "version": 3}, "version 3"),
        (EVENT | {"type": "input", "version": 2, "slot": -1}, "missing or out of range"),
        (EVENT | {"type": "other"}, "missing or out of range"),
        (EVENT | {"slot": 2**63}, "missing or out of range"),
        (EVENT | {"position": -1}, "missing or out of range"),
        (EVENT | {"signature": "a\x00"}, "missing or out of range"),
        (EVENT | {"payload": "not base64"}, "missing or out of range"),
        (EVENT | {"type": "blind_spot", "reason": "\x1b[2J"}, "missing or out of range"),
    ],
    ids=lambda each: str(each)[-24:],
)
def test_what_the_store_could_not_take_is_unreadable(value, fault):
    with pytest.raises(UnreadableError, match=fault):
        read_message(json.dumps(value).encode() if isinstance(value, dict) else value)
