"""Headers, prefixes, ports and limits, on the tests' own server."""

import asyncio
import re
import socket
import threading
from contextlib import closing
from urllib.parse import urlsplit

import aiohttp
import pytest
from starlette.responses import PlainTextResponse

from fairwatch.errors import FairwatchError
from fairwatch.store.database import Database
from fairwatch.store.sql import StoreUnavailableError
from fairwatch.web import server
from fairwatch.web.site import MAX_WAITING_READS, BusyError, Site
from tests.support import data
from tests.support.rounds import crash_round, landed
from tests.support.service import Client, free_port
from tests.support.stored import store
from tests.web.sites import website


@pytest.fixture
def database_url(sqlite_url):
    return sqlite_url


async def test_the_site_is_read_only_and_every_reply_has_the_policy(database_url):
    async with website(database_url) as site:
        for method, path, status in [
            ("GET", "/", 200),
            ("HEAD", "/", 200),
            ("GET", "/api/v1/summary", 200),
            ("GET", "/static/0/nothing.js", 404),
            ("GET", "/search?q=" + "a" * 3000, 414),
            ("POST", "/", 405),
            ("DELETE", "/api/v1/findings", 405),
        ]:
            async with aiohttp.request(method, site.url + path) as response:
                policy = response.headers["Content-Security-Policy"]
                assert response.status == status
                assert policy.startswith("default-src 'none'") and "unsafe" not in policy
                assert "Set-Cookie" not in response.headers


@pytest.mark.parametrize("received", ["", "/audit"], ids=["stripped", "kept"])
async def test_under_a_prefix_every_link_keeps_it_and_works(database, database_url, received):
    store(database, landed(*crash_round(7)))
    explorer = "https://explorer.example/{signature}"
    settings = {"public_url": "https://example.org/audit/", "explorer_url": explorer}
    async with website(database_url, **settings) as site:
        links = set()
        for path in ("", "/rounds/crash/7", "/findings", "/rounds", "/charts"):
            page = await (await site.request(received + path)).text()
            links |= {*re.findall(r'(?:href|src|action)="([^"#]+)', page)}
        outside = {each for each in links if not each.startswith("/audit/")}
        assert {urlsplit(each).hostname for each in outside} == {"explorer.example"}
        for link in links - outside:
            assert await site.status(received + link.removeprefix("/audit")) == 200, link
        found = await site.request(f"{received}/search?q=7&lang=es", allow_redirects=False)
        assert found.headers["Location"] == "/audit/rounds/crash/7?lang=es"
        assert await site.status("/healthz") == 200


async def test_metrics_can_have_a_port_of_their_own(database_url):
    address = f"127.0.0.1:{free_port()}"
    async with website(database_url, metrics_listen=address) as site:
        private = Client(f"http://{address}")
        paths = ("/metrics", "/", "/readyz")
        assert [await site.status(path) for path in paths] == [404, 200, 200]
        assert [await private.status(path) for path in paths] == [200, 404, 200]
        with pytest.raises(FairwatchError, match="metrics_listen"):
            async with website(database_url, metrics_listen=address):
                pass


async def test_a_broken_database_is_said_without_its_details(database_url, monkeypatch):
    def broken(_self):
        raise StoreUnavailableError("host db.internal refused")

    async with website(database_url) as site:
        monkeypatch.setattr(Database, "read", broken)
        for path, kind in (("/", "text/html"), ("/api/v1/summary", "application/json")):
            response = await site.request(path, headers={"Accept": "text/html"})
            assert (response.status, response.content_type) == (503, kind)
            assert "db.internal" not in await response.text()


async def test_a_rush_is_turned_away_and_probes_are_not(database_url):
    async with website(database_url, web={"requests_per_second": 1}) as site:
        rush = [asyncio.create_task(site.status("/about")) for _ in range(40)]
        for answer in asyncio.as_completed(rush):
            if await answer == 429:
                break
        assert await site.status("/healthz") == 200
        assert {*await asyncio.gather(*rush)} == {200, 429}


async def test_idle_connections_make_room_for_visitors(database_url):
    async with website(database_url, web={"max_connections": 8}) as site:
        port = urlsplit(site.url).port
        idle = [await asyncio.open_connection("127.0.0.1", port) for _ in range(12)]
        assert await site.status("/about") == 200
        assert [await reader.read() for reader, _ in idle[:5]] == [b""] * 5
        assert not idle[-1][0].at_eof()
        for _, writer in idle:
            writer.close()


async def test_waiting_visitors_leave_the_audit_its_threads_and_connections(database):
    release = threading.Event()
    with closing(Site(data.casino(), database)) as site:
        stuck = [
            asyncio.create_task(site.read(lambda _session: release.wait()))
            for _ in range(MAX_WAITING_READS)
        ]
        try:
            await asyncio.sleep(0)
            with pytest.raises(BusyError):
                await site.summary()
            report = await asyncio.to_thread(store, database, landed(*crash_round(7)))
        finally:
            release.set()
            await asyncio.gather(*stuck)
        assert report["rounds"] == (await site.summary()).rounds(["crash"]) != {}


async def test_a_configuration_that_sets_a_share_of_the_processor_still_serves(database_url):
    async with website(database_url, web={"cpu_share": 0.1}) as site:
        assert await site.status("/") == 200


async def test_visitors_share_one_summary_but_no_failure(database, monkeypatch):
    reads, read = [], Database.read

    def fails_once(self):
        reads.append(None)
        if len(reads) == 1:
            raise StoreUnavailableError("once")
        return read(self)

    monkeypatch.setattr(Database, "read", fails_once)
    with closing(Site(data.casino(), database)) as site:
        with pytest.raises(StoreUnavailableError):
            await site.summary()
        await asyncio.gather(*(site.summary() for _ in range(5)))
    assert len(reads) == 2


async def ask(listener):
    reader, writer = await asyncio.open_connection(*listener.getsockname())
    writer.write(b"GET / HTTP/1.1\r\nHost: x\r\nX-Forwarded-For: 127.0.0.9\r\n\r\n")
    return reader, writer


async def test_a_connection_that_is_being_answered_does_not_make_room():
    asked, release = asyncio.Event(), asyncio.Event()

    async def slow(scope, receive, send):
        asked.set()
        await release.wait()
        await PlainTextResponse("done")(scope, receive, send)

    with server.bind("127.0.0.1:0") as listener:
        async with server.serving(slow, listener, 2):
            busy = await ask(listener)
            await asked.wait()
            idle = [await asyncio.open_connection(*listener.getsockname()) for _ in range(2)]
            assert await idle[0][0].read() == b""
            release.set()
            assert (await busy[0].readuntil(b"done")).startswith(b"HTTP/1.1 200")
            for _, writer in (busy, *idle):
                writer.close()


async def test_a_client_that_stops_reading_is_disconnected(monkeypatch):
    monkeypatch.setattr(server, "_STALLED_SECONDS", 0.1)
    size = 2**26
    with server.bind("127.0.0.1:0") as listener:
        async with server.serving(PlainTextResponse(bytes(size)), listener, 8):
            reader, writer = await ask(listener)
            await asyncio.sleep(1)
            assert 0 < len(await reader.read()) < size
            writer.close()


async def test_a_slow_reader_that_never_stops_gets_the_whole_reply(monkeypatch):
    monkeypatch.setattr(server, "_STALLED_SECONDS", 1)
    size, loop = 2**23, asyncio.get_running_loop()
    with server.bind("127.0.0.1:0") as listener, socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**15)
        client.setblocking(False)
        async with server.serving(PlainTextResponse(bytes(size)), listener, 8):
            await loop.sock_connect(client, listener.getsockname())
            client.send(b"GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
            zeros = reads = 0
            while piece := await loop.sock_recv(client, 2**14):
                zeros, reads = zeros + piece.count(0), reads + 1
                await asyncio.sleep(0.05 * (reads < 50))
    assert zeros == size
