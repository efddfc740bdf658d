"""Which cheats each test looks for, and how a round's stake weighs on each.

Cheats are only ever added at the end of a mixture, so that stored evidence keeps its meaning.
"""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import repeat
from math import inf, log1p
from operator import mul, truediv
from typing import Any, Generic, NamedTuple, TypeVar

from fairwatch.model.game import Steps
from fairwatch.signals import likelihoods
from fairwatch.signals.likelihoods import (
    ASSUMED_WIN,
    DRAW_BANDS,
    RANKED,
    SLOPE,
    ByDepth,
    Counts,
    Withheld,
)
from fairwatch.signals.settings import SignalSettings
from fairwatch.signals.stakes import HUGE, LARGE, SMALL, UNWEIGHED, USUAL, weight

Cheat = TypeVar("Cheat")

BAND = 2**24
"""A test takes an outcome plus so many times its stake's band."""
_ROWS_KEPT = 2**14
_UNITS = repeat(2.0**-42)
# Several times the share of slots that the cluster skips on a bad day.
_SKIPPED_SHARE = 0.15


class ByMoney(NamedTuple):
    """A cheat that only stakes of this band or above get in full."""

    full: int
    cheat: Any


_PATTERNS: dict[type, str] = {ByDepth: "depth", ByMoney: "stakes", Withheld: "long_shots"}


class Mixture(Generic[Cheat]):
    """One stake on each of several cheats, because the real one's size is unknown.

    A round of weight w turns a ratio r into 1 + w(r − 1), which is as fair as r.
    """

    def __init__(
        self,
        ratio: Callable[[int, Cheat], float],
        count: Callable[[int], Counts],
        weights: Mapping[Cheat, float],
        batch: int,
        full: int = SMALL,
    ) -> None:
        self.ratio = ratio
        self.count = count
        self.cheats = [*weights]
        self.weights = [each / sum(weights.values()) for each in weights.values()]
        self.patterns = [_PATTERNS.get(type(each), "") for each in weights]
        self.batch = batch
        self._capped = [e if isinstance(e, ByMoney) else ByMoney(full, e) for e in weights]
        self._full, self._highest = full, max(each.full for each in self._capped)
        self._unweighed = lru_cache(_ROWS_KEPT)(self._excesses)
        self._packed = lru_cache(_ROWS_KEPT)(self._pack)
        self._parts = cache(lambda band: [weight(band, each.full) for each in self._capped])
        columns = len(Counts._fields) + len(weights)
        self._layout = struct.Struct(f"<{columns}q")
        self._signs = sum(1 << 64 * column + 63 for column in range(columns))

    def sums(self, entries: Iterable[int]) -> list[float]:
        """Of each column of their rows. Packed into integers, a whole row is one addition."""
        total = sum(map(self._packed, entries), self._signs) ^ self._signs
        columns = self._layout.unpack(total.to_bytes(self._layout.size, "little"))
        return [*map(mul, columns, _UNITS)]

    def _pack(self, entry: int) -> int:
        if entry - ASSUMED_WIN >= (self._highest + 1) * BAND:
            return self._packed(entry - BAND)
        packed = self._layout.pack(*map(round, map(truediv, self.row(entry), _UNITS)))
        return (int.from_bytes(packed, "little") ^ self._signs) - self._signs

    def _excesses(self, outcome: int) -> tuple[Counts, list[float]]:
        return self.count(outcome), [self.ratio(outcome, each.cheat) - 1 for each in self._capped]

    def row(self, entry: int) -> tuple[float, ...]:
        """The outcome's counts, then the logarithm of its weighed ratio for each cheat."""
        band = (entry - ASSUMED_WIN) // BAND
        outcome = entry - band * BAND
        counts, excesses = self._unweighed(outcome)
        if band == UNWEIGHED:
            band = self._full
        elif self.count is likelihoods.return_count:
            counts = Counts(counts.trials, *map(mul, counts[1:], repeat(weight(band, USUAL))))
        return *counts, *map(log1p, map(mul, self._parts(band), excesses))


def _doubling(first: float, points: int) -> dict[float, float]:
    """A large cheat shows quickly in any case, so it gets less of the stake."""
    return {first * 2**step: min(1, 2.0 ** (3 - step)) for step in range(points)}


def _with_patterns(plain: Mapping[float, float], patterns: Sequence[Any]) -> dict[Any, float]:
    """The patterns get a sixth of the stake between them."""
    return {**plain, **dict.fromkeys(patterns, sum(plain.values()) / 5 / len(patterns))}


def _at_both_aims(*sizes: float) -> dict[tuple[bool, float], float]:
    return {(at_favourites, size): 1 for at_favourites in (False, True) for size in sizes}


# By how many of the lowest bands the cheat aims for, and its size: the lower half, instant
# losses, and anything but the biggest wins. A negative number aims for the highest bands instead,
# in a game of which we do not know which end favours the house. Against a casino that keeps each
# of those shares right, one cheat is lower draws anywhere, and one is missing jackpots.
_DRAW_CHEATS: dict[Any, float] = {
    (bands, size): share
    for bands, sizes in {
        10: {0.02: 1, 0.04: 1, 0.08: 4, 0.16: 4, 0.32: 4, 0.64: 1},
        -10: {0.04: 1, 0.16: 2, 0.64: 1},
        1: {0.02: 1, 0.1: 1},
        18: {0.25: 1, 0.8: 1},
        SLOPE: {0.25: 1},
        DRAW_BANDS: {0.9: 1},
    }.items()
    for size, share in sizes.items()
}


_DEPTHS = (
    *(ByDepth(depth, 0.8, 2) for depth in (2, 3, 4, 5, 7, 10)),
    *(ByDepth(depth, 0.9, 6) for depth in (6, 9, 13)),
    ByDepth(1, 1.4, 1),
    ByDepth(3, 1.3, 0.75),
    ByDepth(6, 1.15, 0.4),
)


_ONE_PLAYERS_DEPTHS = (ByDepth(4, 0.8, 2.5), ByDepth(9, 0.7, 5))


_VOIDS_BY_MONEY = (
    ByMoney(USUAL, 0.04),
    ByMoney(LARGE, 0.3),
    ByMoney(USUAL + 8, 0.3),
    ByMoney(HUGE, 0.6),
)
_LOSSES_BY_MONEY = {ByMoney(USUAL, 0.06): 0.3, ByMoney(LARGE, 0.25): 0.15}
_DRAWS_BY_MONEY = {ByMoney(USUAL, (10, 0.4)): 2, ByMoney(LARGE, (10, 0.6)): 1}
_WITHHELD = {Withheld(8, 0.6): 1, Withheld(32, 0.9): 1}
_RETURNS = {0.5: 1, 0.98: 3, ByMoney(USUAL, 0.98): 1.5, ByMoney(LARGE, 0.98): 0.3}
# A return says so little that small stakes need not count in full for a cheat to show in time.
_FULL_RETURN = USUAL - 5
_SELECTIONS = {
    **{(measure, power): 1 for measure in range(RANKED) for power in (1.5, 2, 3, 5)},
    (RANKED, 0.7): 4,
}
# A house that restores the return with wins of its own needs about one game in so many.
_LUCK = {(1 / odds, odds): 1 for odds in (16, 32, 128)}


@dataclass(frozen=True)
class Mixtures:
    """By check. One player's mixtures look for larger cheats, in smaller batches."""

    wide: Mapping[str, Mixture[Any]]
    personal: Mapping[str, Mixture[Any]]


@cache
def mixtures_for(settings: SignalSettings, steps: Steps | None) -> Mixtures:
    allowed, tolerance = settings.allowed_void_share, settings.loss_tolerance
    void = partial(likelihoods.void_ratio, allowed), partial(likelihoods.void_count, allowed)
    loss = partial(likelihoods.loss_ratio, steps, tolerance), partial(likelihoods.loss_count, steps)
    board = (
        partial(likelihoods.targeting_ratio, steps, tolerance),
        partial(likelihoods.targeting_count, steps),
    )
    timing = (
        partial(likelihoods.timing_ratio, steps, tolerance),
        partial(likelihoods.timing_count, steps),
    )
    returns = partial(likelihoods.return_ratio, settings.return_allowance), likelihoods.return_count
    luck = partial(likelihoods.luck_ratio, steps), partial(likelihoods.luck_count, steps)
    hidden = settings.allowed_unaudited_share
    unaudited = partial(likelihoods.tilt, hidden), partial(likelihoods.share_count, hidden)
    skipped = (
        partial(likelihoods.tilt, _SKIPPED_SHARE),
        partial(likelihoods.share_count, _SKIPPED_SHARE),
    )
    large = dict.fromkeys((0.03, 0.08, 0.2, 0.5), 1.0)
    return Mixtures(
        {
            "void_rate": Mixture(*void, _with_patterns(_doubling(0.004, 8), _VOIDS_BY_MONEY), 20),
            "loss_rate": Mixture(
                *loss, _with_patterns(_doubling(0.004, 7), _DEPTHS) | _LOSSES_BY_MONEY, 25
            ),
            "board_targeting": Mixture(*board, _at_both_aims(0.02, 0.06, 0.15, 0.4), 25),
            "result_bias": Mixture(
                likelihoods.draw_ratio,
                likelihoods.draw_count,
                _DRAW_CHEATS | _DRAWS_BY_MONEY | _WITHHELD,
                10,
            ),
            "start_timing": Mixture(*timing, _doubling(0.025, 6), 5),
            "return_shortfall": Mixture(*returns, _RETURNS, 25, _FULL_RETURN),
            "lucky_player": Mixture(*luck, _LUCK, 50),
            # A weight that rose with the stake would favour the high ranks, so all count alike.
            "selective_voids": Mixture(
                likelihoods.selection_ratio, likelihoods.selection_count, _SELECTIONS, 1, UNWEIGHED
            ),
            "skipped_slots": Mixture(*skipped, {0.25: 1, 0.9: 2}, 2),
            "unaudited_activity": Mixture(*unaudited, {0.015: 1, 0.08: 1, 0.4: 1}, 25, UNWEIGHED),
        },
        {
            "void_rate": Mixture(*void, large, 10),
            "loss_rate": Mixture(*loss, _with_patterns(large, _ONE_PLAYERS_DEPTHS), 10),
            "lucky_player": Mixture(*luck, {(0.15, inf): 1, (0.8, inf): 1}, 8),
            "board_targeting": Mixture(*board, _at_both_aims(0.12, 0.45), 20),
            "result_bias": Mixture(
                likelihoods.draw_ratio, likelihoods.draw_count, {(10, 0.15): 1, (10, 0.5): 1}, 10
            ),
        },
    )
