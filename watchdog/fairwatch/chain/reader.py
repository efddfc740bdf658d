"""Read all that one casino's games ask of a transaction, or of its notification."""

from binascii import a2b_base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count

import msgspec
from msgspec.structs import replace

from fairwatch.chain.balances import (
    LONE_RECORD,
    Movements,
    PaymentRecord,
    decimals_in,
    movements_of,
    record_position,
)
from fairwatch.chain.events import (
    CUT_SHORT,
    FIRST_INPUT,
    INPUTS_UNSEEN,
    SELF_CALLS_UNSEEN,
    BlindSpot,
    Event,
    Reading,
    read_notification,
    read_transaction,
)
from fairwatch.chain.inputs import (
    FIRST_ASIDE,
    POSITIONS_OF_A_RUN,
    Collector,
    Gather,
    Input,
    Request,
    call_number,
    is_aside,
)
from fairwatch.chain.keys import PHANTOM_SIGNATURE
from fairwatch.chain.loader import UPGRADE_POSITION, upgrade_in, upgrade_notified
from fairwatch.chain.logs import DATA, TEXT, scan_logs
from fairwatch.chain.transaction import Notification, Transaction

_MOST_MINTS = 10_000

TEXT_EVENTS_HINT = (
    "The program writes events as text, as Anchor did before 0.23, and those were not read. "
    "If it logs no text that a player chooses, set text_events = true."
)

SLOTLESS_HINT = (
    "Some records lack their slot, as `solana confirm` saves them, and were put in order by their "
    "block times. The order of their rounds' transactions, time-outs, void rates and the timing "
    "of starts were not checked. Save what getTransaction returns to check those too."
)

_encode = msgspec.json.Encoder().encode

IGNORED, UNLISTED = "ignored", "unlisted"
"""The kinds of input that a further program's events become, where no moment reads them."""


class Reader:
    may_spill = True
    """Its readings are plain, and so can wait in a file."""

    def __init__(
        self,
        program: str,
        is_known: Callable[[bytes], bool] = lambda _payload: False,
        requests: Mapping[str, Request] | None = None,
        *,
        events: bool = True,
        text_events: bool = False,
        balances: bool = False,
        may_hide_play: Callable[[Event], bool] = lambda _event: False,
        gatherers: Sequence[Gather] = (),
    ) -> None:
        """`is_known` tells a game's event. Without `events`, only the requests are read."""
        self.program = program
        self.is_known = is_known
        self._balances, self._gatherers = balances, gatherers
        self.may_hide_play = may_hide_play
        self.needs_slots = False
        """A record that lacks its slot cannot be judged."""
        self.slotless: set[str] = set()
        """The signatures of saved records that lacked one. Their events' slots are estimates."""
        self.decimals: dict[str, int | None] = {}
        """By mint, as the transactions give them."""
        self.saw_text_event = False
        """A game's event was written as text, and not read."""
        self.plain = not requests and not text_events
        self.programs = {program, *(each.program or program for each in (requests or {}).values())}
        self.events = events
        self._text_events = text_events
        self._collector = Collector(program, requests) if requests else None

    def transaction(self, transaction: Transaction) -> Reading:
        """Raise MalformedTransactionError if the parts that are read contradict each other."""
        if self._text_events:
            transaction = self._with_text_events(transaction)
        meta = transaction.meta
        logs = (meta.log_messages if meta else None) or []
        reading = read_transaction(transaction, self.program)
        emitted = None if reading.blind_spot else [each.payload for each in reading.events]
        if meta and not reading.failed:
            if self._collector and not self._is_bare(self._collector, reading, logs):
                place = transaction.slot, transaction.transaction_index, transaction.block_time
                blank = Event(transaction.signature, place[0], place[1], 0, place[2], b"")
                self._add_inputs(self._collector, reading, logs, transaction, blank)
            if not reading.events:
                self._look_for_text_events(logs)
        if self._balances:
            self.add_records(reading, transaction, emitted)
        if meta and not reading.failed:
            self._add_asides(reading, logs, transaction)
            reading.events += upgrade_in(transaction, logs, self.program)
        return reading

    def movements(self, transaction: Transaction) -> Movements | None:
        read = self._with_text_events(transaction) if self._text_events else transaction
        return movements_of(read, self.program)

    def notification(self, notification: Notification) -> Reading:
        value = notification.value
        logs = value.logs or []
        if self._text_events:
            logs = self._as_data(logs)
            notification = replace(notification, value=replace(value, logs=logs))
        reading = read_notification(notification, self.program)
        if value.err is None and logs:
            if self._collector and not self._is_bare(self._collector, reading, logs):
                blank = Event(value.signature, notification.context.slot, None, 0, None, b"")
                self._add_inputs(self._collector, reading, logs, None, blank)
            if not reading.events:
                self._look_for_text_events(logs)
            self._add_asides(reading, logs, None)
            if value.signature != PHANTOM_SIGNATURE:
                reading.events += upgrade_notified(notification, self.program)
        return reading

    def is_plain(self, logs: Sequence[str]) -> bool:
        """Whether a whole log that holds an event needs no more than its events read."""
        if self._collector is None or self._text_events:
            return self.plain
        return self._collector.has_nothing_beside_event(logs)

    def _is_bare(self, collector: Collector, reading: Reading, logs: Sequence[str]) -> bool:
        whole = bool(reading.events) and reading.blind_spot is None
        return whole and collector.has_nothing_beside_event(logs)

    def _add_inputs(
        self,
        collector: Collector,
        reading: Reading,
        logs: Sequence[str],
        transaction: Transaction | None,
        blank: Event,
    ) -> None:
        spot = reading.blind_spot
        whole_log = bool(logs) and not (spot and spot.reason == CUT_SHORT)
        collected = collector.collect(logs, whole_log, transaction)
        if not self.events:
            reading.events, reading.from_callees = [], ()
            if logs and (not collected.short or (spot and spot.reason == SELF_CALLS_UNSEEN)):
                reading.blind_spot = None
        if collected.short and reading.blind_spot is None:
            reading.blind_spot = BlindSpot(blank.signature, blank.slot, INPUTS_UNSEEN)
        reading.incomplete = collected.incomplete
        reading.beyond_logs |= transaction is not None
        reading.events += (
            replace(blank, position=position, payload=payload)
            for position, payload in collected.payloads.items()
        )

    def _add_asides(self, reading: Reading, logs: Sequence[str], found: Transaction | None) -> None:
        for gather in self._gatherers:
            asides = gather(self.program, logs, found, reading.events)
            reading.incomplete |= asides is None
            if found and asides:
                place = found.signature, found.slot, found.transaction_index
                reading.events += (
                    Event(*place, FIRST_ASIDE + at, found.block_time, msgspec.json.encode(each))
                    for at, each in asides.items()
                )

    def add_records(
        self, reading: Reading, transaction: Transaction, emitted: list[bytes] | None
    ) -> None:
        if (movements := movements_of(transaction, self.program, emitted)) is None:
            return
        # Token accounts are listed last.
        changes, known = movements.balances.changes, self.decimals
        new = changes and changes[-1].mint and any(e.mint and e.mint not in known for e in changes)
        if new and transaction.meta and len(known) < _MOST_MINTS:
            known |= decimals_in(transaction.meta)
        failed, time = reading.failed is not None, transaction.block_time
        place = transaction.signature, transaction.slot, transaction.transaction_index
        for event in reading.events.copy():
            record = _encode(PaymentRecord(event.payload, movements, failed))
            reading.events.append(Event(*place, record_position(event.position), time, record))
        if not reading.events:
            record = _encode(PaymentRecord(b"", movements, failed))
            reading.lone_record = Event(*place, LONE_RECORD, time, record)

    def _with_text_events(self, transaction: Transaction) -> Transaction:
        if (meta := transaction.meta) is None:
            return transaction
        logs = self._as_data(meta.log_messages or [])
        return replace(transaction, meta=replace(meta, log_messages=logs))

    def _as_data(self, logs: Sequence[str]) -> list[str]:
        """Anchor before 0.23 wrote its events as text. Only a known one is taken for an event."""
        return [DATA + line[len(TEXT) :] if self._holds_event(line) else line for line in logs]

    def _holds_event(self, line: str) -> bool:
        with suppress(ValueError):
            text = line[len(TEXT) :]
            return line.startswith(TEXT) and self.is_known(a2b_base64(text, strict_mode=True))
        return False

    def _look_for_text_events(self, logs: Sequence[str]) -> None:
        if not self.saw_text_event and any(map(self._holds_event, logs)):
            self.saw_text_event = bool(scan_logs(self._as_data(logs), self.program).payloads)


class Readers(Reader):
    """Reads a transaction for several games, of one program or of several, as one reading.

    A bare event does not name its program, so only the main program's stay bare. Each part reads
    for one game. Where two want one position, the later part's inputs all move.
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
