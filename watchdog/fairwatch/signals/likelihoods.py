"""Likelihood ratios of each cheat against fair play. Under fair play, none is expected to grow.

A round's outcome is a small integer, so that each ratio is worked out only once. Outcomes
are stored, so their meaning never changes.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, prod
from typing import NamedTuple

from fairwatch.model.game import Steps
from fairwatch.model.rounds import OwnRecord, Play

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
FURTHER_TESTS = {"selective_voids": "void_rate", "skipped_slots": "entropy_predictable"}
"""Each has a share of the budget of its own, and reports under that check."""
STEERED = ("void_rate", "return_shortfall")
"""Players can move these in any game, by walking away or by chasing long shots."""
PLAYED, CANCELLED, TIMED_OUT, VOIDED_SOMEHOW = range(4)
ASSUMED_WIN = -1
DRAW_BANDS = 20
LONGEST_WAIT = 3
"""How many of the slots passed over bear on the test."""

_RADIX = 32
_DRAWS, _LONGEST_ODDS = 64, 4095
_POT_PARTS = 4096
RANKED = 3
# The best hundredth of draws has a band of its own, after the others: about 100x and up.
_JACKPOT = 0.99
SLOPE = 0
# A return is counted up to 50 times the stake, in twentieths, and a weight in eighths.
_LONGEST_SHOT, _RETURN_STEPS, _WEIGHT_STEPS = 50, 20, 8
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


class Withheld(NamedTuple):
    """This share of the wins at such odds or longer never reaches the record."""

    odds: int
    size: float


def luck_of_draw(play: Play) -> int | None:
    return None if play.draw is None or play.undirected else even_outcome(play.draw < 0.5)


def pot_outcome(share: float, won: bool) -> int:
    """For a wallet with this share of a pot. Rounding it up can only make a win less lucky."""
    return ceil(share * _POT_PARTS) * 2 + (not won)


def return_outcome(play: Play, stake: float, paid: float) -> int | None:
    """Each part is rounded in the casino's favour. None if the bet aims beyond what is counted."""
    top = play.top_multiplier_bps
    if play.fair_return is None or (top is not None and not 0 < top <= _LONGEST_SHOT * 10_000):
        return None
    level = ceil((paid + 1) * _RETURN_STEPS / stake) if paid else 0
    return _unpaid(play.fair_return) + (level if level < _RETURN_LEVELS else _RETURN_LEVELS - 1)


@lru_cache
def _unpaid(fair_return: float) -> int:
    percent = min(max(int(fair_return * 100), 0), 100)
    return (percent * _RADIX + _WEIGHT_STEPS) * _RETURN_LEVELS


def shortfall(outcome: int, allowance: float) -> float:
    """The share of its stake by which a round returned less than is allowed for."""
    fair, _, returned = _return_parts(outcome)
    return fair * (1 - allowance) - returned


def selection_outcome(ranks: Sequence[float]) -> int:
    """For a cancelled round's ranks among the starts before it, each uniform on [0, 1)."""
    return 2 * sum(int(rank * _RADIX) * _RADIX**place for place, rank in enumerate(ranks))


def refund_outcome(chance: float, hit: bool) -> int:
    """For a void round whose draw is known all the same."""
    return (min(int(1 / chance), _LONGEST_ODDS) * 2 + hit) * 2 + 1


def targeting_outcome(steps: Steps, record: OwnRecord, habit: int, favourites: int) -> int:
    """`habit` is what the player chose in the previous round."""
    return steps.replayed(record, habit) * Steps.OUTCOMES + steps.replayed(record, favourites)


def draw_outcome(
    draw: float, undirected: bool = False, long_shot: tuple[float, bool] | None = None
) -> int:
    outcome = (int(draw * DRAW_BANDS) if draw < _JACKPOT else DRAW_BANDS) * 2 + undirected
    if long_shot and long_shot[0] * _LONGEST_ODDS >= 1:
        outcome += (ceil(1 / long_shot[0]) * 2 + long_shot[1]) * _DRAWS
    return outcome


def even_outcome(favours_house: bool) -> int:
    """Like an outcome of `Steps`, for an event whose chance is one half."""
    return int(favours_house)


def timing_outcome(result: int, passed_over: list[bool]) -> int:
    """`passed_over` says, oldest first, whether each slot would have favoured the house."""
    latest = passed_over[::-1][:LONGEST_WAIT]
    dodged = latest.index(True) if True in latest else len(latest)
    return (result * _RADIX + len(latest)) * _RADIX + dodged


def tilt(chance: float, hit: int, size: float, tolerance: float = 0) -> float:
    """The likelihood ratio of a cheat that turns this share of misses into hits."""
    if not hit:
        return 1 - size
    tolerated = chance + tolerance * (1 - chance)
    return 1 + size * (1 - tolerated) / tolerated


def void_ratio(allowed: float, outcome: int, size: float) -> float:
    return tilt(allowed, outcome % 4 != PLAYED, size)


def selection_ratio(outcome: int, cheat: tuple[int, float]) -> float:
    """The density a·u^(a − 1) of one rank, over its band. The last measure is the draw itself."""
    (measure, power), (rest, drawn) = cheat, divmod(outcome, 2)
    if drawn != (measure == RANKED):
        return 1
    if drawn:
        return tilt(1 / (rest >> 1), rest & 1, power)
    low = rest // _RADIX**measure % _RADIX
    return float(_RADIX * (((low + 1) / _RADIX) ** power - (low / _RADIX) ** power))


def selection_count(outcome: int) -> Counts:
    rest, drawn = divmod(outcome, 2)
    if drawn:
        return Counts(1, rest & 1, 1 / (rest >> 1))
    return Counts(1, rest >= _RADIX**RANKED / 2, 0.5)


def void_count(allowed: float, outcome: int) -> Counts:
    kind = outcome % 4
    return Counts(1, kind != PLAYED, allowed, kind == CANCELLED, kind == TIMED_OUT)


def share_count(allowed: float, outcome: int) -> Counts:
    return Counts(1, outcome, allowed)


@lru_cache(Steps.OUTCOMES)
def _chances(steps: Steps | None, outcome: int) -> list[tuple[float, bool]]:
    if outcome <= 1:
        return [(0.5, bool(outcome))]
    if steps:
        return steps.chances(outcome)
    return [(1 - (outcome >> 1) / _POT_PARTS, bool(outcome & 1))]


def loss_ratio(
    steps: Steps | None, tolerance: float, outcome: int, cheat: float | ByDepth
) -> float:
    if outcome == ASSUMED_WIN:
        # Each cheat takes the one that suits it least: a short win for some, a long one for others.
        wins = steps.wins if steps else [even_outcome(False)]
        return min(loss_ratio(steps, tolerance, each, cheat) for each in wins)
    chances, ratio = _chances(steps, outcome), 1.0
    if not isinstance(cheat, ByDepth):
        return prod([tilt(chance, hit, cheat, tolerance) for chance, hit in chances])
    for odds, part in (cheat.early, chances[: cheat.depth]), (cheat.late, chances[cheat.depth :]):
        slack, excess = tolerance * (odds > 1), odds - 1.0
        for chance, hit in part:
            ratio *= (odds if hit else 1.0) / (1.0 + (chance + slack * (1.0 - chance)) * excess)
    return ratio


def luck_ratio(steps: Steps | None, outcome: int, cheat: tuple[float, float]) -> float:
    """The cheat: in this share of games, the player cannot lose until these odds are beaten."""
    (size, enough), odds = cheat, 1.0
    for chance, lost in _chances(steps, outcome):
        if odds >= enough:
            break
        if lost or chance >= 1:
            return 1 - size
        odds /= 1 - chance
    return 1 - size + size * odds


def luck_count(steps: Steps | None, outcome: int) -> Counts:
    chances = _chances(steps, outcome)
    return Counts(len(chances), outcome & 1, sum(chance for chance, _ in chances))


def _return_parts(outcome: int) -> tuple[float, float, float]:
    """The fair return, the part of the round that counts, and what it returned."""
    if outcome == ASSUMED_WIN:
        return 1, 1, _ASSUMED_RETURN
    rest, level = divmod(outcome, _RETURN_LEVELS)
    percent, eighths = divmod(rest, _RADIX)
    return percent / 100, eighths / _WEIGHT_STEPS, level / _RETURN_STEPS


def return_ratio(allowance: float, outcome: int, boldness: float) -> float:
    fair, part, returned = _return_parts(outcome)
    least = fair * (1 - allowance)
    return 1 + boldness * part * (least - returned) / (_LONGEST_SHOT - least)


def return_count(outcome: int) -> Counts:
    """The weights stand in the place of the cancels."""
    fair, part, returned = _return_parts(outcome)
    return Counts() if outcome == ASSUMED_WIN else Counts(1, part * returned, part * fair, part)


def loss_count(steps: Steps | None, outcome: int) -> Counts:
    taken = [] if outcome == ASSUMED_WIN else _chances(steps, outcome)
    return Counts(len(taken), sum(hit for _, hit in taken), sum(chance for chance, _ in taken))


def _hit_chance(steps: Steps | None, outcome: int) -> float:
    return steps.replayed_chance(outcome) if steps and outcome > 1 else 0.5


def targeting_ratio(
    steps: Steps | None, tolerance: float, outcome: int, cheat: tuple[bool, float]
) -> float:
    at_favourites, size = cheat
    if outcome == ASSUMED_WIN:
        return 1 - size
    aimed = divmod(outcome, Steps.OUTCOMES)[at_favourites]
    return tilt(_hit_chance(steps, aimed), aimed & 1, size, tolerance)


def targeting_count(steps: Steps | None, outcome: int) -> Counts:
    return Counts() if outcome == ASSUMED_WIN else _replay_count(steps, outcome // Steps.OUTCOMES)


def _replay_count(steps: Steps | None, outcome: int) -> Counts:
    return Counts(1, outcome & 1, _hit_chance(steps, outcome))


def draw_ratio(outcome: int, cheat: tuple[int, float]) -> float:
    if isinstance(cheat, Withheld):
        odds, won = divmod(outcome // _DRAWS, 2)
        return tilt(1 - 1 / odds, not won, cheat.size) if odds >= cheat.odds else 1
    (bands, size), (band, undirected) = cheat, divmod(outcome % _DRAWS, 2)
    if bands == DRAW_BANDS:
        return tilt(_JACKPOT, band < DRAW_BANDS, size)
    band = min(band, DRAW_BANDS - 1)
    if bands == SLOPE:
        return 1 + size * (1 - 2 * (band + 0.5) / DRAW_BANDS)
    if bands < 0 and undirected:
        band = DRAW_BANDS - 1 - band
    return tilt(abs(bands) / DRAW_BANDS, band < abs(bands), size)


def draw_count(outcome: int) -> Counts:
    return Counts(1, outcome % _DRAWS // 2 < DRAW_BANDS / 2, 0.5)


def timing_ratio(steps: Steps | None, tolerance: float, outcome: int, size: float) -> float:
    """The cheat: this share of late starts waited out slots that were good for the player."""
    rest, dodged = divmod(outcome, _RADIX)
    result, known = divmod(rest, _RADIX)
    chance = _hit_chance(steps, result)
    if not known or chance == 1:
        return tilt(chance, result & 1, size, tolerance)
    waited = sum((1 - chance) ** -wait for wait in range(1, dodged + 1)) / known
    return 1 - size + size * (result & 1) * waited / (chance + tolerance * (1 - chance))


def timing_count(steps: Steps | None, outcome: int) -> Counts:
    return _replay_count(steps, outcome // _RADIX**2)
