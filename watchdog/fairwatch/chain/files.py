"""Read saved transactions: JSON or JSON Lines, in any wrapping that a node or a script gives."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader, TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import cast

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from fairwatch.chain.events import Reading
from fairwatch.chain.reader import Reader
from fairwatch.chain.transaction import (
    BlockPosition,
    JsonBody,
    Notification,
    NotificationParams,
    Slot,
    Transaction,
    TransactionMeta,
    UnixTime,
)
from fairwatch.errors import FairwatchError

MAX_LINE_BYTES = 16 * 2**20
MAX_DOCUMENT_BYTES = 512 * 2**20
_MAX_WRAPPING = 4
_MAX_INDENT = 256
_BUFFER_BYTES = 2**16

# An array, or an object that continues on an indented line, behind any comments.
_SPANS_LINES = re.compile(
    rb"(?:\s*(?:#|//|```)[^\n]*\n)*\s*(?:\[|\{[^\n]*(?<![}\r])\r?\n(?:[ \t]+\S|\"))"
)
_FIRST_KEY = re.compile(r'\{\s*"\w+"')
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")


class Unreadable(Struct, frozen=True):
    path: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.reason}"


class _Record(Struct, rename="camel", gc=False):
    """Any of the wrappings, so that the common case is parsed in one pass."""

    slot: Slot | None = None
    transaction: JsonBody | tuple[str, str] | None = None
    meta: TransactionMeta | None = None
    block_time: UnixTime | None = None
    transaction_index: BlockPosition | None = None
    params: NotificationParams | None = None
    result: "_Record | list[Raw] | int | bool | UnsetType | None" = UNSET
    error: Raw = Raw()


_decode_transaction = msgspec.json.Decoder(Transaction).decode
_decode_record = msgspec.json.Decoder(_Record | list[Raw] | None).decode


def read_file(path: Path, reader: Reader) -> Iterator[Reading | Unreadable]:
    """Yield what each record holds. A bad record is yielded as such, and reading goes on."""
    try:
        with cast(BufferedReader, path.open("rb", _BUFFER_BYTES)) as file:
            yield from read_records(split_records(file, path), str(path), reader)
    except OSError as error:
        raise FairwatchError(f"Cannot read {path}: {error.strerror}.") from None


def read_records(
    records: Iterable[tuple[int, bytes]], source: str, reader: Reader
) -> Iterator[Reading | Unreadable]:
    for line, text in records:
        for found in _as_bare_result(text) or _parse_record(text):
            if isinstance(found, Transaction):
                try:
                    yield reader.transaction(found)
                except ValueError as error:
                    yield Unreadable(source, line, f"not a usable transaction: {error}")
            elif isinstance(found, Notification):
                yield reader.notification(found)
            else:
                yield Unreadable(source, line, found)


def _parse_record(text: bytes | Raw, depth: int = 0) -> Iterator[Transaction | Notification | str]:
    """Yield the transactions in one JSON value, and for each part that is none, the reason."""
    if len(text) > MAX_LINE_BYTES:
        yield f"the record is over the limit of {MAX_LINE_BYTES >> 20} MiB"
        return
    try:
        record = _decode_record(text)
    except msgspec.ValidationError as error:
        yield f"not a getTransaction result or logsNotification frame: {str(error)[:200]}"
    except ValueError as error:
        yield f"not valid JSON: {error}"
    except RecursionError:
        yield "the record is nested too deeply"
    else:
        yield from _unwrap(record, depth)


def split_records(file: BufferedReader, path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield each top-level JSON value's text, with the line on which it begins."""
    encoding = _document_encoding(file, path)
    return _split_document(file, encoding, path) if encoding else _split_lines(file)


def _document_encoding(file: BufferedReader, path: Path) -> str | None:
    """None for a file that can be read a line at a time."""
    head = file.peek()
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise FairwatchError(f"{path} is compressed. Unpack it first.")
    return "utf-8" if _SPANS_LINES.match(head.removeprefix(codecs.BOM_UTF8)) else None


def _as_bare_result(text: bytes) -> tuple[Transaction] | None:
    """The usual record, read without asking which wrapping it has."""
    try:
        return (_decode_transaction(text),) if len(text) <= MAX_LINE_BYTES else None
    except (ValueError, RecursionError):
        return None


def _unwrap(
    record: _Record | list[Raw] | None, depth: int
) -> Iterator[Transaction | Notification | str]:
    if depth > _MAX_WRAPPING:
        yield "the record is nested too deeply"
    elif record is None:
        yield "the node returned null for this transaction; fetch it again"
    elif isinstance(record, list):
        yield from chain.from_iterable(_parse_record(each, depth + 1) for each in record)
    elif record.transaction is not None and record.slot is not None:
        yield Transaction(
            record.slot,
            record.transaction,
            record.meta,
            record.block_time,
            record.transaction_index,
        )
    elif record.params is not None:
        yield record.params.result
    elif record.error and bytes(record.error) != b"null":
        yield "this is an RPC error, not a transaction; fetch it again"
    elif record.result is UNSET:
        yield "not a getTransaction result or logsNotification frame: no slot and transaction"
    elif not isinstance(record.result, int):  # A number only acknowledges a subscription.
        yield from _unwrap(record.result, depth + 1)


def _split_lines(file: BufferedReader) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
        rest = line
        while len(rest) > MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = file.readline(MAX_LINE_BYTES + 1)
        # Joining files with `cat` leaves byte order marks in the middle.
        if (text := line.removeprefix(codecs.BOM_UTF8)) and not text.isspace():
            yield number, text


def _split_document(file: BufferedReader, encoding: str, path: Path) -> Iterator[tuple[int, bytes]]:
    """Take arrays element by element, so that damage to one loses no other."""
    # A pipe has no size to ask for, so that is read up to the limit.
    too_long = path.is_file() and path.stat().st_size > MAX_DOCUMENT_BYTES
    with TextIOWrapper(file, encoding, errors="replace") as reader:
        text = (
            ""
            if too_long
            else "".join(
                islice(iter(lambda: reader.read(2**20), ""), (MAX_DOCUMENT_BYTES >> 20) + 1)
            )
        )
    if too_long or len(text) > MAX_DOCUMENT_BYTES:
        raise FairwatchError(
            f"{path} is one JSON document of over {MAX_DOCUMENT_BYTES >> 20} MiB. "
            "Save it as JSON Lines in UTF-8, which has no limit: jq -c '.[]'"
        )
    skip_value = json.JSONDecoder().raw_decode
    line, counted, end = 1, 0, 0
    while (start := _BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, start)
        counted = start
        try:
            end = skip_value(text, start)[1]
        except (ValueError, RecursionError):
            end = _next_sibling(text, start)
        yield line, text[start:end].encode()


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
