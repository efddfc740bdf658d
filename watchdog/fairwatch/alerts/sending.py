"""What every way of sending has in common."""

import re
from typing import Literal, Protocol

from msgspec import Struct

from fairwatch.chain.pacing import backoff, retry_after

OutcomeName = Literal["delivered", "throttled", "failed"]

TIMEOUT_SECONDS = 10
MAX_REPLY_BYTES = 4096
TOO_LARGE = 413

_THROTTLED = 429
_TIMED_OUT = 408
_LONGEST_WAIT_SECONDS = 30
# Asking again mends no refusal, and Discord blocks an address that collects too many.
_LONGEST_WAIT_AFTER_REFUSAL_SECONDS = 300
# Where Discord and Telegram put the delay.
_DELAY_IN_BODY = re.compile(rb'"retry_after"\s*:\s*([\d.]+)')


class Outcome(Struct, frozen=True):
    failure: str | None = None
    """In our own words. A library's or a server's may quote the URL."""
    http_status: int | None = None
    retry_after: float | None = None

    @property
    def name(self) -> OutcomeName:
        if self.failure is None:
            return "delivered"
        return "throttled" if self.http_status == _THROTTLED else "failed"

    def wait(self, failures: int) -> float:
        """Seconds until the next attempt, after this many failures in a row."""
        status = self.http_status or 0
        refused = 300 <= status < 500 and status not in (_THROTTLED, _TIMED_OUT)
        longest = _LONGEST_WAIT_AFTER_REFUSAL_SECONDS if refused else _LONGEST_WAIT_SECONDS
        return max(backoff(failures, 0.5, longest), self.retry_after or 0)


class Sender(Protocol):
    async def send(self, message_id: str, body: bytes) -> Outcome:
        """Make one attempt, in bounded time. A failure is returned, not raised."""


def http_failure(status: int, retry_header: str | None, body: bytes) -> Outcome:
    delay = retry_after(retry_header)
    if delay is None and (found := _DELAY_IN_BODY.search(body)):
        delay = retry_after(found[1].decode())
    hint = ": redirects are not followed, so give the final URL" if 300 <= status < 400 else ""
    return Outcome(f"HTTP {status}{hint}", status, delay)
