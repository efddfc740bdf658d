"""What the subscriber's tasks share: the node, the notifications heard, and the bus."""

import math
import time
from typing import Literal, get_args

import structlog
from prometheus_client import Counter

from fairwatch.chain.events import Reading
from fairwatch.chain.reader import TEXT_EVENTS_HINT
from fairwatch.clock import steady_time
from fairwatch.rpc import Rpc
from fairwatch.rpc.bulk import BulkHistory
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.pacing import backoff
from fairwatch.rpc.stream import Heard
from fairwatch.service.bus import Publisher
from fairwatch.service.runtime import Doorbell, Runtime
from fairwatch.service.subscriber.stakes import Stakes
from fairwatch.service.subscriber.suspects import Suspects
from fairwatch.store.database import Session
from fairwatch.store.queues import Retry

log = structlog.get_logger()

STAGE = "subscriber"
Source = Literal["stream", "fetch", "failed"]

FAILURES_BEFORE_GAP = 5
_RECENTLY_SECONDS = 10
_REMARK_SECONDS = 5


class Feed:
    def __init__(self, runtime: Runtime, rpc: Rpc, publisher: Publisher) -> None:
        self.runtime = runtime
        self.rpc = rpc
        self.publisher = publisher
        self.suspects = Suspects(runtime.casino)
        self.heard = Heard(runtime.casino.reader, self.suspects.hear)
        self.stakes = Stakes(runtime.casino, rpc)
        self.bulk = BulkHistory(rpc, runtime.casino.reader)
        self.notified = Doorbell()
        self.to_list = Doorbell()
        self.to_fetch = Doorbell()
        self.live_from_slot: int | None = None
        """Fetches from this slot on go ahead of the backfill's."""
        self.failed_at = -math.inf
        """When a listing or a fetch last had to be put off."""
        self._hinted = False
        self._marked: tuple[int | None, float] = None, 0
        self._transactions = Counter(
            "fairwatch_subscriber_transactions",
            "Listed transactions that this process has handled: from the stream, fetched, or "
            "passed over as failed.",
            ["source"],
            registry=runtime.registry,
        )
        for source in get_args(Source):
            self._transactions.labels(source)

    def count(self, source: Source, transactions: int) -> None:
        self._transactions.labels(source).inc(transactions)

    def backlog_changed(self) -> None:
        self.to_list.ring()
        self.to_fetch.ring()

    async def publish(self, readings: list[Reading]) -> None:
        await self.publisher.publish(
            [event for reading in readings for event in reading.for_engine()],
            [spot for reading in readings for spot in self.runtime.casino.blind_spots(reading)],
        )

    async def mark_progress(self) -> None:
        if self.runtime.casino.reader.saw_text_event and not self._hinted:
            self._hinted = True
            log.warning(TEXT_EVENTS_HINT)
        slot = await self.runtime.read(STAGE, _published_slot)
        # Repeated now and then, for a partition or a database that is new.
        last_slot, last_at = self._marked
        if slot is not None and (slot != last_slot or time.monotonic() - last_at > _REMARK_SECONDS):
            self._marked = slot, time.monotonic()
            await self.publisher.mark(slot)

    def after_failure(self, retry: Retry, error: RpcError, longest_wait: float) -> Retry:
        """While no node answers at all, the audit falls behind; that makes no gap."""
        self.failed_at = time.monotonic()
        unanswered = time.monotonic() - self.rpc.answered_at > _RECENTLY_SECONDS
        all_down = error.outage and (unanswered or self.rpc.refusals)
        failures = retry.failures + (not all_down)
        gap_since = retry.gap_since or (steady_time() if failures >= FAILURES_BEFORE_GAP else None)
        wait = backoff(max(failures, 1), longest=longest_wait)
        if gap_since:
            # A fresh gap is tried often, since most heal at once; an old one seldom.
            wait = min(wait, max(2, (steady_time() - gap_since) / 4))
        return Retry(failures, steady_time() + wait, gap_since)


def _published_slot(session: Session) -> int | None:
    # In this order: work only moves from the checkpoint to spans, to pending, to the bus.
    checkpoint = session.coverage.checkpoint()
    unfinished = session.backlog.first_unfinished_slot()
    if checkpoint is None:
        return None
    listed = checkpoint.listed_slot
    return max(0, listed if unfinished is None else min(listed, unfinished - 1))
