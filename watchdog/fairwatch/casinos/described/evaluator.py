"""Run a compiled expression within a budget of steps, which `expression.js` counts alike."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, TypeAlias

from fairwatch.casinos.described.functions import (
    ARITHMETIC,
    FUNCTIONS,
    KINDS,
    MAX_BITS,
    MAX_LENGTH,
    EvaluationError,
    Function,
    item_at,
    kind_of,
    need,
    table_key,
)

Tree: TypeAlias = list[Any]
"""The kind of node, then its parts. Each leaf is a string, so JSON keeps it exactly."""
Scope: TypeAlias = Mapping[str, Any]
"""A name that stands for an `UnknownError` or an `EvaluationError` raises it when it is read."""

MAX_DEPTH = 32
BOUND = 1 << MAX_BITS
MAX_NODES = 2000
_TOO_LONG = "it takes too many steps"
_TOO_LARGE = "an integer has over 1,024 bits"
STEPS = 10_000


class UnknownError(Exception):
    """An input is missing. The only argument is its name."""


class Expression(list[Any]):
    """A checked `Tree`, with what `compiler.py` made of it."""

    run: Callable[["Evaluator", Scope], Any]
    steps: int


class Evaluator:
    __slots__ = ("left",)

    def __init__(self, steps: int = STEPS) -> None:
        self.left = steps

    def attempt(self, expression: Expression, scope: Scope) -> Any:
        """The value, or else the exception, as a scope holds it."""
        try:
            return self.value(expression, scope)
        except (UnknownError, EvaluationError) as error:
            return error.with_traceback(None)

    def value(self, expression: Expression, scope: Scope) -> Any:
        self.left -= expression.steps
        if self.left < 0:
            raise EvaluationError(_TOO_LONG)
        return expression.run(self, scope)

    def same(self, left: Any, right: Any, depth: int = 0) -> int:
        self.spend(1)
        kind = int if isinstance(left, int) else bytes
        if isinstance(left, kind) and isinstance(right, kind):
            return 1 if left == right else 0
        if left is None or right is None:
            return int(left is right)
        if not (isinstance(left, list) and isinstance(right, list) and depth < MAX_DEPTH):
            raise EvaluationError(f"it compares {kind_of(left)} with {kind_of(right)}")
        pairs = zip(left, right, strict=True)
        return int(len(left) == len(right) and all(self.same(*pair, depth + 1) for pair in pairs))

    def among(self, wanted: Any, items: Any) -> int:
        need(isinstance(items, list), "`in` needs a list on its right")
        return int(any(self.same(wanted, item) for item in items))

    def add(self, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            return total if abs(total := left + right) < BOUND else self.charged(total)
        kind = list if isinstance(left, list) else bytes
        if isinstance(left, kind) and isinstance(right, kind):
            return self.charged(left + right)  # type: ignore[operator]
        raise EvaluationError(f"+ cannot join {kind_of(left)} and {kind_of(right)}")

    def slice(self, whole: Any, start: Any, end: Any) -> Any:
        if isinstance(whole, (list, bytes)) and isinstance(start, int) and isinstance(end, int):
            return self.charged(whole[start:end])
        raise _misfit("[:]", "sii", (whole, start, end))

    def items(self, source: Any, steps: int) -> Any:
        """What a loop goes through, at so many steps for each."""
        if not isinstance(source, (list, bytes)):
            raise EvaluationError(f"it cannot go through {kind_of(source)}")
        self.spend(len(source) * steps)
        return source

    def mapped(self, item: Callable[[Any], Any], source: Any) -> Any:
        return self.charged([*map(item, source)])

    def joined(self, items: Callable[[Any], Any], source: Any) -> Any:
        return self.charged([*chain.from_iterable(map(items, source))])

    def charged(self, value: Any) -> Any:
        if isinstance(value, bytes):
            steps = len(value) >> 5
        elif isinstance(value, list):
            steps = len(value)
        elif isinstance(value, int) and abs(value) >= BOUND:
            raise EvaluationError(_TOO_LARGE)
        else:
            return value
        if len(value) > MAX_LENGTH:
            raise EvaluationError("a list or bytes are longer than 16,384")
        self.left -= steps
        if self.left < 0:
            raise EvaluationError(_TOO_LONG)
        return value

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise EvaluationError(_TOO_LONG)


def _misfit(name: str, letters: str, given: tuple[Any, ...]) -> EvaluationError:
    pairs = zip(map(KINDS.__getitem__, letters), given, strict=False)
    wanted, value = next((word, e) for (word, kind), e in pairs if not isinstance(e, kind))
    return EvaluationError(f"{name} takes {wanted}, and was given {kind_of(value)}")


def _on_integers(name: str, run: Callable[[int, int], int]) -> Callable[[Any, Any], int]:
    def call(left: Any, right: Any) -> int:
        if not (isinstance(left, int) and isinstance(right, int)):
            raise _misfit(name, "ii", (left, right))
        if abs(result := run(left, right)) >= BOUND:
            raise EvaluationError(_TOO_LARGE)
        return +result  # True becomes 1.

    return call


def _checked(name: str, function: Function) -> Callable[..., Any]:
    takes, run, steps = function
    letters = takes.replace("*", "").replace("?", "")
    letters += letters[-1] * MAX_NODES * ("*" in takes)
    kinds, free = [KINDS[letter][1] for letter in letters], name in ("len", "first")

    def call(budget: Evaluator, *given: Any) -> Any:
        if not all(map(isinstance, given, kinds)):
            raise _misfit(name, letters, given)
        if free:
            return run(*given)
        if steps:
            budget.spend(steps)
        for value in given:
            if type(value) is not int:
                budget.charged(value)
        return budget.charged(run(*given))

    return call


ON_INTEGERS = {name: _on_integers(name, run) for name, run in ARITHMETIC.items()}
ON_ANY: dict[str, Callable[..., Any]] = {"[]": item_at, "not": lambda value: 0 if value else 1}
CALLS: dict[str, Callable[..., Any]] = {
    "==": Evaluator.same,
    "in": Evaluator.among,
    "+": Evaluator.add,
    "[:]": Evaluator.slice,
    **{name: _checked(name, function) for name, function in FUNCTIONS.items()},
}
"""These take the budget first."""


def table(*parts: Any) -> dict[str, Any]:
    return dict(zip(map(table_key, parts[::2]), parts[1::2], strict=True))


def seen(value: Callable[[], Any]) -> int:
    try:
        return int(value() is not None)
    except UnknownError:
        return 0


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


def read_field(record: Any, name: str) -> Any:
    try:
        value = record[name]
    except KeyError:
        raise UnknownError(name) from None
    except TypeError:
        raise EvaluationError(f"only a record has .{name}") from None
    if isinstance(value, Exception):
        raise type(value)(*value.args)
    return value
