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
from fairwatch.chain.rpc import Rpc, RpcError, persist
from fairwatch.errors import FairwatchError
from fairwatch.pipeline.slot_hashes import read_slot_hashes

_CONNECTIONS = 16


async def audit_range(
    rpc: Rpc, casino: Casino, first: int, last: int | None, progress: Callable[[int], None]
) -> Report:
    """`progress` is told how many transactions have been read."""
    await rpc.check_clusters()
    tip = await persist(lambda: finalized_slot(rpc))
    if first > tip:
        raise FairwatchError(f"--from-slot is beyond the chain's finalized slot, {tip}.")
    last = tip if last is None else min(last, tip)
    recorded: list[RecordedHash] = []
    with suppress(RpcError):
        recorded = await read_slot_hashes(rpc)
    reader = _RangeReader(rpc, casino.program, Ledger(casino, recorded), progress)
    await reader.read(first, last)
    return reader.ledger.close(complete=True, last_slot=last)


class _RangeReader:
    def __init__(
        self, rpc: Rpc, program: str, ledger: Ledger, progress: Callable[[int], None]
    ) -> None:
        self._rpc = rpc
        self._program = program
        self.ledger = ledger
        self._progress = progress
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._count = 0

    async def read(self, first: int, last: int) -> None:
        cursor: Cursor | None = None
        previous: set[str] = set()
        try:
            while True:
                page = await persist(
                    partial(list_page, self._rpc, self._program, first, cursor, node_slot=last)
                )
                wanted = {
                    each.signature: each
                    for each in page.entries
                    if each.slot <= last and each.err is None
                }
                await asyncio.gather(
                    *(self._fetch(wanted[each]) for each in wanted.keys() - previous)
                )
                previous = set(wanted)
                if page.cursor is None:
                    break
                cursor = page.cursor
            kept_from = (
                first
                if page.passed_range
                else await persist(partial(first_available_slot, self._rpc))
            )
        except RpcError as error:
            self.ledger.notice(
                range_gap(first, min(last, cursor.slot) if cursor else last, str(error))
            )
            return
        if kept_from > first:
            reason = f"the node's history begins at slot {kept_from}"
            self.ledger.notice(range_gap(first, min(last, kept_from - 1), reason))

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
