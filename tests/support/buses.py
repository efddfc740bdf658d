"""A topic of its own for each test, and plain clients to look into it and write to it."""

import asyncio
import json
from contextlib import asynccontextmanager
from uuid import uuid4

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from fairwatch.config import load_casino, load_settings
from fairwatch.roles import serve
from tests.support.data import IDL
from tests.support.running import address_of
from tests.support.service import PATIENCE_SECONDS


class Topic:
    def __init__(self, address, partitions=4):
        self.address = address
        self.name = f"test-{uuid4().hex}"
        self.dead_letters = f"{self.name}.dead"
        self.group = f"{self.name}.verifiers"
        self.partitions = partitions
        self.places = [TopicPartition(self.name, each) for each in range(partitions)]

    def settings(self, **broker):
        """As keywords for `watching`."""
        ours = {"topic": self.name, "partitions": self.partitions, "session_timeout_seconds": 6}
        return {"kafka": [self.address], "broker": ours | broker}

    def variables(self, **broker):
        """The same, for a `Process`."""
        table = self.settings(**broker)["broker"]
        return {"FAIRWATCH_KAFKA": self.address, "FAIRWATCH_BROKER": json.dumps(table)}

    @asynccontextmanager
    async def admin(self):
        client = AIOKafkaAdminClient(bootstrap_servers=self.address)
        try:
            await client.start()
            yield client
        finally:
            await client.close()

    async def write(self, *values, partition=0):
        async with AIOKafkaProducer(bootstrap_servers=self.address) as producer:
            for value in values:
                await producer.send_and_wait(self.name, value, b"key", partition)

    async def read(self, places=None):
        places, records = places or self.places, []
        options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
        async with AIOKafkaConsumer(bootstrap_servers=self.address, **options) as consumer:
            consumer.assign(places)
            for place, end in (await consumer.end_offsets(places)).items():
                while await consumer.position(place) < end:
                    records += (await consumer.getmany(place, timeout_ms=100)).get(place, [])
        return records

    async def read_dead_letters(self):
        return await self.read([TopicPartition(self.dead_letters, 0)])

    async def ends(self):
        async with AIOKafkaConsumer(bootstrap_servers=self.address) as consumer:
            return await consumer.end_offsets(self.places)

    async def committed(self):
        async with self.admin() as admin:
            offsets = await admin.list_consumer_group_offsets(self.group)
        return {
            place: max(0, offsets[place].offset) if place in offsets else 0 for place in self.places
        }

    async def commit(self, offsets):
        """As `kafka-consumer-groups.sh --reset-offsets` does. The group must have no members."""
        options = {"group_id": self.group, "enable_auto_commit": False}
        async with AIOKafkaConsumer(bootstrap_servers=self.address, **options) as consumer:
            consumer.assign(self.places)
            await consumer.commit(offsets)

    async def expire(self):
        """Delete every message, as retention does."""
        ends = await self.ends()
        async with self.admin() as admin:
            await admin.delete_records({place: RecordsToDelete(at) for place, at in ends.items()})

    async def delete(self):
        async with self.admin() as admin:
            await admin.delete_topics([self.name, self.dead_letters])


async def verify_until_refused(db, **overrides):
    settings = load_settings(db=db, idl=IDL, role=["verifier"], **overrides)
    async with asyncio.timeout(PATIENCE_SECONDS):
        await serve(settings, load_casino(settings), asyncio.Event())


@pytest.fixture
def topic():
    created = Topic(address_of("kafka", "FAIRWATCH_TEST_KAFKA"))
    yield created
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(created.delete())


@pytest.fixture(params=["local", "kafka"])
def bus(request):
    """Keywords for `watching`. Tests that take this run once for each bus."""
    return request.getfixturevalue("topic").settings() if request.param == "kafka" else {}
