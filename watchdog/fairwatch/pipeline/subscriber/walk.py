"""List from the tip down to the checkpoint, and say what the list may have left out."""

from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.listing import (
    PAGE_LIMIT,
    Listed,
    Page,
    cursor_at,
    first_available_slot,
    list_page,
)
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.store.backlog import Span
from fairwatch.store.coverage import Checkpoint

# More than lies between two polls. Every node holds what is this recent in its own ledger.
AWAY_SLOTS = 150
# A longer walk is left to the backfill, so that it does not hold up what is new.
_MAX_PAGES = 10


class Walk(Struct):
    entries: dict[str, Listed]
    """Newest first."""
    remainder: Span | None = None
    """What the walk should have listed and did not."""
    anchor_lost: bool = False

    @property
    def reached(self) -> bool:
        return self.remainder is None and not self.anchor_lost


async def walk_to_checkpoint(
    rpc: Rpc, program: str, checkpoint: Checkpoint, tip: int | None, limit: int, *, patient: bool
) -> Walk:
    """While `patient`, a list that lacks the transaction that we saw last is an error."""
    entries: dict[str, Listed] = {}
    floor, cursor = checkpoint.resume_slot, None
    for number in count(1):
        page = await list_page(rpc, program, floor, cursor, limit=limit, node_slot=tip)
        entries.update((each.signature, each) for each in page.entries)
        cursor, limit = page.cursor, PAGE_LIMIT
        if cursor is None:
            break
        if number == _MAX_PAGES:
            return Walk(entries, Span(floor, cursor.slot, checkpoint.anchored, cursor))
    at_floor = any(each.slot == floor for each in entries.values())
    if at_floor or (page.passed_range and not checkpoint.anchored):
        return Walk(entries)
    return await _unproven(rpc, checkpoint, Walk(entries), page, tip, patient)


async def _unproven(
    rpc: Rpc, checkpoint: Checkpoint, walk: Walk, page: Page, tip: int | None, patient: bool
) -> Walk:
    """The list ended without reaching known ground. Note what may be missing from it."""
    floor, first_unlisted = checkpoint.resume_slot, checkpoint.listed_slot + 1
    cursor = cursor_at([*walk.entries.values()]) if walk.entries else None
    try:
        kept_from = await first_available_slot(rpc, page.source, cursor.slot if cursor else tip)
    except RpcError:
        if cursor is None:
            raise
        return replace(walk, remainder=Span(floor, cursor.slot, checkpoint.anchored, cursor))
    away = tip is not None and tip - checkpoint.listed_slot > AWAY_SLOTS
    if checkpoint.anchored and kept_from <= floor:
        if cursor:
            return replace(walk, remainder=Span(floor, cursor.slot, True, cursor))
        if page.passed_range or tip is None or patient:
            rpc.rotate(page.source)
            raise RpcError("the node does not list a transaction that we have already seen")
        # The nodes have pruned more than they admit. That hides nothing unless we were away.
        return Walk({}, Span(floor, tip, anchored=True) if away else None, anchor_lost=True)
    if kept_from > first_unlisted:
        return replace(walk, remainder=Span(first_unlisted, kept_from - 1, False, cursor))
    last = cursor.slot if cursor else tip or 0
    if (away or not checkpoint.chain_slot) and last > first_unlisted:
        # Whether the program's history begins here, or only this node's, is for the backfill.
        return replace(walk, remainder=Span(first_unlisted, last, False, cursor))
    return walk
