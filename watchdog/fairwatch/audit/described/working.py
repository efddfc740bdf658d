"""Work out a round's values, and how each rule fares. judge.js does the same in the browser."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from fairwatch.audit.described.description import RECORDED, Description, Rule
from fairwatch.audit.described.moments import record
from fairwatch.audit.described.schema import HASH_CHECKS, MONEY_CHECKS
from fairwatch.audit.expressions.evaluator import STEPS, Evaluator, Scope, Tree, UnknownError
from fairwatch.audit.expressions.functions import EvaluationError, need
from fairwatch.audit.game import Bound
from fairwatch.audit.model import CONFIRMING_SCORE, RecordedHash
from fairwatch.chain.events import Event
from fairwatch.chain.transaction import MAX_SLOT

MOST_STEPS = 1_000_000


class Trial(Struct):
    """One rule, held against a round or against one of its repeated moments."""

    status: Literal["held", "failed", "unknown", "error", "idle"]
    """`idle` means that it does not apply."""
    expected: Any = None
    """For `unknown`, the name of what is missing. For `error`, the reason."""
    declared: Any = None
    event: Event | None = None
    values: dict[str, Any] = {}


class Working:
    def __init__(
        self,
        description: Description,
        events: list[Bound],
        recorded: RecordedHash | None,
        shared: Bound | None,
    ) -> None:
        self.description = description
        self.of_kind: dict[str, list[Bound]] = {name: [] for name in description.moments}
        for each in (*events, *filter(None, [shared])):
            self.of_kind[each.kind].append(each)
        moments = description.moments
        self.closes = [each for each in events if moments[each.kind].closes]
        self.voided = bool(self.closes) and moments[self.closes[0].kind].role != "settle"
        self.opened = bool(self.of_kind[description.opening])
        self.steps = min(STEPS * len(events), MOST_STEPS)
        self._evaluator = Evaluator(self.steps)
        self.inputs = {name: self._input(name) for name in moments}
        self.lookups = self.worked(description.lookups, self.inputs)
        self.start_slot = self._look_up(recorded)
        self.scope = self._with(description.values, self.inputs)
        absent = (name for name, own in self.of_kind.items() if not own)
        self.excused = [name for name in absent if self.voided or moments[name].closes]
        """The round is whole without these moments."""
        self.excused += [RECORDED] * self.voided

    def worked(self, trees: Mapping[str, Tree], scope: Scope) -> dict[str, Any]:
        return {name: self._evaluator.attempt(tree, scope) for name, tree in trees.items()}

    def trials(self, rule: Rule) -> list[Trial]:
        if rule.each is None:
            return [self._try(rule, self.scope, None)]
        pairs = zip(self.records(rule.each), self.of_kind[rule.each], strict=True)
        return [self._try(rule, {**self.scope, "item": item}, each.event) for item, each in pairs]

    def records(self, kind: str) -> list[dict[str, Any]]:
        return [record(each.data, each.event) for each in self.of_kind[kind]]

    @property
    def obstacle(self) -> str | None:
        """What keeps the round from being verified, whatever its rules give."""
        moments = self.description.moments
        repeats = (moments[name] for name, own in self.of_kind.items() if own[1:])
        if any(not (each.many or each.closes) for each in repeats):
            return "tangled"
        if self.closes[1:] and not all(moments[each.kind].many for each in self.closes):
            return "double_close"
        return None if self.opened else "order_violation"

    def proving(self, confirmed: tuple[str, ...]) -> tuple[str, ...]:
        """Under a reused key, a close in its start's slot may be that of the round before."""
        starts = self.of_kind[self.description.opening]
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

    def _with(self, values: Mapping[str, Tree], scope: Scope) -> dict[str, Any]:
        scope = {**scope}
        for name, tree in values.items():
            scope[name] = self._evaluator.attempt(tree, scope)
        return scope

    def _try(self, rule: Rule, scope: Scope, event: Event | None) -> Trial:
        scope, value = self._with(rule.values, scope), self._evaluator.value
        trial = Trial("idle", event=event, values={name: scope[name] for name in rule.values})
        try:
            if rule.when is None or value(rule.when, scope):
                trial.declared = value(rule.declared, scope) if rule.declared else 1
                trial.expected = value(rule.expected, scope)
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
        if rule.relation == "equals" and slack is None:
            return self._evaluator.same(trial.expected, trial.declared)
        numbers = trial.expected, trial.declared, slack or 0
        need(all(isinstance(each, int) for each in numbers), "a bound or tolerance needs integers")
        over = trial.declared - trial.expected
        beyond = {"equals": abs(over), "at_most": over, "at_least": -over}[rule.relation]
        return bool(beyond <= (slack or 0))


def score(rule: Rule, trials: list[Trial]) -> int:
    """What a round says for a rule, or against it. It counts by how unlikely a chance match is.

    A wrong formula for a coin holds half of the time, and one for a hash never does.
    """
    money, hashed = rule.check in MONEY_CHECKS, rule.check in HASH_CHECKS
    if failed := next((each for each in trials if each.status == "failed"), None):
        return (
            0 if hashed and _is_hash(failed.expected) else -2 * (CONFIRMING_SCORE if money else 1)
        )
    points = [0]
    for trial in (each for each in trials if each.status == "held"):
        value = trial.expected
        if isinstance(value, int) and rule.relation == "equals":
            points.append(min(value.bit_length(), CONFIRMING_SCORE))
        elif value and value == trial.declared and (money or (hashed and _is_hash(value))):
            points.append(1 if rule.relation == "holds" else CONFIRMING_SCORE)
        else:
            points.append(int(bool(value) and bool(trial.declared)))
    return max(points)


def _is_hash(value: object) -> bool:
    return isinstance(value, bytes) and len(value) >= 16
