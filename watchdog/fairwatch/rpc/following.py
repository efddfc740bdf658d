"""Read an account's history or a block, for what a round needs and the casino's list lacks."""

import asyncio
from collections.abc import Callable, Container, Sequence

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.events import Event, Reading
from fairwatch.chain.inputs import is_aside
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.rounds import BLOCK, Round, Watch
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import METHOD_NOT_FOUND, RpcError
from fairwatch.rpc.listing import Cursor, Listed, list_page
from fairwatch.rpc.transactions import BLOCK_OPTIONS, Keep, fetch_reading

# An oracle needs a handful. Anyone can add more that only mention the account.
_MOST_PAGES, _MOST_TRANSACTIONS = 5, 200
_SHORTEST_FULL_PAGE = 100


class FutileError(RpcError):
    """Trying again will not help."""


class _Block(Struct):
    signatures: list[str]


async def follow_watch(
    rpc: Rpc,
    reader: Reader,
    round_: Round,
    watch: Watch,
    events: Sequence[Event],
    *,
    spend: Callable[[int], None] = lambda _: None,
    read: Container[str] = (),
    keep: Keep | None = None,
) -> Reading:
    """Given the events that the round has. `spend` hears of requests first. Raise RpcError."""
    spend(1)
    if watch.follow == BLOCK:
        return await _with_places(rpc, watch.first_slot, events)
    history = [e for e in await _history(rpc, round_, watch, events) if e.signature not in read]
    spend(len(history))
    readings = await asyncio.gather(*(fetch_reading(rpc, reader, each, keep) for each in history))
    # The rest of what these hold is the casino's own list's to give.
    return Reading([event for each in readings for event in each.events if is_aside(event)])


async def _with_places(rpc: Rpc, slot: int, events: Sequence[Event]) -> Reading:
    options = BLOCK_OPTIONS | {"transactionDetails": "signatures"}
    try:
        block = await rpc.call("getBlock", [slot, options], _Block)
    except RpcError as error:
        if error.code == METHOD_NOT_FOUND:
            # No retry could close a gap. The round says what it lacks, as it does from a file.
            return Reading([])
        raise
    places = {signature: place for place, signature in enumerate(block.signatures)}
    own = [each for each in events if each.slot == slot]
    if any(each.signature not in places for each in own):
        raise RpcError("getBlock failed: the block lacks one of the round's transactions")
    return Reading([replace(each, index=places[each.signature]) for each in own])


async def _history(rpc: Rpc, round_: Round, watch: Watch, events: Sequence[Event]) -> list[Listed]:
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
        raise FutileError("too many transactions mention it")
    known = {each.signature for each in events}
    return [each for signature, each in wanted.items() if signature not in known]
