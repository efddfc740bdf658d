"""Borsh readers, built once per type and combined.

A codec reads Python values (integers, bytes, lists) and can present them as JSON. The two are
apart because the audit needs only the first, and reads runs of fixed fields in one `struct` call.
"""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from fairwatch.chain.keys import to_base58

Reader = Callable[[bytes, int], tuple[Any, int]]
Shape = Literal["unsigned", "signed", "bool", "bytes32", "text", "list", "option", "other"]

_LENGTH = struct.Struct("<I")
_INTEGER_FORMATS = {8: "b", 16: "h", 32: "i", 64: "q"}


class UndecodableError(ValueError):
    """The bytes do not fit the layout."""


@dataclass(frozen=True, slots=True)
class Codec:
    read: Reader
    """Takes the bytes and an offset; returns the value and the next offset."""
    present: Callable[[Any], Any]
    shape: Shape = "other"
    min_size: int = 0
    format: str | None = None
    """The `struct` code, for a value of fixed size that `struct` can read."""
    element: "Codec | None" = None
    parts: int = 1
    """How many values a read builds at the least."""

    @property
    def weight(self) -> int:
        return max(self.min_size, self.parts)


def decode(codec: Codec, data: bytes, offset: int = 0) -> tuple[Any, int]:
    """Return one value and its end. Bytes may follow, because upgraded programs append fields."""
    try:
        return codec.read(data, offset)
    except (struct.error, IndexError):
        raise UndecodableError("it is shorter than its layout") from None
    except RecursionError:
        raise UndecodableError("it is nested too deeply") from None


def integer(bits: int, *, signed: bool) -> Codec:
    shape: Shape = "signed" if signed else "unsigned"
    # JSON numbers lose precision past 2**53.
    present = str if bits >= 64 else int
    if code := _INTEGER_FORMATS.get(bits):
        return _packed(code if signed else code.upper(), present, shape)
    raw = byte_array(bits // 8).read

    def read(data: bytes, offset: int) -> tuple[int, int]:
        value, offset = raw(data, offset)
        return int.from_bytes(value, "little", signed=signed), offset

    return Codec(read, present, shape, bits // 8)


def byte_array(size: int) -> Codec:
    return _packed(f"{size}s", bytes.hex, "bytes32" if size == 32 else "other")


def option(element: Codec, tag_size: int = 1) -> Codec:
    """With a four-byte tag this is a COption, whose value takes its space even when absent."""
    read_tag, read_element = integer(8 * tag_size, signed=False).read, element.read
    absent_size = element.min_size if tag_size > 1 else 0

    def read(data: bytes, offset: int) -> tuple[Any, int]:
        tag, offset = (data[offset], offset + 1) if tag_size == 1 else read_tag(data, offset)
        if tag > 1:
            raise UndecodableError(f"an option is tagged {tag}")
        return read_element(data, offset) if tag else (None, offset + absent_size)

    def present(value: Any) -> Any:
        return None if value is None else element.present(value)

    return Codec(read, present, "option", tag_size + absent_size, element=element)


def sequence(element: Codec, length: int | None) -> Codec:
    """An array, or with no length a vector."""
    if element.format == "B" and element.shape == "unsigned":
        return BYTES if length is None else byte_array(length)

    def read(data: bytes, offset: int) -> tuple[list[object], int]:
        count = length
        if count is None:
            (count,), offset = _LENGTH.unpack_from(data, offset), offset + 4
        # Checked first, so that a forged length costs nothing.
        if count * max(element.min_size, 1) > len(data) - offset:
            raise UndecodableError(f"a list of {count} does not fit in it")
        if element.format and len(element.format) == 1 and element.shape != "bool":
            packed = struct.unpack_from(f"<{count}{element.format}", data, offset)
            return [*packed], offset + count * element.min_size
        values = []
        for _ in range(count):
            value, offset = element.read(data, offset)
            values.append(value)
        return values, offset

    size = 4 if length is None else length * element.min_size
    return Codec(read, lambda values: [*map(element.present, values)], "list", size, None, element)


def record(fields: Sequence[Codec], names: Sequence[str] | None) -> Codec:
    """A struct or, with no names, a tuple. Either is read as a list in field order."""

    def present(values: list[object]) -> list[object] | dict[str, object]:
        shown = [field.present(value) for field, value in zip(fields, values, strict=True)]
        return shown if names is None else dict(zip(names, shown, strict=True))

    size, parts = sum(field.min_size for field in fields), sum(field.parts for field in fields)
    return Codec(_record_reader(fields), present, "other", size, parts=parts + 1)


def enum(variants: Sequence[tuple[str, Codec]]) -> Codec:
    """Presented as the variant's name, or as `{name: fields}` if it has fields."""

    def read(data: bytes, offset: int) -> tuple[tuple[int, Any], int]:
        tag = data[offset]
        if tag >= len(variants):
            raise UndecodableError(f"an enum has no variant {tag}")
        fields, offset = variants[tag][1].read(data, offset + 1)
        return (tag, fields), offset

    def present(value: tuple[int, Any]) -> Any:
        name, fields = variants[value[0]]
        return {name: fields.present(value[1])} if value[1] else name

    return Codec(read, present, "other", 1)


def _record_reader(fields: Sequence[Codec]) -> Reader:
    """Write the function that reads these fields, as `dataclasses` writes an `__init__`.

    Its source holds only numbers and names of our own making, and nothing from the IDL.
    """
    scope: dict[str, Any] = {"refuse_bool": _refuse_bool}
    lines = ["def read(data, offset):"]
    for packed, members in groupby(enumerate(fields), key=lambda member: bool(member[1].format)):
        run = dict(members)
        if packed:
            layout = struct.Struct("<" + "".join(field.format or "" for field in run.values()))
            scope[f"unpack{min(run)}"] = layout.unpack_from
            lines.append(f" {''.join(f'v{n},' for n in run)} = unpack{min(run)}(data, offset)")
            lines.append(f" offset += {layout.size}")
            lines += (f" if v{n} > 1: refuse_bool(v{n})" for n in run if run[n].shape == "bool")
        else:
            scope |= {f"read{n}": field.read for n, field in run.items()}
            lines += (f" v{n}, offset = read{n}(data, offset)" for n in run)
    lines.append(f" return [{', '.join(f'v{n}' for n in range(len(fields)))}], offset")
    exec("\n".join(lines), scope)
    reader: Reader = scope["read"]
    return reader


def _packed(code: str, present: Callable[[Any], Any], shape: Shape = "other") -> Codec:
    layout = struct.Struct("<" + code)

    def read(data: bytes, offset: int) -> tuple[Any, int]:
        return layout.unpack_from(data, offset)[0], offset + layout.size

    return Codec(read, present, shape, layout.size, code)


def _read_bool(data: bytes, offset: int) -> tuple[int, int]:
    if data[offset] > 1:
        _refuse_bool(data[offset])
    return data[offset], offset + 1


def _refuse_bool(value: int) -> None:
    raise UndecodableError(f"a boolean is {value}")


def _read_bytes(data: bytes, offset: int) -> tuple[bytes, int]:
    (size,) = _LENGTH.unpack_from(data, offset)
    end = offset + 4 + size
    if end > len(data):
        raise UndecodableError(f"a string of {size} bytes does not fit in it")
    return data[offset + 4 : end], end


def _read_text(data: bytes, offset: int) -> tuple[str, int]:
    raw, offset = _read_bytes(data, offset)
    try:
        return raw.decode(), offset
    except UnicodeDecodeError:
        raise UndecodableError("a string is not UTF-8") from None


def _present_float(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


BYTES = Codec(_read_bytes, bytes.hex, "other", 4)
KEY = _packed("32s", to_base58, "bytes32")

PRIMITIVES: dict[str, Codec] = {
    **{f"u{bits}": integer(bits, signed=False) for bits in (8, 16, 32, 64, 128, 256)},
    **{f"i{bits}": integer(bits, signed=True) for bits in (8, 16, 32, 64, 128, 256)},
    "f32": _packed("f", _present_float),
    "f64": _packed("d", _present_float),
    "bool": Codec(_read_bool, bool, "bool", 1, "B"),
    "bytes": BYTES,
    "string": Codec(_read_text, str, "text", 4),
    "pubkey": KEY,
    "publicKey": KEY,
}
