"""The usual start delay, learnt from earlier rounds alone."""

from msgspec import Struct

WINDOW = 32
MIN_HISTORY = 8
# Congestion holds an honest start back by a few slots.
MIN_OUTLIER_SLOTS = 4
OUTLIER_SPREADS = 6


class Cadence(Struct):
    """A short window, so that a change in the cluster's slot length is soon the usual."""

    delays: list[int] = []

    def is_outlier(self, delay: int) -> bool:
        if len(self.delays) < MIN_HISTORY:
            return False
        usual = _median(self.delays)
        spread = _median([abs(each - usual) for each in self.delays])
        return delay - usual > max(MIN_OUTLIER_SLOTS, OUTLIER_SPREADS * spread)

    def learn(self, delay: int) -> None:
        self.delays.append(delay)
        del self.delays[:-WINDOW]


def _median(values: list[int]) -> int:
    return sorted(values)[len(values) // 2]
