import json

import pytest

from fairwatch.sim.chain import notification
from tests.support.data import EXPECTED, HISTORY, IDL, PROGRAM, history, outline, write_lines
from tests.support.rounds import ALICE, crash_round, landed, mines_round, round_id, signature
from tests.support.service import fairwatch


def test_audit_prints_the_contracts_report_from_files_in_any_order(tmp_path):
    halves = [write_lines(tmp_path / f"{n}.jsonl", history()[n::2]) for n in (1, 0)]
    result = fairwatch("audit", *halves, "--idl", IDL, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, outline(report), result.stderr) == (1, outline(EXPECTED), "")
    assert {"severity", "signature", "slot", "expected", "observed"} <= report["findings"][0].keys()


@pytest.mark.parametrize(
    ("events", "status", "says"),
    [
        (mines_round(), 0, "has held"),
        (mines_round()[:1], 3, "No round could be verified"),
        ((), 3, "no round"),
    ],
)
def test_exit_status(tmp_path, events, status, says):
    result = fairwatch(
        "audit", write_lines(tmp_path / "saved.jsonl", landed(*events)), "--idl", IDL
    )
    assert result.returncode == status
    assert says in result.stdout


def test_an_unreadable_record_is_named_and_the_rest_is_audited(tmp_path):
    start, settle = map(json.dumps, landed(*mines_round()))
    (path := tmp_path / "saved.jsonl").write_text(f"{start}\n{{oops\n{settle}\n")
    result = fairwatch("audit", path, "--idl", IDL, "--json")
    assert f"{path}:2: not valid JSON" in result.stderr
    assert (result.returncode, json.loads(result.stdout)["rounds"]) == (
        2,
        {"mines": {"verified": 1}},
    )


@pytest.mark.parametrize(
    ("flags", "games"), [((), ["crash"]), (("--assume-layout",), ["crash", "mines"])]
)
def test_the_assumed_mines_layout_is_used_only_when_asked_for(tmp_path, flags, games):
    path = write_lines(tmp_path / "saved.jsonl", landed(*mines_round(), *crash_round(1)))
    result = fairwatch("audit", path, "--program", PROGRAM, "--json", *flags)
    assert sorted(json.loads(result.stdout)["rounds"]) == games


def test_a_transactions_own_failure_outranks_its_notification(tmp_path):
    start, settle = mines_round()
    transactions = landed(start, settle, settle)
    failed = transactions[2]
    frame = notification(signature(failed), failed["slot"], None, failed["meta"]["logMessages"])
    failed["meta"]["err"] = "AlreadyProcessed"
    path = write_lines(tmp_path / "saved.jsonl", [json.loads(frame), *transactions])
    report = json.loads(fairwatch("audit", path, "--idl", IDL, "--json").stdout)
    assert outline(report) == ({"mines": {"verified": 1}}, [])


def test_decode_prints_each_event_once(tmp_path):
    start = mines_round(nonce=2**60)[0]
    (transaction,) = landed(start)
    result = fairwatch(
        "decode", write_lines(tmp_path / "t.jsonl", [transaction] * 2), "--idl", IDL, "--json"
    )
    event = json.loads(result.stdout)
    assert (event["signature"], event["name"]) == (signature(transaction), "MinesGameStarted")
    assert f"{event['data']['user']}:{event['data']['nonce']}" == round_id(ALICE, 2**60)
    assert (event["data"]["commit_hash"], event["data"]["nonce"]) == (
        start.commit_hash.hex(),
        str(2**60),
    )


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["audit"], "Nothing to audit"),
        (["audit", "absent.json", "--idl", IDL], "Cannot read absent.json"),
        (["audit", HISTORY], "--program"),
        (["audit", HISTORY, "--idl", HISTORY], "not valid JSON"),
        (["run", "--idl", IDL], "--rpc"),
    ],
)
def test_bad_usage_names_its_remedy(tmp_path, arguments, says):
    result = fairwatch(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert says in result.stderr
