"""Serve an application inside the service's event loop, and the probes that every role has."""

import asyncio
import math
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

import uvicorn
from aiolimiter import AsyncLimiter
from async_lru import alru_cache
from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from fairwatch.errors import FairwatchError
from fairwatch.service.runtime import Runtime
from fairwatch.store.sql import StoreError

_STALLED_SECONDS = 30
# Left alone, the kernel takes megabytes of a reply, and then hides a slow reader's progress.
_UNSENT_BYTES = 2**15

_Peer = tuple[str, int]

T = TypeVar("T")

_RUNS_PER_SECOND = 20


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself, since it must drain before it stops."""
        yield


class _Connections:
    """Keeps visitors from using up the file descriptors that the audit needs too.

    uvicorn's own limit refuses every newcomer, probes included, for as long as idle sockets fill
    it. Here the connection that has been idle longest makes room.
    """

    def __init__(self, app: ASGIApp, most: int) -> None:
        self._app = app
        self._most = most
        self._open: dict[_Peer, asyncio.Transport] = {}
        """Ordered by when each last had something to do."""
        self._busy: set[_Peer] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        peer = scope["client"]
        self._busy.add(peer)
        try:
            await self._app(scope, receive, send)
        finally:
            self._busy.discard(peer)
            if peer in self._open:
                self._open[peer] = self._open.pop(peer)

    def admit(self, peer: _Peer, transport: asyncio.Transport) -> None:
        self._open[peer] = transport
        if len(self._open) > self._most:
            self._open.pop(next((p for p in self._open if p not in self._busy), peer)).abort()

    def forget(self, peer: _Peer) -> None:
        self._open.pop(peer, None)


def _protocol(connections: _Connections) -> type[asyncio.Protocol]:
    class Watched(H11Protocol):
        """Adds to asyncio's callbacks alone, and reads none of uvicorn's state."""

        __stall: asyncio.TimerHandle | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            # asyncio sets this only on sockets made with IPPROTO_TCP, which `create_server`'s are
            # not. Without it, a reply's body can wait 40 ms for its headers to be acknowledged.
            set_option = transport.get_extra_info("socket").setsockopt
            set_option(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            set_option(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
            self.__peer = (transport.get_extra_info("peername") or ("", 0))[:2]
            self.__transport: asyncio.Transport = transport
            connections.admit(self.__peer, transport)

        def connection_lost(self, exc: Exception | None) -> None:
            connections.forget(self.__peer)
            super().connection_lost(exc)

        def pause_writing(self) -> None:
            super().pause_writing()
            self.__expect_less_than(math.inf)

        def __expect_less_than(self, before: float) -> None:
            if (unsent := self.__transport.get_write_buffer_size()) >= before:
                self.__transport.abort()
            elif unsent:
                later = asyncio.get_running_loop().call_later
                self.__stall = later(_STALLED_SECONDS, self.__expect_less_than, unsent)

        def resume_writing(self) -> None:
            super().resume_writing()
            if self.__stall:
                self.__stall.cancel()

    return Watched


def bind(listen: str, setting: str = "--listen") -> socket.socket:
    host, _, port = listen.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family, backlog=512)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise FairwatchError(
            f"Cannot listen on {listen}: {cause}. Choose another with {setting}."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@asynccontextmanager
async def serving(
    app: ASGIApp, listener: socket.socket, max_connections: int
) -> AsyncIterator[None]:
    connections = _Connections(app, max_connections)
    config = uvicorn.Config(
        connections,
        log_config=None,
        access_log=False,
        lifespan="off",
        http=_protocol(connections),
        # Connections are known by their peer, which no header may change.
        proxy_headers=False,
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task


def probe_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @_sparingly
    def database_answers() -> bool:
        try:
            with runtime.database.read() as session:
                session.coverage.checkpoint()
        except StoreError:
            return False
        return True

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        """Depends on nothing outside the process: a restart mends neither a node nor a broker."""
        return {"status": "alive"}

    @router.get("/readyz")
    async def ready() -> JSONResponse:
        problems = runtime.health.problems()
        if not await database_answers():
            problems["database"] = "unreachable"
        if problems:
            return JSONResponse({"status": "not ready", "problems": problems}, status_code=503)
        return JSONResponse({"status": "ready"})

    return router


def metrics_route(runtime: Runtime) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    scrape = _sparingly(lambda: generate_latest(runtime.registry))

    @router.get("/metrics")
    async def metrics() -> Response:
        return Response(await scrape(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def _sparingly(work: Callable[[], T]) -> Callable[[], Awaitable[T]]:
    """Anyone may call these routes, and they must not queue behind the public's pages.

    So callers share one run, and runs are limited. Nothing old is served.
    """
    runs = AsyncLimiter(_RUNS_PER_SECOND, 1)

    @alru_cache(ttl=0)
    async def run() -> T:
        async with runs:
            return await asyncio.to_thread(work)

    return run
