"""How far the subscriber has listed and the verifiers have come: checkpoints and offsets."""

import time
from collections.abc import Callable, Mapping
from copy import copy
from secrets import token_hex
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import (
    ClauseElement,
    Connection,
    Dialect,
    bindparam,
    case,
    delete,
    func,
    select,
    update,
)

from fairwatch.store.schema import offsets, state, watermarks
from fairwatch.store.sql import delete_rows, execute_many, insert, insert_new, upsert

T = TypeVar("T")

Place = tuple[str, int]
"""A topic and one of its partitions."""

_EPOCH, _CHECKPOINT = "epoch", "checkpoint"
_CHECKPOINTS = select(state.c.name, state.c.value).where(state.c.name.startswith(_CHECKPOINT))
_LOCKED_EPOCH = select(state.c.value).where(state.c.name == _EPOCH).with_for_update(read=True)


class State:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, name: str, kind: type[T]) -> T | None:
        text = self._connection.scalar(select(state.c.value).where(state.c.name == name))
        return None if text is None else msgspec.json.decode(text, type=kind)

    def put(self, name: str, value: object) -> None:
        upsert(self._connection, state, [(name, msgspec.json.encode(value).decode())])

    def forget(self, name: str) -> None:
        self._connection.execute(delete(state).where(state.c.name == name))


class Offsets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def of(self, topic: str) -> dict[int, int]:
        """By partition: the first offset that is not stored."""
        rows = self._connection.execute(select(offsets).where(offsets.c.topic == topic))
        return {row.partition: row.next_offset for row in rows}

    def advance(self, reached: Mapping[Place, int]) -> None:
        rows = [(*place, offset) for place, offset in sorted(reached.items())]
        execute_many(self._connection, _advance_offset, rows)

    def reset(self, reached: Mapping[Place, int]) -> None:
        delete_rows(self._connection, offsets, sorted(reached))
        self.advance(reached)

    def clear(self) -> None:
        self._connection.execute(delete(offsets))


def _advance_offset(dialect: Dialect) -> ClauseElement:
    statement = insert(dialect, offsets)
    return statement.on_conflict_do_update(
        index_elements=offsets.primary_key,
        set_={"next_offset": statement.excluded.next_offset},
        where=offsets.c.next_offset < statement.excluded.next_offset,
    )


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
    slot_seconds: float | None = None
    """The length of a slot, once it has been measured."""
    silence_allowed: float | None = None
    """Seconds that may pass without the chain being seen to move, at the subscriber's pace."""
    backfill_slot: int = 0
    """The subscriber found this much history waiting, when it began or came back."""


_decode_checkpoint = msgspec.json.Decoder(Checkpoint).decode


class MonitorProgress(Struct, frozen=True):
    """How far the monitor has come."""

    slot: int = 0
    timeline_slot: int = 0
    """Slots are settled up to here. A fresh gap holds it back."""
    overdue_slot: int = 0
    """Rounds whose time-out passed up to here have been held against our blind spots."""
    overdue_after: float = 0
    """That waits until this time, since the events of a gap that healed may be on the bus."""
    weighed: dict[str, int] = {}
    """By game: the signals have taken the rounds that began up to here."""

    def weighed_slot(self, game: str) -> int:
        return self.weighed.get(game, self.timeline_slot)


class Coverage:
    def __init__(self, connection: Connection, state: State, lock: Callable[[str], None]) -> None:
        self._lock = lock
        self._connection = connection
        self._state = state
        self.offsets = Offsets(connection)
        self._list: str | None = None

    def of(self, list_name: str) -> "Coverage":
        """With the checkpoint of one followed address. That of the first has no name."""
        own = copy(self)
        own._list = list_name
        return own

    def checkpoints(self) -> dict[str, Checkpoint]:
        rows = self._connection.execute(_CHECKPOINTS)
        return {name[len(_CHECKPOINT) + 1 :]: _decode_checkpoint(value) for name, value in rows}

    def checkpoint(self) -> Checkpoint | None:
        """With several lists, the audit has come only as far as the slowest."""
        lists = self.checkpoints()
        if self._list is not None or len(lists) < 2:
            return lists.get(self._list or "")
        return replace(
            min(lists.values(), key=lambda each: each.listed_slot),
            chain_slot=max(each.chain_slot for each in lists.values()),
            chain_seen_at=min(each.chain_seen_at for each in lists.values()),
            backfill_slot=max(each.backfill_slot for each in lists.values()),
        )

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        self._state.put(f"{_CHECKPOINT} {self._list or ''}".rstrip(), checkpoint)

    def merge_checkpoint(self, ours: Checkpoint) -> None:
        """Another subscriber may be ahead of this one."""
        theirs = self._locked_checkpoint() or ours
        if ours.listed_slot >= theirs.listed_slot:
            self.save_checkpoint(replace(ours, first_slot=min(ours.first_slot, theirs.first_slot)))

    def backdate(self, chain_seen_at: float) -> None:
        """After our clock has stepped back, the stored time lies in the future."""
        if (stored := self._locked_checkpoint()) and stored.chain_seen_at > time.time():
            self.save_checkpoint(replace(stored, chain_seen_at=chain_seen_at))

    def allow_silence(self, seconds: float) -> None:
        if (stored := self._locked_checkpoint()) and stored.silence_allowed != seconds:
            self.save_checkpoint(replace(stored, silence_allowed=seconds))

    def rewind(self, checkpoint: Checkpoint) -> None:
        """Every position had run ahead of the chain, on a node's word."""
        slot = max(0, checkpoint.listed_slot)
        self._lock("monitor")
        self._lock("checkpoint")
        self.save_checkpoint(checkpoint)
        self.retreat(slot)
        progress = self.monitor_progress()
        weighed = {game: min(its, slot) for game, its in progress.weighed.items()}
        slots = min(progress.slot, slot), min(progress.timeline_slot, slot)
        self.save_monitor_progress(MonitorProgress(*slots, weighed=weighed))
        if self.pruned_slot() > slot:
            self.save_pruned_slot(slot)

    def audited_slot(self) -> int:
        """Everything up to here is verified and reviewed, or is shown as a gap."""
        progress = self.monitor_progress()
        return min(self.verified_slot(), progress.slot)

    def monitor_progress(self) -> MonitorProgress:
        return self._state.get("review", MonitorProgress) or MonitorProgress()

    def save_monitor_progress(self, progress: MonitorProgress) -> None:
        self._state.put("review", progress)

    def pruned_slot(self) -> int:
        return self._state.get("pruned_slot", int) or 0

    def save_pruned_slot(self, slot: int) -> None:
        self._state.put("pruned_slot", slot)

    def verified_slot(self) -> int:
        return self._connection.scalar(select(func.min(watermarks.c.slot))) or 0

    def highest_mark(self) -> int:
        return self._connection.scalar(select(func.max(watermarks.c.slot))) or 0

    def advance(self, slots: Mapping[int, int], partitions: int, epoch: str | None = None) -> None:
        """Take, by partition, the slot up to which its messages are now stored.

        With an `epoch`, do so only if that is still the current one.
        """
        if epoch is not None and not self._hold_epoch(epoch):
            return
        known = self._connection.scalar(select(func.count()).select_from(watermarks)) or 0
        if known < partitions:
            # A partition that has not reported yet must hold the audited slot back.
            floor = self.verified_slot()
            added = [(each, floor) for each in range(known, partitions)]
            insert_new(self._connection, watermarks, added)
        rows = [(slot, partition, slot) for partition, slot in sorted(slots.items())]
        execute_many(self._connection, _advance_watermark, rows)

    def retreat(self, slot: int) -> None:
        """Less is done than was thought: the audit now begins earlier, or the bus lost messages."""
        self.begin_epoch()
        lowered = case((watermarks.c.slot > slot, slot), else_=watermarks.c.slot)
        self._connection.execute(update(watermarks).values(slot=lowered))

    def forget_partitions(self) -> None:
        """For a change of bus. The verified slot stays as it is."""
        self.retreat(self.verified_slot())
        self._connection.execute(delete(watermarks).where(watermarks.c.partition > 0))
        self.offsets.clear()

    def epoch(self) -> str | None:
        """A mark on a durable bus can outlive its truth, so it counts only in its own epoch."""
        return self._state.get(_EPOCH, str)

    def begin_epoch(self) -> None:
        self._state.put(_EPOCH, token_hex(8))

    def _locked_checkpoint(self) -> Checkpoint | None:
        self._lock("checkpoint")
        return self.checkpoint()

    def _hold_epoch(self, epoch: str) -> bool:
        """The shared lock makes a retreat wait for this transaction, and then undo it."""
        value = self._connection.scalar(_LOCKED_EPOCH)
        return value is not None and msgspec.json.decode(value) == epoch


def _advance_watermark(_dialect: Dialect) -> ClauseElement:
    its, behind = watermarks.c.partition == bindparam("its"), watermarks.c.slot < bindparam("new")
    return update(watermarks).values(slot=bindparam("slot")).where(its, behind)
