"""Choose the bus, and refuse roles that could not reach each other."""

import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fairwatch.config.settings import ROLES, Settings
from fairwatch.errors import FairwatchError
from fairwatch.service.bus import Consumer, LocalBus, Publisher
from fairwatch.service.kafka.recovery import leave_topic
from fairwatch.service.runtime import Runtime


def refuse_impossible_roles(settings: Settings) -> None:
    if {*settings.role} != {*ROLES}:
        if not settings.kafka:
            raise FairwatchError(
                "Roles in separate processes reach each other through Kafka. "
                "Add --kafka HOST:PORT, or leave out --role to run them all here."
            )
        if settings.db.get_secret_value().startswith("sqlite"):
            raise FairwatchError(
                "Roles in separate processes need one database, and SQLite cannot be shared "
                "across hosts. Add --db postgresql://USER@HOST/DATABASE, or leave out --role to "
                "run them all here."
            )
    if "subscriber" in settings.role and not settings.rpc:
        raise FairwatchError("There is no RPC endpoint to follow. Give one with --rpc URL.")


@asynccontextmanager
async def open_bus(
    settings: Settings, runtime: Runtime
) -> AsyncIterator[tuple[Publisher, Consumer]]:
    """Each end of Kafka connects when it is first used, so the other roles never wait for it."""
    if not settings.kafka:
        await runtime.write("service", leave_topic)
        bus = LocalBus()
        yield bus, bus
        return

    from fairwatch.service.kafka.cluster import Cluster
    from fairwatch.service.kafka.consumer import KafkaConsumer
    from fairwatch.service.kafka.publisher import KafkaPublisher

    # The client reports an outage ten times a second. We report it ourselves.
    chatter = logging.INFO if settings.log_level == "debug" else logging.CRITICAL
    logging.getLogger("aiokafka").setLevel(chatter)
    cluster = Cluster(settings.kafka, settings.broker, runtime.casino.program)
    async with aclosing(KafkaPublisher(cluster, runtime)) as publisher:
        yield publisher, KafkaConsumer(cluster, runtime)
