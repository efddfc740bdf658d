"""Put a round's events in chain order, with one of each."""

from fairwatch.audit.game import Bound
from fairwatch.chain.events import (
    Event,
)


def distinct(events: list[Bound]) -> list[Bound]:
    """One of each event, in chain order. Of two versions, the better informed one counts."""
    if len(events) == 1:
        return events
    if len(events) == 2:
        first, second = events[0].event, events[1].event
        if first.slot < second.slot and first.signature != second.signature:
            return events
    chosen: dict[tuple[str, int], Bound] = {}
    for bound in events:
        identity = bound.event.signature, bound.event.position
        rival = chosen.get(identity)
        if rival is None or _preference(bound.event) < _preference(rival.event):
            chosen[identity] = bound
    return sorted(chosen.values(), key=_event_order)


def _preference(event: Event) -> tuple[bool, bool, int, bytes]:
    # A notification has no time, and may be of a simulation or of an earlier, abandoned attempt.
    return event.time is None, event.index is None, -event.slot, event.payload


def _event_order(bound: Bound) -> tuple[int, int, str, int]:
    event = bound.event
    return event.slot, -1 if event.index is None else event.index, event.signature, event.position
