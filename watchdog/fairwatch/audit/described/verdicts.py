"""Put what a round's rules gave on its sheet. A rule accuses only once it is confirmed."""

import json
import re
from typing import Any

from fairwatch.audit.described.description import RECORDED, Rule
from fairwatch.audit.described.fields import Key, Text, shown
from fairwatch.audit.described.schema import RESULT_CHECKS
from fairwatch.audit.described.working import Trial, Working, score
from fairwatch.audit.findings import typed
from fairwatch.audit.lifecycle import NO_START, check_single_close
from fairwatch.audit.model import Context, Round
from fairwatch.audit.sheet import Sheet
from fairwatch.audit.values import English, Hash, Identifier, Joined, Value, say
from fairwatch.chain.keys import address_of

SINGLE_CLOSE = "single close"
"""Confirmed like a rule, since a wrong key joins two rounds. No rule can have this name."""
FRESH_SEED = "fresh seed"
"""Likewise, since a casino may honestly use one seed for many rounds."""
_MOST_SHOWN = 64
_MISSING = {RECORDED: say("missing.slot_hash"), "balances": say("described.no_balances")}
_GRAVEST_FIRST = ("failed", "error", "unknown", "held", "idle")


class Verdicts:
    def __init__(self, round_: Round, working: Working, context: Context, sheet: Sheet) -> None:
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
        self._round.scores = {name: each for name, each in self._scores.items() if each} or None

    def _rules(self) -> None:
        working, sheet = self._working, self._sheet
        outcomes = [(rule, self._rule(rule)) for rule in working.description.rules]
        self._single_close()
        ran = any(rule.check in RESULT_CHECKS and status != "idle" for rule, status in outcomes)
        if not ran and not working.voided:
            sheet.lack("result_mismatch", say("described.no_result"))

    def _rule(self, rule: Rule) -> str:
        trials, sheet = self._working.trials(rule), self._sheet
        trial, name = gravest(trials), Identifier(rule.name)
        if trial.status == "unknown":
            reason = _MISSING.get(trial.expected)
            reason = reason or say("described.lacks", name=Identifier(trial.expected))
            (sheet.skip if rule.optional else sheet.lack)(rule.check, reason)
            return "idle" if rule.optional else "unknown"
        if trial.status == "error":
            cause = English(trial.expected)
            self._doubt(rule.check, None, None, say("described.error", rule=name, cause=cause))
        elif trial.status == "failed" and self._disputed.intersection(rule.rests_on):
            sheet.skip(rule.check, say("described.disputed", rule=name))
        elif trial.status != "idle":
            self._scores[rule.name] = score(rule, trials)
            self._compare(rule, trial)
        return trial.status

    def _compare(self, rule: Rule, trial: Trial) -> None:
        sheet, held, name = self._sheet, trial.status == "held", Identifier(rule.name)
        if held and not sheet.keeps_passes:
            return
        token = address_of(sheet.token) if sheet.token else None
        expected, declared = (
            _typed(e, rule.check, token) for e in (trial.expected, trial.declared)
        )
        if rule.relation == "holds":
            expected, declared = say("described.true"), say(f"described.{str(held).lower()}")
        elif rule.relation != "equals" or (rule.tolerance and expected != declared):
            expected = say(f"described.{rule.relation}", value=expected)
        if not held:
            self._round.broken += (rule.name,)
            self._disputed.update(rule.derives)
        if not held and rule.name not in self._confirmed:
            self._doubt(rule.check, expected, declared, say("described.unconfirmed", rule=name))
        elif all(each.name != rule.check for each in sheet.failures):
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
        self._sheet.lack(check, why)
        self._doubts.append((expected, seen, why))


def gravest(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda each: _GRAVEST_FIRST.index(each.status), default=Trial("idle"))


def _typed(value: Any, check: str, token: str | None, room: int = 2) -> Value:
    """Short, and with no free text from the chain."""
    if isinstance(value, int) and value.bit_length() <= 128:
        return typed(value, check, token) or Identifier("")
    if isinstance(value, list) and value and room:
        items = [_typed(each, "", None, room - 1) for each in value[:_MOST_SHOWN]]
        return Joined((*items, *[Identifier("…")] * (len(value) > _MOST_SHOWN)), ", ")
    if isinstance(value, Key) or (isinstance(value, Text) and re.fullmatch(rb"\w{1,64}", value)):
        return Identifier(shown(value))
    if isinstance(value, bytes):
        return Hash(value[: 2 * _MOST_SHOWN].hex())
    return Identifier(str(value) if isinstance(value, int) else json.dumps(value and "…"))


def brief(value: Any) -> str:
    """A value, or why there is none, on one line."""
    if isinstance(value, Exception):
        return f"({type(value).__name__.removesuffix('Error').lower()}: {value})"
    return str(_typed(value, "", None))
