"""Acknowledgements, notes, accepted changes and reaudits, through the commands and the web."""

import csv
import gzip
import io
import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from sqlalchemy import select
from typer.testing import CliRunner

from fairwatch.chain.keys import to_base58
from fairwatch.cli.app import app
from fairwatch.config import load_casino, load_settings
from fairwatch.errors import FairwatchError
from fairwatch.model.coverage import upgrade_finding
from fairwatch.model.findings import Facts, Finding
from fairwatch.model.values import English, Number
from fairwatch.rpc.program import ProgramState, changes_between
from fairwatch.service.identity import claim_for_program
from fairwatch.store.schema import metadata
from fairwatch.web.metrics import StoreMetrics
from tests.support.data import DATA, IDL, casino, history
from tests.support.rounds import crash_round, fair_round, landed
from tests.support.stored import store
from tests.web.sites import website

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
MISMATCH = Finding(check="board_mismatch", game="mines", round="a:1").saying(
    expected=Number(1), observed=Number(2)
)
KEYS = [bytes([number]) * 32 for number in range(1, 5)]
PLAYERS = [*map(to_base58, KEYS)]


def command(url, *words):
    return CliRunner().invoke(app, [*map(str, words), "--db", url], catch_exceptions=False)


@pytest.fixture
def findings(database, database_url):
    return lambda *words: json.loads(command(database_url, "findings", *words, "--json").stdout)


def report(database, *reported):
    with database.write() as session:
        session.findings.report(reported)
        for each in reported:
            session.findings.set_reread(each.id, "confirmed")


def waiting(database, severity="critical"):
    samples = [s for family in StoreMetrics(database, casino()).collect() for s in family.samples]
    [total] = (
        each.value
        for each in samples
        if (each.name, each.labels) == ("fairwatch_unacknowledged_findings", {"severity": severity})
    )
    by_check = (e for e in samples if e.name == "fairwatch_findings_to_acknowledge")
    assert sum(each.value for each in by_check if each.labels["severity"] == severity) == total
    return total


def kinds(finding):
    return [each["kind"] for each in finding["history"]]


def test_an_acknowledgement_covers_one_finding_until_it_begins_again(database, findings):
    report(database, MISMATCH)
    findings("note", MISMATCH.id[:6], "Asked the casino")
    assert waiting(database) == 1
    for name in ("ana", "ben"):
        [done] = findings("acknowledge", MISMATCH.id, "--by", name, "--reason", "Repaid")[
            "findings"
        ]
    assert (done["status"], done["acknowledged"]["by"], waiting(database)) == ("open", "ana", 0)
    report(database, MISMATCH)
    assert waiting(database) == 0, "a replay"
    other = replace(MISMATCH, round="a:2")
    report(database, other)
    assert [each["id"] for each in findings("list", "--unacknowledged")["findings"]] == [other.id]
    findings("acknowledge", "--check", "board_mismatch", "--reason", "Repaid")
    with database.write() as session:
        session.findings.withdraw([MISMATCH.id])
    assert waiting(database) == 0
    report(database, MISMATCH, other.saying(expected=Number(1), observed=Number(3)))
    assert waiting(database) == 2
    [again] = findings("list", MISMATCH.id)["findings"]
    assert (again["acknowledged"], again["withdrawal"]) == (None, None)
    assert kinds(again) == [
        *("raised", "reread_confirmed", "noted", "acknowledged", "acknowledged"),
        *("withdrawn", "raised_again", "reread_confirmed"),
    ]


@on_sqlite
def test_an_episode_that_begins_again_keeps_no_acknowledgement_and_awaits_one_once_over(
    database, findings
):
    episode = Finding(check="void_rate", game="mines").saying(observed=English("5%"))
    report(database, episode)
    findings("acknowledge", episode.id, "--reason", "An outage")
    steps = [
        ({"facts": Facts(observed=English("6%"))}, 0),
        ({"resolved": True}, 0),
        ({}, 1),
        ({"resolved": True}, 1),
    ]
    for change, expected in steps:
        report(database, replace(episode, **change))
        assert waiting(database, "warning") == expected


async def test_a_warning_that_ended_unseen_is_shown_until_it_is_acknowledged(
    database, database_url, findings
):
    episode = Finding(check="void_rate", game="mines")
    report(database, episode)
    report(database, replace(episode, resolved=True))
    for awaited in (1, 0):
        async with website(database_url) as site:
            overview = await (await site.request("/")).text()
            headline = (await site.json("/api/v1/summary"))["headline"]
        assert (f"/findings/{episode.id}" in overview, headline["warnings"]) == (awaited, awaited)
        assert len(findings("list", "--unacknowledged")["findings"]) == awaited
        assert waiting(database, "warning") == awaited
        findings("acknowledge", "--check", "void_rate", "--reason", "An outage")


@pytest.mark.parametrize("first", [10, None])
def test_an_acknowledgement_lapses_each_time_the_extent_doubles(database, findings, first):
    episode = Finding(check="void_rate", game="mines", extent=first)
    report(database, episode)
    for steps in ({10: 0, 15: 0, 19: 0, 20: 1}, {39: 0, 120: 1}):
        findings("acknowledge", episode.id, "--reason", "An outage")
        for extent, expected in steps.items():
            report(database, replace(episode, extent=extent))
            assert waiting(database, "warning") == expected
    [stored] = findings("list")["findings"]
    assert kinds(stored) == ["raised", *["acknowledged", "raised_again"] * 2]


@on_sqlite
def test_an_upgrade_read_from_its_transaction_is_accepted_once_its_code_is_known(
    database, findings
):
    findings("accept", "--code-hash", "bb" * 32, "--from-slot", 5, "--reason", "Version 2")
    report(database, upgrade_finding(9, "signature"))
    assert waiting(database, "warning") == 1
    states = ProgramState(0, 0, "aa" * 32, None), ProgramState(9, 9, "bb" * 32, None)
    report(database, *changes_between(*states, []))
    assert (waiting(database, "warning"), len(findings("list")["findings"])) == (0, 1)


@on_sqlite
def test_bad_input_is_explained_and_records_nothing(database, findings, tmp_path):
    by_prefix = {}
    for number in range(2000):
        twin = replace(MISMATCH, round=f"a:{number}")
        if (first := by_prefix.setdefault(twin.id[:4], twin)) is not twin:
            break
    report(database, first, twin)
    with database.write() as session:
        session.findings.withdraw([twin.id])
    before = findings("list", "--status", "all")
    why = "--reason", "x"
    for words, message in [
        (("acknowledge", first.id[:4], *why), "Several"),
        (("acknowledge", first.id, "0" * 24, *why), "No finding"),
        (("acknowledge", first.id, twin.id, *why), "withdrawn"),
        (("acknowledge", "%", *why), "hex digits"),
        (("acknowledge", *why), "Give the ids"),
        (("acknowledge", first.id), "--reason"),
        (("note", first.id, "--note", "x" * 2001), "2,000"),
        (("note", first.id, "--note", "\udcff"), "UTF-8"),
        (("note", first.id, *why, "--by", " "), "--by"),
        (("list", "--severity", "grave"), "critical"),
        (("accept", first.id, *why), "No announcement"),
        (("accept", "--upgrade", *why), "--from-slot"),
        (("accept", "--term", "edge=2", "--from-slot", 1, *why), "mines.edge_bps"),
    ]:
        with pytest.raises(FairwatchError, match=message):
            findings(*words)
    assert findings("list", "--status", "all") == before
    with pytest.raises(FairwatchError, match="no such database"):
        command(f"sqlite:///{tmp_path}/typo.db", "findings", "list")
    assert not (tmp_path / "typo.db").exists()


@on_sqlite
async def test_the_public_sees_remarks_as_text_and_nothing_less(database, database_url, findings):
    stored = store(database, history())["findings"]
    target = next(each for each in stored if each["check"] == "board_mismatch")
    hostile = "=1+1 <script>x</script>\x1b[2J\u202e\nend"
    async with website(database_url) as site:
        summary = await site.json("/api/v1/summary")
    for verb in ("acknowledge", "note"):
        findings(verb, target["id"], "--by", "@<b>ana", "--reason", hostile)
    findings("accept", "--upgrade", "--from-slot", 5, "--reason", hostile)
    async with website(database_url) as site:
        assert await site.json("/api/v1/summary") == summary
        assert len(await site.findings()) == len(stored)
        shown = await site.json(f"/api/v1/findings/{target['id']}")
        life = await site.json(f"/api/v1/findings/{target['id']}/history")
        [accepted] = (await site.json("/api/v1/acceptances"))["acceptances"]
        paths = ["/", "/findings", "/findings?lang=es", f"/rounds/mines/{target['round']}"]
        paths += ["/feed.atom", "/api/v1/export/findings.csv"]
        *pages, feed, table = [await (await site.request(path)).text() for path in paths]
    assert shown["acknowledged"]["reason"] == accepted["reason"] == hostile
    assert kinds(life) == ["raised", "acknowledged", "noted"]
    escaped = r"=1+1 <script>x</script>\x1b[2J\u202e\nend"
    for page in pages:
        assert escaped.replace("<", "&lt;").replace(">", "&gt;") in page
        assert "<b>ana" not in page
    assert escaped in "".join(ElementTree.fromstring(feed).itertext())
    [row] = (each for each in csv.DictReader(io.StringIO(table)) if each["id"] == target["id"])
    for cell in row["acknowledged"], row["notes"]:
        assert cell[0].isdigit() and cell.endswith(escaped)
    assert escaped in command(database_url, "findings", "list").stdout


def play(*edges):
    """One round for each edge, by the players in turn. Return the transactions, two to a round."""
    rounds = (
        fair_round(KEYS[number % 4], number // 4, edge_bps=edge)
        for number, edge in enumerate(edges)
    )
    return landed(*(event for each in rounds for event in each))


def terms(findings):
    found = reversed(findings("list", "--check", "terms_changed")["findings"])
    return [(each["observed"], each.get("player"), each["status"]) for each in found]


@pytest.mark.parametrize("beforehand", [True, False])
def test_accepted_terms_cover_one_change_for_everyone(database, findings, beforehand):
    played = play(*[150] * 8, 200, *[150] * 3, *[200] * 20, *[150] * 60, *[200] * 20)
    accept = "accept", "--term", "mines.edge_bps=200", "--from-slot", 0, "--reason", "Announced"
    if beforehand:
        assert findings(*accept)["finding"] is None
    store(database, played)
    if not beforehand:
        assert findings(*accept)["finding"]
    assert terms(findings) == [
        ("200 bps", PLAYERS[0], "open"),
        ("200 bps", None, "resolved"),
        ("200 bps", None, "open"),
    ]
    assert waiting(database, "warning") == 2
    *_, private = findings("list", "--check", "terms_changed")["findings"]
    with pytest.raises(FairwatchError, match="No announcement"):
        findings("accept", private["id"], "--reason", "Announced")


@on_sqlite
@pytest.mark.parametrize(("edge", "late", "covered"), [(200, 0, 1), (200, 1, 0), (199, 0, 0)])
def test_a_quiet_casinos_change_is_covered_only_as_announced(
    database, findings, edge, late, covered
):
    played = play(*[150] * 4, 200)
    slot = played[8]["slot"]
    findings("accept", "--term", f"mines.edge_bps={edge}", "--from-slot", slot + late, "-m", "x")
    store(database, played, up_to=slot + 1000)
    expected = ("200 bps", None, "resolved") if covered else ("200 bps", PLAYERS[0], "open")
    assert terms(findings) == [expected]


@on_sqlite
def test_an_accepted_upgrade_is_one_upgrade_near_its_slot(database, findings):
    def upgrade(slot):
        old, new = ProgramState(0, 0, "0" * 64, None), ProgramState(slot, slot, f"{slot:064}", None)
        report(database, *(found := changes_between(old, new, [])))
        return findings("list", found[0].id)["findings"][0]

    earlier = upgrade(99)
    findings("accept", "--upgrade", "--from-slot", 100, "--reason", "Version 2")
    statuses = [upgrade(slot)["status"] for slot in (99, 300_000, 100, 100, 101)]
    assert statuses == ["open", "open", "resolved", "resolved", "open"]
    with pytest.raises(FairwatchError, match="before slot 100"):
        findings("accept", earlier["id"], "--from-slot", 100, "--reason", "Version 2")
    assert findings("accept", earlier["id"], "--reason", "It came early")["from_slot"] == 99
    assert waiting(database, "warning") == 2


def contents(database):
    with database.read() as session:
        return [{*session.connection.execute(select(each))} for each in metadata.tables.values()]


def test_a_dry_run_foretells_a_reaudit_whose_withdrawals_say_why(
    tmp_path, database, database_url, findings
):
    with database.write() as session:
        claim_for_program(session, load_casino(load_settings(idl=IDL)))
    store(database, landed(*(e for number in range(3) for e in crash_round(number, edge=300))))
    ids = {each["id"] for each in findings("list")["findings"]}
    (config := tmp_path / "new.toml").write_text("[crash]\nedges = [{ bps = 300 }]")
    reaudit = database_url, "reaudit", "--idl", IDL, "--config", config
    before = contents(database)
    text = command(*reaudit, "--dry-run").stdout
    foretold = json.loads(command(*reaudit, "--dry-run", "--json").stdout)
    assert contents(database) == before
    assert len(ids) == 3 and all(each in text for each in [*ids, "Would be withdrawn"])
    assert foretold["changes"]["verdicts"] == {"crash": {"mismatch": -3, "verified": 3}}
    done = json.loads(command(*reaudit, "--by", "ana", "--reason", "It is 3%", "--json").stdout)
    assert done == foretold | {"dry_run": False}
    withdrawn = findings("list", "--status", "withdrawn")["findings"]
    assert {each["id"] for each in withdrawn} == ids
    for why in (each["withdrawal"] for each in withdrawn):
        assert (why["cause"], why["by"], why["reason"]) == ("reaudit", "ana", "It is 3%")
        [change] = why["changes"]
        edges = [json.loads(change[side])[0]["bps"] for side in ("before", "after")]
        assert (change["setting"], edges) == ("crash.edges", [150, 300])
    command(*reaudit[:-2])
    lives = [kinds(each) for each in findings("list")["findings"]]
    assert lives == [["raised", "withdrawn", "raised_again"]] * 3


@on_sqlite
def test_a_reaudit_that_changes_nothing_keeps_acknowledgements(database, database_url, findings):
    played = [*history(), *play(150)[:1]]
    stored = store(database, played, up_to=history()[-1]["slot"] + 10_000)["findings"]
    assert "round_overdue" in {each["check"] for each in stored}
    findings("acknowledge", *(each["id"] for each in stored), "--reason", "Seen")
    before = findings("list")
    command(database_url, "reaudit", "--idl", IDL)
    assert findings("list") == before


@on_sqlite
@pytest.mark.parametrize(("broken", "stands"), [(1, False), (2, True)])
def test_unaudited_activity_is_withdrawn_only_if_the_correction_explains_it(
    tmp_path, database, database_url, findings, broken, stands
):
    def idl_with_too_long(names):
        idl = json.loads(IDL.read_text())
        for each in idl["types"]:
            if each["name"] in names:
                each["type"]["fields"].append({"name": "extra", "type": "u64"})
        return idl

    names = ["MinesGameSettled", "CrashGameStarted"][:broken]
    store(database, history(), casino(idl_with_too_long(names)))
    [episode] = findings("list", "--check", "unaudited_activity")["findings"]
    (corrected := tmp_path / "idl.json").write_text(json.dumps(idl_with_too_long(names[1:])))
    command(database_url, "reaudit", "--idl", corrected)
    [after] = findings("list", episode["id"])["findings"]
    assert after["status"] == ("open" if stands else "withdrawn")


def test_a_released_database_survives_a_dry_run_and_gains_histories(tmp_path, sqlite_url):
    with closing(sqlite3.connect(tmp_path / "fairwatch.db")) as connection:
        dump = (DATA / "released" / "database-0001.sql.gz").read_bytes()
        connection.executescript(gzip.decompress(dump).decode())
        before = [*connection.iterdump()]
        foretold = command(sqlite_url, "reaudit", "--idl", IDL, "--dry-run", "--json")
        assert [*connection.iterdump()] == before
    found = json.loads(command(sqlite_url, "findings", "list", "--json").stdout)["findings"]
    assert found and len(found) == len(json.loads(foretold.stdout)["findings"])
    for each in found:
        assert [(e["kind"], e["at"]) for e in each["history"]] == [("raised", each["raised_at"])]
