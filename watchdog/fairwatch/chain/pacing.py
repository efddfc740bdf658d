"""When to ask a node, and when to ask again."""

import asyncio
import random
import time
from email.utils import parsedate_to_datetime

MAX_RETRY_AFTER_SECONDS = 3600


class RateLimiter:
    """Spaces requests evenly, first come first served, so that no task starves another."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._turn = asyncio.Lock()
        self._next_at = 0.0

    async def wait(self) -> None:
        async with self._turn:
            now = time.monotonic()
            # The event loop oversleeps by a millisecond or so; high rates may make up for that.
            due = max(self._next_at, now - 0.01)
            self._next_at = due + 1 / self.per_second
            if due > now:
                await asyncio.sleep(due - now)


def backoff(failures: int, first: float = 0.25, longest: float = 30) -> float:
    """Seconds to wait after this many failures in a row, with jitter."""
    return min(longest, first * 2.0 ** min(failures - 1, 30)) * random.uniform(0.75, 1)


def retry_after(header: str | None) -> float | None:
    """Read a Retry-After header, which holds either seconds or a date."""
    if header is None:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if seconds >= 0 else None
