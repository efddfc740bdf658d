"""Read saved transactions: JSON or JSON Lines, in any wrapping that a node or a script gives."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fairwatch.chain.events import Reading
from fairwatch.chain.keys import PHANTOM_SIGNATURE
from fairwatch.chain.reader import Reader
from fairwatch.chain.records import Record, Records
from fairwatch.chain.transaction import Notification, NotificationParams, Transaction
from fairwatch.chain.wrappings import FETCH, TOO_DEEP, Block, Found, Slotless, unwrap
from fairwatch.errors import FairwatchError
from fairwatch.saved_json import LOOK_AHEAD, MAX_LINE_BYTES, split_records, what_was_written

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

_BUFFER_BYTES = 2**16
_PROGRESS_RECORDS = 4096

_UNUSABLE = "not a usable transaction"
_RUNS_ON = "the line goes on after its record. Write one record a line, with no comma after it"
_OTHER_TEXTS = (
    (re.compile(r"\s*[1-9A-HJ-NP-Za-km-z]{86,88}\b"), f"this is only a signature. {FETCH}"),
    (re.compile("Transaction executed in slot"), "run `solana confirm -v` with --output json"),
    (re.compile(r"\s*Program \w+ invoke"), f"this log lacks its signature and slot. {FETCH}"),
    (re.compile(r"\s*<"), f"this is a web page. {FETCH}"),
    (re.compile(r"[^\s{\[\"]"), "the line is other text. Keep nothing but JSON in the file"),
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
        self._records = Records(may_spill=reader.may_spill)
        self._has_slotless = False
        self._slot_of: dict[str, int] = {}
        self._orphans: defaultdict[str, list[Record]] = defaultdict(list)

    def add(self, record: Record) -> None:
        self._has_slotless |= record.slot is None
        self._records.add(record)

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
        orphans = [record for records in self._orphans.values() for record in records]
        self._add_in(None, orphans)
        in_blocks = {record.signature for record in orphans}
        timed = self._records if self._has_slotless else ()
        # For each second, one of its slots.
        known = sorted({e.time: e.slot for e in timed if e.time and e.slot is not None}.items())
        refused: dict[Unreadable, None] = {}
        for record in self._records.take():
            if record.slot is not None or not _says_anything(record):
                yield record
            elif record.signature in in_blocks:
                refused[Unreadable(record.path, record.line, _NO_BLOCK_SLOT)] = None
            elif self._reader.needs_slots:
                refused[Unreadable(record.path, record.line, _NO_SLOT)] = None
            else:
                self._reader.slotless.add(record.signature)
                yield record.placed(_estimate(record.time or 0, known), None, None)
        yield from refused

    def _add_in(self, slot: int | None, records: list[Record]) -> None:
        for record in records:
            # A stream may leave transactions out of a block, so their places are only an order.
            self.add(replace(record.placed(slot, None, None), slot=slot, index=None))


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


class _Frame(Struct, gc=False):
    result: Transaction | None = None
    params: NotificationParams | None = None


_decode_transaction = msgspec.json.Decoder(Transaction).decode
_decode_frame = msgspec.json.Decoder(_Frame).decode


def read_files(
    paths: Iterable[Path], reader: Reader, progress: Callable[[int], None] = lambda _count: None
) -> Iterator[Reading | Unreadable]:
    """Yield each bad record as it is met, and then what each transaction holds, once.

    Raise FairwatchError if two records of one transaction disagree.
    """
    saved = read_saved(paths, reader, progress)
    return (found.reading if isinstance(found, Record) else found for found in saved)


def read_saved(
    paths: Iterable[Path], reader: Reader, progress: Callable[[int], None] = lambda _count: None
) -> Iterator[Record | Unreadable]:
    placer, count = Placer(reader), 0
    for path in paths:
        source = str(path)
        try:
            with cast(BufferedReader, path.open("rb", _BUFFER_BYTES)) as file:
                for line, text in split_records(file, path):
                    yield from _read(text, source, line, reader, placer)
                    if not (count := count + 1) % _PROGRESS_RECORDS:
                        progress(count)
        except OSError as error:
            raise FairwatchError(f"Cannot read {path}: {error.strerror}.") from None
    yield from placer.finish()


def _read(
    text: bytes | str, path: str, line: int, reader: Reader, placer: Placer
) -> list[Unreadable]:
    """Give the placer what the text holds, and return what is wrong with it."""
    if isinstance(text, str):
        return [Unreadable(path, line, text)]
    if (usual := _as_a_node_wrote_it(text)) and not _take(usual, path, line, reader, placer):
        return []
    problems = (_take(found, path, line, reader, placer) for found in _parse(text))
    return [Unreadable(path, line, reason) for reasons in problems for reason in reasons]


def _as_a_node_wrote_it(text: bytes) -> Transaction | Notification | None:
    """The usual records, read in one pass. Any doubt sends a record the slower way."""
    if len(text) > MAX_LINE_BYTES:
        return None
    try:
        try:
            found: Transaction | None = _decode_transaction(text)
        except msgspec.ValidationError:
            frame = _decode_frame(text)
            if frame.params:
                return frame.params.result
            found = frame.result
    except (ValueError, RecursionError):
        return None
    return found if found and found.meta and found.meta.log_messages is not None else None


def _parse(text: bytes) -> list[Found]:
    if len(text) > MAX_LINE_BYTES:
        limit = f"the record is over the limit of {MAX_LINE_BYTES >> 20} MiB"
        return [_not_json(text) or f"{limit}. Save one transaction or block a line, as jq -c does"]
    try:
        return [*unwrap(msgspec.json.decode(text), {})]
    except ValueError as error:
        if "trailing characters" in str(error) and text.startswith(b"{"):
            return [f"not valid JSON: {_RUNS_ON}"]
        return [_not_json(text) or f"not valid JSON: {error}"]
    except RecursionError:
        return [TOO_DEEP]


def _not_json(text: bytes) -> str | None:
    beginning = text[:LOOK_AHEAD].decode(errors="replace")
    others = (cause for form, cause in _OTHER_TEXTS if form.match(beginning))
    cause = what_was_written(beginning) or next(others, None)
    return cause and f"not valid JSON: {cause}"


def _take(found: Found, path: str, line: int, reader: Reader, placer: Placer) -> list[str]:
    """Return why it, or each such part of it, cannot be used."""
    problems: list[str] = []
    try:
        match found:
            case Transaction():
                placer.add(Record.of_transaction(path, line, found, reader.transaction(found)))
            case Notification():
                if found.value.signature != PHANTOM_SIGNATURE:
                    reading = reader.notification(found)
                    placer.add(Record.of_notification(path, line, found, reading))
            case Slotless(each):
                record = Record.of_transaction(path, line, each, reader.transaction(each))
                placer.add(replace(record, slot=None))
            case Block():
                records = []
                for transaction in found.transactions:
                    try:
                        reading = reader.transaction(transaction)
                        records.append(Record.of_transaction(path, line, transaction, reading))
                    except ValueError as error:
                        problems.append(f"{_UNUSABLE}: {error}")
                placer.block(found, records)
            case _:
                problems.append(found)
    except ValueError as error:
        problems.append(f"{_UNUSABLE}: {error}")
    return problems
