"""JSON-RPC over HTTP, across several endpoints.

An endpoint's URL holds its key, and nodes echo requests in their errors. So endpoints are known
here by number, and no text from a node or from the HTTP library reaches a log or a message.
"""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp
import msgspec
import structlog
from msgspec import UNSET, Raw, Struct, UnsetType

from fairwatch import __version__
from fairwatch.chain.pacing import RateLimiter, backoff, retry_after
from fairwatch.errors import FairwatchError

T = TypeVar("T")
log = structlog.get_logger()

# The public endpoint allows 100 requests in 10 seconds, and 40 of one method.
_PUBLIC_RATE, _PUBLIC_RATE_PER_METHOD = 9.0, 3.6
# A program's code is at most 10 MiB, and comes in base64.
MAX_REPLY_BYTES = 32 * 2**20
REQUEST_SECONDS = 15
METHOD_NOT_FOUND, INVALID_PARAMETERS, NODE_BEHIND = -32601, -32602, -32016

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
    -32019: "the archive is unreachable",
    -32020: "the node does not know the cursor",
    METHOD_NOT_FOUND: "the node lacks the method",
    INVALID_PARAMETERS: "the node refused the parameters",
}


class RpcError(FairwatchError):
    """No endpoint gave an answer this time."""

    def __init__(self, reason: str, code: int | None = None, *, outage: bool = False) -> None:
        super().__init__(reason)
        self.code = code
        self.outage = outage
        """The endpoints were down or throttling, which says nothing about what was asked for."""


class WrongClusterError(FairwatchError):
    pass


@dataclass(eq=False)
class _Endpoint:
    number: int
    url: str = field(repr=False)
    checked: bool = False
    failures: int = 0
    rest_until: float = 0
    checking: asyncio.Lock = field(default_factory=asyncio.Lock)


class _Error(Struct):
    code: Any = None


class _Reply(Struct):
    result: Raw = Raw()
    error: _Error | str | UnsetType | None = UNSET


class Rpc:
    def __init__(
        self, session: aiohttp.ClientSession, urls: Sequence[str], rate: float | None
    ) -> None:
        self.session = session
        self.rate = rate or _PUBLIC_RATE
        self.genesis_hash: str | None = None
        """Every endpoint must give this. Unless it is set, the first to answer sets it."""
        self.cluster_named = asyncio.Event()
        self.requests: Counter[str] = Counter()
        """By outcome: `ok`, `throttled` or `failed`."""
        self.answered_at = -math.inf
        self.endpoint_count = len(urls)
        self._endpoints = [_Endpoint(number, url) for number, url in enumerate(urls, 1)]
        self._limiter = RateLimiter(self.rate)
        self._method_limiters: defaultdict[str, RateLimiter] | None = None
        if rate is None:
            self._method_limiters = defaultdict(lambda: RateLimiter(_PUBLIC_RATE_PER_METHOD))

    async def call(
        self, method: str, params: list[Any], kind: type[T], *, second_opinion: bool = False
    ) -> T:
        """Ask each endpoint in turn until one gives a `kind`; null counts as no answer.

        A second opinion begins with the endpoint after the one in use.
        """
        order = self._endpoints[1:] + self._endpoints[:1] if second_opinion else self._endpoints
        return (await self._first_answer(order, method, params, kind))[0]

    async def call_traced(
        self, method: str, params: list[Any], kind: type[T], *, only: int | None = None
    ) -> tuple[T, int]:
        """Also return the number of the endpoint that answered, so that it alone can be asked."""
        order = [each for each in self._endpoints if only in (None, each.number)]
        return await self._first_answer(order, method, params, kind)

    async def _first_answer(
        self, order: list[_Endpoint], method: str, params: list[Any], kind: type[T]
    ) -> tuple[T, int]:
        body = _request(method, params)
        now = time.monotonic()
        awake = [each for each in order if each.rest_until <= now]
        errors: list[RpcError] = []
        for endpoint in awake or sorted(order, key=lambda each: each.rest_until)[:1]:
            try:
                await self._check_cluster(endpoint)
                if self._method_limiters is not None:
                    await self._method_limiters[method].wait()
                return await self._ask(endpoint, body, kind), endpoint.number
            except RpcError as error:
                errors.append(error)
            except WrongClusterError as error:
                if self._endpoints == [endpoint]:
                    raise
                log.error("endpoint refused", reason=str(error))
                self._endpoints = [each for each in self._endpoints if each is not endpoint]
        reasons = "; ".join(map(str, errors)) or "no usable endpoint"
        outage = all(error.outage for error in errors)
        code = next((error.code for error in errors if not error.outage), None)
        raise RpcError(f"{method} failed: {reasons}", code, outage=outage)

    async def check_clusters(self) -> None:
        """Raise WrongClusterError if those that answer disagree. The rest are checked on use."""
        checks = (self._check_cluster(each) for each in self._endpoints)
        for outcome in await asyncio.gather(*checks, return_exceptions=True):
            if isinstance(outcome, RpcError):
                log.warning("endpoint not reached", reason=str(outcome))
            elif outcome is not None:
                raise outcome

    def rotate(self, number: int | None = None) -> None:
        """Put an endpoint last, by default the one in use: its answers lead nowhere."""
        number = number or self._endpoints[0].number
        self._endpoints = sorted(self._endpoints, key=lambda each: each.number == number)

    async def _check_cluster(self, endpoint: _Endpoint) -> None:
        async with endpoint.checking:
            if endpoint.checked:
                return
            try:
                genesis_hash = await self._ask(endpoint, _request("getGenesisHash", []), str)
            except RpcError as error:
                if error.code != METHOD_NOT_FOUND:
                    raise
                log.warning("endpoint will not name its cluster", endpoint=endpoint.number)
                endpoint.checked = True
                return
            self.genesis_hash = self.genesis_hash or genesis_hash
            if genesis_hash != self.genesis_hash:
                raise WrongClusterError(
                    f"RPC endpoint {endpoint.number} has another genesis hash than the other "
                    "endpoints or the database. Use endpoints of one cluster, and one database "
                    "for each cluster."
                )
            self.cluster_named.set()
            endpoint.checked = True

    async def _ask(self, endpoint: _Endpoint, body: bytes, kind: type[T]) -> T:
        await self._limiter.wait()
        # Another request may be told to wait while this one is in the queue.
        while (rest := endpoint.rest_until - time.monotonic()) > 0:
            if any(each.rest_until <= time.monotonic() for each in self._endpoints):
                raise RpcError(f"endpoint {endpoint.number}: resting", outage=True)
            await asyncio.sleep(min(rest, 1))
            if endpoint.rest_until <= time.monotonic():
                await self._limiter.wait()
        text = await self._post(endpoint, body)
        try:
            reply = msgspec.json.decode(text, type=_Reply)
        except (ValueError, RecursionError):
            raise self._rest(endpoint, "the reply is not JSON-RPC") from None
        if reply.error is not UNSET and reply.error is not None:
            code = reply.error.code if isinstance(reply.error, _Error) else None
            code = code if isinstance(code, int) else None
            if code not in _ABOUT_THE_REQUEST:
                raise self._rest(endpoint, f"error {code}", throttled=code in (429, -32429))
            raise self._declined(endpoint, _ABOUT_THE_REQUEST[code], code)
        if len(reply.result) <= len("null") and bytes(reply.result) in (b"", b"null"):
            raise self._declined(endpoint, "the node does not have it")
        try:
            result = msgspec.json.decode(reply.result, type=kind)
        except (ValueError, RecursionError):
            raise self._declined(endpoint, "the result is malformed") from None
        endpoint.failures = 0
        self.requests["ok"] += 1
        self.answered_at = time.monotonic()
        return result

    async def _post(self, endpoint: _Endpoint, body: bytes) -> bytearray:
        try:
            async with self.session.post(
                endpoint.url,
                data=body,
                headers={"Content-Type": "application/json"},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
            ) as response:
                if response.status != 200:
                    wait = retry_after(response.headers.get("Retry-After"))
                    reason = f"HTTP {response.status}"
                    raise self._rest(endpoint, reason, wait, throttled=response.status == 429)
                text = bytearray()
                async for chunk in response.content.iter_any():
                    text += chunk
                    if len(text) > MAX_REPLY_BYTES:
                        raise self._rest(endpoint, f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
                return text
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise self._rest(endpoint, describe_failure(error)) from None

    def _declined(self, endpoint: _Endpoint, reason: str, code: int | None = None) -> RpcError:
        self.requests["failed"] += 1
        return RpcError(f"endpoint {endpoint.number}: {reason}", code)

    def _rest(
        self,
        endpoint: _Endpoint,
        reason: str,
        wait: float | None = None,
        *,
        throttled: bool = False,
    ) -> RpcError:
        now = time.monotonic()
        # Requests in flight fail together, and that is one failure.
        endpoint.failures += endpoint.rest_until <= now
        wait = backoff(endpoint.failures, first=0.05, longest=10) if wait is None else wait
        endpoint.rest_until = max(endpoint.rest_until, now + wait)
        self.rotate(endpoint.number)
        self.requests["throttled" if throttled else "failed"] += 1
        return RpcError(f"endpoint {endpoint.number}: {reason}", outage=True)


@asynccontextmanager
async def connect(urls: Sequence[str], rate: float | None) -> AsyncIterator[Rpc]:
    """`rate` is in requests a second. None fits the public endpoint."""
    async with aiohttp.ClientSession(headers={"User-Agent": f"fairwatch/{__version__}"}) as session:
        yield Rpc(session, urls, rate)


async def persist(request: Callable[[], Awaitable[T]], attempts: int = 7) -> T:
    """For commands that must end: try for some seconds, then raise the last RpcError."""
    for attempt in range(1, attempts):
        try:
            return await request()
        except RpcError:
            await asyncio.sleep(backoff(attempt, first=0.1))
    return await request()


def describe_failure(error: Exception) -> str:
    """Say what kind of failure it was. The exception's own text holds the URL."""
    kinds: tuple[tuple[type[Exception], str], ...] = (
        (TimeoutError, "no answer in time"),
        (aiohttp.ClientSSLError, "its TLS certificate was not accepted"),
        (aiohttp.ClientConnectorDNSError, "its host name is unknown"),
        (aiohttp.ClientConnectorError, "could not connect"),
    )
    if isinstance(error, aiohttp.ClientResponseError):
        return f"HTTP {error.status}"
    return next((text for kind, text in kinds if isinstance(error, kind)), "the connection broke")


def _request(method: str, params: list[Any]) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
