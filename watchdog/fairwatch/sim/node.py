"""A Solana node on loopback: JSON-RPC and subscriptions on one port, as reliable as asked."""

import asyncio
import socket
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from random import Random
from typing import Any, Self

import msgspec
from aiohttp import WSMsgType, web

from fairwatch.chain.keys import PHANTOM_SIGNATURE, is_address, is_signature, to_base58
from fairwatch.chain.loader import UPGRADEABLE_LOADER
from fairwatch.sim.chain import SUBSCRIPTION, Archive, Block, Entry, notification, program_logs
from fairwatch.sim.play import happens
from fairwatch.sim.runtime import SYSTEM, TOKEN
from fairwatch.sim.wire import CrashPrepared

INVALID_PARAMS, METHOD_NOT_FOUND = -32602, -32601

_HONOUR_MIN_CONTEXT_SLOT = {"getAccountInfo", "getSignaturesForAddress", "getSlot"}
_READ_HISTORY = {"getBlock", "getSignaturesForAddress", "getTransaction"}
_PROGRAM_TAG = b"\2\0\0\0"
_RENT_EXEMPT_EPOCH = 2**64 - 1

Interceptor = Callable[[str, list[Any], Callable[[], Any]], Any]
"""Takes the method, its parameters and a way to get the true result. Returns a result or an HTTP
response, or raises NodeError."""

_MOST_EARLY_NOTIFICATIONS = 5
BULK_METHODS = "getTransactionsForAddress", "transactionSubscribe", "blockSubscribe"


class NodeError(Exception):
    """Answered as a JSON-RPC error inside HTTP 200."""

    def __init__(self, code: int, message: str = "simulated error", data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def to_json(self) -> dict[str, Any]:
        error = {"code": self.code, "message": str(self)}
        return error if self.data is None else error | {"data": self.data}


def answer(archive: Archive, tip: int, method: str, params: list[Any]) -> Any:
    if method not in _METHODS:
        raise NodeError(METHOD_NOT_FOUND, "Method not found")
    given = params[-1] if params and isinstance(params[-1], dict) else {}
    options = {name: value for name, value in given.items() if value is not None}
    if method in _READ_HISTORY and options.get("commitment") == "processed":
        raise NodeError(INVALID_PARAMS, "Method does not support commitment below `confirmed`")
    if method in _HONOUR_MIN_CONTEXT_SLOT and options.get("minContextSlot", 0) > tip:
        raise NodeError(-32016, "Minimum context slot has not been reached", {"contextSlot": tip})
    return _METHODS[method](archive, tip, params[0] if params else None, options)


def _require(well_formed: bool) -> None:
    if not well_formed:
        raise NodeError(INVALID_PARAMS, "Invalid param: Invalid")


def _signatures(archive: Archive, tip: int, address: str, options: dict[str, Any]) -> Any:
    _require(is_address(address))
    limit = options.get("limit", 1000)
    if not 1 <= limit <= 1000:
        raise NodeError(INVALID_PARAMS, "Invalid limit; max 1000")
    cursors = {
        name: archive.by_signature.get(options[name])
        for name in ("before", "until")
        if name in options
    }
    for name, entry in cursors.items():
        if entry is None or entry.slot > tip:
            raise NodeError(-32020, f"Transaction {options[name]} not found")
    until = cursors.get("until")
    entries = archive.signatures(address, tip, cursors.get("before"), limit)
    return [each.listed for each in entries if until is None or each.number > until.number]


def _transaction(archive: Archive, tip: int, signature: str, options: dict[str, Any]) -> Any:
    entry = archive.by_signature.get(signature)
    if entry is None or entry.slot > tip:
        _require(is_signature(signature))
        return None
    ceiling = options.get("maxSupportedTransactionVersion", -1)
    if ceiling < 1:
        unversioned = msgspec.json.decode(entry.transaction)
        version = unversioned.pop("version", "legacy")
        if version != "legacy" and version > ceiling:
            raise NodeError(-32015, f"Transaction version ({version}) is not supported")
        if ceiling < 0:
            return unversioned
    return entry.transaction


def _history(archive: Archive, tip: int, address: str, options: dict[str, Any]) -> Any:
    """Oldest first, in full, and with both filters: the one form that fairwatch asks for."""
    slots, failed = options["filters"]["slot"], options["filters"]["status"] == "failed"
    newest = archive.signatures(address, min(tip, slots["lte"]), None, len(archive.by_signature))
    after, limit = int(options.get("paginationToken", 0)), options["limit"]
    entries = [
        each
        for each in reversed(newest)
        if each.slot >= slots["gte"] and each.number > after and each.failed == failed
    ]
    token = str(entries[limit - 1].number) if len(entries) > limit else None
    return {"data": [each.transaction for each in entries[:limit]], "paginationToken": token}


def _whole_frames(method: str, entries: list[Entry]) -> list[bytes]:
    results: list[dict[str, Any]] = []
    for slot, group in groupby(entries, lambda each: each.slot):
        wholes = [msgspec.json.decode(each.transaction) for each in group]
        bare = [
            {name: each.get(name) for name in ("transaction", "meta", "version")} for each in wholes
        ]
        if method == "blockSubscribe":
            block = {"blockTime": wholes[0].get("blockTime"), "transactions": bare}
            results.append({"context": {"slot": slot}, "value": {"slot": slot, "block": block}})
        else:
            results += (
                {
                    "slot": slot,
                    "transaction": each,
                    "transactionIndex": whole.get("transactionIndex"),
                }
                for each, whole in zip(bare, wholes, strict=True)
            )
    envelope = {"jsonrpc": "2.0", "method": method.replace("Subscribe", "Notification")}
    params = ({"result": each, "subscription": SUBSCRIPTION} for each in results)
    return [msgspec.json.encode(envelope | {"params": each}) for each in params]


def _funded(archive: Archive, address: str) -> tuple[str, bytes]:
    """Its owner, with no data."""
    return TOKEN if address in archive.chain.units else SYSTEM, b""


def _account(archive: Archive, tip: int, address: str, options: dict[str, Any]) -> Any:
    _require(is_address(address))
    value, lamports = None, archive.chain.lamports.get(address)
    if account := archive.account(address, tip) or (lamports and _funded(archive, address)):
        owner, data = account
        window = options.get("dataSlice", {"offset": 0, "length": len(data)})
        value = {
            "data": [b64encode(data[window["offset"] :][: window["length"]]).decode(), "base64"],
            "executable": owner == UPGRADEABLE_LOADER and data.startswith(_PROGRAM_TAG),
            "lamports": lamports or 1,
            "owner": owner,
            "rentEpoch": _RENT_EXEMPT_EPOCH,
            "space": len(data),
        }
    return {"context": {"slot": tip}, "value": value}


def _find_block(archive: Archive, tip: int, slot: int) -> Block:
    if slot > tip:
        raise NodeError(-32004, f"Block not available for slot {slot}")
    if slot < (first := archive.first_available_slot):
        raise NodeError(-32001, f"Block {slot} cleaned up. First available block: {first}")
    block = archive.block(slot)
    if block is None:
        raise NodeError(-32007, f"Slot {slot} was skipped, or missing")
    return block


def _block_time(archive: Archive, tip: int, slot: int, _options: dict[str, Any]) -> Any:
    return _find_block(archive, tip, slot).time


def _block(archive: Archive, tip: int, slot: int, _options: dict[str, Any]) -> Any:
    block = _find_block(archive, tip, slot)
    parent = archive.block(block.parent_slot)
    return {
        "blockhash": block.blockhash,
        "previousBlockhash": parent.blockhash if parent else "1" * 32,
        "parentSlot": block.parent_slot,
        "blockTime": block.time,
        "blockHeight": None,
    }


_METHODS: dict[str, Callable[[Archive, int, Any, dict[str, Any]], Any]] = {
    "getAccountInfo": _account,
    "getBlock": _block,
    "getBlockTime": _block_time,
    "getFirstAvailableBlock": lambda archive, *_: archive.first_available_slot,
    "getGenesisHash": lambda archive, *_: archive.genesis_hash,
    "getSignaturesForAddress": _signatures,
    "getSlot": lambda _archive, tip, *_: tip,
    "getTransaction": _transaction,
    "getTransactionsForAddress": _history,
}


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
        bulk: Collection[str] = (),
    ) -> None:
        """`bulk` names those of BULK_METHODS that it has."""
        self._lacking = {*BULK_METHODS} - {*bulk}
        self.archive = archive
        self.trouble = trouble or Trouble()
        self.intercept: Interceptor | None = None
        self.requests: Counter[str] = Counter()
        self.url = ""
        self.port = port
        self._listener = listener
        self._random = Random(archive.chain.seed)
        self._outboxes: dict[object, tuple[str, str, asyncio.Queue[bytes | None]]] = {}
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
        for *_, outbox in self._outboxes.values():
            outbox.put_nowait(frame)

    def hang_up(self) -> None:
        for *_, outbox in self._outboxes.values():
            outbox.put_nowait(None)

    def _happens(self, probability: float) -> bool:
        return happens(self._random, probability)

    def _announce(self, entries: list[Entry]) -> None:
        trouble = self.trouble
        for method, address, outbox in self._outboxes.values():
            ours = [each for each in entries if address in each.addresses]
            if method != "logsSubscribe":
                kept = [each for each in ours if not self._happens(trouble.dropped)]
                for frame in _whole_frames(method, kept):
                    for _ in range(1 + self._happens(trouble.repeated)):
                        outbox.put_nowait(frame)
                continue
            for entry in ours:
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
            if method in self._lacking:
                raise NodeError(METHOD_NOT_FOUND, "Method not found")
            return answer(self.archive, tip, method, params)

        return self.intercept(method, params, truth) if self.intercept else truth()

    async def _serve_socket(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        outbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        sender = asyncio.create_task(_send_frames(socket, outbox))

        def subscription(method: str, params: list[Any]) -> Any:
            if method in ("logsSubscribe", *BULK_METHODS[1:]) and method not in self._lacking:
                self.requests[method] += 1
                named = params[0].get("mentions") or params[0].get("accountInclude")
                if len(addresses := named or [params[0]["mentionsAccountOrProgram"]]) != 1:
                    raise NodeError(INVALID_PARAMS, "Invalid Request: Only 1 address supported")
                self._outboxes[socket] = method, addresses[0], outbox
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
