"""Walk an address's finalized signatures from the newest down, with proof that none is skipped.

`until` is never sent: a short page would then mean "reached it", "pruned" or "never heard of
it", and nodes have given all three. The walk ends when it sees a slot below the range.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.endpoint import INVALID_PARAMETERS, METHOD_NOT_FOUND
from fairwatch.chain.events import Event, place
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.chain.transaction import BlockPosition, Signature, Slot, UnixTime

PAGE_LIMIT = 1000
# A node's list can trail its finalized slot. An empty stretch is believed once it is this long.
INDEX_TRAIL_SLOTS = 32
# For providers that refuse the protocol's own limit.
_SMALL_PAGE_LIMIT = 100
_OLDEST_KEPT = 6


class Listed(Struct, rename="camel", frozen=True, gc=False):
    signature: Signature
    slot: Slot
    err: Any = None
    block_time: UnixTime | None = None
    transaction_index: BlockPosition | None = None

    def events(self, payloads: Sequence[bytes]) -> list[Event]:
        return place(payloads, self.signature, self.slot, self.transaction_index, self.block_time)


class Cursor(Struct, frozen=True):
    signature: str
    slot: int
    more_follows: bool
    """We have seen an older entry, so an empty page means that the node lost its place."""
    oldest: tuple[str, ...] = ()
    """The oldest few successful transactions so far, oldest first."""


class Page(Struct, frozen=True):
    entries: list[Listed]
    """Newest first, from the wanted range only. Consecutive pages overlap."""
    cursor: Cursor | None
    """Where to go on; None if the walk is over."""
    source: int
    """The endpoint that gave it."""
    passed_range: bool = False
    """An entry below the range was seen. Otherwise a finished walk met the end of history."""


async def list_page(
    rpc: Rpc,
    address: str,
    first_slot: int,
    cursor: Cursor | None = None,
    *,
    limit: int = PAGE_LIMIT,
    node_slot: int | None = None,
) -> Page:
    """`node_slot` is a slot that the answering node must have reached."""
    options: dict[str, Any] = {"commitment": "finalized", "limit": limit}
    if cursor:
        options["before"] = cursor.signature
    if least := max(node_slot or 0, cursor.slot if cursor else 0):
        options["minContextSlot"] = least
    try:
        entries, source = await rpc.call_traced(
            "getSignaturesForAddress", [address, options], list[Listed]
        )
    except RpcError as error:
        if error.code != INVALID_PARAMETERS or limit <= _SMALL_PAGE_LIMIT:
            raise
        return await list_page(
            rpc, address, first_slot, cursor, limit=_SMALL_PAGE_LIMIT, node_slot=node_slot
        )
    if cursor and (entries[0].slot > cursor.slot if entries else cursor.more_follows):
        rpc.rotate(source)
        raise RpcError("getSignaturesForAddress failed: the node ignored or lost the cursor")
    wanted = [entry for entry in entries if entry.slot >= first_slot]
    if len(wanted) < len(entries) or not entries:
        return Page(wanted, None, source, passed_range=bool(entries))
    following = _next_cursor(entries, cursor, full=len(entries) >= limit)
    if cursor and following.signature == cursor.signature:
        rpc.rotate(source)
        raise RpcError("getSignaturesForAddress failed: the node's pages go round in a circle")
    oldest = dict.fromkeys([*cursor_at(entries).oldest, *(cursor.oldest if cursor else ())])
    return Page(wanted, replace(following, oldest=(*oldest,)[:_OLDEST_KEPT]), source)


def cursor_at(entries: Sequence[Listed]) -> Cursor:
    """To go on below the last of these."""
    landed = [each.signature for each in reversed(entries) if each.err is None]
    return Cursor(entries[-1].signature, entries[-1].slot, False, (*landed[:_OLDEST_KEPT],))


async def finalized_slot(rpc: Rpc, *, second_opinion: bool = False) -> int:
    params = [{"commitment": "finalized"}]
    slot: int = await rpc.call("getSlot", params, Slot, second_opinion=second_opinion)
    return slot


async def first_available_slot(
    rpc: Rpc, source: int | None = None, known_slot: int | None = None
) -> int:
    """Below this, the node has pruned its history. A node that will not say is taken at 0.

    To learn why a list ended, ask the endpoint that gave it: another may keep more. It has
    shown that it holds `known_slot`, so a higher answer is not believed.
    """
    try:
        slot: int = (await rpc.call_traced("getFirstAvailableBlock", [], Slot, only=source))[0]
    except RpcError as error:
        if error.code != METHOD_NOT_FOUND:
            raise
        return 0
    return slot if known_slot is None else min(slot, known_slot)


def _next_cursor(entries: list[Listed], previous: Cursor | None, *, full: bool) -> Cursor:
    # Ledger and archive order a slot differently, so go on from the end of the last whole slot
    # and list the cut one again.
    last = entries[-1]
    boundary = next((entry for entry in reversed(entries) if entry.slot > last.slot), None)
    if boundary and (previous is None or boundary.slot < previous.slot):
        return Cursor(boundary.signature, boundary.slot, more_follows=True)
    if full and len(entries) > 1:
        return Cursor(entries[-2].signature, entries[-2].slot, more_follows=True)
    return Cursor(last.signature, last.slot, more_follows=False)
