"""Follow the data through a description's expressions, to find where a round's draw comes from."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from fairwatch.casinos.described.description import ANSWER, RECORDED, Description, Rule
from fairwatch.casinos.described.evaluator import Tree
from fairwatch.casinos.described.parser import reads
from fairwatch.casinos.described.schema import HASH_CHECKS, RESULT_CHECKS

Field = tuple[str, str]
"""A moment and one of its fields. With no field, the moment as a whole."""
Fields = frozenset[Field]

_HASHES = ("sha256", "sha512", "sha3_256", "keccak256", "hmac_sha256", "hmac_sha512")
_COMPARISONS = ("==", "<", "<=", ">", ">=", "in", "not", "len")
_CLOCK = ("tx_slot", "tx_time")
_ENCODINGS = "text hex unhex base58 unbase58 bytes join to_le to_be from_le from_be first not"
_CLAIMS: dict[str, set[str]] = {
    "": {"seed", "oracle", "chain", "clock"},
    "seed": {"seed"},
    "chain": {"chain", "clock"},
    "operator": set(),
}
_ZERO, _ONE = ("int", "0"), ("int", "1")
_NEUTRAL = dict.fromkeys(("+", "-", "^", "|", "<<", ">>"), _ZERO) | {"*": _ONE, "//": _ONE}


class _Flow(NamedTuple):
    form: int
    """Equal for expressions that are written alike, but for names and idle wrappings."""
    mixed: Fields = frozenset()
    """What the value is made of."""
    hashed: Fields = frozenset()
    stirred: Fields = frozenset()
    """Hashed, or cut down to a few digits. Only so does the clock become a draw."""
    compared: frozenset[Fields] = frozenset()
    """What each value was made of that only decided a comparison, a branch or an index."""

    @property
    def strands(self) -> frozenset[Fields]:
        return self.compared | {self.mixed}

    @property
    def fields(self) -> Fields:
        return self.mixed.union(*self.compared)


_Names = Mapping[str, _Flow]


class Trace(NamedTuple):
    sources: frozenset[str]
    """Of `seed`, `oracle`, `chain` and `clock`: those from which the result follows."""
    fields: Fields
    """What the rules that lead from those read."""
    timed: bool
    """Whoever sends a moment after the bet can choose among draws, by when they send it."""


class Tracing:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._forms: dict[object, int] = {}
        self._names = self._with(description.values, {})
        self._sides = {rule.name: self._compared_by(rule) for rule in description.rules}
        self.vacuous = [name for name, (one, two) in self._sides.items() if one.form == two.form]
        """The rules that compare a value with itself."""
        self._rules = [rule for rule in description.rules if rule.name not in self.vacuous]
        self.deciding = frozenset().union(
            *(self._read_by(rule) for rule in self._rules if rule.check in RESULT_CHECKS)
        )
        self._settled = frozenset(self._fixed_by_keys())
        self.trace = lru_cache(256)(self._trace)
        self.claim = description.document.draw.source if description.document.draw else ""
        trees = (description.draw.get(key, ["none"]) for key in ("value", "account"))
        self.used, self.named = (self._flow(tree, self._names).fields for tree in trees)
        if description.reads_answer:
            self.used = _of(ANSWER, "")
        moments = description.moments
        random = {name for name, e in self.deciding if self._type_of((name, e)) == "[u8;32]"}
        self.called_back = [*moments] if self.claim == "magicblock" else []
        """The moments that MagicBlock may have called."""
        if not (self.claim or self.at_best().sources - {"clock"}):
            self.called_back = [name for name in moments if name in random]

    def bears_out(self, trace: Trace) -> bool:
        """Whether the draw has a source, and the one that the description claims."""
        claimed = _CLAIMS.get(self.claim, {"oracle"})
        return bool(trace.sources & claimed and (not self.used or self.used & trace.fields))

    def _type_of(self, field: Field) -> str:
        moment = self._description.moments.get(field[0])
        return moment.type_of(field[1]) if moment else ""

    def at_best(self, vouched: Fields = frozenset()) -> Trace:
        """For a round in which every rule holds."""
        names = frozenset(rule.name for rule in self._rules)
        return self.trace(names, names, frozenset(self._description.moments), vouched)

    def _trace(
        self, held: Collection[str], unbroken: Collection[str], timely: Collection[str], by: Fields
    ) -> Trace:
        """`timely` moments came no later than the last bet. An oracle vouches for `by`."""
        origins = dict.fromkeys(by, "oracle")
        # Whoever sends a transaction knows the newest hash, as they know the clock.
        known = "hash_seen_in" in self._description.lookups
        origins[RECORDED, ""] = "newest hash" if known else "chain"
        origins |= {(name, each): "clock" for name in self._description.moments for each in _CLOCK}
        settled = {*self._settled, *origins}
        # One rule can rest on what another has tied down, in whatever order they are written.
        ties = [rule for rule in self._rules if rule.name in unbroken]
        for rule in ties * min(len(ties), 4):
            self._tie(rule, rule.name in held, timely, origins, settled)
        sources: set[str] = set()
        fields: set[Field] = set()
        timed = False
        for rule in (e for e in self._rules if e.name in held and e.check in RESULT_CHECKS):
            found = [
                (self._sources(strand, side, origins), strand)
                for side in self._sides[rule.name]
                for strand in side.strands
            ]
            drawn = [(own, strand) for own, strand in found if own]
            if drawn and not any(self._is_steered(*each, settled) for each in drawn):
                sources.update(*(own for own, _ in drawn))
                fields |= self._read_by(rule)
                timed |= any(self._is_timed(strand, rule) for _, strand in drawn)
        return Trace(frozenset(sources), frozenset(fields), timed)

    def _is_timed(self, strand: Fields, rule: Rule) -> bool:
        """The last slot hash that a transaction sees depends on its timing, as its clock does."""
        stirred = strand & frozenset().union(*(side.stirred for side in self._sides[rule.name]))
        if (RECORDED, "") in strand and (seen_in := self._description.lookups.get("hash_seen_in")):
            stirred |= self._flow(seen_in, {}).mixed
        return any(each[1] in _CLOCK and self._is_late(each) for each in stirred)

    def _tie(
        self,
        rule: Rule,
        held: bool,
        timely: Collection[str],
        origins: dict[Field, str],
        settled: set[Field],
    ) -> None:
        """Note the fields that a rule leaves the operator no say in."""
        sides = self._sides[rule.name]
        for one, other in (sides, sides[::-1]) if rule.relation in ("equals", "holds") else ():
            if rule.check in RESULT_CHECKS or any(self._is_free(e, settled) for e in other.fields):
                continue
            free = [each for each in one.fields if self._is_free(each, settled)]
            # A late field that is not free has been tied to an earlier one.
            earlier = all(name in timely or self._is_late((name, e)) for name, e in other.fields)
            if rule.check in HASH_CHECKS and one.hashed and other.fields and earlier:
                secrets = (e for e in one.hashed - self._settled if e not in other.fields)
                origins |= dict.fromkeys(secrets if held else (), "seed")
                settled.update(one.hashed)
            elif len(free) == 1 and not one.hashed:
                settled.add(free[0])
                for origin in (origins[e] for e in other.mixed if held and e in origins):
                    origins.setdefault(free[0], origin)

    def _sources(self, strand: Fields, side: _Flow, origins: Mapping[Field, str]) -> set[str]:
        own = (e for e in strand if e in origins and (origins[e] != "clock" or e in side.stirred))
        return {origins[each].replace("newest hash", "clock") for each in own}

    def _is_steered(self, sources: set[str], strand: Fields, settled: Collection[Field]) -> bool:
        """Whether something that the operator chose at the end is mixed into the draw."""
        free = (each for each in strand if self._is_free(each, settled))
        # A program reports the clock's own time as an i64.
        return any(sources != {"clock"} or self._type_of(each) != "i64" for each in free)

    def _is_late(self, field: Field) -> bool:
        moment = self._description.moments.get(field[0])
        if moment is None or moment.role in ("commit", "bet", "setting") or not field[1]:
            return False
        return not (moment.many and moment.role in ("step", "refund", "forfeit"))

    def _is_free(self, field: Field, settled: Collection[Field]) -> bool:
        if field in settled or not self._is_late(field):
            return False
        moment = self._description.moments[field[0]]
        # Where one instruction is the whole round, its arguments are the bet.
        chosen = field[0] == self._description.opening and moment.table.instruction
        given = moment.table.fields if chosen else ()
        named = [*moment.table.accounts, *(each.partition(":")[0].strip() for each in given)]
        return field[1] not in named

    def _fixed_by_keys(self) -> Iterable[Field]:
        """What joins a moment to its round was fixed when the round began."""
        for name, moment in self._description.moments.items():
            yield from ((name, field) for tree in moment.keys for field in reads(tree))

    def _read_by(self, rule: Rule) -> Fields:
        one, other = self._sides[rule.name]
        return one.fields | other.fields

    def _compared_by(self, rule: Rule) -> tuple[_Flow, _Flow]:
        item = {"item": self._flow(["name", rule.each], {})} if rule.each else {}
        names = self._with(rule.values, {**self._names, **item})
        match rule.declared, rule.expected:
            case None, ["call", "==" | "<=" | ">=" | "in", one, other]:
                return self._flow(one, names), self._flow(other, names)
        return self._flow(rule.declared or ["none"], names), self._flow(rule.expected, names)

    def _with(self, values: Mapping[str, Tree], names: _Names) -> _Names:
        known = {**names}
        for name, tree in values.items():
            known[name] = self._flow(tree, known)
        return known

    def _form(self, *parts: object) -> int:
        return self._forms.setdefault(parts, len(self._forms))

    def _flow(self, tree: Tree, names: _Names) -> _Flow:
        match tree:
            case ["name", name]:
                return names.get(name) or _Flow(self._form(*tree), _of(name, ""))
            case ["field", name, whole]:
                flow = self._flow(whole, names)
                mixed = frozenset((moment, field or name) for moment, field in flow.mixed)
                return flow._replace(form=self._form("field", name, flow.form), mixed=mixed)
            case ["each", name, ["list", only], body]:
                return self._flow(body, {**names, name: self._flow(only, names)})
            case ["each", name, source, body]:
                items = self._flow(source, names)
                return self._joined("each", [self._flow(body, {**names, name: items})], [items])
            case ["fold", so_far, name, body, source, start]:
                items, first = self._flow(source, names), self._flow(start, names)
                step = self._flow(body, {**names, so_far: first, name: items})
                return self._joined("fold", [first, step], [items])
        label = " ".join(part for part in tree if isinstance(part, str)).removeprefix("call ")
        parts = [self._flow(part, names) for part in tree if isinstance(part, list)]
        return self._applied(label, parts) if parts else _Flow(self._form(*tree))

    def _applied(self, label: str, parts: list[_Flow]) -> _Flow:
        forms, zero = [part.form for part in parts], self._form(*_ZERO)
        if (label in ("*", "&") and zero in forms) or (label in "-^" and forms[0] == forms[-1]):
            return _Flow(zero)
        neutral = self._form(*_NEUTRAL.get(label, ()))
        if neutral in forms[label not in "+*^|" :]:
            return parts[forms[0] == neutral]
        if label in ("if", "and", "or", "min", "max") and forms[label == "if" :] == forms[-1:] * 2:
            return parts[-1]
        kept = {"if": parts[1:], "[]": parts[:1], "[:]": parts[:1], "seen": []}.get(label, parts)
        kept = [] if label in _COMPARISONS else kept
        flow = self._joined(label, kept, parts[:1] if label == "if" else parts[len(kept) :])
        flag = [self._form(*_ONE), zero]
        if label in _ENCODINGS.split() or (label, forms[1:]) in (
            ("list", []),
            ("[]", [zero]),
            ("if", flag),
        ):
            return flow._replace(form=forms[0])
        hashed = flow.hashed | flow.mixed if label in _HASHES else flow.hashed
        stirs = label in (*_HASHES, "%", "&")
        return flow._replace(
            hashed=hashed, stirred=flow.stirred | flow.mixed if stirs else flow.stirred
        )

    def _joined(self, label: str, mixed: list[_Flow], deciding: list[_Flow]) -> _Flow:
        parts, nothing = [*mixed, *deciding], frozenset[Field]()
        return _Flow(
            self._form(label, *(part.form for part in parts)),
            nothing.union(*(part.mixed for part in mixed)),
            nothing.union(*(part.hashed for part in parts)),
            nothing.union(*(part.stirred for part in parts)),
            frozenset(e.mixed for e in deciding).union(*(part.compared for part in parts)),
        )


def _of(moment: str, field: str) -> Fields:
    return frozenset([(moment, field)])
