"""Read a program's most recent transactions."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial

from fairwatch.chain.events import Event, Reading
from fairwatch.chain.fetch import fetch_reading
from fairwatch.chain.listing import Cursor, Listed, list_page
from fairwatch.chain.reader import Reader
from fairwatch.chain.rpc import Rpc, RpcError, persist
from fairwatch.chain.transaction import Transaction
from fairwatch.onboarding.emitters import could_be_event

_BATCH = 32
_ATTEMPTS = 5
# About twenty games, which is the least that a layout can be read from.
_FEWEST = 60
# Anyone can bury a program under failed transactions.
_MAX_PAGES = 50

Progress = Callable[[int, int], None]
"""Is told how many transactions have been read, and of how many."""


class _Keeper(Reader):
    """Keeps the transactions, for what their events do not say."""

    def __init__(self, program: str, text_events: bool) -> None:
        super().__init__(program, could_be_event, text_events=text_events)
        self.kept: dict[str, Transaction] = {}

    def transaction(self, transaction: Transaction) -> Reading:
        reading = super().transaction(transaction)
        if not reading.blind_spot:
            self.kept[transaction.signature] = transaction
        return reading


class Sample:
    """An unbroken stretch of history, back from the tip."""

    def __init__(
        self, rpc: Rpc, program: str, progress: Progress, *, text_events: bool = False
    ) -> None:
        self.program = program
        self._reader = _Keeper(program, text_events)
        self._whole: list[Transaction] = []
        self.transactions = 0
        self.missed = 0
        """Listed, but not to be had."""
        self.exhausted = False
        self.cut_short = False
        """By the node's rate limit."""
        self._rpc = rpc
        self._progress = progress
        self._events: list[Event] = []
        self._queue: list[Listed] = []
        self._seen: set[str] = set()
        self._cursor: Cursor | None = None
        self._pages_left = _MAX_PAGES

    @property
    def events(self) -> list[Event]:
        """In chain order."""
        return self._events[::-1]

    @property
    def whole(self) -> list[Transaction]:
        """Those that could be read to the end, in chain order."""
        return self._whole[::-1]

    async def grow(self, size: int, seconds: float | None = None) -> None:
        """Read on until `size` successful transactions were asked for, or history ends.

        With `seconds`, settle for fewer if the node allows too few requests in that time.
        """
        until = math.inf if seconds is None else time.monotonic() + seconds
        fewest = min(size, self._asked + _FEWEST)
        while True:
            rate = self._rpc.rate_for("getTransaction")
            if seconds is not None:
                affordable = self._asked + rate * (until - time.monotonic())
                self.cut_short |= affordable < size
                size = int(max(fewest, min(size, affordable)))
            if (wanted := min(_BATCH, max(4, int(2 * rate)), size - self._asked)) <= 0:
                return
            while self._pages_left and len(self._queue) < wanted:
                await self._list_more()
            if not self._queue:
                self.exhausted = True
                return
            total = size if self._pages_left else min(size, self._asked + len(self._queue))
            batch, self._queue = self._queue[:wanted], self._queue[wanted:]
            self._progress(self._asked, total)
            await self._read(batch)

    @property
    def _asked(self) -> int:
        return self.transactions + self.missed

    async def _read(self, batch: list[Listed]) -> None:
        outcomes = await asyncio.gather(*map(self._fetch, batch))
        errors = [each for each in outcomes if isinstance(each, RpcError)]
        if len(errors) == len(batch) and (errors[0].outage or not self.transactions):
            raise errors[0]
        for reading in outcomes:
            if isinstance(reading, Reading):
                self._events += reversed(reading.events)
        self._whole += filter(None, (self._reader.kept.pop(e.signature, None) for e in batch))
        self.missed += len(errors)
        self.transactions += len(batch) - len(errors)

    async def _list_more(self) -> None:
        page = await persist(partial(list_page, self._rpc, self.program, 0, self._cursor))
        for entry in page.entries:
            if entry.err is None and entry.signature not in self._seen:
                self._seen.add(entry.signature)
                self._queue.append(entry)
        self._cursor = page.cursor
        self._pages_left = self._pages_left - 1 if page.cursor else 0

    async def _fetch(self, listed: Listed) -> Reading | RpcError:
        try:
            fetch = partial(fetch_reading, self._rpc, self._reader, listed)
            return await persist(fetch, _ATTEMPTS)
        except RpcError as error:
            return error
