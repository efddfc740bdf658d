"""A verifier's end of the topic. An offset is committed only after its batch is stored."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from msgspec.structs import asdict
from prometheus_client import Counter, Gauge

from fairwatch.errors import FairwatchError
from fairwatch.service.bus import MAX_BATCH_EVENTS, STAGE, Batch, Handler
from fairwatch.service.identity import known_cluster
from fairwatch.service.kafka import recovery
from fairwatch.service.kafka.cluster import BROKER_ERRORS, TIMEOUT_SECONDS, Cluster, Outages
from fairwatch.service.kafka.messages import (
    MAX_MESSAGE_BYTES,
    BlindSpotMessage,
    EventMessage,
    UnreadableError,
    read_message,
)
from fairwatch.service.kafka.recovery import DeadLetter
from fairwatch.service.runtime import Runtime
from fairwatch.store.database import Session
from fairwatch.store.progress import Place

log = structlog.get_logger()

_PROBE_SECONDS = 2
_POLL_MILLISECONDS = 1000
_MAX_KEY_BYTES = 1000


class Record(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None


@dataclass
class Sorting:
    program: str
    cluster: str | None
    batch: Batch
    dead: list[tuple[DeadLetter, Record]] = field(default_factory=list)
    replayed: dict[Place, list[int]] = field(default_factory=dict)
    """The offsets of readable messages that this database has been through before."""
    foreign: int = 0
    """Messages about another program, or about this one on another Solana cluster."""

    def add(self, place: Place, records: Sequence[Record], stored: int) -> None:
        """`stored` is the partition's first offset that the database has not been through."""
        batch = self.batch
        for record in records:
            try:
                message = read_message(record.value)
            except UnreadableError as error:
                if record.offset >= stored:
                    self.dead.append((DeadLetter(*place, record.offset, str(error)), record))
                continue
            if record.offset < stored:
                self.replayed.setdefault(place, []).append(record.offset)
            if message.program != self.program or (
                message.cluster != self.cluster and message.cluster and self.cluster
            ):
                self.foreign += 1
            elif isinstance(message, EventMessage):
                batch.events.append(message.event())
            elif isinstance(message, BlindSpotMessage):
                batch.blind_spots.append(message.spot())
            elif (message.epoch, message.partitions) == (batch.epoch, batch.partitions):
                batch.watermarks[place[1]] = max(message.slot, batch.watermarks.get(place[1], 0))
        batch.offsets[place] = records[-1].offset + 1


def losses(
    polled: Mapping[Place, Sequence[Record]], stored: Mapping[int, int], ends: Mapping[Place, int]
) -> dict[Place, int]:
    """Find partitions that skip offsets, or have shrunk. Return where each goes on."""
    lost = {}
    for place, records in polled.items():
        owed = stored.get(place[1], 0)
        new = sum(record.offset >= owed for record in records)
        if ends[place] < owed:
            lost[place] = records[0].offset
        elif new and records[-1].offset + 1 - owed != new:
            lost[place] = records[-new].offset
    return lost


class _Share(ConsumerRebalanceListener):  # type: ignore[misc]
    """This member's partitions. It holds up no rebalance, so a stuck verifier stops no other."""

    def __init__(self, client: AIOKafkaConsumer, partitions: int) -> None:
        self.client = client
        self.partitions = partitions
        self.changed = False
        self.joined = False
        self.stored: dict[int, int] = {}
        """By partition: the first offset that the database has not been through."""
        self.reached: dict[TopicPartition, int] = {}
        """The offset after the last batch stored from here. In a replay, it is below `stored`."""

    def on_partitions_revoked(self, _revoked: Collection[TopicPartition]) -> None:
        self.changed, self.reached = True, {}

    def on_partitions_assigned(self, _assigned: Collection[TopicPartition]) -> None:
        self.changed = self.joined = True


class KafkaConsumer:
    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self._cluster = cluster
        self._runtime = runtime
        self._outages = Outages(cluster, runtime.health, STAGE)
        self._busy = asyncio.Lock()
        self._warned_of_foreign = False

    async def consume(self, handle: Handler) -> None:
        self._register_metrics()
        while True:
            try:
                await self._take_part(handle)
            except* (*BROKER_ERRORS, FairwatchError) as failures:
                failure = failures.exceptions[0]
            await self._outages.wait_after(failure)

    async def drain(self) -> None:
        """The lock is never given back. What is not in hand is safe in the topic."""
        await self._busy.acquire()

    def _register_metrics(self) -> None:
        """Not before `consume`, so that a process that is no verifier reports no lag of 0."""
        gauge = partial(Gauge, namespace="fairwatch_kafka", registry=self._runtime.registry)
        counter = partial(Counter, namespace="fairwatch_kafka", registry=self._runtime.registry)
        self._lag = gauge(
            "consumer_lag", "Messages in this verifier's partitions that it has not stored yet."
        )
        self._assigned = gauge("assigned_partitions", "Partitions that this verifier reads.")
        self._dead_letters = counter(
            "dead_letters", "Unreadable messages that this verifier put in the dead-letter topic."
        )
        self._foreign = counter(
            "foreign_messages", "Messages passed over as about another program or Solana cluster."
        )

    async def _take_part(self, handle: Handler) -> None:
        cluster = self._cluster
        topic = await recovery.claim_topic(self._runtime, STAGE, cluster.prepare)
        async with cluster.consumer(in_group=True) as client, asyncio.TaskGroup() as tasks:
            share = _Share(client, topic.partitions)
            client.subscribe([cluster.topic], listener=share)
            tasks.create_task(self._probe(share))
            tasks.create_task(self._pump(share, handle))

    async def _probe(self, share: _Share) -> None:
        """Measure the lag, also while the database is down. A poll never tells of an outage."""
        client, topic = share.client, self._cluster.topic
        places = [TopicPartition(topic, number) for number in range(share.partitions)]
        while True:
            async with self._outages.awaiting_answer():
                ends = await client.end_offsets(places)
            if len(client.partitions_for_topic(topic) or places) != share.partitions:
                raise errors.StaleMetadata("the number of partitions changed")
            self._lag.set(sum(max(0, ends[place] - at) for place, at in share.reached.items()))
            self._assigned.set(len(share.reached))
            await asyncio.sleep(_PROBE_SECONDS)

    async def _pump(self, share: _Share, handle: Handler) -> None:
        while True:
            if share.changed:
                await self._resume(share)
            polled = await share.client.getmany(
                timeout_ms=_POLL_MILLISECONDS, max_records=MAX_BATCH_EVENTS
            )
            # After a rebalance these came from the group's offsets, which may be too far on.
            if share.changed or not share.joined:
                continue
            ends = {place: share.client.highwater(place) for place in polled}
            async with self._busy:
                await (self._store(share, polled, ends, handle) if polled else handle(Batch()))
            self._outages.working()

    async def _resume(self, share: _Share) -> None:
        """Go on from the database's offsets or the group's, whichever are earlier.

        So a new or restored database gets all that it lacks, and resetting the group replays.
        """
        client, topic = share.client, self._cluster.topic
        share.changed = False
        places = sorted(client.assignment())
        async with asyncio.timeout(TIMEOUT_SECONDS):
            committed = {place: await client.committed(place) or 0 for place in places}
        stored = await self._runtime.read(STAGE, lambda session: session.coverage.offsets.of(topic))
        if share.changed or not share.joined:
            return
        share.stored = stored
        share.reached = {place: min(committed[place], stored.get(place[1], 0)) for place in places}
        for place, offset in share.reached.items():
            client.seek(place, offset)
        log.info("verifying", topic=topic, partitions=[place.partition for place in places])

    async def _store(
        self,
        share: _Share,
        polled: dict[Place, list[Record]],
        ends: dict[Place, int],
        handle: Handler,
    ) -> None:
        runtime = self._runtime
        if lost := losses(polled, share.stored, ends):
            await runtime.write(STAGE, partial(recovery.make_up_for_loss, resumed_at=lost))
            share.stored |= {partition: offset for (_, partition), offset in lost.items()}
        solana_cluster, epoch = await runtime.read(STAGE, _cluster_and_epoch)
        batch = Batch(partitions=share.partitions, epoch=epoch)
        sorting = Sorting(runtime.casino.program, solana_cluster, batch)
        for place, records in polled.items():
            sorting.add(place, records, share.stored.get(place[1], 0))
        await self._set_aside(sorting)
        await handle(batch)
        if sorting.replayed:
            await runtime.write(STAGE, partial(_withdraw_dead_letters, sorting))
        for place, offset in batch.offsets.items():
            share.stored[place[1]] = max(offset, share.stored.get(place[1], 0))
        share.reached |= {each: at for each, at in batch.offsets.items() if each in share.reached}
        # Around a rebalance this fails, and the next owner stores the batch again.
        with suppress(errors.CommitFailedError, errors.IllegalStateError):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await share.client.commit(batch.offsets)

    async def _set_aside(self, sorting: Sorting) -> None:
        self._foreign.inc(sorting.foreign)
        if sorting.foreign and not self._warned_of_foreign:
            self._warned_of_foreign = True
            log.warning(
                "the topic also carries another program or cluster; give each its own broker.topic"
            )
        if not sorting.dead:
            return
        topic = self._cluster.dead_letter_topic
        async with self._cluster.producer() as producer, self._outages.awaiting_answer():
            acknowledged = [
                await producer.send(
                    topic,
                    (record.value or b"")[:MAX_MESSAGE_BYTES],
                    record.key and record.key[:_MAX_KEY_BYTES],
                    headers=_headers(letter),
                )
                for letter, record in sorting.dead
            ]
            await asyncio.gather(*acknowledged)
        letters = [letter for letter, _record in sorting.dead]
        await self._runtime.write(STAGE, partial(recovery.report_dead_letters, letters=letters))
        self._dead_letters.inc(len(letters))


def _cluster_and_epoch(session: Session) -> tuple[str | None, str | None]:
    return known_cluster(session), session.coverage.epoch()


def _withdraw_dead_letters(sorting: Sorting, session: Session) -> None:
    for place, offsets in sorting.replayed.items():
        recovery.withdraw_dead_letters(session, place, offsets)


def _headers(letter: DeadLetter) -> list[tuple[str, bytes]]:
    return [(f"fairwatch.{name}", str(value).encode()) for name, value in asdict(letter).items()]
