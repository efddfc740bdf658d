"""A month's allowance of requests, and what is given up to keep within it."""

import asyncio
import math
import time
from collections import deque
from typing import Literal

import structlog

log = structlog.get_logger()

MONTH_SECONDS = 30 * 86_400
OptionalWork = Literal["start_timing", "unlisted_notifications", "mentions", "payments"]

# Each stops at this share of the allowance, so the first is the first to go.
_SHARES: dict[OptionalWork, float] = {
    "start_timing": 0.85,
    "unlisted_notifications": 0.9,
    "mentions": 0.95,
    "payments": 1,
}
_LOSSES: dict[OptionalWork, str] = {
    "start_timing": "fewer starts are measured, so the test of their timing is weaker",
    "unlisted_notifications": "notifications that the node never lists are not looked up",
    "mentions": "transactions that only mention the program wait, and are shown as a gap",
    "payments": "some payments are not checked, and their rounds say so",
}
_MEMORY_SECONDS = 86_400
# Starting up takes a handful of requests, which say nothing about the month.
_START_UP_REQUESTS, _SHORTEST_BASIS_SECONDS = 15, 60
_GIVEN_UP_SECONDS = 600
_LOOK_SECONDS, _REPEAT_WARNING_SECONDS = 2, 3600


class Budget:
    """Counts one process's requests over the last day. With no `monthly` limit it only counts."""

    def __init__(self, monthly: int | None = None) -> None:
        self.monthly = monthly
        self.per_second = monthly / MONTH_SECONDS if monthly else math.inf
        self._began = time.monotonic()
        self._minutes: deque[list[int]] = deque()
        self._refused_at: dict[OptionalWork, float] = {}

    def spend(self) -> None:
        minute = int(time.monotonic() // 60)
        if not self._minutes or self._minutes[-1][0] != minute:
            self._minutes.append([minute, 0])
            while self._minutes[0][0] <= minute - _MEMORY_SECONDS // 60:
                self._minutes.popleft()
        self._minutes[-1][1] += 1

    def projected(self) -> float:
        """Requests in a month, at the pace so far."""
        return self._spent() / max(self._seconds(), _SHORTEST_BASIS_SECONDS) * MONTH_SECONDS

    def exceeded(self) -> bool:
        allowed = self.per_second * max(self._seconds(), _SHORTEST_BASIS_SECONDS)
        return self._spent() > allowed + _START_UP_REQUESTS

    def grant(self, work: OptionalWork, wanted: int = 1) -> int:
        """Return how many of the wanted requests this work may make now."""
        # A payment that is passed over is never checked, so it does not wait out the start-up.
        seconds = max(self._seconds(), _SHORTEST_BASIS_SECONDS * (work == "payments"))
        spare = _SHARES[work] * self.per_second * seconds - self._spent()
        if not self.monthly or spare >= wanted or not wanted:
            return wanted
        if not self.given_up()[work]:
            log.warning("giving up optional work for rpc_budget", work=work, effect=_LOSSES[work])
        self._refused_at[work] = time.monotonic()
        return max(0, int(spare))

    def given_up(self) -> dict[OptionalWork, bool]:
        lately = time.monotonic() - _GIVEN_UP_SECONDS
        return {work: self._refused_at.get(work, -math.inf) > lately for work in _SHARES}

    async def watch(self) -> None:
        """Rounds are never dropped to keep the budget, so say when they cost more than it."""
        warned_at = -math.inf
        while self.monthly:
            await asyncio.sleep(_LOOK_SECONDS)
            if self.exceeded() and time.monotonic() - warned_at > _REPEAT_WARNING_SECONDS:
                warned_at = time.monotonic()
                log.warning(
                    "rpc_budget cannot be kept; every round is still audited",
                    budget=self.monthly,
                    projected=round(self.projected()),
                    remedy="raise rpc_budget, or give a --ws endpoint that works",
                )

    def _spent(self) -> int:
        return sum(requests for _minute, requests in [*self._minutes])

    def _seconds(self) -> float:
        return min(time.monotonic() - self._began, _MEMORY_SECONDS)
