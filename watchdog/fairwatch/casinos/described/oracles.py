"""Hold the value that a casino used to its oracle's answer.

Each oracle's program checks its own proof, so reading that program's instruction is enough.
"""

import re
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

from fairwatch.casinos.described.asides import (
    COMMIT,
    FULFILL,
    MAGICBLOCK,
    PROGRAMS,
    PROVIDE,
    REVEAL,
    Aside,
    precedes,
)
from fairwatch.casinos.described.description import ANSWER
from fairwatch.casinos.described.evaluator import Evaluator, Tree, literal
from fairwatch.casinos.described.functions import Key
from fairwatch.casinos.described.parser import parse
from fairwatch.casinos.described.tracing import Fields, Tracing
from fairwatch.casinos.described.verdicts import Working
from fairwatch.chain.balances import SYSTEM
from fairwatch.chain.events import Event
from fairwatch.chain.inputs import call_number, read_input
from fairwatch.chain.keys import address_of, from_base58, is_address
from fairwatch.model.values import Identifier, Phrase, say

CALLBACK = "oracle by callback"
"""Begins the name of a rule that rests on one instruction alone."""
_NAMES = {"magicblock": "MagicBlock", "orao": "ORAO", "switchboard": "Switchboard"}
# In the descriptions' own language, so that the browser works an answer out as we do.
_PROVIDED = "sha256(_calls[0][40:72])"
_REVEALED = "_calls[0][73:105]"
_EMITTED = "_calls[0][40:104]"
_SIGNED = "to_le(fold(lambda x, c: x ^ from_le(c[from_le(c[2:4]):][:64]), _calls, 0), 64)"
_USUAL_QUORUM = 3
_ANSWERING = ("step", "reveal")


class Answer(NamedTuple):
    rule: str
    """Like any rule, it accuses only once it has held. So ORAO's quorum need not be known."""
    last: Aside
    formula: str
    calls: list[bytes]
    telling: bool = True
    """If not, a difference may only mean that we missed the rest."""


class Comparison(NamedTuple):
    answer: Answer
    trees: tuple[Tree, Tree]
    """Of the two values, for the browser."""
    expected: Any
    declared: Any
    detail: Phrase

    @property
    def held(self) -> bool:
        return bool(self.expected == self.declared)


_formula = cache(lambda source: parse(source, {"_calls": None}))


class Oracle:
    """For a closed round. With no oracle claimed, a callback shows whether there was one."""

    def __init__(self, working: Working, tracing: Tracing, asides: list[Aside], player: str):
        self._working, self._tracing, self._asides, self._player = working, tracing, asides, player
        self._claim, self._trees = tracing.claim, working.description.draw
        self._oracle = Identifier(_NAMES.get(self._claim, "MagicBlock"))
        self._used, self._named = tracing.used, tracing.named
        known = working.worked(self._trees, working.scope)
        self._value, account = known.get("value"), known.get("account")
        key = account if isinstance(account, bytes) and self._claim in PROGRAMS else b""
        self.account = address_of(bytes(key)) if len(key) == 32 else ""
        self.answer: bytes | None = None
        """For the rules of a settled round, where the casino does not repeat it."""
        self.comparisons: list[Comparison] = []
        self.warnings: dict[str, tuple[Event, Phrase]] = {}
        self.withheld: dict[str, Any] = {}
        """The round's facts, had it been settled with the answer that it was refunded over."""
        self.foreseeable = False
        self.vouched: Fields = frozenset()
        self.unchecked = say("described.draw.word")
        """Why the draw is not checked, should it turn out so."""
        if self._claim in PROGRAMS:
            self.unchecked = say("described.draw.unseen", oracle=self._oracle)
        if self._claim in ("", "magicblock"):
            self._hold_to_callbacks()
        elif self.account:
            self._hold_to_account()

    def _of(self, fields: Fields) -> list[Event]:
        moments = {name for name, _ in fields}
        return [each.event for each in self._working.events if each.kind in moments]

    def others(self) -> list[str]:
        """The accounts that the casino could have read its value from instead."""
        given = (read_input(event.payload).accounts or () for event in self._of(self._used))
        return sorted({account for own in given for account in own} - {self.account})

    def _calls(self, about: str) -> list[Aside]:
        return [each for each in self._asides if each.given.about == [about]]

    def _warn(self, check: str, event: Event, why: str) -> None:
        blanks = {"oracle": self._oracle, "signature": Identifier(event.signature)}
        self.warnings.setdefault(check, (event, say(f"described.draw.{why}", **blanks)))

    def _hold_to_callbacks(self) -> None:
        working, moments = self._working, self._working.description.moments
        used, strangers = dict(self._used), []
        for kind in self._tracing.called_back:
            own, rule = working.of_kind[kind], f"{CALLBACK} {kind}"
            callers = [
                (bound, each)
                for bound in own
                for each in self._calls(bound.event.signature)
                if call_number(each.event) == call_number(bound.event)
            ]
            answers = [
                (bound, Answer(rule, each, _PROVIDED, [each.data]))
                for bound, each in callers
                if each.given.program == MAGICBLOCK and each.data.startswith(PROVIDE)
            ]
            if answers[1:] and not moments[kind].many:
                self._warn("draw_rerolled", answers[1][0].event, "again")
            if answers and working.voided:
                self._withhold(answers[0][1], workable=bool(used) and kind not in used)
            elif self._claim and answers:
                found = [self._compare(each) for _, each in answers]
                self._conclude(next((each for each in found if each.held), found[0]))
            elif self._claim and callers and (kind in used or moments[kind].role in _ANSWERING):
                strangers.append(Answer(rule, callers[0][1], "", []))
            elif answers and len(answers) == len(own):
                for field in sorted(e for name, e in self._tracing.deciding if name == kind):
                    found = [self._compare(e, b.data.fields.get(field), 32) for b, e in answers]
                    if all(each.held for each in found):
                        self._conclude(found[-1], frozenset([(kind, field)]))
        # A callback may only store the answer, for a later call that anyone makes to declare.
        for each in () if working.voided or self.vouched else strangers:
            self._deny(each, each.last.given.program)

    def _hold_to_account(self) -> None:
        working, naming = self._working, self._of(self._named)
        moments = working.description.moments
        if any(moments[name].closes for name, _ in self._named if name in moments) or not naming:
            self.unchecked = say("described.draw.late")
            return
        asked = any(moments[name].role != "bet" for name, _ in self._named if name in moments)
        if asked and len(dict(self._named)) == 1 and precedes(naming[0], naming[-1]):
            self._warn("draw_rerolled", naming[-1], "again")
        calls, answers = self._calls(self.account), self._answers(self.account, naming[0])
        if working.voided:
            self._weigh_refund(calls, answers, naming[0])
            return
        if working.description.reads_answer:
            self._read_answer(calls, answers, naming[0])
        elif not isinstance(self._value, int | bytes):
            return
        answers = answers if self._value is not None else []
        found = [self._compare(each) for each in answers]
        if match := next((each for each in found if each.held), None):
            self._conclude(match)
            self._count_commits(calls, naming[0], match.answer.last.event)
            return
        others = (answer for each in self.others() for answer in self._answers(each, naming[0]))
        if other := next((e for e in others if self._compare(e).held), None):
            self._warn("draw_rerolled", other.last.event, "another")
        elif found:
            self.comparisons.append(found[0])
        elif calls and all(each.given.program == SYSTEM for each in calls):
            made = Answer("oracle", calls[-1], "", [])
            self._deny(made, address_of(calls[-1].data[20:52].ljust(32, b"\0")))

    def _read_answer(self, calls: list[Aside], answers: list[Answer], naming: Event) -> None:
        """No value shows which answer the casino used, so there must be only one."""
        if self._claim == "switchboard":
            whole = [each for each in answers if precedes(naming, each.last.event)]
        else:
            # Version 2 says when it has its quorum, so without that we have missed a signature.
            signed = (e for e in answers if e.telling and e.last.data.startswith(FULFILL))
            whole = [*signed] or [each for each in answers if each.formula == _EMITTED]
        values = {_worked_out(each) for each in whole}
        if len(values) == 1:
            self._value = self.answer = values.pop()
        elif whole and self._claim == "switchboard":
            self._count_commits(calls, naming, whole[-1].last.event)

    def _answers(self, account: str, naming: Event) -> list[Answer]:
        """Those that the casino might rightly use, the likeliest first."""
        calls = [e for e in self._calls(account) if e.given.program in PROGRAMS[self._claim]]
        if self._claim == "switchboard":
            use = min(
                self._of(self._used), key=lambda e: e.slot, default=self._working.closes[0].event
            )
            reveals = [e for e in calls if e.data.startswith(REVEAL) and not precedes(use, e.event)]
            fresh = [each for each in reveals if not precedes(each.event, naming)]
            return [
                Answer("oracle", e, _REVEALED, [e.data], _is_between(naming, e.event, use))
                for e in fresh or reveals[-1:]
            ]
        if emitted := next((each for each in calls if each.given.events), None):
            return [Answer("oracle", emitted, _EMITTED, emitted.given.events or [])]
        signed: dict[bytes, tuple[Aside, bytes]] = {}
        for each in calls:
            for data in each.given.beside or ():
                signed.setdefault(data[int.from_bytes(data[6:8], "little") :][:32], (each, data))
        parts = [*signed.values()]
        # A signature that comes after the quorum's changes nothing.
        return [
            Answer(f"oracle of {n}", parts[n - 1][0], _SIGNED, [e for _, e in parts[:n]], whole)
            for n in range(len(parts), 0, -1)
            if (whole := n >= _USUAL_QUORUM) or n == len(parts)
        ]

    def _width(self) -> int:
        """How many of the answer's first bytes the casino's value is."""
        if isinstance(self._value, bytes):
            return min(max(len(self._value), 4), 64)
        spelt = self._spelling()
        return int(spelt[1:]) // 8 if spelt[:1] == "u" and spelt[1:].isdigit() else 8

    def _spelling(self) -> str:
        match self._trees.get("value"):
            case ["field", field, ["name", name]] if name in self._working.description.moments:
                return self._working.description.moments[name].type_of(field)
        return ""

    def _compare(self, answer: Answer, value: Any = None, width: int = 0) -> Comparison:
        value = value if width else self._value
        formula = f"{answer.formula}[:{width or self._width()}]"
        tree = _formula(f"from_le({formula})" if isinstance(value, int) else formula)
        declared = self._trees.get("value") or literal(value)
        expected = Evaluator().attempt(tree, {"_calls": answer.calls})
        where = Identifier(answer.last.event.signature)
        detail = say(f"described.draw.{self._claim or 'magicblock'}", signature=where)
        return Comparison(answer, (tree, declared), expected, value, detail)

    def _deny(self, answer: Answer, program: str) -> None:
        """Another program stands where the oracle should, or none."""
        due = from_base58(PROGRAMS[self._claim][0])
        found = from_base58(program if is_address(program) else SYSTEM)
        where = Identifier(answer.last.event.signature)
        detail = say("described.draw.false", oracle=self._oracle, signature=where)
        trees = literal(due), literal(found)
        self.comparisons.append(Comparison(answer, trees, Key(due), Key(found), detail))

    def _conclude(self, found: Comparison, vouched: Fields = frozenset()) -> None:
        if not isinstance(found.declared, int | bytes):
            return
        self.comparisons.append(found)
        if not found.held:
            return
        self.vouched |= vouched or self._used
        self.unchecked = say("described.draw.word")
        if precedes(answered := found.answer.last.event, self._working.last_bet):
            moments = self._working.description.moments
            before_bets = takewhile(lambda name: moments[name].role != "bet", moments)
            if dict(self.vouched).keys() & {*before_bets}:
                self.foreseeable = True
            else:
                self._warn("draw_rerolled", answered, "early")

    def _commits(self, calls: list[Aside], naming: Event) -> list[Aside]:
        """The one that stood when the account was named, if any, and those since."""
        own = [each for each in calls if each.given.program != SYSTEM]
        since = [each for each in own if precedes(naming, each.event)]
        earlier = [each for each in own if each not in since]
        # No reveal can answer a commit of its own slot, so their order there does not matter.
        newest = (each for each in earlier if each.event.slot == earlier[-1].event.slot)
        commits = [each for each in newest if each.data.startswith(COMMIT)]
        return commits[-1:] + [each for each in since if each.data.startswith(COMMIT)]

    def _count_commits(self, calls: list[Aside], naming: Event, reveal: Event) -> None:
        again = [each for each in self._commits(calls, naming) if precedes(each.event, reveal)][1:]
        if theirs := [each for each in again if not self._is_players(each)]:
            self._warn("draw_rerolled", theirs[0].event, "again")
        elif again:
            self.vouched, self.unchecked = frozenset(), say("described.draw.own")

    def _is_players(self, commit: Aside) -> bool:
        """Only the account's authority can commit, and that may be the player."""
        return (commit.given.accounts or [])[4:5] == [self._player]

    def _weigh_refund(self, calls: list[Aside], answers: list[Answer], naming: Event) -> None:
        close = self._working.closes[0].event
        given = [e for e in answers if e.telling and precedes(e.last.event, close)]
        commits = self._commits(calls, naming)
        if any(map(self._is_players, commits)):
            return
        if given:
            self._withhold(given[0], workable=True)
        elif commits and self._is_refunded():
            self._warn("draw_withheld", commits[0].event, "unrevealed")

    def _is_refunded(self) -> bool:
        """A forfeit is how a loser walks away."""
        return self._working.description.moments[self._working.closes[0].kind].role == "refund"

    def _withhold(self, answer: Answer, *, workable: bool) -> None:
        if not self._is_refunded():
            return
        self._warn("draw_withheld", answer.last.event, "refunded")
        working, spelt = self._working, self._spelling()
        if not workable:
            self.withheld = working.facts
        elif working.description.reads_answer:
            self.withheld = working.facts_given(ANSWER, _worked_out(answer))
        elif spelt:
            size = re.fullmatch(r"\[u8; *([0-9]+)\]", spelt)
            whole = b"" if size or spelt in ("Vec<u8>", "hex", "bytes") else 0
            width = int(size[1]) if size else 64 if whole == b"" else self._width()
            _, field, (_, name) = self._trees["value"]
            due = self._compare(answer, whole, width).expected
            self.withheld = working.facts_given(name, {field: due})


def _worked_out(answer: Answer) -> bytes | None:
    value = Evaluator().attempt(_formula(answer.formula), {"_calls": answer.calls})
    return value if isinstance(value, bytes) and len(value) in (32, 64) else None


def _is_between(first: Event, event: Event, last: Event) -> bool:
    return precedes(first, event) and (precedes(event, last) or event.signature == last.signature)
