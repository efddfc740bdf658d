"""History by the page, from a node that has `getTransactionsForAddress`.

It only saves fetches. Whatever it leaves out, garbles or gives in two versions is fetched, and
whatever the list did not name is ignored.
"""

import time
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
import structlog
from msgspec import Raw, Struct

from fairwatch.chain.events import Reading
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import Transaction
from fairwatch.rpc import Rpc
from fairwatch.rpc.endpoint import BULK_HISTORY, METHOD_NOT_FOUND, RpcError
from fairwatch.rpc.listing import PAGE_LIMIT, SMALL_PAGE_LIMIT, Listed
from fairwatch.rpc.pacing import backoff
from fairwatch.rpc.transactions import WHOLE, Fetched, read_listed

log = structlog.get_logger()

# Fewer are as cheap to fetch one by one.
FEWEST = 50
_LONGEST_REST_SECONDS = 3600


class _Page(Struct, rename="camel"):
    data: list[Raw]
    pagination_token: str | None = None


def is_whole(transaction: Transaction, reading: Reading) -> bool:
    """Whether a fetch could add nothing to a transaction that came in bulk."""
    meta = transaction.meta
    if meta is None or reading.blind_spot or reading.incomplete:
        return False
    calls_known = meta.inner_instructions is not None or meta.err is not None
    return calls_known and bytes(meta.post_balances) != b"null"


class BulkHistory:
    def __init__(self, rpc: Rpc, reader: Reader) -> None:
        self._rpc = rpc
        self._reader = reader
        self._limit = PAGE_LIMIT
        self._source: int | None = None
        self._failures = 0
        self._rest_until = 0.0

    @property
    def may_work(self) -> bool:
        return time.monotonic() >= self._rest_until

    async def read(
        self, wanted: Collection[Listed], addresses: Iterable[str]
    ) -> dict[str, Fetched]:
        """Return, by signature, those that could be had. All succeeded, or else all failed."""
        if len(wanted) < FEWEST or not self.may_work:
            return {}
        by_signature, slots = {e.signature: e for e in wanted}, [e.slot for e in wanted]
        status = "succeeded" if next(iter(wanted)).err is None else "failed"
        filters = {"slot": {"gte": min(slots), "lte": max(slots)}, "status": status}
        options = {"commitment": "finalized", "sortOrder": "asc", "filters": filters, **WHOLE}
        found: dict[str, Fetched | None] = {}
        lacking = False
        try:
            for address in addresses:
                await self._gather(address, options, by_signature, found)
        except RpcError as error:
            log.debug("no history in bulk; fetching one by one", reason=str(error))
            self._source, lacking = None, error.code == METHOD_NOT_FOUND
        had = {name: each for name, each in found.items() if each}
        self._failures = 0 if had else self._failures + 1
        if not had:
            wait = backoff(self._failures, 2, _LONGEST_REST_SECONDS)
            self._rest_until = time.monotonic() + (_LONGEST_REST_SECONDS if lacking else wait)
        return had

    async def _gather(
        self,
        address: str,
        options: dict[str, Any],
        wanted: dict[str, Listed],
        found: dict[str, Fetched | None],
    ) -> None:
        """Turn pages while they are worth it. One that comes in two versions is found as None."""
        while len(found) < len(wanted):
            page, known = await self._page(address, options), len(found)
            for each in filter(None, (self._fetched(entry, wanted) for entry in page.data)):
                first = found.setdefault(name := each.transaction.signature, each)
                if first and first.reading != each.reading:
                    found[name] = None
            if not page.pagination_token or len(found) - known < FEWEST // 2:
                return
            options = options | {"paginationToken": page.pagination_token}

    async def _page(self, address: str, options: dict[str, Any]) -> _Page:
        params = [address, options | {"limit": self._limit}]
        try:
            # Listed signatures name their transactions on every cluster.
            async with self._rpc.batch(check=False):
                page, self._source = await self._rpc.call_traced(
                    BULK_HISTORY, params, _Page, only=self._source
                )
        except RpcError as error:
            # Some providers refuse a long page, and some transactions make it too large.
            if error.outage or error.code == METHOD_NOT_FOUND or self._limit == SMALL_PAGE_LIMIT:
                raise
            self._limit = SMALL_PAGE_LIMIT
            return await self._page(address, options)
        return page

    def _fetched(self, entry: Raw, wanted: dict[str, Listed]) -> Fetched | None:
        result = bytes(entry)
        try:
            transaction = msgspec.json.decode(result, type=Transaction)
            listed = wanted.get(transaction.signature)
            if listed is None or not listed.agrees_with(transaction.slot, transaction.failed):
                return None
            fetched = read_listed(self._reader, listed, transaction, result)
        except (ValueError, RecursionError, RpcError):
            return None
        return fetched if is_whole(transaction, fetched.reading) else None
