"""Find an event's parts of varying size, and even them out so that each field has one offset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

_OPTION_SIZES = (1, 2, 4, 8, 16, 32)
_LENGTH_BYTES = 4
_MAX_PARTS = 3
_MAX_SHAPES = 4
_MAX_TRIALS = 2000


@dataclass(frozen=True, slots=True)
class Part:
    """An option with a value of `size` bytes or, with no size, a string."""

    offset: int
    size: int | None

    @property
    def end(self) -> int:
        return self.offset + (_LENGTH_BYTES if self.size is None else 1 + self.size)

    def even_out(self, payload: bytes) -> bytes:
        """Fill an empty option with zeros, and empty a string."""
        head, rest = payload[: self.offset], payload[self.offset :]
        if self.size is None:
            length = int.from_bytes(rest[:_LENGTH_BYTES], "little")
            return head + bytes(_LENGTH_BYTES) + rest[_LENGTH_BYTES + length :]
        return head + bytes(self.size) + rest if rest[:1] == b"\0" else payload


@dataclass(frozen=True, slots=True)
class Shape:
    parts: tuple[Part, ...]
    length: int
    """Of an evened-out payload. A longer one has a tail that the parts do not explain."""

    def row(self, payload: bytes) -> bytes | None:
        """The evened-out payload, or None if it is too short to be one of this shape."""
        row = _even_out(payload, self.parts)
        return row if len(row) >= self.length else None


def shapes_of(payloads: Sequence[bytes], begin: int) -> list[Shape]:
    """The simplest ways to explain the payloads' lengths. Fields begin at offset `begin`."""
    explanations = _explanations(payloads, begin)
    if not explanations:
        # An upgrade may have appended a field, which leaves one half or the other regular.
        half = len(payloads) // 2
        halves = _explanations(payloads[half:], begin) + _explanations(payloads[:half], begin)
        explanations = [*dict.fromkeys([*halves[: _MAX_SHAPES - 1], ()])]
    shapes = []
    for parts in explanations:
        lengths = sorted(len(_even_out(each, parts)) for each in payloads)
        # A stray short payload must not hide the end of all the others.
        length = lengths[len(lengths) // 20]
        shapes.append(Shape(tuple(each for each in parts if each.end <= length), length))
    return shapes


def _even_out(payload: bytes, parts: Sequence[Part]) -> bytes:
    for part in parts:
        payload = part.even_out(payload)
    return payload


def _explanations(payloads: Sequence[bytes], begin: int) -> list[tuple[Part, ...]]:
    level: list[tuple[tuple[Part, ...], Sequence[bytes]]] = [((), payloads)]
    for _ in range(_MAX_PARTS + 1):
        if found := [parts for parts, rows in level if _unevenness(rows) == 0]:
            return found[:_MAX_SHAPES]
        longer = (
            ((*parts, part), evened)
            for parts, rows in level
            for part, evened in _helpful_parts(rows, parts[-1].end if parts else begin)
        )
        level = [*islice(longer, _MAX_TRIALS)]
    return []


def _helpful_parts(rows: Sequence[bytes], begin: int) -> Iterator[tuple[Part, list[bytes]]]:
    before = _unevenness(rows)
    for offset in range(begin, min(map(len, rows))):
        sizes: list[int | None] = []
        if all(row[offset] < 2 for row in rows) and len({row[offset] for row in rows}) == 2:
            sizes += _OPTION_SIZES
        if all(_holds_string(row, offset) for row in rows):
            sizes.append(None)
        for size in sizes:
            part = Part(offset, size)
            evened = [part.even_out(row) for row in rows]
            if _unevenness(evened) < before:
                yield part, evened


def _holds_string(row: bytes, offset: int) -> bool:
    end = offset + _LENGTH_BYTES
    return end + int.from_bytes(row[offset:end], "little") <= len(row)


def _unevenness(rows: Sequence[bytes]) -> int:
    """The variance of the lengths, scaled to stay an integer."""
    return len(rows) * sum(len(row) ** 2 for row in rows) - sum(map(len, rows)) ** 2
