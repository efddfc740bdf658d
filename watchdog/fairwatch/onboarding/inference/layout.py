"""One event's layout as it is pieced together, and the IDL entry that it becomes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fairwatch.onboarding.inference.shapes import Part, Shape

KEY = 32
NOWHERE = "no offset fits"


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

    def free(self, width: int) -> list[Spot]:
        """Every place of this width that overlaps nothing known."""
        taken = [(part.offset, part.end) for part in self.shape.parts]
        taken += ((fit.spot.offset, sum(fit.spot)) for fit in self.placed.values())
        spots: list[Spot] = []
        begin = len(self.discriminator)
        for first, end in (*sorted(taken), (self.shape.length, 0)):
            spots += (Spot(offset, width) for offset in range(begin, first - width + 1))
            begin = max(begin, end)
        return spots

    def constants(self, rows: Sequence[bytes], widths: Sequence[int]) -> Iterator[tuple[Fit, int]]:
        """The free places that hold one round number in most rows, each with that number."""
        found = []
        for spot in (each for width in widths for each in self.free(width)):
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
