"""A moment is an event, instruction or line that plays a part in a round. Read its fields."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from keyword import iskeyword
from typing import Any, NamedTuple

from msgspec import Struct

from fairwatch.casinos.described.evaluator import Evaluator, Expression, UnknownError
from fairwatch.casinos.described.functions import FUNCTIONS, MAX_LENGTH, EvaluationError, Key
from fairwatch.casinos.described.parser import (
    MistakeError,
    Names,
    Parser,
    Shape,
    fields_read,
    suggestion,
)
from fairwatch.casinos.described.schema import NAME, MomentTable
from fairwatch.chain import borsh
from fairwatch.chain.borsh import Codec
from fairwatch.chain.events import Event
from fairwatch.chain.idl import default_discriminator
from fairwatch.chain.inputs import Input, Need, Request, Source
from fairwatch.chain.keys import address_of, from_base58, to_base58
from fairwatch.model.game import Bound, InputSpec
from fairwatch.model.rounds import UNPLACED

_MAX_NESTING = 8
_WRAPPED = re.compile(r"(Vec|Option|COption)<(.+)>|\[(.+); *([0-9]{1,5})\]")
_BLANK = re.compile(r"\{([^{}]*)\}")

_KEY_STEPS = 1000
_OF_TRANSACTION = ("tx_slot", "tx_time", "tx_signature")


class Text(bytes):
    """Bytes that people know as text."""


class Type(NamedTuple):
    codec: Codec
    shape: Shape = None


def shown(value: Any, room: int = 6) -> Any:
    """For JSON and people. `room` is how many levels are shown."""
    if isinstance(value, dict | list) and not room:
        return "…"
    if isinstance(value, dict):
        known = {name: item for name, item in value.items() if not isinstance(item, Exception)}
        return {name: shown(item, room - 1) for name, item in known.items()}
    if isinstance(value, list):
        return [shown(item, room - 1) for item in value]
    if isinstance(value, Key):
        return to_base58(bytes(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace") if isinstance(value, Text) else value.hex()
    return None if value is None else str(value)


def add_name(names: dict[str, Shape], name: str, shape: Shape = None) -> None:
    if name == "_":
        return
    if not re.fullmatch(NAME, name) or iskeyword(name):
        remedy = "Use lower-case letters, digits and underscores, and no word of Python's."
        raise MistakeError(f"{name!r} cannot be a name. {remedy}", name)
    if name in names:
        raise MistakeError(f"The name {name} is taken. Choose another, or _ for a field.", name)
    names[name] = shape


class Types:
    def __init__(self, structs: Mapping[str, list[str]], enums: Mapping[str, list[str]]) -> None:
        self._structs, self._enums = structs, enums
        primitives = {n: codec for n, codec in borsh.PRIMITIVES.items() if n[0] in "uib"}
        primitives["pubkey"] = _then(borsh.KEY, Key)
        primitives["string"] = _then(borsh.BYTES, Text)
        self._known = {name: Type(codec) for name, codec in primitives.items()}

    def record(self, fields: Iterable[str], depth: int = 0) -> Type:
        """Read as a dictionary."""
        shape: dict[str, Shape] = {}
        names, codecs = [], []
        for field in fields:
            name, colon, spelt = (part.strip() for part in field.partition(":"))
            if not colon:
                raise MistakeError(f'Write {field!r} as "name: type", like "stake: u64".', field)
            codec, inner = self.named(spelt, depth + 1)
            add_name(shape, name, inner)
            names.append(name)
            codecs.append(codec)
        if sum(codec.weight for codec in codecs) > MAX_LENGTH:
            raise MistakeError(f"It is over {MAX_LENGTH:,} bytes long. Correct its arrays.")

        def by_name(values: list[object]) -> dict[str, Any]:
            record = dict(zip(names, values, strict=True))
            record.pop("_", None)
            return record

        return Type(_then(borsh.record(codecs, None), by_name), shape)

    def named(self, spelt: str, depth: int = 0) -> Type:
        if known := self._known.get(spelt.lower() if spelt in ("Pubkey", "String") else spelt):
            return known
        if depth > _MAX_NESTING:
            raise MistakeError(f"Types nest over {_MAX_NESTING} deep. Let none hold itself.", spelt)
        if wrapped := _WRAPPED.fullmatch(spelt):
            codec, shape = self.named((wrapped[2] or wrapped[3]).strip(), depth + 1)
            if wrapped[1] in ("Option", "COption"):
                return Type(borsh.option(codec, 1 if wrapped[1] == "Option" else 4), shape)
            if codec.parts > codec.min_size + _MAX_NESTING or not codec.min_size:
                raise MistakeError("A list's items must take up bytes. Correct them.", spelt)
            return Type(borsh.sequence(codec, wrapped[4] and int(wrapped[4])), [shape])  # type: ignore[arg-type]
        if spelt in self._structs:
            made = self.record(self._structs[spelt], depth)
        elif spelt in self._enums:
            made = self._enum(self._enums[spelt], depth)
        else:
            advice = suggestion(spelt, [*self._known, *self._structs, *self._enums])
            raise MistakeError(
                f"There is no type {spelt!r}. {advice} Define your own in [structs] or [enums].",
                spelt,
            )
        self._known[spelt] = made
        return made

    def _enum(self, spelt: list[str], depth: int) -> Type:
        variants, shape = [], {"index": None, "name": None}
        for variant in spelt:
            name, _, rest = variant.partition("{")
            if not name.strip().isidentifier():
                raise MistakeError('Write a variant as "Red" or "Pick { tile: u8 }".', variant)
            body = self.record(filter(str.strip, rest.strip().removesuffix("}").split(",")), depth)
            variants.append((name.strip(), body.codec))
            shape |= body.shape

        def flat(value: tuple[int, dict[str, Any]]) -> dict[str, Any]:
            return {"index": value[0], "name": Text(variants[value[0]][0].encode()), **value[1]}

        parts = 1 + max((codec.parts - codec.min_size for _, codec in variants), default=0)
        return Type(replace(_then(borsh.enum(variants), flat), parts=max(parts, 1)), shape)


def _then(codec: Codec, convert: Callable[[Any], Any]) -> Codec:
    def read(data: bytes, offset: int) -> tuple[Any, int]:
        value, offset = codec.read(data, offset)
        return convert(value), offset

    return Codec(read, codec.present, min_size=codec.min_size, parts=codec.parts)


def _integer(text: bytes) -> int:
    if not re.fullmatch(rb"-?[0-9]{1,80}", text):
        raise ValueError
    return int(text)


def _key_in_text(text: bytes) -> Key:
    if len(key := Key(FUNCTIONS["unbase58"].run(text))) != 32:
        raise ValueError
    return key


_BLANKS: dict[str, Callable[[bytes], Any]] = {
    "int": _integer,
    "text": Text,
    "pubkey": _key_in_text,
    "hex": FUNCTIONS["unhex"].run,
    "bytes": lambda text: bytes(_integer(item.strip()) for item in text.strip(b"[]").split(b",")),
}


class Pattern:
    """A line with blanks. Each blank ends where the text after it first occurs."""

    def __init__(self, pattern: str) -> None:
        parts = _BLANK.split(pattern)
        self.prefix, *self._after = (part.encode(errors="replace") for part in parts[::2])
        self.shape: dict[str, Shape] = {}
        self._blanks = []
        for blank in parts[1::2]:
            name, _, kind = (part.strip() for part in blank.partition(":"))
            if kind not in _BLANKS:
                kinds = ", ".join(_BLANKS)
                raise MistakeError(f"Write a blank as {{name: type}}, with one of {kinds}.", blank)
            add_name(self.shape, name)
            self._blanks.append((name, _BLANKS[kind]))
        if not all(self._after[:-1]):
            raise MistakeError("Two blanks touch. Read them as one text, and slice it.", pattern)
        if pattern.startswith("Program log:"):
            raise MistakeError("Leave out `Program log: `; the rest is the line.", pattern)

    def read(self, line: str) -> dict[str, Any] | None:
        """None unless the whole line fits."""
        rest, values = line.encode(errors="replace"), {}
        if not rest.startswith(self.prefix):
            return None
        rest = rest[len(self.prefix) :]
        for (name, convert), after in zip(self._blanks, self._after, strict=True):
            text, found, rest = rest.partition(after) if after else (rest, b"", b"")
            try:
                values[name] = convert(text)
            except (ValueError, EvaluationError):
                return None
            if found != after:
                return None
        values.pop("_", None)
        return None if rest else values


class Seen(Struct, gc=False):
    fields: dict[str, Any]
    identity: bytes = b""
    """The whole of what names the round, of which its key has room for 64 bits.

    It is empty where a carried moment names the round.
    """


@contextmanager
def at(*path: str) -> Iterator[None]:
    """Say under which keys a mistake lies."""
    try:
        yield
    except MistakeError as mistake:
        mistake.path = (*path, *mistake.path)
        raise


def expression(parser: Parser, table: object, key: str, names: Names) -> Expression | None:
    with at(key):
        return None if (source := getattr(table, key)) is None else parser.parse(source, names)


def counter_of(name: int | bytes) -> int:
    if isinstance(name, int) and 0 <= name < 2**64:
        return name
    return int.from_bytes(sha256(_as_bytes(name)).digest()[:8]) >> 1


class Moment:
    def __init__(self, table: MomentTable, types: Types, parser: Parser) -> None:
        self.table, self.role = table, table.role
        self.many = table.role in ("step", "claim") if table.many is None else table.many
        voids = self.role in ("refund", "forfeit") and not self.many
        self.closes = self.role == "settle" or voids
        self.shape: dict[str, Shape] = {}
        with at("fields"):
            self._layout = types.record(table.fields)
            self._add(self._layout.shape)
        with at("log"):
            self._line = None if table.log is None else Pattern(table.log)
            self._add(self._line.shape if self._line else {})
        with at("accounts"):
            for name in table.accounts:
                add_name(self.shape, name)
        self._events = {}
        for name, fields in table.emits.items():
            with at("emits", name):
                layout = self._events[default_discriminator(name)] = types.record(fields)
                self._add(layout.shape)
        with at("logs"):
            self._lines = [*map(Pattern, table.logs)]
            for pattern in self._lines:
                self._add(pattern.shape)
        if table.balances:
            accounts = dict.fromkeys(name for name in table.accounts if name != "_")
            self._add({"sol_gain": accounts, "token_gain": accounts})
        self._when = expression(parser, table, "when", self.shape)
        self._add(dict.fromkeys(_OF_TRANSACTION))
        self._player = expression(parser, table, "player", self.shape)
        self._round: Expression | None = None
        self.carried = table.carried or self.role == "setting"
        self.source: tuple[str, str] | None = None
        """`latest` or `next`, and the carried moment, if its `round` reads one."""
        self.request = self._request()

    def parse_round(self, parser: Parser, carried: Names) -> None:
        """Once the shapes of all moments are known."""
        sides = {side: {**carried} for side in ("latest", "next") if carried}
        key = "shared_by" if self.table.shared_by else "round"
        self._round = expression(parser, self.table, key, sides | self.shape)
        read = fields_read(self._round or [], sides.keys() - self.shape)
        if len(read) > 1 or (read and (self.carried or self.table.shared_by)):
            remedy = "Read only one carried moment, and none from a carried or shared moment."
            raise MistakeError(remedy, path=[key])
        self.source = min(read, default=None)

    @property
    def keys(self) -> list[Expression]:
        return [*filter(None, (self._player, self._round))]

    def type_of(self, field: str) -> str:
        """As the description spells it, with no spaces. Empty for an account."""
        table = self.table
        blanks = _BLANK.findall(" ".join([table.log or "", *table.logs]))
        spelt = (*table.fields, *(each for own in table.emits.values() for each in own), *blanks)
        pairs = (each.replace(" ", "").partition(":") for each in spelt)
        return next((kind for name, _, kind in pairs if name == field), "")

    def input(self, *, required: bool) -> InputSpec:
        name = self.table.event or self.table.instruction or "log"
        return InputSpec(name, self.request, self.read, required)

    def read(self, given: Input) -> Seen | None:
        """Raise ValueError if it does not fit the description."""
        if self._line:
            fields = self._line.read(given.line or "")
        else:
            payload = (given.event if self.table.event else given.data) or b""
            fields = borsh.decode(self._layout.codec, payload, len(self.request.prefix))[0]
        if fields is None:
            return None
        accounts = dict(zip(self.table.accounts, given.accounts or (), strict=False))
        accounts.pop("_", None)
        fields |= {name: _key(address) for name, address in accounts.items()}
        for prefix, layout in self._events.items():
            if event := next((e for e in given.events or () if e.startswith(prefix)), None):
                fields |= borsh.decode(layout.codec, event, len(prefix))[0]
        for pattern in self._lines:
            fields |= next(filter(None, map(pattern.read, given.text or ())), {})
        if self.table.balances:
            fields |= _gains(given, accounts)
        return Seen(fields) if self._when is None or _value(self._when, fields, "when") else None

    def locate(
        self, seen: Seen, event: Event, *, alone: bool = False, source: Bound | None = None
    ) -> tuple[str, int]:
        """The player and the counter. `alone` says that it is the whole of its round."""
        fields = record(seen, event)
        player = _value(self._player, fields, "player") if self._player else b""
        if self._player and not (isinstance(player, bytes) and len(player) == 32):
            raise ValueError("its player is not a key of 32 bytes")
        address = address_of(bytes(player)) if player else ""
        if self.source and source:
            fields[self.source[0]] = {source.kind: record(source.data, source.event)}
        elif self.source or self.role == "setting":
            return address, UNPLACED
        name = f"{event.signature}:{event.position}".encode() if alone else 0
        if self._round:
            name = _value(self._round, fields, "round")
        if not isinstance(name, (int, bytes)):
            raise ValueError("its round is named by neither an integer nor bytes")
        seen.identity = b"" if source else _as_bytes(name)
        return address, counter_of(name)

    def _add(self, shape: dict[str, Shape]) -> None:
        for name, inner in shape.items():
            add_name(self.shape, name, inner)

    def _request(self) -> Request:
        table = self.table
        source: Source = "event" if table.event else "call" if table.instruction else "line"
        prefix = sha256(f"global:{table.instruction}".encode()).digest()[:8]
        if table.event or self._line:
            prefix = self._line.prefix if self._line else default_discriminator(table.event or "")
        wanted: dict[Need, object] = {
            "call": table.accounts,
            "text": table.logs,
            "events": table.emits,
            "balances": table.balances,
            "exposed": table.balances,
        }
        return Request(
            source,
            bytes.fromhex(table.prefix) if table.prefix else prefix,
            frozenset(need for need, given in wanted.items() if given),
            accepts=self._accepts if self._line or self._when else None,
            companions=(*self._events,),
        )

    def _accepts(self, given: Input) -> bool:
        try:
            return self.read(given) is not None
        except ValueError:
            return True  # It is then reported as unreadable.


def record(seen: Seen, event: Event) -> dict[str, Any]:
    """A moment as expressions see it."""
    time = UnknownError("tx_time") if event.time is None else event.time
    signature = Text(event.signature.encode())
    return {**seen.fields, "tx_slot": event.slot, "tx_time": time, "tx_signature": signature}


def _value(tree: Expression, fields: dict[str, Any], key: str) -> Any:
    try:
        return Evaluator(_KEY_STEPS).value(tree, fields)
    except UnknownError as error:
        raise ValueError(f"it lacks the field {error}, which `{key}` reads") from None
    except EvaluationError as error:
        raise ValueError(f"in `{key}`, {error}") from None


def _as_bytes(name: int | bytes) -> bytes:
    return bytes(name) if isinstance(name, bytes) else b"%d" % name


def _key(address: str) -> Key:
    if len(address) > 44:
        raise ValueError("one of its accounts is no address")
    return Key(from_base58(address))


def _gains(given: Input, accounts: dict[str, str]) -> dict[str, Any]:
    """Balances are the whole transaction's, so an account that others touch tells nothing."""
    balances, unknown = given.balances, UnknownError("balances")
    if balances is None or given.exposed is None or given.earlier or given.later:
        return {"sol_gain": unknown, "token_gain": unknown}
    sol: dict[str, Any] = {}
    tokens: dict[str, Any] = {}
    for name, address in accounts.items():
        exposed = address in given.exposed
        held = (each.gain for each in balances.changes if each.mint and each.account == address)
        sol[name] = unknown if exposed else balances.gain(address)
        tokens[name] = unknown if exposed else sum(held)
    return {"sol_gain": sol, "token_gain": tokens}
