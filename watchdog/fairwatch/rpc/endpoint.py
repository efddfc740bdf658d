"""One node's HTTP endpoint: a request to it, and how soon it may be asked again.

An endpoint's URL holds its key, and nodes echo requests in their errors. So it is known here by
number, and no text from a node or from the HTTP library reaches a log or a message.
"""

import asyncio
import math
import re
import socket
import ssl
import time
from collections import defaultdict
from typing import Any, TypeVar

import httpx2
import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType
from solana.exceptions import SolanaRpcException
from solana.rpc.async_http_provider import AsyncHTTPProvider
from websockets.exceptions import ProxyError

from fairwatch import __version__
from fairwatch.errors import FairwatchError
from fairwatch.model.setting_types import NodeAccess
from fairwatch.rpc.pacing import MethodLimit, backoff, retry_after

T = TypeVar("T")

USER_AGENT = f"fairwatch/{__version__}"
# A program's code is at most 10 MiB, and comes in base64.
MAX_REPLY_BYTES = 32 * 2**20
REQUEST_SECONDS = 15
METHOD_NOT_FOUND, INVALID_PARAMETERS = -32601, -32602
BULK_HISTORY = "getTransactionsForAddress"
NODE_BEHIND, ARCHIVE_UNREACHABLE = -32016, -32019

QUOTA_SPENT = "its plan's quota is spent, and waiting will not help; buy more, or add a node"
_SPENT_REST_SECONDS = 30
_SPENT = re.compile(r"max usage reached|(monthly|daily) .{0,30}(limit|quota)|out of credits", re.I)
# QuickNode's code for this is Agave's for a skipped slot.
_RATE_LIMITED = re.compile(r"request limit|rate limit|too many requests", re.I)

# The node is well but cannot answer this one request. Any other error rests the endpoint.
_ABOUT_THE_REQUEST = {
    -32001: "the block is pruned",
    -32004: "the block is not ready",
    -32007: "the slot was skipped or is missing",
    -32009: "the slot is missing from the archive",
    -32011: "the node keeps no history",
    -32014: "the block's statuses are not ready",
    -32015: "the transaction's version is too new",
    NODE_BEHIND: "the node is behind",
    ARCHIVE_UNREACHABLE: "the archive is unreachable",
    -32020: "the node does not know the cursor",
    METHOD_NOT_FOUND: "the node lacks the method",
    INVALID_PARAMETERS: "the node refused the parameters",
}


class RpcError(FairwatchError):
    """No endpoint gave an answer this time."""

    def __init__(
        self, reason: str, code: int | None = None, *, outage: bool = False, throttled: bool = False
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.outage = outage
        """The endpoints were down or throttling, which says nothing about what was asked for."""
        self.throttled = throttled


class _Request(Struct):
    method: str
    params: list[Any]
    jsonrpc: str = "2.0"
    id: int = 1

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


class _Error(Struct):
    code: Any = None
    message: Any = None


class _Reply(Struct):
    result: Raw = Raw()
    error: _Error | str | UnsetType | None = UNSET


class _OversizeError(Exception):
    pass


class Endpoint:
    def __init__(
        self, number: int, url: str, method_rate: float | None, access: NodeAccess
    ) -> None:
        self.number = number
        self.access = access
        self.spent: str | None = None
        """Says so, from a refusal for want of quota until the next answer."""
        self.limits: defaultdict[str, MethodLimit] = defaultdict(lambda: MethodLimit(method_rate))
        self.replied_at = -math.inf
        self._failures = 0
        self._rest_until = 0.0
        # The provider's own client reads replies of any size, and obeys proxy variables. Naming a
        # proxy keeps it from parsing those; it is replaced before it is ever used.
        self.provider = AsyncHTTPProvider(url, proxy="http://127.0.0.1", max_transport_retries=0)
        self.provider.session = httpx2.AsyncClient(
            transport=_WatchedTransport(self.limits, access.proxy),
            headers={"User-Agent": USER_AGENT, **access.headers_for(url)},
            timeout=None,
            trust_env=False,
        )

    def rest_left(self, method: str) -> float:
        return max(0, max(self._rest_until, self.limits[method].rest_until) - time.monotonic())

    def rest(self, reason: str, wait: float | None = None, *, throttled: bool = False) -> RpcError:
        now = time.monotonic()
        # Requests in flight fail together, and that is one failure.
        self._failures += self._rest_until <= now
        wait = backoff(self._failures, first=0.05, longest=10) if wait is None else wait
        self._rest_until = max(self._rest_until, now + wait)
        return RpcError(f"endpoint {self.number}: {reason}", outage=True, throttled=throttled)

    async def ask(self, method: str, params: list[Any], kind: type[T]) -> T:
        """Null counts as no answer. The library's typed calls are unsafe on unknown errors."""
        text = await self._post(method, params)
        try:
            reply = msgspec.json.decode(text, type=_Reply)
        except (ValueError, RecursionError):
            raise self._failed(method, "the reply is not JSON-RPC") from None
        code = None
        if reply.error is not UNSET and reply.error is not None:
            code = reply.error.code if isinstance(reply.error, _Error) else None
            code = code if isinstance(code, int) else None
            said = str(reply.error)
            if tells_of_spent_quota(said):
                raise self._out_of_quota()
            if code in (429, -32429) or (code == -32007 and _RATE_LIMITED.search(said)):
                raise self._throttled(method, f"error {code}", httpx2.Headers())
            if code not in _ABOUT_THE_REQUEST:
                raise self._failed(method, f"error {code}")
        self.replied_at, self.spent = time.monotonic(), None
        self.limits[method].note_answer()
        if code is not None:
            raise RpcError(f"endpoint {self.number}: {_ABOUT_THE_REQUEST[code]}", code)
        if len(reply.result) <= len("null") and bytes(reply.result) in (b"", b"null"):
            raise RpcError(f"endpoint {self.number}: the node does not have it")
        try:
            result = msgspec.json.decode(reply.result, type=kind)
        except (ValueError, RecursionError):
            raise RpcError(f"endpoint {self.number}: the result is malformed") from None
        self._failures = 0
        return result

    async def _post(self, method: str, params: list[Any]) -> str:
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                return await self.provider.make_request_unparsed(_Request(method, params))
        except _OversizeError:
            raise self._failed(method, f"the reply is over {MAX_REPLY_BYTES >> 20} MiB") from None
        except (SolanaRpcException, httpx2.InvalidURL, OSError, ValueError) as error:
            if not isinstance(error.__cause__, httpx2.HTTPStatusError):
                raise self._failed(method, describe_failure(error)) from None
            response = error.__cause__.response
        if tells_of_spent_quota(response.text):
            raise self._out_of_quota()
        if response.status_code == 429:
            raise self._throttled(method, "HTTP 429", response.headers)
        wait = retry_after(response.headers.get("Retry-After"))
        raise self._failed(method, f"HTTP {response.status_code}", wait)

    def _failed(self, method: str, reason: str, wait: float | None = None) -> RpcError:
        """A plan can refuse an extra method in any way, and that says nothing about the others."""
        if method == BULK_HISTORY and wait is None:
            return RpcError(f"endpoint {self.number}: {reason}")
        return self.rest(reason, wait)

    def _out_of_quota(self) -> RpcError:
        error = self.rest(QUOTA_SPENT, _SPENT_REST_SECONDS, throttled=True)
        self.spent = str(error)
        return error

    def _throttled(self, method: str, reason: str, headers: httpx2.Headers) -> RpcError:
        limit, wait = self.limits[method], retry_after(headers.get("Retry-After"))
        if headers.get("x-ratelimit-method-limit") == "0":
            return RpcError(f"endpoint {self.number}: the method is switched off", METHOD_NOT_FOUND)
        if wait == 0 or not limit.note_throttle(headers):
            return self.rest(reason, wait, throttled=True)
        limit.rest_until = time.monotonic() + (wait or 1)
        return RpcError(f"endpoint {self.number}: {reason}", outage=True, throttled=True)


class _WatchedTransport(httpx2.AsyncHTTPTransport):
    """Bounds each reply's size, and reads the limits that its headers state."""

    def __init__(self, limits: defaultdict[str, MethodLimit], proxy: str | None) -> None:
        super().__init__(verify=ssl.create_default_context(), proxy=proxy)
        self._limits = limits

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await super().handle_async_request(request)
        body = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise _OversizeError
        finally:
            await response.aclose()
        headers = response.headers
        if "x-ratelimit-method-limit" in headers:
            method = msgspec.json.decode(request.content, type=_Request).method
            self._limits[method].read_headers(headers)
        headers.pop("Content-Encoding", None)
        return httpx2.Response(response.status_code, headers=headers, content=bytes(body))


def tells_of_spent_quota(text: str) -> bool:
    return bool(_SPENT.search(text[:1000]))


def describe_failure(error: BaseException) -> str:
    """Say what kind of failure it was. The exception's own text holds the URL."""
    kinds: tuple[tuple[type[Exception], str], ...] = (
        (ssl.SSLCertVerificationError, "its TLS certificate was not accepted"),
        (httpx2.ProxyError, "the proxy refused"),
        (ProxyError, "the proxy refused"),
        (socket.gaierror, "its host name is unknown"),
        (ConnectionRefusedError, "could not connect"),
        (httpx2.ConnectError, "could not connect"),
        (TimeoutError, "no answer in time"),
    )
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    found = (text for kind, text in kinds if any(isinstance(cause, kind) for cause in causes))
    return next(found, "the connection broke")
