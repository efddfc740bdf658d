"""When to ask a node, and when to ask again."""

import random
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from aiolimiter import AsyncLimiter

MAX_RETRY_AFTER_SECONDS = 3600
# The public endpoints count each method's requests over 10 seconds. The rest is for jitter.
_METHOD_WINDOW_SECONDS = 10.5
# A limit that was only guessed is tried again after this long.
_GUESS_SECONDS = 120


def evenly(per_second: float) -> AsyncLimiter:
    """Spaces requests, first come first served, so that no task starves another."""
    # The event loop oversleeps by a millisecond or so; high rates may make up for that.
    burst = max(1, per_second / 100)
    return AsyncLimiter(burst, burst / per_second)


class MethodLimit:
    """How often one endpoint takes one method, as far as its replies have shown."""

    def __init__(self, per_second: float | None) -> None:
        self.rest_until = 0.0
        self._ceiling = self._rate = per_second
        self._limiter = evenly(per_second) if per_second else None
        self._stated = False
        self._guess_until: float | None = None
        self._answers = 0
        self._last_throttle = 0, 0.0

    @property
    def per_second(self) -> float | None:
        if self._guess_until and time.monotonic() > self._guess_until:
            self._guess_until = None
            self._set_rate(self._ceiling)
        return self._rate

    async def wait(self) -> None:
        # The rate can be lowered while a request queues under the old one.
        passed = None
        while self.per_second and self._limiter and passed is not self._limiter:
            passed = self._limiter
            await passed.acquire()

    def read_headers(self, headers: Mapping[str, str]) -> None:
        limit = headers.get("x-ratelimit-method-limit", "")
        if limit.isdecimal() and len(limit) < 10 and int(limit):
            self._stated, self._guess_until = True, None
            self._set_rate(int(limit) / _METHOD_WINDOW_SECONDS)

    def note_answer(self) -> None:
        self._answers += 1

    def note_throttle(self, headers: Mapping[str, str]) -> bool:
        """Return whether it was this method's own limit, so that other methods may go on."""
        if self._stated:
            return headers.get("x-ratelimit-method-remaining", "0") == "0"
        if self._answers:
            # Throttled twice after the same number of answers: that is a quota, not chance.
            (answers, then), now = self._last_throttle, time.monotonic()
            if answers == self._answers > 1 and now - then < _GUESS_SECONDS:
                self._guess_until = now + _GUESS_SECONDS
                self._set_rate(answers / (now - then))
            self._last_throttle, self._answers = (self._answers, now), 0
        return self._guess_until is not None

    def _set_rate(self, per_second: float | None) -> None:
        rate = min(filter(None, (per_second, self._ceiling)), default=None)
        if rate != self._rate:
            self._rate, self._limiter = rate, evenly(rate) if rate else None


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
