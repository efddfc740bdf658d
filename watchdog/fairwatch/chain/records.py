"""Saved records of one transaction: whether they agree, and which of them is the fullest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations
from math import inf

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fairwatch import scratch
from fairwatch.chain.balances import FIRST_PAYMENT, event_position, fingerprints, read_record
from fairwatch.chain.events import CUT_SHORT, FIRST_INPUT, NO_LOGS, Event, Reading
from fairwatch.chain.inputs import is_aside, read_input
from fairwatch.chain.logs import TRUNCATED
from fairwatch.chain.transaction import JsonBody, Notification, Transaction
from fairwatch.errors import FairwatchError

_STATED = {
    "failed": "whether it failed",
    "slot": "its slot",
    "time": "its block time",
    "index": "its place in the block",
    "lamports": "its balances",
    "tokens": "its token balances",
}
# The parts of an input that read alike in every encoding.
_INPUT_PARTS = ("kind", "program", "line", "event", "data", "accounts", "text", "events")
_SPILT_AT_ONCE = 5000
_INSERT = "INSERT INTO records VALUES (?, ?, ?)"


class _Detail(Struct, array_like=True, frozen=True, order=True, gc=False):
    """How much a record tells of the instructions. Records alike in this give the same inputs."""

    message: bool
    uncut: bool
    inner_instructions: bool
    stack_heights: bool
    token_owners: bool
    unparsed: bool


class Record(Struct, array_like=True, gc=False):
    """What was read of one saved transaction. A fact that the record does not state is None."""

    path: str
    line: int
    signature: str
    reading: Reading
    failed: bool | None
    slot: int | None
    time: int | None = None
    index: int | None = None
    lamports: int | None = None
    tokens: int | None = None
    """With `lamports`: a fingerprint of those balances."""
    detail: _Detail | None = None
    """Only where the reading has inputs."""
    notified: bool = False

    @classmethod
    def of_transaction(cls, path: str, line: int, found: Transaction, reading: Reading) -> "Record":
        meta, events = found.meta, reading.events
        return cls(
            path,
            line,
            events[0].signature if events else found.signature,
            reading,
            meta.err is not None if meta else None,
            found.slot,
            found.block_time,
            found.transaction_index,
            *fingerprints(meta),
            _detail(found) if events and events[-1].position >= FIRST_INPUT else None,
        )

    @classmethod
    def of_notification(
        cls, path: str, line: int, found: Notification, reading: Reading
    ) -> "Record":
        value, slot = found.value, found.context.slot
        return cls(path, line, value.signature, reading, value.err is not None, slot, notified=True)

    def placed(self, slot: int | None, time: int | None, index: int | None) -> "Record":
        """The same, with whichever of these are given."""
        given = {"slot": slot, "time": time, "index": index}
        known = {name: value for name, value in given.items() if value is not None}
        reading, spot = self.reading, self.reading.blind_spot
        moved = replace(
            reading,
            events=[replace(event, **known) for event in reading.events],
            blind_spot=replace(spot, slot=slot) if spot and slot is not None else spot,
            lone_record=reading.lone_record and replace(reading.lone_record, **known),
            from_callees=tuple(replace(event, **known) for event in reading.from_callees),
        )
        return replace(self, reading=moved, **known)


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Record).decode


class DisagreementError(FairwatchError):
    def __init__(self, one: Record, other: Record, subject: str) -> None:
        super().__init__(
            f"{one.path}:{one.line} and {other.path}:{other.line} are records of one "
            f"transaction, {one.signature}, but disagree on {subject}. Fetch it again with "
            "getTransaction from a node that you trust, and keep only that record."
        )
        self.lines, self.subject = (one.line, other.line), subject


class Records:
    """One record for each signature, whatever the order in which they come."""

    def __init__(self, *, may_spill: bool = True) -> None:
        self._first: dict[str, Record] = {}
        self._repeated: dict[str, list[Record]] = {}
        self._most = scratch.MOST_IN_MEMORY if may_spill else inf
        self._spilt: scratch.Scratch | None = None

    def add(self, record: Record) -> None:
        if (first := self._first.setdefault(record.signature, record)) is not record:
            known = self._repeated.get(record.signature, [first])
            if not any(replace(record, path=seen.path, line=seen.line) == seen for seen in known):
                self._repeated[record.signature] = [*known, record]
        if len(self._first) > self._most:
            self._spill()

    def __iter__(self) -> Iterator[Record]:
        """Before `take`: at least one record of each transaction."""
        yield from self._first.values()
        if self._spilt:
            yield from _unpacked(self._spilt.read("SELECT body FROM records"))

    def take(self) -> Iterator[Record]:
        """Raise DisagreementError first, if any two disagree.

        They come in the order of first mention, or of slots if there were too many for memory.
        """
        if self._spilt:
            yield from _reconciled_on_disk(self._spill())
        for signature, records in self._repeated.items():
            self._first[signature] = _reconciled(records)
        # Each is let go as it is taken, so that its memory serves the audit.
        left = [*reversed(self._first.values())]
        self._first, self._repeated = {}, {}
        while left:
            yield left.pop()

    def _spill(self) -> scratch.Scratch:
        self._spilt = self._spilt or scratch.Scratch("CREATE TABLE records (name, slot, body);")
        held = (self._repeated.get(name, [first]) for name, first in self._first.items())
        self._spilt.write(_INSERT, (_row(record) for records in held for record in records))
        self._first, self._repeated, self._most = {}, {}, min(self._most, _SPILT_AT_ONCE)
        return self._spilt


def _reconciled_on_disk(spilt: scratch.Scratch) -> Iterator[Record]:
    spilt.index("records", "name")
    spilt.write("CREATE TABLE repeated AS SELECT name FROM records GROUP BY 1 HAVING count() > 1")
    for (name,) in spilt.read("SELECT name FROM repeated"):
        same = Records(may_spill=False)
        for record in _unpacked(spilt.read("SELECT body FROM records WHERE name = ?", name)):
            same.add(record)
        spilt.write("DELETE FROM records WHERE name = ?", [(name,)])
        spilt.write(_INSERT, map(_row, same.take()))
    spilt.index("records", "slot")
    yield from _unpacked(spilt.read("SELECT body FROM records ORDER BY slot"))
    spilt.close()


def _row(record: Record) -> tuple[int, int | None, bytes]:
    return hash(record.signature), record.slot, _pack(record)


def _unpacked(rows: Iterable[tuple[bytes]]) -> Iterator[Record]:
    return (_unpack(body) for (body,) in rows)


def _reconciled(records: list[Record]) -> Record:
    # A node also notifies attempts that it gave up, so only the transaction shows a failure.
    if any(record.failed and not record.notified for record in records):
        records = [record for record in records if record.failed or not record.notified]
    for one, other in combinations(records, 2):
        if subject := _disagreement(one, other):
            raise DisagreementError(one, other, subject)
    stated = zip(*((record.slot, record.time, record.index) for record in records), strict=True)
    slot, time, index = (next((e for e in values if e is not None), None) for values in stated)
    fullest, *others = sorted(records, key=_fullness, reverse=True)
    events = {event.position: event for event in fullest.reading.events}
    # A whole notification lacks the balances and instructions that a cut transaction has.
    for other in others:
        own = {event.position: event.payload for event in other.reading.events}
        for event in (event for event in other.reading.events if event.position >= FIRST_INPUT):
            declaring = events.get(event_position(event.position))
            if event.position < FIRST_PAYMENT or (
                declaring and declaring.payload == own.get(declaring.position)
            ):
                events.setdefault(event.position, event)
    lone = next(filter(None, (record.reading.lone_record for record in (fullest, *others))), None)
    reading = replace(fullest.reading, events=[*events.values()], lone_record=lone)
    return replace(fullest, reading=reading).placed(slot, time, index)


def _fullness(record: Record) -> tuple[object, ...]:
    reading = record.reading
    return (
        not reading.blind_spot,
        not reading.incomplete,
        len(reading.events),
        not record.notified,
        (record.lamports is not None) + (record.tokens is not None),
        [record.detail] if record.detail else [],
        # Records that are equally full must give one result in any order.
        msgspec.json.encode(reading),
    )


def _disagreement(one: Record, other: Record) -> str | None:
    for fact, subject in _STATED.items():
        if _differ(getattr(one, fact), getattr(other, fact)):
            return subject
    if _denies_events(one.reading, other.reading) or _denies_events(other.reading, one.reading):
        return "its events"
    if _denies_inputs(one, other) or _denies_inputs(other, one):
        return "its instructions or its log"
    return None


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other


def _denies_events(one: Reading, other: Reading) -> bool:
    """Whether the other has an event that this one would have shown, or has them in other order."""
    (logged, sent), (their_logged, their_sent) = _emitted(one), _emitted(other)
    for own, theirs in ((logged, their_logged), (_called(one), _called(other))):
        if theirs[: len(own)] != own[: len(theirs)] or (len(theirs) > len(own) and not _cut(one)):
            return True
    lacking = Counter(their_sent) - Counter(logged + sent)
    return bool(lacking) and one.beyond_logs and not one.blind_spot


def _cut(reading: Reading) -> bool:
    return reading.blind_spot is not None and reading.blind_spot.reason in (CUT_SHORT, NO_LOGS)


def _emitted(reading: Reading) -> tuple[list[bytes], list[bytes]]:
    """What the log shows, and what only the instructions do."""
    payloads = [event.payload for event in reading.events if event.position < FIRST_INPUT]
    logged = max(0, len(payloads) - reading.unlogged)
    return payloads[:logged], payloads[logged:]


def _called(reading: Reading) -> list[bytes]:
    return [event.payload for event in reading.from_callees]


def _denies_inputs(one: Record, other: Record) -> bool:
    own = {event.position: event for event in one.reading.events}
    whole = _is_whole(one.reading)
    alike = whole and _is_whole(other.reading) and _form(one) == _form(other)
    for theirs in (event for event in other.reading.events if event.position >= FIRST_INPUT):
        if (ours := own.get(theirs.position)) is None:
            if whole and theirs.position < FIRST_PAYMENT and not is_aside(theirs):
                return True
        elif ours.payload != theirs.payload and (
            alike or any(map(_differ, _essence(ours), _essence(theirs)))
        ):
            return True
    return False


def _is_whole(reading: Reading) -> bool:
    return not (reading.blind_spot or reading.incomplete)


def _form(record: Record) -> tuple[object, ...]:
    return record.detail, record.lamports, record.tokens


def _essence(event: Event) -> list[object]:
    if event.position < FIRST_PAYMENT:
        made = read_input(event.payload)
        if made.about:
            return [made.kind, made.program, made.data, made.about]
        return [getattr(made, part) for part in _INPUT_PARTS]
    movements = read_record(event.payload).movements
    return [movements.signers, [change.account for change in movements.balances.changes]]


def _detail(transaction: Transaction) -> _Detail | None:
    if (meta := transaction.meta) is None:
        return None
    body, inner = transaction.transaction, meta.inner_instructions
    message = bytes(body.message) if isinstance(body, JsonBody) else b""
    return _Detail(
        message != b"{}",
        bool(meta.log_messages) and TRUNCATED not in (meta.log_messages or ()),
        inner is not None,
        not inner or all(call.stack_height for group in inner for call in group.instructions),
        b'"programId"' in bytes(meta.post_token_balances),
        b'"pubkey"' not in message,
    )
