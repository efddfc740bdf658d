"""Slots that are full of transactions, none of which can belong to a round.

A list of signatures does not tell a stake from a draw. But a close says when its stakes were taken,
so whoever reads backwards can put those off, and drop them once the round before shows up.
"""

from collections.abc import Iterable

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.engine.casino import Casino

QUIET_SLOTS = 35
"""No stake lands this close before a close."""
_USUAL_WINDOW, _LONGEST_WINDOW = 150, 750
_MOST_KEPT = 256


class BettingWindows:
    def __init__(self, casino: Casino) -> None:
        self.herald = next(filter(None, (game.herald(None) for game in casino.games.values())), "")
        """An account that the newest close named, and that stakes do not."""
        self.expected = len(casino.programs.followed) == 1 and bool(self.herald)
        self.closed_slot, self.round_slots = 0, _USUAL_WINDOW + QUIET_SLOTS
        """That of the newest close, and how long after it the next is likely."""
        self._casino = casino
        self._claims: dict[int, tuple[range, int]] = {}
        """By round: its betting window, and the slot of its close."""

    def note(self, events: Iterable[Event]) -> None:
        for event in events if self.expected else ():
            try:
                bound = self._casino.bind(event)
            except UndecodableError:
                continue
            if (
                bound
                and (window := self._casino.games[bound.key.game].betting_window(bound)) is not None
            ):
                self._claims[bound.key.counter] = window, event.slot
                if event.slot > self.closed_slot:
                    self.closed_slot = event.slot
                    self.round_slots = min(len(window), _LONGEST_WINDOW) + QUIET_SLOTS
                    self.herald = self._casino.games[bound.key.game].herald(bound) or self.herald
                if len(self._claims) > _MOST_KEPT:
                    del self._claims[next(iter(self._claims))]

    def claimed(self) -> list[range]:
        """On the casino's word alone."""
        return [
            window
            for counter, (window, _) in self._claims.items()
            if counter - 1 not in self._claims
        ]

    def confirmed(self) -> list[range]:
        """Each lies between the closes of two consecutive rounds, so it hides no round."""
        return [
            range(max(window.start, earlier[1] + 1), window.stop)
            for counter, (window, _) in self._claims.items()
            if (earlier := self._claims.get(counter - 1))
        ]


def within(slot: int, windows: Iterable[range]) -> bool:
    return any(slot in each for each in windows)
