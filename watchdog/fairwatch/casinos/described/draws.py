"""What a round's rules cannot show: where its draw came from, and what else touched the round."""

from collections.abc import Iterator, Mapping
from typing import Any

from fairwatch.casinos.described.asides import Aside, Gatherer, precedes
from fairwatch.casinos.described.evaluator import literal
from fairwatch.casinos.described.oracles import CALLBACK, Oracle
from fairwatch.casinos.described.schema import RESULT_CHECKS
from fairwatch.casinos.described.tracing import Tracing
from fairwatch.casinos.described.verdicts import Working, typed_value
from fairwatch.chain.events import Event
from fairwatch.chain.inputs import call_number
from fairwatch.chain.keys import address_of
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.model.rounds import CONFIRMING_SCORE, FRESH_SEED, Context, Round, Watch
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Identifier, Joined, Phrase, say

_CHECK = "entropy_mismatch"
# A commit binds a slot's hash, which the chain keeps for this long.
_COMMIT_SLOTS = 512


class Draw:
    """Of a closed round."""

    def __init__(self, working: Working, tracing: Tracing, gatherer: Gatherer, context: Context):
        self._working, self._tracing, self._gatherer = working, tracing, gatherer
        borrowed = working.description.shared, *working.description.settings
        self._own = [each for each in working.events if each.kind not in borrowed]
        events = (each.event for each in self._own)
        in_order = sorted(events, key=lambda e: (e.slot, e.index or 0, e.position))
        first, last = self._first, self._last = in_order[0], in_order[-1]
        asides = [*map(Aside.of, context.asides)]
        unread = [each for each in asides if each.given.kind == gatherer.unread]
        self.unread = [e for e in unread if not (_before(e.event, first) or _before(last, e.event))]
        self._moving = [each for each in self.unread if each.given.accounts]
        """The rules may hold by chance if money moved that they know nothing of."""
        self.excuse = _unread(*(self._moving or self.unread)[:1]) if self.unread else None
        self.confirmed = tuple(
            name
            for name in working.proving(context.confirmed)
            if not self.unread or name.startswith((CALLBACK, FRESH_SEED))
        )
        self._opened = [each for each in asides if each.given.kind == gatherer.opened]
        self.oracle = _oracle(working, tracing, gatherer, asides)
        self._failed = [e for e in self.oracle.comparisons if e.answer.telling and not e.held]
        gravest = sorted(self._failed, key=lambda each: each.answer.rule not in self.confirmed)
        self._compared = [e for e in self.oracle.comparisons if e not in gravest[1:]]

    def record(self, round_: Round, sheet: Sheet, statuses: Mapping[str, str]) -> None:
        """After the rules, given how each fared."""
        round_.watches = tuple(dict.fromkeys(self._watches(failed=bool(round_.broken))))
        sheet.money_is_whole = not (self._moving or self._working.obstacle)
        if self._moving and self.excuse:
            round_.surplus = False
            sheet.lack("outcome_mismatch", self.excuse)
        self._record_answers(round_, sheet)
        for check, (event, why) in self.oracle.warnings.items():
            lost = round_.play.long_shot if round_.play and check == "draw_withheld" else None
            side = [say(f"described.draw.{'player' if lost[1] else 'house'}")] if lost else []
            sheet.require(check, event, False, None, None, Joined((why, *side)))
            sheet.missing = sheet.missing or why
        if why_not := self._untraced(statuses, round_):
            if not (sheet.missing or sheet.failures):
                # All that can be checked holds, and so confirms the program's code.
                round_.held_layouts = ()
            if not sheet.failures:
                sheet.lack(_CHECK, say("described.draw.unchecked", why=why_not))

    def for_browser(self, statuses: Mapping[str, str]) -> tuple[list[dict[str, Any]], str | None]:
        """The oracle's answers as rules, and the check that is left in doubt."""
        rules = [
            dict.fromkeys(("tolerance", "when", "each"))
            | {"name": each.answer.rule, "check": _CHECK, "relation": "equals"}
            | {"expected": each.trees[0], "declared": each.trees[1], "derives": [], "rests_on": []}
            | {"values": {"_calls": literal(each.answer.calls)}}
            for each in self._compared
        ]
        held = all(each.held for each in self.oracle.comparisons)
        doubted = held and (self._untraced(statuses) or self.oracle.warnings)
        return rules, "outcome_mismatch" if self._moving else _CHECK if doubted else None

    def _record_answers(self, round_: Round, sheet: Sheet) -> None:
        round_.broken += tuple(each.answer.rule for each in self._failed)
        for each in self._compared:
            name, close = each.answer.rule, self._working.closes[0].event
            shown = [typed_value(value, "", None) for value in (each.expected, each.declared)]
            if each.held:
                round_.scores = {**(round_.scores or {}), name: CONFIRMING_SCORE}
            elif not each.answer.telling:
                continue
            if each.held or name in self.confirmed:
                sheet.require(_CHECK, close, each.held, shown[0], shown[1], each.detail)
                continue
            why = self.excuse or say("described.draw.unconfirmed", what=each.detail)
            sheet.lack(_CHECK, why)
            if all(failure.name != "rule_unconfirmed" for failure in sheet.failures):
                sheet.require("rule_unconfirmed", close, False, shown[0], shown[1], why)

    def _untraced(self, statuses: Mapping[str, str], round_: Round | None = None) -> Phrase | None:
        """None too where a rule failed or no result was re-derived: that is said already."""
        working, tracing = self._working, self._tracing
        held = frozenset(name for name, status in statuses.items() if status == "held")
        rules = working.description.rules
        if working.voided or "failed" in statuses.values():
            return None
        if not any(e.name in held and e.check in RESULT_CHECKS for e in rules):
            return None
        unbroken = held.union(name for name, status in statuses.items() if status == "unknown")
        late = {each.kind for each in working.events if precedes(working.last_bet, each.event)}
        timely = frozenset(working.of_kind.keys() - late)
        trace = tracing.trace(held, unbroken, timely, self.oracle.vouched)
        if not tracing.bears_out(trace):
            return self.oracle.unchecked
        if round_:
            round_.predictable = (
                self.oracle.foreseeable or trace.timed or trace.sources == {"clock"}
            )
        return None

    def _watches(self, *, failed: bool) -> Iterator[Watch]:
        first, last, kinds = self._first.slot, self._last.slot, self._gatherer
        # Anyone's call has the vault, so an account must name the round, or be made for it.
        names = [address_of(e.data.identity) for e in self._own if len(e.data.identity) == 32]
        if failed and kinds.opening:
            yield Watch(f"{kinds.opened} {self._first.signature}", first, first)
        own = (e for e in self._opened if call_number(e.event) == call_number(self._first))
        names += (account for each in own for account in each.given.accounts or ())
        for account in filter(None, (self._own[0].key.player, *names) if self._own[1:] else ()):
            yield Watch(f"{kinds.unread} {account}", first, last)
        for event in (each.event for each in self._own if each.kind in self._tracing.called_back):
            yield Watch(f"{kinds.oracle} {event.signature}", event.slot, event.slot)
        if (account := self.oracle.account) and self._tracing.claim != "magicblock":
            once = self._tracing.claim == "orao"
            span = (0, MAX_SLOT) if once else (max(0, first - _COMMIT_SLOTS), last)
            yield Watch(f"{kinds.oracle} {account}", *span, follow=account)
            yield Watch(f"{kinds.created} {account}", 0, last)
            yield from (Watch(f"{kinds.oracle} {each}", *span) for each in self.oracle.others())


def supply_answer(working: Working, tracing: Tracing, gatherer: Gatherer, context: Context) -> None:
    """Give the rules the oracle's answer, if they ask for it and we have it."""
    if working.description.reads_answer and working.closes:
        oracle = _oracle(working, tracing, gatherer, [*map(Aside.of, context.asides)])
        if oracle.answer:
            working.take_answer(oracle.answer)


def _oracle(working: Working, tracing: Tracing, gatherer: Gatherer, asides: list[Aside]) -> Oracle:
    answers = [e for e in asides if e.given.kind in (gatherer.oracle, gatherer.created)]
    return Oracle(working, tracing, answers, working.closes[0].key.player)


def _unread(call: Aside) -> Phrase:
    where = Identifier(call.event.signature)
    return say("described.unread", name=Identifier(call.name), signature=where)


def _before(one: Event, other: Event) -> bool:
    """For two calls of the casino."""
    if one.signature == other.signature:
        return call_number(one) < call_number(other)
    return precedes(one, other)
