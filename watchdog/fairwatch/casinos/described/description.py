"""Find a description, check it as a whole and compile it, or say on which line a mistake lies."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from fairwatch.casinos import installed_games
from fairwatch.casinos.described.evaluator import Expression, Tree
from fairwatch.casinos.described.moments import Moment, Types, add_name, at, expression
from fairwatch.casinos.described.parser import MistakeError, Names, Parser, Shape, reads, suggestion
from fairwatch.casinos.described.schema import (
    RELATIONS,
    SHIPPED,
    RuleTable,
    description_file,
    is_path,
    read_document,
)
from fairwatch.errors import FairwatchError
from fairwatch.model.setting_types import read_toml

RECORDED, ANSWER = "recorded_hash", "oracle_answer"

MAX_DESCRIPTION_BYTES = 2**16
_PART = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_KEY = rf"{_PART}(?:\s*\.\s*{_PART})*"
_HEADING = re.compile(rf"\s*\[+\s*({_KEY})\s*\]+\s*(?:#|$)")
_ENTRY = re.compile(rf"\s*({_KEY})\s*=")


class Rule(Struct):
    name: str
    check: str
    relation: str
    expected: Expression
    declared: Expression | None
    tolerance: Expression | None
    when: Expression | None
    each: str | None
    values: dict[str, Expression]
    optional: bool
    taken: bool | None
    """Whether more of its amount is worse for the player. None if the description does not say."""
    derives: list[str]
    """The values that its expected side names. If it fails, those are in dispute."""
    rests_on: list[str]
    """Every moment and value that it reads, however indirectly."""


class Description:
    """Raise MistakeError."""

    def __init__(self, tables: Any) -> None:
        document = self.document = read_document(tables)
        if document.name in installed_games():
            raise MistakeError("An installed game has that name. Choose another.", path=["name"])
        types = Types(document.structs, document.enums)
        for table, defined in (("structs", document.structs), ("enums", document.enums)):
            for name in defined:
                with at(table, name):
                    types.named(name)
        self._parser = Parser()
        for name, source in document.functions.items():
            with at("functions", name):
                self._parser.define(name, source)
        self.moments: dict[str, Moment] = {}
        self._names: dict[str, Shape] = {}
        self._rests_on: dict[str, set[str]] = {}
        for name, written in document.moments.items():
            with at("moments", name):
                moment = self.moments[name] = Moment(written, types, self._parser)
                add_name(self._names, name, [moment.shape] if moment.many else moment.shape)
        carried = {name: each.shape for name, each in self.moments.items() if each.carried}
        for name, moment in self.moments.items():
            with at("moments", name):
                moment.parse_round(self._parser, carried)
        self.settings = [name for name in carried if self.moments[name].role == "setting"]
        self.opening = next(iter(self.moments))
        self.shared = next((n for n, table in document.moments.items() if table.shared_by), None)
        self._check_moments()
        round_, first = document.round, document.moments[self.opening]
        self.alone = len(self.moments) - len(self.settings) == 1 and first.round is None
        self.reused = round_.reused or first.round is None
        # These say what must be looked up, and so cannot rest on what is found.
        own = {
            name: shape
            for name, shape in self._names.items()
            if name not in (self.shared, *self.settings)
        }
        with at("round"):
            self.lookups = self._trees(round_, ("commitment", "hash_of_slot", "hash_seen_in"), own)
            if round_.hash_of_slot or round_.hash_seen_in:
                add_name(self._names, RECORDED)
        draw = document.draw
        self.reads_answer = bool(draw and draw.source in ("switchboard", "orao") and not draw.value)
        """The casino does not repeat its oracle's answer, so the rules get it from the oracle."""
        with at("draw"):
            if self.reads_answer:
                add_name(self._names, ANSWER)
        self.values = self._values(document.values, self._names, self._rests_on)
        self.rules = [self._rule(name, table) for name, table in document.rules.items()]
        with at("round"):
            facts = "deadline", "result", "stake", "payout", "payee", "refund", "token"
            self.facts = self._trees(round_, facts, self._names)
            self.terms = self._values(round_.terms, {**self._names}, {}, "terms", named=False)
        with at("odds"):
            self.facts |= self._trees(
                document.odds, ("draw", "outcomes", "return_bps"), self._names
            )
        with at("draw"):
            keys = ("value", "account") if draw else ()
            self.draw = self._trees(draw, keys, self._names)

    def _check_moments(self) -> None:
        first = self.moments[self.opening].table
        if not any(moment.role == "settle" for moment in self.moments.values()):
            raise MistakeError(
                'Give role = "settle" to the one that ends a round.', "", ["moments"]
            )
        if self.shared and (self.shared == self.opening or not self.document.round.commitment):
            remedy = "List it after the round's first moment, and give [round] its commitment."
            raise MistakeError(remedy, path=["moments", self.shared, "shared_by"])
        if self.opening in self.settings:
            remedy = "List it after the round's first moment."
            raise MistakeError(remedy, path=["moments", self.opening, "role"])
        taken: dict[object, str] = {}
        for name, moment in self.moments.items():
            table, request = moment.table, moment.request
            with at("moments", name):
                if table.shared_by and name != self.shared:
                    raise MistakeError("Only one moment can be shared.", path=["shared_by"])
                for key in () if table.shared_by or name in self.settings else ("player", "round"):
                    if (getattr(table, key) is None) != (getattr(first, key) is None):
                        raise MistakeError(
                            f"Either it or {self.opening} lacks `{key}`, so they can never meet "
                            "in a round. Give it to every moment, or to none."
                        )
                if rival := taken.get(source := (request.source, request.prefix, table.log)):
                    raise MistakeError(f"{rival} reads the same thing. Give that one a `when`.")
                if table.when is None:
                    taken[source] = name

    def _values(
        self,
        sources: Mapping[str, str],
        names: dict[str, Shape],
        rests_on: dict[str, set[str]],
        table: str = "values",
        *,
        named: bool = True,
    ) -> dict[str, Expression]:
        trees = {}
        for name, source in sources.items():
            with at(table, name):
                try:
                    trees[name] = self._parser.parse(source, names)
                except MistakeError as mistake:
                    if mistake.near in sources.keys() - names:
                        remedy = f"Define {mistake.near} above the values that use it."
                        raise MistakeError(remedy, mistake.near) from None
                    raise
                rests_on[name] = _resting([trees[name]], rests_on)
                if named:
                    add_name(names, name)
        return trees

    def _rule(self, name: str, table: RuleTable) -> Rule:
        with at("rules", name):
            names, rests_on = {**self._names}, {**self._rests_on}
            if table.each:
                many = [kind for kind, moment in self.moments.items() if moment.many]
                if table.each not in many:
                    advice = suggestion(table.each, many)
                    raise MistakeError(f"Name a moment with many = true. {advice}", path=["each"])
                names["item"] = self.moments[table.each].shape
            values = self._values(table.values, names, rests_on)
            relation = next(key for key in RELATIONS if getattr(table, key) is not None)
            keys = relation, "declared", "tolerance", "when"
            expected, declared, tolerance, when = map(self._trees(table, keys, names).get, keys)
        trees = [*filter(None, (expected, declared, tolerance, when))]
        return Rule(
            *(name, table.check, relation, trees[0], declared, tolerance, when),
            *(table.each, values, table.optional, table.taken),
            derives=sorted(reads(trees[0]) & self.values.keys()),
            rests_on=sorted(_resting(trees, rests_on)),
        )

    def _trees(self, table: object, keys: Iterable[str], names: Names) -> dict[str, Expression]:
        return {key: tree for key in keys if (tree := expression(self._parser, table, key, names))}


def _resting(trees: Iterable[Tree], rests_on: Mapping[str, set[str]]) -> set[str]:
    direct = {name for tree in trees for name in reads(tree)}
    return direct.union(*(rests_on.get(name, ()) for name in direct))


def load_description(given: str) -> dict[str, Any]:
    """Return its tables, with every key that has its default left out."""
    path = description_file(given)
    if not is_path(given) and not path.exists():
        advice = suggestion(given, sorted(file.stem for file in SHIPPED.glob("*.toml")))
        raise FairwatchError(
            f"No description is called {given}. {advice} For a file, write ./{given}.toml."
        )
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_DESCRIPTION_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise FairwatchError(f"Cannot read the description {path}: {reason}.") from None
    return parse_description(raw, str(path))


def parse_description(raw: bytes, source: str) -> dict[str, Any]:
    if len(raw) > MAX_DESCRIPTION_BYTES:
        raise FairwatchError(f"{source} is over 64 KiB, so it is not a description.")
    try:
        text = raw.decode("utf-8-sig")
        return Description(read_toml(text)).document.model_dump(exclude_defaults=True)
    except MistakeError as mistake:
        lines = text.split("\n")
        number = _line_of(lines, mistake)
        keys = ".".join(key for key in mistake.path if isinstance(key, str))
        message = [f"{source}:{number}: {keys}: {mistake}", f"    {lines[number - 1].strip()}"]
    except UnicodeDecodeError:
        message = [f"{source} is not text in UTF-8. Save it in that encoding."]
    except (ValueError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        message = [
            f"{source}:{line[1] if line else text.count(chr(10)) or 1}: It is not valid TOML: "
            f"{error}. Put each expression in quotes, and give each key once."
        ]
    # The file may come from anyone, and must not drive the terminal.
    plain = ("".join(c if c.isprintable() else "?" for c in line[:1000]) for line in message)
    raise FairwatchError("\n".join(plain))


def _line_of(lines: list[str], mistake: MistakeError) -> int:
    """TOML's parser keeps no places. Find the entry that has most of the keys, and look in it."""
    wanted = [key for key in mistake.path if isinstance(key, str)]
    table: list[str] = []
    starts: dict[int, list[str]] = {}
    in_text = False
    for number, line in enumerate(lines):
        if not in_text and (heading := _HEADING.match(line)):
            table = starts[number] = _parts(heading[1])
        elif not in_text and (entry := _ENTRY.match(line)):
            starts[number] = table + _parts(entry[1])
        in_text ^= bool((line.count('"""') + line.count("'''")) % 2)

    def fit(number: int) -> int:
        pairs = [*zip(starts[number], wanted, strict=False)]
        return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))

    first = max(starts, key=fit, default=0)
    end = next((start for start in starts if start > first), len(lines))
    near = re.compile(rf"(?<!\w){re.escape(mistake.near.removeprefix('.'))}(?!\w)")
    return 1 + next(
        (at for at in range(first, end) if mistake.near and near.search(lines[at])), first
    )


def _parts(key: str) -> list[str]:
    return [part.strip("\"'") for part in re.findall(_PART, key)]
