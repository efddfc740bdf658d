"""Read named values from Borsh bytes, by fields in Rust's notation, and from lines of text."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from keyword import iskeyword
from typing import Any, NamedTuple

from fairwatch.audit.described.schema import NAME
from fairwatch.audit.expressions.functions import FUNCTIONS, MAX_LENGTH, EvaluationError
from fairwatch.audit.expressions.parser import MistakeError, Shape, suggestion
from fairwatch.chain import borsh
from fairwatch.chain.borsh import Codec
from fairwatch.chain.keys import to_base58

_MAX_NESTING = 8
_WRAPPED = re.compile(r"(Vec|Option|COption)<(.+)>|\[(.+); *([0-9]{1,5})\]")
_BLANK = re.compile(r"\{([^{}]*)\}")


class Key(bytes):
    """Bytes that people know in base58."""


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
        known = {name: each for name, each in value.items() if not isinstance(each, Exception)}
        return {name: shown(each, room - 1) for name, each in known.items()}
    if isinstance(value, list):
        return [shown(each, room - 1) for each in value]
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
        primitives = {n: each for n, each in borsh.PRIMITIVES.items() if n[0] in "uib"}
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
        if sum(each.weight for each in codecs) > MAX_LENGTH:
            raise MistakeError(f"It is over {MAX_LENGTH:,} bytes long. Correct its arrays.")

        def by_name(values: list[Any]) -> dict[str, Any]:
            return {name: each for name, each in zip(names, values, strict=True) if name != "_"}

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


def _key(text: bytes) -> Key:
    if len(key := Key(FUNCTIONS["unbase58"].run(text))) != 32:
        raise ValueError
    return key


_BLANKS: dict[str, Callable[[bytes], Any]] = {
    "int": _integer,
    "text": Text,
    "pubkey": _key,
    "hex": FUNCTIONS["unhex"].run,
    "bytes": lambda text: bytes(_integer(each.strip()) for each in text.strip(b"[]").split(b",")),
}


class Pattern:
    """A line with blanks. Each blank ends where the text after it first occurs."""

    def __init__(self, pattern: str) -> None:
        parts = _BLANK.split(pattern)
        self.prefix, *self._after = (each.encode(errors="replace") for each in parts[::2])
        self.shape: dict[str, Shape] = {}
        self._blanks = []
        for blank in parts[1::2]:
            name, _, kind = (each.strip() for each in blank.partition(":"))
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
