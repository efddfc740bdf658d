"""The node's stream. It makes the audit fast and cheap, but is never taken as the truth."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import msgspec
import structlog
from msgspec import Raw, Struct
from msgspec.structs import replace
from websockets import InvalidStatus, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from fairwatch.chain.events import Event, Reading
from fairwatch.chain.keys import PHANTOM_SIGNATURE
from fairwatch.chain.logs import scan_logs
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import Notification, NotificationParams, Slot, Transaction
from fairwatch.rpc import Rpc
from fairwatch.rpc.bulk import is_whole
from fairwatch.rpc.endpoint import (
    QUOTA_SPENT,
    REQUEST_SECONDS,
    USER_AGENT,
    describe_failure,
    tells_of_spent_quota,
)
from fairwatch.rpc.listing import Listed
from fairwatch.rpc.pacing import backoff, retry_after
from fairwatch.rpc.transactions import WHOLE

log = structlog.get_logger()

MAX_HEARD = 50_000
MAX_FRAME_BYTES = 4 * 2**20
# Well past the time from confirmed to finalized. What is not listed by then was a phantom.
_FORGET_SECONDS = 120
# A connection that lasted this long was a good one, so the backoff starts again.
_STABLE_SECONDS = 5
_SILENCE_SECONDS = 5


class _Frame(Struct, gc=False):
    params: Raw = Raw()
    result: Any = None
    error: Any = None


class _Block(Struct, rename="camel"):
    transactions: list[dict[str, Raw]]
    block_time: Any = None


class _Whole(Struct, rename="camel"):
    """What `transactionSubscribe` notifies, or `blockSubscribe` as its `value`."""

    slot: Slot = 0
    transaction: dict[str, Raw] | None = None
    transaction_index: Any = None
    block: _Block | None = None
    value: "_Whole | None" = None

    def transactions(self) -> Iterator[Transaction]:
        """A block holds only ours, so a place in it is no `transactionIndex`."""
        whole = self.value or self
        block = whole.block or _Block([whole.transaction or {}])
        place = {"slot": whole.slot, "blockTime": block.block_time}
        for each in block.transactions:
            fields = {"transactionIndex": whole.transaction_index, **each, **place}
            with suppress(ValueError):
                yield _decode_transaction(msgspec.json.encode(fields))


class _WholeParams(Struct):
    result: _Whole


_decode_frame = msgspec.json.Decoder(_Frame).decode
_decode_logs = msgspec.json.Decoder(NotificationParams).decode
_decode_whole = msgspec.json.Decoder(_WholeParams).decode
_decode_transaction = msgspec.json.Decoder(Transaction).decode


class Hint(Struct, gc=False):
    payloads: tuple[bytes, ...] | None
    """None if the logs are not enough, or two notifications disagreed."""
    only_mentions: bool
    """The log is cut short, and shows no call of the program. Anyone can send such a one."""
    heard_at: float
    positions: tuple[int, ...] | None = None
    """Of the payloads, where inputs are among them."""
    whole: Reading | None = None
    """Of the whole transaction, if that was heard."""
    disputed: bool = False

    def whole_reading(self, listed: Listed) -> Reading | None:
        """Its place and time are the list's, where that gives them."""
        if (whole := self.whole) is None or not listed.agrees_with(listed.slot, bool(whole.failed)):
            return None
        given = {"index": listed.transaction_index, "time": listed.block_time}
        place = {name: value for name, value in given.items() if value is not None}
        lone = whole.lone_record and replace(whole.lone_record, **place)
        return replace(whole, events=[replace(e, **place) for e in whole.events], lone_record=lone)

    def events(self, listed: Listed) -> list[Event]:
        events = listed.events(self.payloads or ())
        if self.positions:
            return [replace(e, position=at) for e, at in zip(events, self.positions, strict=True)]
        return events


class Heard:
    """Notifications waiting to be listed. Forgetting one costs a fetch, and nothing else."""

    def __init__(
        self, reader: Reader, preview: Callable[[str, int, Hint], None] | None = None
    ) -> None:
        self._reader = reader
        self._preview = preview
        # A busy leader also notifies the attempts that it gave up, under an earlier slot.
        self._hints: OrderedDict[tuple[str, int], Hint] = OrderedDict()
        self._taken: OrderedDict[str, None] = OrderedDict()

    def add_whole(self, transaction: Transaction) -> None:
        with suppress(ValueError, RecursionError):
            reading = self._reader.transaction(transaction)
            self.add(
                transaction.notification(), reading if is_whole(transaction, reading) else None
            )

    def add(self, notification: Notification, whole: Reading | None = None) -> None:
        value = notification.value
        hint = Hint(None, False, time.monotonic(), whole=whole)
        if value.err is None and value.logs:
            self._read(notification, value.logs, hint)
        earlier = self._hints.setdefault((value.signature, notification.context.slot), hint)
        if (earlier.payloads, earlier.only_mentions) != (hint.payloads, hint.only_mentions):
            earlier.payloads, earlier.only_mentions, earlier.whole = None, False, None
            earlier.disputed = True
        elif whole and earlier is not hint:
            versions = {
                tuple(e.payload for e in r.for_engine()) for r in (earlier.whole or whole, whole)
            }
            earlier.disputed |= len(versions) > 1
            earlier.whole = None if earlier.disputed else whole
        if self._preview and earlier is hint and value.signature not in self._taken:
            self._preview(value.signature, notification.context.slot, hint)
        if len(self._hints) > MAX_HEARD:
            self._hints.popitem(last=False)

    def _read(self, notification: Notification, logs: list[str], hint: Hint) -> None:
        reader = self._reader
        scan = scan_logs(logs, reader.program)
        hidden = (scan.self_calls and reader.events) or any(map(reader.is_known, scan.from_callees))
        if not scan.complete:
            call = tuple(f"Program {program} invoke" for program in reader.programs)
            hint.only_mentions = not any(line.startswith(call) for line in logs)
        elif scan.payloads and not hidden and reader.is_plain(logs):
            hint.payloads = scan.payloads
        elif not hidden:
            reading = reader.notification(notification)
            if not (reading.blind_spot or reading.incomplete):
                hint.payloads = tuple(event.payload for event in reading.events)
                hint.positions = tuple(event.position for event in reading.events)
        if hint.payloads and not all(map(reader.is_known, hint.payloads)):
            events = hint.events(Listed(notification.value.signature, notification.context.slot))
            # Only the transaction shows who answers for an event that no game reads.
            if any(not reader.is_known(e.payload) and reader.may_hide_play(e) for e in events):
                hint.payloads = None

    def take(self, listed: Listed) -> Hint | None:
        """Also note that it was listed, so that a notification which comes late costs nothing."""
        self._taken[listed.signature] = None
        if len(self._taken) > MAX_HEARD:
            self._taken.popitem(last=False)
        return self._hints.pop((listed.signature, listed.slot), None)

    def unlisted(self, up_to_slot: int, most: int) -> list[Listed]:
        """Notifications with events, in slots that are done without them."""
        passed = (
            Listed(signature, slot)
            for (signature, slot), hint in self._hints.items()
            if hint.payloads and slot <= up_to_slot and signature not in self._taken
        )
        return [*islice(passed, most)]

    def expects_listing(self, after_slot: int) -> bool:
        """Whether the newest notification is of a slot that is yet to be listed."""
        expired = time.monotonic() - _FORGET_SECONDS
        while self._hints and next(iter(self._hints.values())).heard_at < expired:
            self._hints.popitem(last=False)
        return bool(self._hints) and next(reversed(self._hints))[1] > after_slot


class _Unredirected(connect):
    """A redirect would carry the token to another host."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


class LogStream:
    """One subscription, kept up for ever: the best that the node grants."""

    def __init__(self, number: int, url: str, address: str, rpc: Rpc, *, whole: bool) -> None:
        self.heard_slot: int | None = None
        """It owes us every transaction after this slot. None until that is known."""
        self._number = number
        self._url = url
        self._rpc = rpc
        # Of the three commitments, only `confirmed` never skips a slot.
        options = {"commitment": "confirmed"}
        full = {**options, **WHOLE, "showRewards": False}
        self._subscriptions = [
            ("transactionSubscribe", [{"accountInclude": [address], "vote": False}, full]),
            ("blockSubscribe", [{"mentionsAccountOrProgram": address}, full]),
            ("logsSubscribe", [{"mentions": [address]}, options]),
        ][0 if whole else -1 :]
        self._first = 0
        """Where the next connection begins: past a method that hung up on us or stayed silent."""
        self._next = 0
        self._socket: ClientConnection | None = None
        self._owed: tuple[int, float] | None = None

    @property
    def connected(self) -> bool:
        return self._socket is not None

    @property
    def in_doubt(self) -> bool:
        return self._owed is not None

    async def run(self, heard: Heard, wake: Callable[[], None]) -> None:
        failures = 0
        while True:
            began, wait = time.monotonic(), None
            try:
                reason = await self._listen(heard, wake)
            except InvalidStatus as error:
                spent = tells_of_spent_quota(error.response.body.decode(errors="replace"))
                reason = QUOTA_SPENT if spent else f"HTTP {error.response.status_code}"
                wait = retry_after(next(iter(error.response.headers.get_all("Retry-After")), None))
            except (WebSocketException, OSError, ValueError, RecursionError) as error:
                reason = describe_failure(error)
            finally:
                self._socket = self.heard_slot = self._owed = None
            failures = 1 if time.monotonic() - began > _STABLE_SECONDS else failures + 1
            log.warning("log stream down; listing goes on", stream=self._number, reason=reason)
            wake()
            await asyncio.sleep(wait or backoff(failures))

    async def drop_if_silent(self, listed_slot: int) -> None:
        """A socket can answer pings and deliver nothing. Only the signature list shows that.

        `listed_slot` is that of the newest successful transaction in the list.
        """
        if self._socket is None or self.heard_slot is None:
            return
        if self._owed and self._owed[0] > self.heard_slot:
            if time.monotonic() - self._owed[1] > _SILENCE_SECONDS:
                log.warning("log stream is silent while transactions land", stream=self._number)
                self._first = self._next
                await self._socket.close()
        else:
            self._owed = (listed_slot, time.monotonic()) if listed_slot > self.heard_slot else None

    async def _listen(self, heard: Heard, wake: Callable[[], None]) -> str:
        headers = self._rpc.access.headers_for(self._url)
        async with (_Unredirected if headers else connect)(
            self._url,
            additional_headers=headers,
            proxy=self._rpc.access.proxy,
            compression=None,
            user_agent_header=USER_AGENT,
            open_timeout=REQUEST_SECONDS,
            close_timeout=1,
            max_size=MAX_FRAME_BYTES,
        ) as socket:
            if (method := await self._subscribe(socket)) is None:
                return "the node refused the subscription"
            log.info("subscribed", stream=self._number, method=method)
            self._socket = socket
            wake()
            async for message in socket:
                self._rpc.budget.spend_on_stream(len(message))
                # What cannot be read will be listed, and then fetched.
                with suppress(ValueError, RecursionError):
                    frame = _decode_frame(message)
                    if frame.error is not None:
                        self._first = self._next
                        return "the node refused the subscription"
                    self._hear(frame.params, heard, logs=method == "logsSubscribe")
                    wake()
        return "the connection closed"

    async def _subscribe(self, socket: ClientConnection) -> str | None:
        for number, (method, params) in [*enumerate(self._subscriptions)][self._first :]:
            self._first = self._next = (number + 1) % len(self._subscriptions)
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            await socket.send(msgspec.json.encode(request), text=True)
            async with asyncio.timeout(REQUEST_SECONDS):
                reply = _Frame()
                while reply.result is None and reply.error is None and not reply.params:
                    reply = _decode_frame(await socket.recv())
            if reply.error is None:
                self._first = 0
                return method
        return None

    def _hear(self, params: Raw, heard: Heard, *, logs: bool) -> None:
        if not logs:
            for transaction in _decode_whole(params).result.transactions():
                self.heard_slot = max(self.heard_slot or 0, transaction.slot)
                heard.add_whole(transaction)
        elif (notification := _decode_logs(params).result).value.signature != PHANTOM_SIGNATURE:
            self.heard_slot = max(self.heard_slot or 0, notification.context.slot)
            heard.add(notification)


def stream_url(rpc_url: str) -> str:
    """Providers serve both protocols at one URL. A validator of one's own uses the next port."""
    parts = urlsplit(rpc_url)
    netloc = parts.netloc[: -len("8899")] + "8900" if parts.port == 8899 else parts.netloc
    return parts._replace(scheme="wss" if parts.scheme == "https" else "ws", netloc=netloc).geturl()
