"""What an unknown order within a slot leaves undecided, and which slots' order is worth asking."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain, groupby, islice, permutations, product
from math import factorial, prod

from fairwatch.casinos.described.description import Description, Rule
from fairwatch.casinos.described.evaluator import Tree
from fairwatch.casinos.described.verdicts import Trial, Working, gravest
from fairwatch.model.game import Bound

# A value is the same in every order, or a list of the same items, or neither.
_FIXED, _SHUFFLED, _OPEN = range(3)
_SUMMARIES = ("sum", "len", "any", "all", "min", "max", "seen")
_MOST_MOMENTS = 3000
"""Over all the orders of one round that are tried."""

_Tie = list[list[Bound]]
"""The transactions of one slot, each with its moments."""


def ordered_rules(description: Description) -> list[Rule]:
    """Those whose outcome may rest on the order of a repeated moment."""
    lists = {name: _SHUFFLED for name, moment in description.moments.items() if moment.many}
    known = _with(description.values, lists)
    return [
        rule
        for rule in description.rules
        for names in [_with(rule.values, known)]
        for trees in [(rule.expected, rule.declared, rule.tolerance, rule.when)]
        if any(_sway(tree, names) for tree in trees if tree)
    ]


def _with(values: Mapping[str, Tree], names: Mapping[str, int]) -> dict[str, int]:
    known = {**names}
    for name, tree in values.items():
        known[name] = _sway(tree, known)
    return known


def _sway(tree: Tree, names: Mapping[str, int]) -> int:
    if tree[0] == "name":
        return names.get(tree[1], _FIXED)
    label = tree[1] if tree[0] == "call" else tree[0]
    parts = [_sway(part, names) for part in tree if isinstance(part, list)]
    if (label in _SUMMARIES and parts == [_SHUFFLED]) or (label, *parts) == (
        "in",
        _FIXED,
        _SHUFFLED,
    ):
        return _FIXED
    if label in ("each", "+") or (label == "if" and not parts[0]):
        return max(parts)
    return _OPEN if any(parts) else _FIXED


def ties(events: Iterable[Bound]) -> list[_Tie]:
    """Given in the order of their slots."""
    slots = ([*own] for _, own in groupby(events, lambda each: each.event.slot))
    unplaced = (own for own in slots if any(each.event.index is None for each in own))
    split = ([[*e] for _, e in groupby(own, lambda e: e.event.signature)] for own in unplaced)
    return [tie for tie in split if tie[1:]]


def weigh_orders(
    working: Working, rules: list[Rule], rework: Callable[[list[Bound]], Working]
) -> None:
    """Fill in `undecided` and `telling_slots`. Only what is so in every order stands.

    To hold in one order is not enough, or a casino could pick the order that its friend wins.
    """
    own = working.own
    kinds = {name for rule in rules for name in rule.rests_on}
    by_kind = {kind: ties(each for each in own if each.kind == kind) for kind in sorted(kinds)}
    if not (tied := [*chain(*by_kind.values())]):
        return
    rules = [rule for rule in rules if any(by_kind[name] for name in rule.rests_on)]
    places = [*map(id, chain(*chain(*tied)))]

    def outcomes(orders: Iterable[Iterable[list[Bound]]]) -> dict[str, Trial]:
        moved = dict(zip(places, chain(*chain(*orders)), strict=True))
        other = rework([moved.get(id(each), each) for each in own])
        return {rule.name: gravest(other.trials(rule)) for rule in rules}

    usual, telling = outcomes(tied), False
    if prod(factorial(len(tie)) for tie in tied) * len(own) > _MOST_MOMENTS:
        # A rule that reads another kind of close applies in no order.
        spared = {name for name, e in usual.items() if e.status == "idle" and e.expected}
        working.undecided = usual.keys() - spared
    else:
        for other in map(outcomes, islice(product(*map(permutations, tied)), 1, None)):
            working.undecided |= {e for e in usual if other[e].status != usual[e].status}
            telling = telling or any(other[e].expected != usual[e].expected for e in usual)
            if len(working.undecided) == len(rules):
                break
    if telling or working.undecided:
        working.telling_slots = {tie[0][0].event.slot for tie in tied}
