"""The chain's finalized slot, which no single reply may move far, and the length of a slot."""

import time
from contextlib import suppress

from fairwatch.chain.accounts import fetch_account
from fairwatch.chain.listing import finalized_slot
from fairwatch.chain.rpc import Rpc, RpcError

# Finality moves in steps, and the nodes behind one URL differ by about this much.
_SLACK_SLOTS = 32
_FASTEST_SLOTS_PER_SECOND = 6
# Block times are in whole seconds.
_SHORTEST_SPAN_SECONDS, _LONGEST_SPAN_SECONDS = 20, 600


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
                slot = min(await self._with_witnesses(slot), key=lambda each: abs(each - last))
        if self._last is None or slot != self._last[0]:
            self.by_our_clock.observe(slot, time.monotonic())
        self._last = slot, time.monotonic()
        return slot

    async def _with_witnesses(self, slot: int) -> list[int]:
        """Ask again, and ask in another way: an account is read at the finalized slot."""
        async with self._rpc.vouched():
            again = await finalized_slot(self._rpc)
            with suppress(RpcError):
                if account := await fetch_account(self._rpc, self._program, length=0):
                    return [slot, again, account.slot]
            return [slot, again, await finalized_slot(self._rpc)]
