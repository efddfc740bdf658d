"""One round: what is drawn, and what the visitor's browser is given to check for itself."""

import json
from typing import Any, NamedTuple

import msgspec

from fairwatch.audit.casino import Casino
from fairwatch.audit.explanation import Alternative
from fairwatch.audit.findings import CRITICAL_CHECKS
from fairwatch.audit.model import Picks
from fairwatch.games.mines import TILES
from fairwatch.pipeline.inquiry.explain import NEIGHBOURING_SLOTS, Explanation
from fairwatch.store.session import Session
from fairwatch.store.signals import start_sample
from fairwatch.web.pages.language import Language

_STATUS_ORDER = ("failed", "not_run", "passed")
_EARLIER_SLOTS_SHOWN = 7


class Tile(NamedTuple):
    number: int
    kind: str
    disputed: bool
    """The seed and the casino disagree on whether it holds a mine."""


def round_facts(
    session: Session, explanation: Explanation, casino: Casino, t: Language
) -> dict[str, Any]:
    round_ = explanation.round
    checks = sorted(explanation.checks, key=lambda each: _STATUS_ORDER.index(each.status))
    derived = next(
        (getattr(each.expected, "mask", None) for each in checks if each.name == "board_mismatch"),
        None,
    )
    sample = start_sample(session, round_)
    picks = round_.play.picks if round_.play else None
    return {
        "explanation": explanation,
        "round": round_,
        "checks": [each.to_json() for each in checks],
        "tiles": board(picks, derived) if picks else None,
        "board": board,
        "delay": sample.delay if sample and sample.delay is not None else round_.start_delay,
        "roll": next((each.fields.get("roll") for each in explanation.events), None),
        "alternatives": _nearest(explanation.alternatives),
        "inputs": _browser_inputs(explanation, casino),
        "check_names": json.dumps({name: t.name("check", name) for name in CRITICAL_CHECKS}),
    }


def board(picks: Picks, derived: int | None = None) -> list[Tile]:
    disputed = 0 if derived is None else derived ^ picks.board

    def kind(tile: int) -> str:
        if tile == picks.bust_tile:
            return "bust"
        if picks.board >> tile & 1:
            return "bust" if picks.revealed >> tile & 1 else "mine"
        return "pick" if picks.revealed >> tile & 1 else "plain"

    return [Tile(tile, kind(tile), bool(disputed >> tile & 1)) for tile in range(TILES)]


def _browser_inputs(explanation: Explanation, casino: Casino) -> str | None:
    """The events' own fields and the terms, as JSON. No result of ours is among them."""
    if explanation.round.close_slot is None or not explanation.events:
        return None
    events = [
        {"kind": bound.kind, "slot": bound.event.slot, **msgspec.structs.asdict(bound.data)}
        for each in explanation.events
        if (bound := casino.bind(each.event))
    ]
    game = casino.games[explanation.round.game]
    inputs = {
        "game": game.name,
        "rules": game.rules.model_dump(exclude={"events"}),
        "note": explanation.context.note,
        "events": events,
    }
    return json.dumps(_exact(inputs), separators=(",", ":"))


def _exact(value: Any) -> Any:
    """Integers as text, since JavaScript rounds large ones, and bytes as hex."""
    if isinstance(value, dict):
        return {key: _exact(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_exact, value)]
    if isinstance(value, bool):
        return "1" if value else "0"
    if isinstance(value, int):
        return str(value)
    return value.hex() if isinstance(value, bytes) else value


def _nearest(alternatives: list[Alternative]) -> list[Alternative]:
    return alternatives[-(_EARLIER_SLOTS_SHOWN + 1 + NEIGHBOURING_SLOTS) :]
