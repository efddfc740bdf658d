"""Choose the bus, and refuse roles that could not reach each other."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fairwatch.config.settings import ROLES, Settings
from fairwatch.errors import FairwatchError
from fairwatch.pipeline.bus import Consumer, LocalBus, Publisher
from fairwatch.pipeline.runtime import Runtime


def refuse_impossible_roles(settings: Settings) -> None:
    if {*settings.role} != {*ROLES}:
        raise FairwatchError(
            "Roles in separate processes reach each other through Kafka. "
            "Add --kafka HOST:PORT, or leave out --role to run them all here."
        )
    if "subscriber" in settings.role and not settings.rpc:
        raise FairwatchError("There is no RPC endpoint to follow. Give one with --rpc URL.")


@asynccontextmanager
async def open_bus(
    settings: Settings, runtime: Runtime
) -> AsyncIterator[tuple[Publisher, Consumer]]:
    bus = LocalBus()
    yield bus, bus
