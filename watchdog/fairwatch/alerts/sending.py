"""What every way of sending has in common, and the webhook, signed as Standard Webhooks says."""

import hmac
import re
import time
from base64 import b64encode
from typing import Any, Literal, Protocol

import aiohttp
from msgspec import Struct

from fairwatch.rpc.endpoint import USER_AGENT
from fairwatch.rpc.pacing import backoff, retry_after

AttemptResult = Literal["delivered", "throttled", "failed"]

TIMEOUT_SECONDS = 10
MAX_REPLY_BYTES = 4096
TOO_LARGE = 413

# These speak of the message. Any other refusal speaks of the destination.
_UNACCEPTABLE = (400, TOO_LARGE, 414, 422)
_THROTTLED = 429
_TIMED_OUT = 408
_LONGEST_WAIT_SECONDS = 30
# Asking again mends no refusal, and Discord blocks an address that collects too many.
_LONGEST_WAIT_AFTER_REFUSAL_SECONDS = 300
# Where Discord and Telegram put the delay.
_DELAY_IN_BODY = re.compile(rb'"retry_after"\s*:\s*([\d.]+)')

_REASONS: dict[type[Exception], str] = {
    TimeoutError: f"no answer within {TIMEOUT_SECONDS} seconds",
    aiohttp.ClientSSLError: "TLS failed: the certificate is not trusted, or the port is not HTTPS",
    aiohttp.ClientConnectorDNSError: "the host name does not resolve",
    aiohttp.ClientConnectorError: "cannot connect",
    ValueError: "the URL is not valid",
}


class Attempt(Struct, frozen=True):
    failure: str | None = None
    """In our own words. A library's or a server's may quote the URL."""
    http_status: int | None = None
    retry_after: float | None = None
    unacceptable: bool = False
    """The same message would be refused again."""

    @property
    def name(self) -> AttemptResult:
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
    async def send(self, message_id: str, body: bytes) -> Attempt:
        """Make one attempt, in bounded time. A failure is returned, not raised."""


def http_failure(status: int, retry_header: str | None, body: bytes) -> Attempt:
    delay = retry_after(retry_header)
    if delay is None and (found := _DELAY_IN_BODY.search(body)):
        delay = retry_after(found[1].decode())
    hint = ": redirects are not followed, so give the final URL" if 300 <= status < 400 else ""
    return Attempt(f"HTTP {status}{hint}", status, delay, status in _UNACCEPTABLE and not delay)


def http_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"User-Agent": USER_AGENT},
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def signature(key: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    signed = f"{message_id}.{timestamp}.".encode() + body
    return "v1," + b64encode(hmac.digest(key, signed, "sha256")).decode()


class Webhook:
    def __init__(self, session: aiohttp.ClientSession, url: str, key: bytes | None) -> None:
        self._session = session
        self._url = url
        self._key = key

    async def send(self, message_id: str, body: bytes) -> Attempt:
        now = int(time.time())
        headers = {
            "Content-Type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(now),
        }
        if self._key:
            headers["webhook-signature"] = signature(self._key, message_id, now, body)
        # A redirect would turn the POST into a GET, whose success would lose the message.
        return await call(
            self._session, "POST", self._url, data=body, headers=headers, allow_redirects=False
        )


async def call(session: aiohttp.ClientSession, method: str, url: str, **options: Any) -> Attempt:
    try:
        async with session.request(method, url, **options) as response:
            if 200 <= response.status < 300:
                return Attempt()
            body = await response.content.read(MAX_REPLY_BYTES)
            return http_failure(response.status, response.headers.get("Retry-After"), body)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        reasons = (text for kind, text in _REASONS.items() if isinstance(error, kind))
        return Attempt(next(reasons, "the connection broke, or the answer was not HTTP"))
