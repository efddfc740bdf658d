"""The chain's finalized slot, and an address's signatures below it, with none skipped."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.events import Event, place
from fairwatch.chain.transaction import BlockPosition, Signature, Slot, UnixTime
from fairwatch.rpc import Rpc, query
from fairwatch.rpc.accounts import fetch_account
from fairwatch.rpc.endpoint import INVALID_PARAMETERS, METHOD_NOT_FOUND, RpcError

PAGE_LIMIT = 1000
# A node's list can trail its finalized slot. An empty stretch is believed once it is this long.
INDEX_TRAIL_SLOTS = 32
# For providers that refuse the protocol's own limit.
SMALL_PAGE_LIMIT = 100
_OLDEST_KEPT = 6

# Finality moves in steps, and the nodes behind one URL differ by about this much.
_SLACK_SLOTS = 32
_FASTEST_SLOTS_PER_SECOND = 6
# Block times are in whole seconds.
_SHORTEST_SPAN_SECONDS, _LONGEST_SPAN_SECONDS = 20, 600


class Listed(Struct, rename="camel", frozen=True, gc=False):
    signature: Signature
    slot: Slot
    err: Any = None
    block_time: UnixTime | None = None
    transaction_index: BlockPosition | None = None

    def events(self, payloads: Sequence[bytes]) -> list[Event]:
        return place(payloads, self.signature, self.slot, self.transaction_index, self.block_time)

    def agrees_with(self, slot: int, failed: bool) -> bool:
        return (slot, failed) == (self.slot, self.err is not None)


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


@query()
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
        if error.code != INVALID_PARAMETERS or limit <= SMALL_PAGE_LIMIT:
            raise
        return await list_page(
            rpc, address, first_slot, cursor, limit=SMALL_PAGE_LIMIT, node_slot=node_slot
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
    landed = [entry.signature for entry in reversed(entries) if entry.err is None]
    return Cursor(entries[-1].signature, entries[-1].slot, False, (*landed[:_OLDEST_KEPT],))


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


async def finalized_slot(rpc: Rpc, *, second_opinion: bool = False) -> int:
    params = [{"commitment": "finalized"}]
    slot: int = await rpc.call("getSlot", params, Slot, second_opinion=second_opinion)
    return slot


@query()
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


class SlotLength:
    """Measured between pairs of a slot and its time, over the last few minutes."""

    def __init__(self) -> None:
        self.seconds: float | None = None
        self._base: tuple[int, float] | None = None

    def observe(self, slot: int, at: float) -> None:
        base_slot, base_at = self._base = self._base or (slot, at)
        if slot > base_slot and at - base_at >= _SHORTEST_SPAN_SECONDS:
            self.seconds = round((at - base_at) / (slot - base_slot), 4) or None
        if slot < base_slot or not 0 <= at - base_at < _LONGEST_SPAN_SECONDS:
            self._base = slot, at


class Tip:
    def __init__(self, rpc: Rpc, program: str) -> None:
        self.by_our_clock = SlotLength()
        self._rpc = rpc
        self._program = program
        self._last: tuple[int, float] | None = None

    async def read(self) -> int:
        """A reply that the time since the last one cannot explain needs two more."""
        slot = await finalized_slot(self._rpc)
        if self._last is None:
            slot = sorted(await self._with_witnesses(slot))[1]
        else:
            last, then = self._last
            pace = max(_FASTEST_SLOTS_PER_SECOND, 1.2 / (self.by_our_clock.seconds or 1))
            if not -_SLACK_SLOTS <= slot - last <= _SLACK_SLOTS + pace * (time.monotonic() - then):
                slot = min(await self._with_witnesses(slot), key=lambda seen: abs(seen - last))
        if self._last is None or slot != self._last[0]:
            self.by_our_clock.observe(slot, time.monotonic())
        self._last = slot, time.monotonic()
        return slot

    async def _with_witnesses(self, slot: int) -> list[int]:
        """Ask again, and ask in another way: an account is read at the finalized slot."""
        async with self._rpc.batch():
            again = await finalized_slot(self._rpc)
            with suppress(RpcError):
                if account := await fetch_account(self._rpc, self._program, length=0):
                    return [slot, again, account.slot]
            return [slot, again, await finalized_slot(self._rpc)]
