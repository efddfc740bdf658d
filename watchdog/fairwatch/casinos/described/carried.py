"""Which of the moments around another can have been the latest before it, or the next after."""

from fairwatch.chain.events import Event
from fairwatch.chain.inputs import call_of
from fairwatch.model.game import Bound


def nearest(side: str, sources: list[Bound], first: Event, last: Event) -> list[Bound | None]:
    """Each that may be the `latest` or `next` at some time from `first` to `last`.

    None is among them if there may have been no such source.
    """

    def precedes(one: Event, other: Event) -> bool:
        return _precedes(one, other) if side == "latest" else _precedes(other, one)

    passed = [each.event for each in sources if precedes(each.event, first)]
    possible = (
        each
        for each in sources
        if not precedes(last, each.event) and not any(precedes(each.event, e) for e in passed)
    )
    return [*possible] if passed else [*possible, None]


def _precedes(one: Event, other: Event) -> bool:
    """False also where the order is unknown."""
    if one.signature == other.signature:
        return call_of(one) < call_of(other)
    if one.slot != other.slot or one.index is None or other.index is None:
        return one.slot < other.slot
    return one.index < other.index
