"""Read JSON and JSON Lines as people save them, and say what a file holds in place of JSON."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fairwatch.errors import FairwatchError

MAX_LINE_BYTES = 16 * 2**20
MAX_DOCUMENT_BYTES = 512 * 2**20
COMPRESSED = (b"\x1f\x8b", b"PK\x03\x04")
LOOK_AHEAD = 4000

_HOPELESS_RECORDS = 20
_MAX_INDENT = 256
_MAX_OPENING_LINES = 100

# An array, or an object that continues on an indented line, behind any comments.
_SPANS_LINES = re.compile(
    rb"(?:\s*(?:#|//|```)[^\n]*\n)*\s*(?:\[|\{[^\n]*(?<![}\r])\r?\n(?:[ \t]+\S|\"))"
)
_ARRAY_THEN_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\[.*\][ \t\r]*+\n\s*+[\[{].*[\]}]\s*+")
_FIRST_KEY = re.compile(r'\{\s*"\w+"')
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")

_PRINTED = "it is an object as Python printed it. Save it with json.dump, or solders' to_json()"
_LOGGED = "it is an object as console.log printed it. Save it with JSON.stringify"
CAUSES = (
    (re.compile(r"""[\s\[(]*\{(?:\s*'|(?s:.*?)":\s*(?:None|True|False)\b)"""), _PRINTED),
    (re.compile(r"[\s\[]*[A-Z]\w+(?:\(| \{)"), _PRINTED),
    (re.compile(r"[\s\[]*\{\s*[A-Za-z_]\w*:"), _LOGGED),
    (re.compile(r"[\s\[]*\{\s*[“”]"), "its quotes are curly. Save it from a plain text editor"),
)

Texts = Iterable[tuple[int, bytes | str]]
"""Each top-level JSON value with the line on which it begins. A string says why reading ends."""


class NotJsonError(FairwatchError):
    pass


def read_bytes(path: Path, limit: int, name: str | None = None) -> bytes:
    """Stop one byte past the limit."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise FairwatchError(f"Cannot read {name or path}: {error.strerror}.") from None


def parse_document(text: bytes, source: str, limit: int) -> Any:
    """For a file that is one value, and of no use unless it is whole."""
    if len(text) > limit:
        raise FairwatchError(f"{source} is over the limit of {limit >> 20} MiB.")
    try:
        return json.loads(text)
    except ValueError as error:
        cause = what_was_written(text[:LOOK_AHEAD].decode(errors="replace")) or error
        raise NotJsonError(f"{source} is not valid JSON: {cause}.") from None
    except RecursionError:
        raise NotJsonError(f"{source} is nested too deeply.") from None


def what_was_written(text: str, start: int = 0) -> str | None:
    """`start` is where the record begins."""
    beginning = text[start : start + LOOK_AHEAD]
    return next((cause for form, cause in CAUSES if form.match(beginning)), None)


class Scanner:
    """Steps through a text's values, and through its arrays item by item.

    At each step, call `decode`. If that fails, set `end` to where reading should go on.
    """

    def __init__(self, text: str, decoder: json.JSONDecoder, between: re.Pattern[str]) -> None:
        self.line, self.end = 1, 0
        self.open_arrays = 0
        self._text, self._decoder, self._between = text, decoder, between
        self._start = 0

    def __iter__(self) -> Iterator[int]:
        """Yield where each value begins."""
        text = self._text
        while (gap := self._between.match(text, self.end)) and (at := gap.end()) < len(text):
            if text[at] == "[" or (text[at] == "]" and self.open_arrays):
                self.open_arrays += 1 if text[at] == "[" else -1
                self.end = at + 1
            else:
                self.line += str.count(text, "\n", self._start, at)
                self._start = at
                yield at

    def decode(self) -> Any:
        """Raise ValueError or RecursionError."""
        value, self.end = self._decoder.raw_decode(self._text, self._start)
        return value


def split_records(file: BufferedReader, path: Path) -> Texts:
    head = file.peek()
    if head.startswith(COMPRESSED):
        raise FairwatchError(f"{path} is compressed. Unpack it first.")
    encoding = json.detect_encoding(head)
    lines = iter(partial(file.readline, MAX_LINE_BYTES + 1), b"")
    if encoding.startswith("utf-8") and not _SPANS_LINES.match(head.removeprefix(codecs.BOM_UTF8)):
        return _split_lines(lines)
    # An array begins a document, unless it ends with its line and a whole value follows.
    opening: list[bytes] = []
    for line in islice(lines, _MAX_OPENING_LINES):
        opening.append(line)
        if sum(not each.isspace() for each in opening) == 2:
            break
    if _ARRAY_THEN_LINE.fullmatch(content := b"".join(opening)):
        return _split_lines(chain(opening, lines))
    too_long = path.is_file() and path.stat().st_size > MAX_DOCUMENT_BYTES
    if too_long or len(content := content + file.read(MAX_DOCUMENT_BYTES + 1)) > MAX_DOCUMENT_BYTES:
        raise FairwatchError(
            f"{path} is one JSON document of over {MAX_DOCUMENT_BYTES >> 20} MiB. "
            "Save it as JSON Lines in UTF-8, which has no limit: jq -c '.[]'"
        )
    return _split_document(_Document(content, encoding, "replace"))


def _split_lines(lines: Iterator[bytes]) -> Texts:
    for number, line in enumerate(lines, 1):
        rest = line
        while len(rest) > MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = next(lines, b"")
        # Joining files with `cat` leaves byte order marks in the middle.
        if (text := line.removeprefix(codecs.BOM_UTF8)) and not text.isspace():
            yield number, text


class _Document(str):
    """For each error, `json` would search all the text before it, for a line that we never use."""

    __slots__ = ()

    def count(self, *_: object) -> int:
        return 0

    rfind = count


def _split_document(text: _Document) -> Texts:
    """Take arrays element by element, so that damage to one loses no other."""
    values = Scanner(text, json.JSONDecoder(), _BETWEEN_VALUES)
    printed = what_was_written(text) is not None
    in_vain = whole = 0
    for start in values:
        line = values.line
        if in_vain == _HOPELESS_RECORDS:
            yield line, f"{in_vain} records before this are damaged alike, so the rest was not read"
            return
        try:
            values.decode()
            whole += text[start] == "{"
        except (ValueError, RecursionError) as error:
            values.end = _next_sibling(text, start)
            # Records that are cut short nest, so that each try reads a thousand of them.
            in_vain += isinstance(error, RecursionError) or (printed and not whole)
        yield line, text[start : values.end].encode(errors="replace")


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
