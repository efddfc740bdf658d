"""Read a range of slots from a node straight into an offline audit."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog
from msgspec import Struct

from fairwatch.chain.events import Reading
from fairwatch.chain.loader import CLOSE
from fairwatch.chain.records import DisagreementError, Record, Records
from fairwatch.chain.transaction import MalformedTransactionError
from fairwatch.engine.betting_windows import BettingWindows, within
from fairwatch.engine.casino import Casino
from fairwatch.engine.offline import OfflineAudit, Report
from fairwatch.engine.storage import StoredRound
from fairwatch.errors import FairwatchError
from fairwatch.model.coverage import of_program, range_gap, transaction_gap, watch_gap
from fairwatch.model.rounds import RecordedHash, Watch
from fairwatch.reports.statement import DAY, Period
from fairwatch.rpc import Rpc, query
from fairwatch.rpc.accounts import read_slot_hashes
from fairwatch.rpc.bulk import BulkHistory
from fairwatch.rpc.endpoint import NODE_BEHIND, RpcError
from fairwatch.rpc.following import follow_watch
from fairwatch.rpc.listing import (
    INDEX_TRAIL_SLOTS,
    Cursor,
    Listed,
    Page,
    Tip,
    finalized_slot,
    first_available_slot,
    list_page,
)
from fairwatch.rpc.program import (
    ProgramState,
    changes_within,
    closed,
    code_address,
    loader_calls,
    read_state,
)
from fairwatch.rpc.transactions import Fetched, fetch_reading
from fairwatch.service.history_end import check_end_of_list
from fairwatch.service.saving import SavedTransactions

log = structlog.get_logger()

_CONNECTIONS = 16

Progress = Callable[[int, int | None], None]
"""Is told how many transactions have been read, and how many there are, once that is known."""

# A round that closed in the period may have begun, or had its seed committed, before it.
_BEFORE_SECONDS = DAY
# A few later rounds can still explain one of the period's, and show that it has ended.
_AFTER_SECONDS = 3600


class RangeAudit(Struct):
    report: Report
    from_slot: int
    to_slot: int
    """The last slot audited, since the nodes may not have reached the one asked for."""
    unlisted_slots: int
    unread_transactions: int
    deployed_slot: int | None
    """When the program was last deployed, if that is inside the range."""
    offline: OfflineAudit
    program: ProgramState | None

    @property
    def share_seen(self) -> float:
        return 1 - self.unlisted_slots / (self.to_slot - self.from_slot + 1)


async def audit_range(
    rpc: Rpc,
    casino: Casino,
    first: int,
    last: int | None,
    progress: Progress,
    saved: SavedTransactions | None = None,
) -> RangeAudit:
    await rpc.check_clusters()
    tip = await _highest_tip(rpc, casino.followed)
    if first > tip:
        raise FairwatchError(f"--from-slot is beyond the chain's finalized slot, {tip}.")
    wanted = tip if last is None else min(last, tip)
    last = max(first, await _listable(rpc, casino.followed, wanted))
    recorded: list[RecordedHash] = []
    with suppress(RpcError):
        recorded = await read_slot_hashes(rpc)
    reader = _RangeReader(
        rpc, casino, OfflineAudit(casino, recorded), range(first, last + 1), progress, saved
    )
    reader.resume()
    await reader.read()
    if last > tip - INDEX_TRAIL_SLOTS:
        await reader.read_newest_again()
    await asyncio.gather(*(reader.follow(*each) for each in reader.offline.to_follow()))
    deployed_slot = None
    for program in casino.programs.all:
        try:
            read = partial(reader.read_program, program, to_tip=wanted == tip)
            slot = await rpc.read(read, attempts=3)
            deployed_slot = max(slot or 0, deployed_slot or 0) or None
        except RpcError as error:
            log.warning("cannot tell whether the program changed in the range", reason=str(error))
    settled = min(last, max(reader.newest_slot, tip - INDEX_TRAIL_SLOTS))
    report = reader.offline.close(complete=True, last_slot=settled)
    return RangeAudit(
        report,
        first,
        last,
        reader.unlisted_slots,
        reader.unread,
        deployed_slot,
        reader.offline,
        reader.program,
    )


@query()
async def _highest_tip(rpc: Rpc, program: str) -> int:
    """Also put the next endpoint first if it is further ahead."""
    tip = await Tip(rpc, program).read()
    if rpc.endpoint_count > 1:
        with suppress(RpcError):
            if await finalized_slot(rpc, second_opinion=True) > tip:
                rpc.rotate()
                return await Tip(rpc, program).read()
    return tip


async def _listable(rpc: Rpc, program: str, slot: int) -> int:
    """Behind a load balancer, the list can stay behind the slot that was called finalized."""
    newest = partial(list_page, rpc, program, 0, limit=1)
    try:
        await rpc.read(partial(newest, node_slot=slot), check=False)
    except RpcError as error:
        with suppress(RpcError):
            if error.code == NODE_BEHIND:
                page = await rpc.read(newest, attempts=1, check=False)
                return min([slot, *(entry.slot for entry in page.entries)])
    return slot


@dataclass
class _RangeReader:
    _rpc: Rpc
    _casino: Casino
    offline: OfflineAudit
    _slots: range
    _progress: Progress
    _saved: SavedTransactions | None

    def __post_init__(self) -> None:
        self.newest_slot = self.unlisted_slots = self.unread = 0
        self.program: ProgramState | None = None
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._address = self._casino.followed
        self._cursor: Cursor | None = None
        self._listed: set[str] = set()
        self._oldest_slot = self._slots.stop
        self._count = 0
        self._all_listed = False
        self._betting_windows = BettingWindows(self._casino)
        self._deferred: list[Listed] = []
        self._bulk = BulkHistory(self._rpc, self._casino.reader)

    def resume(self) -> None:
        """What was saved is not fetched again, and counts even if the node has forgotten it."""
        if (saved := self._saved) is None:
            return
        records = Records()
        try:
            for number, transaction in enumerate(saved.read(), 1):
                reading = self._casino.reader.transaction(transaction)
                records.add(Record.of_transaction("", number, transaction, reading))
            for record in records.take():
                if record.slot is not None and record.slot in self._slots:
                    self._listed.add(record.signature)
                    self._take(record.reading, record.slot)
                    self._count = saved.resumed = saved.resumed + 1
        except MalformedTransactionError as error:
            raise saved.refusal(f"a transaction in it is malformed: {error}") from None
        except DisagreementError as error:
            one, other = error.lines
            raise saved.refusal(
                f"its records {one} and {other} are of one transaction, but disagree on "
                f"{error.subject}"
            ) from None

    async def read(self) -> None:
        for address in self._casino.programs.followed:
            self._address, self._cursor = address, None
            await self._read_list()
        await self._read_deferred()

    async def _read_deferred(self) -> None:
        """Those in a betting window that no earlier round has confirmed."""
        self._drop_confirmed()
        deferred, self._deferred = self._deferred, []
        await asyncio.gather(*(self._fetch(listed, may_wait=False) for listed in deferred))

    def _drop_confirmed(self) -> None:
        confirmed = self._betting_windows.confirmed()
        kept = [listed for listed in self._deferred if not within(listed.slot, confirmed)]
        self._count += len(self._deferred) - len(kept)
        self._deferred = kept

    async def _read_list(self) -> None:
        # Where one endpoint's history ends, the next one's may go on, whatever the first claims.
        first, last = self._slots[0], self._slots[-1]
        ended_in_order, reason, until = False, "", last
        for _ in range(self._rpc.endpoint_count):
            try:
                page = await self._walk()
                if page.passed_range:
                    return
                self._rpc.rotate(page.source)
                known = self._cursor.slot if self._cursor else last + 1
                ask = partial(first_available_slot, self._rpc, page.source, known)
                kept_from = await self._rpc.read(ask, check=False)
                if kept_from > first:
                    reason, until = f"the node's history begins at slot {kept_from}", kept_from - 1
                    continue
                check = partial(
                    check_end_of_list, self._rpc, self._casino, self._address, first, last
                )
                await self._rpc.read(partial(check, self._cursor), attempts=3, check=False)
                ended_in_order = True
            except RpcError as error:
                reason, until = str(error), self._cursor.slot if self._cursor else last
        if not ended_in_order:
            self.unlisted_slots = max(self.unlisted_slots, min(last, until) - first + 1)
            name = self._casino.programs.list_name(self._address)
            self.offline.notice(range_gap(first, min(last, until), reason, name))

    async def read_newest_again(self) -> None:
        """The node's list may have trailed its finalized slot when we began."""
        floor = max(self._slots[0], self._slots[-1] - INDEX_TRAIL_SLOTS)
        for address in self._casino.programs.followed:
            self._address = address
            with suppress(RpcError):
                page = await self._rpc.read(partial(self._page, floor, None), attempts=2)
                await self._fetch_new(page)
        await self._read_deferred()

    async def follow(self, stored: StoredRound, watch: Watch) -> None:
        rpc, round_, keep = self._rpc, stored.round, self._saved.add if self._saved else None

        async def once() -> None:
            async with self._connections:
                events = [*stored.events, *stored.context.asides]
                given = rpc, self._casino.reader, round_, watch, events
                self.offline.add(await follow_watch(*given, read=self._listed, keep=keep))

        try:
            await rpc.read(once, attempts=3, check=False)
        except RpcError as error:
            self.offline.notice(watch_gap(round_.game, round_.id, watch, str(error)))

    async def read_program(self, program: str, *, to_tip: bool) -> int | None:
        """Notice changes to the program. Return its last deployment's slot, if in the range."""
        rpc, slots = self._rpc, self._slots
        if (address := await code_address(rpc, program)) is None:
            return None
        now = await read_state(rpc, address) or await read_state(rpc, address, second_opinion=True)
        is_main = program == self._casino.program
        self.program = now if is_main else self.program
        deployed = now.deployed_slot if now else 0
        calls = await loader_calls(rpc, address, slots[0], slots[-1], deployed)
        if now:
            played = self._oldest_slot < deployed
            findings = changes_within(slots, now, calls, played_before=played)
        else:
            findings = [closed(calls)] if to_tip or any(call.tag == CLOSE for call in calls) else []
        for finding in findings:
            self.offline.notice(finding if is_main else of_program(finding, program))
        return deployed if deployed and deployed in slots else None

    async def _walk(self) -> Page:
        """Go on down from the cursor, and return the last page."""
        while True:
            page = await self._page(self._slots[0], self._cursor)
            self._all_listed = page.cursor is None
            await self._fetch_new(page)
            if page.cursor is None:
                return page
            self._cursor = page.cursor

    async def _page(self, floor: int, cursor: Cursor | None) -> Page:
        address, last = self._address, self._slots[-1]
        return await list_page(self._rpc, address, floor, cursor, node_slot=last)

    async def _fetch_new(self, page: Page) -> None:
        self.newest_slot = max([self.newest_slot, *(entry.slot for entry in page.entries)])
        new = {
            each.signature: each
            for each in page.entries
            if each.slot in self._slots and each.err is None and each.signature not in self._listed
        }
        self._listed.update(new)
        # Where betting windows are passed over, most of a page is not wanted.
        dense = () if self._betting_windows.expected else new.values()
        had = await self._bulk.read(dense, [self._address])
        await asyncio.gather(*(self._fetch(each, had.get(name)) for name, each in new.items()))
        self._drop_confirmed()

    def _take(self, reading: Reading, slot: int) -> None:
        self._betting_windows.note(reading.events)
        self.offline.add(reading)
        if reading.events:
            self._oldest_slot = min(self._oldest_slot, slot)

    async def _fetch(
        self, listed: Listed, had: Fetched | None = None, *, may_wait: bool = True
    ) -> None:
        async def once() -> None:
            async with self._connections:
                if may_wait and within(listed.slot, self._betting_windows.claimed()):
                    self._deferred.append(listed)
                    self._count -= 1
                    return
                keep = self._saved.add if self._saved else None
                reading = await fetch_reading(self._rpc, self._casino.reader, listed, keep, had)
                self._take(reading, listed.slot)

        try:
            # As a whole, so that one which waits for its next try holds no connection.
            await self._rpc.read(once, check=False)
        except RpcError as error:
            self.unread += 1
            self.offline.notice(transaction_gap(listed.signature, listed.slot, str(error)))
        self._count += 1
        self._progress(self._count, len(self._listed) if self._all_listed else None)


async def slots_of(rpc: Rpc, address: str, period: Period) -> tuple[int, int | None]:
    """The first slot, and the last unless that is the tip. Each holds a transaction beyond it."""
    first, last = 0, None
    cursor: Cursor | None = None
    while True:
        page = await list_page(rpc, address, 0, cursor)
        for listed in page.entries:
            first, time = listed.slot, listed.block_time
            if time is not None and time >= period.times.stop + _AFTER_SECONDS:
                last = listed.slot
            elif time is not None and time < period.times.start - _BEFORE_SECONDS:
                return first, last
        if (cursor := page.cursor) is None:
            return first, last
