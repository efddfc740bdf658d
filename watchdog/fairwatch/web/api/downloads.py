"""Send a file of any length, without starving other work and without a break passing unseen."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeVar

from fastapi import HTTPException, Response
from fastapi.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from fairwatch.store.errors import StoreError
from fairwatch.store.session import Session
from fairwatch.web.site import Site

T = TypeVar("T")

MAX_DOWNLOADS = 8
GRACE_SECONDS = 120
LEAST_BYTES_PER_SECOND = 16_000
"""On average, after the grace. A slower client would hold its place for days."""
# The lone quotation mark makes it invalid as CSV and as JSON.
BROKEN_OFF = b'\n"INCOMPLETE: this export broke off. Download it again.'


class Downloads:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._turn = asyncio.Lock()
        self._rested_at = 0.0
        self._under_way = 0

    @contextmanager
    def place(self) -> Iterator[None]:
        if self._under_way >= MAX_DOWNLOADS:
            detail = "Too many exports are under way. Try again shortly."
            raise HTTPException(503, detail, {"Retry-After": "5"})
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    async def read(self, work: Callable[[Session], T]) -> T:
        """All downloads together take one of the site's threads, for half of the time."""
        async with self._turn:
            await asyncio.sleep(self._rested_at - time.monotonic())
            began = time.monotonic()
            result = await self._site.read(work)
            self._rested_at = 2 * time.monotonic() - began
        return result

    def stream(
        self, pieces: AsyncIterator[bytes], headers: Mapping[str, str], media_type: str
    ) -> Response:
        response = _Download(_cut_within_rows(pieces), headers=headers, media_type=media_type)
        response.downloads = self
        return response


class _Download(StreamingResponse):
    downloads: Downloads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        patience = asyncio.timeout(GRACE_SECONDS)

        async def send_in_time(message: Message) -> None:
            earned = len(message.get("body", b"")) / LEAST_BYTES_PER_SECOND
            if not patience.expired():
                patience.reschedule((patience.when() or 0) + earned)
            await send(message)

        # The reply is left unfinished, so that the client sees an error and not a short file.
        with self.downloads.place(), suppress(TimeoutError, StoreError):
            async with patience:
                await super().__call__(scope, receive, send_in_time)


async def _cut_within_rows(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A proxy can hide a transfer error, so what is sent ends in half a row until the last."""
    held = b""
    try:
        async for piece in pieces:
            held += piece
            row_begins = held.rfind(b"\n", 0, -1) + 1
            cut = (row_begins + len(held)) // 2
            if piece:
                yield held[:cut]
                held = held[cut:]
    except StoreError:
        yield BROKEN_OFF
        raise
    yield held
