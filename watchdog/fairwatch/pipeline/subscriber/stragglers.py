"""Look up what was heard and never listed: mostly phantoms, but a list can have holes."""

import asyncio
import time
from contextlib import suppress

from fairwatch.chain.fetch import fetch_reading
from fairwatch.chain.rpc import RpcError
from fairwatch.pipeline.subscriber.feed import STAGE, Feed

_LOOK_SECONDS = 5
# Anyone can cause phantoms by simulating, so they get only this share of the request rate.
_SHARE_OF_RATE = 0.1


async def look_up_stragglers(feed: Feed) -> None:
    rpc = feed.rpc
    suspects = set[str]()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        most = max(1, int(rpc.rate_for("getTransaction") * _LOOK_SECONDS * _SHARE_OF_RATE))
        audited = await feed.runtime.read(STAGE, lambda session: session.coverage.verified_slot())
        # Only at the second look, since a list that merely trails will have shown it by then.
        due = [each for each in feed.heard.unlisted(audited, most) if each.signature in suspects]
        for listed in due[: rpc.budget.grant("unlisted_notifications", len(due))]:
            feed.heard.take(listed)
            with suppress(RpcError):
                began = time.monotonic()
                reading = await fetch_reading(rpc, feed.runtime.casino.reader, listed)
                await rpc.vouch(began)
                await feed.publish([reading])
        suspects = {each.signature for each in feed.heard.unlisted(audited, most)}
