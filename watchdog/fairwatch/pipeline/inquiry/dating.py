"""Find the slots that hold a period's rounds, from the times in a node's list of transactions."""

from functools import partial

from fairwatch.audit.report.period import DAY, Period
from fairwatch.chain.listing import Cursor, list_page
from fairwatch.chain.rpc import Rpc, persist

# A round that closed in the period may have begun, or had its seed committed, before it.
_BEFORE_SECONDS = DAY
# A few later rounds can still explain one of the period's, and show that it has ended.
_AFTER_SECONDS = 3600


async def slots_of(rpc: Rpc, address: str, period: Period) -> tuple[int, int | None]:
    """The first slot, and the last unless that is the tip. Each holds a transaction beyond it."""
    first, last = 0, None
    cursor: Cursor | None = None
    while True:
        page = await persist(partial(list_page, rpc, address, 0, cursor))
        for listed in page.entries:
            first, time = listed.slot, listed.block_time
            if time is not None and time >= period.times.stop + _AFTER_SECONDS:
                last = listed.slot
            elif time is not None and time < period.times.start - _BEFORE_SECONDS:
                return first, last
        if (cursor := page.cursor) is None:
            return first, last
