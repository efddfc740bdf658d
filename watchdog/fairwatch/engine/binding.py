"""A program's IDLs by slot, and a game's events bound to them by field name at start-up."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from operator import itemgetter
from typing import Any

from fairwatch.chain.borsh import Codec, UndecodableError, decode
from fairwatch.chain.events import Event
from fairwatch.chain.idl import EventLayout, Idl, default_discriminator, snake_case
from fairwatch.errors import FairwatchError
from fairwatch.model.game import NO_TILE, Bound, EventNames, EventSpec, FieldSpec, Game
from fairwatch.model.rounds import CONFIRMS

_Converter = Callable[[Any], Any]

_FIRST_VERSION = 1
_SHAPES = {
    "bytes32": ("bytes32",),
    "integer": ("unsigned", "signed"),
    "tile": ("unsigned", "signed"),
    "flag": ("bool", "unsigned"),
    "text": ("text",),
    "integers": ("list",),
}
_TYPE_NAMES = {
    "bytes32": "a key or an array of 32 bytes",
    "integer": "an integer",
    "tile": "an integer or an optional one",
    "flag": "a boolean",
    "text": "a string",
    "integers": "a list of unsigned integers",
}


class Layouts:
    """The first IDL also covers all earlier slots."""

    def __init__(self, idls: Mapping[int, Idl]) -> None:
        self.idls = dict(sorted(idls.items()))
        self._changes = [*self.idls][1:]
        self._in_order = [*self.idls.values()]

    def at(self, slot: int) -> Idl:
        return self._in_order[bisect_right(self._changes, slot)]

    def knows(self, payload: bytes) -> bool:
        return any(idl.match(payload) for idl in self._in_order)

    def describe(self, event: Event) -> tuple[str, dict[str, Any]]:
        layout = self.match(event)
        return layout.name, layout.to_json(event.payload)

    def match(self, event: Event) -> EventLayout:
        if layout := self.at(event.slot).match(event.payload):
            return layout
        source = "the IDL" if self.at(event.slot).events else "the description"
        raise UndecodableError(f"{source} has no event that begins {event.payload[:8].hex()}")

    def discriminator(self, listed: str) -> bytes:
        """Of an event that is listed by its name, or by that very discriminator in hex."""
        for idl in self._in_order:
            if listed in idl.events:
                return idl.events[listed].discriminator
        try:
            return bytes.fromhex(listed)
        except ValueError:
            return default_discriminator(listed)


class LaterVersionError(UndecodableError):
    """The event says itself that its layout may have changed."""

    def __init__(self, reason: str, game: str, layout: str) -> None:
        super().__init__(reason)
        self.game = game
        self.layout = layout


class Binding:
    """Reads one IDL event as one kind of a game's events."""

    def __init__(self, game: Game, kind: str, layout: EventLayout, source: str) -> None:
        self.game = game
        self.kind = kind
        spec = game.events[kind]
        table = f"[{game.name}.events.{kind}]"
        if layout.codec is None:
            raise FairwatchError(f"{source}: {layout.name} cannot be read, as {layout.problem}.")
        found = _find_fields(spec, game.rules.events.get(kind, EventNames()), layout, source, table)
        self.carried = frozenset(ours for ours, theirs in found.items() if theirs)
        positions = {name: position for position, name in enumerate(layout.fields)}
        self._converters: list[tuple[int, _Converter]] = []
        for field in spec.fields:
            if name := found[field.name]:
                codec = layout.fields[name]
                if not _fits(field, codec):
                    raise FairwatchError(
                        f"{source}: {layout.name}.{name} must be {_TYPE_NAMES[field.type]}. "
                        f"Correct the IDL, or name another field under {table}."
                    )
                if converter := _converter(field, codec):
                    self._converters.append((positions[name], converter))
        # A field that the layout lacks reads the None appended to the values.
        self._pick = itemgetter(*(positions.get(name or "", -1) for name in found.values()))
        self._name, self._codec = layout.name, layout.codec
        self._header_size = len(layout.discriminator)
        self._build = spec.build
        numbered = "version" in layout.fields and layout.fields["version"].shape == "unsigned"
        self._version = positions["version"] if numbered else -1

    def read(self, event: Event) -> Bound:
        try:
            values, end = decode(self._codec, event.payload, self._header_size)
            for position, convert in self._converters:
                values[position] = convert(values[position])
        except UndecodableError as error:
            reason = f"it begins as {self._name}, but {error}"
            first_byte = int.from_bytes(event.payload[self._header_size :][:1])
            if self._version == 0 and first_byte > _FIRST_VERSION:
                layout = self._layout(first_byte, 0)
                raise LaterVersionError(reason, self.game.name, layout) from None
            raise UndecodableError(reason) from None
        values.append(None)
        data = self._build(*self._pick(values))
        bound = Bound(self.game.identify(data), self.kind, data, event)
        version, surplus = values[self._version] or 0, len(event.payload) - end
        if version > _FIRST_VERSION or surplus:
            bound.layout = self._layout(version, surplus)
        return bound

    def _layout(self, version: int, surplus: int) -> str:
        return f"{CONFIRMS} {self.kind} v{version} +{surplus}"


def bind(game: Game, idl: Idl) -> dict[str, Binding]:
    """Return the bindings by IDL event name: none if the IDL knows nothing of the game."""
    renamed = game.rules.events
    if unknown := sorted(renamed.keys() - game.events.keys()):
        raise FairwatchError(
            f"[{game.name}.events.{unknown[0]}] is not an event of {game.name}. "
            f"Use one of: {', '.join(game.events)}."
        )
    names = {kind: game.event_name(kind) for kind in game.events}
    present = {kind: name for kind, name in names.items() if name in idl.events}
    for kind, name in names.items():
        asked_for = name != game.events[kind].name
        if kind not in present and (asked_for or (present and game.events[kind].required)):
            raise FairwatchError(
                f"{idl.source} has no event {name}, which {game.name} needs. If it goes by "
                f'another name, set name = "…" under [{game.name}.events.{kind}].'
            )
    return {
        name: Binding(game, kind, idl.events[name], idl.source) for kind, name in present.items()
    }


def _find_fields(
    spec: EventSpec, names: EventNames, layout: EventLayout, source: str, table: str
) -> dict[str, str | None]:
    ours = [field.name for field in spec.fields]
    if unknown := sorted({*names.fields, *names.absent} - {*ours}):
        raise FairwatchError(f"{table} has no field {unknown[0]}. Use one of: {', '.join(ours)}.")
    found: dict[str, str | None] = {}
    lacking = []
    for field in spec.fields:
        renamed = names.fields.get(field.name)
        spellings = (snake_case(renamed),) if renamed else (field.name, *field.aliases)
        if field.name in names.absent and field.need != "essential":
            found[field.name] = None
            continue
        found[field.name] = next((each for each in spellings if each in layout.fields), None)
        if found[field.name] is None and (renamed or field.need != "optional"):
            lacking.append((field.name, spellings[0]))
    if lacking:
        ours_first, theirs_first = lacking[0]
        unused = [name for name in layout.fields if name not in found.values()]
        guess = next(iter(get_close_matches(theirs_first, unused, cutoff=0.4)), "…")
        raise FairwatchError(
            f"{source}: {layout.name} lacks the required field"
            f"{'s' if len(lacking) > 1 else ''} {', '.join(theirs for _, theirs in lacking)}. "
            f'If one goes by another name, set fields = {{ {ours_first} = "{guess}" }} '
            f"under {table}."
        )
    return found


def _fits(field: FieldSpec, codec: Codec) -> bool:
    may_be_empty = field.type == "tile" or field.need == "optional"
    if codec.shape == "option" and codec.element and may_be_empty:
        codec = codec.element
    if field.type == "integers" and not (codec.element and codec.element.shape == "unsigned"):
        return False
    return codec.shape in _SHAPES[field.type]


def _converter(field: FieldSpec, codec: Codec) -> _Converter | None:
    if field.type == "tile":
        return _tile
    if field.type == "integer" and (codec.shape != "unsigned" or codec.min_size > 8):
        return _unsigned_64
    return None


def _tile(value: int | None) -> int:
    return NO_TILE if value is None or value < 0 else value


def _unsigned_64(value: int | None) -> int | None:
    if value is not None and not 0 <= value < 2**64:
        raise UndecodableError(f"{value} is outside the range of an amount or a counter")
    return value
