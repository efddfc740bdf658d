"""Look up what was heard and never listed: mostly phantoms, but a list can have holes."""

import asyncio
from contextlib import suppress

from fairwatch.chain.fetch import fetch_reading
from fairwatch.chain.rpc import RpcError
from fairwatch.pipeline.subscriber.feed import STAGE, Feed

_LOOK_SECONDS = 5
# Anyone can cause phantoms by simulating, so they get only this share of the request budget.
_BUDGET_SHARE = 0.1


async def look_up_stragglers(feed: Feed) -> None:
    most = max(1, int(feed.rpc.rate * _LOOK_SECONDS * _BUDGET_SHARE))
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        audited = await feed.runtime.read(STAGE, lambda session: session.coverage.verified_slot())
        for listed in feed.heard.take_unlisted(audited, most):
            with suppress(RpcError):
                reading = await fetch_reading(feed.rpc, feed.runtime.casino.program, listed)
                await feed.publisher.publish(reading.events, [*filter(None, [reading.blind_spot])])
