"""The JSON webhook, signed as Standard Webhooks describes, and the heartbeat's plain call."""

import hmac
import time
from base64 import b64encode
from typing import Any

import aiohttp

from fairwatch import __version__
from fairwatch.alerts.sending import MAX_REPLY_BYTES, TIMEOUT_SECONDS, Outcome, http_failure

_REASONS: dict[type[Exception], str] = {
    TimeoutError: f"no answer within {TIMEOUT_SECONDS} seconds",
    aiohttp.ClientSSLError: "TLS failed: the certificate is not trusted, or the port is not HTTPS",
    aiohttp.ClientConnectorDNSError: "the host name does not resolve",
    aiohttp.ClientConnectorError: "cannot connect",
    ValueError: "the URL is not valid",
}


def http_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"User-Agent": f"fairwatch/{__version__}"},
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

    async def send(self, message_id: str, body: bytes) -> Outcome:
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


async def call(session: aiohttp.ClientSession, method: str, url: str, **options: Any) -> Outcome:
    try:
        async with session.request(method, url, **options) as response:
            if 200 <= response.status < 300:
                return Outcome()
            body = await response.content.read(MAX_REPLY_BYTES)
            return http_failure(response.status, response.headers.get("Retry-After"), body)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        reasons = (text for kind, text in _REASONS.items() if isinstance(error, kind))
        return Outcome(next(reasons, "the connection broke, or the answer was not HTTP"))
