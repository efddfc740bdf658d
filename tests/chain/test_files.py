import json
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from solders.hash import Hash
from solders.message import Message
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.transaction import VersionedTransaction

from fairwatch.chain import files
from fairwatch.chain.files import Unreadable, read_files
from fairwatch.chain.reader import Reader
from fairwatch.errors import FairwatchError
from fairwatch.sim.chain import notification
from tests.support.data import PROGRAM, history
from tests.support.rounds import signature

SAMPLE = history()[:3]
SIGNATURES = [*map(signature, SAMPLE)]


def lines(records, end="\n"):
    return "".join(json.dumps(each) + end for each in records)


def read_records(records):
    """As `read_files` does, but from numbered texts in memory."""
    reader = Reader(PROGRAM)
    placer = files.Placer(reader)
    for line, text in records:
        yield from files._read(text, "memory", line, reader, placer)
    for found in placer.finish():
        yield found if isinstance(found, Unreadable) else found.reading


def reply(result):
    return {"jsonrpc": "2.0", "id": 1, "result": result}


def frame(each):
    return json.loads(
        notification(signature(each), each["slot"], None, each["meta"]["logMessages"])
    )


def in_base64(each):
    message = Message.new_with_compiled_instructions(
        1, 0, 0, [Pubkey.from_string(PROGRAM)], Hash.default(), []
    )
    body = VersionedTransaction.populate(message, [Signature.from_string(signature(each))])
    return {**each, "transaction": [b64encode(bytes(body)).decode(), "base64"]}


FORMS = {
    "lines": lines(SAMPLE).encode(),
    "crlf, bom and blank lines": lines(SAMPLE, "\r\n \r\n").encode("utf-8-sig"),
    "utf-16": lines(SAMPLE).encode("utf-16"),
    "joined files": b"".join(lines([each]).encode("utf-8-sig") for each in SAMPLE),
    "array": json.dumps(SAMPLE).encode(),
    "indented array": json.dumps(SAMPLE, indent=2).encode("utf-8-sig"),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in SAMPLE).encode(),
    "replies": lines(map(reply, SAMPLE)).encode(),
    "array of replies": json.dumps([*map(reply, SAMPLE)]).encode(),
    "arrays in lines": lines([SAMPLE[0], SAMPLE[1:]]).encode(),
    "frames after the acknowledgement": lines([reply(7), *map(frame, SAMPLE)]).encode(),
    "base64": lines(map(in_base64, SAMPLE)).encode(),
}


def read(tmp_path, content):
    (path := tmp_path / "saved.json").write_bytes(content)
    found = [*read_files([path], Reader(PROGRAM))]
    problems = [each for each in found if isinstance(each, Unreadable)]
    return [each.events[0].signature for each in found if each not in problems], problems


@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_saving_gives_the_same_events(tmp_path, form):
    assert read(tmp_path, FORMS[form]) == (SIGNATURES, [])


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"slot": 1, "transa', "not valid JSON"),
        ("hello", "not valid JSON"),
        ("[1, 2]", "not a getTransaction result"),
        ('{"hello": 1}', "no slot and transaction"),
        (json.dumps(reply(None)), "returned null"),
        ('{"error": {"code": 429}}', "RPC error"),
        (json.dumps({**SAMPLE[0], "slot": -1}), "slot"),
        (json.dumps({**SAMPLE[0], "transaction": ["AAAA", "base64"]}), "not a transaction"),
        ('{"result":' * 50_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_record_is_reported_by_line_and_the_rest_is_read(tmp_path, bad, cause, position):
    text = [*map(json.dumps, SAMPLE)]
    text.insert(position, bad)
    signatures, problems = read(tmp_path, "\n".join(text).encode())
    assert signatures == SIGNATURES
    assert {problem.line for problem in problems} == {position + 1}
    assert cause in problems[0].reason


def test_damage_to_one_element_of_an_array_loses_no_other(tmp_path):
    text = json.dumps(SAMPLE, indent=2).replace(f'"slot": {SAMPLE[1]["slot"]},', '"slot": ,')
    signatures, (problem,) = read(tmp_path, text.encode())
    assert signatures == SIGNATURES[::2]
    assert text.splitlines()[problem.line].strip() == '"slot": ,'


def test_nor_does_it_in_an_array_on_one_line(tmp_path):
    text = json.dumps(SAMPLE).replace(f'"slot": {SAMPLE[0]["slot"]},', '"slot": ,')
    signatures, problems = read(tmp_path, text.encode())
    assert (signatures, len(problems)) == (SIGNATURES[1:], 1)


def test_a_code_fence_around_a_document_costs_its_two_lines(tmp_path):
    signatures, problems = read(tmp_path, f"```json\n{json.dumps(SAMPLE, indent=2)}\n```".encode())
    assert (signatures, len(problems)) == (SIGNATURES, 2)


def test_a_line_over_the_limit_is_refused_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 4000)
    monkeypatch.setattr("fairwatch.saved_json.MAX_LINE_BYTES", 4000)
    signatures, (problem,) = read(
        tmp_path, lines([SAMPLE[0], {"x": "x" * 20_000}, *SAMPLE[1:]]).encode()
    )
    assert (signatures, problem.line) == (SIGNATURES, 2)
    assert "over the limit" in problem.reason


def test_a_compressed_file_says_so(tmp_path):
    with pytest.raises(FairwatchError, match="Unpack it"):
        read(tmp_path, b"\x1f\x8b\x08")


@given(st.integers(0, 1200), st.binary(min_size=1, max_size=8))
def test_a_damaged_record_is_read_or_reported(at, damage):
    text = json.dumps(SAMPLE[0]).encode()
    found = [*read_records([(1, text[:at] + damage + text[at + len(damage) :])])]
    assert len(found) == 1
