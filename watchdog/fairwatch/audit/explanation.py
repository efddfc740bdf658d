"""One judged round, laid out for a reader: the same for a page, the API and the terminal."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from fairwatch.audit.casino import Casino, Judgement
from fairwatch.audit.game import Bound
from fairwatch.audit.model import Play, RecordedHash
from fairwatch.chain.events import Event


class NamedEvent(Struct, frozen=True):
    kind: str
    """The game's own word for it, such as `start`."""
    name: str
    """As the IDL has it."""
    fields: dict[str, Any]
    """Keys in base58, byte arrays in hex, and integers of 64 bits or more as strings."""
    event: Event


class Alternative(Struct, frozen=True):
    """What the round would have given had it started in `slot`, by our record of the hashes."""

    slot: int
    slot_hash: bytes
    play: Play
    actual: bool
    """The round did start in this slot."""
    passed_over: bool
    """The operator could have started here, and did not."""


def named_events(casino: Casino, events: Iterable[Bound]) -> list[NamedEvent]:
    """In chain order."""
    named = []
    for bound in sorted(events, key=lambda each: (each.event.slot, each.event.index or 0)):
        layout = casino.layouts.match(bound.event)
        fields = layout.to_json(bound.event.payload)
        named.append(NamedEvent(bound.kind, layout.name, fields, bound.event))
    return named


def alternatives(
    casino: Casino, judgement: Judgement, records: Iterable[RecordedHash], start_delay: int | None
) -> list[Alternative]:
    """Oldest first. Empty until the round's seed is revealed."""
    round_ = judgement.round
    if round_.start_slot is None:
        return []
    game = casino.games[round_.game]
    ready_at = round_.start_slot - (start_delay or 0)
    return [
        Alternative(
            record.slot,
            record.parent_hash,
            play,
            actual=record.slot == round_.start_slot,
            passed_over=ready_at < record.slot < round_.start_slot,
        )
        for record in sorted(records, key=lambda each: each.slot)
        if (play := game.what_if(judgement.events, record.parent_hash))
    ]
