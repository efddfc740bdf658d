"""Work out a round's values and rules, as judge.js does too, and put them on its sheet.

A rule accuses only once it is confirmed.
"""

import json
import re
from collections.abc import Container, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct

from fairwatch.casinos.described.description import ANSWER, RECORDED, Description, Rule
from fairwatch.casinos.described.evaluator import (
    STEPS,
    Evaluator,
    Expression,
    Scope,
    UnknownError,
)
from fairwatch.casinos.described.functions import EvaluationError, Key, need
from fairwatch.casinos.described.moments import Text, record, shown
from fairwatch.casinos.described.schema import HASH_CHECKS, MONEY_CHECKS, RESULT_CHECKS
from fairwatch.chain.events import Event
from fairwatch.chain.keys import address_of
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.findings import typed
from fairwatch.model.game import Bound
from fairwatch.model.lifecycle import NO_START, check_single_close
from fairwatch.model.rounds import (
    CONFIRMING_SCORE,
    FRESH_SEED,
    SINGLE_CLOSE,
    Context,
    RecordedHash,
    Round,
)
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import English, Hash, Identifier, Joined, Value, say

MOST_STEPS = 1_000_000

_MOST_SHOWN = 64
_PAYING = ("settle", "refund", "forfeit", "claim")
_FEE = re.compile(r'\["(?:field|name)", "(?:\w+_)?(?:fees?|rake|commission|stake|wager)"')
_ORDER = "the order"
_MISSING = {
    RECORDED: say("missing.slot_hash"),
    ANSWER: say("described.no_answer"),
    "balances": say("described.no_balances"),
    _ORDER: say("described.unordered"),
}
_SURPLUS = attrgetter("surplus")
_GRAVEST_FIRST = ("failed", "error", "unknown", "held", "idle")


class Trial(Struct):
    """One rule, held against a round or against one of its repeated moments."""

    status: Literal["held", "failed", "unknown", "error", "idle"]
    """`idle` means that it does not apply."""
    expected: Any = None
    """For `unknown`, the name of what is missing. For `error`, the reason."""
    declared: Any = None
    event: Event | None = None
    values: dict[str, Any] = {}
    surplus: bool = False
    """It `held` only because the amount is off in the player's favour."""


class Working:
    def __init__(
        self,
        description: Description,
        events: list[Bound],
        recorded: RecordedHash | None,
        borrowed: list[Bound],
        ill_founded: Container[str] = (),
    ) -> None:
        """Under `ill_founded` rules, what looks like a surplus may be due for what we missed."""
        self.description, self._ill_founded = description, ill_founded
        self.of_kind: dict[str, list[Bound]] = {name: [] for name in description.moments}
        for bound in (*events, *borrowed):
            self.of_kind[bound.kind].append(bound)
        moments = description.moments
        self.events = [bound for own in self.of_kind.values() for bound in own]
        self.own = events
        self.undecided: set[str] = set()
        """The rules that may hold in one order of a slot's transactions, and fail in another."""
        self.telling_slots: set[int] = set()
        """Those whose order is unknown, and may change a rule's outcome."""
        self.closes = [bound for bound in events if moments[bound.kind].closes]
        self.voided = bool(self.closes) and moments[self.closes[0].kind].role != "settle"
        self.opened = bool(self.of_kind[description.opening])
        self.obstacle = self._obstacle()
        """What keeps the round from being verified, whatever its rules give."""
        self.steps = min(STEPS * len(events), MOST_STEPS)
        self._evaluator = Evaluator(self.steps)
        self.inputs = {name: self._input(name) for name in moments}
        self.lookups = self.worked(description.lookups, self.inputs)
        self.start_slot = self._look_up(recorded)
        if description.reads_answer:
            self.inputs[ANSWER] = UnknownError(ANSWER)
        self.scope = self._with(description.values, self.inputs)
        absent = (name for name, own in self.of_kind.items() if not own)
        self.excused = [name for name in absent if self.voided or moments[name].closes]
        """The round is whole without these moments."""
        self.excused += [RECORDED, ANSWER] * self.voided
        self.favours: dict[str, int] = {}
        """For each rule whose amount was off: 1 if more suits the player, and -1 if less does."""

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.worked(self.description.facts, self.scope)

    @cached_property
    def last_bet(self) -> Event:
        """In a game with no such moment, the first."""
        moments = self.description.moments
        bets = [each.event for each in self.events if moments[each.kind].role == "bet"]
        return max(bets or [self.events[0].event], key=lambda e: (e.slot, e.index or 0))

    def take_answer(self, answer: bytes) -> None:
        """Before any fact or rule is worked out."""
        self.inputs[ANSWER], self._evaluator = answer, Evaluator(self.steps)
        self.scope = self._with(self.description.values, self.inputs)

    def facts_given(self, name: str, value: Any) -> dict[str, Any]:
        scope = self._with(self.description.values, {**self.inputs, name: value})
        return self.worked(self.description.facts, scope)

    def worked(self, trees: Mapping[str, Expression], scope: Scope) -> dict[str, Any]:
        return {name: self._evaluator.attempt(tree, scope) for name, tree in trees.items()}

    def trials(self, rule: Rule) -> list[Trial]:
        if rule.each is None:
            return [self._try(rule, self.scope, None)]
        pairs = zip(self.records(rule.each), self.of_kind[rule.each], strict=True)
        return [self._try(rule, {**self.scope, "item": item}, bound.event) for item, bound in pairs]

    def records(self, kind: str) -> list[dict[str, Any]]:
        return [record(bound.data, bound.event) for bound in self.of_kind[kind]]

    def _obstacle(self) -> str | None:
        moments = self.description.moments
        # A repeat that comes after the round was whole cannot be part of it.
        closed = self.closes[0].event.slot if self.closes else MAX_SLOT
        repeats = (
            moments[name]
            for name, own in self.of_kind.items()
            if own[1:] and own[1].event.slot <= max(own[0].event.slot, closed)
        )
        if any(not (moment.many or moment.closes) for moment in repeats):
            return "tangled"
        if self.closes[1:] and not all(moments[close.kind].many for close in self.closes):
            return "double_close"
        return None if self.opened else "order_violation"

    def proving(self, confirmed: tuple[str, ...]) -> tuple[str, ...]:
        """Under a reused key, a close in its start's slot may be that of the round before."""
        starts = self.of_kind[self.description.opening]
        confirmed = tuple(name for name in confirmed if name not in self.undecided)
        if not (self.description.reused and starts and self.closes):
            return confirmed
        start, close = starts[0].event, self.closes[0].event
        apart = start.slot == close.slot and start.signature != close.signature
        return () if apart and None in (start.index, close.index) else confirmed

    def _input(self, name: str) -> Any:
        records = self.records(name)
        if not self.description.moments[name].many:
            return records[0] if records else UnknownError(name)
        # Without its beginning, we cannot tell how much of a round we have missed.
        return records if self.opened else UnknownError(self.description.opening)

    def _look_up(self, recorded: RecordedHash | None) -> int | None:
        """A slot's hash is on record under the slot that follows it."""
        own = "hash_of_slot" in self.lookups
        asked = self.lookups.get("hash_of_slot" if own else "hash_seen_in")
        self.inputs[RECORDED] = asked if isinstance(asked, Exception) else UnknownError(RECORDED)
        if not isinstance(asked, int) or not 0 <= asked < MAX_SLOT:
            return None
        if recorded and recorded.slot == asked + own and (not own or recorded.parent_slot == asked):
            self.inputs[RECORDED] = recorded.parent_hash
        return asked + own

    def _with(self, values: Mapping[str, Expression], scope: Scope) -> dict[str, Any]:
        scope, attempt = {**scope}, self._evaluator.attempt
        for name, tree in values.items():
            scope[name] = attempt(tree, scope)
        return scope

    def _try(self, rule: Rule, scope: Scope, event: Event | None) -> Trial:
        trial, value = Trial("idle", event=event), self._evaluator.value
        if rule.values:
            scope = self._with(rule.values, scope)
            trial.values = {name: scope[name] for name in rule.values}
        try:
            if rule.when is None or value(rule.when, scope):
                trial.declared = value(rule.declared, scope) if rule.declared else 1
                trial.expected = value(rule.expected, scope)
                if isinstance(trial.declared, Text | Key) and type(trial.expected) is bytes:
                    # So that both sides are shown alike, and not one of them in hex.
                    alike = isinstance(trial.declared, Text) or len(trial.expected) == 32
                    trial.expected = (type(trial.declared) if alike else bytes)(trial.expected)
                slack = value(rule.tolerance, scope) if rule.tolerance else None
                trial.status = "held" if self._holds(rule, trial, slack) else "failed"
        except UnknownError as error:
            trial.expected = error.args[0]
            trial.status = "idle" if trial.expected in self.excused else "unknown"
        except EvaluationError as error:
            trial.status, trial.expected = "error", str(error)
        return trial

    def _holds(self, rule: Rule, trial: Trial, slack: Any) -> bool:
        if rule.relation == "holds":
            trial.expected, trial.declared = 1, int(bool(trial.expected))
            return bool(trial.declared)
        exact = rule.relation == "equals" and slack is None
        if exact and self._evaluator.same(trial.expected, trial.declared):
            return True
        numeric = all(isinstance(e, int) for e in (trial.expected, trial.declared, slack or 0))
        if exact and not numeric:
            return False
        need(numeric, "a bound or tolerance needs integers")
        over = trial.declared - trial.expected
        beyond = {"equals": abs(over), "at_most": over, "at_least": -over}[rule.relation]
        if beyond <= (slack or 0):
            return True
        if rule.check in MONEY_CHECKS and rule.name not in self._ill_founded:
            trial.surplus = over * self.favours.setdefault(rule.name, self._favour(rule, trial)) > 0
        return trial.surplus

    def _favour(self, rule: Rule, trial: Trial) -> int:
        if rule.taken is not None:
            return -1 if rule.taken else 1
        if rule.check == "multiplier_mismatch":
            return 1
        if not any(self.description.moments[e].role in _PAYING for e in self._moments_of(rule)):
            # Before any close, money goes to the house. A negative amount is the player's loss.
            return -1 if trial.expected >= 0 else 1
        paid, stake = self.facts.get("refund" if self.voided else "payout"), self.facts.get("stake")
        if _FEE.search(json.dumps(rule.declared)):
            return -1
        if isinstance(paid, int) and rule.check != "payment_mismatch" and paid == trial.declared:
            return 1
        if isinstance(paid, int) and rule.check == "payment_mismatch":
            # The player gains the payout, or that less the stake, and the house loses as much.
            gains = {paid, paid - stake if isinstance(stake, int) else paid}
            if trial.expected in gains or -trial.expected in gains:
                return 1 if trial.expected in gains else -1
        return -1 if rule.relation == "at_most" or trial.expected < 0 else 1

    def _moments_of(self, rule: Rule) -> set[str]:
        return self.description.moments.keys() & {*rule.rests_on, rule.each}


def score(rule: Rule, trials: list[Trial]) -> int:
    """What a round says for a rule, or against it. It counts by how unlikely a chance match is.

    A wrong formula for a coin holds half of the time, and one for a hash never does.
    """
    money, hashed = rule.check in MONEY_CHECKS, rule.check in HASH_CHECKS
    # A formula that misses a win shows as a surplus where nothing was due. Any other says nothing.
    telling = rule.check != "payment_mismatch"
    points = 0
    for trial in trials:
        if trial.status == "failed" or (telling and trial.surplus and not trial.expected):
            if hashed and _is_hash(trial.expected):
                return 0
            return -2 * (CONFIRMING_SCORE if money else 1)
        if trial.status != "held" or trial.surplus:
            continue
        value = trial.expected
        if isinstance(value, int) and rule.relation == "equals":
            points = max(points, min(value.bit_length(), CONFIRMING_SCORE))
        elif value and value == trial.declared and (money or (hashed and _is_hash(value))):
            points = max(points, 1 if rule.relation == "holds" else CONFIRMING_SCORE)
        elif value and trial.declared:
            points = max(points, 1)
    return points


def _is_hash(value: object) -> bool:
    return isinstance(value, bytes) and len(value) >= 16


class Verdicts:
    def __init__(
        self, round_: Round, working: Working, context: Context, sheet: Sheet, excuse: Value | None
    ) -> None:
        """With an `excuse`, a failure says nothing against the casino or the rule."""
        self._excuse = excuse
        self.statuses: dict[str, str] = {}
        self._round, self._working, self._sheet = round_, working, sheet
        self._confirmed, self._reuse = working.proving(context.confirmed), context.reuse
        self._close = working.closes[0].event if working.closes else None
        self._disputed: set[str] = set()
        self._doubts: list[tuple[Value | None, Value | None, Value]] = []
        self._scores: dict[str, int] = {}

    def record(self) -> None:
        working, sheet = self._working, self._sheet
        if working.closes and not working.opened:
            sheet.lack("order_violation", NO_START)
        if working.obstacle == "tangled":
            sheet.lack("result_mismatch", say("described.tangled"))
        elif working.closes:
            self._rules()
        if self._round.commitment and not self._round.source:
            self._fresh_seed()
        for expected, observed, detail in self._doubts[:1] if working.closes else ():
            sheet.require("rule_unconfirmed", self._close, False, expected, observed, detail)
        counted = {name: e for name, e in self._scores.items() if e > 0 or (e and not self._excuse)}
        self._round.scores = counted or None

    def _rules(self) -> None:
        working, sheet = self._working, self._sheet
        outcomes = [(rule, self._rule(rule)) for rule in working.description.rules]
        self._single_close()
        ran = any(rule.check in RESULT_CHECKS and status != "idle" for rule, status in outcomes)
        if not ran and not working.voided:
            why = say("described.no_result")
            sheet.lack("result_mismatch", say("described.draw.unchecked", why=why))

    def _rule(self, rule: Rule) -> str:
        trials, sheet = self._working.trials(rule), self._sheet
        trial, name = gravest(trials), Identifier(rule.name)
        optional = rule.optional
        if rule.name in self._working.undecided:
            trial, optional = Trial("unknown", _ORDER), False
        self.statuses[rule.name] = trial.status
        if trial.status == "unknown":
            reason = _MISSING.get(trial.expected)
            reason = reason or say("described.lacks", name=Identifier(trial.expected))
            (sheet.skip if optional else sheet.lack)(rule.check, reason)
            return "idle" if optional else "unknown"
        if trial.status == "error":
            cause = English(trial.expected)
            self._doubt(rule.check, None, None, say("described.error", rule=name, cause=cause))
        elif trial.status == "failed" and self._disputed.intersection(rule.rests_on):
            sheet.skip(rule.check, say("described.disputed", rule=name))
        elif trial.status != "idle":
            self._scores[rule.name] = score(rule, trials)
            self._round.surplus |= any(map(_SURPLUS, trials))
            self._compare(rule, trial)
        return trial.status

    def _compare(self, rule: Rule, trial: Trial) -> None:
        sheet, held, name = self._sheet, trial.status == "held", Identifier(rule.name)
        if held and not sheet.keeps_passes:
            return
        token = address_of(sheet.token) if sheet.token else None
        expected, declared = (
            typed_value(value, rule.check, token) for value in (trial.expected, trial.declared)
        )
        if rule.relation == "holds":
            expected, declared = say("described.true"), say(f"described.{str(held).lower()}")
        elif trial.surplus:
            bound = "at_least" if trial.declared > trial.expected else "at_most"
            expected = say(f"described.{bound}", value=expected)
        elif rule.relation != "equals" or (rule.tolerance and expected != declared):
            expected = say(f"described.{rule.relation}", value=expected)
        if not held:
            self._round.broken += (rule.name,)
            self._disputed.update(rule.derives)
        if not held and rule.name not in self._confirmed:
            self._doubt(rule.check, expected, declared, say("described.unconfirmed", rule=name))
        elif all(failure.name != rule.check for failure in sheet.failures):
            detail = say("described.rule", rule=name)
            sheet.require(rule.check, trial.event or self._close, held, expected, declared, detail)
            if not held:
                self._note_due(rule, trial)

    def _note_due(self, rule: Rule, trial: Trial) -> None:
        """For the report of harm, where the amount at fault is the round's payout or refund."""
        money, exact = self._round.money, rule.relation == "equals" and not rule.tolerance
        about_it = rule.check in ("payout_mismatch", "refund_mismatch") and not rule.each
        if money and exact and about_it and isinstance(trial.expected, int):
            money.due = trial.expected if trial.declared in (money.payout, money.refund) else None

    def _single_close(self) -> None:
        closes, twice = self._working.closes, self._working.obstacle == "double_close"
        if self._weigh(SINGLE_CLOSE, "double_close", broken=twice):
            check_single_close(self._sheet, closes if twice else closes[:1])

    def _fresh_seed(self) -> None:
        reused = self._reuse is not None and self._reuse.commitment == self._round.commitment
        self._weigh(FRESH_SEED, "seed_reuse", broken=reused)

    def _weigh(self, name: str, check: str, *, broken: bool) -> bool:
        """Score a rule that every description implies. Return whether its outcome stands."""
        self._scores[name] = -6 if broken else 4
        self._round.broken += (name,) * broken
        if doubted := broken and name not in self._confirmed:
            self._doubt(check, None, None, say("described.unconfirmed", rule=Identifier(check)))
        return not doubted

    def _doubt(self, check: str, expected: Value | None, seen: Value | None, why: Value) -> None:
        why = self._excuse or why
        self._sheet.lack(check, why)
        self._doubts.append((expected, seen, why))


def gravest(trials: list[Trial]) -> Trial:
    if len(trials) == 1:
        return trials[0]
    return min(trials, key=lambda trial: _GRAVEST_FIRST.index(trial.status), default=Trial("idle"))


def typed_value(value: Any, check: str, token: str | None, room: int = 2) -> Value:
    """Short, and with no free text from the chain."""
    if isinstance(value, int) and value.bit_length() <= 128:
        return typed(value, check, token) or Identifier("")
    if isinstance(value, list) and value and room:
        items = [typed_value(item, "", None, room - 1) for item in value[:_MOST_SHOWN]]
        return Joined((*items, *[Identifier("…")] * (len(value) > _MOST_SHOWN)), ", ")
    if isinstance(value, Key) or (isinstance(value, Text) and re.fullmatch(rb"\w{1,64}", value)):
        return Identifier(shown(value))
    if isinstance(value, bytes):
        return Hash(value[: 2 * _MOST_SHOWN].hex())
    return Identifier(str(value) if isinstance(value, int) else "…" if value else json.dumps(value))


def brief(value: Any) -> str:
    """A value, or why there is none, on one line."""
    if isinstance(value, Exception):
        return f"({type(value).__name__.removesuffix('Error').lower()}: {value})"
    return str(typed_value(value, "", None))
