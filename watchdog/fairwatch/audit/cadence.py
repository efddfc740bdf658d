"""The usual start delay, learnt from earlier rounds alone."""

from typing import TypeVar

from msgspec import Struct

Number = TypeVar("Number", int, float)

WINDOW = 32
MIN_HISTORY = 8
# Congestion holds an honest start back by a few slots.
MIN_OUTLIER_SLOTS = 4
OUTLIER_SPREADS = 6
# This many outliers in a row, all alike, are a new cadence.
NEW_CADENCE_RUN = 4
# Block times are too coarse to show a smaller change in the length of a slot.
_SHORTER_SLOTS = 0.85


class Cadence(Struct):
    delays: list[int] = []
    slot_seconds: list[float] = []
    run: int = 0
    """How many of the latest delays are outliers that resemble each other."""

    def lateness(self, delay: int) -> int:
        """Slots beyond the lower quartile, which stays put even if most starts are held back."""
        if len(self.delays) < NEW_CADENCE_RUN:
            return 0
        return max(0, delay - sorted(self.delays)[len(self.delays) // 4])

    def learn(self, delay: int, slot_seconds: float | None = None) -> bool:
        """Return whether it is an anomaly: far later than usual, and not for shorter slots."""
        anomaly = False
        if not self._is_outlier(delay):
            self.run = 0
        elif self.run and abs(delay - self.delays[-1]) <= MIN_OUTLIER_SLOTS:
            self.run += 1
        else:
            self.run = 1
            anomaly = self._is_outlier(delay * self._shrinkage(slot_seconds))
        self.delays.append(delay)
        if slot_seconds is not None:
            self.slot_seconds.append(slot_seconds)
        kept = NEW_CADENCE_RUN if self.run >= NEW_CADENCE_RUN else WINDOW
        del self.delays[:-kept], self.slot_seconds[:-kept]
        return anomaly

    def _is_outlier(self, delay: float) -> bool:
        if len(self.delays) < MIN_HISTORY or delay - min(self.delays) <= MIN_OUTLIER_SLOTS:
            return False
        usual = _median(self.delays)
        spread = _median([abs(each - usual) for each in self.delays])
        return delay - usual > max(MIN_OUTLIER_SLOTS, OUTLIER_SPREADS * spread)

    def _shrinkage(self, slot_seconds: float | None) -> float:
        if slot_seconds is None or not self.slot_seconds:
            return 1
        ratio = slot_seconds / _median(self.slot_seconds)
        return ratio if ratio < _SHORTER_SLOTS else 1


def _median(values: list[Number]) -> Number:
    return sorted(values)[len(values) // 2]
