"""Split a file into records: JSON, JSON Lines or a table, in any Unicode encoding."""

import csv
import json
import re
from collections.abc import Container, Iterable, Iterator, Set
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from fairwatch.bets.model import HASH, Unreadable
from fairwatch.bets.reading.fields import Fields, Mark, fold, literal_decoder, mark_shown_by
from fairwatch.bets.sentences import at, say
from fairwatch.errors import FairwatchError
from fairwatch.saved_json import (
    COMPRESSED,
    MAX_DOCUMENT_BYTES,
    Scanner,
    read_bytes,
    what_was_written,
)

_MAX_ROWS_ABOVE_HEADER = 50
_MAX_BROKEN_LINES = 1000

# Also comments, and the fence around text that was copied from a chat.
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff\x1a]+|(?:```|//|#)[^\r\n]*)*+")
_NOT_A_BET = re.compile(r"```|#|(?:grand )?totals?:?$|sum:?$", re.IGNORECASE)
_JSON_START = re.compile(r'\{|\[\s*(?:[\[\]{"]|$)')
_KEY_COLUMNS = {"scheme", "serverseed", "clientseed", "nonce", "commitment", "outcome", "result"}
_NUMBER_COLUMNS = {"amount", "stake", "payout", "recordedamountwon", "target", "multiplier"}

Record = tuple[str, Any, Mark]
"""Where it is, what it holds, and the decimal mark of its file."""


class File(NamedTuple):
    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path) -> "File":
        if len(content := read_bytes(path, MAX_DOCUMENT_BYTES)) > MAX_DOCUMENT_BYTES:
            size = MAX_DOCUMENT_BYTES >> 20
            raise FairwatchError(f"{path} is over the limit of {size} MiB. Split it.")
        return cls(str(path), content)

    def text(self) -> str:
        """No code page is guessed. Bytes that are not UTF-8 are refused in a field that is read."""
        name, content = self
        if content.startswith((*COMPRESSED, b"\xd0\xcf\x11\xe0")):
            raise FairwatchError(
                say("{name} is compressed or a workbook. Unpack it, or save it as CSV.", name=name)
            )
        try:
            return content.decode(json.detect_encoding(content), "surrogateescape")
        except UnicodeError:
            raise FairwatchError(
                say("{name} is damaged, or is not text. Save it as UTF-8.", name=name)
            ) from None


def read_records(file: File) -> Iterator[Record | Unreadable]:
    text, path = file.text(), file.name
    if not text.strip():
        raise FairwatchError(say("{path} is empty.", path=path))
    between = _BETWEEN_VALUES.match(text)
    is_json = between and _JSON_START.match(text, between.end())
    if is_json:
        return _json_records(text, path)
    refusal = say(
        "{path} is not a bet history: it does not begin as JSON does, and no row "
        "names columns such as scheme, client_seed and nonce.",
        path=path,
    )
    return table_records(text, path, _KEY_COLUMNS, refusal)


def _json_records(text: str, path: str) -> Iterator[Record | Unreadable]:
    """An array is taken one item at a time, so a long one shows progress and a cut one is used."""
    values, broken = Scanner(text, literal_decoder(), _BETWEEN_VALUES), 0
    for number, start in enumerate(values, 1):
        line, depth = values.line, values.open_arrays
        where = f"{path}:{line}"
        if depth:
            where = say("{path}:{line} (record {number})", path=path, line=line, number=number)
        try:
            value = values.decode()
        except (json.JSONDecodeError, RecursionError) as error:
            # In JSON Lines, the next record begins a line. Elsewhere there is no telling.
            broken += 1
            resume = -1 if depth or broken == _MAX_BROKEN_LINES else text.find("\n{", start)
            cause = what_was_written(text, start) or _cause(error)
            if resume < 0:
                reason = say(
                    "not valid JSON, so the rest of the file was not read: {cause}", cause=cause
                )
                yield Unreadable(where, reason)
                return
            yield Unreadable(where, say("not valid JSON: {cause}", cause=cause))
            values.end = resume
        else:
            yield where, value, "usual"
    if values.open_arrays:
        yield Unreadable(path, "the file ends inside an array. Download it again")


def _cause(error: json.JSONDecodeError | RecursionError) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def table_records(
    text: str, path: str, columns: Set[str], refusal: str, lists: Container[str] = ()
) -> Iterator[Record | Unreadable]:
    """The header names two of `columns`. A last column that is among `lists` needs no quotes."""
    try:
        delimiter, header_line = _find_header(text, columns, refusal)
        text = _unpadded(text, delimiter)
        titles = next((row for line, row in _rows(text, delimiter) if line == header_line), None)
        if titles is None:
            raise FairwatchError(refusal)
        header = [cell.strip() for cell in titles]
        names = [fold(name) for name in header if name]

        def rows() -> Iterator[tuple[int, list[str]]]:
            """Read twice and never kept, since a short row takes a hundred times its size."""
            for line, row in _rows(text, delimiter):
                # Sorting a sheet can leave bets above the header, where a title would be.
                in_table = line > header_line or (line < header_line and _is_full_row(row, header))
                if in_table and (
                    _holds_a_bet(row, names) or _swallows_rows(row, delimiter, header)
                ):
                    yield line, row

        mark = _decimal_mark(header, rows()) or ("usual" if delimiter == "," else None)
    except csv.Error as error:
        raise FairwatchError(
            say(
                "{path} is not a readable table: {error}. Look for a quote that is not closed.",
                path=path,
                error=error,
            )
        ) from None
    if len(set(names)) < len(names):
        raise FairwatchError(at(f"{path}:{header_line}", "two columns have one name. Rename one."))
    last = max(place for place, name in enumerate(header) if name)
    for line, row in rows():
        if _swallows_rows(row, delimiter, header):
            reason = "a quote is not closed, so rows after it were not read. Remove the quote"
            yield Unreadable(f"{path}:{line}", reason)
        elif names[-1] in lists and all(cell.strip().isdecimal() for cell in row[last:] if cell):
            yield f"{path}:{line}", _nest(header, [*row[:last], " ".join(row[last:])]), mark
        elif any(map(str.strip, row[len(header) :])):
            reason = say(
                "more cells than the header has. Put quotes around a cell with {quoted}",
                quoted=repr(delimiter),
            )
            yield Unreadable(f"{path}:{line}", reason)
        else:
            yield f"{path}:{line}", _nest(header, row), mark


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with the line on which it begins."""
    reader, lines_read = csv.reader(StringIO(text, newline=""), delimiter=delimiter), 0
    for row in reader:
        if any(row):
            yield lines_read + 1, row
        lines_read = reader.line_num


def _unpadded(text: str, delimiter: str) -> str:
    """If a space follows every delimiter, that one space is no part of any client seed."""
    quoted_or_delimiter = re.compile(f'"[^"]*"|[{delimiter}]( |(?=[\\r\\n]|$))?')
    found = quoted_or_delimiter.finditer(text)
    if not all(match[0].startswith('"') or match[1] is not None for match in found):
        return text
    return quoted_or_delimiter.sub(lambda match: delimiter if match[1] else match[0], text)


def _swallows_rows(row: list[str], delimiter: str, header: list[str]) -> bool:
    """A note may span lines, but none of its later lines has half the header's cells."""
    later_lines = (line for cell in row for line in cell.splitlines()[1:])
    return any(2 * line.count(delimiter) >= len(header) for line in later_lines)


def _is_full_row(row: list[str], header: list[str]) -> bool:
    return 2 * sum(bool(cell.strip()) for cell in row) > len(header) and any(
        HASH.fullmatch(cell.strip().lower()) for cell in row
    )


def _holds_a_bet(row: list[str], names: list[str]) -> bool:
    """Not an empty row, a comment, a total, or the header of a second file joined to the first."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if not cells or (fold(cells[0]) == names[0] and list(map(fold, cells)) == names):
        return False
    # A client seed in the first column may begin in any way, but then a hash stands beside it.
    return not _NOT_A_BET.match(cells[0]) or any(len(cell) >= 32 for cell in cells[1:])


def _find_header(text: str, columns: Set[str], refusal: str) -> tuple[str, int]:
    """Return the delimiter, and the line on which the header begins."""
    found = []
    for delimiter in ",;\t|":
        for line, row in islice(_rows(text[: 2**16], delimiter), _MAX_ROWS_ABOVE_HEADER):
            known = {fold(cell.rpartition(".")[2]) for cell in row} & columns
            found.append((len(known), -line, delimiter))
    known_columns, line, delimiter = max(found, default=(0, 0, ""))
    if known_columns < 2:
        raise FairwatchError(refusal)
    return delimiter, -line


def _decimal_mark(header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Mark:
    """Return the mark that the numbers show, unless they show both or neither."""
    shown, names = set(), [fold(name.rpartition(".")[2]) for name in header]
    for _, row in rows:
        cells = dict(zip(names, row, strict=False))
        numbers = [cell for name, cell in cells.items() if name in _NUMBER_COLUMNS]
        # In other games an outcome such as 8,17 is a list.
        if cells.get("scheme", "").strip().lower().endswith(("dice", "limbo", "crash")):
            numbers.append(Fields(cells).raw("outcome", "result") or "")
        shown |= {mark_shown_by(number) for number in numbers} - {None}
    return shown.pop() if len(shown) == 1 else None


def _nest(header: list[str], row: list[str]) -> dict[str, Any]:
    """Undo the flattening of JSON into columns such as `params.mines`."""
    record: dict[str, Any] = {}
    for name, cell in zip(header, row, strict=False):
        *parents, last = name.split(".", 8)
        inner = record
        for parent in map(fold, parents):
            if not isinstance(inner.get(parent), dict):
                inner[parent] = {}
            inner = inner[parent]
        inner.setdefault(fold(last), cell)
    return record
