"""A provider's token, a company's proxy, and the ways in which a provider says no."""

import asyncio
from base64 import b64encode
from contextlib import asynccontextmanager, suppress

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from fairwatch.cli.logs import _secret_pattern
from fairwatch.config import load_settings, secrets_in
from fairwatch.errors import FairwatchError
from fairwatch.rpc import connect
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import finalized_slot
from fairwatch.sim.node import Node, NodeError
from tests.support.service import eventually, watching

TOKEN, PASSWORD = "tok3n-0f-quicknode", "pr0xy-passw0rd"


@asynccontextmanager
async def proxy_to(node, *, refusing=False):
    """Yield its URL and the heads of the requests. It leads to the node, whatever is asked for."""
    heads = []

    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65_536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        heads.append(head.decode())
        if refusing:
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: %d\r\n\r\n%s" % (len(head), head))
            writer.close()
            return
        theirs, to_node = await asyncio.open_connection("127.0.0.1", node.port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            head = await reader.readuntil(b"\r\n\r\n")
            heads.append(head.decode())
        to_node.write(head)
        await asyncio.gather(pipe(reader, to_node), pipe(theirs, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://user:{PASSWORD}@127.0.0.1:{server.sockets[0].getsockname()[1]}", heads


async def test_both_protocols_carry_the_token_through_the_proxy(node, sqlite_url):
    async with (
        proxy_to(node) as (proxy, heads),
        watching(node, db=sqlite_url, rpc_proxy=proxy, rpc_headers=f"x-token: {TOKEN}") as service,
    ):
        await service.ready()
        await eventually(lambda: node.subscribers)
    by_verb = {head.split()[0]: head for head in heads}
    assert {verb: TOKEN in head for verb, head in by_verb.items()} == {
        "POST": True,
        "CONNECT": False,
        "GET": True,
    }
    credentials = b64encode(f"user:{PASSWORD}".encode()).decode()
    assert credentials in by_verb["POST"]
    assert credentials in by_verb["CONNECT"]


async def test_a_proxy_that_refuses_and_echoes_leaks_nothing(node, sqlite_url):
    with capture_logs() as logs:
        async with (
            proxy_to(node, refusing=True) as (proxy, heads),
            watching(node, db=sqlite_url, rpc_proxy=proxy, rpc_headers=f"x-token: {TOKEN}") as site,
        ):
            await eventually(lambda: sum(each.startswith("CONNECT") for each in heads) > 1)
            shown = [await (await site.request(e)).text() for e in ("/", "/readyz", "/metrics")]
    said = str([shown, logs])
    assert ("the proxy refused" in said, "HTTP 407" in said) == (True, True)
    assert (TOKEN in said, PASSWORD in said, node.requests.total()) == (False, False, 0)


def test_a_header_is_for_one_host_and_is_a_secret():
    urls = ["https://a.example/", "https://b.example:8443/", "https://c.example/"]
    headers = [f"x-token: {TOKEN}", "B.example:8443 Authorization: Bearer second: token"]
    settings = load_settings(None, rpc=urls, rpc_headers=headers)
    assert [*map(settings.node_access.headers_for, [*urls, "wss://a.example/ws"])] == [
        {"x-token": TOKEN},
        {"Authorization": "Bearer second: token"},
        {},
        {"x-token": TOKEN},
    ]
    assert _secret_pattern(secrets_in(settings)).sub("*", f"sent {TOKEN}.") == "sent *."
    with pytest.raises(FairwatchError, match="NAME: VALUE") as refused:
        load_settings(None, rpc_headers=TOKEN)
    assert TOKEN not in str(refused.value) + repr(settings.node_access)


def answering(refusal):
    def intercept(method, _params, truth):
        if method == "getGenesisHash":
            return truth()
        if isinstance(refusal, NodeError):
            raise refusal
        return web.Response(status=429, text=refusal)

    return intercept


@pytest.mark.parametrize(
    ("message", "code", "throttled"),
    [
        ("15/second request limit reached - reduce calls per second or upgrade", None, True),
        ("Slot 5 was skipped, or missing due to ledger jump to recent snapshot", -32007, False),
    ],
)
async def test_a_rate_limit_is_no_skipped_slot(node, message, code, throttled):
    node.intercept = answering(NodeError(-32007, message))
    async with connect([node.url], 1000) as rpc:
        with pytest.raises(RpcError) as raised:
            await rpc.call("getBlock", [5], dict)
    assert (raised.value.code, rpc.requests["throttled"]) == (code, throttled)


@pytest.mark.parametrize("refusal", ["max usage reached", NodeError(-32429, "Max usage reached")])
async def test_a_spent_quota_is_named_and_not_waited_for(node, archive, refusal):
    node.intercept = answering(refusal)
    async with connect([node.url], 1000) as rpc:
        for _ in range(3):
            with pytest.raises(RpcError, match="endpoint 1: its plan's quota is spent"):
                await finalized_slot(rpc)
    assert node.requests["getSlot"] == 1
    async with Node(archive) as other, connect([node.url, other.url], 1000) as rpc:
        assert await finalized_slot(rpc) == archive.slot


async def test_readyz_names_a_spent_quota(node, sqlite_url):
    node.intercept = answering("max usage reached")
    async with watching(node, db=sqlite_url) as service:

        async def said():
            return await (await service.request("/readyz")).text()

        await eventually(said, lambda text: "quota is spent" in text)
