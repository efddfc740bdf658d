"""Likelihood ratios of each cheat against fair play. Under fair play, none is expected to grow.

A round's outcome is a small integer, so that each ratio is worked out only once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import ceil, log, prod
from typing import Any, Generic, NamedTuple, TypeVar

from fairwatch.model.game import Steps
from fairwatch.model.rounds import OwnRecord, Play
from fairwatch.signals.settings import SignalSettings

Cheat = TypeVar("Cheat")

CHECKS = (
    "void_rate",
    "loss_rate",
    "board_targeting",
    "result_bias",
    "start_timing",
    "return_shortfall",
    "lucky_player",
    "unaudited_activity",
)
PLAYED, CANCELLED, TIMED_OUT, VOIDED_SOMEHOW = range(4)
ASSUMED_WIN = -1
DRAW_BANDS = 20
LONGEST_WAIT = 3
"""How many of the slots passed over bear on the test."""

_RADIX = 32
# Stakes of at least these multiples of the usual one are large, and very large.
LARGE_STAKES = (8, 64)
# The best hundredth of draws has a band of its own, after the others: about 100x and up.
_JACKPOT = 0.99
_SLOPE = 0
# A return is counted up to 50 times the stake, in twentieths, and a weight in eighths.
_LONGEST_SHOT, _RETURN_STEPS, _WEIGHT_STEPS = 50, 20, 8
# As a share of the usual stake. Dust weighs nothing, and a whale no more than anyone.
_FULL_WEIGHT_STAKE = 0.25
_RETURN_LEVELS = _LONGEST_SHOT * _RETURN_STEPS + 1
# What a round that was left open is taken to have been: a good win.
_ASSUMED_RETURN = 5


class Counts(NamedTuple):
    """What a finding quotes. A hit is an event that favours the house."""

    trials: float = 0
    hits: float = 0
    expected: float = 0
    cancels: float = 0
    timeouts: float = 0


class ByDepth(NamedTuple):
    """Steps before some depth, and from it on, lose at these multiples of the fair odds.

    Padding a record with safe steps makes early ones too safe and later ones too deadly. Puppets
    who make up for false busts do the opposite.
    """

    depth: int
    early: float
    late: float


class ByStake(NamedTuple):
    """This share of the rounds is voided whose stake is large (1) or very large (2)."""

    level: int
    size: float


_PATTERNS: dict[type, str] = {ByDepth: "depth", ByStake: "stakes"}


class Mixture(Generic[Cheat]):
    """One stake on each of several cheats, because the real one's size is unknown."""

    def __init__(
        self,
        ratio: Callable[[int, Cheat], float],
        count: Callable[[int], Counts],
        weights: Mapping[Cheat, float],
        batch: int,
    ) -> None:
        self.ratio = ratio
        self.count = count
        self.cheats = [*weights]
        self.weights = [weight / sum(weights.values()) for weight in weights.values()]
        self.patterns = [_PATTERNS.get(type(each), "") for each in weights]
        self.batch = batch
        self.row = cache(self._row)

    def _row(self, outcome: int) -> tuple[float, ...]:
        """The outcome's counts, then the logarithm of its ratio for each cheat."""
        return *self.count(outcome), *(log(self.ratio(outcome, each)) for each in self.cheats)


def void_outcome(kind: int, size: float) -> int:
    """`size` is the stake as a multiple of the usual one."""
    return kind if size < LARGE_STAKES[0] else kind + 4 * (1 + (size >= LARGE_STAKES[1]))


def luck_of_draw(play: Play) -> int | None:
    return None if play.draw is None or play.undirected else even_outcome(play.draw < 0.5)


def return_outcome(play: Play, size: float, lost: bool) -> int | None:
    """Each part is rounded in the casino's favour. A cap is left to the test of terms."""
    weight = min(int(size / _FULL_WEIGHT_STAKE * _WEIGHT_STEPS), _WEIGHT_STEPS)
    if not weight or play.fair_return is None or not play.stake:
        return None
    if lost:
        level = 0
    elif play.multiplier_bps is not None:
        level = ceil(play.multiplier_bps * _RETURN_STEPS / 10_000)
    elif play.payout is not None:
        level = ceil((play.payout + 1) * _RETURN_STEPS / play.stake)
    else:
        return None
    percent = min(max(int(play.fair_return * 100), 0), 100)
    return (percent * _RADIX + weight) * _RETURN_LEVELS + min(level, _RETURN_LEVELS - 1)


def targeting_outcome(steps: Steps, record: OwnRecord, habit: int, favourites: int) -> int:
    """`habit` is what the player chose in the previous round."""
    return steps.replayed(record, habit) * Steps.OUTCOMES + steps.replayed(record, favourites)


def draw_outcome(draw: float, undirected: bool = False) -> int:
    return (int(draw * DRAW_BANDS) if draw < _JACKPOT else DRAW_BANDS) * 2 + undirected


def even_outcome(favours_house: bool) -> int:
    """Like an outcome of `Steps`, for an event whose chance is one half."""
    return int(favours_house)


def timing_outcome(result: int, passed_over: list[bool]) -> int:
    """`passed_over` says, oldest first, whether each slot would have favoured the house."""
    latest = passed_over[::-1][:LONGEST_WAIT]
    dodged = latest.index(True) if True in latest else len(latest)
    return (result * _RADIX + len(latest)) * _RADIX + dodged


def _tilt(chance: float, hit: int, size: float, tolerance: float = 0) -> float:
    """The likelihood ratio of a cheat that turns this share of misses into hits."""
    if not hit:
        return 1 - size
    tolerated = chance + tolerance * (1 - chance)
    return 1 + size * (1 - tolerated) / tolerated


def _void_ratio(allowed: float, outcome: int, cheat: float | ByStake) -> float:
    level, kind = divmod(outcome, 4)
    least, size = cheat if isinstance(cheat, ByStake) else (0, cheat)
    return _tilt(allowed, kind != PLAYED, size) if level >= least else 1


def _void_count(allowed: float, outcome: int) -> Counts:
    kind = outcome % 4
    return Counts(1, kind != PLAYED, allowed, kind == CANCELLED, kind == TIMED_OUT)


def _unaudited_count(allowed: float, outcome: int) -> Counts:
    return Counts(1, outcome, allowed)


def _chances(steps: Steps | None, outcome: int) -> list[tuple[float, bool]]:
    return steps.chances(outcome) if steps and outcome > 1 else [(0.5, bool(outcome))]


def _loss_ratio(
    steps: Steps | None, tolerance: float, outcome: int, cheat: float | ByDepth
) -> float:
    if outcome == ASSUMED_WIN:
        # Each cheat takes the one that suits it least: a short win for some, a long one for others.
        wins = steps.plausible_wins if steps else [even_outcome(False)]
        return min(_loss_ratio(steps, tolerance, each, cheat) for each in wins)
    if not isinstance(cheat, ByDepth):
        return prod(
            _tilt(chance, hit, cheat, tolerance) for chance, hit in _chances(steps, outcome)
        )
    ratio = 1.0
    for depth, (chance, hit) in enumerate(_chances(steps, outcome)):
        odds = cheat.early if depth < cheat.depth else cheat.late
        tolerated = chance + tolerance * (1 - chance) * (odds > 1)
        ratio *= (odds if hit else 1) / (1 + tolerated * (odds - 1))
    return ratio


def _luck_ratio(steps: Steps | None, outcome: int, size: float) -> float:
    """The cheat: in this share of games, the player cannot lose."""
    chances = _chances(steps, outcome)
    survival = prod(1 - chance for chance, _ in chances)
    return 1 - size + (0 if outcome & 1 or survival <= 0 else size / survival)


def _luck_count(steps: Steps | None, outcome: int) -> Counts:
    chances = _chances(steps, outcome)
    return Counts(len(chances), outcome & 1, sum(chance for chance, _ in chances))


def _return_parts(outcome: int) -> tuple[float, float, float]:
    """The fair return, the round's weight, and what it returned."""
    if outcome == ASSUMED_WIN:
        return 1, 1, _ASSUMED_RETURN
    rest, level = divmod(outcome, _RETURN_LEVELS)
    percent, weight = divmod(rest, _RADIX)
    return percent / 100, weight / _WEIGHT_STEPS, level / _RETURN_STEPS


def _return_ratio(allowance: float, outcome: int, boldness: float) -> float:
    fair, weight, returned = _return_parts(outcome)
    least = fair * (1 - allowance)
    return 1 + boldness * weight * (least - returned) / (_LONGEST_SHOT - least)


def _return_count(outcome: int) -> Counts:
    """The weights stand in the place of the cancels."""
    fair, weight, returned = _return_parts(outcome)
    return (
        Counts() if outcome == ASSUMED_WIN else Counts(1, weight * returned, weight * fair, weight)
    )


def _loss_count(steps: Steps | None, outcome: int) -> Counts:
    taken = [] if outcome == ASSUMED_WIN else _chances(steps, outcome)
    return Counts(len(taken), sum(hit for _, hit in taken), sum(chance for chance, _ in taken))


def _hit_chance(steps: Steps | None, outcome: int) -> float:
    return steps.replayed_chance(outcome) if steps and outcome > 1 else 0.5


def _targeting_ratio(
    steps: Steps | None, tolerance: float, outcome: int, cheat: tuple[bool, float]
) -> float:
    at_favourites, size = cheat
    if outcome == ASSUMED_WIN:
        return 1 - size
    aimed = divmod(outcome, Steps.OUTCOMES)[at_favourites]
    return _tilt(_hit_chance(steps, aimed), aimed & 1, size, tolerance)


def _targeting_count(steps: Steps | None, outcome: int) -> Counts:
    return Counts() if outcome == ASSUMED_WIN else _replay_count(steps, outcome // Steps.OUTCOMES)


def _replay_count(steps: Steps | None, outcome: int) -> Counts:
    return Counts(1, outcome & 1, _hit_chance(steps, outcome))


def _draw_ratio(outcome: int, cheat: tuple[int, float]) -> float:
    (bands, size), (band, undirected) = cheat, divmod(outcome, 2)
    if bands == DRAW_BANDS:
        return _tilt(_JACKPOT, band < DRAW_BANDS, size)
    band = min(band, DRAW_BANDS - 1)
    if bands == _SLOPE:
        return 1 + size * (1 - 2 * (band + 0.5) / DRAW_BANDS)
    if bands < 0 and undirected:
        band = DRAW_BANDS - 1 - band
    return _tilt(abs(bands) / DRAW_BANDS, band < abs(bands), size)


def _draw_count(outcome: int) -> Counts:
    return Counts(1, outcome // 2 < DRAW_BANDS / 2, 0.5)


def _timing_ratio(steps: Steps | None, tolerance: float, outcome: int, size: float) -> float:
    """The cheat: this share of late starts waited out slots that were good for the player."""
    rest, dodged = divmod(outcome, _RADIX)
    result, known = divmod(rest, _RADIX)
    chance = _hit_chance(steps, result)
    if not known or chance == 1:
        return _tilt(chance, result & 1, size, tolerance)
    waited = sum((1 - chance) ** -wait for wait in range(1, dodged + 1)) / known
    return 1 - size + size * (result & 1) * waited / (chance + tolerance * (1 - chance))


def _timing_count(steps: Steps | None, outcome: int) -> Counts:
    return _replay_count(steps, outcome // _RADIX**2)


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
_DRAW_CHEATS = {
    (bands, size): weight
    for bands, sizes in {
        10: {0.02: 1, 0.04: 1, 0.08: 4, 0.16: 4, 0.32: 4, 0.64: 1},
        -10: {0.04: 1, 0.16: 2, 0.64: 1},
        1: {0.02: 1, 0.1: 1},
        18: {0.25: 1, 0.8: 1},
        _SLOPE: {0.25: 1},
        DRAW_BANDS: {0.9: 1},
    }.items()
    for size, weight in sizes.items()
}


_DEPTHS = (
    *(ByDepth(depth, 0.8, 2) for depth in (2, 3, 4, 5, 7, 10)),
    *(ByDepth(depth, 0.9, 6) for depth in (6, 9, 13)),
    ByDepth(1, 1.4, 1),
    ByDepth(3, 1.3, 0.75),
    ByDepth(6, 1.15, 0.4),
)


_ONE_PLAYERS_DEPTHS = (ByDepth(4, 0.8, 2.5), ByDepth(9, 0.7, 5))


_STAKES = (ByStake(1, 0.04), ByStake(1, 0.3), ByStake(2, 0.1), ByStake(2, 0.6))


@dataclass(frozen=True)
class Mixtures:
    """By check. One player's mixtures look for larger cheats, in smaller batches."""

    wide: Mapping[str, Mixture[Any]]
    personal: Mapping[str, Mixture[Any]]


@cache
def mixtures_for(settings: SignalSettings, steps: Steps | None) -> Mixtures:
    allowed, tolerance = settings.allowed_void_share, settings.loss_tolerance
    void = partial(_void_ratio, allowed), partial(_void_count, allowed)
    loss = partial(_loss_ratio, steps, tolerance), partial(_loss_count, steps)
    board = partial(_targeting_ratio, steps, tolerance), partial(_targeting_count, steps)
    timing = partial(_timing_ratio, steps, tolerance), partial(_timing_count, steps)
    returns = partial(_return_ratio, settings.return_allowance), _return_count
    luck = partial(_luck_ratio, steps), partial(_luck_count, steps)
    hidden = settings.allowed_unaudited_share
    unaudited = partial(_tilt, hidden), partial(_unaudited_count, hidden)
    large = dict.fromkeys((0.03, 0.08, 0.2, 0.5), 1.0)
    return Mixtures(
        {
            "void_rate": Mixture(*void, _with_patterns(_doubling(0.004, 8), _STAKES), 20),
            "loss_rate": Mixture(*loss, _with_patterns(_doubling(0.004, 7), _DEPTHS), 25),
            "board_targeting": Mixture(*board, _at_both_aims(0.02, 0.06, 0.15, 0.4), 25),
            "result_bias": Mixture(_draw_ratio, _draw_count, _DRAW_CHEATS, 10),
            "start_timing": Mixture(*timing, _doubling(0.025, 6), 5),
            "return_shortfall": Mixture(*returns, {0.5: 1, 0.98: 3}, 25),
            "unaudited_activity": Mixture(*unaudited, {0.015: 1, 0.08: 1, 0.4: 1}, 25),
        },
        {
            "void_rate": Mixture(*void, large, 10),
            "loss_rate": Mixture(*loss, _with_patterns(large, _ONE_PLAYERS_DEPTHS), 10),
            "lucky_player": Mixture(*luck, {0.15: 1, 0.8: 1}, 10),
            "board_targeting": Mixture(*board, _at_both_aims(0.12, 0.45), 20),
            "result_bias": Mixture(_draw_ratio, _draw_count, {(10, 0.15): 1, (10, 0.5): 1}, 10),
        },
    )
