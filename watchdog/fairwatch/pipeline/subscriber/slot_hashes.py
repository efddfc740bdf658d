"""Record the SlotHashes sysvar. No node keeps its history, so what is missed stays unchecked."""

from fairwatch.audit.model import RecordedHash
from fairwatch.chain.accounts import SLOT_HASHES, fetch_account, parents_in
from fairwatch.chain.rpc import Rpc, RpcError
from fairwatch.pipeline.runtime import Runtime, repeat
from fairwatch.pipeline.subscriber.feed import STAGE
from fairwatch.store.inbox import Changes
from fairwatch.store.session import Session

# The sysvar holds 512 blocks, about 100 seconds of the shortest slots: nine reads can fail.
_READ_SECONDS = 10


async def read_slot_hashes(rpc: Rpc, *, second_opinion: bool = False) -> list[RecordedHash]:
    """Oldest first."""
    sysvar = await fetch_account(rpc, SLOT_HASHES, second_opinion=second_opinion)
    if sysvar is None:
        raise RpcError("getAccountInfo failed: the node has no SlotHashes sysvar")
    return [RecordedHash(*each) for each in parents_in(sysvar.data)]


async def record_slot_hashes(runtime: Runtime, rpc: Rpc) -> None:
    async def record() -> None:
        records = await read_slot_hashes(rpc)
        await runtime.write(STAGE, lambda session: _store(session, records))
        runtime.rounds_changed.ring()

    await repeat(record, _READ_SECONDS, "cannot read slot hashes; their check may not run")


def _store(session: Session, records: list[RecordedHash]) -> None:
    known = session.history.recorded_hashes(records[0].slot, records[-1].slot)
    if new := [each for each in records if each.slot not in known]:
        session.history.record_hashes(new)
        session.inbox.put(Changes(recorded_slots=(new[0].slot, new[-1].slot)))
