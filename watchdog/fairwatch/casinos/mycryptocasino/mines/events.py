"""The events and terms of Mines, and the cheats that a layout without some field leaves unseen."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Struct
from pydantic import Field

from fairwatch.games import mines
from fairwatch.model.game import Carried, EventSpec, FieldSpec, GameRules
from fairwatch.model.rounds import ASSUMED_TIMEOUT_SLOTS
from fairwatch.model.setting_types import EdgeSetting, SlotSetting
from fairwatch.model.values import Amount, Count, Edge, Phrase, say


class MinesRules(GameRules):
    """The terms that we accept. Each also stands in where the start event does not carry it."""

    edge_bps: EdgeSetting = 150
    max_payout: Annotated[int, Field(ge=0, lt=2**64)] | None = None
    timeout_slots: SlotSetting | None = None


_SlotHash = Annotated[bytes, FieldSpec("slothash", "bytes32", aliases=("slot_hash",))]


_Stake = Annotated[int | None, FieldSpec("amount", "integer", "optional")]


class Start(Struct, gc=False):
    user: bytes
    nonce: int
    commitment: Annotated[bytes, FieldSpec("commit_hash", "bytes32")]
    slot_hash: _SlotHash
    mines: Annotated[int | None, FieldSpec("mines_count", "integer", "optional")]
    stake: _Stake
    edge_bps: int | None
    max_payout: int | None
    timeout_slots: int | None


class Settle(Struct, gc=False):
    user: bytes
    nonce: int
    seed: Annotated[bytes, FieldSpec("server_seed", "bytes32")]
    slot_hash: _SlotHash
    mines: Annotated[int | None, FieldSpec("mines_count", "integer", "documented")]
    board: Annotated[int, FieldSpec("mines_mask", "integer")]
    revealed: Annotated[int | None, FieldSpec("revealed_mask", "integer", "documented")]
    bust_tile: Annotated[int | None, FieldSpec("bust_tile", "tile", "documented")]
    multiplier_bps: Annotated[int | None, FieldSpec("multiplier_bps", "integer", "documented")]
    is_win: Annotated[int | None, FieldSpec("is_win", "flag", "documented")]
    payout: int | None
    stake: _Stake

    @property
    def bust(self) -> int | None:
        tile = self.bust_tile
        return tile if tile is not None and tile < mines.TILES else None

    @property
    def won(self) -> bool | None:
        if self.is_win is not None:
            return bool(self.is_win)
        return None if self.bust_tile is None else self.bust is None


class Cancel(Struct, gc=False):
    user: bytes
    nonce: int
    refund: int | None


EVENTS = {
    "start": EventSpec.of("MinesGameStarted", Start),
    "settle": EventSpec.of("MinesGameSettled", Settle),
    "cancel": EventSpec.of("MinesGameCancelled", Cancel, required=False),
}


def unseen_in_mines(rules: MinesRules, carried: Carried) -> Iterator[Phrase]:
    start, settle = carried["start"], carried["settle"]
    yield say("mines.unseen.picks")
    if not {"revealed_mask", "bust_tile"} <= settle:
        yield say("mines.unseen.no_picks")
    if not {"revealed_mask", "multiplier_bps"} <= settle:
        yield say("mines.unseen.no_multiplier")
    elif "edge_bps" not in start:
        yield say("mines.unseen.edge", edge=Edge(rules.edge_bps))
    if not {"mines_count", "amount"} <= start or "mines_count" not in settle:
        yield say("mines.unseen.terms")
    yield from _payouts(rules, start, settle)
    yield from _voids(rules, carried)


def _payouts(rules: MinesRules, start: frozenset[str], settle: frozenset[str]) -> Iterator[Phrase]:
    if not ("payout" in settle and "amount" in start | settle and {"is_win", "bust_tile"} & settle):
        yield say("mines.unseen.no_payout")
    elif "max_payout" not in start:
        if rules.max_payout is None:
            yield say("mines.unseen.no_cap")
        else:
            yield say("mines.unseen.cap", cap=Amount(rules.max_payout))


def _voids(rules: MinesRules, carried: Carried) -> Iterator[Phrase]:
    if "cancel" not in carried:
        yield say("mines.unseen.no_cancel")
    elif "refund" not in carried["cancel"] or "amount" not in carried["start"]:
        yield say("mines.unseen.no_refund")
    if "timeout_slots" not in carried["start"]:
        if rules.timeout_slots is None:
            yield say("mines.unseen.assumed_timeout", slots=Count(ASSUMED_TIMEOUT_SLOTS))
        else:
            yield say("mines.unseen.timeout", slots=Count(rules.timeout_slots))
