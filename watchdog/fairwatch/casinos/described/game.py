"""The `Game` that a description makes."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from fairwatch.casinos.described.asides import PROGRAMS, Gatherer
from fairwatch.casinos.described.carried import nearest
from fairwatch.casinos.described.description import Description
from fairwatch.casinos.described.draws import Draw, supply_answer
from fairwatch.casinos.described.evaluator import Evaluator, literal
from fairwatch.casinos.described.moments import counter_of, shown
from fairwatch.casinos.described.orders import ordered_rules, ties, weigh_orders
from fairwatch.casinos.described.parser import MistakeError
from fairwatch.casinos.described.schema import RELATIONS, RESULT_CHECKS
from fairwatch.casinos.described.seats import note_seats
from fairwatch.casinos.described.tracing import Tracing
from fairwatch.casinos.described.verdicts import Verdicts, Working, brief, gravest
from fairwatch.chain.events import Event
from fairwatch.chain.inputs import call_of, read_input
from fairwatch.chain.keys import address_of
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.errors import FairwatchError
from fairwatch.model.game import Bound, Carried, Game, GameRules, Paint, Term
from fairwatch.model.rounds import (
    ASSUMED_TIMEOUT_SLOTS,
    BLOCK,
    FRESH_SEED,
    NO_CONTEXT,
    SINGLE_CLOSE,
    Context,
    Money,
    Play,
    Round,
    RoundKey,
    Watch,
    from_row,
)
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import English, Name, Number, Phrase, say

SCRIPTS = "_described"
"""The folder of the site's scripts that all described games share."""
_MAX_CHARACTERS = 2**19
_STEPS_FOR_AN_ANSWER = 1000


class _Lives:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._rounds: list[list[Bound]] = []
        self._kinds: set[str] = set()
        self._closed = False

    def divide(self, events: list[Bound]) -> list[list[Bound]]:
        for _, in_slot in groupby(events, key=lambda bound: bound.event.slot):
            self._take_slot([*in_slot])
        return self._rounds

    def _take_slot(self, events: list[Bound]) -> None:
        moments, opening = self._description.moments, self._description.opening
        several = events[1:] and len({bound.event.signature for bound in events}) > 1
        unordered = several and any(bound.event.index is None for bound in events)
        if not unordered:
            self._take(events)
            return
        openings = [each for each in events if each.kind == opening and not moments[opening].many]
        rest = [bound for bound in events if bound.kind != opening or moments[opening].many]
        rest.sort(key=lambda bound: [*moments].index(bound.kind))
        closes = [bound for bound in rest if moments[bound.kind].closes]
        under_way = bool(self._rounds) and not self._closed
        if openings and closes and (len(openings) + under_way > 2 or len(closes) > 1):
            # Nothing says which goes with which. As one round they accuse nobody.
            self._take(openings[:1] if not under_way else ())
            self._rounds[-1] += [*openings[not under_way :], *rest]
            self._closed = True
        else:
            self._take([*rest, *openings] if under_way and closes else [*openings, *rest])

    def _take(self, events: Iterable[Bound]) -> None:
        for bound in events:
            if not self._rounds or self._begins_another(bound):
                self._rounds.append([])
                self._kinds, self._closed = set(), False
            self._rounds[-1].append(bound)
            self._kinds.add(bound.kind)
            self._closed |= self._description.moments[bound.kind].closes

    def _begins_another(self, event: Bound) -> bool:
        description = self._description
        moment = description.moments[event.kind]
        if event.kind == description.opening and not moment.many:
            if moment.closes and not description.reused:
                return False
            # One call's moments are ordered by their source, and not by time.
            return event.kind in self._kinds or any(
                call_of(bound.event) != call_of(event.event) for bound in self._rounds[-1]
            )
        follows_close = moment.role in ("reveal", "claim") or (moment.closes and moment.many)
        return description.reused and self._closed and not follows_close


class Reveal(NamedTuple):
    """The link of a shared reveal, and its borrowers' note: its event, with the payload as text."""

    signature: str
    slot: int
    block_index: int | None
    position: int
    time: int | None
    payload: str

    @classmethod
    def of(cls, event: Event) -> "Reveal":
        text = event.payload.decode(errors="replace")
        return cls(event.signature, event.slot, event.index, event.position, event.time, text)

    def event(self) -> Event:
        return Event(*self[:-1], self.payload.encode())


class Described(Game):
    """A shared reveal is a round of its own."""

    rules_need_confirming = True

    def __init__(self, description: Description) -> None:
        super().__init__(GameRules())
        self.description = description
        document, moments = description.document, description.moments
        self.name = document.name
        self.tracing = Tracing(description)
        description.rules = [e for e in description.rules if e.name not in self.tracing.vacuous]
        self._ordered = ordered_rules(description)
        self.gather: Gatherer = Gatherer(description, callbacks=bool(self.tracing.called_back))
        self.inputs = {
            name: moment.input(required=name == description.opening or moment.role == "settle")
            for name, moment in moments.items()
        }
        self.terms = [Term(name, Number) for name in description.terms]
        token = description.facts.get("token")
        constant = _mint(token and Evaluator().attempt(token, {}))
        self.main_token = address_of(constant) if constant else None
        self.ignored_events = document.ignored_events
        self.shares_commitments = description.shared is not None
        self.claims = [name for name, moment in moments.items() if moment.role == "claim"]
        self.oracles = [program for each in PROGRAMS.values() for program in each]
        repeated = {name for name, moment in moments.items() if moment.many}
        paired_by_order = description.reused and not description.alone
        self.carried = tuple(name for name, moment in moments.items() if moment.carried)
        self.carried_into = tuple(name for name, moment in moments.items() if moment.source)
        paired_by_order |= bool(self.carried_into)
        repeated.update(description.settings)
        self.need_whole_rounds = frozenset(
            [SINGLE_CLOSE]
            + [e.name for e in description.rules if paired_by_order or repeated & {*e.rests_on}]
        )

    @property
    def scripts(self) -> str:
        return SCRIPTS

    @property
    def has_voids(self) -> bool:
        return any(e.closes and e.role != "settle" for e in self.description.moments.values())

    def is_essential(self, kind: str) -> bool:
        return True

    def key_of(self, kind: str, data: Any, event: Event) -> RoundKey:
        moment = self.description.moments[kind]
        return RoundKey(self.name, *moment.locate(data, event, alone=self.description.alone))

    def possible_keys(self, bound: Bound, sources: list[Bound]) -> set[RoundKey | None]:
        moment, event = self.description.moments[bound.kind], bound.event
        side, kind = moment.source or ("", "")
        keys: set[RoundKey | None] = set()
        for each in nearest(side, [e for e in sources if e.kind == kind], event, event):
            try:
                found = moment.locate(bound.data, event, source=each) if each else None
                keys.add(found and RoundKey(self.name, *found))
            except ValueError:
                return {bound.key, None}
        return keys

    def fields_of(self, data: Any) -> dict[str, Any]:
        return {**shown(data.fields, 16)}

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        by_identity: defaultdict[tuple[bool, bytes], list[Bound]] = defaultdict(list)
        usual = min(filter(None, (bound.data.identity for bound in events)), default=b"")
        for bound in events:
            identity = bound.data.identity or usual
            by_identity[bound.kind == self.description.shared, identity].append(bound)
        rounds = []
        for (shared, _), own in by_identity.items():
            rounds += [own] if shared else _Lives(self.description).divide(own)
        return sorted(rounds, key=lambda own: own[0].event.slot)

    def working(self, events: list[Bound], context: Context) -> Working:
        shared, borrowed = self.description.shared, []
        if shared and (reveal := from_row(Reveal, context.note)):
            borrowed += self._borrow(shared, [reveal.event()], events[0].key)
        for kind in self.description.settings:
            sources = self._borrow(kind, context.carried, events[0].key)
            close = next((e for e in events if self.description.moments[e.kind].closes), events[0])
            # The program may read a setting at any time in the round, so it must not change.
            latest = nearest("latest", sources, events[0].event, close.event)
            if latest[0] and all(e and e.data.fields == latest[0].data.fields for e in latest):
                borrowed.append(latest[0])
        ill_founded = self.need_whole_rounds if context.partly_seen else ()

        def rework(own: list[Bound]) -> Working:
            made = Working(self.description, own, context.recorded, borrowed, ill_founded)
            supply_answer(made, self.tracing, self.gather, context)
            return made

        working = rework(events)
        if self._ordered and working.closes:
            weigh_orders(working, self._ordered, rework)
        return working

    def _borrow(self, kind: str, events: Iterable[Event], key: RoundKey) -> list[Bound]:
        found = []
        for event in events:
            # The context may have been taken under another description.
            with suppress(ValueError):
                given, moment = read_input(event.payload), self.description.moments[kind]
                if given.kind == f"{self.name}.{kind}" and (seen := moment.read(given)):
                    found.append(Bound(key, kind, seen, event))
        return found

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        round_.unnumbered = True
        if events[0].kind == self.description.shared:
            _note_reveal(round_, events[0], self.working(events[:1], NO_CONTEXT), sheet)
            return
        working = self.working(events, context)
        facts = working.facts
        round_.start_slot = working.start_slot
        if isinstance(commitment := working.lookups.get("commitment"), bytes) and commitment:
            round_.commitment = _fitted(commitment)
            if self.shares_commitments:
                round_.source = RoundKey(self.name, "", counter_of(commitment)).round_id()
        terms = working.worked(self.description.terms, working.scope)
        round_.terms = tuple(_within(term, 2**64) for term in terms.values()) or None
        round_.deadline = _within(facts.get("deadline"), MAX_SLOT)
        if round_.deadline is None and working.opened and "deadline" not in facts:
            round_.deadline, round_.deadline_assumed = round_.slot + ASSUMED_TIMEOUT_SLOTS, True
        round_.play, round_.money = Play(), Money(_amount(facts.get("stake")))
        sheet.token = _mint(facts.get("token"))
        if not working.closes:
            Verdicts(round_, working, context, sheet, None).record()
        else:
            self._close(round_, round_.play, round_.money, working)
            self._judge_closed(round_, round_.play, working, context, sheet)
        if not round_.player:
            note_seats(round_, round_.money, working, sheet)

    def _judge_closed(
        self, round_: Round, play: Play, working: Working, context: Context, sheet: Sheet
    ) -> None:
        draw = Draw(working, self.tracing, self.gather, context)
        context = replace(context, confirmed=draw.confirmed)
        verdicts = Verdicts(round_, working, context, sheet, draw.excuse)
        verdicts.record()
        if draw.oracle.withheld:
            self._weigh_withheld(round_, play, draw.oracle.withheld)
        draw.record(round_, sheet, verdicts.statuses)
        # The order also decides which round a moment is part of.
        tied = ties(working.own) if round_.broken or working.obstacle else ()
        slots = sorted(working.telling_slots.union(tie[0][0].event.slot for tie in tied))
        round_.watches += tuple(Watch(f"{BLOCK} {slot}", slot, slot, BLOCK) for slot in slots)

    def _weigh_withheld(self, round_: Round, play: Play, facts: dict[str, Any]) -> None:
        """An outage withholds the draws that favour the player half of the time."""
        self._weigh(round_, lost := Play(), Money(), facts)
        if lost.draw is not None and not lost.undirected:
            play.long_shot, play.withheld = (0.5, lost.draw >= 0.5), True

    def accuses_of_reuse(self, context: Context) -> bool:
        return FRESH_SEED in context.confirmed

    def _close(self, round_: Round, play: Play, money: Money, working: Working) -> None:
        close, facts = working.closes[0], working.facts
        round_.close_slot, round_.close_time = close.event.slot, close.event.time
        if not working.voided:
            money.payout = _amount(facts.get("payout"))
            self._weigh(round_, play, money, facts)
            return
        money.refund = _amount(facts.get("refund"))
        if self.description.moments[close.kind].role == "forfeit":
            play.voided_by = "timeout"
        elif round_.deadline is None or round_.deadline_assumed:
            play.voided_by = "unknown"
        else:
            play.voided_by = "timeout" if close.event.slot > round_.deadline else "operator"

    def _weigh(self, round_: Round, play: Play, money: Money, facts: dict[str, Any]) -> None:
        if money.payout and money.stake:
            # To the nearest, since the payout has been rounded down once already.
            play.multiplier_bps = float(min(round(money.payout * 10_000 / money.stake), 2**64))
        if returned := _within(facts.get("return_bps"), 2**32):
            play.fair_return = returned / 10_000
        outcomes = _within(facts.get("outcomes"), 2**1024)
        house = self.description.document.odds.house
        if outcomes and (draw := _within(facts.get("draw"), outcomes)) is not None:
            # An unrelated hash spreads the draw within its own step, so that it is uniform.
            spare = sha256(f"{round_.key.round_id()} {round_.slot} {round_.close_slot}".encode())
            step = outcomes - 1 - draw if house == "high" else draw
            fine = (step << 16) + int.from_bytes(spare.digest()[:2])
            play.draw, play.undirected = fine * 2**32 // outcomes / 2**48, house == "either"

    def fact(self, name: str, events: list[Bound], context: Context) -> object:
        return self.working(events, context).facts[name] if name in self.description.facts else None

    def result(self, events: list[Bound]) -> str | None:
        """As declared, for the round's page."""
        value = self.working(events, NO_CONTEXT).facts.get("result")
        return None if value is None or isinstance(value, Exception) else brief(value)

    def for_browser(self, events: list[Bound], context: Context) -> Any:
        if events[0].kind == self.description.shared:
            return None
        working = self.working(events, context)
        statuses = {e.name: gravest(working.trials(e)).status for e in self.description.rules}
        draw = Draw(working, self.tracing, self.gather, context) if working.closes else None
        answers, doubt = draw.for_browser(statuses) if draw else ([], None)
        undecided = (e.check for e in self.description.rules if e.name in working.undecided)
        repeated = {rule.each for rule in self.description.rules if rule.each}
        return {
            "values": self.description.values,
            "rules": msgspec.to_builtins(self.description.rules) + answers,
            "inputs": literal(working.inputs),
            "items": {name: literal(working.records(name)) for name in repeated},
            "excused": working.excused,
            "favours": working.favours,
            "steps": working.steps + _STEPS_FOR_AN_ANSWER * len(answers),
            "confirmed": draw.confirmed if draw else (),
            "doubt": working.obstacle or doubt or next(undecided, None),
            "results": () if working.voided else RESULT_CHECKS,
        }

    def published_terms(self) -> dict[str, Any]:
        document = self.description.document
        terms = {name: " ".join(source.split()) for name, source in document.values.items()}
        for name, rule in document.rules.items():
            for key in ("check", "each", "when", "declared", *RELATIONS, "tolerance"):
                if source := getattr(rule, key):
                    terms[f"{name}.{key}"] = " ".join(source.split())
            terms |= {f"{name}.values.{n}": " ".join(e.split()) for n, e in rule.values.items()}
        if document.draw:
            terms |= {f"draw.{key}": source for key, source in document.draw if source}
        return terms

    def text_picture(self, play: Play, paint: Paint) -> Iterator[str]:
        if play.draw is not None and not play.undirected:
            yield f"a draw that beats {play.draw:.0%} of those possible"

    def unseen(self, carried: Carried) -> Iterator[Phrase]:
        game = Name(self.name, "game")
        yield say("described.unseen.wrong", game=game)
        if "draw" not in self.description.facts:
            yield say("described.unseen.no_odds", game=game)
        if self.tracing.claim in PROGRAMS:
            yield say("described.unseen.oracle", game=game)
        for line in self.description.document.unseen:
            yield say("described.unseen.own", text=English(line))


def described(tables: Any) -> Described:
    """For tables with no file behind them, such as an evidence file's."""
    try:
        if len(json.dumps(tables)) > _MAX_CHARACTERS:
            raise MistakeError("It is too long.")
        return Described(Description(tables))
    except MistakeError as mistake:
        keys = ".".join(map(str, mistake.path))
        raise FairwatchError(f"The game's description is not valid: {keys}: {mistake}") from None


def _note_reveal(round_: Round, reveal: Bound, working: Working, sheet: Sheet) -> None:
    event = reveal.event
    round_.link = [*Reveal.of(event)]
    round_.close_slot, round_.close_time = event.slot, event.time
    round_.commitment = _fitted(reveal.data.identity)
    # A failure is reported on the rounds that use the seed.
    own = (rule for rule in working.description.rules if rule.check == "commitment_mismatch")
    if held := next((e for rule in own for e in working.trials(rule) if e.status == "held"), None):
        hashes = brief(held.expected), brief(held.declared)
        sheet.require("commitment_mismatch", event, True, *hashes, say("described.shared"))
    else:
        sheet.lack("commitment_mismatch", say("described.shared"))


def _fitted(commitment: bytes) -> bytes:
    return bytes(commitment) if len(commitment) == 32 else sha256(commitment).digest()


def _within(value: object, bound: int) -> int | None:
    return value if isinstance(value, int) and 0 <= value < bound else None


def _amount(value: object) -> int | None:
    return _within(value, 2**64)


def _mint(value: object) -> bytes | None:
    return bytes(value) if isinstance(value, bytes) and len(value) == 32 else None
