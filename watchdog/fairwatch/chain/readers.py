"""Read a transaction for several games, of one program or of several, as one reading."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count

import msgspec
from msgspec.structs import replace

from fairwatch.chain.events import FIRST_INPUT, Event, Reading
from fairwatch.chain.inputs import POSITIONS_OF_A_RUN, Input, call_number, is_aside
from fairwatch.chain.loader import UPGRADE_POSITION
from fairwatch.chain.logs import scan_logs
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import Notification, Transaction

IGNORED, UNLISTED = "ignored", "unlisted"
"""The kinds of input that a further program's events become, where no moment reads them."""


class Readers(Reader):
    """A bare event does not name its program, so only the main program's stay bare.

    Each part reads for one game. Where two want one position, the later part's inputs all move.
    """

    def __init__(
        self, whole: Reader, parts: Sequence[Reader], ignored: Mapping[str, tuple[bytes, ...]]
    ) -> None:
        """`whole` is for the main program's events. `ignored` gives their prefixes by program."""
        super().__init__(whole.program, whole.is_known, may_hide_play=whole.may_hide_play)
        self._parts, self._ignored = parts, ignored
        for part in parts:
            part.decimals = self.decimals
        self.plain, self.events = False, any(part.events for part in parts)
        self.programs = {program for part in parts for program in part.programs}

    def transaction(self, transaction: Transaction) -> Reading:
        readings, others = self._apart(lambda part: part.transaction(transaction))
        logs = (transaction.meta and transaction.meta.log_messages) or ()
        # With no event, the money is recorded as the first program that ran would have it.
        idle = [not any(part.program in line for line in logs) for part in self._parts]
        alone = not any(reading.events for reading in readings)
        for number, (part, reading) in enumerate(zip(self._parts, readings, strict=True)):
            if reading.events or (alone and number == idle.index(min(idle))):
                part.add_records(reading, transaction, None)
        return _joined(readings, others)

    def notification(self, notification: Notification) -> Reading:
        reading = _joined(*self._apart(lambda part: part.notification(notification)))
        logs = notification.value.logs or ()
        reading.incomplete |= any(
            e.events and scan_logs(logs, e.program).self_calls for e in self._parts
        )
        return reading

    def _apart(self, read: Callable[[Reader], Reading]) -> tuple[list[Reading], list[Event]]:
        """Each part's reading, and the upgrades and asides, which have no record of money."""
        readings = [*map(read, self._parts)]
        emitted = {event.payload for reading in readings for event in reading.events}
        taken: set[int] = set()
        heard: set[str] = set()
        upgrades: list[Event] = []
        asides = self._take_asides(readings, taken)
        for part, reading in zip(self._parts, readings, strict=True):
            bare = [event for event in reading.events if event.position < FIRST_INPUT]
            inputs = [e for e in reading.events if FIRST_INPUT <= e.position < UPGRADE_POSITION]
            further = part.program != self.program
            named = msgspec.json.encode(Input(kind="upgrade", program=part.program))
            upgrades += (
                replace(event, payload=named) if further else event
                for event in reading.events
                if event.position == UPGRADE_POSITION
            )
            reading.events = _clear_of(taken, inputs)
            if part.events and part.program not in heard:
                heard.add(part.program)
                reading.events[:0] = (
                    _clear_of(taken, [*self._named(part, bare)]) if further else bare
                )
            if further:
                reading.unlogged = 0
                spot = reading.blind_spot
                reading.blind_spot = spot and replace(spot, events_seen=None)
            # One of the casino's programs may call another.
            reading.from_callees = [e for e in reading.from_callees if e.payload not in emitted]
            self.saw_text_event |= part.saw_text_event
        return readings, [*upgrades[:1], *asides]

    def _take_asides(self, readings: list[Reading], taken: set[int]) -> list[Event]:
        """A call that is one game's moment is no other game's aside."""
        asides, read = [], []
        for part, reading in zip(self._parts, readings, strict=True):
            asides.append([*filter(is_aside, reading.events)])
            reading.events = [event for event in reading.events if not is_aside(event)]
            inputs = (e for e in reading.events if FIRST_INPUT <= e.position < UPGRADE_POSITION)
            read.append({(part.program, call_number(event)) for event in inputs})
        kept = []
        for part, own, its in zip(self._parts, asides, read, strict=True):
            others = {call for calls in read for call in calls} - its
            kept += _clear_of(
                taken, [e for e in own if (part.program, call_number(e)) not in others]
            )
        return kept

    def _named(self, part: Reader, events: list[Event]) -> Iterator[Event]:
        for event in events:
            if not part.is_known(event.payload):
                kind = (
                    IGNORED if event.payload.startswith(self._ignored[part.program]) else UNLISTED
                )
                payload = msgspec.json.encode(
                    Input(kind=kind, program=part.program, event=event.payload)
                )
                yield replace(event, position=FIRST_INPUT + event.position, payload=payload)


def _joined(readings: list[Reading], others: list[Event]) -> Reading:
    events = [*(event for each in readings for event in each.events), *others]
    return Reading(
        sorted(events, key=lambda event: event.position),
        next(filter(None, (each.blind_spot for each in readings)), None),
        any(each.beyond_logs for each in readings),
        readings[0].failed,
        next(filter(None, (each.from_callees for each in readings)), ()),
        any(each.incomplete for each in readings),
        max(each.unlogged for each in readings),
        next(filter(None, (each.lone_record for each in readings)), None),
    )


def _clear_of(taken: set[int], inputs: list[Event]) -> list[Event]:
    """Move them together to positions that are free, and take those."""
    shifts = count(0, POSITIONS_OF_A_RUN)
    shift = next(by for by in shifts if taken.isdisjoint(e.position + by for e in inputs))
    taken.update(event.position + shift for event in inputs)
    return [replace(event, position=event.position + shift) for event in inputs]
