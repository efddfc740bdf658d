"""What the program makes unreadable counts against it. What strangers do, and our gaps, do not."""

from base64 import b64encode
from dataclasses import replace
from hashlib import sha256

import pytest

from fairwatch.engine.core import Engine
from fairwatch.model.findings import Finding
from fairwatch.service.monitor import program_watch
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from fairwatch.sim.wire import mines_payload
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.verify.rederivation import rederive_evidence
from fairwatch.verify.stored import gather_evidence
from tests.alerts.support import Receiver
from tests.support.data import IDL, PROGRAM, audit, casino, checks, load
from tests.support.rounds import ALICE, digest, landed, mines_round, new_chain, round_id
from tests.support.service import eventually, watching
from tests.support.stored import store

STRANGER = "Stranger111111111111111111111111111111111111"
FLOOD = "Program log: " + "x" * 9_900


def games(count):
    """Each by another player, and lost as often as one pick among three mines should be."""
    rounds = (mines_round(digest(n), picks=int(n % 8 > 0), bust=n % 8 == 0) for n in range(count))
    return [event for each in rounds for event in each]


def warnings(report):
    return sorted(each["check"] for each in report["findings"] if each["severity"] != "info")


def with_extra_calls(logs, signer=None):
    """Among 200 games, every fifth transaction is one more with these logs."""
    events = games(200)
    transactions = landed(*(e for at in range(0, 400, 4) for e in (*events[at : at + 4], b"x")))
    for each in transactions[4::5]:
        each["meta"]["logMessages"] = logs
        keys = each["transaction"]["message"]["accountKeys"]
        keys[0] = signer or keys[0]
    return transactions


@pytest.mark.parametrize(("signer", "expected"), [(None, ["unaudited_activity"]), (STRANGER, [])])
@pytest.mark.parametrize(
    "logs",
    [
        [f"Program {PROGRAM} invoke [1]", FLOOD],
        [f"Program {STRANGER} invoke [1]", FLOOD],
        [f"Program {STRANGER} invoke [1]", FLOOD, f"Program {PROGRAM} invoke [2]"],
    ],
    ids=["by the program", "by another", "by another that then calls it"],
)
def test_cut_logs_that_move_no_money_count_only_if_the_operator_signed(logs, signer, expected):
    transactions = with_extra_calls([*logs, "Log truncated"], signer)
    assert warnings(audit(transactions, complete=True)) == expected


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


def swapped(settle):
    """Two fields of one size have changed places, and nothing in the event shows it."""
    return replace(settle, multiplier_bps=settle.payout, payout=settle.multiplier_bps)


@pytest.mark.parametrize("noticed", ["before", "after"])
def test_after_an_upgrade_only_a_win_confirms_the_layout(database, noticed):
    start, settle = mines_round(ALICE)
    transactions = landed(start, swapped(settle), *games(2))
    upgrade = Finding(check="program_upgraded", slot=transactions[0]["slot"] - 1)
    if noticed == "after":
        assert "multiplier_mismatch" in warnings(store(database, transactions[:4]))
    with database.write() as session:
        session.findings.report([upgrade])
        Engine(casino(), SqlStorage(session)).reconsider_code()
    assert warnings(store(database, transactions[:4])) == ["program_upgraded", "rule_unconfirmed"]
    with database.read() as session:
        stored = session.rounds.get("mines", round_id(ALICE, 0))
        evidence = gather_evidence(session, casino(), stored)
    assert rederive_evidence(evidence, casino())[0].round.verdict == "unverifiable"
    proved = warnings(store(database, transactions[4:]))
    assert "multiplier_mismatch" in proved and "rule_unconfirmed" not in proved


async def test_an_upgrade_that_moves_fields_wakes_nobody_with_a_critical(
    database, database_url, monkeypatch
):
    def program_was_read():
        with database.read() as session:
            return session.state.get("program", dict)

    monkeypatch.setattr(program_watch, "_LOOK_SECONDS", 3)
    archive = Archive(new_chain(), slot_hashes=False)
    async with (
        Node(archive) as node,
        Receiver() as receiver,
        watching(node, db=database_url, webhook=[receiver.url]) as service,
    ):
        await service.ready()
        await eventually(program_was_read)
        archive.add(landed(2, chain=archive.chain))
        archive.deploy(b"\x7fELF the second release", archive.chain.operator)
        start, settle = mines_round(ALICE)
        archive.add(landed(2, start, swapped(settle), chain=archive.chain))

        def told():
            return {each["check"] for message in receiver.messages for each in message["findings"]}

        await eventually(told, lambda checks: "rule_unconfirmed" in checks)
    assert told() <= {"program_upgraded", "rule_unconfirmed"}
