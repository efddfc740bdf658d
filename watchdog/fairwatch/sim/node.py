"""A Solana node on loopback: JSON-RPC and `logsSubscribe` on one port, as reliable as asked."""

import asyncio
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, Self

import msgspec
from aiohttp import WSMsgType, web

from fairwatch.chain.keys import PHANTOM_SIGNATURE, to_base58
from fairwatch.sim.archive import SUBSCRIPTION, Archive, Entry, notification
from fairwatch.sim.chain import program_logs
from fairwatch.sim.methods import INVALID_PARAMS, METHOD_NOT_FOUND, NodeError, answer
from fairwatch.sim.wire import CrashPrepared

Interceptor = Callable[[str, list[Any], Callable[[], Any]], Any]
"""Takes the method, its parameters and a way to get the true result. Returns a result or an HTTP
response, or raises NodeError."""

_MOST_EARLY_NOTIFICATIONS = 5


@dataclass
class Trouble:
    """Each is a probability, for each notification or each request."""

    dropped: float = 0
    repeated: float = 0
    phantom: float = 0
    socket_hang_up: float = 0
    throttled: float = 0
    null: float = 0
    http_hang_up: float = 0
    lagging: float = 0
    lag_slots: int = 20
    early: float = 0
    """Notified several times, first under the previous slot and with other logs, as Agave does."""


class Node:
    def __init__(
        self,
        archive: Archive,
        trouble: Trouble | None = None,
        *,
        port: int = 0,
        listener: socket.socket | None = None,
    ) -> None:
        self.archive = archive
        self.trouble = trouble or Trouble()
        self.intercept: Interceptor | None = None
        self.requests: Counter[str] = Counter()
        self.url = ""
        self.port = port
        self._listener = listener
        self._random = Random(archive.chain.seed)
        self._outboxes: dict[web.WebSocketResponse, tuple[str, asyncio.Queue[bytes | None]]] = {}
        app = web.Application()
        app.router.add_post("/{key:.*}", self._serve_request)
        app.router.add_get("/{key:.*}", self._serve_socket)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        if self._listener:
            await web.SockSite(self._runner, self._listener).start()
        else:
            await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.archive.listeners.append(self._announce)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.archive.listeners.remove(self._announce)
        self.hang_up()
        await self._runner.cleanup()

    @property
    def subscribers(self) -> int:
        return len(self._outboxes)

    def push(self, frame: bytes) -> None:
        """Send any frame to every subscriber."""
        for _address, outbox in self._outboxes.values():
            outbox.put_nowait(frame)

    def hang_up(self) -> None:
        for _address, outbox in self._outboxes.values():
            outbox.put_nowait(None)

    def _happens(self, probability: float) -> bool:
        return probability > 0 and self._random.random() < probability

    def _announce(self, entries: list[Entry]) -> None:
        trouble = self.trouble
        for address, outbox in self._outboxes.values():
            for entry in (each for each in entries if address in each.addresses):
                if self._happens(trouble.phantom):
                    outbox.put_nowait(self._phantom(entry))
                if self._happens(trouble.early):
                    for _ in range(self._random.randint(1, _MOST_EARLY_NOTIFICATIONS)):
                        outbox.put_nowait(self._early(entry))
                if not self._happens(trouble.dropped):
                    for _ in range(1 + self._happens(trouble.repeated)):
                        outbox.put_nowait(entry.frame)
                if self._happens(trouble.socket_hang_up):
                    outbox.put_nowait(None)

    def _phantom(self, beside: Entry) -> bytes:
        """A simulation's logs, under no signature or one that will never land."""
        signature = self._random.choice([PHANTOM_SIGNATURE, to_base58(self._random.randbytes(64))])
        return notification(signature, beside.slot, None, self._invented_logs())

    def _early(self, entry: Entry) -> bytes:
        """The logs of an execution that did not make it into the previous block."""
        return notification(entry.signature, entry.slot - 1, None, self._invented_logs())

    def _invented_logs(self) -> list[str]:
        event = CrashPrepared(self._random.randrange(2**32), self._random.randbytes(32))
        return program_logs(self.archive.chain.program, [event])

    async def _serve_request(self, request: web.Request) -> web.StreamResponse:
        try:
            body = msgspec.json.decode(await request.read())
        except ConnectionError:
            return web.Response(status=400)
        calls, trouble = body if isinstance(body, list) else [body], self.trouble
        self.requests.update(call["method"] for call in calls)
        if self._happens(trouble.throttled):
            return web.Response(status=429, headers={"Retry-After": "0"})
        if self._happens(trouble.http_hang_up) and request.transport:
            request.transport.abort()
            return web.Response()
        tip = self.archive.slot - trouble.lag_slots * self._happens(trouble.lagging)
        replies = [_reply(call, partial(self._answer, tip)) for call in calls]
        for reply in replies:
            if isinstance(response := reply.get("result"), web.StreamResponse):
                return response
        encoded = msgspec.json.encode(replies if isinstance(body, list) else replies[0])
        return web.Response(body=encoded, content_type="application/json")

    def _answer(self, tip: int, method: str, params: list[Any]) -> Any:
        def truth() -> Any:
            if method == "getTransaction" and self._happens(self.trouble.null):
                return None
            return answer(self.archive, tip, method, params)

        return self.intercept(method, params, truth) if self.intercept else truth()

    async def _serve_socket(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        outbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        sender = asyncio.create_task(_send_frames(socket, outbox))

        def subscription(method: str, params: list[Any]) -> Any:
            if method == "logsSubscribe":
                self.requests[method] += 1
                if len(addresses := params[0]["mentions"]) != 1:
                    raise NodeError(INVALID_PARAMS, "Invalid Request: Only 1 address supported")
                self._outboxes[socket] = addresses[0], outbox
                return SUBSCRIPTION
            if method != "logsUnsubscribe":
                raise NodeError(METHOD_NOT_FOUND, "Method not found")
            if params != [SUBSCRIPTION] or not self._outboxes.pop(socket, None):
                raise NodeError(INVALID_PARAMS, "Invalid subscription id.")
            return True

        try:
            async for message in socket:
                if message.type == WSMsgType.TEXT:
                    outbox.put_nowait(msgspec.json.encode(_reply(message.json(), subscription)))
        finally:
            self._outboxes.pop(socket, None)
            sender.cancel()
        return socket


def _reply(call: dict[str, Any], respond: Callable[[str, list[Any]], Any]) -> dict[str, Any]:
    envelope = {"jsonrpc": "2.0", "id": call.get("id")}
    try:
        return envelope | {"result": respond(call["method"], call.get("params") or [])}
    except NodeError as error:
        return envelope | {"error": error.to_json()}


async def _send_frames(socket: web.WebSocketResponse, outbox: asyncio.Queue[bytes | None]) -> None:
    with suppress(ConnectionError):
        while (frame := await outbox.get()) is not None:
            await socket.send_frame(frame, WSMsgType.TEXT)
        await socket.close()
