"""Check a formula in Python's syntax, and make a tree of it. Its text is never run as Python."""

import ast
import warnings
from collections.abc import Container, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeAlias

from fairwatch.casinos.described.compiler import compiled
from fairwatch.casinos.described.evaluator import MAX_DEPTH, MAX_NODES, Expression, Tree
from fairwatch.casinos.described.functions import FUNCTIONS, MAX_BITS, MAX_LENGTH

MAX_CHARACTERS = 4000
_MAX_NODES_IN_ALL = 50_000
# So that a stranger's huge file compiles quickly too.
_NODES_WITH_SHORTCUTS = 4000

Shape: TypeAlias = Any
"""What is known of a value beforehand: a record's fields, `[the shape of its items]`, or None."""
Names: TypeAlias = Mapping[str, Shape]

_SIGNS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "in",
    **dict.fromkeys((ast.Eq, ast.NotEq, ast.Is, ast.IsNot), "=="),
}
_NEGATED = (ast.NotEq, ast.NotIn, ast.IsNot)
_FOLD = "Write fold(lambda so_far, item: …, items, start)."


class MistakeError(ValueError):
    """Something is written wrongly. The message gives the remedy."""

    def __init__(self, message: str, near: str = "", path: Iterable[str | int] = ()) -> None:
        super().__init__(message)
        self.near = near
        """Some of the text at fault, by which to find its line."""
        self.path = tuple(path)
        """The keys that lead to it."""


def parse(source: str, names: Names) -> Expression:
    """Raise MistakeError. `names` are those that the expression may read."""
    return Parser().parse(source, names)


def _syntax(source: str) -> ast.expr:
    if len(source) > MAX_CHARACTERS:
        raise MistakeError(f"It is over {MAX_CHARACTERS:,} characters. Split it into values.")
    try:
        with warnings.catch_warnings(action="ignore"):
            # The brackets let it run over several lines.
            body = ast.parse(f"[\n{source}\n]", mode="eval").body
    except SyntaxError as error:
        lines = source.splitlines() or [""]
        near = lines[min(max((error.lineno or 0) - 2, 0), len(lines) - 1)].strip()
        reason = "a bracket is not matched" if "parenthes" in error.msg else error.msg
        remedy = "Write it as in Python: and, or, not, and `a if condition else b`."
        raise MistakeError(f"It cannot be read: {reason.rstrip('.?')}. {remedy}", near) from None
    except (ValueError, RecursionError, MemoryError):
        raise MistakeError("It is nested too deeply, or is not text. Simplify it.") from None
    if not isinstance(body, ast.List) or len(body.elts) != 1:
        raise MistakeError("Write one expression. A list needs its square brackets.")
    return body.elts[0]


def reads(tree: Tree) -> set[str]:
    """The names in a tree."""
    if tree[0] == "name":
        return {tree[1]}
    return {name for part in tree[1:] if isinstance(part, list) for name in reads(part)}


def fields_read(tree: Tree, names: Container[str]) -> set[tuple[str, str]]:
    """Each of these names in a tree, with the field of it that is read."""
    match tree:
        case ["field", field, ["name", name]] if name in names:
            return {(name, field)}
    return {each for part in tree if isinstance(part, list) for each in fields_read(part, names)}


def suggestion(name: str, known: Iterable[str]) -> str:
    known = [*known]
    if close := get_close_matches(name[:64], known, 1):
        return f"Did you mean {close[0]}?"
    return f"Use one of: {', '.join(known)}." if known else "There are none here."


class Parser:
    """For all the expressions of one description, which share its functions."""

    def __init__(self) -> None:
        self._nodes = self._first_node = 0
        self._functions: dict[str, tuple[list[str], ast.expr]] = {}
        self._within = ""
        """Begins each name in a function's body, so that none hides one of its caller's."""

    def parse(self, source: str, names: Names) -> Expression:
        self._first_node = self._nodes
        tree = self.tree(_syntax(source), names, 0)
        return compiled(tree, shortcuts=self._nodes < _NODES_WITH_SHORTCUTS)

    def define(self, name: str, source: str) -> None:
        """It can call only those defined before it, so none is recursive."""
        if name in (*FUNCTIONS, "fold", "seen"):
            raise MistakeError(f"There is a function {name} already. Choose another name.")
        match _syntax(source):
            case ast.Lambda(ast.arguments([], given, None, [], _, None, []), body):
                own = [each.arg for each in given]
                if len({*own}) == len(own):
                    self._first_node = self._nodes
                    self.tree(body, dict.fromkeys(own), len(own))
                    self._functions[name] = own, body
                    return
        raise MistakeError('Write a function as "lambda stake, edge: …", with distinct names.')

    def tree(self, node: ast.expr, names: Names, depth: int) -> Tree:  # noqa: C901
        self._nodes += 1
        if depth > MAX_DEPTH or self._nodes - self._first_node > MAX_NODES:
            limits = f"{MAX_DEPTH} levels deep or {MAX_NODES:,} parts long"
            raise MistakeError(f"It is over {limits}. Split it into values.")
        if self._nodes > _MAX_NODES_IN_ALL:
            raise MistakeError(f"The file has over {_MAX_NODES_IN_ALL:,} parts. Use more values.")

        def inner(part: ast.expr) -> Tree:
            return self.tree(part, names, depth + 1)

        match node:
            case ast.Constant(value):
                return _constant(value)
            case ast.Name(name):
                if name not in names:
                    raise MistakeError(f"{name} is not known here. {suggestion(name, names)}", name)
                return ["name", self._within + name]
            case ast.Attribute(whole, name):
                tree = inner(whole)
                _check_field(_shape(whole, names), name)
                return ["field", name, tree]
            case ast.Subscript(whole, ast.Slice(start, end, None)):
                bounds = start or ast.Constant(0), end or ast.Constant(MAX_LENGTH)
                return ["call", "[:]", *map(inner, (whole, *bounds))]
            case ast.Subscript(whole, place):
                return ["call", "[]", inner(whole), inner(place)]
            case ast.List(items) | ast.Tuple(items):
                return ["list", *map(inner, items)]
            case ast.Dict(keys, values) if all(keys):
                pairs = zip(keys, values, strict=True)
                return ["table", *(inner(part) for pair in pairs for part in pair if part)]
            case ast.BinOp(_, ast.Div()):
                raise MistakeError("There are no fractions. Multiply first, and then use //.", "/")
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                return ["call", _SIGNS[type(sign)], inner(left), inner(right)]
            case ast.UnaryOp(ast.USub(), operand):
                return ["call", "-", ["int", "0"], inner(operand)]
            case ast.UnaryOp(ast.Not(), operand):
                return ["call", "not", inner(operand)]
            case ast.BoolOp(sign, operands):
                return ["and" if isinstance(sign, ast.And) else "or", *map(inner, operands)]
            case ast.Compare(left, signs, others):
                links: Tree = []
                for link, one, other in zip(signs, (left, *others), others, strict=False):
                    test = ["call", _SIGNS[type(link)], inner(one), inner(other)]
                    links.append(["call", "not", test] if isinstance(link, _NEGATED) else test)
                return ["and", *links] if links[1:] else [*links[0]]
            case ast.IfExp(condition, then, otherwise):
                return ["if", *map(inner, (condition, then, otherwise))]
            case ast.JoinedStr(parts):
                return ["call", "join", ["list", *map(inner, parts)]]
            case ast.FormattedValue(part, -1, None):
                return ["call", "text", inner(part)]
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                return self._loops(item, loops, names, depth + 1)
            case ast.Call(ast.Name("fold"), arguments, []):
                return self._fold(arguments, names, depth + 1)
            case ast.Call(ast.Name("seen"), [part], []):
                return ["seen", inner(part)]
            case ast.Call(ast.Name(name), arguments, []) if name in self._functions:
                return self._expanded(name, arguments, names, depth + 1)
            case ast.Call(ast.Name(name), arguments, []):
                _check_call(name, len(arguments), self._functions)
                return ["call", name, *map(inner, arguments)]
            case ast.Call(ast.Attribute(_, name)):
                advice = suggestion(name, FUNCTIONS)
                raise MistakeError(f"There are no methods such as .{name}(). {advice}", name)
        raise MistakeError(
            f"Python's {type(node).__name__} cannot be used in this way. The section Expressions "
            "of docs/games.md lists what can."
        )

    def _expanded(self, name: str, arguments: list[ast.expr], names: Names, depth: int) -> Tree:
        """As `first(body for parameter in [argument] …)`, so that it counts in every limit."""
        own, body = self._functions[name]
        if len(own) != len(arguments):
            raise MistakeError(f"{name}() takes {len(own)} arguments. Give it those.", name)
        given = [self.tree(argument, names, depth) for argument in arguments]
        shapes = {e: _shape(argument, names) for e, argument in zip(own, arguments, strict=True)}
        caller, self._within = self._within, f"{name}:"
        tree: Tree = ["list", self.tree(body, shapes, depth + len(own))]
        for parameter, argument in reversed([*zip(own, given, strict=True)]):
            tree = ["each", self._within + parameter, ["list", argument], tree]
        self._within, self._nodes = caller, self._nodes + 2 * len(own) + 1
        return ["call", "first", tree]

    def _loops(
        self, item: ast.expr, loops: list[ast.comprehension], names: Names, depth: int
    ) -> Tree:
        if not loops:
            return ["list", self.tree(item, names, depth)]
        loop = loops[0]
        if not isinstance(loop.target, ast.Name) or loop.is_async:
            raise MistakeError("Put one name after `for`, and index it if it is a pair.", "for")
        source = self.tree(loop.iter, names, depth)
        names = {**names, loop.target.id: _item_shape(loop.iter, names)}
        body = self._loops(item, loops[1:], names, depth + 1)
        if tests := [self.tree(test, names, depth + 1) for test in loop.ifs]:
            body = ["if", ["and", *tests], body, ["list"]]
        return ["each", self._within + loop.target.id, source, body]

    def _fold(self, arguments: list[ast.expr], names: Names, depth: int) -> Tree:
        match arguments:
            case [
                ast.Lambda(ast.arguments([], [so_far, item], None, [], _, None, []), body),
                *rest,
            ]:
                if len(rest) == 2 and so_far.arg != item.arg:
                    given = [self.tree(argument, names, depth) for argument in rest]
                    names = {**names, so_far.arg: None, item.arg: _item_shape(rest[0], names)}
                    own = self._within + so_far.arg, self._within + item.arg
                    return ["fold", *own, self.tree(body, names, depth), *given]
        raise MistakeError(_FOLD, "fold")


def _constant(value: object) -> Tree:
    if isinstance(value, str):
        value = value.encode(errors="replace")
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if isinstance(value, int) and value.bit_length() <= MAX_BITS:
        return ["int", str(int(value))]
    if value is None:
        return ["none"]
    raise MistakeError(
        f"Numbers are whole, and of up to {MAX_BITS:,} bits. For 1.96 × x, write x * 196 // 100."
    )


def _check_call(name: str, count: int, defined: Iterable[str]) -> None:
    if name not in FUNCTIONS:
        advice = suggestion(name, [*FUNCTIONS, "fold", "seen", *defined])
        raise MistakeError(f"There is no function {name} that takes these. {advice}", name)
    takes = FUNCTIONS[name].takes
    most = sum(map(str.isalpha, takes))
    least = most - takes.count("?")
    if count < least or (count > most and "*" not in takes):
        wanted = f"{least} or more" if "*" in takes else f"{least} to {most}"
        wanted = wanted.replace(f"{most} to {most}", str(most))
        raise MistakeError(f"{name}() is given {count} arguments. Give it {wanted}.", name)


def _check_field(shape: Shape, name: str) -> None:
    if isinstance(shape, list):
        remedy = f"Write [x.{name} for x in …], or give the rule `each`."
        raise MistakeError(f"A list has no field {name}. {remedy}", f".{name}")
    if isinstance(shape, dict) and name not in shape:
        hint = "Give its moment `balances = true`." if name.endswith("_gain") else ""
        raise MistakeError(
            f"There is no field {name}. {hint or suggestion(name, shape)}", f".{name}"
        )


def _shape(node: ast.expr, names: Names) -> Shape:
    match node:
        case ast.Name(name):
            return names[name]
        case ast.Attribute(whole, name):
            return shape.get(name) if isinstance(shape := _shape(whole, names), dict) else None
        case ast.Subscript(whole, place) if not isinstance(place, ast.Slice):
            return _item_shape(whole, names)
    return None


def _item_shape(node: ast.expr, names: Names) -> Shape:
    return shape[0] if isinstance(shape := _shape(node, names), list) else None
