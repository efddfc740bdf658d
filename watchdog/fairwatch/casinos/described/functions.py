"""The values and functions of expressions, which `expression.js` has too.

Values are integers, bytes, lists, records and None. Text is UTF-8 bytes.
"""

import hashlib
import hmac
import operator
import re
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

from Crypto.Hash import keccak

from fairwatch.chain.keys import derived_address, from_base58, to_base58

MAX_BITS = 1024
MAX_LENGTH = 16_384
_MAX_BASE58 = 128
_NUMBER = re.compile(rb"(-?[0-9]{1,300})(?:\.([0-9]{1,300}))?")


Datum: TypeAlias = "int | bytes | list[Datum] | dict[str, Datum] | None"
"""What an expression works on."""


class Key(bytes):
    """Bytes that people know in base58."""


class EvaluationError(Exception):
    """Its message is our own words, and quotes no value."""


class Function(NamedTuple):
    takes: str
    """A letter of `KINDS` for each argument. `*` repeats the last, and `?` makes it optional."""
    run: Callable[..., Any]
    steps: int = 0
    """What it costs beyond the size of its arguments and result."""


KINDS: dict[str, tuple[str, Any]] = {
    "i": ("an integer", int),
    "b": ("bytes", bytes),
    "s": ("a list or bytes", (list, bytes)),
    "a": ("any value", object),
}


def need(holds: object, problem: str) -> None:
    if not holds:
        raise EvaluationError(problem)


def kind_of(value: object) -> str:
    kinds = {int: "an integer", bytes: "bytes", list: "a list", dict: "a record"}
    return next((word for kind, word in kinds.items() if isinstance(value, kind)), "None")


def table_key(key: object) -> str:
    """No field can be called so, and a table is therefore a record."""
    need(isinstance(key, int | bytes), f"a table's key cannot be {kind_of(key)}")
    return f"#{key.hex()}" if isinstance(key, bytes) else f"={key}"


def _divide(left: int, right: int) -> tuple[int, int]:
    if left < 0 or right <= 0:
        need(right, "it divides by zero")
        raise EvaluationError("// and % take no negative number, on which languages differ")
    return divmod(left, right)


def _small(count: int) -> int:
    if not 0 <= count <= MAX_BITS:
        raise EvaluationError(f"a shift, an exponent or a size must be from 0 to {MAX_BITS}")
    return count


def _power(base: int, exponent: int) -> Any:
    need((base.bit_length() - 1) * _small(exponent) < MAX_BITS, "a power is too large")
    return base**exponent


def item_at(whole: Any, place: Any) -> Any:
    try:
        return whole[table_key(place) if isinstance(whole, dict) else place]
    except KeyError:
        raise EvaluationError("a table lacks the key that is looked up") from None
    except (TypeError, IndexError):
        need(isinstance(whole, list | bytes), f"{kind_of(whole)} has no items")
        raise EvaluationError("an index is out of range") from None


def _hash(digest: Callable[[bytes], Any]) -> Function:
    return Function("b*", lambda *parts: digest(b"".join(parts)).digest())


def _hmac(name: str) -> Function:
    return Function("bb*", lambda key, *parts: hmac.digest(key, b"".join(parts), name))


def _to_big_endian(number: int, size: int) -> bytes:
    bound = 1 << 8 * _small(size)
    need(-bound <= 2 * number < 2 * bound, "an integer does not fit in its bytes")
    return (number % bound).to_bytes(size)


def _number(text: bytes, places: int = 0) -> int:
    if (match := _NUMBER.fullmatch(text)) is None:
        raise EvaluationError("number() takes decimal digits")
    return int(match[1] + (match[2] or b"").ljust(_small(places), b"0")[:places])


def _unhex(text: bytes) -> bytes:
    need(re.fullmatch(rb"(?:[0-9a-fA-F]{2})*", text), "unhex() takes pairs of hex digits")
    return bytes.fromhex(text.decode())


def _base58(raw: bytes) -> bytes:
    need(len(raw) <= _MAX_BASE58 // 2, f"base58() takes up to {_MAX_BASE58 // 2} bytes")
    return to_base58(bytes(raw)).encode()


def _unbase58(text: bytes) -> bytes:
    valid = len(text) <= _MAX_BASE58 and re.fullmatch(rb"[1-9A-HJ-NP-Za-km-z]*", text)
    need(valid, f"unbase58() takes up to {_MAX_BASE58} characters of base58")
    return Key(from_base58(text.decode()))


def _derived_address(program: bytes, *seeds: bytes) -> bytes:
    fits = len(program) == 32 and len(seeds) < 16 and all(len(seed) <= 32 for seed in seeds)
    need(fits, "derived_address() takes a key, and up to 15 seeds of up to 32 bytes")
    return Key(from_base58(derived_address(to_base58(bytes(program)), *map(bytes, seeds))))


def _integers(items: Any) -> list[int]:
    need(all(map(isinstance, items, repeat(int))), "a list holds more than integers")
    return [*items]


def _bytes(items: Any) -> bytes:
    need(all(0 <= item < 256 for item in _integers(items)), "a byte must be from 0 to 255")
    return bytes(items)


def _join(items: Any) -> bytes:
    need(all(map(isinstance, items, repeat(bytes))), "join() takes a list of bytes")
    need(sum(map(len, items)) <= MAX_LENGTH, "bytes are longer than 16,384")
    return b"".join(items)


def _extreme(choose: Callable[[list[int]], int]) -> Function:
    def run(*given: Any) -> int:
        items = given[0] if len(given) == 1 and isinstance(given[0], list | bytes) else given
        need(items, "an empty list has no least or greatest")
        return choose(_integers(items))

    return Function("a*", run)


def _range(first: int, end: int | None = None, step: int = 1) -> list[int]:
    need(step, "range() cannot step by zero")
    numbers = range(first) if end is None else range(first, end, step)
    return [*numbers[: MAX_LENGTH + 1]]


def _sorted(items: Any) -> list[Datum]:
    keys = _integers([item[0] if isinstance(item, list) and item else item for item in items])
    return [items[place] for place in sorted(range(len(keys)), key=keys.__getitem__)]


def _swapped(items: Any, pairs: Any) -> list[Datum]:
    items = [*items]
    for pair in pairs:
        need(isinstance(pair, list) and len(pair) == 2, "swapped() takes a list of [i, j]")
        items[pair[0]], items[pair[1]] = item_at(items, pair[1]), item_at(items, pair[0])
    return [*items]


def _taken(items: Any, places: Any) -> list[Datum]:
    left, taken = [*items], []
    for place in places:
        taken.append(item_at(left, place))
        del left[place]
    return taken


def _text(value: Any) -> bytes:
    if not isinstance(value, int | bytes):
        raise EvaluationError(f"{kind_of(value)} cannot be written as text")
    return value if isinstance(value, bytes) else b"%d" % value


FUNCTIONS = {
    "sha256": _hash(hashlib.sha256),
    "sha512": _hash(hashlib.sha512),
    "sha3_256": _hash(hashlib.sha3_256),
    "keccak256": _hash(lambda data: keccak.new(data=data, digest_bits=256)),
    "hmac_sha256": _hmac("sha256"),
    "hmac_sha512": _hmac("sha512"),
    "from_le": Function("b", lambda raw: int.from_bytes(raw, "little")),
    "from_be": Function("b", int.from_bytes),
    "to_le": Function("ii", lambda number, size: _to_big_endian(number, size)[::-1]),
    "to_be": Function("ii", _to_big_endian),
    "text": Function("a", _text),
    "number": Function("bi?", _number),
    "hex": Function("b", lambda raw: raw.hex().encode()),
    "unhex": Function("b", _unhex),
    "base58": Function("b", _base58),
    "unbase58": Function("b", _unbase58),
    "derived_address": Function("bb*", _derived_address, 100),
    "bytes": Function("s", _bytes),
    "join": Function("s", _join),
    "len": Function("s", len),
    "abs": Function("i", abs),
    "sum": Function("s", lambda items: sum(_integers(items))),
    "min": _extreme(min),
    "max": _extreme(max),
    "any": Function("s", lambda items: int(any(items))),
    "all": Function("s", lambda items: int(all(items))),
    "range": Function("ii?i?", _range),
    "first": Function("s", lambda items: item_at(items, 0)),
    "sorted": Function("s", _sorted),
    "reversed": Function("s", lambda items: items[::-1]),
    "swapped": Function("ss", _swapped),
    "taken": Function("ss", _taken),
}


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda left, right: _divide(left, right)[0],
    "%": lambda left, right: _divide(left, right)[1],
    "**": _power,
    "<<": lambda left, right: left << _small(right),
    ">>": lambda left, right: left >> _small(right),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
