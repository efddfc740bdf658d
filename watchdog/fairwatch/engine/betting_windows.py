"""Slots that are full of transactions, none of which can belong to a round.

A list of signatures does not tell a stake from a draw. But a close says when its stakes were taken,
so whoever reads backwards can put those off, and drop them once the round before shows up.
"""

from collections.abc import Iterable

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.engine.casino import Casino
from fairwatch.model.game import Game

_MOST_KEPT = 256


class BettingWindows:
    def __init__(self, casino: Casino) -> None:
        self.expected = len(casino.programs.followed) == 1 and any(
            type(each).betting_window is not Game.betting_window for each in casino.games.values()
        )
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
