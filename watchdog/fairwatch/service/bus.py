"""The bus from subscribers to verifiers, each of which stores a batch in one transaction.

Delivery is at least once, and a full bus makes the sender wait.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol

from msgspec import Struct
from prometheus_client import Counter

from fairwatch.chain.events import BlindSpot, Event
from fairwatch.engine.casino import Casino
from fairwatch.engine.core import Engine
from fairwatch.service.runtime import Runtime
from fairwatch.store.database import Session
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.lookups import save_payees

MAX_BATCH_EVENTS = 4000
IDLE_SECONDS = 5
STAGE = "verifier"


class Batch(Struct):
    """What a verifier stores in one transaction."""

    events: list[Event] = []
    blind_spots: list[BlindSpot] = []
    watermarks: dict[int, int] = {}
    """By partition: with this batch, all its messages up to this slot have been delivered."""
    partitions: int = 1
    epoch: str | None = None
    """What the watermarks were marked in, on a bus that keeps old marks."""
    offsets: dict[tuple[str, int], int] = {}
    """By topic and partition, on Kafka: the offset that follows this batch."""


Handler = Callable[[Batch], Awaitable[None]]


class Publisher(Protocol):
    async def publish(self, events: Sequence[Event], blind_spots: Sequence[BlindSpot]) -> None:
        """Return only once a crash can no longer lose them."""

    async def mark(self, slot: int) -> None:
        """Tell the verifiers that everything up to this slot has been published."""


class Consumer(Protocol):
    async def consume(self, handle: Handler) -> None:
        """Deliver batches for ever; an empty one when idle. One is done when `handle` returns."""

    async def drain(self) -> None:
        """Return once nothing that was taken on is left unfinished."""


class LocalBus:
    """Both ends in one process. Nothing is durable here, so a sender waits for the verifier."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[tuple[Batch, asyncio.Event]] = asyncio.Queue(maxsize=4)

    async def publish(self, events: Sequence[Event], blind_spots: Sequence[BlindSpot]) -> None:
        for start in range(0, len(events), MAX_BATCH_EVENTS):
            await self._send(Batch([*events[start : start + MAX_BATCH_EVENTS]]))
        if blind_spots:
            await self._send(Batch(blind_spots=[*blind_spots]))

    async def mark(self, slot: int) -> None:
        await self._send(Batch(watermarks={0: slot}))

    async def consume(self, handle: Handler) -> None:
        while True:
            try:
                async with asyncio.timeout(IDLE_SECONDS):
                    batch, stored = await self._queue.get()
            except TimeoutError:
                await handle(Batch())
                continue
            await handle(batch)
            stored.set()
            self._queue.task_done()

    async def drain(self) -> None:
        await self._queue.join()

    async def _send(self, batch: Batch) -> None:
        stored = asyncio.Event()
        await self._queue.put((batch, stored))
        await stored.wait()


async def run_verifier(runtime: Runtime, consumer: Consumer) -> None:
    runtime.health.expect(STAGE)
    handled = Counter(
        "fairwatch_verifier_events",
        "Events that this process has verified, repeats included.",
        registry=runtime.registry,
    )

    async def handle(batch: Batch) -> None:
        if batch.events or batch.blind_spots or batch.watermarks or batch.offsets:
            await runtime.write(STAGE, partial(store_batch, casino=runtime.casino, batch=batch))
            handled.inc(len(batch.events))
            runtime.rounds_changed.ring()
        runtime.health.beat(STAGE)

    await consumer.consume(handle)


def store_batch(session: Session, casino: Casino, batch: Batch) -> None:
    engine = Engine(casino, SqlStorage(session))
    if batch.events:
        if casino.gatherers:
            # Two writers must not store a round and its aside, each without seeing the other's.
            session.lock("asides")
        engine.clear_up(batch.events)
    # Before the events, so that no round is accused of what one of these explains.
    engine.notice(batch.blind_spots)
    if batch.events:
        engine.add(batch.events)
        save_payees(session.connection, casino.payments.payees(batch.events))
    if batch.watermarks:
        session.coverage.advance(batch.watermarks, batch.partitions, batch.epoch)
    session.coverage.offsets.advance(batch.offsets)
