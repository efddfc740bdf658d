"""Walk an expression's tree within a budget of steps, as `expression.js` does in the browser.

Values are integers, bytes, lists, records and None. Text is UTF-8 bytes.
"""

import hashlib
import hmac
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from Crypto.Hash import keccak

from fairwatch.chain.keys import from_base58, to_base58

MAX_BITS = 1024
MAX_LENGTH = 16_384
_MAX_BASE58 = 128
_NUMBER = re.compile(rb"(-?[0-9]{1,300})(?:\.([0-9]{1,300}))?")


Tree: TypeAlias = list[Any]
"""The kind of node, then its parts. Each leaf is a string, so JSON keeps it exactly."""
Datum: TypeAlias = "int | bytes | list[Datum] | dict[str, Datum] | None"
"""What an expression works on."""
Scope: TypeAlias = Mapping[str, Any]
"""A name that stands for an `UnknownError` or an `EvaluationError` raises it when it is read."""

MAX_DEPTH = 32
STEPS = 10_000


class EvaluationError(Exception):
    """Its message is our own words, and quotes no value."""


class Function(NamedTuple):
    takes: str
    """A letter of `KINDS` for each argument. `*` repeats the last, and `?` makes it optional."""
    run: Callable[..., Any]


KINDS: dict[str, tuple[str, Any]] = {
    "i": ("an integer", int),
    "b": ("bytes", bytes),
    "s": ("a list or bytes", list | bytes),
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


def _add(left: Any, right: Any) -> Any:
    fits = kind_of(left) == kind_of(right) and isinstance(left, int | bytes | list)
    need(fits, f"+ cannot join {kind_of(left)} and {kind_of(right)}")
    return left + right


def _divide(left: int, right: int) -> tuple[int, int]:
    need(right, "it divides by zero")
    need(left >= 0 and right > 0, "// and % take no negative number, on which languages differ")
    return divmod(left, right)


def _small(count: int) -> int:
    need(0 <= count <= MAX_BITS, f"a shift, an exponent or a size must be from 0 to {MAX_BITS}")
    return count


def _power(base: int, exponent: int) -> Any:
    need((base.bit_length() - 1) * _small(exponent) < MAX_BITS, "a power is too large")
    return base**exponent


def _item(whole: Any, place: Any) -> Any:
    if isinstance(whole, dict):
        need(table_key(place) in whole, "a table lacks the key that is looked up")
        return whole[table_key(place)]
    need(isinstance(whole, list | bytes), f"{kind_of(whole)} has no items")
    need(isinstance(place, int) and -len(whole) <= place < len(whole), "an index is out of range")
    return whole[place]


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
    return from_base58(text.decode())


def _integers(items: Any) -> list[int]:
    need(all(isinstance(item, int) for item in items), "a list holds more than integers")
    return [*items]


def _bytes(items: Any) -> bytes:
    need(all(0 <= item < 256 for item in _integers(items)), "a byte must be from 0 to 255")
    return bytes(items)


def _join(items: Any) -> bytes:
    need(all(isinstance(item, bytes) for item in items), "join() takes a list of bytes")
    need(sum(map(len, items)) <= MAX_LENGTH, f"bytes are longer than {MAX_LENGTH:,}")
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
        items[pair[0]], items[pair[1]] = _item(items, pair[1]), _item(items, pair[0])
    return [*items]


def _taken(items: Any, places: Any) -> list[Datum]:
    left, taken = [*items], []
    for place in places:
        taken.append(_item(left, place))
        del left[place]
    return taken


def _text(value: Any) -> bytes:
    need(isinstance(value, int | bytes), f"{kind_of(value)} cannot be written as text")
    return value if isinstance(value, bytes) else b"%d" % value


OPERATORS = {
    "+": Function("aa", _add),
    "-": Function("ii", operator.sub),
    "*": Function("ii", operator.mul),
    "//": Function("ii", lambda left, right: _divide(left, right)[0]),
    "%": Function("ii", lambda left, right: _divide(left, right)[1]),
    "**": Function("ii", _power),
    "<<": Function("ii", lambda left, right: left << _small(right)),
    ">>": Function("ii", lambda left, right: left >> _small(right)),
    "&": Function("ii", operator.and_),
    "|": Function("ii", operator.or_),
    "^": Function("ii", operator.xor),
    "<": Function("ii", operator.lt),
    "<=": Function("ii", operator.le),
    ">": Function("ii", operator.gt),
    ">=": Function("ii", operator.ge),
    "not": Function("a", operator.not_),
    "[]": Function("aa", _item),
    "[:]": Function("sii", lambda whole, start, end: whole[start:end]),
}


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
    "bytes": Function("s", _bytes),
    "join": Function("s", _join),
    "len": Function("s", len),
    "abs": Function("i", abs),
    "sum": Function("s", lambda items: sum(_integers(items))),
    "min": _extreme(min),
    "max": _extreme(max),
    "any": Function("s", any),
    "all": Function("s", all),
    "range": Function("ii?i?", _range),
    "first": Function("s", lambda items: _item(items, 0)),
    "sorted": Function("s", _sorted),
    "reversed": Function("s", lambda items: items[::-1]),
    "swapped": Function("ss", _swapped),
    "taken": Function("ss", _taken),
}


_CALLS = {
    name: (function.takes.replace("*", "").replace("?", ""), function.run)
    for name, function in (OPERATORS | FUNCTIONS).items()
}


class UnknownError(Exception):
    """An input is missing. The only argument is its name."""


class Evaluator:
    def __init__(self, steps: int = STEPS) -> None:
        self._left = steps

    def attempt(self, tree: Tree, scope: Scope) -> Any:
        """The value, or else the exception, as a scope holds it."""
        try:
            return self.value(tree, scope)
        except (UnknownError, EvaluationError) as error:
            return error.with_traceback(None)

    def value(self, tree: Tree, scope: Scope) -> Any:  # noqa: C901
        self._spend(1)
        match tree:
            case ["int", digits]:
                return int(digits)
            case ["name" | "field" as kind, name, *whole]:
                record = scope if kind == "name" else self.value(whole[0], scope)
                need(kind == "name" or isinstance(record, dict), f"only a record has .{name}")
                return _read(record, name)
            case ["call", name, *arguments]:
                return self._call(name, [self.value(argument, scope) for argument in arguments])
            case ["bytes", digits]:
                return bytes.fromhex(digits)
            case ["list", *items]:
                return [self.value(item, scope) for item in items]
            case ["table", *parts]:
                values = [self.value(part, scope) for part in parts]
                return dict(zip(map(table_key, values[::2]), values[1::2], strict=True))
            case ["if", condition, then, otherwise]:
                return self.value(then if self.value(condition, scope) else otherwise, scope)
            case ["and" | "or" as kind, *operands]:
                for operand in operands:
                    if bool(value := self.value(operand, scope)) == (kind == "or"):
                        break
                return value
            case ["seen", inner]:
                try:
                    return int(self.value(inner, scope) is not None)
                except UnknownError:
                    return 0
            case ["each", name, source, body]:
                inner, made = {**scope}, []
                for inner[name] in self._items(source, scope):
                    made += self._charged(self.value(body, inner))
                return self._charged(made)
            case ["fold", so_far, name, body, source, start]:
                items, inner = self._items(source, scope), {**scope}
                inner[so_far] = self.value(start, scope)
                for inner[name] in items:
                    inner[so_far] = self.value(body, inner)
                return inner[so_far]
        return None

    def same(self, left: Any, right: Any, depth: int = 0) -> bool:
        self._spend(1)
        if left is None or right is None:
            return left is right
        kinds = kind_of(left), kind_of(right)
        comparable = kinds[0] == kinds[1] and not isinstance(left, dict) and depth < MAX_DEPTH
        need(comparable, f"it compares {kinds[0]} with {kinds[1]}")
        if not isinstance(left, list):
            return bool(left == right)
        pairs = zip(left, right, strict=True)
        return len(left) == len(right) and all(self.same(*pair, depth + 1) for pair in pairs)

    def _call(self, name: str, given: list[Datum]) -> Any:
        if name == "==":
            return int(self.same(given[0], given[1]))
        if name == "in":
            if not isinstance(items := given[1], list):
                raise EvaluationError("`in` needs a list on its right")
            return int(any(self.same(given[0], item) for item in items))
        letters, run = _CALLS[name]
        for place, value in enumerate(given):
            wanted, kind = KINDS[letters[min(place, len(letters) - 1)]]
            if not isinstance(value, kind):
                raise EvaluationError(f"{name} takes {wanted}, and was given {kind_of(value)}")
        if name in ("[]", "len", "first"):
            return run(*given)
        result = run(*map(self._charged, given))
        return int(result) if isinstance(result, bool) else self._charged(result)

    def _items(self, source: Tree, scope: Scope) -> Any:
        items = self.value(source, scope)
        need(isinstance(items, list | bytes), f"it cannot go through {kind_of(items)}")
        return items

    def _charged(self, value: Any) -> Any:
        if isinstance(value, int):
            need(value.bit_length() <= MAX_BITS, "an integer has over 1,024 bits")
        elif isinstance(value, list | bytes):
            need(len(value) <= MAX_LENGTH, "a list or bytes are longer than 16,384")
            self._spend(len(value) if isinstance(value, list) else len(value) // 32)
        return value

    def _spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise EvaluationError("it takes too many steps")


def literal(value: Any) -> Tree:
    """A value for the browser, which alone knows the nodes `record` and `unknown`."""
    if isinstance(value, dict):
        return ["record", *([name, literal(item)] for name, item in value.items())]
    if isinstance(value, list):
        return ["list", *map(literal, value)]
    if isinstance(value, UnknownError):
        return ["unknown", value.args[0]]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    return ["none"] if value is None else ["int", str(int(value))]


def _read(record: Scope, name: str) -> Any:
    if name not in record:
        raise UnknownError(name)
    if isinstance(value := record[name], Exception):
        raise type(value)(*value.args)
    return value
