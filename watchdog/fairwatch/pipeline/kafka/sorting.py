"""Sort what a poll returned into a batch, dead letters, and signs of loss. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from fairwatch.chain.events import BlindSpot
from fairwatch.pipeline.bus import Batch
from fairwatch.pipeline.kafka.messages import (
    BlindSpotMessage,
    EventMessage,
    UnreadableError,
    read_message,
)
from fairwatch.pipeline.kafka.recovery import DeadLetter
from fairwatch.store.offsets import Place


class Record(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None


@dataclass
class Sorting:
    program: str
    cluster: str | None
    batch: Batch
    dead: list[tuple[DeadLetter, Record]] = field(default_factory=list)
    replayed: dict[Place, list[int]] = field(default_factory=dict)
    """The offsets of readable messages that this database has been through before."""
    foreign: int = 0
    """Messages about another program, or about this one on another Solana cluster."""

    def add(self, place: Place, records: Sequence[Record], stored: int) -> None:
        """`stored` is the partition's first offset that the database has not been through."""
        batch = self.batch
        for record in records:
            try:
                message = read_message(record.value)
            except UnreadableError as error:
                if record.offset >= stored:
                    self.dead.append((DeadLetter(*place, record.offset, str(error)), record))
                continue
            if record.offset < stored:
                self.replayed.setdefault(place, []).append(record.offset)
            if message.program != self.program or (
                message.cluster != self.cluster and message.cluster and self.cluster
            ):
                self.foreign += 1
            elif isinstance(message, EventMessage):
                batch.events.append(message.event())
            elif isinstance(message, BlindSpotMessage):
                batch.blind_spots.append(
                    BlindSpot(message.signature, message.slot, message.reason, message.cause)
                )
            elif (message.epoch, message.partitions) == (batch.epoch, batch.partitions):
                batch.watermarks[place[1]] = max(message.slot, batch.watermarks.get(place[1], 0))
        batch.offsets[place] = records[-1].offset + 1


def losses(
    polled: Mapping[Place, Sequence[Record]], stored: Mapping[int, int], ends: Mapping[Place, int]
) -> dict[Place, int]:
    """Find partitions that skip offsets, or have shrunk. Return where each goes on."""
    lost = {}
    for place, records in polled.items():
        owed = stored.get(place[1], 0)
        new = sum(record.offset >= owed for record in records)
        if ends[place] < owed:
            lost[place] = records[0].offset
        elif new and records[-1].offset + 1 - owed != new:
            lost[place] = records[-new].offset
    return lost
