"""Judge a round of Crash.

No event carries the house edge, and it has changed before. So a crash point that fits another
edge may show our configuration to be wrong, not the casino.
"""

from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Annotated, NamedTuple

from msgspec import Struct
from pydantic import Field, field_validator

from fairwatch.games import crash
from fairwatch.model import values
from fairwatch.model.game import Bound, Carried, EventSpec, FieldSpec, Game, GameRules
from fairwatch.model.lifecycle import (
    NO_START,
    check_close_follows,
    check_commitment,
    check_single_close,
    split_rounds,
)
from fairwatch.model.rounds import Context, Play, Round, RoundKey, Row, from_row
from fairwatch.model.setting_types import EdgeSetting, Section, SlotSetting
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import Slot, say

# This many consecutive rounds under one unknown edge are a changed rule, not a fault.
EDGE_RUN_LENGTH = 5


class Edge(Section):
    from_slot: SlotSetting = 0
    bps: EdgeSetting


class CrashRules(GameRules):
    edges: list[Edge] = Field([Edge(bps=crash.DEFAULT_EDGE_BPS)], min_length=1)
    known_edges: list[EdgeSetting] = [*crash.KNOWN_EDGES_BPS]
    timeout_slots: SlotSetting = 9000

    @field_validator("edges")
    @classmethod
    def _in_slot_order(cls, edges: list[Edge]) -> list[Edge]:
        if len({edge.from_slot for edge in edges}) < len(edges):
            raise ValueError("give each edge a from_slot of its own")
        return sorted(edges, key=lambda edge: edge.from_slot)

    def edge_at(self, slot: int) -> int:
        for edge in reversed(self.edges):
            if edge.from_slot <= slot:
                return edge.bps
        return crash.DEFAULT_EDGE_BPS


class Prepare(Struct, gc=False):
    round_id: int
    commitment: Annotated[bytes, FieldSpec("commit_hash", "bytes32")]


class Start(Struct, gc=False):
    round_id: int
    slot_hash: Annotated[bytes, FieldSpec("blockhash", "bytes32")]


class Finalize(Struct, gc=False):
    round_id: int
    seed: Annotated[bytes, FieldSpec("local_e", "bytes32")]
    point_bps: Annotated[int, FieldSpec("crash_point_bps", "integer")]
    slot_hash: Annotated[bytes, FieldSpec("blockhash", "bytes32")]


class Link(NamedTuple):
    """The edges that give the crash point. Empty if only the configured one does, or none."""

    lowest: int
    highest: int
    deviates: bool
    """The configured edge is not among them."""

    def fits(self, edge: int) -> bool:
        return self.lowest <= edge <= self.highest


class Note(NamedTuple):
    edge: int
    """The other edge, which explains the crash point."""
    first: bool
    """The round begins that edge's run."""


class Crash(Game):
    name = "crash"
    reads_balances, has_pot = False, True
    events = {
        "prepare": EventSpec.of("CrashRoundPrepared", Prepare),
        "start": EventSpec.of("CrashGameStarted", Start),
        "finalize": EventSpec.of("CrashRoundFinalized", Finalize),
    }
    # Far enough to see a whole run beyond a round or two that we missed.
    reach = 2 * EDGE_RUN_LENGTH
    rules_type = CrashRules
    rules: CrashRules

    def identify(self, data: Prepare | Start | Finalize) -> RoundKey:
        return RoundKey(self.name, "", data.round_id)

    @property
    def needs_slots(self) -> bool:  # type: ignore[override]
        return any(edge.from_slot for edge in self.rules.edges)

    def split(self, events: list[Bound]) -> list[list[Bound]]:
        return split_rounds(events, ("prepare", "start"))

    def judge(self, round_: Round, events: list[Bound], context: Context, sheet: Sheet) -> None:
        prepare = events[0] if events[0].kind == "prepare" else None
        starts = [bound for bound in events if bound.kind == "start"]
        closes = [bound for bound in events if bound.kind == "finalize"]
        round_.deadline = round_.slot + min(self.rules.timeout_slots, 2**61)
        if prepare:
            round_.commitment = prepare.data.commitment
        if starts:
            round_.start_slot, round_.slot_hash = starts[0].event.slot, starts[0].data.slot_hash
            if prepare:
                round_.start_delay = starts[0].event.slot - prepare.event.slot
        if closes:
            close = closes[0]
            round_.close_slot, round_.close_time = close.event.slot, close.event.time
            check_commitment(sheet, prepare, close)
            _check_entropy(starts, close, sheet)
            self._check_point(round_, close, context, sheet)
            check_single_close(sheet, closes)
        _check_order(prepare, starts[0] if starts else None, closes[0] if closes else None, sheet)

    def what_if(self, events: list[Bound], slot_hash: bytes) -> Play | None:
        close = next((bound for bound in events if bound.kind == "finalize"), None)
        if close is None:
            return None
        draw = crash.draw(slot_hash, close.data.seed)
        point = crash.point_bps(draw, self.rules.edge_at(close.event.slot))
        return Play(multiplier_bps=float(point), draw=draw / crash.DRAW_RANGE)

    def pot_multiplier(self, bound: Bound) -> float | None:
        return bound.data.point_bps / 10_000 if bound.kind == "finalize" else None

    def unseen(self, carried: Carried) -> list[values.Phrase]:
        return [say("crash.unseen.bets")]

    def multiplier_at(self, draw: float, slot: int) -> int:
        return crash.point_bps(int(draw * crash.DRAW_RANGE), self.rules.edge_at(slot))

    def note(
        self, round_: Round, before: Sequence[Round], after: Sequence[Round], confirmed: bool
    ) -> Row | None:
        if not (own := _link(round_)) or not own.deviates:
            return None
        known = [*filter(own.fits, self.rules.known_edges)]
        # Only a point above 1.00x pins an edge. Forced instant crashes never excuse each other.
        links = filter(None, map(_link, (round_, *before, *after)))
        pinned = sorted({e.lowest for e in links if e.lowest == e.highest and own.fits(e.lowest)})
        for edge in dict.fromkeys([*pinned, *known]):
            earlier = _fitting(before, edge)
            run = [*reversed(earlier), round_, *_fitting(after, edge)]
            if edge in known or _longest_streak(run) >= EDGE_RUN_LENGTH:
                return [*Note(edge, first=not any(map(_deviates, earlier)))]
        return None

    def could_be_explained(self, check: str, round_: Round, after: Sequence[Round]) -> bool:
        if check != "crash_point_mismatch" or not _deviates(round_):
            return False
        closed = [other for other in after if other.close_slot is not None]
        links = [_link(other) or Link(1, 0, deviates=False) for other in (round_, *closed)]
        one_edge_fits = max(link.lowest for link in links) <= min(link.highest for link in links)
        return one_edge_fits and len(links) < EDGE_RUN_LENGTH

    def _check_point(self, round_: Round, close: Bound, context: Context, sheet: Sheet) -> None:
        declared = close.data.point_bps
        draw = crash.draw(close.data.slot_hash, close.data.seed)
        fitting = crash.fitting_edges(draw, declared)
        edge = self.rules.edge_at(close.event.slot)
        # A round that straddles a configured change may follow either edge.
        if edge not in fitting and self.rules.edge_at(round_.slot) in fitting:
            edge = self.rules.edge_at(round_.slot)
        round_.play = Play(
            fair_return=1 - edge / 10_000,
            multiplier_bps=float(declared),
            draw=draw / crash.DRAW_RANGE,
        )
        round_.link = []
        if fitting and (edge not in fitting or len(fitting) > 1):
            round_.link = [*Link(fitting[0], fitting[-1], deviates=edge not in fitting)]
        known = next((edge for edge in self.rules.known_edges if edge in fitting), None)
        note = from_row(Note, context.note)
        other, first = note if note and note.edge in fitting else (known, False)
        if edge in fitting or other is None:
            expected = crash.point_bps(draw, edge)
            sheet.compare("crash_point_mismatch", close.event, expected, declared)
            return
        ours, theirs = values.Edge(edge), values.Edge(other)
        sheet.lack("crash_point_mismatch", say("crash.checks.other_edge", other=theirs, edge=ours))
        if first:
            edges = say("crash.checks.edge", edge=ours), say("crash.checks.edge", edge=theirs)
            detail = say("crash.checks.edge_changed", other=theirs)
            sheet.require("rule_unconfirmed", close.event, False, *edges, detail)


def _link(round_: Round) -> Link | None:
    return from_row(Link, round_.link)


def _deviates(round_: Round) -> bool:
    return (link := _link(round_)) is not None and link.deviates


def _fitting(neighbours: Sequence[Round], edge: int) -> list[Round]:
    """The nearest neighbours that fit the edge. A round with no close seen interrupts nothing."""
    closed = (round_ for round_ in neighbours if round_.close_slot is not None)
    return [*takewhile(lambda round_: (link := _link(round_)) and link.fits(edge), closed)]


def _longest_streak(rounds: list[Round]) -> int:
    streaks = groupby(enumerate(rounds), key=lambda pair: pair[1].counter - pair[0])
    return max(sum(1 for _ in streak) for _, streak in streaks)


def _check_entropy(starts: list[Bound], close: Bound, sheet: Sheet) -> None:
    if not starts:
        sheet.lack("entropy_mismatch", NO_START)
        return
    # A second start with another hash is a second draw, whichever was then used.
    used = close.data.slot_hash
    captured = next((each.data.slot_hash for each in starts if each.data.slot_hash != used), used)
    sheet.compare("entropy_mismatch", close.event, captured, used)


def _check_order(
    prepare: Bound | None, start: Bound | None, close: Bound | None, sheet: Sheet
) -> None:
    opening = start or prepare
    if close and opening and close.event.slot < opening.event.slot:
        check_close_follows(sheet, opening, close)
    elif prepare and start:
        committed, started = prepare.event.slot, start.event.slot
        if committed >= started or sheet.keeps_passes:
            expected = say("crash.checks.commitment_before", slot=Slot(started))
            observed = say("order.slot", slot=Slot(committed))
            sheet.require("order_violation", start.event, committed < started, expected, observed)
