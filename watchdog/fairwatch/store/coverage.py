"""How far the subscriber has listed, and how far the verifiers have come."""

from collections.abc import Mapping

from msgspec import Struct
from sqlalchemy import Connection, case, delete, func, select, update

from fairwatch.store.schema import watermarks
from fairwatch.store.sql import insert
from fairwatch.store.state import State


class Checkpoint(Struct, frozen=True):
    first_slot: int
    """Where this audit begins."""
    listed_slot: int
    """Every transaction up to here is on the bus or in the backlog."""
    resume_slot: int
    """The next listing goes down to here."""
    anchored: bool
    """`resume_slot` holds a transaction that we saw. A listing that shows it has no hole."""
    chain_slot: int
    chain_seen_at: float
    """When the chain was last seen to move, by our own clock."""


class Review(Struct, frozen=True):
    """How far the monitor has come."""

    slot: int = 0
    timeline_slot: int = 0
    """Rounds that ended up to here have been fed to the timeline. A fresh gap holds it back."""


class Coverage:
    def __init__(self, connection: Connection, state: State) -> None:
        self._connection = connection
        self._state = state

    def checkpoint(self) -> Checkpoint | None:
        return self._state.get("checkpoint", Checkpoint)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._state.put("checkpoint", checkpoint)

    def audited_slot(self) -> int:
        """Everything up to here is verified and reviewed, or is shown as a gap."""
        verified, review = self.verified_slot(), self.review()
        return verified if review is None else min(verified, review.slot)

    def review(self) -> Review | None:
        return self._state.get("review", Review)

    def save_review(self, review: Review) -> None:
        self._state.put("review", review)

    def verified_slot(self) -> int:
        return self._connection.scalar(select(func.min(watermarks.c.slot))) or 0

    def advance(self, slots: Mapping[int, int], partitions: int) -> None:
        """Take, by partition, the slot up to which its messages are now stored."""
        statement = insert(self._connection.dialect, watermarks)
        known = self._connection.scalar(select(func.count()).select_from(watermarks))
        if known != partitions:
            # A partition that has not reported yet must hold the audited slot back.
            floor = self.verified_slot()
            rows = [{"partition": each, "slot": floor} for each in range(partitions)]
            self._connection.execute(statement.on_conflict_do_nothing(), rows)
            self._connection.execute(delete(watermarks).where(watermarks.c.partition >= partitions))
        for partition, slot in sorted(slots.items()):
            behind = (watermarks.c.partition == partition) & (watermarks.c.slot < slot)
            self._connection.execute(update(watermarks).where(behind).values(slot=slot))

    def retreat(self, slot: int) -> None:
        """The audit now begins earlier, so less of it is done."""
        lowered = case((watermarks.c.slot > slot, slot), else_=watermarks.c.slot)
        self._connection.execute(update(watermarks).values(slot=lowered))
