"""Give a slot to saved records that lack theirs, from the records that they were saved with."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.reader import Reader
from fairwatch.chain.records import Record, Records
from fairwatch.chain.wrappings import Block

# Only the order of estimated slots is relied on.
_SLOTS_A_SECOND = 5
_NO_BLOCK_SLOT = (
    "this block lacks its slot: it names only its parentSlot, and slots can be skipped. "
    'Add "slot": N to it, or save the next block too'
)
_NO_SLOT = (
    "it lacks its slot, which `solana confirm` leaves out and these rules depend on. "
    'Add "slot": N to it, or save what getTransaction returns'
)


class Unreadable(Struct, frozen=True):
    path: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}"


class Placer:
    """Holds records until the end of the input, since a later one can complete or deny any."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._records = Records()
        self.add = self._records.add
        self.slot_at: dict[int | None, int] = {}
        """By block time: one slot of that second."""
        self._slot_of: dict[str, int] = {}
        self._orphans: defaultdict[str, list[Record]] = defaultdict(list)

    def block(self, block: Block, records: list[Record]) -> None:
        """A block's slot is the `parentSlot` of the one that names it as the previous block."""
        if block.previous_blockhash != block.blockhash:
            self._slot_of[block.previous_blockhash] = block.parent_slot
            self._add_in(block.parent_slot, self._orphans.pop(block.previous_blockhash, []))
        slot = self._slot_of.get(block.blockhash) if block.slot is None else block.slot
        if slot is None:
            self._orphans[block.blockhash] += records
        else:
            self._add_in(slot, records)

    def finish(self) -> Iterator[Record | Unreadable]:
        """Raise FairwatchError if two records of one transaction disagree."""
        orphans = [each for records in self._orphans.values() for each in records]
        self._add_in(None, orphans)
        in_blocks = {each.signature for each in orphans}
        known: list[tuple[int, int]] | None = None
        refused: dict[Unreadable, None] = {}
        for record in self._records.take():
            if record.slot is not None or not _says_anything(record):
                yield record
            elif record.signature in in_blocks:
                refused[Unreadable(record.path, record.line, _NO_BLOCK_SLOT)] = None
            elif self._reader.needs_slots:
                refused[Unreadable(record.path, record.line, _NO_SLOT)] = None
            else:
                if known is None:
                    known = sorted((t, slot) for t, slot in self.slot_at.items() if t is not None)
                self._reader.slotless.add(record.signature)
                yield record.placed(_estimate(record.time or 0, known), None, None)
        yield from refused

    def _add_in(self, slot: int | None, records: list[Record]) -> None:
        for each in records:
            # A stream may leave transactions out of a block, so their places are only an order.
            self.add(replace(each.placed(slot, None, None), slot=slot, index=None))


def _estimate(time: int, known: list[tuple[int, int]]) -> int:
    """A slot that keeps the order of block times, among those of `known` too."""
    at = bisect_left(known, (time, 0))
    if not 0 < at < len(known):
        near_time, near_slot = known[min(at, len(known) - 1)] if known else (0, 0)
        return max(0, near_slot + (time - near_time) * _SLOTS_A_SECOND)
    (first_time, first_slot), (last_time, last_slot) = known[at - 1 : at + 1]
    return first_slot + (last_slot - first_slot) * (time - first_time) // (last_time - first_time)


def _says_anything(record: Record) -> bool:
    reading = record.reading
    return bool(reading.events or reading.blind_spot or reading.from_callees)
