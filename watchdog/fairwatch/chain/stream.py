"""The log stream. It makes the audit fast and cheap, but is never taken as the truth."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from urllib.parse import urlsplit

import aiohttp
import msgspec
import structlog
from msgspec import Raw, Struct

from fairwatch.chain.keys import PHANTOM_SIGNATURE
from fairwatch.chain.listing import Listed
from fairwatch.chain.logs import scan_logs
from fairwatch.chain.pacing import backoff, retry_after
from fairwatch.chain.rpc import REQUEST_SECONDS, describe_failure
from fairwatch.chain.transaction import Notification, NotificationParams

log = structlog.get_logger()

MAX_HEARD = 50_000
MAX_FRAME_BYTES = 4 * 2**20
# Well past the time from confirmed to finalized. What is not listed by then was a phantom.
_FORGET_SECONDS = 120
_PING_SECONDS = 20
# A connection that lasted this long was a good one, so the backoff starts again.
_STABLE_SECONDS = 5


class _Frame(Struct, gc=False):
    params: NotificationParams | None = None
    error: Raw = Raw()


_decode_frame = msgspec.json.Decoder(_Frame).decode


class _Hint(Struct, gc=False):
    slot: int
    payloads: tuple[bytes, ...] | None
    """None if the logs are not enough, or two notifications disagreed."""
    heard_at: float


class Heard:
    """Notifications waiting to be listed. Forgetting one costs a fetch, and nothing else."""

    def __init__(self, program: str) -> None:
        self._program = program
        self._hints: OrderedDict[str, _Hint] = OrderedDict()

    def add(self, notification: Notification) -> None:
        value, slot = notification.value, notification.context.slot
        if value.signature == PHANTOM_SIGNATURE:
            return
        payloads = None
        if value.err is None and value.logs:
            scan = scan_logs(value.logs, self._program)
            payloads = scan.payloads if scan.complete and not scan.self_calls else None
        if (earlier := self._hints.get(value.signature)) is None:
            self._hints[value.signature] = _Hint(slot, payloads, time.monotonic())
            if len(self._hints) > MAX_HEARD:
                self._hints.popitem(last=False)
        elif (earlier.slot, earlier.payloads) != (slot, payloads):
            earlier.payloads = None

    def __contains__(self, signature: str) -> bool:
        return signature in self._hints

    def take(self, listed: Listed) -> tuple[bytes, ...] | None:
        """Return a successful transaction's payloads, or None if it has to be fetched."""
        hint = self._hints.get(listed.signature)
        if hint is None or hint.payloads is None or hint.slot != listed.slot:
            return None
        return self._hints.pop(listed.signature).payloads

    def take_unlisted(self, up_to_slot: int, most: int) -> list[Listed]:
        """Remove and return notifications with events, in slots that are done without them."""
        passed = (
            Listed(signature, hint.slot)
            for signature, hint in self._hints.items()
            if hint.payloads and hint.slot <= up_to_slot
        )
        unlisted = [*islice(passed, most)]
        for each in unlisted:
            del self._hints[each.signature]
        return unlisted

    def expects_listing(self, after_slot: int) -> bool:
        """Whether the newest notification is of a slot that is yet to be listed."""
        expired = time.monotonic() - _FORGET_SECONDS
        while self._hints and next(iter(self._hints.values())).heard_at < expired:
            self._hints.popitem(last=False)
        return bool(self._hints) and next(reversed(self._hints.values())).slot > after_slot


class LogStream:
    """One `logsSubscribe` connection, kept up for ever."""

    def __init__(self, number: int, url: str, program: str) -> None:
        self._number = number
        self._url = url
        self._program = program
        self._socket: aiohttp.ClientWebSocketResponse | None = None
        self._last_frame_at = 0.0

    @property
    def connected(self) -> bool:
        return self._socket is not None

    async def run(
        self,
        session: aiohttp.ClientSession,
        heard: Heard,
        wake: Callable[[], None],
    ) -> None:
        failures = 0
        while True:
            began, wait = time.monotonic(), None
            try:
                reason = await self._listen(session, heard, wake)
            except (aiohttp.ClientError, OSError, ValueError) as error:
                reason = describe_failure(error)
                if isinstance(error, aiohttp.ClientResponseError) and error.headers:
                    wait = retry_after(error.headers.get("Retry-After"))
            finally:
                self._socket = None
            failures = 1 if time.monotonic() - began > _STABLE_SECONDS else failures + 1
            log.warning("log stream down; listing goes on", stream=self._number, reason=reason)
            wake()
            await asyncio.sleep(wait or backoff(failures))

    async def drop_if_silent_since(self, moment: float) -> None:
        """A socket can answer pings and deliver nothing. Only the signature list shows that."""
        if self._socket and self._last_frame_at < moment:
            log.warning("log stream is silent while transactions land", stream=self._number)
            await self._socket.close()

    async def _listen(
        self, session: aiohttp.ClientSession, heard: Heard, wake: Callable[[], None]
    ) -> str:
        async with asyncio.timeout(REQUEST_SECONDS):
            socket = await session.ws_connect(
                self._url,
                heartbeat=_PING_SECONDS,
                max_msg_size=MAX_FRAME_BYTES,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
        async with socket:
            # Of the three commitments, only `confirmed` never skips a slot.
            params = [{"mentions": [self._program]}, {"commitment": "confirmed"}]
            await socket.send_json(
                {"jsonrpc": "2.0", "id": 1, "method": "logsSubscribe", "params": params}
            )
            self._socket, self._last_frame_at = socket, time.monotonic()
            async for message in socket:
                if message.type not in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
                    break
                try:
                    frame = _decode_frame(message.data)
                except (ValueError, RecursionError):
                    continue  # The transaction will be listed, and then fetched.
                if frame.params:
                    self._last_frame_at = time.monotonic()
                    heard.add(frame.params.result)
                elif frame.error and bytes(frame.error) != b"null":
                    return "the node refused the subscription"
                wake()
        return "the connection closed"


def stream_url(rpc_url: str) -> str:
    """Providers serve both protocols at one URL. A validator of one's own uses the next port."""
    parts = urlsplit(rpc_url)
    netloc = parts.netloc[: -len("8899")] + "8900" if parts.port == 8899 else parts.netloc
    return parts._replace(scheme="wss" if parts.scheme == "https" else "ws", netloc=netloc).geturl()
