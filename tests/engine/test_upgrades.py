"""An upgrade is read from its transaction, and casts doubt only on what comes after it."""

from dataclasses import replace

import msgspec
import pytest

from fairwatch.chain.keys import to_base58
from fairwatch.chain.transaction import Notification
from fairwatch.rpc.program import ProgramState, changes_between
from tests.engine.test_blindness import games, second_version, swapped, warnings
from tests.support.data import PROGRAM, audit, casino, outline, parsed
from tests.support.rounds import ALICE, digest, landed, mines_round
from tests.support.stored import store

LOADER = "BPFLoaderUpgradeab1e11111111111111111111111"
AUTHORITY, CODE, BUFFER, OTHER = (to_base58(digest(each)) for each in "abcd")
DOUBTED = ["program_upgraded", "rule_unconfirmed"]


def upgrade(slot, form="outer", *, program=PROGRAM, tag=3, by=LOADER, err=None):
    """The audited program is always named, as the account that gets the buffer's rent."""
    keys = [*dict.fromkeys([AUTHORITY, CODE, BUFFER, OTHER, PROGRAM, LOADER])]
    call = {
        "programIdIndex": keys.index(by),
        "accounts": [*map(keys.index, (CODE, program, BUFFER, PROGRAM, AUTHORITY))],
        "data": to_base58(tag.to_bytes(4, "little")),
    }
    if "parsed" in form:
        info = {"programDataAccount": CODE, "programAccount": program, "spillAccount": PROGRAM}
        call = {"programId": by, "parsed": {"type": "upgrade" if tag == 3 else "x", "info": info}}
    logs = [f"Program {by} invoke [1]", f"Program log: Upgraded program {PROGRAM}"]
    logs += [f"Upgraded program {program}"] * (by == LOADER and tag == 3)
    logs, inner = [*logs, f"Program {by} success"], []
    if "inner" in form:
        inner = [{"index": 0, "instructions": [call | {"stackHeight": 2}]}]
        call = {"programIdIndex": keys.index(OTHER), "accounts": [], "data": ""}
        logs = [f"Program {OTHER} invoke [1]", "Log truncated"]
    message = {"accountKeys": keys, "instructions": [call]}
    return {
        "slot": slot,
        "transaction": {"signatures": [to_base58(digest(slot) * 2)], "message": message},
        "meta": {"err": err, "logMessages": logs, "innerInstructions": inner},
    }


def with_fields_swapped(count=3):
    rounds = (mines_round(digest(n)) for n in range(count))
    return landed(*(each for start, settle in rounds for each in (start, swapped(settle))))


FORMS = ["outer", "inner", "parsed", "inner parsed"]


@pytest.mark.parametrize("form", FORMS)
def test_an_upgrade_in_the_file_turns_misread_rounds_into_one_warning(form):
    rounds = with_fields_swapped()
    report = audit([*rounds, upgrade(rounds[0]["slot"] - 1, form)])
    assert warnings(report) == DOUBTED
    assert report["rounds"] == {"mines": {"unverifiable": 3}}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "forgery", [{"program": OTHER}, {"by": OTHER}, {"tag": 6}, {"err": {"InstructionError": []}}]
)
def test_a_stranger_cannot_forge_one(form, forgery):
    rounds = with_fields_swapped()
    report = audit([upgrade(rounds[0]["slot"] - 1, form, **forgery), *rounds])
    assert report["rounds"] == {"mines": {"mismatch": 3}}
    assert "program_upgraded" not in warnings(report)


@pytest.mark.parametrize(("program", "count"), [(PROGRAM, 1), (OTHER, 0)])
def test_a_notification_gives_what_its_transaction_does(program, count):
    whole, reader = upgrade(5, program=program), casino().reader
    value = {"signature": parsed(whole).signature, "err": None}
    value["logs"] = whole["meta"]["logMessages"]
    heard = msgspec.convert({"context": {"slot": 5}, "value": value}, Notification)
    assert reader.notification(heard).events == reader.transaction(parsed(whole)).events
    assert len(reader.notification(heard).events) == count


def test_the_service_the_files_and_the_programs_account_give_one_finding(database):
    rounds = with_fields_swapped()
    slot = rounds[0]["slot"] - 1
    transactions = [*rounds, upgrade(slot)]
    assert outline(store(database, transactions, batch_size=2)) == outline(audit(transactions))
    states = ProgramState(0, 0, "aa" * 32, None), ProgramState(slot, slot, "bb" * 32, None)
    with database.write() as session:
        session.findings.report(changes_between(*states, []))
    stored, saved = (
        [each for each in report["findings"] if each["check"] == "program_upgraded"]
        for report in (store(database, transactions), audit(transactions))
    )
    assert [(each["id"], each["observed"]) for each in stored] == [(saved[0]["id"], "bb" * 32)]


def test_the_warning_about_unconfirmed_code_stands_and_grows(database):
    rounds = with_fields_swapped(6)
    store(database, [upgrade(rounds[0]["slot"] - 1), *rounds], batch_size=3)
    with database.read() as session:
        [doubt] = session.findings.page(check_name="rule_unconfirmed")
    assert (doubt.status, doubt.finding.extent) == ("open", 6)


def test_an_upgrade_in_the_slot_of_a_close_comes_too_late_to_excuse_it():
    rounds = with_fields_swapped(1)
    report = audit([*rounds, upgrade(rounds[-1]["slot"])])
    assert report["rounds"] == {"mines": {"mismatch": 1}}


@pytest.mark.parametrize("trick", ["upgrade", "new version"])
def test_a_close_that_is_in_doubt_does_not_excuse_a_reused_seed(trick):
    first, (start, settle) = (mines_round(ALICE, n, seed=digest("seed")) for n in range(2))
    rounds = landed(*first, start, 2, second_version(settle) if trick != "upgrade" else settle)
    added = [upgrade(rounds[-1]["slot"] - 1)] * (trick == "upgrade")
    assert warnings(audit(rounds[:-1])) == ["seed_reuse_consecutive"]
    assert "seed_reuse_consecutive" in warnings(audit([*rounds, *added]))


def test_a_second_close_of_a_new_version_does_not_excuse_the_first():
    start, settle = mines_round(ALICE)
    report = audit(landed(start, replace(settle, payout=1), second_version(settle)))
    assert warnings(report) == ["payout_mismatch", "rule_unconfirmed"]


def test_a_win_under_the_new_code_makes_its_failures_proof():
    start, settle = mines_round(ALICE)
    rounds = landed(start, replace(settle, payout=1), *games(2))
    report = audit([upgrade(rounds[0]["slot"] - 1), *rounds])
    assert warnings(report) == ["payout_mismatch", "program_upgraded"]


@pytest.mark.parametrize("doubt", ["upgrade", "new version"])
def test_closing_the_confirming_win_again_withdraws_no_proof(database, doubt):
    (start, settle), (fair_start, win) = mines_round(ALICE), mines_round(digest(1))
    events = [start, replace(settle, payout=1), fair_start, win, replace(win, payout=2)]
    rounds = landed(*(events if doubt == "upgrade" else map(second_version, events)))
    rounds = [upgrade(rounds[0]["slot"] - 1)] * (doubt == "upgrade") + rounds
    assert {*warnings(audit(rounds))} - {"program_upgraded"} == {"payout_mismatch", "double_close"}
    assert outline(store(database, rounds, batch_size=1)) == outline(audit(rounds))
