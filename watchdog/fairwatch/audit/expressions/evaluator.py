"""Walk an expression's tree, within a budget of steps."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from fairwatch.audit.expressions.functions import (
    FUNCTIONS,
    KINDS,
    MAX_BITS,
    MAX_LENGTH,
    OPERATORS,
    EvaluationError,
    kind_of,
    need,
    table_key,
)

Tree: TypeAlias = list[Any]
"""The kind of node, then its parts. Each leaf is a string, so JSON keeps it exactly."""
Scope: TypeAlias = Mapping[str, Any]
"""A name that stands for an `UnknownError` or an `EvaluationError` raises it when it is read."""

MAX_DEPTH = 32
STEPS = 10_000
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
                return self._call(name, [self.value(each, scope) for each in arguments])
            case ["bytes", digits]:
                return bytes.fromhex(digits)
            case ["list", *items]:
                return [self.value(each, scope) for each in items]
            case ["table", *parts]:
                values = [self.value(each, scope) for each in parts]
                return dict(zip(map(table_key, values[::2]), values[1::2], strict=True))
            case ["if", condition, then, otherwise]:
                return self.value(then if self.value(condition, scope) else otherwise, scope)
            case ["and" | "or" as kind, *operands]:
                for each in operands:
                    if bool(value := self.value(each, scope)) == (kind == "or"):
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
        return len(left) == len(right) and all(self.same(*each, depth + 1) for each in pairs)

    def _call(self, name: str, given: list[Any]) -> Any:
        if name == "==":
            return int(self.same(*given))
        if name == "in":
            need(isinstance(given[1], list), "`in` needs a list on its right")
            return int(any(self.same(given[0], each) for each in given[1]))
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
        return ["record", *([name, literal(each)] for name, each in value.items())]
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
