"""Read saved transactions: JSON or JSON Lines, in any wrapping that a node or a script gives."""

import codecs
import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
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
from fairwatch.json_faults import LOOK_AHEAD, what_was_written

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

__all__ = ["Unreadable", "read_file", "read_files", "read_records", "read_saved", "split_records"]

MAX_LINE_BYTES = 16 * 2**20
MAX_DOCUMENT_BYTES = 512 * 2**20
_HOPELESS_RECORDS = 20
_MAX_INDENT = 256
_BUFFER_BYTES = 2**16
_PROGRESS_RECORDS = 4096

# An array, or an object that continues on an indented line, behind any comments.
_SPANS_LINES = re.compile(
    rb"(?:\s*(?:#|//|```)[^\n]*\n)*\s*(?:\[|\{[^\n]*(?<![}\r])\r?\n(?:[ \t]+\S|\"))"
)
_FIRST_KEY = re.compile(r'\{\s*"\w+"')
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")
_UNUSABLE = "not a usable transaction"
_RUNS_ON = "the line goes on after its record. Write one record a line, with no comma after it"
_OTHER_TEXTS = (
    (re.compile(r"\s*[1-9A-HJ-NP-Za-km-z]{86,88}\b"), f"this is only a signature. {FETCH}"),
    (re.compile("Transaction executed in slot"), "run `solana confirm -v` with --output json"),
    (re.compile(r"\s*Program \w+ invoke"), f"this log lacks its signature and slot. {FETCH}"),
    (re.compile(r"\s*<"), f"this is a web page. {FETCH}"),
    (re.compile(r"[^\s{\[\"]"), "the line is other text. Keep nothing but JSON in the file"),
)

_Texts = Iterable[tuple[int, bytes | str]]
"""Each top-level JSON value with the line on which it begins. A string says why reading ends."""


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
    return _readings(read_saved(paths, reader, progress))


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


def read_file(path: Path, reader: Reader) -> Iterator[Reading | Unreadable]:
    return read_files([path], reader)


def read_records(records: _Texts, source: str, reader: Reader) -> Iterator[Reading | Unreadable]:
    placer = Placer(reader)
    for line, text in records:
        yield from _read(text, source, line, reader, placer)
    yield from _readings(placer.finish())


def _readings(found: Iterable[Record | Unreadable]) -> Iterator[Reading | Unreadable]:
    return (each.reading if isinstance(each, Record) else each for each in found)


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
                placer.slot_at[found.block_time] = found.slot
            case Notification():
                if found.value.signature != PHANTOM_SIGNATURE:
                    reading = reader.notification(found)
                    placer.add(Record.of_notification(path, line, found, reading))
            case Slotless(each):
                record = Record.of_transaction(path, line, each, reader.transaction(each))
                placer.add(replace(record, slot=None))
            case Block():
                records = []
                for each in found.transactions:
                    try:
                        reading = reader.transaction(each)
                        records.append(Record.of_transaction(path, line, each, reading))
                    except ValueError as error:
                        problems.append(f"{_UNUSABLE}: {error}")
                placer.block(found, records)
            case _:
                problems.append(found)
    except ValueError as error:
        problems.append(f"{_UNUSABLE}: {error}")
    return problems


def split_records(file: BufferedReader, path: Path) -> _Texts:
    head = file.peek()
    if head.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise FairwatchError(f"{path} is compressed. Unpack it first.")
    encoding = json.detect_encoding(head)
    if encoding.startswith("utf-8") and not _SPANS_LINES.match(head.removeprefix(codecs.BOM_UTF8)):
        return _split_lines(file)
    # A pipe has no size to ask for, so that is read up to the limit.
    too_long = path.is_file() and path.stat().st_size > MAX_DOCUMENT_BYTES
    if too_long or len(content := file.read(MAX_DOCUMENT_BYTES + 1)) > MAX_DOCUMENT_BYTES:
        raise FairwatchError(
            f"{path} is one JSON document of over {MAX_DOCUMENT_BYTES >> 20} MiB. "
            "Save it as JSON Lines in UTF-8, which has no limit: jq -c '.[]'"
        )
    return _split_document(_Document(content, encoding, "replace"))


def _split_lines(file: BufferedReader) -> _Texts:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
        rest = line
        while len(rest) > MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = file.readline(MAX_LINE_BYTES + 1)
        # Joining files with `cat` leaves byte order marks in the middle.
        if (text := line.removeprefix(codecs.BOM_UTF8)) and not text.isspace():
            yield number, text


class _Document(str):
    """For each error, `json` would search all the text before it, for a line that we never use."""

    __slots__ = ()

    def count(self, *_: object) -> int:
        return 0

    rfind = count


def _split_document(text: _Document) -> _Texts:
    """Take arrays element by element, so that damage to one loses no other."""
    skip_value = json.JSONDecoder().raw_decode
    printed = what_was_written(text) is not None
    line, counted, end, in_vain, whole = 1, 0, 0, 0, 0
    while (start := _BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += str.count(text, "\n", counted, start)
        counted = start
        if in_vain == _HOPELESS_RECORDS:
            yield line, f"{in_vain} records before this are damaged alike, so the rest was not read"
            return
        try:
            end = skip_value(text, start)[1]
            whole += text[start] == "{"
        except (ValueError, RecursionError) as error:
            end = _next_sibling(text, start)
            # Records that are cut short nest, so that each try reads a thousand of them.
            in_vain += isinstance(error, RecursionError) or (printed and not whole)
        yield line, text[start:end].encode(errors="replace")


def _next_sibling(text: str, start: int) -> int:
    """Find where the record after a damaged one begins: a brace at the same indentation."""
    if text[start] != "{":
        return found if (found := text.find("\n", start)) >= 0 else len(text)
    before = text[max(0, start - _MAX_INDENT) : start].rpartition("\n")[2]
    if before.strip("\ufeff \t") and (opening := _FIRST_KEY.match(text, start)):
        # In an array on one line, the next record is the next object that begins the same way.
        found = text.find(opening.group(), start + 1)
    else:
        found = text.find("\n" + (before if before.isspace() else "") + "{", start)
    return len(text) if found < 0 else found
