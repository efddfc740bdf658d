"""Serve an application inside the service's own event loop."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from fairwatch.errors import FairwatchError

_STALLED_SECONDS = 30


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself, since it must drain before it stops."""
        yield


def _bounded_protocol(max_connections: int) -> type[asyncio.Protocol]:
    class Bounded(H11Protocol):
        """Keeps visitors from using up the file descriptors that the audit needs too.

        uvicorn's own limit refuses every newcomer, probes included, for as long as idle sockets
        fill it. Here the connection that has been idle longest makes room.
        """

        _stall: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            # asyncio sets this only on sockets made with IPPROTO_TCP, which `create_server`'s are
            # not. Without it, a reply's body can wait 40 ms for its headers to be acknowledged.
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.idle_since = time.monotonic()
            if len(self.connections) > max_connections:
                idle = (
                    each
                    for each in self.connections
                    if isinstance(each, Bounded)
                    and (not each.cycle or each.cycle.response_complete)
                )
                evicted = min(idle, key=lambda each: each.idle_since)
                self.connections.discard(evicted)
                evicted.transport.abort()

        def on_response_complete(self) -> None:
            self.idle_since = time.monotonic()
            super().on_response_complete()

        def pause_writing(self) -> None:
            super().pause_writing()
            self._stall = self.loop.call_later(_STALLED_SECONDS, self.transport.abort)

        def resume_writing(self) -> None:
            super().resume_writing()
            if self._stall:
                self._stall.cancel()

    return Bounded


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
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        http=_bounded_protocol(max_connections),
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
