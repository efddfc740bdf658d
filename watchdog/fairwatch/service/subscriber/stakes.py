"""Where a list is nearly all stakes, fetch only what can close a round, and hold the rest.

The list stays the truth, and the audited slot waits for what is held. A stake is dropped only
between the closes of consecutive rounds, and is fetched once it has waited too long for that. So a
close that shows neither of the signs below is found late, and is never lost.
"""

from collections.abc import Sequence
from contextlib import suppress

from fairwatch.engine.betting_windows import QUIET_SLOTS, BettingWindows, within
from fairwatch.engine.casino import Casino
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import RpcError
from fairwatch.rpc.listing import SMALL_PAGE_LIMIT, Cursor, Listed, cursor_at, list_page
from fairwatch.rpc.transactions import fetch_reading
from fairwatch.store.queues import HELD, LAPSED, Backlog

# With a round of the usual length, the audit does not count as behind while it waits.
_GRACE_SLOTS = 100
_MOST_LOOKED_BACK = 4


class Stakes:
    def __init__(self, casino: Casino, rpc: Rpc) -> None:
        self.windows = BettingWindows(casino)
        self._reader, self._rpc = casino.reader, rpc
        self._last_slot = 0
        self._looked_before: range | None = None

    async def possible_closes(self, landed: Sequence[Listed]) -> list[Listed]:
        """Those that follow a pause, or name the herald. Some were listed by an earlier poll."""
        found: list[Listed] = []
        for each in landed:
            # The draw can land in the pause, and so halve it.
            if each.slot - self._last_slot > QUIET_SLOTS // 2:
                found.append(each)
            self._last_slot = each.slot
        closed_slot = self.windows.closed_slot
        if landed and self._last_slot >= closed_slot + self.windows.round_slots:
            found += await self._heralded(closed_slot)
        return [each for each in found if each.slot > closed_slot]

    def queue(self, backlog: Backlog, new: list[Listed], closes: list[Listed], tip: int) -> None:
        overdue = tip - self.windows.round_slots - _GRACE_SLOTS
        backlog.add_pending(each for each in new if each.slot <= overdue)
        backlog.add_pending((each for each in new if each.slot > overdue), HELD)
        backlog.release(overdue, LAPSED)
        backlog.insist_on([each.signature for each in closes])

    async def confirm_window_of(self, stake: Listed) -> bool:
        """The close before a window may be older than our audit, or than this process."""
        window = next((each for each in self.windows.claimed() if stake.slot in each), None)
        if window is None or window == self._looked_before:
            return False
        self._looked_before = window
        for listed in (await self._heralded(0, cursor_at([stake])))[:_MOST_LOOKED_BACK]:
            with suppress(RpcError):
                self.windows.note((await fetch_reading(self._rpc, self._reader, listed)).events)
            if within(stake.slot, self.windows.confirmed()):
                return True
        return False

    async def _heralded(self, first_slot: int, before: Cursor | None = None) -> list[Listed]:
        with suppress(RpcError):
            herald = self.windows.herald
            page = await list_page(self._rpc, herald, first_slot, before, limit=SMALL_PAGE_LIMIT)
            return [each for each in page.entries if each.err is None]
        return []
