"""Read an account's own history, for what its round needs and the casino's list does not show."""

import asyncio
from collections.abc import Sequence

from fairwatch.chain.events import Event, Reading
from fairwatch.chain.inputs import is_aside
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.rounds import Round, Watch
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import Cursor, Listed, list_page
from fairwatch.rpc.transactions import Keep, fetch_reading

# An oracle needs a handful. Anyone can add more that only mention the account.
_MOST_PAGES, _MOST_TRANSACTIONS = 5, 200
_SHORTEST_FULL_PAGE = 100


class CrowdedError(RpcError):
    """Trying again will not help."""


async def unseen_history(
    rpc: Rpc, round_: Round, watch: Watch, events: Sequence[Event]
) -> list[Listed]:
    """Given the events that the round has. Raise RpcError."""
    last = max(events, key=lambda each: each.slot)
    # An account may serve round after round, so the list begins at this one's end.
    cursor = Cursor(last.signature, last.slot, False) if watch.last_slot < MAX_SLOT else None
    entries: list[Listed] = []
    for _ in range(_MOST_PAGES):
        page = await list_page(rpc, watch.follow, 0, cursor, node_slot=last.slot)
        entries += (each for each in page.entries if each.err is None)
        cursor = page.cursor if len(page.entries) >= _SHORTEST_FULL_PAGE else None
        if cursor is None or cursor.slot < watch.first_slot:
            break
    # The first transaction shows which program the account was made for.
    first = entries[-1:] if cursor is None and round_.verdict != "verified" else []
    wanted = {each.signature: each for each in entries if watch.covers(each.slot) or each in first}
    if len(wanted) > _MOST_TRANSACTIONS or (cursor and cursor.slot >= watch.first_slot):
        raise CrowdedError("too many transactions mention it")
    known = {each.signature for each in events}
    return [each for signature, each in wanted.items() if signature not in known]


async def fetch_asides(
    rpc: Rpc, reader: Reader, history: list[Listed], keep: Keep | None = None
) -> Reading:
    """The rest of what these hold is the casino's own list's to give. Raise RpcError."""
    readings = await asyncio.gather(*(fetch_reading(rpc, reader, each, keep) for each in history))
    return Reading([event for each in readings for event in each.events if is_aside(event)])
