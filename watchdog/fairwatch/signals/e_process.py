"""An e-process: evidence that can be read after every batch, for ever.

By Ville's inequality, fair play ever brings it to N with a chance of at most 1/N.
These structs are stored by position. Add a field only at the end, with a default.
"""

from functools import lru_cache
from math import exp, log, log1p
from operator import add, mul, sub
from typing import Any

import msgspec
from msgspec import Struct

from fairwatch.signals.likelihoods import Counts
from fairwatch.signals.mixtures import Mixture
from fairwatch.signals.stakes import Recent

_COLUMNS = len(Counts._fields)
# Stands for the logarithm of zero, which JSON cannot hold.
_NOTHING = -700.0
# Beside a stake with this logarithm, a fresh one is lost in the rounding.
_VAST = 40.0
_NO_COUNTS = (0.0,) * _COLUMNS

Totals = tuple[float, ...]


class Mark(Struct, array_like=True, frozen=True, gc=False):
    """Where a batch began."""

    slot: int
    time: int | None
    totals: Totals
    everyones: Totals
    """The whole game's totals, against which one player or tier is compared."""


# Each player's state holds a dozen marks, which are loaded with it and hardly ever read.
pack_mark = msgspec.msgpack.Encoder().encode
_unpack_mark = msgspec.msgpack.Decoder(Mark).decode


class Streak(Struct, array_like=True, gc=False):
    """The best stretch that ends now, for one cheat. It dates a finding and proves nothing."""

    gain: float
    since: bytes
    """A packed `Mark`."""


class Episode(Struct, array_like=True, gc=False):
    """From crossing the threshold until the behaviour stops."""

    number: int
    since: Mark
    peak: float
    peak_batch: int
    peak_slot: int
    peak_totals: Totals
    reported: bool = False
    pattern: str = ""
    """Set if the evidence lies in a pattern, which the counts alone do not show."""


class EProcess(Struct, array_like=True, gc=False):
    share: float
    """Of the false-alarm budget."""
    pending: list[int] = []
    opening: bytes = b""
    """The pending batch's packed `Mark`."""
    batches: int = 0
    totals: Totals = _NO_COUNTS
    stakes: list[float] = []
    """For each cheat, in logarithms."""
    streaks: list[Streak | None] = []
    level: float = 0
    """The natural logarithm of the evidence."""
    episode: Episode | None = None
    episodes: int = 0
    at_issue: dict[str, Recent] | None = None
    """By token: the money that speaks for a warning, in a test that players can move."""

    def settle(self, mixture: Mixture[Any]) -> None:
        """Weigh the pending outcomes, as one batch."""
        sums = mixture.sums(self.pending)
        self.pending = []
        self.totals = (*map(add, self.totals, sums),)
        self.batches += 1
        if added := len(mixture.cheats) - len(self.stakes):
            self.stakes += [_NOTHING] * added
            self.streaks += [None] * added
        # Each batch brings a fresh stake, so that a long honest past cannot hide a new cheat.
        unspent, fresh = _spent(self.batches)
        stakes, streaks = self.stakes, self.streaks
        for point, gain in enumerate(sums[_COLUMNS:]):
            stake = stakes[point]
            stakes[point] = gain + (stake if stake > _VAST else log1p(exp(stake - fresh)) + fresh)
            if streak := streaks[point]:
                streak.gain += gain
                if streak.gain <= 0.0:
                    streaks[point] = None
            elif gain > 0.0 and self.opening:
                streaks[point] = Streak(gain, self.opening)
        if (scale := max(stakes)) > _VAST:
            stakes, unspent = [each - scale for each in stakes], 0.0
        else:
            scale = 0.0
        self.level = scale + log(sum(map(mul, mixture.weights, map(exp, stakes)), unspent))

    def likeliest_start(self) -> Mark | None:
        best = max(filter(None, self.streaks), key=lambda each: each.gain, default=None)
        packed = best.since if best else self.opening
        return _unpack_mark(packed) if packed else None

    def opened_at(self) -> Mark | None:
        """Where the latest batch began."""
        return _unpack_mark(self.opening) if self.opening else None

    def pattern(self, mixture: Mixture[Any], threshold: float) -> str:
        """What the leading cheat's pattern is, unless a plain one has much of the evidence too."""
        ranked = sorted(zip(self.stakes, mixture.patterns, strict=True), reverse=True)
        plain = any(stake >= min(threshold, ranked[0][0]) / 2 for stake, name in ranked if not name)
        return "" if plain else ranked[0][1]

    def current_totals(self, mixture: Mixture[Any]) -> Totals:
        return (*map(add, self.totals, mixture.sums(self.pending)),)

    def forgo(self, most: float) -> None:
        """Give up any stake above this logarithm. That can only make an alarm less likely."""
        self.stakes = [min(each, most) for each in self.stakes]

    def restart(self) -> None:
        """Only later batches' stakes are left, so a second episode spends no budget twice."""
        self.stakes, self.streaks, self.episode = [], [], None
        self.level = log(_unspent(self.batches))


def between(earlier: Totals, later: Totals) -> Counts:
    return Counts(*map(sub, later, earlier))


@lru_cache(maxsize=1024)
def _spent(batches: int) -> tuple[float, float]:
    """What is left after so many batches, and the logarithm of what the last one staked."""
    return _unspent(batches), log(_unspent(batches - 1) - _unspent(batches))


def _unspent(batches: int) -> float:
    """What is kept for cheats that begin later. It shrinks slowly, as deployments live long."""
    return 1 / (1 + log1p(batches))
