"""Let many visitors share one answer."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class BriefCache(Generic[T]):
    """Keeps each answer for a moment. Whoever asks while it is being made waits for that one."""

    def __init__(self, seconds: float, size: int = 128) -> None:
        self._seconds = seconds
        self._size = size
        self._entries: dict[Hashable, tuple[float, asyncio.Future[T]]] = {}

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        now = time.monotonic()
        expiry, answer = self._entries.get(key, (0, None))
        if answer is None or (answer.done() and (now >= expiry or _failed(answer))):
            answer = asyncio.ensure_future(make())
            # Asking marks a failure as seen, even if everyone who waited for it has left.
            answer.add_done_callback(_failed)
            self._entries.pop(key, None)
            self._entries[key] = now + self._seconds, answer
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]
        return await asyncio.shield(answer)


def _failed(answer: asyncio.Future[T]) -> bool:
    return answer.cancelled() or answer.exception() is not None
