"""The subscriber role: every listed transaction reaches the bus, or is shown as a gap."""

import asyncio
from collections.abc import Sequence

from prometheus_client import Gauge

from fairwatch.rpc import Rpc
from fairwatch.rpc.stream import LogStream
from fairwatch.service.bus import Publisher
from fairwatch.service.runtime import Runtime
from fairwatch.service.subscriber.backfill import run_backfill
from fairwatch.service.subscriber.balances import fetch_balances, wants_balances
from fairwatch.service.subscriber.feed import STAGE, Feed
from fairwatch.service.subscriber.fetcher import Fetcher, fetch_deferred, look_up_unlisted
from fairwatch.service.subscriber.follower import Follower
from fairwatch.service.subscriber.measuring import sample_starts
from fairwatch.service.subscriber.oracles import follow_oracles


async def run_subscriber(
    runtime: Runtime,
    rpc: Rpc,
    stream_urls: Sequence[str],
    publisher: Publisher,
    from_slot: int | None,
) -> None:
    runtime.health.expect(STAGE)
    feed = Feed(runtime, rpc, publisher)
    # Whole transactions are several times the bytes of their logs.
    whole, urls = wants_balances(runtime.casino), [*enumerate(stream_urls, 1)]
    # A stream of stakes would be gigabytes a month.
    herald = feed.stakes.windows.herald if feed.stakes.windows.expected else None
    by_address = {
        address: [LogStream(n, url, herald or address, rpc, whole=whole) for n, url in urls]
        for address in runtime.casino.programs.followed
    }
    streams = [stream for own in by_address.values() for stream in own]
    Gauge(
        "fairwatch_log_streams_connected",
        "Log subscriptions that are up. With none, every transaction is fetched.",
        registry=runtime.registry,
    ).set_function(lambda: sum(stream.connected for stream in streams))
    async with asyncio.TaskGroup() as tasks:
        for stream in streams:
            tasks.create_task(stream.run(feed.heard, feed.notified.ring))
        for address, own in by_address.items():
            tasks.create_task(Follower(feed, address, own, from_slot).run())
        tasks.create_task(run_backfill(feed))
        tasks.create_task(Fetcher(feed).run())
        tasks.create_task(look_up_unlisted(feed))
        tasks.create_task(fetch_deferred(feed))
        tasks.create_task(fetch_balances(feed))
        tasks.create_task(sample_starts(feed))
        tasks.create_task(follow_oracles(feed))
