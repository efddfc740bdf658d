"""Weigh by money. Rounds cost only fees, so each counts by its stake, against the usual one.

All of this rests on a round's own stake and on earlier rounds, never on its outcome.
"""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from math import frexp, sqrt

from msgspec import Struct, field

UNWEIGHED = 0
"""The band of a round whose stake is unknown. Any other is a stake, to the nearest doubling."""
USUAL = 27
"""The band of the usual stake. Bands are stored."""
SMALL, LARGE, HUGE = USUAL - 11, USUAL + 4, USUAL + 12
DUST = SMALL - 5
"""Any lower stake is in this band too, and feeds no test."""

_MATERIAL_SHARE = 0.01

_FIRST_STAKES = 32
# A usual stake moves the median by this share, and no stake by more than so many usual ones.
_STEP, _LONGEST_STRIDE = 0.005, 32.0
# Recent money is that of the latest periods. A stake under a 64th of the usual is part of a round.
_PERIODS, _PERIOD_ROUNDS, _WHOLE_ROUND = 12, 100.0, 64.0
# Cheap rounds make nothing fade, so time must, or one day's whale would set the scale for good.
_FADING_SLOTS = 54_000
_HALF_A_DOUBLING = sqrt(2)
_STARTS_KEPT = 64


class Recent(Struct, array_like=True, gc=False):
    """A sum of money over the latest periods of one token's `Stakes`."""

    total: float = 0
    period: int = 0
    sums: list[float] = field(default_factory=lambda: [0.0])

    def add(self, amount: float, period: int) -> float:
        """Return the total."""
        if period != self.period:
            passed = min(abs(period - self.period), _PERIODS)
            self.sums = [*self.sums, *[0.0] * passed][-_PERIODS:]
            self.total, self.period = sum(self.sums), period
        self.sums[-1] += amount
        self.total += amount
        return self.total


class Stakes(Struct, gc=False):
    """One game's, in one token."""

    usual: float = 0
    """The median by money: half of what is staked is in larger stakes."""
    recent: Recent = field(default_factory=Recent)
    age: float = 0
    """In periods."""
    slot: int = 0
    first: list[float] | None = []
    """None once there are enough to begin from."""
    shown: list[tuple[float, int]] = []
    """What the latest starts showed: their stake, and `Play.risk`."""

    def weigh(self, stake: float, slot: int) -> int:
        """Return the stake's band, and learn from it."""
        if not stake:
            return DUST
        if self.first is not None:
            self.first.append(stake)
            self.usual, self.slot = _first_usual(self.first), slot
            if len(self.first) == _FIRST_STAKES:
                self.first = None
        size, idle = stake / self.usual, 0.0
        if slot > self.slot:
            idle, self.slot = (slot - self.slot) / _FADING_SLOTS, slot
            if idle > _STEP:
                idle = _STEP
        rounds = 1.0 if size * _WHOLE_ROUND > 1.0 else size * _WHOLE_ROUND
        self.age += rounds / _PERIOD_ROUNDS + idle
        recent = self.recent.add(stake, int(self.age))
        pull = -size if size < 1.0 else size if size < _LONGEST_STRIDE else _LONGEST_STRIDE
        usual = self.usual * (1.0 + _STEP * pull - idle)
        # Short strides alone could not leave a flood of dust behind.
        least = recent / (_PERIODS * _PERIOD_ROUNDS * _LONGEST_STRIDE)
        self.usual = usual if usual > least else least
        band = USUAL - 1 + frexp(size * _HALF_A_DOUBLING)[1]
        return DUST if band < DUST else HUGE if band > HUGE else band

    def is_material(self, at_issue: Recent) -> bool:
        return at_issue.add(0, int(self.age)) >= _MATERIAL_SHARE * self.recent.total

    def note_start(self, stake: float, risk: int) -> None:
        self.shown.append((stake, risk))
        if len(self.shown) >= 2 * _STARTS_KEPT:
            del self.shown[:_STARTS_KEPT]

    def ranks(self, spare: float) -> list[float]:
        """The latest start's among those kept: by stake, by risk and by their product.

        `spare` is uniform on [0, 1), and breaks ties so that each rank is too.
        """
        measures = zip(*((stake, risk, stake * risk) for stake, risk in self.shown), strict=True)
        return [
            (sum(e < each[-1] for e in each) + spare * each.count(each[-1])) / len(each)
            for each in measures
        ]


def weight(band: int, full: int) -> float:
    """In proportion to the stake, up to that of the band `full`."""
    return min(2.0 ** (band - full), 1)


def median_by_money(staked: Iterable[tuple[float, float]]) -> float:
    """Takes sizes of stake, each with the money that was staked at it."""
    sizes, amounts = zip(*sorted(staked), strict=True)
    sums = [*accumulate(amounts)]
    return float(sizes[bisect_left(sums, sums[-1] / 2)])


def _first_usual(stakes: list[float]) -> float:
    """The largest eighth are cut down to the next, so that no one stake sets the scale."""
    most = sorted(stakes)[-1 - len(stakes) // 8]
    return median_by_money((min(each, most),) * 2 for each in stakes)
