"""Record the SlotHashes sysvar. No node keeps its history, so what is missed stays unchecked."""

import math
import time
from functools import partial

import structlog

from fairwatch.audit.casino import Casino
from fairwatch.audit.engine.core import Engine
from fairwatch.audit.model import RecordedHash
from fairwatch.chain.accounts import SLOT_HASHES, SLOT_HASHES_KEPT, fetch_account, parents_in
from fairwatch.chain.endpoint import NODE_BEHIND
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.pipeline.runtime import Runtime
from fairwatch.pipeline.subscriber.feed import STAGE
from fairwatch.store.engine_storage import SqlStorage
from fairwatch.store.session import Session

log = structlog.get_logger()

# The sysvar holds about 100 seconds of the shortest slots, so two such reads can fail.
_READ_SECONDS = 30
# How long rounds are held back for a node that is only down or behind.
_PATIENCE_SECONDS = 30
_RETRY_SECONDS = 2


async def read_slot_hashes(
    rpc: Rpc, *, node_slot: int | None = None, second_opinion: bool = False
) -> list[RecordedHash]:
    """Oldest first."""
    sysvar = await fetch_account(
        rpc, SLOT_HASHES, node_slot=node_slot, second_opinion=second_opinion
    )
    if sysvar is None:
        raise RpcError("getAccountInfo failed: the node has no SlotHashes sysvar")
    if sysvar.slot < (node_slot or 0):
        raise RpcError("getAccountInfo failed: the node is behind", NODE_BEHIND)
    return [RecordedHash(*each) for each in parents_in(sysvar.data)]


class HashRecorder:
    """Reads before rounds are published, so that none is verified with that check pending."""

    def __init__(self, runtime: Runtime, rpc: Rpc) -> None:
        self._runtime = runtime
        self._rpc = rpc
        self._due_at = -math.inf
        self._failing_since: float | None = None
        self._warned = False

    async def read(self, tip: int, newest_slot: int) -> list[RecordedHash]:
        """Raise RpcError if the transactions up to `newest_slot` should wait for another try."""
        now, awaited = time.monotonic(), 0 < newest_slot > tip - SLOT_HASHES_KEPT
        if not awaited and now < self._due_at:
            return []
        try:
            records = await read_slot_hashes(self._rpc, node_slot=newest_slot * awaited)
        except RpcError as error:
            self._failing_since = self._failing_since or now
            failing_for = now - self._failing_since
            passing = error.outage or error.code == NODE_BEHIND
            if awaited and passing and failing_for < _PATIENCE_SECONDS:
                raise
            if not self._warned:
                log.warning("cannot read slot hashes; their check is not run", reason=str(error))
            self._warned = True
            self._due_at = now + min(_READ_SECONDS, _RETRY_SECONDS + failing_for)
            return []
        self._due_at, self._failing_since, self._warned = now + _READ_SECONDS, None, False
        return records

    async def store(self, records: list[RecordedHash]) -> None:
        if records:
            await self._runtime.write(STAGE, partial(_store, self._runtime.casino, records))


def _store(casino: Casino, records: list[RecordedHash], session: Session) -> None:
    known = session.history.recorded_at(each.slot for each in records)
    if new := [each for each in records if each.slot not in known]:
        session.history.record_hashes(new)
        started = session.history.started_between(new[0].slot, new[-1].slot)
        Engine(casino, SqlStorage(session)).review(started)
