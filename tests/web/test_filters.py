"""The same filters in pages, API and exports, and exports that are whole or plainly not."""

import asyncio
import csv
import io
import json
import re
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlencode, urlsplit

import aiohttp
import pytest
import pytest_asyncio

from fairwatch.chain.keys import to_base58
from fairwatch.sim import wire
from fairwatch.store.database import Database
from fairwatch.store.sql import StoreUnavailableError
from fairwatch.web.api import exports
from tests.support.rounds import ALICE, BOB, crash_round, landed, mines_round, round_id
from tests.support.service import eventually
from tests.support.stored import store
from tests.web.sites import website

pytestmark = pytest.mark.asyncio(loop_scope="module")

MIDNIGHT = 1_790_035_200  # 2026-09-22
WON, CHEATED, VOID, OPEN = (
    round_id(ALICE, 0),
    round_id(ALICE, 1),
    round_id(BOB, 0),
    round_id(BOB, 1),
)
CRASH = [str(number) for number in range(30, 0, -1)]
RELEASED_COLUMNS = (
    "game,round,verdict,player,counter,signature,slot,time,commitment,start_slot,slot_hash,"
    "start_delay,close_slot,close_time,stake,payout,multiplier_bps,draw,voided_by,mines,revealed,"
    "bust_tile,"
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    """One round closes in the day's last second, and one begins then and closes at midnight."""
    start, settle = mines_round(nonce=1)
    voided = mines_round(BOB)[0]
    transactions = landed(
        *mines_round(),
        start,
        replace(settle, payout=1),
        *(event for number in range(1, 31) for event in crash_round(number)),
        voided,
        wire.MinesCancelled(BOB, 0, voided.amount),
        mines_round(BOB, 1)[0],
    )
    times = [-9, -1, -1, *[0] * 91, 86_399, 86_400, 86_400]
    for transaction, offset in zip(transactions, times, strict=True):
        transaction["blockTime"] = MIDNIGHT + offset
    url = f"sqlite:///{tmp_path_factory.mktemp('filters')}/fairwatch.db"
    with closing(Database(url)) as database:
        database.migrate()
        store(database, transactions)
    async with website(url) as served:
        yield served


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(exports, "ROWS_AT_ONCE", 7)


async def text(site, path):
    return await (await site.request(path)).text()


async def exported(site, name, query):
    """The rows, once all three formats have agreed on them."""
    table, lines, array = [
        await text(site, f"/api/v1/export/{name}.{form}?{query}")
        for form in ("csv", "jsonl", "json")
    ]
    rows = json.loads(array)
    assert [*map(json.loads, lines.splitlines())] == rows
    cells = [(e["round"], e["time_iso"]) for e in csv.DictReader(io.StringIO(table))]
    assert cells == [(each["round"], each["time_iso"]) for each in rows]
    return rows


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("game=&verdict=&player=&from=&to=&utm_source=x", [OPEN, VOID, *CRASH, CHEATED, WON]),
        ("game=crash", CRASH),
        ("verdict=mismatch", [CHEATED]),
        (f"player={to_base58(BOB)}", [OPEN, VOID]),
        ("to=2026-09-21", [WON]),
        ("from=2026-09-22&to=2026-09-22", [*CRASH, CHEATED]),
        ("from=2026-09-23&to=9999-12-31", [OPEN, VOID]),
        (f"game=mines&verdict=verified&player={to_base58(ALICE)}&from=0001-01-01", [WON]),
        ("from=2026-09-24", []),
    ],
)
async def test_pages_api_and_exports_agree_on_rounds(site, query, expected):
    listed = await site.json(f"/api/v1/rounds?{query}")
    assert [each["round"] for each in listed["rounds"]] == expected
    assert (listed["total"], listed["total_exact"]) == (len(expected), True)
    assert await exported(site, "rounds", query) == listed["rounds"]
    page = await text(site, f"/rounds?{query}")
    assert re.findall(r'data-key="\w+/([^"]+)"', page) == expected[:25]
    assert f'id="total">{len(expected)} round' in page


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("from=2026-09-22&to=2026-09-22", 1),
        ("to=2026-09-21", 0),
        ("from=2026-09-23", 0),
        (f"player={to_base58(ALICE)}", 1),
        (f"player={to_base58(BOB)}", 0),
    ],
)
async def test_pages_api_exports_and_feed_agree_on_findings(site, query, count):
    listed = await site.json(f"/api/v1/findings?{query}")
    assert [each["round"] for each in listed["findings"]] == [CHEATED] * listed["total"]
    assert await exported(site, "findings", query) == listed["findings"]
    page, feed = [await text(site, f"{path}?{query}") for path in ("/findings", "/feed.atom")]
    assert listed["total"] == page.count("data-key") == feed.count("<entry>") == count


async def test_a_players_page_is_filtered_too(site):
    page = await text(site, f"/players/{to_base58(ALICE)}?verdict=verified")
    assert re.findall(r'data-key="mines/([^"]+)"', page) == [WON]
    assert f'rounds.csv?player={to_base58(ALICE)}&amp;verdict=verified"' in page
    assert await site.status(f"/players/{to_base58(ALICE)}?player={to_base58(BOB)}") == 422


@pytest.mark.parametrize("name", ["rounds", "findings"])
async def test_no_filter_is_passed_over(site, name):
    refused = [
        *("game=crsh", "game=Mines", "game=crash&game=mines", "verdict=verifed", "gmae=crash"),
        *("player=abc", f"player={'z' * 44}", "from=2026-02-30", "from=1790035200", "to=2026-9-1"),
        *("from=2026-09-22T00:00:00", "from=2026-09-23&to=2026-09-22", "from_slot=9&to_slot=8"),
        "severity=critical" if name == "rounds" else "verdict=void",
    ]
    for query in refused:
        for path in (f"/{name}", f"/api/v1/{name}", f"/api/v1/export/{name}.csv"):
            response = await site.request(f"{path}?{query}")
            said = await response.text()
            assert response.status == 422, (path, query)
            assert query.split("&")[-1].partition("=")[0] in said and "data-key" not in said
    assert await site.status("/api/v1/summary?game=crash") == 422


async def test_iso_times_follow_the_released_columns(site):
    table = await text(site, "/api/v1/export/rounds.csv?verdict=mismatch")
    assert table.startswith(RELEASED_COLUMNS)
    (row,) = csv.DictReader(io.StringIO(table))
    times = [row[name] for name in ("time", "time_iso", "close_time_iso")]
    assert times == [str(MIDNIGHT - 1), "2026-09-21T23:59:59Z", "2026-09-22T00:00:00Z"]


async def over_http_1_0(site, path, method="GET"):
    """As a proxy may ask. Such a reply has no framing by which a break could be told."""
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(site.url).port)
    writer.write(f"{method} {path} HTTP/1.0\r\n\r\n".encode())
    with closing(writer):
        return (await reader.read()).partition(b"\r\n\r\n")[2].decode()


@pytest.mark.parametrize("cause", ["database", "time"])
async def test_a_file_that_broke_off_does_not_pass_for_whole(site, monkeypatch, cause):
    read = exports.Downloads.read

    async def fail_on_the_second_piece(self, work):
        if work.func.__self__._cursor is None:
            return await read(self, work)
        if cause == "database":
            raise StoreUnavailableError("gone")
        return await asyncio.Future()

    monkeypatch.setattr(exports.Downloads, "read", fail_on_the_second_piece)
    monkeypatch.setattr(exports, "GRACE_SECONDS", 0.3 if cause == "time" else 60)
    with pytest.raises(aiohttp.ClientPayloadError):
        await site.request("/api/v1/export/rounds.csv")
    table, lines, array = [
        await over_http_1_0(site, f"/api/v1/export/rounds.{form}")
        for form in ("csv", "jsonl", "json")
    ]
    rows = [*csv.reader(io.StringIO(table))]
    assert len(rows[-1]) < len(rows[0]) and ("INCOMPLETE" in table) == (cause == "database")
    for broken in (lines.splitlines()[-1], array):
        with pytest.raises(json.JSONDecodeError):
            json.loads(broken)


async def test_an_export_that_nobody_takes_stops_and_frees_its_place(site, monkeypatch):
    pages = []

    def endless(_session, _games, _wanted, _before, _size):
        pages.append(None)
        return [], exports.queries.Place(1, "crash", "1")

    monkeypatch.setattr(exports, "MAX_DOWNLOADS", 1)
    monkeypatch.setattr(exports, "rounds_page", endless)
    await over_http_1_0(site, "/api/v1/export/rounds.csv", "HEAD")
    assert pages == []
    async with aiohttp.request("GET", f"{site.url}/api/v1/export/rounds.csv") as response:
        await eventually(lambda: pages)
        assert await site.status("/api/v1/export/findings.csv") == 503
        assert await site.status("/api/v1/summary") == 200
        response.close()
    await eventually(lambda: site.status("/api/v1/export/findings.csv"), (200).__eq__)


async def test_the_player_filter_takes_what_search_takes(site):
    alice = to_base58(ALICE)
    (finding,) = (await site.json("/api/v1/findings"))["findings"]
    link, short = f"https://solscan.io/account/{alice}?x=1", f"{alice[:4]}…{alice[-4:]}"
    for pasted in (link, short, f"“{alice}”.", WON, finding["signature"], finding["id"]):
        page = await text(site, f"/rounds?{urlencode({'player': pasted, 'verdict': 'verified'})}")
        assert re.findall(r'data-key="mines/([^"]+)"', page) == [WON], pasted
        assert f"rounds.csv?player={alice}&amp;verdict=verified" in page
    assert finding["id"] in await text(site, f"/findings?{urlencode({'player': short})}")


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/rounds?player=7", "Jugador o billetera: no lleva a un único jugador"),
        ("/findings?from=ayer", "Desde (UTC): escribe una fecha real"),
        ("/bank?kind=x", "Tipo: no es ninguno de los valores"),
        ("/bank?token=x", "Token: no es una dirección de Solana"),
        ("/charts?game=crash", "game: esta página no tiene ese filtro"),
    ],
)
async def test_a_filters_fault_is_told_in_the_visitors_language(site, path, said):
    headers = {"Accept": "text/html", "Accept-Language": "es"}
    async with aiohttp.request("GET", site.url + path, headers=headers) as response:
        assert (response.status, said in await response.text()) == (422, True)


async def test_files_end_in_columns_that_a_person_can_read(site):
    (round_,), (finding,) = [
        [*csv.DictReader(io.StringIO(await text(site, f"/api/v1/export/{path}")))]
        for path in ("rounds.csv?verdict=mismatch", "findings.csv")
    ]
    root = "http://127.0.0.1:8780"
    assert [*round_.items()][-6:] == [
        ("mint", "So11111111111111111111111111111111111111112"),
        ("unit", "SOL"),
        ("stake_in_unit", "0.001000000"),
        ("payout_in_unit", "0.000000001"),
        ("refund_in_unit", ""),
        ("link", f"{root}/rounds/mines/{CHEATED}"),
    ]
    link = f"{root}/findings/{finding['id']}"
    worded = ["Payout", "0.0012792\xa0SOL", "0.000000001\xa0SOL", "", link]
    assert [*finding.values()][-5:] == worded
    feed = await text(site, "/feed.atom")
    assert ": Payout in Mines round" in feed and f'href="{link}"' in feed
    assert "1970" not in await text(site, "/feed.atom?game=crash")
