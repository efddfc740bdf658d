"""One event's layout as it is pieced together, given that some rounds may be dishonest."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import eq
from typing import Any, NamedTuple

_OPTION_SIZES = (1, 2, 4, 8, 16, 32)
_LENGTH_BYTES = 4
_MAX_PARTS = 3
_MAX_SHAPES = 4
_MAX_TRIALS = 2000


KEY = 32
NOWHERE = "no offset fits"


INTEGER_WIDTHS = (8, 4, 2, 1)
QUORUM = 0.8
FEWEST_OF_A_KIND = 3
"""Fewer rounds than this may be chance or cheating, so they neither prove nor refute."""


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
        lengths = sorted(len(_even_out(payload, parts)) for payload in payloads)
        # A stray short payload must not hide the end of all the others.
        length = lengths[len(lengths) // 20]
        shapes.append(Shape(tuple(part for part in parts if part.end <= length), length))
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


class NotInferredError(Exception):
    """A field without which no round can be judged was not established. Says why."""


class TooFewRoundsError(NotInferredError):
    def __init__(self, detail: str) -> None:
        super().__init__(f"too few rounds: {detail}")


class Pair(NamedTuple):
    """The evened-out payloads of one round."""

    start: bytes
    settle: bytes


class Spot(NamedTuple):
    offset: int
    width: int

    def read(self, row: bytes) -> int:
        return int.from_bytes(row[self.offset : self.offset + self.width], "little")

    def raw(self, row: bytes) -> bytes:
        return row[self.offset : self.offset + self.width]

    def overlaps(self, other: "Spot") -> bool:
        return self.offset < sum(other) and other.offset < sum(self)


class Fit(NamedTuple):
    spot: Spot
    agreeing: int
    tested: int


@dataclass
class Layout:
    """Offsets count from the discriminator's first byte, with options full and strings empty."""

    name: str
    discriminator: bytes
    shape: Shape
    placed: dict[str, Fit] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason, by field."""
    hints: dict[str, list[int]] = field(default_factory=dict)
    """For a field that was left out, the values of unknown bytes that could be it."""

    def __getitem__(self, name: str) -> Spot:
        return self.placed[name].spot

    def free(self, *widths: int) -> list[Spot]:
        """Every place that overlaps nothing known, one width after another."""
        taken = [(part.offset, part.end) for part in self.shape.parts]
        taken += ((fit.spot.offset, sum(fit.spot)) for fit in self.placed.values())
        gaps, begin = [], len(self.discriminator)
        for first, end in (*sorted(taken), (self.shape.length, 0)):
            gaps.append((begin, first))
            begin = max(begin, end)
        return [
            Spot(offset, width)
            for width in widths
            for begin, end in gaps
            for offset in range(begin, end - width + 1)
        ]

    def constants(self, rows: Sequence[bytes], widths: Sequence[int]) -> Iterator[tuple[Fit, int]]:
        """The free places that hold one round number in most rows, each with that number."""
        found = []
        for spot in self.free(*widths):
            value, count = Counter(map(spot.read, rows)).most_common(1)[0]
            if 2 * count > len(rows) and value and _is_round(value):
                found.append((Fit(spot, count, len(rows)), value))
        for fit, value in found:
            # Read from a zero byte too early, or cut short, a round number may still be round.
            if not any(
                other != value
                and (rival.spot.overlaps(fit.spot))
                and (_digits(other), -rival.spot.width) < (_digits(value), -fit.spot.width)
                for rival, other in found
            ):
                yield fit, value

    def decide(self, name: str, fits: Sequence[Fit], reason: str = NOWHERE) -> bool:
        """Place the field if exactly one offset fits, and otherwise say why not."""
        offsets = {fit.spot.offset for fit in fits}
        if len(offsets) == 1:
            self.placed[name] = best(fits)
        else:
            self.left_out[name] = f"{len(offsets)} offsets fit" if offsets else reason
        return name in self.placed

    def require(self, name: str, fits: Sequence[Fit]) -> None:
        if not self.decide(name, fits):
            raise NotInferredError(f"for {name} in {self.name}, {self.left_out[name]}")

    def types(self) -> dict[str, Any]:
        """Every field's IDL type in wire order, with padding over the bytes that are unknown."""
        spans: dict[int, tuple[str, Any, int]] = {
            part.offset: (f"unknown_{part.offset}", _part_type(part), part.end)
            for part in self.shape.parts
        }
        options = {part.offset + 1: part for part in self.shape.parts if part.size}
        for name, (spot, _, _) in self.placed.items():
            if part := options.get(spot.offset):
                spans[part.offset] = name, {"option": _field_type(name, spot.width)}, part.end
            else:
                spans[spot.offset] = name, _field_type(name, spot.width), sum(spot)
        types: dict[str, Any] = {}
        position = len(self.discriminator)
        for offset in (*sorted(spans), self.shape.length):
            if offset > position:
                types[f"unknown_{position}"] = _bytes(offset - position)
            if offset in spans:
                name, types[name], position = spans[offset]
        return types


def best(fits: Sequence[Fit]) -> Fit:
    """Of widths that fit equally well the widest, so that a later, larger value is read whole."""
    return max(fits, key=lambda fit: (fit.agreeing, fit.spot.width))


def _digits(value: int) -> int:
    return len(str(value).rstrip("0"))


def _is_round(value: int) -> bool:
    """As people choose them: 150, 9,000 or 216,000."""
    return value % 10 == 0 and _digits(value) <= 3


def _bytes(size: int) -> Any:
    return {"array": ["u8", size]}


def _part_type(part: Part) -> Any:
    return "bytes" if part.size is None else {"option": _bytes(part.size)}


def _field_type(name: str, width: int) -> Any:
    if width == KEY:
        return "pubkey" if name == "user" else _bytes(KEY)
    return "bool" if name == "is_win" else f"u{8 * width}"


def carried(holds: Sequence[bool], rows: Sequence[bytes], *sortings: Sequence[Hashable]) -> bool:
    """Whether a rule holds on nearly all rounds, and on most rounds of each kind.

    Cheating is scattered. A rule that fails on one whole kind, such as losses or longer payloads,
    is our mistake, however rare that kind is.
    """
    return (
        sum(holds) >= QUORUM * len(holds) > 0
        and _in_each_kind(holds, [*map(len, rows)], 1)
        and all(_in_each_kind(holds, kinds, FEWEST_OF_A_KIND) for kinds in sortings)
    )


def fits_of(
    layout: Layout,
    rows: Sequence[bytes],
    values: Sequence[int],
    widths: Sequence[int],
    *,
    must_vary: bool = False,
    by_value: bool = True,
) -> list[Fit]:
    """Every free place that holds each row's value.

    `must_vary` is for a field that may not exist, so that a constant could pass for it.
    `by_value` asks that the rounds with an unusual value agree as well.
    """
    if not rows:
        return []
    usual = Counter(values).most_common(1)[0][0]
    unusual = [value != usual for value in values]
    lowest = [value & 0xFF for value in values]
    likely = {
        offset
        for offset, column in enumerate(zip(*rows, strict=False))
        if sum(map(eq, column, lowest)) >= QUORUM * len(rows)
    }
    fits = []
    for spot in (spot for spot in layout.free(*widths) if spot.offset in likely):
        holds = [*map(eq, map(spot.read, rows), values)]
        varies = sum(map(all, zip(holds, unusual, strict=True))) >= FEWEST_OF_A_KIND
        if carried(holds, rows, *[unusual] * by_value) and (varies or not must_vary):
            fits.append(Fit(spot, sum(holds), len(holds)))
    return fits


def _in_each_kind(holds: Sequence[bool], kinds: Sequence[Hashable], fewest: int) -> bool:
    held = Counter(kind for kind, holding in zip(kinds, holds, strict=True) if holding)
    return all(2 * held[kind] > size for kind, size in Counter(kinds).items() if size >= fewest)
