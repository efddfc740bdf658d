"""Compile the events of an Anchor IDL, legacy or current, into decoders."""

import json
import re
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from fairwatch.chain import borsh
from fairwatch.chain.borsh import Codec, UndecodableError
from fairwatch.errors import FairwatchError
from fairwatch.saved_json import parse_document, read_bytes

MAX_IDL_BYTES = 16 * 2**20
MAX_TYPE_DEPTH = 32
# No transaction can carry an event of this size, so such a layout is a mistake or an attack.
MAX_EVENT_BYTES = 2**20
MAX_FIELDS = 1024
_MAX_GENERIC_INSTANCES = 4096

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# What reading an untyped JSON document of the wrong shape raises.
_SHAPE_ERRORS = (AttributeError, IndexError, KeyError, TypeError, ValueError, RecursionError)

Generics = dict[str, Codec | int]


class _UnsupportedTypeError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class EventLayout:
    name: str
    discriminator: bytes
    fields: dict[str, Codec]
    """By snake_case name, in wire order."""
    codec: Codec | None
    problem: str | None = None
    """Why there is no codec. One exotic event must not make the others unreadable."""

    def decode(self, payload: bytes) -> list[Any]:
        """Return the values in field order."""
        if self.codec is None:
            raise UndecodableError(self.problem)
        values: list[Any] = borsh.decode(self.codec, payload, len(self.discriminator))[0]
        return values

    def to_json(self, payload: bytes) -> dict[str, Any]:
        """Keys in base58, byte arrays in hex, and integers of 64 bits or more as strings."""
        return {
            name: codec.present(value)
            for (name, codec), value in zip(self.fields.items(), self.decode(payload), strict=True)
        }


class Idl:
    def __init__(
        self, document: Any, source: str = "The IDL", *, may_be_empty: bool = False
    ) -> None:
        self.document = document
        self.source = source
        if isinstance(document, dict) and document.get("kind") == "rootNode":
            raise FairwatchError(
                f"{source} is a Codama IDL, and fairwatch reads only Anchor's. Use the Anchor IDL "
                "that `anchor build` writes to target/idl, or let `fairwatch init` infer the "
                "layouts from recent games."
            )
        try:
            address = document.get("address") or (document.get("metadata") or {}).get("address")
            compiler = _Compiler(document)
            layouts = [compiler.event(event) for event in document.get("events") or ()]
        except _SHAPE_ERRORS:
            raise FairwatchError(
                f"{source} is not an Anchor IDL. Use the JSON file that `anchor build` writes."
            ) from None
        if not layouts and not may_be_empty:
            raise FairwatchError(f"{source} declares no events. Use the program's full IDL.")
        self.address: str | None = address if isinstance(address, str) else None
        self.events = {layout.name: layout for layout in layouts}
        self._by_discriminator = {layout.discriminator: layout for layout in layouts}
        if len(self._by_discriminator) < len(layouts) or b"" in self._by_discriminator:
            raise FairwatchError(f"{source} must give each event a discriminator of its own.")
        self._lengths = sorted({len(prefix) for prefix in self._by_discriminator}, reverse=True)

    def match(self, payload: bytes) -> EventLayout | None:
        for length in self._lengths:
            if layout := self._by_discriminator.get(payload[:length]):
                return layout
        return None


def load_idl(path: Path, *, may_be_empty: bool = False) -> Idl:
    text = read_bytes(path, MAX_IDL_BYTES, f"the IDL {path}")
    return parse_idl(text, f"The IDL {path}", may_be_empty=may_be_empty)


def parse_idl(text: bytes, source: str, *, may_be_empty: bool = False) -> Idl:
    return Idl(parse_document(text, source, MAX_IDL_BYTES), source, may_be_empty=may_be_empty)


def default_discriminator(event_name: str) -> bytes:
    return sha256(f"event:{event_name}".encode()).digest()[:8]


def snake_case(name: str) -> str:
    return _WORD_BOUNDARY.sub("_", name).lower()


def declared_types(document: Any) -> dict[str, Any]:
    # Legacy IDLs define some types only among their accounts.
    declared = [*(document.get("accounts") or ()), *(document.get("types") or ())]
    return {entry["name"]: entry for entry in declared if "type" in entry}


class _Compiler:
    def __init__(self, document: Any) -> None:
        self._types = declared_types(document)
        self._compiled: dict[tuple[Any, ...], Codec] = {}

    def event(self, event: Any) -> EventLayout:
        name = event["name"]
        given = event.get("discriminator")
        if not isinstance(name, str) or not isinstance(given, list | None):
            raise TypeError
        discriminator = default_discriminator(name) if given is None else bytes(given)
        compiled_before = dict(self._compiled)
        try:
            declared = event["fields"] if "fields" in event else self._body(name).get("fields")
            names, codecs = self._fields(declared, {}, 0)
            names = names or [str(position) for position in range(len(codecs))]
            fields = dict(zip(names, codecs, strict=True))
            return EventLayout(name, discriminator, fields, _record(codecs, names))
        except _UnsupportedTypeError as error:
            problem = str(error)
        except _SHAPE_ERRORS:
            problem = "the IDL's definition of it is malformed"
        # Half-built types may point at one that failed.
        self._compiled = compiled_before
        return EventLayout(name, discriminator, {}, None, problem)

    def _fields(
        self, declared: Any, generics: Generics, depth: int
    ) -> tuple[list[str] | None, list[Codec]]:
        declared = declared or []
        if not all(isinstance(field, dict) and "name" in field for field in declared):
            return None, [self._type(field, generics, depth) for field in declared]
        names = [snake_case(field["name"]) for field in declared]
        if len(set(names)) < len(names):
            raise _UnsupportedTypeError("two of its fields share a name")
        return names, [self._type(field["type"], generics, depth) for field in declared]

    def _type(self, spec: Any, generics: Generics, depth: int) -> Codec:
        if depth > MAX_TYPE_DEPTH:
            raise _UnsupportedTypeError(f"its types nest deeper than {MAX_TYPE_DEPTH}")
        match spec:
            case str() if spec in borsh.PRIMITIVES:
                return borsh.PRIMITIVES[spec]
            case {"option": element}:
                return borsh.option(self._type(element, generics, depth + 1))
            case {"coption": element}:
                return borsh.option(self._type(element, generics, depth + 1), tag_size=4)
            case {"vec": element}:
                return borsh.sequence(self._type(element, generics, depth + 1), None)
            case {"array": [element, length]}:
                element = self._type(element, generics, depth + 1)
                return borsh.sequence(element, _length(length, generics))
            case {"tuple": list(members)}:
                return _record([self._type(each, generics, depth + 1) for each in members], None)
            case {"generic": str(name)} if isinstance(bound := generics.get(name), Codec):
                return bound
            case {"defined": str(name)}:
                return self._defined(name, [], depth + 1)
            case {"defined": {"name": str(name), **rest}}:
                given: Any = rest.get("generics", ())
                arguments = [self._argument(argument, generics, depth + 1) for argument in given]
                return self._defined(name, arguments, depth + 1)
        raise _UnsupportedTypeError(f"it uses the unknown type {json.dumps(spec)[:60]}")

    def _argument(self, argument: Any, generics: Generics, depth: int) -> Codec | int:
        match argument:
            case {"kind": "const", "value": value}:
                return _length(generics.get(value) or int(value), generics)
            case {"type": {"generic": str(name)}}:
                return generics[name]
        return self._type(argument["type"], generics, depth)

    def _defined(self, name: str, arguments: list[Codec | int], depth: int) -> Codec:
        key = (name, *(arg if isinstance(arg, int) else arg.read for arg in arguments))
        if key in self._compiled:
            return self._compiled[key]
        if len(self._compiled) > len(self._types) + _MAX_GENERIC_INSTANCES:
            raise _UnsupportedTypeError("its generic types expand without end")
        body = self._body(name)
        parameters = [parameter["name"] for parameter in self._types[name].get("generics", ())]
        generics = dict(zip(parameters, arguments, strict=True))
        # A type may hold itself behind an option or a vector; until it is built, this stands in.
        self._compiled[key] = Codec(
            lambda data, offset: codec.read(data, offset), lambda value: codec.present(value)
        )
        codec = self._compiled[key] = self._definition(body, generics, depth)
        return codec

    def _definition(self, body: Any, generics: Generics, depth: int) -> Codec:
        def members(owner: Any) -> Codec:
            names, codecs = self._fields(owner.get("fields"), generics, depth)
            return _record(codecs, names)

        match body:
            case {"kind": "struct"}:
                return members(body)
            case {"kind": "enum", "variants": variants}:
                return borsh.enum([(str(each["name"]), members(each)) for each in variants])
            case {"kind": "type", "alias": target} | {"kind": "alias", "value": target}:
                return self._type(target, generics, depth)
        raise _UnsupportedTypeError("it uses a type that is no struct, enum or alias")

    def _body(self, name: str) -> Any:
        if name not in self._types:
            raise _UnsupportedTypeError(f"the IDL does not define the type {name[:60]!r}")
        declared = self._types[name]
        # Safe bytemuck types have no hidden padding, so they read like Borsh. So do packed ones.
        packed = (declared.get("repr") or {}).get("packed")
        serialization = declared.get("serialization", "borsh")
        if serialization not in ("borsh", "bytemuck") and not (
            serialization == "bytemuckunsafe" and packed
        ):
            raise _UnsupportedTypeError(f"the type {name[:60]!r} is not in Borsh")
        return declared["type"]


def _record(codecs: list[Codec], names: list[str] | None) -> Codec:
    if len(codecs) > MAX_FIELDS:
        raise _UnsupportedTypeError(f"one of its types has over {MAX_FIELDS} fields")
    # Empty members cost time but no bytes, so they count towards the limit as well.
    if sum(codec.weight for codec in codecs) > MAX_EVENT_BYTES:
        raise _UnsupportedTypeError(f"it would be over {MAX_EVENT_BYTES} bytes long")
    return borsh.record(codecs, names)


def _length(length: Any, generics: Generics) -> int:
    if isinstance(length, dict):
        length = generics[length["generic"]]
    if type(length) is not int or not 0 <= length <= MAX_EVENT_BYTES:
        raise _UnsupportedTypeError("it has an array of an impossible length")
    return length
