"""One audited casino: its layouts and rules, compiled, and the judging of a round."""

import json
import struct
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from operator import attrgetter
from typing import Any

from msgspec import Struct

from fairwatch.casinos import FIRST_RELEASED, installed_games
from fairwatch.chain.borsh import KEY, UndecodableError
from fairwatch.chain.events import FIRST_INPUT, FROM_CALLEE, BlindSpot, Event, Reading
from fairwatch.chain.idl import EventLayout
from fairwatch.chain.inputs import read_input
from fairwatch.chain.reader import IGNORED, UNLISTED, Reader
from fairwatch.engine.binding import Binding, Layouts, bind
from fairwatch.engine.programs import Programs
from fairwatch.engine.rules import Rules
from fairwatch.engine.verdicts import conclude, doubted_from, verdict_of
from fairwatch.errors import FairwatchError
from fairwatch.ledger.checks import check_payments
from fairwatch.ledger.payments import Payments, is_payment, note_payers
from fairwatch.model.findings import Finding
from fairwatch.model.game import Bound, Game
from fairwatch.model.lifecycle import distinct
from fairwatch.model.rounds import (
    NO_CONTEXT,
    UNPLACED,
    WRAPPED_SOL,
    Context,
    Round,
    RoundKey,
    complete_amounts,
)
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import say

_NO_CONTEXTS: Mapping[str, Context] = {}
# With `version`, a player, a counter and an amount, a deposit shares four.
_SHARED_FIELDS = 5
# These came after release 0.1.0, and leave its fingerprints alone while they are unset.
_LATER_RULES = ("text_events", "follow", "description", "payments")
_NO_SLOT = say("missing.saved_slot")
_UNCONFIRMED = say("missing.confirmed_layout")


class Judgement(Struct, gc=False):
    round: Round
    events: list[Bound]
    context: Context
    sheet: Sheet

    @property
    def own_events(self) -> list[Bound]:
        """Those that its game knows, without the records of balances."""
        return [each for each in self.events if not is_payment(each.event)]

    def findings(self) -> list[Finding]:
        return [check.to_finding(self.round) for check in self.sheet.failures]


class Casino:
    def __init__(self, program: str, layouts: Layouts, rules: Rules) -> None:
        self.program = program
        self.layouts = layouts
        self.rules = rules
        self._bindings: dict[int, Binding] = {}
        catalog = rules.games()
        self.programs = Programs(program, rules, catalog, layouts)
        self._ignored = self.programs.ignored[program]
        self.partly_bound: set[str] = set()
        """Games with a way to close a round that we cannot read, so none is called overdue."""
        for idl in layouts.idls.values():
            for game in catalog:
                bindings = bind(game, idl)
                if 0 < len(bindings) < len(game.events):
                    self.partly_bound.add(game.name)
                for name, binding in bindings.items():
                    self._bindings[id(idl.events[name])] = binding
        # With one IDL and Anchor's own discriminators, eight bytes say what an event is.
        self._shortcuts = {
            layout.discriminator: self._bindings[id(layout)]
            for layout in layouts.at(0).events.values()
            if id(layout) in self._bindings and not layout.discriminator.startswith(self._ignored)
        }
        lengths = {len(each.discriminator) for each in layouts.at(0).events.values()}
        if len(layouts.idls) > 1 or lengths != {8}:
            self._shortcuts = {}
        self.games = {binding.game.name: binding.game for binding in self._bindings.values()}
        # One with no event in the IDL would fit any program, so it must be asked for by name.
        unasked = installed_games().keys() - rules.only_games
        self.games |= {e.name: e for e in catalog if not e.events and e.name not in unasked}
        self.placing = {e.name for e in self.games.values() if type(e).place is not Game.place}
        """The games with inputs that name no round."""
        self.carrying = {name for name, game in self.games.items() if game.carried}
        self.gatherers = [game.gather for game in self.games.values() if game.gather]
        self._inputs = {
            f"{game.name}.{kind}": (game, kind, spec)
            for game in self.games.values()
            for kind, spec in game.inputs.items()
        }
        requests = {name: spec.request for name, (_, _, spec) in self._inputs.items()}
        self._requested = self.programs.requested(self.games.values(), program)
        self.payments = Payments(
            program,
            self.games,
            rules.payments,
            rules.ledger,
            self.bind,
            self._is_ignored,
            self.programs.further,
        )
        self._main_tokens = {name: self._main_token(game) for name, game in self.games.items()}
        self.reader = Reader(
            program,
            self.is_game_event,
            requests,
            events=bool(self._bindings or self._requested),
            text_events=rules.text_events,
            balances=True,
            may_hide_play=self.may_hide_play,
            gatherers=self.gatherers,
        )
        if len(rules.descriptions) > 1 or self.programs.further:
            self.reader = self.programs.reader(self.reader, self.games.values())
        by_slot = any(game.needs_slots for game in self.games.values())
        self.reader.needs_slots = by_slot or len(layouts.idls) > 1
        self.followed = next(iter(self.programs.followed))
        if not self.games:
            expected = ", ".join(game.event_name(game.opening) for game in catalog if game.events)
            raise FairwatchError(
                f"{layouts.at(0).source} has no event of a game that fairwatch audits "
                f"({expected}). Choose another --profile, or name its events in the configuration."
            )

    def _main_token(self, game: Game) -> str | None:
        ruled = self.payments.tokens(game.name)
        return game.main_token or (
            min(ruled) if len(ruled) == 1 and WRAPPED_SOL not in ruled else None
        )

    def _is_ignored(self, event: Event) -> bool:
        if event.position >= FIRST_INPUT:
            return read_input(event.payload).kind == IGNORED
        return event.payload.startswith(self._ignored)

    def fingerprint(self) -> str:
        """Changes whenever a stored verdict might."""
        idls = {slot: idl.document for slot, idl in self.layouts.idls.items()}
        # Installing a game that this casino lacks changes no verdict.
        unused = installed_games().keys() - {*FIRST_RELEASED, *self.games}
        unset = {name for name in _LATER_RULES if not getattr(self.rules, name)}
        terms = self.rules.model_dump(exclude={"signals", "ledger", *unused, *unset})
        return sha256(json.dumps([idls, terms]).encode()).hexdigest()

    def bind(self, event: Event) -> Bound | None:
        """Return None for an event that belongs to no round. Raise UndecodableError."""
        binding = self._shortcuts.get(event.payload[:8])
        if binding is None:
            if event.position >= FIRST_INPUT:
                return self._bind_input(event)
            if not event.payload.startswith(self._ignored + self._requested):
                binding = self._bindings.get(id(self.layouts.match(event)))
        return binding.read(event) if binding else None

    def bind_all(self, events: Iterable[Event]) -> list[Bound]:
        """Those that can be read, and belong to a game."""
        found: list[Bound] = []
        for event in events:
            with suppress(UndecodableError):
                found += filter(None, [self.bind(event)])
        return found

    def _bind_input(self, event: Event) -> Bound | None:
        if is_payment(event):
            return self.payments.bind(event)
        given = read_input(event.payload)
        if given.kind == UNLISTED:
            beginning = (given.event or b"")[:8].hex()
            raise UndecodableError(
                f"no description of {given.program} has an event that begins {beginning}"
            )
        if given.kind not in self._inputs:
            return None
        game, kind, spec = self._inputs[given.kind]
        try:
            data = spec.read(given)
            return (
                None if data is None else Bound(game.key_of(kind, data, event), kind, data, event)
            )
        except (ValueError, struct.error) as error:
            raise UndecodableError(f"it begins as {spec.name}, but {error}") from None

    def describe(self, event: Event) -> tuple[str, dict[str, Any]]:
        """An event's name and its fields for JSON. Raise UndecodableError."""
        if event.position < FIRST_INPUT:
            return self.layouts.describe(event)
        if (bound := self._bind_input(event)) is None:
            raise UndecodableError("no game reads this input")
        game = self.games[bound.key.game]
        return game.inputs[bound.kind].name, game.fields_of(bound.data)

    def decoded(self, event: Event) -> tuple[str, dict[str, Any]] | None:
        """As `describe`, but None for a record of balances, or an event of no round."""
        return self.describe(event) if not is_payment(event) and self.bind(event) else None

    def is_superfluous(self, event: Event) -> bool:
        """Whether one that `bind` placed in no round is read otherwise, or was passed over."""
        return event.position >= FIRST_INPUT or event.payload.startswith(self._requested)

    def unaudited(self, event: Event) -> EventLayout | None:
        """The layout of an event that `bind` placed in no round, unless it is ignored."""
        harmless = self.is_superfluous(event) or event.payload.startswith(self._ignored)
        return None if harmless else self.layouts.match(event)

    def may_hide_play(self, event: Event) -> bool:
        """Whether it fits no layout, or belongs to no game and looks as if it should."""
        try:
            layout = None if self.bind(event) else self.unaudited(event)
        except UndecodableError:
            return True
        return bool(layout and id(layout) not in self._bindings and self.looks_like_play(layout))

    def looks_like_play(self, layout: EventLayout) -> bool:
        """Deposits and the like do not."""
        name = layout.name.lower()
        audited = (each for idl in self.layouts.idls.values() for each in idl.events.values())
        return (
            any(game in name for game in self.games)
            or any(each.format == "32s" and each is not KEY for each in layout.fields.values())
            or any(
                len(layout.fields.keys() & each.fields.keys()) >= _SHARED_FIELDS
                for each in audited
                if id(each) in self._bindings
            )
        )

    def is_game_event(self, payload: bytes) -> bool:
        found = (idl.match(payload) for idl in self.layouts.idls.values())
        return payload.startswith(self._requested) or any(id(e) in self._bindings for e in found)

    def blind_spots(self, reading: Reading) -> list[BlindSpot]:
        spots = [reading.blind_spot] if reading.blind_spot else []
        for event in reading.from_callees:
            if self.is_game_event(event.payload):
                return [*spots, BlindSpot(event.signature, event.slot, FROM_CALLEE, "callee")]
        return spots

    def rebind(self, key: RoundKey, events: Iterable[Event]) -> list[Bound]:
        """Read stored events with today's IDL, leaving out any that no longer fit the key."""
        kept = []
        for event in events:
            try:
                bound = self.bind(event)
            except UndecodableError:
                continue
            if bound and bound.key.counter == UNPLACED and bound.key.game == key.game:
                bound.key = key
            if bound and bound.key == key:
                kept.append(bound)
        return kept

    def judge(
        self,
        key: RoundKey,
        events: list[Bound],
        contexts: Mapping[str, Context] = _NO_CONTEXTS,
        first_generation: int = 1,
        new_sheet: type[Sheet] = Sheet,
    ) -> list[Judgement]:
        """Judge every round under one key. The events' order and repetition do not matter."""
        judgements = []
        split = self.games[key.game].split
        rounds = _split_with_payments(split, events)
        for generation, own in enumerate(rounds, first_generation):
            round_id = key.round_id(generation)
            context = contexts.get(round_id, NO_CONTEXT)
            judgements.append(self.judge_round(round_id, own, context, new_sheet()))
        return judgements

    def judge_round(
        self, round_id: str, events: list[Bound], context: Context, sheet: Sheet
    ) -> Judgement:
        """Take one round's events, as `judge` has divided and ordered them."""
        key, round_ = events[0].key, new_round(round_id, events)
        game = self.games[key.game]
        own = events if events[-1].kind else [each for each in events if each.kind]
        if own is not events and not key.player:
            note_payers(events)
        game.judge(round_, own, context, sheet)
        if own is not events or sheet.keeps_passes:
            check_payments(self.payments, game, round_, events, context, sheet)
        complete_amounts(round_, self._main_tokens[key.game], sheet.token)
        if self.reader.slotless and any(e.event.signature in self.reader.slotless for e in events):
            sheet.withdraw("order_violation", _NO_SLOT)
        conclude(game, round_, events, context, sheet)
        if sheet.failures and (slot := doubted_from(events, context, sheet)) is not None:
            self._doubt(Judgement(round_, events, context, sheet), slot)
        return Judgement(round_, events, context, sheet)

    def _doubt(self, judged: Judgement, slot: int) -> None:
        """Events from this slot on may be misread. What earlier ones prove alone stays proof."""
        round_, sheet, proved = judged.round, judged.sheet, set()
        if round_.slot < slot:
            sound = [each for each in judged.events if each.event.slot < slot]
            earlier = self.judge_round(round_.id, sound, judged.context, Sheet())
            proved = {each.name for each in earlier.sheet.failures}
        if any(each.name not in proved for each in sheet.failures):
            round_.doubted = True
            sheet.doubt(_UNCONFIRMED, proved)
            round_.verdict = verdict_of(round_, sheet)


def new_round(round_id: str, events: list[Bound]) -> Round:
    key, first = events[0].key, events[0].event
    place = first.signature, first.slot, first.index, first.time
    return Round(key.game, round_id, key.player, key.counter, *place)


def _split_with_payments(
    split: Callable[[list[Bound]], list[list[Bound]]], events: list[Bound]
) -> list[list[Bound]]:
    """A game never sees the records of payments. Each goes at the end of its event's round."""
    if not (records := [each for each in events if not each.kind]):
        return split(distinct(events))
    by_event = {each.data.declaration.event: each for each in distinct(records)}
    own = [each for each in events if each.kind]
    # A record holds its event, so it does not matter which of the two arrives first.
    if missing := by_event.keys() - map(attrgetter("event"), own):
        own += (by_event[event].data.declaration for event in missing)
    return [
        [*own, *(by_event[each.event] for each in own if each.event in by_event)]
        for own in split(distinct(own))
    ]
