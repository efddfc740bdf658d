"""Make a Python function of a checked tree, so that no round pays for walking it.

The function is built as Python's own tree. Of the description it holds only constants, and it can
reach nothing but the helpers that are handed to it here.
"""

import ast
import re
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any

from fairwatch.casinos.described.evaluator import (
    BOUND,
    CALLS,
    ON_ANY,
    ON_INTEGERS,
    Evaluator,
    Expression,
    Tree,
    read_field,
    seen,
    table,
)
from fairwatch.casinos.described.functions import MAX_BITS

_Locals = Mapping[str, str]
"""By a loop's own name for a variable: ours."""

_GLOBALS = {
    "__builtins__": {"type": type, "int": int, "dict": dict},
    "LOW": -BOUND,
    "HIGH": BOUND,
    "PLAIN": frozenset((int, bytes, list, dict)),
}
# When an operator on two integers is sure to need no helper, and its result then.
_SHORTCUTS = {
    **{e: (f"LOW < (r := a {e} b) < HIGH", "r") for e in ("+", "-", "*")},
    **{e: ("a >= 0 <= b", f"a {e} b") for e in ("&", "|", "^")},
    **{e: ("a >= 0 < b", f"a {e} b") for e in ("//", "%")},
    **{e: ("True", f"1 if a {e} b else 0") for e in ("<", "<=", ">", ">=")},
    ">>": (f"0 <= b <= {MAX_BITS}", "a >> b"),
    "<<": (f"0 <= b <= {MAX_BITS} and LOW < (r := a << b) < HIGH", "r"),
}


def compiled(tree: Tree, *, shortcuts: bool) -> Expression:
    """With `shortcuts` it runs faster, and costs several times as much to compile."""
    compiler, expression = _Compiler(shortcuts), Expression(tree)
    function = ast.Expression(_lambda(["budget", "scope"], compiler.node(tree, {}, 0)))
    code = compile(ast.fix_missing_locations(function), "<description>", "eval")
    expression.run = eval(code, _GLOBALS | compiler.helpers)
    expression.steps = _steps(tree)
    return expression


def _steps(tree: Tree) -> int:
    """The parts that always run with this one. They are paid for at once, before any does."""
    always = {"if": tree[1:2], "and": tree[1:2], "or": tree[1:2], "each": tree[2:3]}
    parts = tree[4:] if tree[0] == "fold" else always.get(tree[0], tree[1:])
    return 1 + sum(_steps(part) for part in parts if isinstance(part, list))


class _Compiler:
    def __init__(self, shortcuts: bool) -> None:
        self._shortcuts = shortcuts
        self.helpers: dict[str, Any] = {}

    def node(self, tree: Tree, known: _Locals, depth: int) -> ast.expr:  # noqa: C901
        def of(part: Tree, within: _Locals = known) -> ast.expr:
            return self.node(part, within, depth + 1)

        def branch(part: Tree) -> ast.expr:
            paid = self._paid(Evaluator.spend, ast.Constant(_steps(part)))
            return ast.BoolOp(ast.Or(), [paid, of(part)])

        def items(source: Tree, body: Tree) -> ast.expr:
            return self._paid(Evaluator.items, of(source), ast.Constant(_steps(body)))

        match tree:
            case ["int", digits]:
                return ast.Constant(int(digits))
            case ["bytes", digits]:
                return ast.Constant(bytes.fromhex(digits))
            case ["name", name]:
                return _name(known[name]) if name in known else self._field(_name("scope"), name)
            case ["field", name, whole]:
                return self._field(of(whole), name)
            case ["call", sign, left, right] if sign in _SHORTCUTS and self._shortcuts:
                return self._shortcut(sign, of(left), of(right), depth)
            case ["call", name, *arguments]:
                return self._function(name, *map(of, arguments))
            case ["list", *parts]:
                return ast.List([*map(of, parts)], ast.Load())
            case ["table", *parts]:
                return self._call(table, *map(of, parts))
            case ["if", condition, then, otherwise]:
                return ast.IfExp(of(condition), branch(then), branch(otherwise))
            case ["and" | "or" as kind, first, *rest]:
                join = ast.And() if kind == "and" else ast.Or()
                return ast.BoolOp(join, [of(first), *map(branch, rest)]) if rest else of(first)
            case ["seen", part]:
                return self._call(seen, _lambda([], of(part)))
            case ["each", name, source, body]:
                inner, single = _with(known, name), body[0] == "list"
                step = _lambda([inner[name]], of(body[1] if single else body, inner))
                loop = Evaluator.mapped if single else Evaluator.joined
                return self._paid(loop, step, items(source, body))
            case ["fold", so_far, name, body, source, start]:
                inner = _with(_with(known, so_far), name)
                step = _lambda([inner[so_far], inner[name]], of(body, inner))
                return self._call(reduce, step, items(source, body), of(start))
        return ast.Constant(None)

    def _shortcut(self, sign: str, left: ast.expr, right: ast.expr, depth: int) -> ast.expr:
        """The left operand waits under a name of this depth, while the right one is worked out."""
        waiting = f"left_{depth}"
        kinds = [_kind(waiting, left), _kind("b", right), _name("int")]
        integers = ast.Compare(kinds[0], [ast.Is(), ast.Is()], kinds[1:])
        sure, result = (_own(re.sub(r"\ba\b", waiting, each)) for each in _SHORTCUTS[sign])
        otherwise = self._function(sign, _name(waiting), _name("b"))
        return ast.IfExp(ast.BoolOp(ast.And(), [integers, sure]), result, otherwise)

    def _field(self, record: ast.expr, name: str) -> ast.expr:
        if not self._shortcuts:
            return self._call(read_field, record, ast.Constant(name))
        is_record = ast.Compare(_kind("b", record), [ast.Is()], [_name("dict")])
        found = _kind("r", ast.Call(_own("b.get"), [ast.Constant(name)], []))
        sure = ast.BoolOp(ast.And(), [is_record, ast.Compare(found, [ast.In()], [_name("PLAIN")])])
        return ast.IfExp(sure, _name("r"), self._call(read_field, _name("b"), ast.Constant(name)))

    def _function(self, name: str, *arguments: ast.expr) -> ast.expr:
        free = ON_INTEGERS.get(name) or ON_ANY.get(name)
        return self._call(free, *arguments) if free else self._paid(CALLS[name], *arguments)

    def _call(self, helper: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        self.helpers[name := f"helper_{id(helper)}"] = helper
        return ast.Call(_name(name), [*arguments], [])

    def _paid(self, helper: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        return self._call(helper, _name("budget"), *arguments)


@cache
def _own(source: str) -> ast.expr:
    """Only for text that is written in this file."""
    return ast.parse(source, mode="eval").body


def _with(known: _Locals, name: str) -> _Locals:
    return {**known, name: known.get(name, f"local_{len(known)}")}


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _kind(name: str, value: ast.expr) -> ast.expr:
    """`type(name := value)`."""
    return ast.Call(_name("type"), [ast.NamedExpr(ast.Name(name, ast.Store()), value)], [])


def _lambda(names: list[str], body: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [*map(ast.arg, names)], None, [], [], None, []), body)
