"""The node's client: JSON-RPC across several endpoints, all of which must stay on one cluster.

What is behind a URL can change between any two requests, with no error to show it. So an answer is
returned only once its endpoint has named our cluster again. That costs a request, which the
requests of a `batch` share.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import structlog

from fairwatch.chain.keys import is_address
from fairwatch.errors import FairwatchError
from fairwatch.model.setting_types import NodeAccess
from fairwatch.rpc.endpoint import METHOD_NOT_FOUND, Endpoint, RpcError
from fairwatch.rpc.pacing import BURST_SECONDS, Budget, backoff, evenly

_PUBLIC = {
    "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d": "mainnet",
    "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG": "devnet",
    "4uhcVJyU9pJkvQyS88uRDiswHXSCkY3zQawwpjk2NsNY": "testnet",
}

P = ParamSpec("P")
T = TypeVar("T")
log = structlog.get_logger()

# The public endpoint documents 100 requests in 10 seconds, and 40 of one method.
_PUBLIC_RATE, _PUBLIC_RATE_PER_METHOD = 9.0, 3.6
_REFUSED_REST_SECONDS = 3
_LULL_SECONDS = 2
_GENESIS = "getGenesisHash"


def cluster_of(genesis_hash: str | None) -> str | None:
    return _PUBLIC.get(genesis_hash or "")


def describe_cluster(genesis_hash: str) -> str:
    """The text came from a node, so it is repeated only if it is a hash."""
    shown = f"genesis hash {genesis_hash}" if is_address(genesis_hash) else "no valid genesis hash"
    return f"{cluster_of(genesis_hash) or 'a cluster'} with {shown}"


class WrongClusterError(RpcError):
    pass


@dataclass
class _Identity:
    """What we know of the cluster behind one endpoint."""

    confirmed_at: float | None = None
    """When the question was sent that last showed it to be ours. None until that is so."""
    refusal: str | None = None
    refused_at: float = -math.inf
    used_at: float = -math.inf
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass
class RequestBatch:
    check: bool
    """Whether its end checks the cluster. A poll that has learned nothing can spare that."""


_open_batch: ContextVar[RequestBatch | None] = ContextVar("open_batch", default=None)


class Rpc:
    def __init__(
        self, endpoints: list[Endpoint], rate: float | None, budget: Budget, attempts: int
    ) -> None:
        self.rate = rate or _PUBLIC_RATE
        self.rate_is_given = rate is not None
        self.budget = budget
        self.access = endpoints[0].access if endpoints else NodeAccess()
        self.genesis_hash: str | None = None
        """Every endpoint must give this. Unless it is set, the first to answer sets it."""
        self.cluster_named = asyncio.Event()
        self.requests: Counter[str] = Counter()
        """By outcome: `ok`, `throttled` or `failed`."""
        self.answered_at = -math.inf
        self.endpoint_count = len(endpoints)
        self._attempts = attempts
        self._checks_answers = False
        self._endpoints = endpoints
        self._identities = {endpoint: _Identity() for endpoint in endpoints}
        self._limiter = evenly(self.rate, 1 if rate else self.rate * BURST_SECONDS)

    @property
    def refusals(self) -> list[str]:
        """Why endpoints are not being used: each leads to another cluster, or has no quota left."""
        reasons = (its.refusal or endpoint.spent for endpoint, its in self._identities.items())
        return [*filter(None, reasons)]

    async def lull(self, method: str) -> None:
        """For background work, so that it leaves the default rates' burst to what is urgent."""
        until, limit = time.monotonic() + _LULL_SECONDS, self._endpoints[0].limits[method]
        while not self.rate_is_given and time.monotonic() < until:
            if limit.is_rested and self._limiter.has_capacity(self._limiter.max_rate * 0.75):
                return
            await asyncio.sleep(_LULL_SECONDS / 40)

    def rate_for(self, method: str) -> float:
        return min(self.rate, self._endpoints[0].limits[method].per_second or math.inf)

    async def call(
        self, method: str, params: list[Any], kind: type[T], *, second_opinion: bool = False
    ) -> T:
        """Ask each endpoint in turn until one gives a `kind`; null counts as no answer.

        A second opinion begins with the endpoint after the one in use.
        """
        order = self._endpoints[1:] + self._endpoints[:1] if second_opinion else self._endpoints
        return (await self._checked_answer(order, method, params, kind))[0]

    async def call_traced(
        self, method: str, params: list[Any], kind: type[T], *, only: int | None = None
    ) -> tuple[T, int]:
        """Also return the number of the endpoint that answered, so that it alone can be asked."""
        order = [endpoint for endpoint in self._endpoints if only in (None, endpoint.number)]
        return await self._checked_answer(order, method, params, kind)

    async def read(
        self, work: Callable[[], Awaitable[T]], *, attempts: int | None = None, check: bool = True
    ) -> T:
        """Make the requests of `work` as one batch, and all again if it raises RpcError.

        Within another batch it is only a part of that, which is what is checked and tried again.
        """
        if _open_batch.get():
            return await work()
        failures = 0
        while True:
            try:
                async with self.batch(check=check and self._checks_answers):
                    return await work()
            except RpcError:
                if (failures := failures + 1) >= (attempts or self._attempts):
                    raise
            await asyncio.sleep(backoff(failures, first=0.1))

    @asynccontextmanager
    async def batch(self, *, check: bool = True) -> AsyncIterator[RequestBatch]:
        """Store nothing that is read in the block until it has ended without an error."""
        began, batch = time.monotonic(), RequestBatch(check)
        token = _open_batch.set(batch)
        try:
            yield batch
        except RpcError:
            # Another cluster's refusal must not be taken for ours.
            if batch.check:
                await self._check_since(began)
            raise
        finally:
            _open_batch.reset(token)
        if batch.check:
            await self._check_since(began)

    def rotate(self, number: int | None = None) -> None:
        """Put an endpoint last, by default the one in use: its answers lead nowhere."""
        number = number or self._endpoints[0].number
        self._endpoints = sorted(self._endpoints, key=lambda endpoint: endpoint.number == number)

    async def check_clusters(self, *, once: bool = False) -> None:
        """At start-up, another cluster is a mistake in the configuration.

        From here on answers are checked too, unless `once` is enough, as where nothing is audited.
        """
        self._checks_answers = not once
        checks = (self._confirm(endpoint) for endpoint in self._endpoints)
        for outcome in await asyncio.gather(*checks, return_exceptions=True):
            if isinstance(outcome, WrongClusterError):
                raise FairwatchError(
                    f"RPC {outcome}. Use endpoints of one cluster, and one database for each."
                )
            if isinstance(outcome, RpcError):
                log.warning("endpoint not reached", reason=str(outcome))
            elif outcome is not None:
                raise outcome

    async def _check_since(self, since: float) -> None:
        """Raise RpcError unless all that was read since that monotonic time is of our cluster."""
        for endpoint, identity in self._identities.items():
            if identity.used_at >= since:
                if identity.refused_at >= since:
                    reason = f"endpoint {endpoint.number} has just been on another cluster"
                    raise WrongClusterError(identity.refusal or reason, outage=True)
                await self._confirm(endpoint, after=identity.used_at)

    async def _checked_answer(
        self, order: list[Endpoint], method: str, params: list[Any], kind: type[T]
    ) -> tuple[T, int]:
        ask = partial(self._first_answer, order, method, params, kind)
        return await self.read(ask, attempts=1, check=method != "getTransaction")

    async def _first_answer(
        self, order: list[Endpoint], method: str, params: list[Any], kind: type[T]
    ) -> tuple[T, int]:
        awake = [endpoint for endpoint in order if not endpoint.rest_left(method)]
        errors: list[RpcError] = []
        for endpoint in awake or [min(order, key=lambda endpoint: endpoint.rest_left(method))]:
            try:
                await self._confirm(endpoint)
                return await self._ask(endpoint, method, params, kind), endpoint.number
            except RpcError as error:
                errors.append(error)
        code = next((error.code for error in errors if not error.outage), None)
        outage = all(error.outage for error in errors)
        raise RpcError(f"{method} failed: {'; '.join(map(str, errors))}", code, outage=outage)

    async def _confirm(self, endpoint: Endpoint, after: float = -math.inf) -> None:
        identity = self._identities[endpoint]
        if identity.confirmed_at is not None and identity.confirmed_at > after:
            return
        async with identity.asking:
            if identity.confirmed_at is not None and identity.confirmed_at > after:
                return
            asked_at = time.monotonic()
            try:
                theirs = await self._ask(endpoint, _GENESIS, [], str)
            except RpcError as error:
                if error.code != METHOD_NOT_FOUND or identity.refusal:
                    raise
                log.warning("endpoint will not name its cluster", endpoint=endpoint.number)
                identity.confirmed_at = math.inf
                return
            ours = self.genesis_hash = self.genesis_hash or theirs
            if theirs != ours:
                raise self._refuse(endpoint, theirs, ours)
            if identity.refusal:
                log.info("endpoint is back on our cluster", endpoint=endpoint.number)
            identity.confirmed_at, identity.refusal = asked_at, None
            self.cluster_named.set()

    def _refuse(self, endpoint: Endpoint, theirs: str, ours: str) -> WrongClusterError:
        identity = self._identities[endpoint]
        reason = (
            f"endpoint {endpoint.number} leads to another cluster: it is on "
            f"{describe_cluster(theirs)}, and this audit is of {describe_cluster(ours)}"
        )
        if reason != identity.refusal:
            log.error("endpoint refused until it is back on our cluster", reason=reason)
        identity.confirmed_at, identity.refusal = None, reason
        identity.refused_at = time.monotonic()
        endpoint.rest(reason, _REFUSED_REST_SECONDS)
        self.rotate(endpoint.number)
        return WrongClusterError(reason, outage=True)

    async def _ask(self, endpoint: Endpoint, method: str, params: list[Any], kind: type[T]) -> T:
        await self._wait_for_turn(endpoint, method)
        self.budget.spend(method)
        began = time.monotonic()
        try:
            result = await endpoint.ask(method, params, kind)
        except RpcError as error:
            self.requests["throttled" if error.throttled else "failed"] += 1
            if error.outage:
                self.rotate(endpoint.number)
            raise
        finally:
            if method != _GENESIS and endpoint.replied_at >= began:
                self._identities[endpoint].used_at = endpoint.replied_at
        self.requests["ok"] += 1
        if method != _GENESIS:
            self.answered_at = time.monotonic()
        return result

    async def _wait_for_turn(self, endpoint: Endpoint, method: str) -> None:
        while True:
            while rest := endpoint.rest_left(method):
                if endpoint.spent:
                    raise RpcError(endpoint.spent, outage=True)
                if not all(other.rest_left(method) for other in self._endpoints):
                    raise RpcError(f"endpoint {endpoint.number}: resting", outage=True)
                await asyncio.sleep(min(rest, 1))
            await endpoint.limits[method].wait()
            await self._limiter.acquire()
            # Another request may have been told to wait while this one was in the queue.
            if not endpoint.rest_left(method):
                return


@asynccontextmanager
async def connect(
    urls: Sequence[str],
    rate: float | None,
    budget: Budget | None = None,
    *,
    access: NodeAccess | None = None,
    attempts: int = 7,
) -> AsyncIterator[Rpc]:
    """`rate` is in requests a second, and None fits the public endpoint.

    The default `attempts` take some seconds, which suits a command that must end.
    """
    method_rate = None if rate else _PUBLIC_RATE_PER_METHOD
    endpoints = [
        Endpoint(number, url, method_rate, access or NodeAccess())
        for number, url in enumerate(urls, 1)
    ]
    async with AsyncExitStack() as stack:
        for endpoint in endpoints:
            stack.push_async_callback(endpoint.provider.close)
        yield Rpc(endpoints, rate, budget or Budget(), attempts)


_Query = Callable[Concatenate[Rpc, P], Coroutine[Any, Any, T]]


def query(*, check: bool = True) -> Callable[[_Query[P, T]], _Query[P, T]]:
    """Make a function one `Rpc.read`, so that an answer which it rejects is asked for again."""

    def decorate(function: _Query[P, T]) -> _Query[P, T]:
        @wraps(function)
        async def read(rpc: Rpc, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await rpc.read(partial(function, rpc, *args, **kwargs), check=check)

        return read

    return decorate
