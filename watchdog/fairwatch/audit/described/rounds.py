"""Divide the moments under one key into rounds. A key can be used again once its round is over."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from fairwatch.audit.described.description import Description
from fairwatch.audit.game import Bound
from fairwatch.chain.inputs import call_of


def split(description: Description, events: list[Bound]) -> list[list[Bound]]:
    by_identity: defaultdict[tuple[bool, bytes], list[Bound]] = defaultdict(list)
    for each in events:
        by_identity[each.kind == description.shared, each.data.identity].append(each)
    rounds = []
    for (shared, _), own in by_identity.items():
        rounds += [own] if shared else _Lives(description).divide(own)
    return sorted(rounds, key=lambda own: own[0].event.slot)


class _Lives:
    def __init__(self, description: Description) -> None:
        self._description = description
        self._rounds: list[list[Bound]] = []
        self._kinds: set[str] = set()
        self._closed = False

    def divide(self, events: list[Bound]) -> list[list[Bound]]:
        for _, in_slot in groupby(events, key=lambda each: each.event.slot):
            self._take_slot([*in_slot])
        return self._rounds

    def _take_slot(self, events: list[Bound]) -> None:
        moments, opening = self._description.moments, self._description.opening
        several = len({each.event.signature for each in events}) > 1
        unordered = several and any(each.event.index is None for each in events)
        if not unordered:
            self._take(events)
            return
        openings = [each for each in events if each.kind == opening and not moments[opening].many]
        rest = [each for each in events if each.kind != opening or moments[opening].many]
        rest.sort(key=lambda each: [*moments].index(each.kind))
        closes = [each for each in rest if moments[each.kind].closes]
        under_way = bool(self._rounds) and not self._closed
        if openings and closes and (len(openings) + under_way > 2 or len(closes) > 1):
            # Nothing says which goes with which. As one round they accuse nobody.
            self._take(openings[:1] if not under_way else ())
            self._rounds[-1] += [*openings[not under_way :], *rest]
            self._closed = True
        else:
            self._take([*rest, *openings] if under_way and closes else [*openings, *rest])

    def _take(self, events: Iterable[Bound]) -> None:
        for each in events:
            if not self._rounds or self._begins_another(each):
                self._rounds.append([])
                self._kinds, self._closed = set(), False
            self._rounds[-1].append(each)
            self._kinds.add(each.kind)
            self._closed |= self._description.moments[each.kind].closes

    def _begins_another(self, event: Bound) -> bool:
        description = self._description
        moment = description.moments[event.kind]
        if event.kind == description.opening and not moment.many:
            if moment.closes and not description.reused:
                return False
            # One call's moments are ordered by their source, and not by time.
            return event.kind in self._kinds or any(
                call_of(each.event) != call_of(event.event) for each in self._rounds[-1]
            )
        follows_close = moment.role in ("reveal", "claim") or (moment.closes and moment.many)
        return description.reused and self._closed and not follows_close
