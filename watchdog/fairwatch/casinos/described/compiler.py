"""Make a Python function of a checked tree, so that no round pays for walking it.

The function is built as Python's own tree, never as text. Of the description it holds only
constants, and it can reach nothing but the helpers that are handed to it here.
"""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from fairwatch.casinos.described.evaluator import (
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

_Locals = Mapping[str, str]
"""By a loop's own name for a variable: ours."""


def compiled(tree: Tree) -> Expression:
    compiler, expression = _Compiler(), Expression(tree)
    function = ast.Expression(_lambda(["budget", "scope"], compiler.node(tree, {})))
    code = compile(ast.fix_missing_locations(function), "<description>", "eval")
    expression.run = eval(code, {"__builtins__": {}, **compiler.helpers})
    expression.steps = steps(tree)
    return expression


def steps(tree: Tree) -> int:
    """The parts that always run with this one. They are paid for at once, before any does."""
    always = {"if": tree[1:2], "and": tree[1:2], "or": tree[1:2], "each": tree[2:3]}
    parts = tree[4:] if tree[0] == "fold" else always.get(tree[0], tree[1:])
    return 1 + sum(steps(part) for part in parts if isinstance(part, list))


class _Compiler:
    def __init__(self) -> None:
        self.helpers: dict[str, Callable[..., Any]] = {}

    def node(self, tree: Tree, known: _Locals) -> ast.expr:  # noqa: C901
        def of(part: Tree) -> ast.expr:
            return self.node(part, known)

        def branch(part: Tree) -> ast.expr:
            paid = self._paid(Evaluator.spend, ast.Constant(steps(part)))
            return ast.BoolOp(ast.Or(), [paid, of(part)])

        match tree:
            case ["int", digits]:
                return ast.Constant(int(digits))
            case ["bytes", digits]:
                return ast.Constant(bytes.fromhex(digits))
            case ["name", name] if name in known:
                return _name(known[name])
            case ["name", name]:
                return self._call(read_field, _name("scope"), ast.Constant(name))
            case ["field", name, whole]:
                return self._call(read_field, of(whole), ast.Constant(name))
            case ["call", name, *arguments] if free := ON_INTEGERS.get(name) or ON_ANY.get(name):
                return self._call(free, *map(of, arguments))
            case ["call", name, *arguments]:
                return self._paid(CALLS[name], *map(of, arguments))
            case ["list", *items]:
                return ast.List([*map(of, items)], ast.Load())
            case ["table", *parts]:
                return self._call(table, *map(of, parts))
            case ["if", condition, then, otherwise]:
                return ast.IfExp(of(condition), branch(then), branch(otherwise))
            case ["and" | "or" as kind, first, *rest]:
                sign = ast.And() if kind == "and" else ast.Or()
                return ast.BoolOp(sign, [of(first), *map(branch, rest)]) if rest else of(first)
            case ["seen", inner]:
                return self._call(seen, _lambda([], of(inner)))
            case ["each", name, source, body]:
                inner = _with(known, name)
                every = self._paid(Evaluator.items, of(source), ast.Constant(steps(body)))
                loops = [_loop(inner[name], every), _loop("made", self.node(body, inner))]
                return self._paid(Evaluator.charged, ast.ListComp(_name("made"), loops))
            case ["fold", so_far, name, body, source, start]:
                inner = _with(_with(known, so_far), name)
                step = _lambda([inner[so_far], inner[name]], self.node(body, inner))
                every = self._paid(Evaluator.items, of(source), ast.Constant(steps(body)))
                return self._call(reduce, step, every, of(start))
        return ast.Constant(None)

    def _call(self, helper: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        self.helpers[name := f"helper_{id(helper)}"] = helper
        return ast.Call(_name(name), [*arguments], [])

    def _paid(self, helper: Callable[..., Any], *arguments: ast.expr) -> ast.expr:
        return self._call(helper, _name("budget"), *arguments)


def _with(known: _Locals, name: str) -> _Locals:
    return {**known, name: known.get(name, f"local_{len(known)}")}


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _loop(name: str, items: ast.expr) -> ast.comprehension:
    return ast.comprehension(ast.Name(name, ast.Store()), items, [], 0)


def _lambda(names: list[str], body: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [*map(ast.arg, names)], None, [], [], None, []), body)
