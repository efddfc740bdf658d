"""Transactions as clients, streams and the command line save them give the node's own result."""

import json
import re
from base64 import b64encode
from pprint import pformat

import pytest
from solders.rpc.responses import GetTransactionResp
from typer.testing import CliRunner

from fairwatch.chain.balances import movements_of
from fairwatch.chain.files import Unreadable, read_files
from fairwatch.chain.keys import from_base58
from fairwatch.chain.reader import Reader
from fairwatch.cli.app import app
from fairwatch.config import load_casino, load_settings
from fairwatch.engine.offline import OfflineAudit
from fairwatch.text.plain import report_json
from tests.chain.test_files import in_base64
from tests.support.data import EXPECTED, IDL, PROGRAM, ROOT, casino, history, shared, write_lines
from tests.support.rounds import crash_round, landed, signature

SAVED = ROOT / "tests" / "data" / "saved"
TOKEN = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"


def samples_casino():
    return load_casino(load_settings(idl=SAVED / "idl.json"))


def rich_transaction():
    """It has a key from a lookup table, an inner transfer of 9, and a token balance."""
    record = json.loads(json.dumps(history()[0]))
    message, meta = record["transaction"]["message"], record["meta"]
    count = len(message["accountKeys"])
    transfer = {"programIdIndex": count, "accounts": [0, 1], "data": "3WiyD2LUMcF9"}
    token = {"accountIndex": 0, "mint": PROGRAM, "owner": TOKEN}
    message["instructions"][0]["accounts"] = [0, 1]
    meta["loadedAddresses"] = {"writable": [], "readonly": [TOKEN]}
    meta["innerInstructions"] = [{"index": 0, "instructions": [transfer | {"stackHeight": 2}]}]
    meta["preBalances"], meta["postBalances"] = [2**60] * (count + 1), [2**60 + 1] * (count + 1)
    meta["preTokenBalances"] = [token | {"uiTokenAmount": {"amount": "9"}}]
    meta["postTokenBalances"] = [token | {"uiTokenAmount": {"amount": "0"}}]
    return record


def rewritten(value, number=int, name=str):
    if isinstance(value, dict):
        return {name(key): rewritten(each, number, name) for key, each in value.items()}
    if isinstance(value, list):
        return [rewritten(each, number, name) for each in value]
    return number(value) if type(value) is int else value


def buffer(raw):
    return {"type": "Buffer", "data": [*raw]}


def web3js(record, write=buffer):
    message = record["transaction"]["message"]
    compiled = [
        {
            "programIdIndex": each["programIdIndex"],
            "accountKeyIndexes": each["accounts"],
            "data": write(from_base58(each["data"])),
        }
        for each in message["instructions"]
    ]
    renamed = {"staticAccountKeys": message["accountKeys"], "compiledInstructions": compiled}
    renamed |= {name: message[name] for name in ("header", "recentBlockhash")}
    return record | {"transaction": record["transaction"] | {"message": renamed}}


def grpc(record, write):
    def keys(texts):
        return [write(from_base58(each)) for each in texts]

    def calls(listed):
        return [
            each | {"accounts": write(bytes(each["accounts"])), "data": keys([each["data"]])[0]}
            for each in listed
        ]

    message, meta = record["transaction"]["message"], record["meta"]
    message = message | {
        "accountKeys": keys(message["accountKeys"]),
        "recentBlockhash": keys([message["recentBlockhash"]])[0],
        "instructions": calls(message["instructions"]),
    }
    meta = {name: meta[name] for name in meta if name.endswith(("Balances", "Messages", "fee"))} | {
        "loadedReadonlyAddresses": keys(meta["loadedAddresses"]["readonly"]),
        "innerInstructions": [
            {"instructions": calls(meta["innerInstructions"][0]["instructions"])}
        ],
    }
    body = {"signatures": keys([signature(record)]), "message": message}
    update = {"transaction": {"transaction": body, "meta": meta}, "slot": str(record["slot"])}
    return {"filters": ["casino"], "transaction": update}


def bare(record):
    return {name: record[name] for name in ("transaction", "meta")}


def block(records, parent, name="a", previous="z", **more):
    head = {"blockhash": name, "previousBlockhash": previous, "parentSlot": parent}
    return head | {"transactions": [*map(bare, records)], **more}


def confirmed(record):
    return {"confirmationStatus": "finalized", "blockTime": record["blockTime"], **bare(record)}


def read(tmp_path, records, reader):
    (path := tmp_path / "saved").write_text("\n".join(map(json.dumps, records)))
    return [*read_files([path], reader)]


def audited(found, audited_casino, **options):
    offline = OfflineAudit(audited_casino)
    for each in found:
        offline.add(each)
    return report_json(offline.close(**options))


SHAPES = {
    "web3.js": web3js,
    "a Uint8Array": lambda r: web3js(r, lambda raw: dict(enumerate(raw))),
    "numbers as text": lambda r: rewritten(r, str),
    "big integers": lambda r: rewritten(r, "{}n".format),
    "snake case": lambda r: rewritten(r, name=lambda n: re.sub("([A-Z])", r"_\1", n).lower()),
    "gRPC in Node": lambda r: grpc(r, buffer),
    "gRPC as JSON": lambda r: grpc(r, lambda raw: b64encode(raw).decode()),
    "a stream": lambda r: {"params": {"result": {"slot": r["slot"], "transaction": bare(r)}}},
    "blockSubscribe": lambda r: {"value": {"slot": r["slot"], "block": block([r], 1), "err": None}},
    "by signature": lambda r: {signature(r): r, "saved": {"by": "me"}},
    "a script's row": lambda r: {"signature": signature(r), "tx": r},
    "encoded twice": json.dumps,
    "web3.js with numbers as text": lambda r: rewritten(web3js(r), str),
    "C#": lambda r: rewritten(r, name=lambda n: n[0].upper() + n[1:]),
    "MongoDB": lambda r: r | {"slot": {"$numberLong": str(r["slot"])}},
    "a Long": lambda r: r | {"slot": {"low": r["slot"], "high": 0, "unsigned": True}},
    "flattened": lambda r: {"slot": r["slot"], "meta": r["meta"], **r["transaction"]},
    "a table's row": lambda r: {"signature": signature(r), "error": "", "raw": json.dumps(r)},
    "beside a flag": lambda r: {"result": True, "data": r},
    "beside its log": lambda r: {"signature": signature(r), "logs": [], "slot": 1, "tx": r},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_keeps_events_instructions_and_balances(tmp_path, shape):
    seen = []

    class Recording(Reader):
        def transaction(self, transaction):
            calls = [(each.program, each.accounts, each.data) for each in transaction.calls()]
            seen.append((calls, movements_of(transaction, PROGRAM)))
            return super().transaction(transaction)

    def told(record):
        [reading] = read(tmp_path, [record], Recording(PROGRAM))
        return [(each.signature, each.slot, each.payload) for each in reading.events], *seen[-1]

    record = rich_transaction()
    expected = told(record)
    assert expected[0]
    assert expected[2].balances.gain(TOKEN, PROGRAM) == -9
    assert told(SHAPES[shape](record)) == expected


@pytest.mark.parametrize(
    "name",
    [
        "control",
        "web3js-v0",
        "slot-as-text",
        "mongo-keys",
        "signature-beside",
        "block-time-ms",
        "transactionNotification",
        "solana-confirm",
    ],
)
def test_each_sample_is_one_verified_round(name):
    audited_casino = samples_casino()
    found = read_files([*SAVED.rglob(f"{name}.jsonl")], audited_casino.reader)
    assert audited(found, audited_casino) == {"rounds": {"crash": {"verified": 1}}, "findings": []}


def test_a_failure_stays_one_in_every_shape(tmp_path):
    record = rich_transaction()
    streamed = grpc(record, buffer)
    streamed["transaction"]["transaction"]["meta"]["err"] = {"err": buffer(b"\x08")}
    del record["meta"]["err"]
    record["meta"]["status"] = {"Err": "AccountInUse"}
    beside = {"signature": signature(record), "slot": 1, "err": {"Custom": 1}}
    beside["tx"] = record | {"meta": {"logMessages": record["meta"]["logMessages"]}}
    found = [read(tmp_path, [each], Reader(PROGRAM))[0] for each in (streamed, record, beside)]
    assert [(each.events, each.failed) for each in found] == [([], signature(record))] * 3


@pytest.mark.parametrize("order", [1, -1])
def test_a_blocks_slot_comes_from_the_next_block_and_is_never_guessed(tmp_path, order):
    first, second = history()[:2]
    blocks = [block([first], 90, "a"), block([second], 95, "b", previous="a")]
    found = read(tmp_path, blocks[::order], Reader(PROGRAM))
    assert [each.slot for each in found[0].events] == [95]
    assert 'Add "slot": N to it, or save the next block too' in found[1].reason
    sample = [*read_files([SAVED / "shapes" / "getBlock.jsonl"], samples_casino().reader)]
    assert ["lacks its slot" in each.reason for each in sample] == [True] * 3


@pytest.mark.parametrize("every", [1, 2])
def test_records_with_no_slot_show_every_fault_but_those_of_order(tmp_path, every):
    records = [each if n % every else confirmed(each) for n, each in enumerate(history())]
    audited_casino = casino()
    report = audited(read(tmp_path, records[::-1], audited_casino.reader), audited_casino)
    found, expected = (
        {(each["check"], each["round"]) for each in report_["findings"]}
        for report_ in (report, EXPECTED)
    )
    assert {each for each in expected if each[0] != "order_violation"} <= found <= expected
    slots = {signature(each): each.get("slot") for each in records}
    assert all(each["slot"] == slots[each["signature"]] for each in report["findings"])


def test_a_round_within_one_second_is_not_accused_of_its_order(tmp_path):
    records = [confirmed(each) | {"blockTime": 5} for each in landed(*crash_round(1))]
    audited_casino = casino()
    report = audited(read(tmp_path, records, audited_casino.reader), audited_casino, complete=True)
    assert report == {"rounds": {"crash": {"verified": 1}}, "findings": []}
    by_slot = casino(crash={"edges": [{"bps": 100}, {"from_slot": 7, "bps": 150}]})
    assert "lacks its slot" in read(tmp_path, records, by_slot.reader)[0].reason


RECORD = history()[0]
LOG = {"signature": signature(RECORD), "err": None, "logs": RECORD["meta"]["logMessages"]}


@pytest.mark.parametrize(
    "record",
    [
        {"logs": LOG, "ctx": {"slot": RECORD["slot"]}},
        {"signature": signature(RECORD), "slot": RECORD["slot"], "meta": RECORD["meta"]},
        RECORD | {"transaction": in_base64(RECORD)["transaction"][0]},
    ],
    ids=["onLogs", "no body", "base64 with no label"],
)
def test_a_log_with_its_slot_and_outcome_gives_its_event(tmp_path, record):
    [reading] = read(tmp_path, [record], Reader(PROGRAM))
    [event] = reading.events
    assert (event.signature, event.slot) == (signature(RECORD), RECORD["slot"])
    assert f"Program data: {b64encode(event.payload).decode()}" in LOG["logs"]


def test_milliseconds_are_read_as_the_second_that_they_fall_in(tmp_path):
    [reading] = read(tmp_path, [RECORD | {"blockTime": 1_790_000_000_999}], Reader(PROGRAM))
    assert reading.events[0].time == 1_790_000_000


def test_mainnet_records_are_read_as_mongodb_exported_them():
    reader = load_casino(load_settings(profile="ore")).reader
    [reset] = read_files([shared("ore", "reset-52697.json")], reader)
    first, *others = read_files([shared("reported", "real", "ore-mongo-export.jsonl")], reader)
    assert first.events == reset.events != []
    assert [(each.events, each.blind_spot) for each in others] == [([], None)] * 3


def test_a_report_prints_no_estimated_slot(tmp_path):
    path = write_lines(tmp_path / "saved", map(confirmed, history()))
    printed = CliRunner().invoke(app, ["report", str(path), "--idl", str(IDL), "--json"]).stdout
    report = json.loads(printed)
    assert report["scope"]["slots"] is None
    assert {each["slot"] for each in report["harm"]} == {None}
    assert not any(each["at_most"] for each in report["assurance"] if each["check"] == "void_rate")


def test_a_players_memo_is_never_taken_for_a_record(tmp_path):
    memo = {"program": "spl-memo", "parsed": json.dumps(RECORD)}
    record = {"signatures": ["a"], "message": {"instructions": [memo]}}
    [problem] = read(tmp_path, [record], Reader(PROGRAM))
    assert "lacks `meta`" in problem.reason


def test_transactions_under_a_second_name_are_not_passed_over(tmp_path):
    found = read(
        tmp_path, [{"transactions": [RECORD], "older": [history()[1], None]}], Reader(PROGRAM)
    )
    assert [isinstance(each, Unreadable) for each in found] == [True, False, False]


@pytest.mark.parametrize(
    ("record", "says"),
    [
        ({"signature": "a", "slot": 1, "confirmationStatus": "finalized"}, "only a signature"),
        ({"signature": "a", "slot": 1, "type": "SWAP", "instructions": []}, "lacks the log"),
        ({"confirmationStatus": "finalized"}, "with -v"),
        (RECORD["transaction"], "lacks `meta`"),
        (bare(RECORD), "lacks its slot"),
        (RECORD | {"meta": {"logMessages": []}}, "may have failed"),
        (
            {"err": None, "tx": RECORD | {"meta": {"logMessages": []}}, "result": 1},
            "may have failed",
        ),
        (RECORD | {"transaction": {"feePayer": PROGRAM}}, "lacks its signature"),
        ({"context": {"slot": 1}, "value": {"err": None, "logs": []}}, "simulation"),
        ({"signature": "a", "err": None, "logs": []}, "`context`"),
        ({"signature": "a", "slot": 1, "logs": []}, "may have failed"),
        ({"signature": "a", "slot": 1, "log_messages": []}, "lacks `transaction` and `meta`"),
        (RECORD | {"transaction": {"signatures": [[1], [7] * 64]}}, "not 64 bytes"),
        ({"result": None, "error": {"code": 429}}, "RPC error"),
        ({"address": PROGRAM, "instructions": []}, "--idl"),
        (block([], 1) | {"transactions": None}, 'transactionDetails "full"'),
        ({signature(RECORD): None, "other": [RECORD | {"meta": {"err": 1}}]}, "returned null"),
    ],
)
def test_a_shape_that_lacks_something_says_what(tmp_path, record, says):
    found = read(tmp_path, [record], Reader(PROGRAM))
    [problem] = (each for each in found if isinstance(each, Unreadable))
    assert says in problem.reason


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (repr([RECORD] * 500), "as Python printed it"),
        ("[\n" + f"{pformat(RECORD)},\n" * 500 + "]", "as Python printed it"),
        (json.dumps([RECORD] * 500).replace("null", "None"), "as Python printed it"),
        (repr([GetTransactionResp(None)] * 500), "as Python printed it"),
        ("[\n" + "  {\n    slot: 1n\n  },\n" * 500 + "]", "as console.log printed it"),
        (f"[\n{json.dumps(RECORD)},\n" + '{"slot":\n' * 5000, "truncated"),
    ],
    ids=["repr", "pprint", "None", "solders", "console.log", "cut short"],
)
def test_an_array_that_is_all_damaged_is_given_up_with_its_cause(tmp_path, text, says):
    (path := tmp_path / "saved").write_text(text)
    problems = [e for e in read_files([path], Reader(PROGRAM)) if isinstance(e, Unreadable)]
    assert says in problems[0].reason
    assert len(problems) <= 21


def test_other_damage_at_the_start_of_an_array_loses_no_later_record(tmp_path):
    (path := tmp_path / "saved").write_text("[\n" + '{"slot": },\n' * 30 + json.dumps(RECORD) + "]")
    assert [*read_files([path], Reader(PROGRAM))][-1].events[0].signature == signature(RECORD)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (json.dumps(RECORD) + ",", "no comma after it"),
        (signature(RECORD), "only a signature"),
        ("Transaction executed in slot 5:", "--output json"),
        (LOG["logs"][0], "lacks its signature and slot"),
        ("<!DOCTYPE html>", "a web page"),
        (repr([RECORD] * 5), "as Python printed it"),
        (json.dumps({"all": [RECORD] * 5}), "one transaction or block a line"),
    ],
    ids=lambda value: value[:20],
)
def test_text_that_is_no_record_is_named_at_any_size(tmp_path, monkeypatch, text, says):
    monkeypatch.setattr("fairwatch.chain.files.MAX_LINE_BYTES", 4000)
    monkeypatch.setattr("fairwatch.saved_json.MAX_LINE_BYTES", 4000)
    (path := tmp_path / "saved").write_text(text)
    [problem] = read_files([path], Reader(PROGRAM))
    assert says in problem.reason
