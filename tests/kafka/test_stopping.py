"""Clients are stopped through their public calls, even when the broker answers nothing."""

import asyncio
import os
import signal

import pytest

from fairwatch.config.settings import BrokerSettings
from fairwatch.service.kafka.cluster import Cluster
from scripts.servers import Kafka
from tests.support.service import PATIENCE_SECONDS


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL], ids=["frozen", "dead"])
async def test_leaving_a_silent_broker_ends_and_leaves_no_task_behind(private, fate):
    before = asyncio.all_tasks()
    with private(Kafka) as kafka:
        settings = BrokerSettings(
            partitions=1, session_timeout_seconds=6, request_timeout_seconds=5
        )
        cluster, pid = Cluster([kafka.address], settings, "stopping"), kafka.pid
        await cluster.prepare()
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            cluster.producer() as producer,
            cluster.consumer(in_group=True) as consumer,
        ):
            consumer.subscribe([cluster.topic])
            await producer.send_and_wait(cluster.topic, b"delivered")
            assert (await consumer.getone()).value == b"delivered"
            os.kill(pid, fate)
            await asyncio.sleep(0.5)  # A busy machine takes a moment to stop each thread.
            undelivered = await producer.send(cluster.topic, b"never acknowledged")
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while left := asyncio.all_tasks() - before:
                    await asyncio.wait(left)
            assert undelivered.exception() is not None
        finally:
            if fate == signal.SIGSTOP:
                os.kill(pid, signal.SIGKILL)
