import re
from dataclasses import replace

import pytest

from fairwatch.chain.idl import Idl
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit
from fairwatch.engine.rules import Rules
from fairwatch.errors import FairwatchError
from tests.support.data import (
    EXPECTED,
    IDL,
    PROGRAM,
    audit,
    casino,
    checks,
    history,
    load,
    outline,
    reading,
)
from tests.support.rounds import landed, mines_round


def renamed(**names):
    """The sample IDL with fields or events renamed. An unknown name hides a field in place."""
    idl = load(IDL)
    for item in (
        *idl["events"],
        *idl["types"],
        *(f for t in idl["types"] for f in t["type"]["fields"]),
    ):
        item["name"] = names.get(item["name"], item["name"])
    return idl


def test_events_and_fields_can_be_renamed():
    idl = renamed(MinesGameSettled="Done", server_seed="theSecret")
    names = {"settle": {"name": "Done", "fields": {"server_seed": "theSecret"}}}
    assert outline(audit(history(), casino(idl, mines={"events": names}))) == outline(EXPECTED)


@pytest.mark.parametrize(
    ("idl", "events", "message"),
    [
        (
            renamed(server_seed="seed", is_win="x"),
            {},
            "lacks the required fields server_seed, is_win",
        ),
        (renamed(server_seed="seed"), {}, 'fields = { server_seed = "seed" }'),
        (renamed(MinesGameSettled="Done"), {}, "has no event MinesGameSettled"),
        (renamed(nonce="user", user="nonce"), {}, "user must be a key"),
        (renamed(), {"settel": {}}, "mines.events.settel] is not an event"),
        (renamed(), {"settle": {"fields": {"sead": "x"}}}, "has no field sead"),
        (renamed(), {"settle": {"fields": {"payout": "paid"}}}, "lacks the required field paid"),
    ],
)
def test_what_the_idl_lacks_is_named_at_start_up(idl, events, message):
    with pytest.raises(FairwatchError, match=re.escape(message)):
        casino(idl, mines={"events": events})


def test_a_setting_stands_in_for_a_missing_edge():
    transactions = landed(*mines_round(edge_bps=200))
    idl = renamed(edge_bps="hidden")
    assert checks(audit(transactions, casino(idl))) == ["multiplier_mismatch"]
    assert checks(audit(transactions, casino(idl, mines={"edge_bps": 200}))) == []


@pytest.mark.parametrize(("error", "found"), [(-1, []), (1, ["payout_mismatch"])])
def test_without_the_cap_only_a_short_payout_is_excused(error, found):
    start, settle = mines_round()
    transactions = landed(start, replace(settle, payout=settle.payout + error))
    assert checks(audit(transactions, casino(renamed(max_payout="hidden")))) == found


@pytest.mark.parametrize(
    ("field", "verdict", "not_run"),
    [
        ("payout", "verified", "payout_mismatch"),
        ("multiplier_bps", "unverifiable", "multiplier_mismatch"),
    ],
)
def test_a_check_whose_field_is_absent_is_listed_as_not_run(field, verdict, not_run):
    offline = OfflineAudit(
        casino(renamed(**{field: "hidden"}), mines={"events": {"settle": {"absent": [field]}}})
    )
    for transaction in landed(*mines_round()):
        offline.add(reading(transaction))
    assert offline.close().rounds == {"mines": {verdict: 1}}
    judgement = offline.explain("mines", next(iter(offline.rounds())).id)
    skipped = {check.name for check in judgement.sheet.checks if check.status == "not_run"}
    assert skipped == {not_run, "slot_hash_mismatch", "payment_mismatch"}


def test_each_slot_range_has_its_own_idl():
    upgraded = load(IDL)
    for each in upgraded["types"]:
        each["type"]["fields"].insert(0, {"name": "added", "type": "u16"})
    later = [bytes(event)[:8] + b"\0\0" + bytes(event)[8:] for event in mines_round(nonce=1)]
    transactions = landed(*mines_round(), 50, *later)
    layouts = Layouts({0: Idl(load(IDL)), transactions[2]["slot"]: Idl(upgraded)})
    assert outline(audit(transactions, Casino(PROGRAM, layouts, Rules()))) == (
        {"mines": {"verified": 2}},
        [],
    )


def test_an_undecodable_event_is_reported_unless_it_is_known_to_be_harmless():
    start, settle = mines_round()
    transactions = landed(start, bytes(settle)[:40], b"unknown event", settle)
    assert checks(audit(transactions)) == ["event_undecodable"] * 2
    assert checks(audit(transactions, casino(ignored_events=[b"unknown".hex()]))) == [
        "event_undecodable"
    ]
