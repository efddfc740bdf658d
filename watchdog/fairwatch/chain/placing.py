"""Give a slot to saved records that lack theirs, from the records that they were saved with."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.events import Event, Reading
from fairwatch.chain.reader import Reader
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


class Place(NamedTuple):
    path: str
    line: int


class Placer:
    """Holds readings back until a later record, or the end of the input, settles their slots."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.slot_at: dict[int | None, int] = {}
        """By block time: one slot of that second."""
        self._slot_of: dict[str, int] = {}
        self._orphans: defaultdict[str, list[tuple[Place, list[Reading]]]] = defaultdict(list)
        self._timed: list[tuple[int, str, Reading]] = []

    def block(self, place: Place, block: Block, readings: list[Reading]) -> Iterator[Reading]:
        """A block's slot is the `parentSlot` of the one that names it as the previous block."""
        if block.previous_blockhash != block.blockhash:
            self._slot_of[block.previous_blockhash] = block.parent_slot
            for _, waiting in self._orphans.pop(block.previous_blockhash, ()):
                yield from (_in_slot(each, block.parent_slot) for each in waiting)
        slot = self._slot_of.get(block.blockhash) if block.slot is None else block.slot
        if slot is not None:
            yield from (_in_slot(each, slot) for each in readings)
            return
        yield from (each for each in readings if not _says_anything(each))
        if waiting := [*filter(_says_anything, readings)]:
            self._orphans[block.blockhash].append((place, waiting))

    def slotless(
        self, place: Place, time: int, signature: str, reading: Reading
    ) -> Iterator[Reading | Unreadable]:
        if not _says_anything(reading):
            yield reading
        elif self._reader.needs_slots:
            yield Unreadable(*place, _NO_SLOT)
        else:
            self._timed.append((time, signature, reading))

    def finish(self) -> Iterator[Reading | Unreadable]:
        for waiting in self._orphans.values():
            yield from (Unreadable(*place, _NO_BLOCK_SLOT) for place, _ in waiting)
        known = [(t, slot) for t, slot in self.slot_at.items() if t is not None and self._timed]
        known.sort()
        for time, signature, reading in self._timed:
            self._reader.slotless.add(signature)
            yield _in_slot(reading, _estimate(time, known))


def _estimate(time: int, known: list[tuple[int, int]]) -> int:
    """A slot that keeps the order of block times, among those of `known` too."""
    at = bisect_left(known, (time, 0))
    if not 0 < at < len(known):
        near_time, near_slot = known[min(at, len(known) - 1)] if known else (0, 0)
        return max(0, near_slot + (time - near_time) * _SLOTS_A_SECOND)
    (first_time, first_slot), (last_time, last_slot) = known[at - 1 : at + 1]
    return first_slot + (last_slot - first_slot) * (time - first_time) // (last_time - first_time)


def _says_anything(reading: Reading) -> bool:
    return bool(reading.events or reading.blind_spot or reading.from_callees)


def _in_slot(reading: Reading, slot: int) -> Reading:
    def moved(event: Event) -> Event:
        return replace(event, slot=slot)

    return replace(
        reading,
        events=[*map(moved, reading.events)],
        blind_spot=reading.blind_spot and replace(reading.blind_spot, slot=slot),
        from_callees=[*map(moved, reading.from_callees)],
    )
