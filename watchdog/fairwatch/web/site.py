"""What the pages and the API share, and their only way to the database.

Visitors get two threads of their own, so two connections. However many there are, the audit keeps
its threads and its connections.
"""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

import structlog
from async_lru import alru_cache

from fairwatch.config.settings import DEFAULT_EXPLORER_URL
from fairwatch.engine.casino import Casino
from fairwatch.engine.tokens import Tokens
from fairwatch.engine.unseen import uncounted_voids
from fairwatch.signals.bounds import Assurance
from fairwatch.store.database import Database, Session
from fairwatch.store.lookups import stored_mints
from fairwatch.store.sql import StoreError
from fairwatch.store.summary import AssuranceReader, Summary, read_summary
from fairwatch.text.plain import transaction_url

T = TypeVar("T")
log = structlog.get_logger()

SUMMARY_SECONDS = 0.2
MAX_WAITING_READS = 256
_THREADS = 2
_MINTS_SECONDS = 2
_REPEAT_WARNING_SECONDS = 60


class BusyError(StoreError):
    """Too many visitors are waiting already."""


class Site:
    def __init__(
        self,
        casino: Casino,
        database: Database,
        *,
        public_url: str | None = None,
        own_url: str = "",
        explorer_url: str = DEFAULT_EXPLORER_URL,
        tokens: Tokens | None = None,
        title: str | None = None,
    ) -> None:
        self.casino = casino
        self.tokens = tokens or Tokens()
        self._mints_read_at = -math.inf
        self.uncounted_voids = uncounted_voids(casino)
        self.database = database
        self.public_url = public_url.rstrip("/") if public_url else None
        self.own_url = self.public_url or own_url
        """For links that are read elsewhere. It is the alerts' too, and trusts no Host header."""
        self.explorer_url = explorer_url
        self.title = title
        self.at_close = ExitStack()
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="web")
        self._waiting = 0
        self._next_warning = 0.0
        self.summary = alru_cache(ttl=SUMMARY_SECONDS)(self._read_summary)
        self._assurance_in = AssuranceReader(casino)
        self.assurance = alru_cache(ttl=SUMMARY_SECONDS)(self._read_assurance)

    async def read(self, work: Callable[[Session], T]) -> T:
        """Run `work` in one read transaction. Raise BusyError at once if too many wait."""
        if self._waiting >= MAX_WAITING_READS:
            raise BusyError("Too many visitors are waiting.")
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, work)
        finally:
            self._waiting -= 1

    def refresh_tokens(self, session: Session) -> None:
        """Take up the decimals that the monitor has learned."""
        if time.monotonic() - self._mints_read_at >= _MINTS_SECONDS:
            stored = {mint: e for mint, e in stored_mints(session).items() if e is not None}
            self.tokens.learned = self.casino.reader.decimals | stored
            self._mints_read_at = time.monotonic()

    def explorer_link(self, signature: str) -> str:
        return transaction_url(self.explorer_url, signature)

    def close(self) -> None:
        self.at_close.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _read_summary(self) -> Summary:
        """All time only. It is one reading, so its `audited_slot` is never ahead of its totals."""
        return await self.read(partial(read_summary, windows=False))

    async def _read_assurance(self) -> list[Assurance]:
        return await self.read(self._assurance_in)

    def _run(self, work: Callable[[Session], T]) -> T:
        try:
            with self.database.read() as session:
                return work(session)
        except StoreError as error:
            # Visitors are not told the cause, and must not be able to fill the log with it.
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + _REPEAT_WARNING_SECONDS
                log.warning("a visitor's read failed", reason=str(error))
            raise
