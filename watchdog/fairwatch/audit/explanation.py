"""One judged round, laid out for a reader: the same for a page, the API and the terminal."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from fairwatch.audit.casino import Casino, Judgement
from fairwatch.audit.game import Bound
from fairwatch.audit.model import Money, Play, RecordedHash, Round
from fairwatch.audit.payments.check import is_payment
from fairwatch.chain.events import Event


class NamedEvent(Struct, frozen=True):
    kind: str
    """The game's own word for it, such as `start`."""
    name: str
    """As the IDL has it."""
    fields: dict[str, Any]
    """Keys in base58, byte arrays in hex, and integers of 64 bits or more as strings."""
    event: Event

    def to_json(self) -> dict[str, Any]:
        event = self.event
        return {
            "name": self.name,
            "kind": self.kind,
            "signature": event.signature,
            "slot": event.slot,
            "index": event.index,
            "position": event.position,
            "time": event.time,
            "payload": b64encode(event.payload).decode(),
            "data": self.fields,
        }


class Alternative(Struct, frozen=True):
    """What the round would have given had it started in `slot`, by our record of the hashes."""

    slot: int
    slot_hash: bytes
    play: Play
    actual: bool
    """The round did start in this slot."""
    passed_over: bool
    """The start was late, and one on time would have landed here or earlier."""

    def to_json(self) -> dict[str, Any]:
        return {
            "slot": self.slot,
            "slot_hash": self.slot_hash.hex(),
            "actual": self.actual,
            "passed_over": self.passed_over,
            "play": _play_to_json(self.play),
        }


def named_events(casino: Casino, events: Iterable[Bound]) -> list[NamedEvent]:
    """In chain order."""
    named = []
    own = (each for each in events if not is_payment(each.event))
    for bound in sorted(own, key=lambda each: (each.event.slot, each.event.index or 0)):
        named.append(NamedEvent(bound.kind, *casino.describe(bound.event), bound.event))
    return named


def alternatives(
    casino: Casino,
    judgement: Judgement,
    records: Iterable[RecordedHash],
    first_passed_slot: int | None,
) -> list[Alternative]:
    """Oldest first. Empty until the round's seed is revealed."""
    round_ = judgement.round
    if round_.start_slot is None:
        return []
    game = casino.games[round_.game]
    due_at = round_.start_slot if first_passed_slot is None else first_passed_slot
    return [
        Alternative(
            record.slot,
            record.parent_hash,
            play,
            actual=record.slot == round_.start_slot,
            passed_over=due_at <= record.slot < round_.start_slot,
        )
        for record in sorted(records, key=lambda each: each.slot)
        if (play := game.what_if(judgement.events, record.parent_hash))
    ]


def round_to_json(round_: Round) -> dict[str, Any]:
    return {
        "game": round_.game,
        "round": round_.id,
        "verdict": round_.verdict,
        "player": round_.player or None,
        "counter": str(round_.counter),
        "signature": round_.signature,
        "slot": round_.slot,
        "time": round_.time,
        "commitment": round_.commitment.hex() if round_.commitment else None,
        "start_slot": round_.start_slot,
        "slot_hash": round_.slot_hash.hex() if round_.slot_hash else None,
        "start_delay": round_.start_delay,
        "close_slot": round_.close_slot,
        "close_time": round_.close_time,
        "play": _play_to_json(round_.play or Play(), round_.money),
    }


def _play_to_json(play: Play, money: Money | None = None) -> dict[str, Any]:
    picks = play.picks
    return {
        "stake": _amount((money or play).stake),
        "payout": _amount((money or play).payout),
        "multiplier_bps": _amount(play.multiplier_bps),
        "draw": play.draw,
        "voided_by": play.voided_by,
        "mines": _tiles(picks.board) if picks else None,
        "revealed": _tiles(picks.revealed) if picks else None,
        "bust_tile": picks.bust_tile if picks else None,
        "refund": _amount(money.refund) if money else None,
        "token": money.token if money else None,
    }


def _tiles(mask: int) -> list[int]:
    return [tile for tile in range(mask.bit_length()) if mask >> tile & 1]


def _amount(value: float | None) -> str | None:
    return None if value is None else str(int(value))
