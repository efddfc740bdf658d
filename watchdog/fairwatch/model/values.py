"""The typed values of findings and checks.

`fairwatch.text` words them: `plain` for JSON and `wording` for people. Values are stored by tag and
field name, so rename neither.
"""

from datetime import UTC, datetime
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict, astuple


class _Value(Struct, frozen=True, gc=False, tag=str.lower):
    def __str__(self) -> str:
        return str(astuple(self)[0])

    def to_json(self) -> dict[str, Any]:
        return {"type": self.__struct_config__.tag, **self._json_fields()}

    def _json_fields(self) -> dict[str, Any]:
        # Any integer can come from an event, and JSON's numbers are exact only up to 2**53.
        return {name: str(v) if type(v) is int else v for name, v in asdict(self).items()}


class Amount(_Value, frozen=True):
    units: int
    """In the token's smallest unit."""
    token: str | None = None
    """The mint, where the game says which it is."""


class Multiplier(_Value, frozen=True):
    bps: int


class Edge(_Value, frozen=True):
    bps: int

    def __str__(self) -> str:
        return f"{self.bps} bps"


class Slot(_Value, frozen=True):
    slot: int


class Count(_Value, frozen=True):
    count: int


class Number(_Value, frozen=True):
    """Names something and counts nothing: a roll, a nonce, an offset."""

    number: int


class Tile(_Value, frozen=True):
    tile: int


class Tiles(_Value, frozen=True):
    mask: int

    @property
    def tiles(self) -> list[int]:
        return [tile for tile in range(self.mask.bit_length()) if self.mask >> tile & 1]

    def phrase(self) -> "Phrase":
        listed = Joined(tuple(map(Tile, self.tiles)), ", ")
        key = "tiles.some" if self.mask else "tiles.none"
        return say(key, n=Count(len(listed.parts)), tiles=listed)

    def __str__(self) -> str:
        return ", ".join(map(str, self.tiles))

    def _json_fields(self) -> dict[str, Any]:
        return {"tiles": self.tiles}


class Hash(_Value, frozen=True):
    hex: str


class Identifier(_Value, frozen=True):
    """An address, a signature or a round's id."""

    text: str


class Name(_Value, frozen=True):
    """A game or a kind of event, which the texts may have a word for."""

    name: str
    of: str


class Statistic(_Value, frozen=True):
    value: float
    decimals: int = 0

    def __str__(self) -> str:
        return f"{self.value:,.{self.decimals}f}"

    def _json_fields(self) -> dict[str, Any]:
        return asdict(self)


class Share(_Value, frozen=True):
    ratio: float

    def __str__(self) -> str:
        return f"{self.ratio:.1%}"


class Time(_Value, frozen=True):
    unix: int

    def __str__(self) -> str:
        return f"{datetime.fromtimestamp(self.unix, UTC):%Y-%m-%d %H:%M} UTC"


class English(_Value, frozen=True):
    """Our own words for which there is no key, such as an error's. Never text from the chain."""

    text: str


class Phrase(_Value, frozen=True):
    """A text by its key, with a value for each blank. The blank `n` chooses singular or plural."""

    key: str
    values: "dict[str, Value]" = {}

    @property
    def n(self) -> float | None:
        match self.values.get("n"):
            case Count(number) | Statistic(number):
                return number
        return None

    def __str__(self) -> str:
        """What it can say with no text, as when its game is no longer installed."""
        words = self.key.rpartition(".")[2].replace("_", " ")
        blanks = ", ".join(f"{name}: {each}" for name, each in self.values.items())
        return f"{words} ({blanks})" if blanks else words

    def _json_fields(self) -> dict[str, Any]:
        return {"key": self.key, "values": {name: v.to_json() for name, v in self.values.items()}}


class Joined(_Value, frozen=True):
    parts: "tuple[Value, ...]"
    separator: str = " "

    def __str__(self) -> str:
        return self.separator.join(map(str, self.parts))

    def _json_fields(self) -> dict[str, Any]:
        return {"parts": [each.to_json() for each in self.parts], "separator": self.separator}


_Quantity: TypeAlias = Amount | Multiplier | Edge | Count | Statistic | Share
_Label: TypeAlias = Slot | Number | Tile | Tiles | Hash | Identifier | Name | Time
Value: TypeAlias = _Quantity | _Label | English | Phrase | Joined


def say(key: str, **values: Value) -> Phrase:
    return Phrase(key, values)


def exact_json(value: Any) -> Any:
    """Integers as text, since JavaScript rounds large ones, and bytes as hex."""
    if isinstance(value, Struct):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: exact_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(exact_json, value)]
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, Exception):
        return None
    return value.hex() if isinstance(value, bytes) else value
