"""Read a range of slots from a node straight into an offline audit."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from fairwatch.audit.casino import Casino
from fairwatch.audit.ledger import Ledger, Report
from fairwatch.audit.model import RecordedHash
from fairwatch.audit.review import range_gap, transaction_gap
from fairwatch.chain.fetch import fetch_reading
from fairwatch.chain.listing import Cursor, Listed, finalized_slot, first_available_slot, list_page
from fairwatch.chain.rpc import NODE_BEHIND, Rpc, RpcError, persist
from fairwatch.errors import FairwatchError
from fairwatch.pipeline.subscriber.slot_hashes import read_slot_hashes

_CONNECTIONS = 16


async def audit_range(
    rpc: Rpc, casino: Casino, first: int, last: int | None, progress: Callable[[int], None]
) -> tuple[Report, int]:
    """Also return the last slot audited, since the nodes may not have reached `last`.

    `progress` is told how many transactions have been read.
    """
    await rpc.check_clusters()
    tip = await _highest_tip(rpc)
    if first > tip:
        raise FairwatchError(f"--from-slot is beyond the chain's finalized slot, {tip}.")
    wanted = tip if last is None else min(last, tip)
    last = max(first, await _listable(rpc, casino.program, wanted))
    recorded: list[RecordedHash] = []
    with suppress(RpcError):
        recorded = await read_slot_hashes(rpc)
    reader = _RangeReader(rpc, casino.program, Ledger(casino, recorded), progress)
    await reader.read(first, last)
    return reader.ledger.close(complete=True, last_slot=last), last


async def _highest_tip(rpc: Rpc) -> int:
    """Also put the next endpoint first if it is further ahead."""
    tip = await persist(lambda: finalized_slot(rpc))
    other = tip
    if rpc.endpoint_count > 1:
        with suppress(RpcError):
            other = await finalized_slot(rpc, second_opinion=True)
    if other > tip:
        rpc.rotate()
    return max(tip, other)


async def _listable(rpc: Rpc, program: str, slot: int) -> int:
    """Behind a load balancer, the list can stay behind the slot that was called finalized."""
    try:
        await persist(partial(list_page, rpc, program, 0, limit=1, node_slot=slot))
    except RpcError as error:
        with suppress(RpcError):
            if error.code == NODE_BEHIND:
                newest = (await list_page(rpc, program, 0, limit=1)).entries
                return min([slot, *(each.slot for each in newest)])
    return slot


class _RangeReader:
    def __init__(
        self, rpc: Rpc, program: str, ledger: Ledger, progress: Callable[[int], None]
    ) -> None:
        self._rpc = rpc
        self._program = program
        self.ledger = ledger
        self._progress = progress
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._cursor: Cursor | None = None
        self._count = 0

    async def read(self, first: int, last: int) -> None:
        # Where one endpoint's history ends, the next one's may go on, whatever the first claims.
        vouched = False
        for _ in range(self._rpc.endpoint_count):
            try:
                kept_from = await self._walk(first, last)
            except RpcError as error:
                missing = range_gap(
                    first, min(last, self._cursor.slot) if self._cursor else last, str(error)
                )
            else:
                if kept_from is None:
                    return
                vouched |= kept_from <= first
                reason = f"the node's history begins at slot {kept_from}"
                missing = range_gap(first, min(last, kept_from - 1), reason)
        if not vouched:
            self.ledger.notice(missing)

    async def _walk(self, first: int, last: int) -> int | None:
        """Go on down from the cursor. If the list just ends, return the node's oldest slot."""
        rpc = self._rpc
        previous: set[str] = set()
        while True:
            page = await persist(
                partial(list_page, rpc, self._program, first, self._cursor, node_slot=last)
            )
            wanted = {
                each.signature: each
                for each in page.entries
                if each.slot <= last and each.err is None
            }
            await asyncio.gather(*(self._fetch(wanted[each]) for each in wanted.keys() - previous))
            previous = set(wanted)
            if page.passed_range:
                return None
            if page.cursor is None:
                rpc.rotate(page.source)
                return await persist(partial(first_available_slot, rpc, page.source))
            self._cursor = page.cursor

    async def _fetch(self, listed: Listed) -> None:
        async def once() -> None:
            async with self._connections:
                self.ledger.add(await fetch_reading(self._rpc, self._program, listed))

        try:
            await persist(once)
        except RpcError as error:
            self.ledger.notice(transaction_gap(listed.signature, listed.slot, str(error)))
        self._count += 1
        self._progress(self._count)
