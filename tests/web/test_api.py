"""The API over HTTP, on a stored history."""

import asyncio
import csv
import io
import json
import time
from contextlib import asynccontextmanager, closing
from xml.etree import ElementTree

import aiohttp
import pytest
from msgspec.structs import replace
from pydantic import TypeAdapter
from yarl import URL

from fairwatch.config.settings import WebSettings
from fairwatch.model.findings import Finding
from fairwatch.model.values import English
from fairwatch.service.runtime import Runtime
from fairwatch.store.progress import Checkpoint
from fairwatch.store.sql import StoreUnavailableError
from fairwatch.text import shapes
from fairwatch.web.api import exports, models
from fairwatch.web.app import create_app
from fairwatch.web.server import bind, serving, url_of
from fairwatch.web.site import Site
from tests.support.data import EXPECTED, casino, history
from tests.support.rounds import ALICE, crash_round, landed, mines_round, round_id
from tests.support.service import Client, eventually
from tests.support.stored import store

ATOM = "{http://www.w3.org/2005/Atom}"
ROUNDS = sum(count for verdicts in EXPECTED["rounds"].values() for count in verdicts.values())
PLAYER = "7WiNw62LBGc6s7AraDPfwo1cKUdgGrqBgxR1H4mD2W6N"


@pytest.fixture
def serve(database):
    @asynccontextmanager
    async def served(transactions, **settings):
        store(database, transactions)
        with closing(Site(casino(), database, **settings)) as site, bind("127.0.0.1:0") as listener:
            app = create_app(
                Runtime(site.casino, database), WebSettings(), site=site, metrics=False
            )
            async with serving(app, listener, max_connections=50):
                yield Client(url_of(listener))

    return served


async def walk(client, name, query):
    rows, cursor = [], ""
    while cursor is not None:
        page = await client.json(f"/api/v1/{name}?{query}&cursor={cursor}")
        rows, cursor = rows + page[name], page["next"]
    return rows


async def text(client, path):
    return await (await client.request(path)).text()


def assert_fits(model, reply):
    """OpenAPI must describe every field that is sent, with its very type."""
    shape = TypeAdapter(model)
    assert shape.dump_python(shape.validate_python(reply, strict=True)) == reply


async def test_replies_fit_their_published_models(serve):
    async with serve(history()) as client:
        for path, model in {
            "summary": models.Summary,
            "findings": models.FindingPage,
            "rounds": models.RoundPage,
            f"rounds/mines/{PLAYER}:3": shapes.RoundDetail,
            "rounds/crash/1002": shapes.RoundDetail,
        }.items():
            assert_fits(model, await client.json(f"/api/v1/{path}"))
        paths = (await client.json("/openapi.json"))["paths"]
    assert {"/api/v1/rounds/{game}/{round}/evidence", "/feed.atom", "/badge.svg"} <= paths.keys()


async def test_findings_are_paged_and_filtered(serve, database):
    expected = EXPECTED["findings"]
    async with serve(history()) as client:
        every = await walk(client, "findings", "limit=1000")
        assert sorted(each["check"] for each in every) == [each["check"] for each in expected]
        assert await walk(client, "findings", "limit=2") == every
        for name, value in [("game", "crash"), ("check", "entropy_mismatch")]:
            wanted = [each for each in every if each[name] == value]
            assert await walk(client, "findings", f"limit=1&{name}={value}") == wanted
        assert await walk(client, "findings", "severity=warning") == []
        with database.write() as session:
            session.findings.withdraw([every[0]["id"]])
        assert await walk(client, "findings", "severity=critical") == every[1:]
        (withdrawn,) = await walk(client, "findings", "status=withdrawn")
        assert await client.json(f"/api/v1/findings/{every[0]['id']}") == withdrawn


async def test_rounds_are_paged_and_filtered(serve):
    async with serve(history()) as client:
        every = await walk(client, "rounds", "limit=1000")
        slots = [each["slot"] for each in every]
        assert (len(every), slots) == (ROUNDS, sorted(slots, reverse=True))
        assert await walk(client, "rounds", "limit=7") == every
        for name, value in [("game", "crash"), ("player", PLAYER)]:
            wanted = [each for each in every if each[name] == value]
            assert await walk(client, "rounds", f"limit=1&{name}={value}") == wanted != []
        between = f"from_slot={slots[20]}&to_slot={slots[10]}"
        wanted = [each for each in every if slots[20] <= each["slot"] <= slots[10]]
        assert await walk(client, "rounds", between) == wanted


async def test_rounds_that_share_a_slot_are_each_listed_once(serve):
    starts = tuple(mines_round(bytes([user]) * 32)[0] for user in range(1, 10))
    async with serve(landed(starts)) as client:
        listed = [each["round"] for each in await walk(client, "rounds", "limit=2")]
    assert sorted(listed) == sorted(round_id(each.user, 0) for each in starts)


async def test_a_round_has_exact_amounts_and_is_gone_once_pruned(serve, database):
    top = 2**64 - 1
    its_id = round_id(ALICE, top)
    async with serve(landed(*mines_round(nonce=top, stake=top, max_payout=top))) as client:
        path = f"/api/v1/rounds/mines/{its_id}"
        found = await client.json(path)
        assert (found["verdict"], found["counter"]) == ("verified", str(top))
        assert found["events"][0]["data"]["amount"] == str(top)
        assert {each["check"]: each["status"] for each in found["checks"]}.items() >= {
            ("board_mismatch", "passed"),
            ("slot_hash_mismatch", "not_run"),
        }
        assert (await client.json(f"{path}/evidence"))["round"] == its_id
        with database.write() as session:
            stored = session.rounds.get("mines", its_id)
            session.rounds.save([(stored, replace(stored, events=[]))])
        assert (await client.json(path))["pruned"] is True
        gone = await client.request(f"{path}/evidence")
    assert (gone.status, found["signature"] in await gone.text()) == (410, True)


async def test_bad_input_is_404_or_422(serve):
    paths = [
        *(
            f"rounds/{game}/{its_id}{tail}"
            for game, its_id in [("crash", "1%00"), ("cr%00", "1"), ("crash", "9" * 1500)]
            for tail in ("", "/evidence")
        ),
        "rounds/crash/%ff%ed%a0%80",
        "findings/%00",
        "findings/" + "0" * 24,
        "export/rounds.xml",
        *(f"findings?{each}" for each in ["limit=0", "limit=1001", "cursor=" + "9" * 30]),
        *(f"findings?{name}=%00" for name in ["game", "check", "severity", "status", "cursor"]),
        *(f"rounds?{each}" for each in ["player=%00", "cursor=1.a.%00", f"to_slot={2**64}"]),
        "export/findings.csv?limit=10001",
    ]
    async with serve(landed(*crash_round(1))) as client:
        for path in paths:
            url = URL(f"{client.url}/api/v1/{path}", encoded=True)
            async with aiohttp.request("GET", url) as response:
                assert response.status in (404, 422), path
                assert "detail" in await response.json()
        assert await client.status(f"/api/v1/rounds?cursor={'9' * 19}.a.b") == 200


@pytest.mark.parametrize("name", ["rounds", "findings"])
async def test_an_export_comes_in_linked_parts(serve, name):
    async with serve(history()) as client:
        every = await walk(client, name, "game=mines")
        rows, path = [], f"/api/v1/export/{name}.jsonl?game=mines&limit=9"
        while path:
            response = await client.request(path)
            rows += map(json.loads, (await response.text()).splitlines())
            path = "next" in response.links and response.links["next"]["url"].path_qs
        table = await text(client, f"/api/v1/export/{name}.csv?game=mines")
    assert rows == every != []
    listed = [(each["round"], int(each["slot"])) for each in csv.DictReader(io.StringIO(table))]
    assert listed == [(each["round"], each["slot"]) for each in every]


def test_csv_cells_are_never_formulas():
    cells = ["=1+1", "+1", "-1", "@x", "\t=1", " =1", 'a,"b"', -1, None, [3, 4]]
    (row,) = csv.reader(io.StringIO(exports.to_csv([cells]).decode()))
    assert row == ["'=1+1", "'+1", "'-1", "'@x", "'\t=1", "' =1", 'a,"b"', "-1", "", "3 4"]


async def test_exports_are_refused_while_every_place_is_taken(serve, monkeypatch):
    async with serve(landed(*crash_round(1))) as client:
        monkeypatch.setattr(exports, "MAX_DOWNLOADS", 1)
        for _ in range(3):
            await eventually(lambda: client.status("/api/v1/export/rounds.csv"), (200).__eq__)
        monkeypatch.setattr(exports, "MAX_DOWNLOADS", 0)
        assert await client.status("/api/v1/export/rounds.csv") == 503


async def test_a_visitor_who_leaves_frees_the_place_of_a_part(serve, monkeypatch):
    reading, read = asyncio.Event(), exports.Downloads.read

    async def endless_once(self, work):
        if not reading.is_set():
            reading.set()
            await asyncio.Event().wait()
        return await read(self, work)

    monkeypatch.setattr(exports, "MAX_DOWNLOADS", 1)
    monkeypatch.setattr(exports.Downloads, "read", endless_once)
    path = "/api/v1/export/rounds.csv?limit=10000"
    async with serve(landed(*crash_round(1))) as client:
        visit = asyncio.create_task(client.status(path))
        await reading.wait()
        assert await client.status(path) == 503
        visit.cancel()
        await eventually(lambda: client.status(path), (200).__eq__)


async def test_an_export_that_breaks_off_is_an_error_and_not_a_short_file(serve, monkeypatch):
    def fail(*_):
        raise StoreUnavailableError("gone")

    monkeypatch.setattr(exports, "rounds_page", fail)
    async with serve(landed(*crash_round(1))) as client:
        with pytest.raises(aiohttp.ClientPayloadError):
            await client.request("/api/v1/export/rounds.csv")


async def test_the_feed_keeps_text_as_text_and_takes_findings_back(serve, database):
    odd = Finding(check="void_rate", game="mines").saying(English("<b>&\x1b"))
    taken_back = Finding(check="board_mismatch", game="mines", round=f"{PLAYER}:3")
    with database.write() as session:
        session.findings.report([odd, taken_back])
        session.findings.withdraw([taken_back.id])
    async with serve([], public_url="https://audit.example/casino/") as client:
        feed = ElementTree.fromstring(await text(client, "/feed.atom"))
    newer, older = feed.findall(f"{ATOM}entry")
    assert newer.findtext(f"{ATOM}title").startswith("Withdrawn: Board in Mines")
    link = f"https://audit.example/casino/rounds/mines/{PLAYER}:3"
    assert newer.find(f"{ATOM}link").get("href") == link
    assert older.findtext(f"{ATOM}title") == "Suspicion: Void rate in Mines"
    assert older.findtext(f"{ATOM}summary").endswith("<b>&?")


async def test_the_badge_is_green_only_while_the_chain_is_seen(serve, database):
    transactions = landed(*crash_round(1))
    slot = transactions[-1]["slot"]

    async def badge():
        return ElementTree.fromstring(await text(client, "/badge.svg"))[0].text

    async with serve(transactions) as client:
        assert await badge() == "fairwatch: out of date"
        with database.write() as session:
            session.coverage.save_checkpoint(Checkpoint(0, slot, slot, True, slot, time.time()))
        await eventually(badge, "fairwatch: too early".__eq__)
