"""The subscriber's end of the topic. A call returns once the brokers have acknowledged it all."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from aiokafka import AIOKafkaProducer
from aiokafka.errors import StaleMetadata

from fairwatch.chain.events import BlindSpot, Event
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import RoundKey
from fairwatch.service.identity import known_cluster
from fairwatch.service.kafka.cluster import BROKER_ERRORS, Cluster, Outages
from fairwatch.service.kafka.messages import Writer
from fairwatch.service.kafka.recovery import claim_topic
from fairwatch.service.runtime import Runtime
from fairwatch.service.subscriber.feed import STAGE
from fairwatch.store.database import Session, lane_of
from fairwatch.store.sql import chunks

# Few enough to be acknowledged within the time-out over a slow link.
_MESSAGES_AT_ONCE = 1000

_Record = tuple[int, bytes | None, bytes]
"""A partition, a key and a value."""


@dataclass
class _Link:
    producer: AIOKafkaProducer
    writer: Writer
    partitions: int

    def events(self, events: Iterable[Event]) -> list[_Record]:
        return [self._placed(*self.writer.event(event)) for event in events]

    def blind_spots(self, spots: Iterable[BlindSpot]) -> list[_Record]:
        return [self._placed(*self.writer.blind_spot(spot)) for spot in spots]

    def marks(self, slot: int, epoch: str) -> list[_Record]:
        value = self.writer.mark(slot, self.partitions, epoch)
        return [(partition, None, value) for partition in range(self.partitions)]

    def _placed(self, key: RoundKey, value: bytes) -> _Record:
        # By lane and not by Kafka's own hash, so that no two verifiers want one lane's lock.
        return lane_of(key) % self.partitions, (key.player or key.game).encode(), value


class KafkaPublisher:
    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self._cluster = cluster
        self._runtime = runtime
        self._outages = Outages(cluster, runtime.health, STAGE)
        self._turn = asyncio.Lock()
        self._open = AsyncExitStack()
        self._link: _Link | None = None
        self._epoch: str | None = None

    async def publish(self, events: Sequence[Event], blind_spots: Sequence[BlindSpot]) -> None:
        for some_events in chunks(events, _MESSAGES_AT_ONCE):
            await self._deliver(partial(_Link.events, events=some_events))
        for some_spots in chunks(blind_spots, _MESSAGES_AT_ONCE):
            await self._deliver(partial(_Link.blind_spots, spots=some_spots))

    async def mark(self, slot: int) -> None:
        # The slot was worked out before this call. If an epoch began meanwhile, it may be untrue,
        # so it is marked in the one that was known before.
        epoch = self._epoch
        await self._deliver(lambda link: link.marks(slot, epoch or self._epoch or ""))
        self._epoch = await self._runtime.read(STAGE, _epoch)

    async def aclose(self) -> None:
        self._link = None
        await self._open.aclose()

    async def _deliver(self, compose: Callable[[_Link], list[_Record]]) -> None:
        async with self._turn:
            while True:
                try:
                    link = self._link or await self._connect()
                    async with self._outages.awaiting_answer():
                        await self._send(link, compose(link))
                    break
                except (*BROKER_ERRORS, FairwatchError) as error:
                    await self.aclose()
                    await self._outages.wait_after(error)
            self._outages.working()

    async def _connect(self) -> _Link:
        runtime = self._runtime
        topic = await claim_topic(runtime, STAGE, self._cluster.prepare)
        self._epoch = self._epoch or await runtime.read(STAGE, _epoch)
        writer = Writer(runtime.casino, await runtime.read(STAGE, known_cluster))
        producer = await self._open.enter_async_context(self._cluster.producer())
        self._link = _Link(producer, writer, topic.partitions)
        return self._link

    async def _send(self, link: _Link, records: list[_Record]) -> None:
        producer, topic = link.producer, self._cluster.topic
        if len(await producer.partitions_for(topic) or ()) != link.partitions:
            raise StaleMetadata("the number of partitions changed")
        acknowledged = [
            await producer.send(topic, value, key, partition) for partition, key, value in records
        ]
        await asyncio.gather(*acknowledged)


def _epoch(session: Session) -> str | None:
    return session.coverage.epoch()
